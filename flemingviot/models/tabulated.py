"""A model of few states, which particles follow as a matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flemingviot.matrices.blind_spots import remedied
from flemingviot.matrices.chain import KilledChain
from flemingviot.matrices.model import MatrixModel
from flemingviot.models.measures import Measures
from flemingviot.models.space import Listing
from flemingviot.models.unseen_exits import UnseenExits


@dataclass(frozen=True, eq=False)
class _Named(KilledChain):
    """Messages name its states as the user does."""

    rows: Any = None
    space: Any = None

    def label(self, row: int) -> str:
        return self.space.state_name(self.rows[row])


class TabulatedModel(MatrixModel):
    """Its estimates are the laws, and then the measures of φ."""

    def __init__(self, listing: Listing, measures: Measures, paired: bool) -> None:
        super().__init__(listing.chain, paired)
        self._rows, self._measures = listing.rows, measures
        self.chain = _Named(**vars(listing.chain), rows=listing.rows, space=measures.space)
        self.space, self._unseen = measures.space, UnseenExits(measures.space, paired)

    def states(self, rows: np.ndarray) -> np.ndarray:
        """The model's states at these particles."""
        return self._rows[rows[:, 0]]

    def estimates(self, tally: np.ndarray) -> np.ndarray:
        laws = self.laws(tally)
        return np.hstack([laws, np.tile(self._measures.sums(self._rows, laws[0]), (len(laws), 1))])

    def extremes(self, rows: np.ndarray) -> np.ndarray:
        return self._measures.extremes(self.states(rows))

    def bounded(self, estimates: np.ndarray, extremes: np.ndarray | None) -> np.ndarray:
        laws, means = np.hsplit(estimates, [self.chain.size])
        means = np.array([self._measures.bounded(row, extremes) for row in means])
        return np.hstack([super().bounded(laws, None), means])

    def blind_spots(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        """In several dimensions the unseen states are too many for the matrix's own check."""
        if (doubts := super().blind_spots(tally, error, rows)) or not self.is_plain:
            return doubts
        law = self.laws(tally)[0]
        rate, pace = law @ self.chain.killing, law @ self.totals[0]
        doubt = self._unseen.doubt(rate, error, self.mass(tally), pace)
        return remedied(self.alternative, doubt)
