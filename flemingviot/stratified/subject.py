"""The tallies of stratified particles: λ, the bins' weights, and the model's own tally."""

from typing import Any

import numpy as np

from flemingviot.matrices.blind_spots import unexplored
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
_LUMPING_TOLERANCE = 0.05


class StratifiedModel:
    """The `Subject` of a `MatrixModel` or an `UnlistedModel`. A row is a particle in every bin."""

    members = 1
    # Even spreading makes noise fall as fast as bias, so a bias of no account could stay plain.
    resolution = 0.002
    alternative = "give more --bins, or a --progress that follows the way out more closely"

    def __init__(self, inner: Any, terrain: Terrain, strata: Strata) -> None:
        self.inner, self.terrain, self.strata, self.shift = inner, terrain, strata, inner.shift
        count = len(strata.centres)
        self._bins, self._own = slice(3, 3 + count), slice(3 + count, None)
        self._groups = np.unique(np.linspace(0, count, _GROUPS_OF_BINS, False).astype(int))
        self.level_rate = strata.full_bins * strata.flight_cost / strata.duration
        self.shortest_batch = _FEWEST_FLIGHTS * strata.duration
        self.tally_size = 3 + count + inner.tally_size
        self.row_bytes = count * (inner.row_bytes + 12) // 2
        self.first_rows = max(strata.particles, _FIRST_ROWS)

    def tally(
        self, found: Solution, held: Solution, snapshots: Crowd, stranded: bool
    ) -> np.ndarray:
        """For unit time, from what a round `found`, and particles that have the weights of `held`.

        Particles are `stranded` if they are being killed in bins that the others never reach.
        """
        # Not by each bin's weight in the snapshots, which would bias the law within it.
        ratios = np.where(held.weights > 0, found.weights / (held.weights + 1e-300), 1.0)
        ratios = np.clip(ratios, -_LARGEST_RATIO, _LARGEST_RATIO) / snapshots.weights.sum()
        weights = snapshots.weights * ratios[snapshots.bins]
        by_bin = np.bincount(snapshots.bins, weights, len(ratios))
        own = self.inner.snapshot(snapshots.rows, weights)
        return np.concatenate([[found.rate, 1.0, stranded], by_bin, own])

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

    def is_populous(self, tally: np.ndarray, rows: int) -> bool:
        return True

    def can_be_killed(self, tally: np.ndarray) -> bool:
        return self.inner.can_be_killed(tally[self._own])

    def _steps(self, tally: np.ndarray) -> float:
        return tally[_MASS] / self.strata.duration * self.strata.full_bins * self.strata.steps

    def blind_spots(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        if self.strata.positions is not None:
            bins, inner = self.strata.bins_of_states(), self.inner
            law = np.maximum(inner.laws(tally[self._own])[0], 0)
            rate = tally[_RATE] / tally[_MASS]
            tolerance = 3 * error + _LUMPING_TOLERANCE * rate
            doubt = unexplored(inner.chain, inner.killing, law, bins, (rate, tolerance))
        elif jump := missed_jump(self.strata.rare_jumps, self._steps(tally), error):
            return [jump]
        elif tally[_STRANDED] > tally[_MASS] / 2:
            doubt = "Some bins hold an exit, but no particle ever reached them from the well."
        else:
            doubt = None
        return [f"{doubt} To get past this, {self.alternative}."] if doubt else []
