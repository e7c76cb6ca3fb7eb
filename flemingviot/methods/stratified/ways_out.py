"""A model's ways out, found from the exits' side, whether or not any particle has taken them.

Walks that ignore the rates run from the well until they stand beside an exit. Each then follows the
true rates, but is held beside the exit, so that all that the exit does not need relaxes. Where it
lingers is the end of a way out, and the direction from the well to there measures progress on it.
A model in time steps finds such ends from its formulas instead.
"""

from typing import NamedTuple

import numpy as np

from cluster.compiling import tight_kernel
from cluster.streams import Stream, kernel_stream, next_bits
from flemingviot.models.jumps import HAZARD, JumpModel
from flemingviot.models.model import Model
from flemingviot.models.process import MOVED, Process
from flemingviot.models.walks import random_favours, try_favoured

# States killed less than this many times as fast as λ must be common to matter, and so are seen.
_EXIT_HAZARD = 100.0
_WELL_ROWS, _MIXED_WALKS, _MOST_SINGLE_WALKS, _MOST_WAYS = 64, 32, 256, 32
_SEARCH_WORK, _SHORTEST_WALK, _HELD_STEPS, _PATIENCE = 8e6, 2000, 5000, 64
# Cosines; and the share of the largest component below which others are left out of a direction.
_SAME_DIRECTION, _OVERLAPPING, _INCIDENTAL = 0.7, 0.2, 0.25
_FEW_COMPONENTS = 12
_LEAST_SPREAD, _FAR = 0.5, 0.5


class WaysOut(NamedTuple):
    well: np.ndarray
    """States drawn from φ."""
    ends: np.ndarray
    """For each way, a state beside its exit."""
    directions: np.ndarray
    rate: float
    """A rough λ."""
    hazard: float
    """A state is beside an exit if it is killed faster than this."""
    duration: float = 0.0
    """Where rates are not known, a state's hazard is the chance of an exit within this time."""

    def progress(self, rows: np.ndarray) -> np.ndarray:
        """Along each way: 0 in the well, and 1 at the exit."""
        directions = self.directions.T
        return rows @ directions - self.well.mean(axis=0) @ directions

    def kills(self, model: Model, rows: np.ndarray, stream: np.random.Generator) -> np.ndarray:
        """As (row, way): the hazard of each state beside an exit, by the way it is furthest on."""
        progress = self.progress(rows)
        kills, far = np.zeros_like(progress), np.flatnonzero(progress.max(axis=1) > _FAR)
        if not len(far):
            return kills
        if isinstance(model, JumpModel):
            hazards = model.rates(rows[far])[:, HAZARD]
        else:
            paths = model.propagator().advance(rows[far], self.duration, stream)
            hazards = paths.kills / self.duration
        kills[far, progress[far].argmax(axis=1)] = hazards * (hazards > self.hazard)
        return kills


@tight_kernel
def _find_exits(
    process: Process,
    rows: np.ndarray,
    favours: np.ndarray,
    length: int,
    held: int,
    least: float,
    means: np.ndarray,
    target: np.ndarray,
    stream: Stream,
) -> None:
    """Walk until the hazard is above the `least`, and then take steps that keep it so.

    `means` gets the mean row over the last `held`, and stays NaN if there was no exit.
    """
    for walk in range(len(rows)):
        row, stuck, arrived = rows[walk], 0, False
        for tried in range(length + 1):
            walker = process.enter(row)
            if not 0 < process.rate_bound(walker) < np.inf:
                break
            arrived = process.hazard(walker) > least
            if arrived or stuck > _PATIENCE or tried == length:
                break
            bits, stream = next_bits(stream)
            stuck = 0 if try_favoured(process, row, favours[walk], target, bits) else stuck + 1
        # What the walk has pushed aside on its way must first come back.
        for step in range(-held - 4 * tried, held if arrived else -held - 4 * tried):
            walker, outcome, stream = process.step(process.enter(row), stream)
            moved = outcome == MOVED
            if moved and least < process.hazard(walker) <= process.rate_bound(walker) < np.inf:
                process.leave(walker, row)
            for word in range(len(row) * (step >= 0)):
                means[walk, word] = row[word] / held + (means[walk, word] if step else 0.0)


def _favours(channels: int, stream: np.random.Generator) -> np.ndarray:
    """For each walk, how often it tries each kind of jump: one kind alone, or a mixture."""
    singles = stream.permutation(channels)[:_MOST_SINGLE_WALKS, None] == np.arange(channels)
    return np.vstack([singles, random_favours(_MIXED_WALKS, channels, stream)])


