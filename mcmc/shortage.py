"""States that are short of data, and intervals that own up to what was never seen.

A posterior on the observed moves gives no chance to a move that was not observed. So a state seen
to go only one way looks as certain as where it goes. After n tries without a surprise, the chance
of one is below ε = 1 − ((1 − level) / 2)^(1/n), which is a quantile of Beta(1, n).
Moves into dropped states were seen, but not where they led, so their share of the exits adds to ε.

The states that lead there share the doubt. If a state's own interval moves by d, the least
u ≥ d with u ≥ P u is what each state inherits: the mean of d where a path that may stop at one
such state does best to stop.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from mcmc.problem import Problem
from mcmc.samplers.rows import off_diagonal
from mcmc.solving.committor import CommittorSolver

FEW_EXITS = 5
# Past this many, a single way out is taken to be how the chain is built.
_AMPLE_EXITS = 100
# A row's rarest moves count as unseen while together they stay below this count.
_STRAY = 0.5
# Doubt is carried past at least this many better-known one-way states in a row.
_MOST_PASSES = 30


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
    lost: np.ndarray
    """The share of each state's exits that went to dropped states."""

    @property
    def one_way(self) -> np.ndarray:
        return np.isfinite(self.tries)

    def widen(
        self,
        found: dict[str, np.ndarray],
        level: float,
        solver: CommittorSolver,
        pattern: sparse.csr_array,
    ) -> dict[str, np.ndarray]:
        """sd, lower and upper, allowing for an unseen move to any committor between 0 and 1."""
        sd, lower, median, upper = (found[key] for key in ("sd", "lower", "median", "upper"))
        unseen = -np.expm1(np.log((1 - level) / 2) / self.tries)
        unseen += self.lost * (1 - unseen)
        mean = 1 / (self.tries + 1)
        spread = np.hypot(
            mean * np.sqrt((1 - mean) / (1 + mean)), self.lost * np.maximum(median, 1 - median) / 2
        )
        own = np.nan_to_num([spread, unseen * lower, unseen * (1 - upper)])
        spread, down, up = _inherited(own, solver, pattern)
        # What a state inherits is independent of its own scatter, so they add in quadrature.
        down, up = (
            np.maximum(np.hypot(reach, shift) - reach, least)
            for reach, shift, least in (
                (median - lower, down, own[1]),
                (upper - median, up, own[2]),
            )
        )
        return {
            "sd": np.hypot(sd, spread),
            "lower": np.maximum(lower - down, 0),
            "upper": np.minimum(upper + up, 1),
        }


def _inherited(own: np.ndarray, solver: CommittorSolver, pattern: sparse.csr_array) -> np.ndarray:
    """u for each row of `own`, by policy iteration on the places to stop, which the rows share."""
    stops, carried, exits = own.sum(axis=0) > 0, own, pattern.sum(axis=1)
    for _ in range(_MOST_PASSES if stops.any() else 0):
        carried = solver.on_arrival(pattern.data, stops, own)
        passed = stops & (pattern @ carried.sum(axis=0) > 1.01 * exits * own.sum(axis=0))
        if not passed.any():
            break
        stops &= ~passed
    return np.maximum(own, carried)


def find_shortage(
    problem: Problem, pattern: sparse.csr_array, lost: np.ndarray | None = None
) -> Shortage:
    """`problem` holds the counts, `pattern` the moves that the posterior allows, and `lost` the
    counts into dropped states."""
    inner = problem.inner
    exits = off_diagonal(problem.weights).sum(axis=1)
    moves = sparse.csr_array(sparse.diags_array(1.0 * inner) @ pattern)
    moves.eliminate_zeros()
    possible, seen_moves = _distances(problem, moves), _without_strays(moves)
    seen = possible if seen_moves.nnz == moves.nnz else _distances(problem, seen_moves)
    single = np.diff(seen_moves.indptr) == 1
    pinned = np.where(np.isinf(possible[1]), 0.0, np.where(np.isinf(possible[0]), 1.0, np.nan))
    one_set = inner & np.isinf(seen).any(axis=0)
    tries = np.where(single, exits, np.inf)
    tries[one_set] = 1 / possible.min(axis=0)[one_set]
    few = inner & (exits < np.where(single, _AMPLE_EXITS, FEW_EXITS))
    share = np.zeros(len(exits))
    if lost is not None:
        share[inner] = lost[inner] / (lost + exits)[inner]
    return Shortage(exits, tries, pinned, one_set | few, share)


def _distances(problem: Problem, moves: sparse.csr_array) -> np.ndarray:
    """The least Σ 1 / count from each state to the source, and to the target."""
    # Counts along a path add like conductances: the scarcest step limits what is known.
    lengths = sparse.csr_array((1 / moves.data, moves.indices, moves.indptr), moves.shape).T
    sets = problem.source, problem.target
    return np.array([csgraph.dijkstra(lengths, indices=ends, min_only=True) for ends in sets])


def _without_strays(moves: sparse.csr_array) -> sparse.csr_array:
    """Drop each row's rarest moves, but never its commonest."""
    rows = moves.tocoo().coords[0]
    small = np.flatnonzero(moves.data < _STRAY)
    small = small[np.lexsort((moves.data[small], rows[small]))]
    counts, rows = moves.data[small], rows[small]
    totals = np.cumsum(counts)
    so_far = totals - (totals - counts)[np.searchsorted(rows, rows)]
    seen = moves.copy()
    seen.data[small[(so_far < _STRAY - 1e-6) & (counts < moves.max(axis=1).toarray()[rows])]] = 0
    seen.eliminate_zeros()
    return seen
