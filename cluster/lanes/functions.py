"""Elementary functions and random numbers on vectors, as polynomials with no branches."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cluster.compiling import hot
from cluster.lanes.vectors import (
    WIDTH,
    Vector,
    column_of,
    converted,
    floor,
    fma,
    opaque,
    sqrt,
    viewed,
    where,
)
from cluster.streams import next_bits

Streams = tuple[Vector, Vector, Vector, np.uint64]
"""A `Stream` in each lane."""

# Taylor's series, highest power first. Those of log(m) are in s = (m − 1) / (m + 1).
_EXP = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(10, -1, -1))
_LOG = tuple(2 / (2 * n + 1) for n in range(10, -1, -1))
# What float64 leaves out of each.
_LN2, _LN2_REST, _PI_REST = math.log(2), 2.3190468138462996e-17, 1.2246467991473532e-16
_ROUNDER = 1.5 * 2.0**52
"""Adding it rounds a number, and leaves that in the lowest bits."""
_HALF_ROOT, _SHORT_HALF_ROOT = np.float64(0.5**0.5).view("u8"), np.float32(0.5**0.5).view("u4")
_ONE = np.float64(1).view("u8")


def _fit(function: Callable[[np.ndarray], np.ndarray], reach: float, terms: int) -> np.ndarray:
    """An even function, as a polynomial in x² that meets it at Chebyshev's points."""
    x = reach * np.cos(np.pi * (np.arange(terms) + 0.5) / (2 * terms))
    return np.linalg.solve(np.vander(x * x), function(x))


_RADIUS = _fit(lambda s: -4 * np.arctanh(s) / s, 0.172, 3)
_ACROSS = _fit(lambda t: np.sin(np.pi / 2 * t) / t, 1, 4)
_ALONG = _fit(lambda t: np.cos(np.pi / 2 * t), 1, 4)
_NORMAL_FLOATS = tuple(np.array([*_RADIUS, *_ACROSS, *_ALONG, 2 * _LN2, 1], np.float32))


@hot
def _polynomial(x: Vector, coefficients: Any) -> Vector:
    total = fma(x, coefficients[0], coefficients[1])
    for coefficient in coefficients[2:]:
        total = fma(total, x, coefficient)
    return total


@hot
def exp(x: Vector) -> Vector:
    rounded = fma(x, 1 / _LN2, _ROUNDER)
    power = rounded - _ROUNDER
    rest = fma(power, -_LN2_REST, fma(power, -_LN2, x))
    scale = viewed((viewed(rounded, np.uint64) << 52) + _ONE, np.float64)
    return where(x < -708, 0.0, where(x > 709, np.inf, _polynomial(rest, _EXP) * scale))


@hot
def log(x: Vector) -> Vector:
    """Numbers below 1e-308 count as that."""
    bits = viewed(where(x < 2.3e-308, 2.3e-308, x), np.uint64)
    exponent = (bits + (_ONE - _HALF_ROOT)) >> 52
    near_one = viewed(bits - (exponent << 52) + _ONE, np.float64)
    power = converted(converted(exponent, np.uint32), np.float64) - 1023
    ratio = (near_one - 1) / (near_one + 1)
    found = fma(power, _LN2, ratio * _polynomial(ratio * ratio, _LOG))
    return where((x > 0) & (x < np.inf), found, where(x == 0, -np.inf, where(x < 0, np.nan, x)))


@hot
def _sine_from(x: Vector, half_turns: Vector, whole: Vector) -> Vector:
    """sin(x − π half_turns), negated where the `whole` number is odd."""
    rest = fma(half_turns, -_PI_REST, fma(half_turns, -math.pi, x))
    return rest * _polynomial(rest * rest, _SINE) * fma(whole - 2 * floor(whole / 2), -2, 1)


@hot
def sin(x: Vector) -> Vector:
    whole = floor(fma(x, 1 / math.pi, 0.5))
    return _sine_from(x, whole, whole)


@hot
def cos(x: Vector) -> Vector:
    whole = floor(fma(x, 1 / math.pi, 1))
    return _sine_from(x, whole - 0.5, whole)


def seeds(source: np.random.Generator) -> np.ndarray:
    """For the `streams` of one call of a kernel."""
    return source.bit_generator.random_raw((WIDTH, 3))


@hot
def streams(words: np.ndarray) -> Streams:
    return column_of(words, 0, 0), column_of(words, 0, 1), column_of(words, 0, 2), np.uint64(1)


@hot
def uniforms(stream: Streams) -> tuple[Vector, Streams]:
    """From 0 up to, but not, 1."""
    bits, stream = next_bits(stream)
    return viewed((bits >> 12) | _ONE, np.float64) - 1, stream


@hot
def normal_constants() -> tuple[Any, Any]:
    """For `normals`. Make them once, outside the loop."""
    a, b, c, d, e, f, g, h, i, j, k, scale, one = _NORMAL_FLOATS
    near, far = opaque(_SHORT_HALF_ROOT), opaque(np.uint32((1 << 23) - 1))
    floats = opaque(a), opaque(b), opaque(c), opaque(d), opaque(e), opaque(f), opaque(g), opaque(h)
    return (*floats, opaque(i), opaque(j), opaque(k), opaque(scale), opaque(one)), (near, far)


@hot
def normals(stream: Streams, constants: Any) -> tuple[Vector, Vector, Streams]:
    """Two in each lane, by Box and Muller's method, to five digits. None is beyond ±6.6."""
    floats, (least, fraction) = constants
    bits, stream = next_bits(stream)
    high, low = converted(bits >> 32, np.uint32), converted(bits, np.uint32)
    # A uniform number, as 2^(power − 31) times a number near one.
    level = viewed(converted(high >> 1, np.float32) + floats[12], np.uint32) - least
    near_one, power = (
        viewed((level & fraction) + least, np.float32),
        converted(level >> 23, np.float32),
    )
    ratio = (near_one - floats[12]) / (near_one + floats[12])
    radius = sqrt(fma(ratio, _polynomial(ratio * ratio, floats[:3]), (31 - power) * floats[11]))
    # Half of the circle, and a spare bit for which half.
    angle = converted(low, np.float32) * 2.0**-31
    square, turned = angle * angle, viewed(viewed(radius, np.uint32) ^ (high << 31), np.float32)
    first = radius * angle * _polynomial(square, floats[3:7])
    second = turned * _polynomial(square, floats[7:11])
    return converted(first, np.float64), converted(second, np.float64), stream
