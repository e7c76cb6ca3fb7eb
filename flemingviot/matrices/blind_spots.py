"""Failures on which all replicas can agree, but which the matrix gives away."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from flemingviot.matrices.chain import KilledChain

_MOST_UNEXPLORED = 100_000
_MOST_MISSED_MASS, _MOST_SHIFTED_MASS = 0.02, 0.05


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


def unexplored(
    chain: KilledChain,
    killing: np.ndarray,
    law: np.ndarray,
    groups: np.ndarray,
    claim: tuple[float, float],
) -> str | None:
    """States or jumps that the particles have hardly seen, but that would change the answer.

    They may hold an exit, or a well that outlasts the rest. States that were seen are lumped by
    their `groups`, and weighted by the estimated `law`. The others, of group −1, stay as they are.
    That chain is solved exactly, and its rate should bear out the `claim`: a rate and a tolerance.
    """
    seen = (groups >= 0) & (law > 0)
    others = np.flatnonzero(~seen)
    names, lumps = np.unique(groups[seen], return_inverse=True)
    if len(others) > _MOST_UNEXPLORED or len(names) == 0 or len(others) + len(names) == 1:
        return None
    from flemingviot.matrices import exact

    place, share = np.empty(chain.size, int), np.ones(chain.size)
    place[others], place[seen] = np.arange(len(others)), len(others) + lumps
    share[seen] = law[seen] / np.bincount(lumps, law[seen])[lumps]
    edges, size = chain.rates.tocoo(), len(others) + len(names)
    origin, end = place[edges.row], place[edges.col]
    flow = share[edges.row] * edges.data
    kept = (origin != end) & (flow > 0)
    rates = sparse.csr_array((flow[kept], (origin[kept], end[kept])), (size, size))
    lumped = KilledChain(
        rates, np.bincount(place, share * killing), np.arange(size), np.arange(size)
    )
    found = exact.solve(lumped, cheap_only=True)
    if found is None:
        return None
    (rate, tolerance), extra = claim, found.qsd[place] * share - law
    if extra[others].sum() > _MOST_MISSED_MASS:
        culprit, fault = others[extra[others].argmax()], "where survivors would gather"
    elif len(names) > 1 and np.abs(extra).sum() / 2 > _MOST_SHIFTED_MASS:
        culprit, fault = extra.argmax(), "which the true rates would give more weight"
    elif abs(found.decay_rate - rate) > tolerance + 1e-9 * rate:
        culprit = np.abs(extra * (killing - rate)).argmax()
        fault = f"which would shift the rate by {found.decay_rate - rate:+.2g}"
    else:
        return None
    return f"The particles missed the states around {chain.label(culprit)}, {fault}."
