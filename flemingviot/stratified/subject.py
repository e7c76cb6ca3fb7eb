"""The tallies of stratified particles: λ, the bins' weights, and the model's own tally."""

from typing import Any

import numpy as np

from flemingviot.matrices.blind_spots import remedied, unexplored
from flemingviot.models.ranges import as_law
from flemingviot.stratified.coarse import Solution
from flemingviot.stratified.ensemble import Crowd
from flemingviot.stratified.rare_jumps import missed_jump
from flemingviot.stratified.strata import Strata
from flemingviot.stratified.terrain import Terrain

_RATE, _MASS, _STRANDED = 0, 1, 2
# Fewer particles would mix sooner, but with far more variance for the work.
_FIRST_ROWS = 64
_FEWEST_FLIGHTS = 32
_GROUPS_OF_BINS, _LARGEST_RATIO = 16, 100.0
# The law within bins comes from snapshots, and is noisier than the rate.
_LUMPING_TOLERANCE, _LIGHT = 0.05, 0.01


class StratifiedModel:
    """The `Subject` of a `MatrixModel` or an `UnlistedModel`. A row is a particle in every bin."""

    members, is_plain = 1, False
    # Even spreading makes noise fall as fast as bias, so a bias of no account could stay plain.
    resolution = 0.002
    alternative = "give more --bins, or a --progress that follows the way out more closely"

    def __init__(self, inner: Any, terrain: Terrain, strata: Strata) -> None:
        self.inner, self.terrain, self.strata, self.shift = inner, terrain, strata, inner.shift
        count, self.largest_rate = len(strata.centres), inner.largest_rate
        self._audit, ways = None, 0
        if strata.ways_out is not None:
            from flemingviot.stratified.exit_audit import ExitAudit, WaysOut

            self._audit = ExitAudit(inner.space, WaysOut(*strata.ways_out), strata.particles)
            ways = len(self._audit.ways.ends)
        self._bins, self._ways = slice(3, 3 + count), slice(3 + count, 3 + count + 2 * ways)
        self._own = slice(self._ways.stop, None)
        self._groups = np.unique(np.linspace(0, count, _GROUPS_OF_BINS, False).astype(int))
        self.level_rate = strata.full_bins * strata.flight_cost / strata.duration
        self.shortest_batch = _FEWEST_FLIGHTS * strata.duration
        self.tally_size = self._own.start + inner.tally_size
        self.row_bytes = count * (inner.row_bytes + 12) // 2
        self.first_rows = max(strata.particles, _FIRST_ROWS)

    def tally(
        self, found: Solution, held: Solution, snapshots: Crowd, stranded: bool, mass: float
    ) -> np.ndarray:
        """Of this `mass`, from what a round `found`, and particles that have the weights of `held`.

        Particles are `stranded` if they are being killed in bins that the others never reach.
        """
        # Not by each bin's weight in the snapshots, which would bias the law within it.
        ratios = np.where(held.weights > 0, found.weights / (held.weights + 1e-300), 1.0)
        ratios = np.clip(ratios, -_LARGEST_RATIO, _LARGEST_RATIO) / snapshots.weights.sum()
        weights = snapshots.weights * ratios[snapshots.bins]
        by_bin = np.bincount(snapshots.bins, weights, len(ratios))
        own = self.inner.snapshot(snapshots.rows, weights)
        by_way = self._fluxes(snapshots)
        parts = [found.rate, 1.0, stranded], by_bin, by_way, mass * by_way**2, own
        return mass * np.concatenate(parts)

    def _fluxes(self, snapshots: Crowd) -> np.ndarray:
        if self._audit is None:
            return np.zeros(0)
        kills = self._audit.ways.kills(self._audit.space, self.inner.states(snapshots.rows))
        return snapshots.weights @ kills / snapshots.weights.sum()

    def samples(self, snapshot: Crowd, stream: np.random.Generator) -> np.ndarray | None:
        return self.inner.samples(snapshot.rows, snapshot.weights, stream)

    def mass(self, tally: np.ndarray) -> float:
        return float(tally[_MASS])

    def summarise(self, tally: np.ndarray) -> np.ndarray:
        own = np.append(tally[_RATE], np.add.reduceat(tally[self._bins], self._groups))
        return np.append(own / tally[_MASS], self.inner.summarise(tally[self._own])[1:])

    def estimates(self, tally: np.ndarray) -> np.ndarray:
        """The model's own, and then the bins' weights."""
        weights = tally[self._bins] / tally[_MASS]
        return np.append(self.inner.estimates(tally[self._own]), weights)[None]

    def bounded(self, estimates: np.ndarray, extremes: np.ndarray | None) -> np.ndarray:
        """A round's weights are extrapolated, so until a run settles some are negative."""
        own, weights = np.hsplit(estimates, [-len(self.strata.centres)])
        return np.hstack([self.inner.bounded(own, extremes), as_law(weights)])

    def is_populous(self, tally: np.ndarray, rows: int) -> bool:
        return True

    def can_be_killed(self, tally: np.ndarray) -> bool:
        return self.inner.can_be_killed(tally[self._own])

    def _steps(self, tally: np.ndarray) -> float:
        return tally[_MASS] / self.strata.duration * self.strata.full_bins * self.strata.steps

    def missed_ways(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        rate = tally[_RATE] / tally[_MASS]
        if jump := missed_jump(self.strata.rare_jumps, self._steps(tally), rate, error):
            return [jump]
        if self._audit is None:
            return []
        fluxes, squares = tally[self._ways].reshape(2, -1)
        found, errors = fluxes / tally[_MASS], np.sqrt(squares) / tally[_MASS]
        return remedied(self.alternative, self._audit.missed_way(found, errors, rate, error))

    def blind_spots(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        doubt = None
        if self.strata.positions is not None:
            bins, inner = self.strata.bins_of_states(), self.inner
            law = np.maximum(inner.laws(tally[self._own])[0], 0)
            rate = tally[_RATE] / tally[_MASS]
            tolerance = 3 * error + _LUMPING_TOLERANCE * rate
            # A bin may hold a second route, which the few particles there have not weighed.
            heaviest = np.zeros(bins.max() + 1)
            np.maximum.at(heaviest, bins, law)
            groups = np.where(law > _LIGHT * heaviest[bins], inner.pieces(bins), -1)
            doubt = unexplored(inner.chain, inner.killing, law, groups, (rate, tolerance))
        elif tally[_STRANDED] > tally[_MASS] / 2:
            doubt = "Some bins hold an exit, but no particle ever reached them from the well."
        return self.missed_ways(tally, error, rows) or remedied(self.alternative, doubt)
