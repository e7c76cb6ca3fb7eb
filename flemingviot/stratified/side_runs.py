"""A second opinion on one way out: a short stratified run with bins along that way alone."""

import math
from typing import Any, NamedTuple

import numpy as np

from flemingviot.models.space import Space
from flemingviot.particles.hops import LAUNCHED, Grid, Swarm
from flemingviot.stratified.ensemble import Course, Crowd, Ensemble, bins_at
from flemingviot.stratified.ways_out import WaysOut

# The bins reach beyond the first exit that was found, as soft killing may be stronger there.
_FIRST, _LAST = -0.2, 1.5
_BINS_PER_KT, _FEWEST_BINS, _MOST_BINS = 3, 32, 400
_CROSSING_SHARE, _MOST_STEPS = 0.5, 1000.0
_TUNINGS, _TUNING_FLIGHTS = 8, 16
_SETTLING_STAGES, _STAGES, _STAGE_FLIGHTS, _STAGE_WORK = 2, 8, 100, 6e6
# More ways than this share the work of so many.
_FEW_WAYS = 6


class Flux(NamedTuple):
    mean: float
    se: float


class _Along:
    """A `Terrain` whose only progress coordinate is that of one way out."""

    def __init__(self, space: Space, ways: WaysOut, way: int) -> None:
        self._space, self._ways, self._way = space, ways, way

    def __getattr__(self, name: str) -> Any:
        return getattr(self._space, name)

    def positions(self, rows: np.ndarray) -> np.ndarray:
        return np.stack([self._ways.progress(rows, self._way), np.zeros(len(rows))], axis=1)


class _SideCourse(Course):
    """The compiled process does not know this coordinate, so each flight is binned afterwards."""

    def hop(self, swarm: Swarm, *arguments: Any) -> tuple[int, int]:
        """For legs of one flight."""
        *first, fluxes, stream = arguments
        one_bin = Course(*self)._replace(grid=self.grid._replace(bins=self.grid.bins[:1]))
        lumped = fluxes._replace(moves=np.zeros((len(fluxes.moves), 1)))
        count, events = one_bin.hop(swarm, *first, lumped, stream)  # type: ignore[call-arg]
        swarm.bins[:count] = bins_at(self.grid, self.terrain.positions(swarm.rows[0, :count]))
        np.add.at(fluxes.moves, (swarm.order[:count], swarm.bins[:count]), swarm.weights[:count])
        return count, events


def _tuned(
    course: Course, crowd: Crowd, wanted: np.ndarray, rate: float, stream: np.random.Generator
) -> tuple[Course, Crowd]:
    """With flights so long that about half of them end in another bin."""
    for _ in range(_TUNINGS):
        crowd, flows, _ = course.fly(crowd, wanted, rate, [1] * _TUNING_FLIGHTS, stream)
        arrived, flown = flows.moves.sum(axis=1), flows.by_bin[LAUNCHED] > 0
        crossed = 1 - np.mean(flows.moves.diagonal()[flown] / (arrived[flown] + 1e-300))
        factor = np.clip((_CROSSING_SHARE / (crossed + 1e-9)) ** 2, 1 / 2, 3)
        course = course._replace(steps=float(np.clip(course.steps * factor, 0.95, _MOST_STEPS)))
    return course, crowd


def side_flux(
    space: Space, ways: WaysOut, way: int, particles: int, stream: np.random.Generator
) -> Flux:
    """The part of λ that leaves by this way."""
    rate = ways.rate
    depth = math.log(space.paces(ways.well).mean() / max(rate, 1e-300))
    count = int(np.clip(_BINS_PER_KT * depth, _FEWEST_BINS, _MOST_BINS))
    cells = np.arange(count, dtype=np.uint32)[:, None]
    grid = Grid(np.array([_FIRST, 0.0]), np.array([(_LAST - _FIRST) / count, 1.0]), cells)
    terrain: Any = _Along(space, ways, way)
    crowd = Crowd.placed(terrain, grid, ways.well, np.ones(len(ways.well)))
    wanted = np.full(count, particles)
    course, crowd = _tuned(_SideCourse(terrain, grid, 4.0), crowd, wanted, rate, stream)
    work = course.flight_cost(crowd) * len(crowd.rows) * max(len(ways.ends) / _FEW_WAYS, 1)
    legs = [1] * int(np.clip(_STAGE_WORK / work, _TUNING_FLIGHTS, _STAGE_FLIGHTS))
    sums, fluxes = np.zeros((2, count)), []

    def look(now: Crowd) -> None:
        sums[0] += np.bincount(now.bins, now.weights, count)
        sums[1] += np.bincount(now.bins, now.weights * ways.kills(space, now.rows)[:, way], count)

    for _ in range(_SETTLING_STAGES + _STAGES):
        sums[:] = 0
        crowd, flows, _ = course.fly(crowd, wanted, rate, legs, stream, look)
        crowd, _, solution = Ensemble.balanced(crowd, flows)
        mass, flux = sums @ solution.factors
        fluxes.append(flux / mass)
    kept = np.array(fluxes[_SETTLING_STAGES:])
    mean = float(kept.mean())
    return Flux(mean, mean * float(np.std(kept / (mean or 1.0), ddof=1)) / math.sqrt(_STAGES))
