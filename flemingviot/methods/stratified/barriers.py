"""Where weighted particles show a barrier between two wells: little weight flows across it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from flemingviot.models.ranges import cover

_CELLS, FEWEST_SAMPLES = 96, 16
# In log weight: the lowest barrier that parts two wells. A flow counts for more than a weight, or
# each point of a slow lattice would be a well.
_BARRIER, _FLOW_BONUS = 2.5, 10.0
_MOST_TRIALS, _STAYING = 24, 0.6


class Sample(NamedTuple):
    """Particles at the ends of their segments."""

    before: np.ndarray
    after: np.ndarray
    """How far along each direction."""
    weights: np.ndarray
    matters: np.ndarray
    """As (particle, direction, down or up): whether that arm should reach this far."""
    numbers: np.ndarray
    """By which a `Trial` knows them."""

    def part(self, chosen: np.ndarray) -> "Sample":
        return Sample(*(field[chosen] for field in self))


Trial = Callable[[Sample, int], np.ndarray]
"""Where along a direction some of these get to, left alone for a while; NaN if killed there."""


def _barrier(
    sample: Sample, direction: int, lightest: float, counted: np.ndarray
) -> tuple[float, float]:
    """The height and the place of the highest along this direction, by the weight that passes."""
    before, after = sample.before[:, direction], sample.after[:, direction]
    cells = cover(after, _CELLS)
    count = cells.number
    ends = np.clip((np.array([before, after]) - cells.low) / cells.width, 0, count - 1).astype(int)
    # A leap across most of the range is one around a circle.
    ends = np.where(np.abs(ends[0] - ends[1]) > max(count / 2, 4), ends[1], ends)
    spans = np.bincount(ends.min(axis=0) * count + ends.max(axis=0), sample.weights, count**2)
    passing = spans.reshape(count, count).cumsum(axis=0)[:, ::-1].cumsum(axis=1)[:, ::-1]
    at, flows = passing.diagonal(), passing.diagonal(1)
    stays = np.minimum(at[:-1], at[1:])[flows > 0] / flows[flows > 0]
    between = flows * _FLOW_BONUS * (np.median(stays) / 3 if len(stays) > 2 else 1.0)
    # Only wells count that have samples enough, and that matter.
    counts = np.bincount(ends[1], counted, count)
    below, above = counts.cumsum()[:-1], counts[::-1].cumsum()[::-1][1:]
    peaks = np.minimum(np.maximum.accumulate(at)[:-1], np.maximum.accumulate(at[::-1])[::-1][1:])
    is_real = (np.minimum(below, above) >= 4 * FEWEST_SAMPLES) & (peaks > lightest)
    if not is_real.any():
        return 0.0, 0.0
    passes = np.minimum(between, np.minimum(at[:-1], at[1:]))
    heights = np.where(is_real, np.log(peaks + 1e-300) - np.log(passes + 1e-300), 0.0)
    tops = np.flatnonzero(heights == heights.max())
    return heights.max(), cells.low + cells.width * (tops[len(tops) // 2] + 1)


def _holds(sample: Sample, trial: Trial, direction: int, edge: float, above: bool) -> bool:
    later = trial(sample.part((sample.after[:, direction] >= edge) == above), direction)
    return bool(np.mean(later >= edge if above else later < edge) > _STAYING)


def parting(sample: Sample, lightest: float, trial: Trial) -> tuple[float, float, int] | None:
    """The height, place and direction of the highest barrier whose two sides hold their particles.

    A few copies of one particle, far up an arm, look like a well too, but they do not stay.
    """
    counted, count = sample.matters.any(axis=(1, 2)), sample.after.shape[1]
    barriers = [(*_barrier(sample, k, lightest, counted), k) for k in range(count)]
    for _ in range(_MOST_TRIALS):
        height, edge, k = max(barriers, default=(0.0, 0.0, 0))
        if height <= _BARRIER:
            break
        is_above = sample.after[:, k] >= edge
        side = sample.weights @ is_above < sample.weights.sum() / 2
        if all(_holds(sample, trial, k, edge, one) for one in (side, not side)):
            return height, edge, k
        counted &= is_above != side
        barriers[k] = *_barrier(sample, k, lightest, counted), k
    return None
