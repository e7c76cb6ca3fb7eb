"""The Bayesian block bootstrap: c_ij = Σ_b E_b c_ij^(b), with an exponential E_b for each block.

It assumes that long blocks are independent, and not that the chain is Markov. Unlike whole-number
weights, these never drop a block, so no draw cuts a state off.
"""

import numpy as np
from scipy import sparse

from mcmc.samplers.dirichlet import Independent
from mcmc.samplers.protocol import Draws
from mcmc.samplers.rows import off_diagonal


class Bootstrap(Independent):
    """`blocks` is (blocks, stored entries of `counts`), and its rows add up to the counts."""

    def __init__(self, counts: sparse.csr_array, blocks: sparse.csr_array) -> None:
        self.pattern = off_diagonal(counts)
        self.stays = counts.diagonal()
        self.blocks = blocks.shape[0]
        rows, columns = counts.tocoo().coords
        by_entry = blocks.T.tocsr()
        self._moves, self._stays = by_entry[rows != columns], by_entry[rows == columns]
        self._staying = rows[rows == columns]

    def draw(
        self, state: tuple, count: int, stays: bool, stream: np.random.Generator
    ) -> tuple[tuple, Draws]:
        weights = stream.standard_exponential((self.blocks, count))
        log_stays = None
        if stays:
            log_stays = np.full((count, len(self.stays)), -np.inf)
            log_stays[:, self._staying] = np.log(self._stays @ weights).T
        return state, Draws(np.ascontiguousarray((self._moves @ weights).T), log_stays)