def _distinct(scores: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The nearest of each group of like directions, and the direction that stands for the group.

    A collective way out, such as a droplet of spins, comes in endless variants that merely overlap.
    Those make one group, for which their mean stands.
    """
    lengths = np.linalg.norm(scores, axis=1)
    is_collective = np.count_nonzero(scores, axis=1) > _FEW_COMPONENTS
    groups: dict[int, list[int]] = {}
    for k in np.argsort(lengths)[np.count_nonzero(lengths == 0) :]:
        for members in groups.values():
            mean, both = scores[members].mean(axis=0), is_collective[[k, members[0]]].all()
            least = _OVERLAPPING if both else _SAME_DIRECTION
            if mean @ scores[k] > least * np.linalg.norm(mean) * lengths[k]:
                members += [k] * bool(both)
                break
        else:
            groups[k] = [k]
    kept = list(groups)[:_MOST_WAYS]
    means = [scores[groups[k]].mean(axis=0) for k in kept]
    return kept, np.reshape(means, (len(kept), scores.shape[1]))


def _well(rows: np.ndarray, weights: np.ndarray, stream: np.random.Generator) -> np.ndarray:
    return rows[stream.choice(len(rows), _WELL_ROWS, p=weights / weights.sum())]


def _toward(scores: np.ndarray, spread: np.ndarray | float) -> np.ndarray:
    """The `directions` to ends that lie so many times the `spread` from the well."""
    return scores / spread / (scores**2).sum(axis=1, keepdims=True)


def ways_to_brinks(
    model: Model,
    rows: np.ndarray,
    weights: np.ndarray,
    rate: float,
    duration: float,
    stream: np.random.Generator,
) -> WaysOut | None:
    """As `ways_out`, for a model that has no rates, and whose segments last this `duration`.

    An end that is far along the way to a nearer one makes no way of its own.
    """
    well, hazard = _well(rows, weights, stream), _EXIT_HAZARD * rate
    if hazard * duration > 1 or (found := model.brinks(well, hazard)) is None:
        return None
    ends, spread = found
    scores, kept = (ends - well.mean(axis=0)) / spread, list[int]()
    for k in np.argsort(np.linalg.norm(scores, axis=1)):
        if (_toward(scores[kept], 1.0) @ scores[k] < _SAME_DIRECTION).all():
            kept.append(k)
    kept = kept[:_MOST_WAYS]
    ways = WaysOut(well, ends[kept], _toward(scores[kept], spread), rate, hazard, duration)
    return ways if kept else None


def ways_out(
    model: JumpModel,
    rows: np.ndarray,
    weights: np.ndarray,
    rate: float,
    stream: np.random.Generator,
    least_hazard: float = 0.0,
) -> WaysOut | None:
    """From states weighted as φ is, and a rough λ. None if no walk came to an exit."""
    if not model.can_be_killed or not model.rows_are_coordinates:
        return None
    well = _well(rows, weights, stream)
    floor, centre = model.rates(well)[:, HAZARD].min(), well.mean(axis=0)
    hazard = float(floor + max(_EXIT_HAZARD * (rate - floor), least_hazard, 1e-9 * floor))
    near, favours = model.beside_exits(well[0]), _favours(model.channels, stream)
    walks = np.vstack([well[np.arange(len(favours)) % len(well)], near]).astype(np.int32)
    favours = np.vstack([favours, np.ones((len(near), model.channels))]).cumsum(axis=1)
    each = _SEARCH_WORK / len(walks) / (model.step_cost * model.segment_overhead(well))
    size = np.abs(np.vstack([well, model.starts(32, 1, stream)]).astype(float)).max(axis=0).sum()
    length, held = int(min(_SHORTEST_WALK + 8 * size, each)), int(min(_HELD_STEPS, each / 2)) + 1
    means = np.full(walks.shape, np.nan)
    search = favours, length, held, hazard, means, walks[0].copy(), kernel_stream(stream)
    model.call(_find_exits, walks, *search)

    spread, arrived = np.maximum(well.std(axis=0), _LEAST_SPREAD), ~np.isnan(means[:, 0])
    scores, walks = (means[arrived] - centre) / spread, walks[arrived]
    scores *= np.abs(scores) >= _INCIDENTAL * np.abs(scores).max(axis=1, keepdims=True)
    kept, scores = _distinct(scores)
    directions = _toward(scores, spread)
    return WaysOut(well, walks[kept], directions, float(rate), hazard) if kept else None
