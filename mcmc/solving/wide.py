"""Arrays of numbers with a float's precision and no limit to their range: mantissa · 2^exponent.

Logarithms would have the range, but lose six digits by the time they reach a million.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mcmc.solving.arithmetic import STEP

# Below every real exponent, so that zero loses each comparison, and far from overflow.
_ZERO_EXPONENT = -(2**60)


@dataclass(frozen=True, eq=False)
class Wide:
    """Build one with `Wide.of`. Arithmetic broadcasts, and takes floats on the right."""

    mantissa: np.ndarray
    exponent: np.ndarray

    @classmethod
    def of(cls, values: Any, exponent: Any = 0) -> Self:
        """values · 2^exponent."""
        mantissa, own = np.frexp(values)
        return cls(mantissa, np.where(mantissa == 0, _ZERO_EXPONENT, own + np.int64(exponent)))

    @classmethod
    def unpack(cls, packed: np.ndarray) -> Self:
        return cls.of(packed.real, packed.imag.astype(np.int64))

    def pack(self) -> np.ndarray:
        """The form that compiled kernels take."""
        coarse = (self.exponent + STEP // 2) & -STEP
        packed = np.empty(self.mantissa.shape, complex)
        packed.real = self.floats(coarse)
        packed.imag = np.where(self.mantissa == 0, 0, coarse)
        return packed

    def floats(self, unit: Any = 0) -> np.ndarray:
        """The nearest floats, 0 and infinity included, in units of 2^unit."""
        with np.errstate(over="ignore", under="ignore"):
            exponent = np.clip(self.exponent - unit, -2000, 2000).astype(np.int32)
            return np.ldexp(self.mantissa, exponent)

    def log(self) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(self.mantissa) + self.exponent * np.log(2)

    @classmethod
    def exp(cls, logarithm: np.ndarray) -> Self:
        whole = np.nan_to_num(logarithm / np.log(2), posinf=0, neginf=0).astype(np.int64)
        return cls.of(np.exp(logarithm - whole * np.log(2)), whole)

    def __getitem__(self, index: Any) -> "Wide":
        return Wide(self.mantissa[index], self.exponent[index])

    def __setitem__(self, index: Any, other: "Wide") -> None:
        self.mantissa[index], self.exponent[index] = other.mantissa, other.exponent

    def __mul__(self, other: Any) -> "Wide":
        other = widen(other)
        return Wide.of(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def __truediv__(self, other: Any) -> "Wide":
        other = widen(other)
        with np.errstate(divide="ignore", invalid="ignore"):
            return Wide.of(self.mantissa / other.mantissa, self.exponent - other.exponent)

    def __add__(self, other: Any) -> "Wide":
        other = widen(other)
        unit = np.maximum(self.exponent, other.exponent)
        return Wide.of(self.floats(unit) + other.floats(unit), unit)

    def __sub__(self, other: "Wide") -> "Wide":
        return self + Wide(-other.mantissa, other.exponent)

    def where(self, condition: np.ndarray, other: "Wide") -> "Wide":
        """These numbers where `condition` holds, and `other` elsewhere."""
        return Wide(
            np.where(condition, self.mantissa, other.mantissa),
            np.where(condition, self.exponent, other.exponent),
        )

    def sum(self) -> "Wide":
        """Sums along the last axis, which is kept."""
        unit = self.exponent.max(axis=-1, keepdims=True)
        return Wide.of(self.floats(unit).sum(axis=-1, keepdims=True), unit)

    def carried(self, matrix: Any) -> "Wide":
        """This vector times a sparse matrix."""
        entries, count = matrix.tocoo(), matrix.shape[1]
        terms, unit = self[entries.row] * entries.data, np.full(count, _ZERO_EXPONENT)
        np.maximum.at(unit, entries.col, terms.exponent)
        return Wide.of(np.bincount(entries.col, terms.floats(unit[entries.col]), count), unit)

    def shares(self) -> np.ndarray:
        """Floats in the same proportions that sum to 1 along the last axis."""
        return (self / self.sum()).floats()

    def extremes(self, extreme: np.ufunc, starts: np.ndarray) -> "Wide":
        """`np.minimum` or `np.maximum` over each run of a vector that is nowhere negative."""
        unit = extreme.reduceat(self.exponent, starts)
        lengths = np.diff(starts, append=len(self.exponent))
        return Wide.of(extreme.reduceat(self.floats(np.repeat(unit, lengths)), starts), unit)


def widen(values: Any) -> Wide:
    return values if isinstance(values, Wide) else Wide.of(values)
