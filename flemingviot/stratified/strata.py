"""The bins and the length of a flight, which a short survey finds before the run.

It follows a few particles in each bin, and widens the range until the exits and wells lie inside.
The final bins cover the part that matters, so closely that neighbours differ little in weight.
"""

import math
from typing import NamedTuple

import numpy as np

from flemingviot.models.ranges import Cells, cover
from flemingviot.particles.hops import KILLS, LAUNCHED, TIME, Grid
from flemingviot.stratified.ensemble import Course, Crowd, Ensemble, bin_count, quotas
from flemingviot.stratified.terrain import Terrain

_SURVEY_PARTICLES, _STARTS = 24, 256
_MOST_SURVEYS = 10
# Cells along each coordinate, for one coordinate and for two.
_SURVEY_CELLS, _MOST_CELLS = {1: 96, 2: 30}, {1: 400, 2: 30}
_FEWEST_CELLS = 12
_RISE_PER_BIN = 0.8
_CROSSING_SHARE, _KILLED_SHARE = 0.5, 0.25
# At the least a flight has one step, and now and then none.
_FEWEST_STEPS, _MOST_STEPS = 0.95, 20_000.0
_MATTERS = 2e-3


class Strata(NamedTuple):
    grid: Grid
    centres: np.ndarray
    """The progress coordinates of each bin, as (bin, 1 or 2)."""
    steps: float
    """The mean number of steps in a flight."""
    duration: float
    """The model time that those steps take on average."""
    load: float
    """The cost in steps of one flight of all particles, over the most that a bin holds."""
    positions: np.ndarray | None = None
    """For a table of rates, each state's progress."""


def _grid(axes: list[Cells]) -> Grid:
    lows, widths, shape = zip(*axes, strict=True)
    bins = np.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
    return Grid(np.array(lows), np.array(widths), bins)


def _axes(positions: np.ndarray, cells: list[int], margin: float) -> list[Cells]:
    """A constant coordinate has one cell."""
    return [
        cover(along, most, margin) if most > 1 else Cells(0.0, 1.0, 1)
        for along, most in zip(positions.T, cells, strict=True)
    ]


def _mattering(terrain: Terrain, ensemble: Ensemble, depth: float) -> np.ndarray:
    """Which bins do. Until an exit is found, that is all down to a weight of exp(−`depth`)."""
    solution = ensemble.solution
    if solution.rate == 0 and terrain.can_be_killed:
        return solution.weights > math.exp(-depth)
    return solution.importance > _MATTERS


def _better_steps(course: Course, ensemble: Ensemble) -> float:
    """About half of the flights that matter should end in another bin, and few be killed."""
    history, care = ensemble.history, np.minimum(ensemble.solution.importance, 1.0)
    launched = history.by_bin[LAUNCHED] + 1e-300
    crossed = (history.moves.sum(axis=1) - history.moves.diagonal()) / launched
    share = care @ crossed / care.sum()
    killed = history.by_bin[KILLS].sum() / launched.sum()
    change = np.clip((_CROSSING_SHARE / (share + 1e-9)) ** 2, 1 / 4, 4) if share else 2.0
    change = min(change, max(_KILLED_SHARE / (killed + 1e-9), 1 / 4))
    overhead = course.terrain.flight_overhead(ensemble.crowd.rows)
    fewest = max(_FEWEST_STEPS, math.sqrt(overhead) / 2 - 1)
    return float(np.clip(course.steps * change, fewest, max(_MOST_STEPS, fewest)))


def _settled(course: Course, crowd: Crowd, stream: np.random.Generator) -> tuple[Course, Ensemble]:
    """Warm up on the course's grid, until its flights are about as long as they should be."""
    crowd = Crowd.placed(course.terrain, course.grid, crowd.rows, crowd.weights)
    for _ in range(6):
        ensemble = course.warm_up(crowd, _SURVEY_PARTICLES, stream)[0]
        before, crowd = course.steps, ensemble.crowd
        course = course._replace(steps=_better_steps(course, ensemble))
        if 1 / 2 < course.steps / before < 2:
            break
    return course, ensemble


