"""Sparse Cholesky factors H = R Rᵀ of the Hessians that the reversible samplers meet.

All of them have the pattern of the graph of counts. R whitens the posterior: Hamiltonian Monte
Carlo moves along R⁻ᵀ z, and feels the force R⁻¹ ∇ log p.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from cluster.compiling import inline, tight_kernel
from cluster.errors import InputError
from mcmc.solving.ordering import Cost, elimination_tree, undirected

LIMIT = Cost(operations=3e10, entries=2e7)
# Keeps every pivot positive in spite of rounding.
RIDGE = 1 + 1e-14
SHORTEST_RUN = 16


class Triangle(NamedTuple):
    """The columns of a triangular matrix off its diagonal: some scattered entries, and one run."""

    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    run_starts: np.ndarray
    """Where in `values` the run begins. The last states fill in, and runs of them vectorise."""


class Factor(NamedTuple):
    """R and its transpose, which are triangular once the states are put in `order`."""

    order: np.ndarray
    inverse_diagonal: np.ndarray
    lower: Triangle
    upper: Triangle

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """H⁻¹ `vector`."""
        whitened, solution = np.empty((2, len(vector)))
        whiten(self, vector, whitened)
        colour(self, whitened, solution)
        return solution


@inline
def _substitute(triangle: Triangle, column: int, scale: float, vector: np.ndarray) -> None:
    value = vector[column] * scale
    vector[column] = value
    middle, stop = triangle.run_starts[column], triangle.starts[column + 1]
    for entry in range(triangle.starts[column], middle):
        vector[triangle.rows[entry]] -= triangle.values[entry] * value
    if middle < stop:
        run, changed = triangle.values[middle:stop], vector[triangle.rows[middle] :]
        for k in range(len(run)):
            changed[k] -= run[k] * value


@tight_kernel
def whiten(factor: Factor, vector: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to R⁻¹ `vector`."""
    for column in range(len(out)):
        out[column] = vector[factor.order[column]]
    for column in range(len(out)):
        _substitute(factor.lower, column, factor.inverse_diagonal[column], out)


@tight_kernel
def colour(factor: Factor, vector: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to R⁻ᵀ `vector`, which is overwritten."""
    for column in range(len(out) - 1, -1, -1):
        _substitute(factor.upper, column, factor.inverse_diagonal[column], vector)
        out[factor.order[column]] = vector[column]


def _triangle(matrix: sparse.csc_array | sparse.csr_array) -> Triangle:
    matrix.sort_indices()
    starts, rows = matrix.indptr, matrix.indices
    breaks = np.r_[0, 1 + np.flatnonzero(np.diff(rows) != 1)]
    last_break = breaks[np.maximum(np.searchsorted(breaks, starts[1:]) - 1, 0)]
    runs = np.maximum(last_break, starts[:-1])
    runs = np.where(starts[1:] - runs < SHORTEST_RUN, starts[1:], runs)
    return Triangle(
        starts.astype(np.uint64), rows.astype(np.uint32), matrix.data, runs.astype(np.uint64)
    )


class Factoriser:
    """Factorises symmetric matrices whose entries off the diagonal lie on the given edges."""

    def __init__(self, first: np.ndarray, second: np.ndarray, size: int) -> None:
        self.first, self.second, self.size = first, second, size
        graph = undirected(sparse.csr_array((np.ones(len(first)), (first, second)), (size, size)))
        tree = elimination_tree(graph, LIMIT)
        if tree is None:
            raise InputError(
                f"These {size:,} states are too interconnected for --sampler reversible, whose "
                f"factorisation may take {LIMIT.entries:g} entries and {LIMIT.operations:g} "
                "operations. Use --sampler dirichlet, or fewer states."
            )
        self._order = tree.order.astype(np.uint32)
        self._turns = np.argsort(tree.order)

    def laplacian(self, weights: np.ndarray) -> Factor:
        """The factor of the graph Laplacian with these weights, with its heaviest state pinned."""
        diagonal = np.bincount(np.r_[self.first, self.second], np.tile(weights, 2))
        pinned = diagonal.argmax()
        free = (self.first != pinned) & (self.second != pinned)
        factor = self.factorise(diagonal, -weights * free)
        factor.inverse_diagonal[factor.order == pinned] = 0.0
        return factor

    def factorise(self, diagonal: np.ndarray, off_diagonal: np.ndarray) -> Factor:
        """The factor of a diagonally dominant matrix."""
        shape = (self.size, self.size)
        ends = self._turns[self.first], self._turns[self.second]
        half = sparse.csc_array((off_diagonal, ends), shape)
        matrix = sparse.csc_array(half + half.T + sparse.diags_array(diagonal[self._order] * RIDGE))
        lu = splu(matrix, "NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})
        order = self._order[np.argsort(lu.perm_c)]
        roots = np.sqrt(lu.U.diagonal())
        lower = sparse.csc_array(sparse.tril(lu.L, -1) @ sparse.diags_array(roots))
        return Factor(order, 1 / roots, _triangle(lower), _triangle(lower.tocsr()))
