"""Whether a run has found its due by every way out, as judged by a side run along each."""

import math
from typing import NamedTuple

import numpy as np

from cluster.streams import generator
from flemingviot.methods.stratified.bins import grid
from flemingviot.methods.stratified.ensemble import Ensemble, Particles
from flemingviot.methods.stratified.kernels import LAUNCHED
from flemingviot.methods.stratified.stratifier import Stratifier
from flemingviot.methods.stratified.ways_out import WaysOut
from flemingviot.models.model import Model

_SIDE_PARTICLES = 32
# A flux with a wider relative error rests on a few lucky paths, and so does that error.
_RESOLVED = 0.2
_LARGEST_SCORE, _HARMLESS_ERRORS = 3.0, 1.5
# The bins reach beyond the first exit that was found, as soft killing may be stronger there.
_FIRST, _LAST = -0.2, 1.5
_BINS_PER_KT, _FEWEST_BINS, _MOST_BINS = 3, 32, 400
_CROSSING_SHARE, _MOST_STEPS = 0.5, 1000.0
_TUNINGS, _TUNING_SEGMENTS = 8, 16
_SETTLING_STAGES, _STAGES, _STAGE_SEGMENTS, _STAGE_WORK = 2, 8, 100, 6e6
# More ways than this share the work of so many.
_FEW_WAYS = 6


class Flux(NamedTuple):
    mean: float
    se: float


def side_flux(
    model: Model, ways: WaysOut, way: int, per_bin: int, stream: np.random.Generator
) -> Flux:
    """The part of λ that leaves by this way, from a short run with bins along it alone.

    Its error is infinite if no particle could take even the first step along the way.
    """
    rate = ways.rate
    depth = math.log(model.step_rate(ways.well) / max(rate, 1e-300))
    count = int(np.clip(_BINS_PER_KT * depth, _FEWEST_BINS, _MOST_BINS))
    direction = np.append(np.zeros(len(model.features.names)), ways.directions[way])
    edges = (
        np.linspace(_FIRST, _LAST, count + 1)[1:-1] + ways.well.mean(axis=0) @ ways.directions[way]
    )
    bins = grid(direction[None], [edges]).flattened()[0]
    stratifier, wanted = Stratifier(model, bins, 4.0), np.full(count, per_bin)
    particles, legs = stratifier.placed(ways.well, np.ones(len(ways.well))), [_TUNING_SEGMENTS]
    for _ in range(_TUNINGS):  # Until about half of the segments end in another bin.
        particles, flows, _ = stratifier.run(particles, wanted, rate, legs, stream)
        arrived, used = flows.moves.sum(axis=1), flows.by_bin[LAUNCHED] > 0
        crossed = 1 - np.mean(flows.moves.diagonal()[used] / (arrived[used] + 1e-300))
        steps = stratifier.steps * np.clip((_CROSSING_SHARE / (crossed + 1e-9)) ** 2, 1 / 2, 3)
        stratifier = stratifier._replace(steps=float(np.clip(steps, 0.95, _MOST_STEPS)))
    sharing = max(len(ways.ends) / _FEW_WAYS, 1)
    work = stratifier.segment_cost(particles) * len(particles.rows) * sharing
    legs = [1] * int(np.clip(_STAGE_WORK / work, _TUNING_SEGMENTS, _STAGE_SEGMENTS))
    sums, fluxes, ranges = np.zeros((2, count)), [], []

    def look(now: Particles) -> None:
        ranges.append(np.ptp(now.rows @ ways.directions[way]))
        sums[0] += np.bincount(now.bins, now.weights, count)
        kills = ways.kills(model, now.rows, stream)[:, way]
        sums[1] += np.bincount(now.bins, now.weights * kills, count)

    for _ in range(_SETTLING_STAGES + _STAGES):
        sums[:] = 0
        particles, flows, _ = stratifier.run(particles, wanted, rate, legs, stream, look)
        particles, _, solution = Ensemble.balanced(particles, flows)
        mass, flux = sums @ solution.factors
        fluxes.append(flux / mass)
    kept = np.array(fluxes[_SETTLING_STAGES:])
    mean = float(kept.mean())
    if not (mean or any(ranges)):
        return Flux(0.0, math.inf)
    return Flux(mean, mean * float(np.std(kept / (mean or 1.0), ddof=1)) / math.sqrt(_STAGES))


def _harmless(rate: float, error: float) -> float:
    """Constant killing has no error at all, and is printed to six digits."""
    return max(_HARMLESS_ERRORS * error, 1e-7 * rate)


class ExitAudit:
    """Its streams are fixed, and each side run is made once, when it is first needed."""

    def __init__(self, model: Model, ways: WaysOut, particles: int = _SIDE_PARTICLES) -> None:
        self.model, self.ways, self._particles = model, ways, particles
        self._side_fluxes: dict[int, Flux] = {}

    def _side_flux(self, way: int) -> Flux:
        if way not in self._side_fluxes:
            stream = generator(0, way)
            self._side_fluxes[way] = side_flux(self.model, self.ways, way, self._particles, stream)
        return self._side_fluxes[way]

    def _doubt(self, way: int, finding: str) -> str:
        flux, end = self._side_flux(way), self.model.state_name(self.ways.ends[way])
        seen = f"left by it at a rate of {flux.mean:.2g}{finding}"
        seen = seen if flux.se < math.inf else "could not begin it, so its rate is unknown"
        return (
            f"The particles may have missed the way out at {end}. A short run along that way alone "
            f"{seen}."
        )

    def missed_way(
        self, found: np.ndarray, errors: np.ndarray, rate: float, error: float
    ) -> str | None:
        """Why to doubt a `rate` with this `error`, of which so much was `found` by each way."""
        if len(found) == 1 and found[0] > rate / 2:
            return None
        shortfalls = {
            way: max(sum(self._side_flux(way)) - found[way], 0)
            for way in np.flatnonzero(~(errors < _RESOLVED * found)).tolist()
            if not found[way] or self._side_flux(way).se < math.inf
        }
        if sum(shortfalls.values()) <= _harmless(rate, error):
            return None
        way = max(shortfalls, key=shortfalls.__getitem__)
        return self._doubt(way, f", and this one at {found[way]:.2g}")

    def missed_flux(self, found: float, error: float) -> str | None:
        """Likewise, for a run that can have `found` at most so much by all the ways together."""
        due, errors = np.transpose([self._side_flux(way) for way in range(len(self.ways.ends))])
        noise = (
            _LARGEST_SCORE * np.hypot.reduce(errors[errors < math.inf], initial=0) if found else 0.0
        )
        if due.sum() - found - noise <= _harmless(self.ways.rate, error):
            return None
        return self._doubt(int(due.argmax()), "")
