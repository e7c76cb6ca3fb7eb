"""States that are short of data, and intervals that own up to what was never seen.

A posterior on the observed moves gives no chance to a move that was not observed. So a state seen
to go only one way looks as certain as where it goes. After n tries without a surprise, the chance
of one is below ε = 1 − ((1 − level) / 2)^(1/n), which is a quantile of Beta(1, n).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from mcmc.problem import Problem
from mcmc.samplers.rows import off_diagonal

FEW_EXITS = 5
# Past this many, a single way out is taken to be how the chain is built.
_AMPLE_EXITS = 100


class Shortage(NamedTuple):
    """Arrays along the kept states."""

    exits: np.ndarray
    """The counts of moves to other states."""
    tries: np.ndarray
    """n, for a state seen to go only one way; otherwise ∞."""
    pinned: np.ndarray
    """0 or 1 where every possible matrix has that committor; otherwise NaN."""
    named: np.ndarray
    """Which states to call short of data."""

    def widen(
        self, sd: np.ndarray, lower: np.ndarray, upper: np.ndarray, level: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Allow for an unseen move to any committor between 0 and 1."""
        unseen = -np.expm1(np.log((1 - level) / 2) / self.tries)
        mean = 1 / (self.tries + 1)
        spread = mean * np.sqrt((1 - mean) / (1 + mean))
        return np.hypot(sd, spread), lower * (1 - unseen), upper + unseen * (1 - upper)


def find_shortage(problem: Problem, pattern: sparse.csr_array) -> Shortage:
    """`problem` holds the counts, and `pattern` the moves that the posterior allows."""
    inner = problem.inner
    exits = off_diagonal(problem.weights).sum(axis=1)
    moves = sparse.csr_array(sparse.diags_array(1.0 * inner) @ pattern)
    moves.eliminate_zeros()
    single = np.diff(moves.indptr) == 1
    # Counts along a path add like conductances: the scarcest step limits what is known.
    moves.data = 1 / moves.data
    to_source, to_target = (
        csgraph.dijkstra(moves.T, indices=ends, min_only=True)
        for ends in (problem.source, problem.target)
    )
    pinned = np.where(np.isinf(to_target), 0.0, np.where(np.isinf(to_source), 1.0, np.nan))
    one_set = inner & ~np.isnan(pinned)
    tries = np.where(single, exits, np.inf)
    tries[one_set] = 1 / np.minimum(to_source, to_target)[one_set]
    few = inner & (exits < np.where(single, _AMPLE_EXITS, FEW_EXITS))
    return Shortage(exits, tries, pinned, one_set | few)
