"""The states on which a committor is defined, and the weights among them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph


class Problem(NamedTuple):
    """Counts or rates among the `kept` positions of a larger chain, and two sets of them."""

    weights: sparse.csr_array
    source: np.ndarray
    target: np.ndarray
    kept: np.ndarray

    @property
    def inner(self) -> np.ndarray:
        """Which states lie in neither set."""
        inner = np.ones(len(self.kept), bool)
        inner[self.source] = inner[self.target] = False
        return inner

    def within(self, keep: np.ndarray) -> "Problem":
        """The problem on the states of the mask `keep`, without the moves out of them."""
        if keep.all():
            return self
        place = np.cumsum(keep) - 1
        source, target = (place[ends[keep[ends]]] for ends in (self.source, self.target))
        weights = self.weights[keep][:, keep]
        weights.sort_indices()
        return Problem(weights, source, target, self.kept[keep])

    def reaching(self) -> np.ndarray:
        """Which states can reach the source or the target."""
        ends = np.concatenate([self.source, self.target])
        steps = csgraph.dijkstra(self.weights.T, indices=ends, unweighted=True, min_only=True)
        return np.isfinite(steps)

    def connected(self) -> np.ndarray | None:
        """The strongly connected set that meets both sets; of several, the heaviest."""
        _, component = csgraph.connected_components(self.weights, connection="strong")
        shared = np.intersect1d(component[self.source], component[self.target])
        if not len(shared):
            return None
        heft = np.bincount(component, abs(self.weights).sum(axis=1))
        return component == shared[np.argmax(heft[shared])]
