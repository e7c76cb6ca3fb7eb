"""The undirected graph of a count matrix, on which a symmetric X lives."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cluster.errors import require


class Edges(NamedTuple):
    """The pairs of states i < j with a count in either direction."""

    first: np.ndarray
    second: np.ndarray
    forward: np.ndarray
    """The count from the first state to the second."""
    backward: np.ndarray
    starts: np.ndarray
    """Where the edges of each first state begin."""


def find_edges(counts: sparse.csr_array, connection: str) -> Edges:
    """The edges, in row order, of counts that must have a "strong" or a "weak" `connection`."""
    pieces, _ = csgraph.connected_components(counts > 0, connection=connection)
    require(
        pieces == 1 and counts.shape[0] > 1,
        f"The reversible posterior needs two or more states that are {connection}ly connected, "
        "and these counts do not give that. Use --sampler dirichlet.",
    )
    # Complex entries carry both directions on one pattern, even where one of them is zero.
    both = sparse.csr_array(sparse.triu(counts, 1) + 1j * sparse.triu(counts.T, 1))
    both.eliminate_zeros()
    both.sort_indices()
    pairs = both.tocoo()
    first, second = (index.astype(np.uint32) for index in pairs.coords)
    forward, backward = pairs.data.real.astype(float), pairs.data.imag.astype(float)
    return Edges(first, second, forward, backward, both.indptr.astype(np.uint64))


def both_ways(edges: Edges, size: int) -> sparse.csr_array:
    """The symmetric pattern, with each entry holding the number of its edge."""
    rows, columns = np.r_[edges.first, edges.second], np.r_[edges.second, edges.first]
    numbers = np.tile(np.arange(len(edges.first)), 2)
    return sparse.csr_array(
        (numbers, (rows.astype(np.int32), columns.astype(np.int32))), (size, size)
    )