def _cells_needed(ensemble: Ensemble, grid: Grid, matters: np.ndarray, axis: int) -> int:
    """Enough for the steeper parts of the way to rise by `_RISE_PER_BIN` in log weight."""
    logs = np.log(np.where(matters, ensemble.solution.weights, np.nan))[grid.bins]
    rises = np.abs(np.diff(logs, axis=axis))
    across = np.flatnonzero(matters[grid.bins].any(axis=1 - axis))
    steep = np.nanquantile(rises, 0.7) if np.isfinite(rises).any() else 0.0
    return max(_FEWEST_CELLS, math.ceil(steep * (np.ptp(across) + 1) / _RISE_PER_BIN))


def _first_crowd(terrain: Terrain, stream: np.random.Generator) -> Crowd:
    rows = np.concatenate([terrain.starts(_STARTS // 4, k, stream) for k in range(4)])
    return Crowd(rows, np.ones(len(rows)), np.zeros(len(rows), np.uint32))


def survey(
    terrain: Terrain, bins: int | None, stream: np.random.Generator
) -> tuple[Strata, np.ndarray]:
    """At most so many `bins` along the terrain's coordinates; and the states seen to matter."""
    crowd, steps, reach = _first_crowd(terrain, stream), 4.0, np.zeros(2)
    positions = terrain.positions(crowd.rows)
    for number in range(1, _MOST_SURVEYS + 1):
        varies = [True, bool(np.ptp(positions[:, 1]) > 0)]
        cells = [_SURVEY_CELLS[sum(varies)] if one else 1 for one in varies]
        course = Course(terrain, _grid(_axes(positions, cells, 0.3)), steps)
        course, ensemble = _settled(course, crowd, stream)
        crowd, steps, before = ensemble.crowd, course.steps, np.ptp(positions, axis=0)
        matters = _mattering(terrain, ensemble, 30.0 * number)
        positions = terrain.positions(crowd.rows[matters[crowd.bins]])
        reach = np.ptp(positions, axis=0)
        if np.all((before / 1.7 <= reach) & (reach <= 1.15 * before)):
            break
    varies = [True, bool(reach[1] > 0)]
    cells = [
        min(_cells_needed(ensemble, course.grid, matters, axis), _MOST_CELLS[sum(varies)])
        if varies[axis]
        else 1
        for axis in range(2)
    ]
    if bins is not None:
        first = math.isqrt(bins) if varies[1] else bins
        cells = [first, bins // first]
    axes = _axes(positions, cells, 0.0)
    centres = np.stack(np.meshgrid(*(axis.centres for axis in axes), indexing="ij"), -1)
    return _strata(
        course._replace(grid=_grid(axes)), centres.reshape(-1, 2)[:, : sum(varies)], crowd, stream
    )


def survey_of_given_bins(
    terrain: Terrain, centres: np.ndarray, stream: np.random.Generator
) -> Strata:
    """For a terrain whose first coordinate is the number of a state's bin."""
    grid = _grid([Cells(-0.5, 1.0, len(centres)), Cells(0.0, 1.0, 1)])
    return _strata(Course(terrain, grid, 4.0), centres, _first_crowd(terrain, stream), stream)[0]


def _strata(
    course: Course, centres: np.ndarray, crowd: Crowd, stream: np.random.Generator
) -> tuple[Strata, np.ndarray]:
    terrain, (course, ensemble) = course.terrain, _settled(course, crowd, stream)
    flows = course.fly(ensemble.crowd, np.full(bin_count(course.grid), 8), 0.0, [2], stream)[1]
    duration = flows.by_bin[TIME].sum() / flows.by_bin[LAUNCHED].sum()
    crowd, solution = ensemble.crowd, ensemble.solution
    particles = quotas(terrain, solution, 1000)[solution.weights > 0].sum() / 1000
    load = particles * (course.steps + terrain.flight_overhead(crowd.rows))
    rows = crowd.rows[_mattering(terrain, ensemble, 30.0)[crowd.bins]]
    return Strata(course.grid, centres, course.steps, float(duration), float(load)), rows
