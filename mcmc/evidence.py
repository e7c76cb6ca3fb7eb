"""What the counts can bear: a constraint on the chain, and a rate between two sets.

If a constrained estimate expects the counts e, then G = 2 Σ c_ij log(c_ij / e_ij) is about χ².
Detailed balance takes a degree of freedom from each independent cycle, edges − states + 1, and
with a fixed law it takes one from each edge.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.sparse import csgraph

from mcmc.samplers.rows import off_diagonal

FEW_CROSSINGS = 5
# Small or correlated counts inflate G, so it must pass twice what χ² reaches with this chance.
_CHANCE, _INFLATION = 1e-9, 2
_ROUNDING = 1e-10
# SciPy's flows are whole numbers.
_PARTS = 1000


class Misfit(NamedTuple):
    """G, its degrees of freedom, and whether it is far beyond chance."""

    statistic: float
    freedom: int
    overwhelming: bool


def misfit(counts: sparse.csr_array, expected: sparse.csr_array, fixed_law: bool) -> Misfit:
    """Compare connected `counts` with those `expected` of their reversible estimate."""
    seen, moves = counts.tocoo(), off_diagonal(counts)
    fitted = np.maximum(expected[seen.row, seen.col], np.finfo(float).tiny)
    statistic = 2 * float(special.rel_entr(seen.data, fitted).sum())
    freedom = (moves + moves.T).nnz // 2 - (0 if fixed_law else counts.shape[0] - 1)
    limit = _INFLATION * special.chdtri(max(freedom, 1), _CHANCE) + _ROUNDING * seen.data.sum()
    return Misfit(statistic, freedom, statistic > limit)


def crossings(counts: sparse.csr_array, start: np.ndarray, end: np.ndarray) -> float:
    """The count across the thinnest cut from `start` to `end`, up to `FEW_CROSSINGS`."""
    moves, size = counts.tocoo(), counts.shape[0]
    # Each set becomes one node, and a last node feeds the first through a link that caps the flow.
    node = np.arange(size)
    node[start], node[end] = start[0], end[0]
    links = np.r_[node[moves.row], size], np.r_[node[moves.col], start[0]]
    graph = sparse.csr_array((np.r_[moves.data, FEW_CROSSINGS], links), (size + 1, size + 1))
    graph = off_diagonal(graph)
    parts = np.ceil(np.minimum(graph.data, FEW_CROSSINGS) * _PARTS)
    arrays = (array.astype(np.int32) for array in (parts, graph.indices, graph.indptr))
    network = sparse.csr_array(tuple(arrays), graph.shape)
    return csgraph.maximum_flow(network, size, int(end[0])).flow_value / _PARTS
