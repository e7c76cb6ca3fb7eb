"""The order in which to eliminate states, and what eliminating them will cost.

A state with m neighbours left when its turn comes costs m² multiply-adds and 2m stored numbers.
"""

from typing import NamedTuple

import numpy as np
import pymetis
from scipy import sparse
from scipy.sparse import csgraph, linalg

from cluster.compiling import tight_kernel
from mcmc.solving.background import interruptible

# METIS orders a graph of this size in about half a second.
_METIS_STATES, _METIS_LINKS = 30_000, 600_000


class Cost(NamedTuple):
    """What one elimination takes, or may take."""

    operations: float
    """Multiply-adds."""
    entries: float
    """Numbers in each of the two triangular factors."""

    def exceeds(self, limit: "Cost") -> bool:
        return self.operations > limit.operations or self.entries > limit.entries

    def __str__(self) -> str:
        return f"{self.operations:.0e} operations or {16e-9 * self.entries:.1f} GB"


LIMIT = Cost(operations=3e11, entries=2e8)
"""About half a minute on one core."""


class Tree(NamedTuple):
    """An elimination tree. All but `order` count states by their turn."""

    order: np.ndarray
    parent: np.ndarray
    """The first of a state's remaining neighbours to be eliminated, or −1."""
    degree: np.ndarray
    """How many neighbours remain."""
    cost: Cost


def undirected(pattern: sparse.csr_array) -> sparse.csr_array:
    """The graph that joins two states if the pattern stores an entry between them either way."""
    links = sparse.csr_array(
        (np.ones(pattern.nnz, bool), pattern.indices, pattern.indptr), pattern.shape
    )
    return sparse.csr_array(links + links.T)


def elimination_tree(graph: sparse.csr_array, limit: Cost) -> Tree | None:
    """The tree of a good order, or None if it costs more than `limit`.

    METIS is quick on any graph but holds the GIL, so it gets only those that it finishes at once.
    SuperLU frees the GIL, but takes hours on a large graph that is hopeless. A small minor of such
    a graph is hopeless too, and is tried first.
    """
    if graph.shape[0] <= _METIS_STATES and graph.nnz <= _METIS_LINKS:
        return _tree(graph, _nested_dissection(graph), limit)
    densest_allowed = (3 * limit.operations) ** (1 / 3)
    if graph.shape[0] > densest_allowed:
        clusters = min(int(3 * densest_allowed), _METIS_STATES, graph.shape[0])
        minor = interruptible(_minor, graph, clusters, long=True)
        if _tree(minor, _nested_dissection(minor), limit) is None:
            return None
    return _tree(graph, interruptible(_minimum_degree, graph, long=True), limit)


def _minor(graph: sparse.csr_array, clusters: int) -> sparse.csr_array:
    """Merge each state into the nearest of some random centres, and keep a sample of the links."""
    size, stream = graph.shape[0], np.random.default_rng(0)
    centres = stream.choice(size, clusters, replace=False)
    links = np.append(graph.indices, centres), np.append(graph.indptr, graph.nnz + clusters)
    rooted = sparse.csr_array((np.ones(len(links[0])), *links), (size + 1, size + 1))
    _, nearer = csgraph.breadth_first_order(rooted, size)
    nearer[nearer < 0] = size
    nearer[centres] = centres
    while not np.array_equal(nearer, further := nearer[nearer]):
        nearer = further
    cluster = np.full(size + 1, -1)
    cluster[centres] = np.arange(clusters)
    cluster = cluster[nearer]
    tails, heads = np.repeat(cluster[:-1], np.diff(graph.indptr)), cluster[graph.indices]
    between = np.flatnonzero((tails >= 0) & (tails < heads))
    kept = stream.choice(between, min(len(between), 10 * clusters), replace=False)
    ends = tails[kept], heads[kept]
    return undirected(sparse.csr_array((np.ones(len(kept)), ends), (clusters, clusters)))


def _nested_dissection(graph: sparse.csr_array) -> np.ndarray:
    if graph.nnz == 0:
        return np.arange(graph.shape[0])
    order, _ = pymetis.nested_dissection(pymetis.CSRAdjacency(graph.indptr, graph.indices))
    return np.asarray(order, np.int64)


def _tree(graph: sparse.csr_array, order: np.ndarray, limit: Cost) -> Tree | None:
    size, long = graph.shape[0], graph.shape[0] > 2000
    turn = np.empty(size, np.int64)
    turn[order] = np.arange(size)
    parent, degree, seen = np.full(size, -1), np.zeros(size, np.int64), np.empty(size, np.int64)
    links = graph.indptr.astype(np.int64), turn[graph.indices]
    bounds = float(limit.operations), float(limit.entries)
    cost = Cost(*interruptible(_grow_tree, *links, order, parent, degree, seen, *bounds, long=long))
    return None if cost.exceeds(limit) else Tree(order, parent, degree, cost)


def _minimum_degree(graph: sparse.csr_array) -> np.ndarray:
    """SuperLU's multiple minimum degree, with hubs put last: they would make it quadratic."""
    degree = np.diff(graph.indptr)
    is_hub = degree > max(10 * np.sqrt(len(degree)), 100)
    rest, hubs = np.flatnonzero(~is_hub), np.flatnonzero(is_hub)
    if len(rest) < 2:
        return np.concatenate([rest, hubs])
    if len(hubs):
        graph = graph[rest][:, rest]
    # SciPy offers the order only with a factorisation; this one drops all but the diagonal.
    matrix = sparse.csc_array(sparse.triu(graph) * 1e-30 + sparse.eye_array(len(rest)))
    matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix, np.int32)
    factors = linalg.spilu(
        matrix,
        drop_tol=1.0,
        fill_factor=1,
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        relax=1,
        panel_size=1,
        options={"SymmetricMode": True, "Equil": False},
    )
    return np.concatenate([rest[np.argsort(factors.perm_c)], hubs[np.argsort(degree[hubs])]])


@tight_kernel
def _grow_tree(
    starts: np.ndarray,
    neighbours: np.ndarray,
    order: np.ndarray,
    parent: np.ndarray,
    degree: np.ndarray,
    seen: np.ndarray,
    most_operations: float,
    most_entries: float,
) -> tuple[float, float]:
    """A state is a remaining neighbour of all that lie between it and its earlier neighbours."""
    operations = entries = 0
    for turn in range(len(order)):
        seen[turn] = turn
        for link in range(starts[order[turn]], starts[order[turn] + 1]):
            below = neighbours[link]
            while below < turn and seen[below] != turn:
                seen[below] = turn
                operations += 2 * degree[below] + 1
                entries += 1
                degree[below] += 1
                if parent[below] < 0:
                    parent[below] = turn
                below = parent[below]
        if operations > most_operations or entries > most_entries:
            break
    return operations, entries
