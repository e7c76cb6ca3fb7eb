"""Directions in which a symmetric X can move without changing any row sum.

Each entry x_ij, i ≤ j, is a variable. Choose n of them that can make up any change of the n row
sums: a forest in which every tree also has one diagonal entry or closes one odd cycle. Each other
variable then has one direction, its circuit, along which they give way with alternating signs.
With the most uncertain variables in the forest, these directions are close to independent.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cluster.compiling import inline, kernel
from cluster.errors import require

MOST_STEPS_ALONG_TREES = 20_000_000


class Variables(NamedTuple):
    """The entries of X: those above the diagonal, and then the diagonal in order."""

    first: np.ndarray
    second: np.ndarray
    size: int


@inline
def _find(leaders: np.ndarray, node: int) -> int:
    while leaders[node] != node:
        leaders[node] = leaders[leaders[node]]
        node = leaders[node]
    return node


@kernel
def _choose_forest(variables: Variables, preference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Kruskal's greedy choice: the variables that join trees, and the one that closes each tree.

    State i has two copies, 2i and 2i + 1, and a variable joins unlike copies of its ends. So the
    copies of a state meet exactly when its tree has been closed.
    """
    leaders = np.arange(2 * variables.size)
    joins, closes = np.zeros(len(preference), np.bool_), np.zeros(len(preference), np.bool_)
    for v in preference:
        i, j = 2 * variables.first[v], 2 * variables.second[v]
        a, other_a = _find(leaders, i), _find(leaders, i + 1)
        b, other_b = _find(leaders, j), _find(leaders, j + 1)
        if a == other_b or (a == other_a and b == other_b):
            continue
        closes[v] = a == b
        joins[v] = a != b
        leaders[a] = other_b
        leaders[_find(leaders, other_a)] = _find(leaders, b)
    return np.flatnonzero(joins), np.flatnonzero(closes)


@kernel
def _paths_to_roots(parents: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The states from each state up to its root, with alternating signs."""
    states, signs = np.empty(starts[-1], np.int64), np.empty(starts[-1])
    for origin in range(len(starts) - 1):
        state, sign = origin, 1.0
        for entry in range(starts[origin], starts[origin + 1]):
            states[entry], signs[entry] = state, sign
            state, sign = parents[state], -sign
    return states, signs


def incidence(variables: Variables) -> sparse.csr_array:
    """(variables, states): 1 where a variable is part of a state's row sum."""
    numbers = np.arange(len(variables.first))
    ends = np.r_[numbers, numbers], np.r_[variables.first, variables.second]
    return sparse.csr_array((np.ones(len(ends[0])), ends)).minimum(1)


def find_circuits(variables: Variables, variances: np.ndarray) -> sparse.csr_array:
    """(directions, variables): a basis of the changes of X that keep its row sums."""
    first, second, size = variables
    joins, closes = _choose_forest(variables, np.argsort(-variances, kind="stable"))
    # Hang every tree from one extra node, by its closing variable.
    chosen, roots = np.r_[joins, closes], first[closes]
    ends = first[chosen], np.r_[second[joins], np.full(len(closes), size)]
    forest = sparse.csr_array((np.ones(size), ends), (size + 1, size + 1))
    depths, parents = csgraph.dijkstra(forest, False, size, return_predecessors=True)
    above = np.empty(size, np.int64)
    above[np.where(parents[ends[0]] == ends[1], *ends)] = chosen
    require(
        depths[first].sum() + depths[second].sum() <= MOST_STEPS_ALONG_TREES,
        f"--stationary: these {size:,} states so seldom stay put that the moves which keep the law "
        f"would pass the limit of {MOST_STEPS_ALONG_TREES:,} entries. Use a shorter lag or fewer "
        "states, or leave out --stationary.",
    )
    starts = np.r_[0, np.cumsum(depths[:size])].astype(np.int64)
    states, signs = _paths_to_roots(parents.astype(np.int64), starts)
    # Row i of `raises` adds 1 to row sum i alone. A root's closing edge also raises its far end,
    # whose own path takes that back, and so doubles the effect on the root.
    raises = sparse.csr_array((signs, above[states], starts), (size, len(first)))
    is_cycle = roots != second[closes]
    cycles = closes[is_cycle]
    raises = raises - raises[:, cycles] @ raises[second[cycles]] / 2
    free = np.setdiff1d(np.arange(len(first)), chosen)
    own = sparse.eye_array(len(first), format="csr")[free]
    circuits = sparse.csr_array(own - incidence(variables)[free] @ raises)
    circuits.eliminate_zeros()
    return circuits
