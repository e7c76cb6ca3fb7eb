"""The entries that the Langevin samplers move: those with a positive Dirichlet parameter."""

import numpy as np
from scipy import sparse

from mcmc.samplers.protocol import Draws
from mcmc.samplers.rows import off_diagonal, scaled_draws


class Entries:
    """The positive `parameters` in row order, diagonal included."""

    def __init__(self, parameters: sparse.csr_array) -> None:
        matrix = sparse.csr_array(parameters, dtype=float, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        self.shapes, self.starts = matrix.data, matrix.indptr.astype(np.int64)
        self.rows, columns = matrix.tocoo().coords
        self.pattern, self.stays = off_diagonal(matrix), matrix.diagonal()
        self._on_diagonal = self.rows == columns

    def draws(self, logs: np.ndarray, stays: bool) -> Draws:
        """`Draws` from the (draws, entries) logarithms of the weights."""
        log_stays = None
        if stays:
            log_stays = np.full((len(logs), len(self.stays)), -np.inf)
            log_stays[:, self.rows[self._on_diagonal]] = logs[:, self._on_diagonal]
        return scaled_draws(self.pattern, logs.compress(~self._on_diagonal, axis=1), log_stays)
