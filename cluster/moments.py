"""Means and variances that stream and merge, with no sum of squares to cancel.

Welford: with δ = x − mean, mean += δ / n and S += δ (x − mean).
Chan: with δ = mean_b − mean_a, S = S_a + S_b + δ² n_a n_b / (n_a + n_b).
"""

from typing import NamedTuple

import numpy as np

from cluster.compiling import tight_kernel


@tight_kernel
def _welford(values: np.ndarray, mean: np.ndarray, scatter: np.ndarray) -> None:
    for row in range(len(values)):
        share = 1 / (row + 1)
        for column in range(len(mean)):
            step = values[row, column] - mean[column]
            mean[column] += step * share
            scatter[column] += step * (values[row, column] - mean[column])


class Moments(NamedTuple):
    """Of each column of some rows: the mean, and the sum of squared distances from it."""

    size: int
    mean: np.ndarray
    scatter: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        """The moments of `values`, (rows, columns). There may be no rows."""
        mean, scatter = np.zeros(values.shape[1]), np.zeros(values.shape[1])
        if len(values):
            _welford(np.ascontiguousarray(values, dtype=float), mean, scatter)
        return cls(len(values), mean, scatter)

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows."""
        if not (self.size and other.size):
            return self if self.size else other
        size = self.size + other.size
        with np.errstate(over="ignore", invalid="ignore"):
            step = other.mean - self.mean
            scatter = self.scatter + other.scatter + step**2 * (self.size * other.size / size)
            return Moments(size, self.mean + step * (other.size / size), scatter)

    @property
    def variance(self) -> np.ndarray:
        """The unbiased variance; NaN with fewer than two rows."""
        return self.scatter / (self.size - 1 if self.size > 1 else np.nan)
