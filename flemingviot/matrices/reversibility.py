"""The law π that a reversible chain satisfies: π(x) Q(x, z) = π(z) Q(z, x) on every edge."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cluster.errors import InputError
from flemingviot.matrices.chain import KilledChain

# Rates printed to six digits are each off by up to 5e-6, and such errors add like a random walk.
_TOLERANCE_PER_EDGE = 2e-5
_FOR_PAIRS = "Swapping is wrong for such a chain: use --method plain, stratified or exact."


class NotReversible(InputError):
    """Names a jump or a cycle that fails. By default the remedy is for `swap` and `ins`."""

    def __init__(self, cause: str, remedy: str = _FOR_PAIRS) -> None:
        super().__init__(f"the chain is not reversible: {cause}. {remedy}")
        self.cause = cause

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.cause,)


def log_stationary_law(chain: KilledChain) -> np.ndarray:
    """log π, up to a constant, from a spanning tree. Refuses a chain that any edge contradicts."""
    there = chain.rates.tocoo()
    reverse = sparse.csr_array(chain.rates.T)
    if not (
        np.array_equal(chain.rates.indptr, reverse.indptr)
        and np.array_equal(chain.rates.indices, reverse.indices)
    ):
        x, z = (chain.label(ends[0]) for ends in ((chain.rates > 0) > (reverse > 0)).nonzero())
        raise NotReversible(f"it jumps from {x} to {z}, but never back")
    rise = np.log(there.data) - np.log(reverse.data)
    parent = _spanning_forest(chain.rates)
    log_law, depth = np.zeros(chain.size), (parent != np.arange(chain.size)) * 1.0
    in_tree = parent[there.col] == there.row
    log_law[there.col[in_tree]] = rise[in_tree]
    # Each pass doubles the length of the paths summed, until all have reached their root.
    while (parent[parent] != parent).any():
        log_law, depth, parent = log_law + log_law[parent], depth + depth[parent], parent[parent]

    mismatch = np.abs(log_law[there.col] - log_law[there.row] - rise)
    excess = mismatch / np.sqrt(depth[there.row] + depth[there.col] + 1)
    if excess.max(initial=0.0) > _TOLERANCE_PER_EDGE:
        worst = int(excess.argmax())
        raise NotReversible(
            f"on a cycle through the edge from "
            f"{chain.label(there.row[worst])} to {chain.label(there.col[worst])}, the rates one "
            f"way round multiply to {np.exp(min(mismatch[worst], 700)):.6g} times those the other "
            "way"
        )
    return log_law


def _spanning_forest(rates: sparse.csr_array) -> np.ndarray:
    """Each state's parent on a shortest path from its component's root, which is its own."""
    component = csgraph.connected_components(rates, directed=False)[1]
    roots = np.unique(component, return_index=True)[1]
    parent = csgraph.dijkstra(
        rates, indices=roots, unweighted=True, min_only=True, return_predecessors=True
    )[1]
    parent[roots] = roots
    return parent
