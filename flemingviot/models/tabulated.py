"""A model of few states, which particles follow as a matrix."""

import numpy as np

from flemingviot.matrices.model import MatrixModel
from flemingviot.models.measures import Measures
from flemingviot.models.space import Listing


class TabulatedModel(MatrixModel):
    """Its estimates are the laws, and then the measures of φ."""

    def __init__(self, listing: Listing, measures: Measures, paired: bool) -> None:
        super().__init__(listing.chain, paired)
        self._rows, self._measures = listing.rows, measures

    def estimates(self, tally: np.ndarray) -> np.ndarray:
        laws = self.laws(tally)
        return np.hstack([laws, np.tile(self._measures.sums(self._rows, laws[0]), (len(laws), 1))])
