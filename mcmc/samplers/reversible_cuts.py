"""Moves of u across weak cuts, where the posterior is far from Gaussian.

If a set of states exchanges a count c ≪ 1 with the rest, its common u has exponential tails of
length 1/c and a corner of width 1. No Hamiltonian step size suits both, so the whole set is
shifted by slice sampling. The sets tried are the branches of the heaviest spanning tree.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cluster.compiling import inline, kernel
from cluster.streams import Stream
from mcmc.samplers.reversible_graph import Edges
from mcmc.samplers.reversible_scales import edge_energy
from mcmc.samplers.reversible_slices import slice_sampler

# A cut is weak if the curvature across it is below this.
WEAK = 0.5


class Cuts(NamedTuple):
    """A spanning tree, and the edges that leave each of its weakly attached branches."""

    descent: np.ndarray
    """The states, each after its parent."""
    parents: np.ndarray
    branches: np.ndarray
    """The top state of each weakly attached branch."""
    widths: np.ndarray
    starts: np.ndarray
    edges: np.ndarray
    signs: np.ndarray
    """+1 where the edge's first state is in the branch, and −1 where its second is."""


@kernel
def _cross(
    edges: Edges, weights: np.ndarray, ranks: np.ndarray, parents: np.ndarray, listed: np.ndarray
) -> tuple[np.ndarray, list[tuple[np.int64, int, int]]]:
    """The weight leaving each branch, and (branch, edge, sign) for the `listed` branches."""
    leaving = np.zeros(len(parents))
    crossings = []
    for e in range(len(weights)):
        i, j = np.int64(edges.first[e]), np.int64(edges.second[e])
        sign = 1
        while i != j:
            if ranks[i] < ranks[j]:
                i, j, sign = j, i, -sign
            leaving[i] += weights[e]
            if listed[i]:
                crossings.append((i, e, sign))
            i = np.int64(parents[i])
    return leaving, crossings


def find_cuts(edges: Edges, curvatures: np.ndarray, size: int) -> Cuts:
    """The weak cuts of the graph whose edges have these curvatures."""
    graph = sparse.csr_array((-curvatures, (edges.first, edges.second)), (size, size))
    root = int(edges.first[curvatures.argmax()])
    tree = csgraph.minimum_spanning_tree(graph)
    descent, parents = csgraph.breadth_first_order(tree, root, directed=False)
    ranks = np.argsort(descent)
    leaving, _ = _cross(edges, curvatures, ranks, parents, np.zeros(size, bool))
    weak = (leaving < WEAK) & (parents >= 0)
    _, found = _cross(edges, curvatures, ranks, parents, weak)
    branch, edge, sign = np.array(found, np.int64).reshape(-1, 3).T
    table = sparse.csr_array((sign.astype(float), (branch, edge)), (size, len(curvatures)))[weak]
    starts, crossing = table.indptr.astype(np.int64), table.indices.astype(np.int64)
    return Cuts(
        descent, parents, np.flatnonzero(weak), 4 / leaving[weak], starts, crossing, table.data
    )


def stiffen(edges: Edges, curvatures: np.ndarray, cuts: Cuts) -> np.ndarray:
    """Masses for Hamiltonian moves: the curvatures, raised so that weak cuts limit no step."""
    counts = (edges.forward + edges.backward)[cuts.edges]
    cut = np.repeat(np.arange(len(cuts.branches)), np.diff(cuts.starts))
    # A count s never has a curvature above s/4.
    steepest = counts / 4 / np.maximum(np.bincount(cut, counts)[cut], 1)
    masses = curvatures.copy()
    np.maximum.at(masses, cuts.edges, steepest)
    return masses


@inline
def _cut_energy(line: tuple, shift: float) -> float:
    edges, cuts, cut, gaps = line
    total = 0.0
    for entry in range(cuts.starts[cut], cuts.starts[cut + 1]):
        e = cuts.edges[entry]
        gap = gaps[e] + cuts.signs[entry] * shift
        total += edge_energy(edges.forward[e], edges.backward[e], gap)
    return total


_slice = slice_sampler(_cut_energy)


@kernel
def shift_branches(
    edges: Edges, cuts: Cuts, scales: np.ndarray, sweeps: int, stream: Stream
) -> Stream:
    """Shift every weakly attached branch `sweeps` times, changing `scales`."""
    gaps = np.empty(len(edges.first))
    for e in cuts.edges:
        gaps[e] = scales[edges.first[e]] - scales[edges.second[e]]
    shifts = np.zeros(len(scales))
    for _ in range(sweeps):
        for cut in range(len(cuts.branches)):
            shift, stream = _slice((edges, cuts, cut, gaps), 0.0, cuts.widths[cut], stream)
            shifts[cuts.branches[cut]] += shift
            for entry in range(cuts.starts[cut], cuts.starts[cut + 1]):
                gaps[cuts.edges[entry]] += cuts.signs[entry] * shift
    for state in cuts.descent[1:]:
        shifts[state] += shifts[cuts.parents[state]]
        scales[state] += shifts[state]
    return stream
