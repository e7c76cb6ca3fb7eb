"""Exact, independent draws: row i is Dirichlet(a_i), from weights w_ij ~ Gamma(a_ij).

A weight of shape a < 1 is Gamma(a + 1) exp(−E / a). Only the second factor can underflow, so only
it is kept as a logarithm until its row has been scaled.
"""

import numpy as np
from scipy import sparse

from cluster.compiling import tight_kernel
from cluster.streams import Stream, kernel_stream
from cluster.variates import cubed_normal, exponential, log_gamma
from mcmc.samplers.protocol import Draws
from mcmc.samplers.rows import exponentiate_rows, off_diagonal


@tight_kernel
def _draw_stays(shapes: np.ndarray, log_stays: np.ndarray, stream: Stream) -> None:
    for draw in range(len(log_stays)):
        for state in range(len(shapes)):
            log_stays[draw, state], stream = log_gamma(shapes[state], stream)


@tight_kernel
def _draw_moves(tables: tuple, moves: np.ndarray, log_stays: np.ndarray, stream: Stream) -> None:
    starts, centres, spreads, small, slopes = tables
    for draw in range(len(moves)):
        weights = moves[draw]
        if len(small):
            weights[:] = 0.0
            for k in range(len(small)):
                depth, stream = exponential(stream)
                weights[small[k]] = depth * slopes[k]
            exponentiate_rows(weights, starts, log_stays[draw])
        else:
            weights[:] = 1.0
        for entry in range(len(weights)):
            factor, stream = cubed_normal(centres[entry], spreads[entry], stream)
            weights[entry] *= factor


class Dirichlet:
    """Independent rows with the Dirichlet `parameters`, diagonal included."""

    def __init__(self, parameters: sparse.csr_array) -> None:
        self.pattern = off_diagonal(parameters)
        self.stays = parameters.diagonal().astype(float)
        shapes = self.pattern.data
        small = np.flatnonzero(shapes < 1).astype(np.uint32)
        centres = shapes + (shapes < 1) - 1 / 3
        starts = self.pattern.indptr.astype(np.int64)
        slopes = -1 / np.maximum(shapes[small], 1e-290)
        self._tables = starts, centres, 1 / (3 * np.sqrt(centres)), small, slopes

    def start(self, stream: np.random.Generator) -> tuple:
        return ()

    def warm_up(self, state: tuple, stream: np.random.Generator) -> tuple[tuple, bool]:
        return state, True

    def draw(
        self, state: tuple, count: int, stays: bool, stream: np.random.Generator
    ) -> tuple[tuple, Draws]:
        moves = np.empty((count, self.pattern.nnz))
        log_stays = np.empty((count, len(self.stays) if stays else 0))
        # Taken either way, so that asking for the diagonal does not change the moves.
        for_stays = kernel_stream(stream)
        if stays:
            _draw_stays(self.stays, log_stays, for_stays)
        _draw_moves(self._tables, moves, log_stays, kernel_stream(stream))
        return state, Draws(moves, log_stays if stays else None)
