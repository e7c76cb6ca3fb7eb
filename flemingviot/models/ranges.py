"""Equal cells over a range of values, for histograms and for bins."""

import math
from typing import NamedTuple

import numpy as np


class Cells(NamedTuple):
    low: float
    width: float
    number: int

    @property
    def centres(self) -> np.ndarray:
        return self.low + self.width * (np.arange(self.number) + 0.5)


def lattice_step(values: np.ndarray) -> float:
    """The spacing of the lattice that all these finite values lie on, or 0 if there is none."""
    distinct = np.unique(values)
    gaps = np.diff(distinct)
    gaps = gaps[gaps > 1e-9 * np.abs(distinct).max()]
    if len(gaps) == 0:
        return 0.0
    multiples = gaps / gaps.min()
    if multiples.max() < 1e4 and np.allclose(multiples, np.round(multiples), rtol=0, atol=1e-5):
        return float(gaps.sum() / np.round(multiples).sum())
    return float(np.array_equal(distinct, np.round(distinct)))


def cover(values: np.ndarray, most: int, margin: float = 0.0) -> Cells:
    """At most so many cells over the values' range, widened on each side by this share of it.

    On a lattice each cell holds the same number of points, or the counts would look like a comb.
    """
    values = values[np.isfinite(values)]
    if len(values) == 0:
        return Cells(0.0, 1.0, 1)
    low, step = float(values.min()), lattice_step(values)
    reach = float(values.max()) - low
    if reach <= 1e-9 * abs(low):
        reach, step = 0.0, 1.0 if low == round(low) else abs(low) / 8
    if step == 0:
        return Cells(low - margin * reach, (1 + 2 * margin + 1e-9) * reach / most, most)
    spare = math.ceil(margin * max(reach / step, 4))
    points = round(reach / step) + 1 + 2 * spare
    each = math.ceil(points / most)
    return Cells(low - (spare + 0.5) * step, each * step, math.ceil(points / each))
