"""The tallies of a model whose states are not listed."""

from typing import NamedTuple

import numpy as np

from flemingviot.matrices.blind_spots import remedied
from flemingviot.models.measures import Measures
from flemingviot.models.unseen_exits import UnseenExits
from flemingviot.models.wells import weights_in

KILLING, MASS = 0, 1
"""The first parts of a tally. Then come the measures, and the weight in each well."""

SNAPSHOT_WORDS = 1 << 20
_SAMPLES = 128


class Scale(NamedTuple):
    """A typical state's pace, and its `Space.flight_overhead`."""

    pace: float
    overhead: float
    step_cost: float = 1.0
    is_growing: bool = False
    """Whether some path ran off, and was still growing."""


class UnlistedModel:
    """The `Subject` of a model whose tallies hold `Measures`."""

    members, shift, shortest_batch, resolution = 1, 0.0, 0.0, 0.0
    alternative = "use --method stratified"

    def __init__(self, measures: Measures, scale: Scale) -> None:
        self.measures, self.space, self.scale = measures, measures.space, scale
        self.is_plain, self.largest_rate = self.members == 1, np.inf
        self._unseen = UnseenExits(self.space, not self.is_plain)
        self.level_rate = self.members * scale.pace * scale.step_cost
        self._wells, self._measured = self.space.wells or (), slice(2, 2 + measures.size)
        self.tally_size = self._measured.stop + len(self._wells)
        self.row_bytes = 4 * self.members * self.space.width
        # Large states are slow to settle, and each particle is itself an average over many parts.
        self.first_rows = 256 if scale.overhead < 100 else 64 if scale.overhead < 2000 else 16

    def states(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def snapshot(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The tally of these weighted states, without their killing."""
        sums = self.measures.sums(rows, weights), weights_in(self._wells, rows, weights)
        return np.concatenate([[0.0, weights.sum()], *sums])

    def samples(
        self, rows: np.ndarray, weights: np.ndarray | None, stream: np.random.Generator
    ) -> np.ndarray:
        """A few of these states, drawn by their weights if they have any."""
        count = min(max(SNAPSHOT_WORDS // len(self.space.components), 1), _SAMPLES)
        if weights is None:
            return rows[:count].copy()  # Equal particles are in no order.
        return rows[stream.choice(len(rows), count, p=weights / weights.sum())]

    def mass(self, tally: np.ndarray) -> float:
        return float(tally[MASS])

    def estimates(self, tally: np.ndarray) -> np.ndarray:
        return tally[None, self._measured] / tally[MASS]

    def extremes(self, rows: np.ndarray) -> np.ndarray:
        return self.measures.extremes(rows)

    def bounded(self, estimates: np.ndarray, extremes: np.ndarray | None) -> np.ndarray:
        return self.measures.bounded(estimates[0], extremes)[None]

    def summarise(self, tally: np.ndarray) -> np.ndarray:
        """It ends with the share of each well."""
        means = tally / tally[MASS]
        regions = self.measures.regions(means[self._measured])
        return np.concatenate([means[[KILLING]], regions, means[self._measured.stop :]])

    def is_populous(self, tally: np.ndarray, rows: int) -> bool:
        return True

    def can_be_killed(self, tally: np.ndarray) -> bool:
        return self.space.can_be_killed

    def missed_ways(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        return []

    def blind_spots(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        rate, time = tally[KILLING] / tally[MASS], tally[MASS]
        doubt = self._unseen.doubt(rate, error, time, self.scale.pace)
        return remedied(self.alternative, doubt)
