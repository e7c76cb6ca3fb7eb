"""The order in which to eliminate states, and what eliminating them will cost.

A state with m neighbours left when its turn comes costs m² multiply-adds and 2m stored numbers.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from cluster.compiling import tight_kernel
from mcmc.solving.background import interruptible

# A graph with more states than this is first tried in parts.
_ORDERED_AT_ONCE = 8000


class Cost(NamedTuple):
    """What one elimination takes, or may take."""

    operations: float
    """Multiply-adds."""
    entries: float
    """Numbers in each of the two triangular factors."""

    def exceeds(self, limit: "Cost") -> bool:
        return self.operations > limit.operations or self.entries > limit.entries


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
    """The tree of a minimum-degree order, or None if it costs more than `limit`.

    Ordering a hopeless graph can itself take hours. So order ever larger neighbourhoods of one
    state first, and give up once a part costs more than its share of the limit.
    """
    size = graph.shape[0]
    if size > _ORDERED_AT_ONCE:
        nearest = _breadth_first(graph)
        count = _ORDERED_AT_ONCE // 2
        while count < 0.7 * size:
            part = np.sort(nearest[:count])
            share = Cost(limit.operations * count / size, limit.entries)
            tree = _tree(graph[part][:, part], share)
            if tree is None:
                return None
            count *= 2 if tree.cost.operations > 1e-4 * share.operations else 3
    return _tree(graph, limit)


def _breadth_first(graph: sparse.csr_array) -> np.ndarray:
    """Every state, those of the largest component first and by their distance from one of them."""
    _, component = csgraph.connected_components(graph, connection="strong")
    largest = component == np.bincount(component).argmax()
    reached = csgraph.breadth_first_order(graph, largest.argmax(), return_predecessors=False)
    others = np.flatnonzero(~largest)
    return np.concatenate([reached, others[np.argsort(component[others], kind="stable")]])


def _tree(graph: sparse.csr_array, limit: Cost) -> Tree | None:
    size, long = graph.shape[0], graph.shape[0] > 2000
    order = interruptible(_minimum_degree, graph, long=long)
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
