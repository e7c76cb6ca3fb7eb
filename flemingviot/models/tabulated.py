"""A model of few states, which particles follow as a matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flemingviot.matrices.chain import KilledChain
from flemingviot.matrices.model import MatrixModel
from flemingviot.models.measures import Measures
from flemingviot.models.space import Listing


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

    def estimates(self, tally: np.ndarray) -> np.ndarray:
        laws = self.laws(tally)
        return np.hstack([laws, np.tile(self._measures.sums(self._rows, laws[0]), (len(laws), 1))])
