"""The routes that carry most of the reactive flux.

A route carries the least net flux along it. Take the route that carries most, remove that flux
from it, and repeat.
"""

import heapq
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mcmc.solving.fronts import origins


class Pathway(NamedTuple):
    states: np.ndarray
    """Positions, from a source state to a target state."""
    flux: float
    share: float
    """Of all the flux that leaves the source."""


def dominant_pathways(
    net_flux: sparse.csr_array,
    source: np.ndarray,
    target: np.ndarray,
    count: int = 10,
    share: float = 0.99,
) -> list[Pathway]:
    """The strongest pathways in turn, until there are `count` or they carry `share` of the flux."""
    remaining = sparse.csr_array(net_flux, dtype=float, copy=True)
    rows = origins(remaining)
    total = remaining.data[np.isin(rows, source)].sum()
    pathways: list[Pathway] = []
    while len(pathways) < count and sum(pathway.share for pathway in pathways) < share:
        entries = _widest_route(remaining, rows, source, set(target))
        if not entries:
            break
        flux = remaining.data[entries].min()
        remaining.data[entries] -= flux
        states = np.append(rows[entries[0]], remaining.indices[entries])
        pathways.append(Pathway(states, float(flux), float(flux / total)))
    return pathways


def _widest_route(
    flux: sparse.csr_array, rows: np.ndarray, source: np.ndarray, target: set[int]
) -> list[int]:
    """The entries along the route whose weakest link is strongest, or none if there is no route.

    Always following the strongest link out of the states reached also gives the widest route up
    to that weakest link, and on from it.
    """
    starts, heads, values = flux.indptr.tolist(), flux.indices.tolist(), flux.data.tolist()
    entered_by: dict[int, int] = {}
    links = [(-np.inf, int(state), -1) for state in np.sort(source)]
    while links:
        _, state, entry = heapq.heappop(links)
        if state in entered_by:
            continue
        entered_by[state] = entry
        if state in target:
            route = []
            while entry >= 0:
                route.append(entry)
                entry = entered_by[rows[entry]]
            return route[::-1]
        for entry in range(starts[state], starts[state + 1]):
            if values[entry] > 0 and heads[entry] not in entered_by:
                heapq.heappush(links, (-values[entry], heads[entry], entry))
    return []
