"""Failures on which all replicas can agree, but which the matrix gives away."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from flemingviot.matrices.chain import KilledChain


def reaches(rates: sparse.csr_array, origins: np.ndarray, goals: np.ndarray) -> bool:
    """Whether some path leads from one set of states to the other; both are masks."""
    steps = csgraph.dijkstra(rates, indices=np.flatnonzero(origins), unweighted=True, min_only=True)
    return bool(np.isfinite(steps[goals]).any())


def trap(chain: KilledChain, occupation: np.ndarray, time: float) -> str | None:
    """Particles that sit where the run neither brings any nor is likely to.

    Their number is then a memory of the start. `occupation` and `time` are summed over replicas.
    """
    edges = chain.rates.tocoo()
    crossed = occupation[edges.row] * edges.data >= 1
    origin, end = edges.row[crossed], edges.col[crossed]
    travelled = sparse.csr_array((np.ones(len(origin)), (origin, end)), edges.shape)
    count, group = csgraph.connected_components(travelled, connection="strong")
    crossing = group[edges.row] != group[edges.col]
    arrivals = np.bincount(
        group[edges.col[crossing]], (occupation[edges.row] * edges.data)[crossing], count
    )
    held = np.bincount(group, occupation, count) * (arrivals < 1)
    if np.count_nonzero(held > time / 2) < 2:
        return None
    first, second = (
        chain.label((occupation * (group == g)).argmax()) for g in np.argsort(-held)[:2]
    )
    return (
        f"No particle travelled between the states {first} and {second}, so their weights still "
        "reflect the start."
    )


def lost_class(
    chain: KilledChain, killing: np.ndarray, occupation: np.ndarray, rate: float
) -> str | None:
    """A class of states that has died out for good, although it may outlast the others."""
    count, group = csgraph.connected_components(chain.rates, connection="strong")
    if count == 1:
        return None
    edges = chain.rates.tocoo()
    crossing = group[edges.row] != group[edges.col]
    leak = killing + np.bincount(edges.row[crossing], edges.data[crossing], chain.size)
    empty = np.bincount(group, occupation, count) == 0
    # A class decays no more slowly than its least leaky state, and one that is fed has not died.
    fed = csgraph.dijkstra(
        chain.rates, indices=np.flatnonzero(occupation), unweighted=True, min_only=True
    )
    suspects = np.flatnonzero(empty[group] & np.isinf(fed) & (leak < rate))
    if not len(suspects):
        return None
    return (
        f"The chain is reducible, and the particles died out around the state "
        f"{chain.label(suspects[0])}, where survivors may last longest."
    )
