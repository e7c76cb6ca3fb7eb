"""Ranges of values: equal cells over them, for histograms and bins; and keeping within them."""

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
    is_count = low >= 0 and step == round(step) and low == round(low)
    spare = math.ceil(margin * max(reach / step, 4))
    # Counts get no cell below 0, whose centre would be a count that cannot be.
    below = min(spare, math.floor(low / step + 1e-9)) if is_count else spare
    points = round(reach / step) + 1 + below + spare
    each = math.ceil(points / most)
    return Cells(low - (below + 0.5) * step, each * step, math.ceil(points / each))


def as_law(weights: np.ndarray) -> np.ndarray:
    """Probabilities along the last axis, from estimates of them that may be negative."""
    weights = np.maximum(weights, 0)
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1)


def widened(extremes: np.ndarray | None, more: np.ndarray) -> np.ndarray:
    """Rows of least and of greatest values, after `more` such have been seen."""
    if extremes is None:
        return more
    return np.array([np.fmin(extremes[0], more[0]), np.fmax(extremes[1], more[1])])


def carried_within(series: np.ndarray, most: float) -> np.ndarray:
    """From 0 to `most`. What is cut off goes on along the last axis, so running means recover."""
    kept, carried = np.empty_like(series), 0.0
    for k in range(series.shape[-1]):
        kept[..., k] = np.clip(series[..., k] + carried, 0, most)
        carried += series[..., k] - kept[..., k]
    return kept
