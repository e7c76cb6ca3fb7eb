"""The committor q: 0 on the source, 1 on the target, and Σ_j w_ij (q_j − q_i) = 0 elsewhere.

On the other, inner states q = G b, where the leak is the weight into either set and b the weight
into the target. Neither the diagonal of w nor the scale of a row matters.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from cluster.errors import InputError
from mcmc.solving.fronts import Plan, analyse, origins
from mcmc.solving.iteration import TOLERANCE, Iteration
from mcmc.solving.many import eliminate_many
from mcmc.solving.ordering import Cost
from mcmc.solving.resolvent import Resolvent, batch_size

LIMIT = Cost(operations=3e11, entries=2e8)
FLOOR = 1e-250
"""Committors below this are accurate relative to it, not to themselves."""
_DENSE_STATES = 1000
_PROBES = 256
# Iteration is not worth trying where elimination costs less than this many sweeps.
_FEWEST_SWEEPS = 60


def plan_or_refuse(pattern: sparse.csr_array) -> Plan:
    plan = analyse(pattern, LIMIT)
    if plan is None:
        raise InputError(
            f"The {pattern.shape[0]:,} states are too widely connected to solve for: one "
            f"elimination would take over {LIMIT.operations:.0e} operations or "
            f"{16e-9 * LIMIT.entries:.1f} GB. Lump the states into fewer, or use a shorter lag."
        )
    return plan


class CommittorSolver:
    """Committors of any number of matrices on one off-diagonal `pattern`.

    `source` and `target` are positions. Weights come in the order of the pattern's entries.
    No call changes the solver, so threads may share it.
    """

    def __init__(self, pattern: sparse.csr_array, source: np.ndarray, target: np.ndarray) -> None:
        self._size = pattern.shape[0]
        self._source, self._target = np.asarray(source), np.asarray(target)
        is_inner = np.ones(self._size, bool)
        is_inner[self._source] = is_inner[self._target] = False
        self._inner = np.flatnonzero(is_inner)
        count, place = len(self._inner), np.cumsum(is_inner) - 1
        rows, columns = origins(pattern), pattern.indices
        self._entries = np.flatnonzero(is_inner[rows] & is_inner[columns])
        self._rows, self._columns = place[rows[self._entries]], place[columns[self._entries]]
        starts = np.searchsorted(self._rows, np.arange(count + 1))
        among = sparse.csr_array((pattern.data[self._entries], self._columns, starts), (count,) * 2)
        exits = np.flatnonzero(is_inner[rows] & ~is_inner[columns])
        self._exits = np.column_stack([exits, np.isin(columns[exits], target), place[rows[exits]]])
        self._pattern = sparse.csr_array(pattern, dtype=float)
        self._plan = plan_or_refuse(among).reading(self._entries)
        self.cost = self._plan.cost
        """Of one elimination: the most that a draw takes."""

    def solve(self, moves: np.ndarray) -> np.ndarray:
        """q for each row of `moves`, as (draws, states).

        Where exact zeros cut a state off from both sets it gets NaN, and moves into it are dropped.
        """
        q = np.zeros((len(moves), self._size))
        q[:, self._target] = 1.0
        if not len(self._inner):
            return q
        moves = np.require(moves, float, "CW")
        inner, proven = self._quickly(moves)
        pending, step = np.flatnonzero(~proven), batch_size(self._plan)
        for first in range(0, len(pending), step):
            batch = pending[first : first + step]
            inner[batch] = self._eliminate(moves[batch])[1]
        q[:, self._inner] = inner
        return q

    def exact(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """q and 1 − q, each accurate relative to its own size."""
        q, complement = np.zeros((2, self._size))
        q[self._target] = complement[self._source] = 1.0
        if len(self._inner):
            complement[self._inner], q[self._inner] = self._eliminate(weights[None])[:, 0]
        return q, complement

    def influence(self, weights: np.ndarray) -> np.ndarray:
        """Σ_k G_ki² for each state i, where G_ki counts the jump chain's visits to i from k.

        Let p be the chain's off-diagonal rows, scaled to sum to 1. A small change in row i moves
        q_k by G_ki Σ_j δp_ij q_j, so the row adds influence_i · Var(Σ_j p_ij q_j) to Σ_k Var(q_k).
        For a Dirichlet row whose off-diagonal parameters sum to a_i, that variance is
        Σ_j p_ij (q_j − q_i)² / (a_i + 1). Source and target get 0.

        Exact up to 1,000 inner states; beyond, 256 fixed random probes give it to about 9%.
        """
        influence, count = np.zeros(self._size), len(self._inner)
        if not count:
            return influence
        resolvent, out = self._resolvent(weights)
        stream = np.random.default_rng(0)

        def visits(start: np.ndarray) -> np.ndarray:
            return (resolvent.solve(start[None], left=True, floor=FLOOR)[0] * out).floats()

        total = np.zeros(count)
        with np.errstate(over="ignore", invalid="ignore"):
            if count <= _DENSE_STATES:
                for state in range(count):
                    total += visits(1.0 * (np.arange(count) == state)) ** 2
            else:
                for _ in range(_PROBES):
                    total += visits(stream.choice([-1.0, 1.0], count)) ** 2 / _PROBES
        influence[self._inner] = total
        return influence

    def condition_number(
        self, weights: np.ndarray | None = None, stays: np.ndarray | None = None
    ) -> float:
        """The 2-norm condition number of I − P on the inner states; NaN if there are none.

        P has the off-diagonal `weights` (default: the pattern's) and the diagonal `stays` (default:
        none, the jump chain), with each row scaled to sum to 1. The norm of the inverse comes from
        elimination, so the number is right even when it is far above 1e16.
        """
        count = len(self._inner)
        if not count:
            return float("nan")
        weights = self._pattern.data if weights is None else weights
        resolvent, out = self._resolvent(weights)
        totals = out if stays is None else out + stays[self._inner]
        among = sparse.csr_array(
            (weights[self._entries], (self._rows, self._columns)), (count,) * 2
        )
        matrix = sparse.diags_array(1 / totals) @ (sparse.diags_array(out) - among)

        # Power iteration on the inverse and its transpose, which are nowhere negative.
        vector, log_norm = np.full((1, count), count**-0.5), -np.inf
        for _ in range(200):
            image = resolvent.solve(vector * totals, floor=FLOOR)
            image = resolvent.solve(image, left=True, floor=FLOOR) * totals
            previous, log_norm = log_norm, (image * image).sum().log().item() / 4
            vector = image.shares()
            vector /= np.linalg.norm(vector)
            if log_norm - previous < 1e-9:
                break
        with np.errstate(over="ignore"):
            return float(_norm(matrix) * np.exp(log_norm))

    @cached_property
    def _iteration(self) -> Iteration | None:
        """Iteration, if it proves the point estimate's committor in less time than elimination."""
        pattern, weights = self._pattern, self._pattern.data
        sweeps = int((self.cost.operations + 10 * self.cost.entries) / max(pattern.nnz, 1))
        if sweeps < _FEWEST_SWEEPS:
            return None
        ones = np.ones((2, pattern.nnz))
        varies = ~self._stranded(ones, self._into_sets(ones)[:, 0]).any(axis=0)
        resolvent, out = self._resolvent(weights)
        jumps = np.zeros(self._size)
        jumps[self._inner] = resolvent.solve(out[None]).floats()[0]
        if not jumps.max() * np.finfo(float).eps < TOLERANCE:
            return None
        iteration = Iteration(pattern, self._inner, varies, jumps, self.exact(weights)[0], sweeps)
        # Start as far off as a draw would.
        jolted = weights * np.random.default_rng(0).uniform(0.5, 1.5, (1, pattern.nnz))
        return iteration if iteration.solve(jolted)[1].all() else None

    def _into_sets(self, moves: np.ndarray) -> np.ndarray:
        """The weight from each inner state into source and into target, as (2, draws, inner)."""
        exits = np.zeros((2, len(moves), len(self._inner)))
        entries, sets, rows = self._exits.T
        np.add.at(exits, (sets, slice(None), rows), moves.T[entries])
        return exits

    def _resolvent(self, weights: np.ndarray) -> tuple[Resolvent, np.ndarray]:
        """G of one matrix, and the total weight of each inner row."""
        moves = np.asarray(weights, float)[None]
        leak = self._into_sets(moves).sum(axis=0)
        out = leak[0] + np.bincount(self._rows, weights[self._entries], len(self._inner))
        return Resolvent(self._plan, moves, leak), out

    def _quickly(self, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """q on the inner states by the quickest way there is, and whether each draw's is proven."""
        if self._iteration is not None:
            return self._iteration.solve(moves)
        if batch_size(self._plan) > 1:
            return eliminate_many(self._plan, self._exits, moves, FLOOR)
        return np.empty((len(moves), len(self._inner))), np.zeros(len(moves), bool)

    def _eliminate(self, moves: np.ndarray) -> np.ndarray:
        """1 − q and q on the inner states, as (2, draws, inner)."""
        moves = np.asarray(moves, float)
        exits = self._into_sets(moves)
        stranded = np.zeros(exits.shape[1:], bool)
        suspects = np.flatnonzero(moves.min(axis=1, initial=1) == 0)
        if len(suspects):
            stranded[suspects] = self._stranded(moves[suspects], exits[:, suspects].sum(axis=0))
            moves = moves.copy()
            moves[:, self._entries] *= ~stranded[:, self._columns]
            exits[:, stranded] = 1.0
        resolvent = Resolvent(self._plan, moves, exits.sum(axis=0))
        chances = np.array([resolvent.solve(into, floor=FLOOR).floats() for into in exits])
        chances[:, stranded] = np.nan
        # Dividing by the sum, which is 1 but for rounding, keeps both within [0, 1].
        return chances / chances.sum(axis=0)

    def _stranded(self, moves: np.ndarray, leak: np.ndarray) -> np.ndarray:
        """The states that reach no leak: one search backwards, through all draws side by side."""
        draw, entry = np.nonzero(moves[:, self._entries])
        offset, sink, leaky = draw * leak.shape[1], leak.size, np.flatnonzero(leak)
        heads = np.concatenate([offset + self._columns[entry], np.full(len(leaky), sink)])
        tails = np.concatenate([offset + self._rows[entry], leaky])
        graph = sparse.csr_array((np.ones(len(heads)), (heads, tails)), (sink + 1, sink + 1))
        stranded = np.ones(sink + 1, bool)
        stranded[csgraph.breadth_first_order(graph, sink, return_predecessors=False)] = False
        return stranded[:-1].reshape(leak.shape)


def _norm(matrix: sparse.csr_array) -> float:
    if matrix.shape[0] <= 200:
        return float(np.linalg.norm(matrix.toarray(), 2))
    start = np.random.default_rng(0).standard_normal(matrix.shape[0])
    square = linalg.aslinearoperator(matrix.T) @ linalg.aslinearoperator(matrix)
    return float(np.sqrt(linalg.eigsh(square, 1, v0=start, tol=1e-4)[0][0]))
