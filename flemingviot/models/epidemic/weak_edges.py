"""Parts of a graph that only weak edges lead to, and how long an outbreak in each could last."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.sparse import csgraph

# In units of the recovery rate.
WEAK = 1e-2
_MOST_THRESHOLDS, _MOST_PARTS = 8, 8


class Part(NamedTuple):
    nodes: np.ndarray
    pressures: np.ndarray
    """The rate at which each node outside the part infects it."""
    life: float


def longest_life(within: sparse.csr_array, recovery: float) -> float:
    """A bound on the mean life of an outbreak from one node: that of a faster birth–death chain."""
    size = within.shape[0]
    ill = np.arange(1.0, size)
    births = np.minimum(within.sum(axis=1).max(), (size - ill) * within.max()) / recovery
    with np.errstate(divide="ignore"):
        logs = np.append(0, np.log(births).cumsum()) - np.log(np.arange(1, size + 1))
    return math.exp(min(special.logsumexp(logs), 300)) / recovery


def weakly_joined(infections: sparse.csr_array, recovery: float) -> Iterator[Part]:
    """The largest parts into which the graph falls without the edges below each power of ten."""
    weak = infections.data[infections.data < WEAK * recovery] / recovery
    decades = np.unique(np.floor(np.log10(weak)))
    for decade in decades[:: -max(1, math.ceil(len(decades) / _MOST_THRESHOLDS))]:
        strong = infections >= recovery * 10 ** (decade + 1)
        count, part_of = csgraph.connected_components(strong, directed=False)
        for part in np.argsort(-np.bincount(part_of))[: _MOST_PARTS * (count > 1)]:
            inside = part_of == part
            nodes = np.flatnonzero(inside)
            life = longest_life(infections[nodes][:, nodes], recovery)
            yield Part(nodes, (infections @ inside) * ~inside, life)
