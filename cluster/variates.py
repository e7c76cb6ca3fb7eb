"""Exponential, normal and gamma variates for kernels. Each returns (value, stream).

The first two are ziggurats of 256 layers (Marsaglia and Tsang, 2000). A gamma variate of shape
a ≥ 1 is d (1 + x / √(9d))³, with d = a − 1/3 and x a normal that passed a test. Below 1,
log Gamma(a) = log Gamma(a + 1) − E / a for an exponential E, which cannot underflow.
"""

import math
from collections.abc import Callable

import numpy as np

from cluster.compiling import inline, likely
from cluster.streams import Stream, next_bits, uniform

_LAYERS = 256
# Where each tail starts, so that 256 layers of equal area end exactly at the mode.
_EXPONENTIAL_TAIL = 7.69711747013104972
_NORMAL_TAIL = 3.6541528853610088


def _ziggurat(
    density: Callable[[float], float], inverse: Callable[[float], float], tail: float, mass: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each layer's width, from the base up, and the density there. `mass` lies beyond `tail`."""
    area = tail * density(tail) + mass
    widths = [area / density(tail), tail]
    while len(widths) < _LAYERS:
        widths.append(inverse(density(widths[-1]) + area / widths[-1]))
    widths.append(0.0)
    return np.array(widths), np.array([density(width) for width in widths])


_EXPONENTIAL_WIDTHS, _EXPONENTIAL_HEIGHTS = _ziggurat(
    lambda x: math.exp(-x), lambda y: -math.log(y), _EXPONENTIAL_TAIL, math.exp(-_EXPONENTIAL_TAIL)
)
_NORMAL_WIDTHS, _NORMAL_HEIGHTS = _ziggurat(
    lambda x: math.exp(-x * x / 2),
    lambda y: math.sqrt(-2 * math.log(y)),
    _NORMAL_TAIL,
    math.sqrt(math.pi / 2) * math.erfc(_NORMAL_TAIL / math.sqrt(2)),
)


@inline
def _height_within(heights: np.ndarray, layer: np.uint64, bits: np.uint64) -> float:
    return heights[layer] + uniform(bits) * (heights[layer + np.uint64(1)] - heights[layer])


@inline
def exponential(stream: Stream) -> tuple[float, Stream]:
    """An exponential variate of mean 1, above 0."""
    while True:
        bits, stream = next_bits(stream)
        layer = bits & np.uint64(_LAYERS - 1)
        x = uniform(bits) * _EXPONENTIAL_WIDTHS[layer]
        if likely(x < _EXPONENTIAL_WIDTHS[layer + np.uint64(1)]):
            return x, stream
        bits, stream = next_bits(stream)
        if layer == 0:
            return _EXPONENTIAL_TAIL - math.log(uniform(bits)), stream
        if _height_within(_EXPONENTIAL_HEIGHTS, layer, bits) < math.exp(-x):
            return x, stream


@inline
def normal(stream: Stream) -> tuple[float, Stream]:
    """A standard normal variate."""
    while True:
        bits, stream = next_bits(stream)
        layer = bits & np.uint64(_LAYERS - 1)
        x = float(np.int64(bits) >> 11) * 2.0**-52 * _NORMAL_WIDTHS[layer]
        if abs(x) < _NORMAL_WIDTHS[layer + np.uint64(1)]:
            return x, stream
        while layer == 0:
            bits, stream = next_bits(stream)
            excess = -math.log(uniform(bits)) / _NORMAL_TAIL
            bits, stream = next_bits(stream)
            if -2 * math.log(uniform(bits)) > excess * excess:
                return math.copysign(_NORMAL_TAIL + excess, x), stream
        bits, stream = next_bits(stream)
        if _height_within(_NORMAL_HEIGHTS, layer, bits) < math.exp(-x * x / 2):
            return x, stream


@inline
def cubed_normal(centre: float, spread: float, stream: Stream) -> tuple[float, Stream]:
    """`gamma` of shape `centre` + 1/3, for callers that keep `spread` = 1 / √(9 `centre`)."""
    while True:
        x, stream = normal(stream)
        bits, stream = next_bits(stream)
        t, u = spread * x, uniform(bits)
        square = t * t
        # The log of the acceptance is −3d ∫₀ᵗ s³ / (1 + s) ds ≥ −3d t⁴ / (4 min(1, 1 + t)).
        if u * min(1.0, 1 + t) > 0.75 * centre * square * square or (
            t > -1 and math.log1p(-u) < 3 * centre * (math.log1p(t) - t + square * (0.5 - t / 3))
        ):
            return centre * (1 + t) * (1 + t) * (1 + t), stream


@inline
def gamma(shape: float, stream: Stream) -> tuple[float, Stream]:
    """A gamma variate of unit scale, for a `shape` of at least 1."""
    centre = shape - 1 / 3
    return cubed_normal(centre, 1 / (3 * math.sqrt(centre)), stream)


@inline
def log_gamma(shape: float, stream: Stream) -> tuple[float, Stream]:
    """The logarithm of a gamma variate of unit scale, for any `shape`; −∞ for a shape of 0."""
    if shape == 0:
        return -math.inf, stream
    value, stream = gamma(shape + 1 if shape < 1 else shape, stream)
    if shape >= 1:
        return math.log(value), stream
    depth, stream = exponential(stream)
    return math.log(value) - depth / shape, stream
