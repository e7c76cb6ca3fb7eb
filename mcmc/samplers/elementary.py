"""exp and log to 1e-15, written so that a loop over them vectorises, as the C library's do not.

exp(x) = 2^k exp(r) with |r| ≤ ½ log 2;  log(2^k m) = k log 2 + 2 artanh((m − 1) / (m + 1)).
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from cluster.compiling import inline

_LOG2_HIGH, _LOG2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
# Adding this rounds to an integer, which then fills the low bits.
_ROUNDER, _ROUNDER_BITS = 1.5 * 2.0**52, 0x4338000000000000
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXP_EVEN, _EXP_ODD = (
    tuple(1 / math.factorial(power) for power in range(top, -1, -2)) for top in (12, 11)
)
_ARTANH = tuple(2 / power for power in range(19, 0, -2))


@intrinsic
def _bits(context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(64))

    return types.int64(types.float64), generate


@intrinsic
def _float(context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.DoubleType())

    return types.float64(types.int64), generate


@intrinsic
def _polynomial(context: Any, coefficients: Any, x: Any) -> Any:
    """Horner's rule from the highest power down, unrolled, with fused multiply-adds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total = builder.extract_value(arguments[0], 0)
        for k in range(1, len(coefficients)):
            product = builder.fmul(total, arguments[1], flags=["contract"])
            term = builder.extract_value(arguments[0], k)
            total = builder.fadd(product, term, flags=["contract"])
        return total

    return types.float64(coefficients, types.float64), generate


@inline
def exp(x: float) -> float:
    """For |x| < 700."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * _LOG2_HIGH - k * _LOG2_LOW
    series = _polynomial(_EXP_EVEN, r * r) + r * _polynomial(_EXP_ODD, r * r)
    return series * _float((_bits(rounded) + 1023) << 52)


@inline
def log(x: float) -> float:
    """For finite x above 1e-307."""
    power = (_bits(x) - _ROOT_HALF_BITS) >> 52
    mantissa = _float(_bits(x) - (power << 52))
    s = (mantissa - 1) / (mantissa + 1)
    k = _float(_ROUNDER_BITS + power) - _ROUNDER
    return k * math.log(2) + s * _polynomial(_ARTANH, s * s)
