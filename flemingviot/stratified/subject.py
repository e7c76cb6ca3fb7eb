"""The tallies of stratified particles: λ, the bins' weights, and the model's own tally."""

from typing import Any

import numpy as np

from flemingviot.stratified.ensemble import Crowd
from flemingviot.stratified.strata import Strata
from flemingviot.stratified.terrain import Terrain

_RATE, _MASS = 0, 1
_FEWEST_FLIGHTS = 32
_GROUPS_OF_BINS = 16


class StratifiedModel:
    """The `Subject` of a `MatrixModel` or an `UnlistedModel`. A row is a particle in every bin."""

    members, first_rows = 1, 128
    alternative = "give a progress coordinate that tells better how near the exit and the wells are"

    def __init__(self, inner: Any, terrain: Terrain, strata: Strata) -> None:
        self.inner, self.terrain, self.strata, self.shift = inner, terrain, strata, inner.shift
        count = len(strata.centres)
        self._bins, self._own = slice(2, 2 + count), slice(2 + count, None)
        self._groups = np.unique(np.linspace(0, count, _GROUPS_OF_BINS, False).astype(int))
        self.level_rate = strata.load / strata.duration
        self.shortest_batch = _FEWEST_FLIGHTS * strata.duration
        self.tally_size = 2 + count + inner.tally_size
        self.row_bytes = count * (inner.row_bytes + 12) // 4

    def tally(self, rate: float, weights: np.ndarray, snapshots: Crowd) -> np.ndarray:
        """For unit time: the particles give the law within each bin, which has this weight."""
        held = np.bincount(snapshots.bins, snapshots.weights, len(weights))
        scaled = snapshots.weights / held[snapshots.bins] * weights[snapshots.bins]
        return np.concatenate([[rate, 1.0], weights, self.inner.snapshot(snapshots.rows, scaled)])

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

    def blind_spots(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        return []
