"""Analysis of a pattern, done once for all the matrices that share it.

States that have nearly the same remaining neighbours are eliminated together in a front: a dense
matrix over them (its pivots) and those neighbours. What a front leaves among the neighbours waits
on a stack until its parent front takes it up.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from cluster.compiling import tight_kernel
from mcmc.solving.background import interruptible
from mcmc.solving.ordering import Cost, Tree, elimination_tree, undirected

# A front takes in another pivot while it stores no more zeros than this, plus this share.
_FREE_ZEROS, _ZERO_SHARE = 6, 0.15


class Fronts(NamedTuple):
    """The fronts in the order of elimination, as compiled code reads them."""

    pivots: np.ndarray
    """How many states each front eliminates."""
    starts: np.ndarray
    """Where each front's states begin in `states`."""
    states: np.ndarray
    """Front by front: the pivots, then their remaining neighbours."""
    children: np.ndarray
    """How many remainders each front takes off the stack."""
    entry_starts: np.ndarray
    """Where the pattern's entries that each front takes up begin in `entries`."""
    entries: np.ndarray
    """Rows of (position in the pattern's data, origin, destination)."""


class Plan(NamedTuple):
    """All that elimination needs to know of a pattern."""

    fronts: Fronts
    size: int
    widest: int
    """States in the largest front."""
    stack: int
    """Numbers on the stack at its highest."""
    cost: Cost

    def reading(self, positions: np.ndarray) -> "Plan":
        """This plan, for longer arrays of rates that hold the pattern's entries at `positions`."""
        entries = self.fronts.entries.copy()
        entries[:, 0] = positions[entries[:, 0]]
        return self._replace(fronts=self.fronts._replace(entries=entries))


def origins(pattern: sparse.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))


def analyse(pattern: sparse.csr_array, limit: Cost) -> Plan | None:
    """Plan the elimination of an off-diagonal pattern; None if it would cost more than `limit`."""
    if pattern.nnz > 2 * limit.entries:
        return None
    size, long = pattern.shape[0], pattern.nnz > 10**6
    graph = interruptible(undirected, pattern, long=long)
    tree = elimination_tree(graph, limit)
    if tree is None:
        return None
    return interruptible(_plan, pattern, graph, tree, long=long or size > 10**4)


def _plan(pattern: sparse.csr_array, graph: sparse.csr_array, tree: Tree) -> Plan:
    size = pattern.shape[0]
    place = np.empty(size, np.int64)
    _postorder(tree.parent, np.ones(size, np.int64), place)
    by_place = np.argsort(place)
    order, degree = tree.order[by_place], tree.degree[by_place]
    parent = np.where(tree.parent < 0, -1, place[tree.parent])[by_place]
    turn = np.argsort(order)

    front_of = np.empty(size, np.int64)
    _group(parent, degree, front_of)
    pivots = np.bincount(front_of)
    last = np.cumsum(pivots) - 1
    remaining = degree[last]
    front_parent = np.where(parent[last] < 0, -1, front_of[parent[last]])
    starts = np.append(0, np.cumsum(pivots + remaining))
    states = np.empty(starts[-1], np.int64)
    links = graph.indptr.astype(np.int64), turn[graph.indices]
    _list_states(
        *links, order, front_of, front_parent, starts.copy(), np.full_like(last, -1), states
    )

    rows, columns = origins(pattern), pattern.indices.astype(np.int64)
    owner = front_of[np.minimum(turn[rows], turn[columns])]
    position = np.argsort(owner, kind="stable")
    entries = np.column_stack([position, rows[position], columns[position]])
    entry_starts = np.append(0, np.cumsum(np.bincount(owner, minlength=len(pivots))))

    children = np.bincount(front_parent + 1, minlength=len(pivots) + 1)[1:]
    left = remaining * (remaining + 1)
    taken = np.bincount(front_parent + 1, left, len(pivots) + 1)[1:]
    stored = int((pivots * remaining + pivots * (pivots - 1) // 2).sum())
    return Plan(
        Fronts(pivots, starts, states, children, entry_starts, entries),
        size,
        widest=int(np.diff(starts).max(initial=0)),
        stack=int(np.cumsum(left - taken).max(initial=0)),
        cost=Cost(tree.cost.operations, stored),
    )


@tight_kernel
def _postorder(parent: np.ndarray, subtree: np.ndarray, place: np.ndarray) -> None:
    """Renumber so that each subtree is a run that ends in its root."""
    size = len(parent)
    for node in range(size):
        if parent[node] >= 0:
            subtree[parent[node]] += subtree[node]
    # Once a node is placed, its cell of `subtree` holds the last place still free below it.
    free = size - 1
    for step in range(size):
        node = size - 1 - step
        if parent[node] < 0:
            place[node] = free
            free -= subtree[node]
        else:
            place[node] = subtree[parent[node]]
            subtree[parent[node]] -= subtree[node]
        subtree[node] = place[node] - 1


@tight_kernel
def _group(parent: np.ndarray, degree: np.ndarray, front_of: np.ndarray) -> None:
    front, pivots, zeros = -1, 0, 0
    for node in range(len(parent)):
        joins = node > 0 and parent[node - 1] == node
        if joins:
            zeros += pivots * (degree[node] + 1 - degree[node - 1])
            joins = zeros <= _FREE_ZEROS + _ZERO_SHARE * pivots * (degree[node] + pivots / 2)
        if not joins:
            front, pivots, zeros = front + 1, 0, 0
        pivots += 1
        front_of[node] = front


@tight_kernel
def _list_states(
    starts: np.ndarray,
    neighbours: np.ndarray,
    order: np.ndarray,
    front_of: np.ndarray,
    front_parent: np.ndarray,
    free: np.ndarray,
    seen: np.ndarray,
    states: np.ndarray,
) -> None:
    """Enter each state in its own front, and in all between that and its earlier neighbours."""
    for turn in range(len(order)):
        state, own = order[turn], front_of[turn]
        states[free[own]] = state
        free[own] += 1
        for link in range(starts[state], starts[state + 1]):
            front = front_of[neighbours[link]]
            while front < own and seen[front] != turn:
                seen[front] = turn
                states[free[front]] = state
                free[front] += 1
                front = front_parent[front]
