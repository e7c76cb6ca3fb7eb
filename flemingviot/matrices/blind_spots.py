"""Failures on which all replicas can agree, but which the matrix gives away."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from flemingviot.matrices.chain import KilledChain

_MOST_UNEXPLORED = 100_000
_MOST_MISSED_MASS = 0.02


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
    chain: KilledChain, killing: np.ndarray, law: np.ndarray, seen: np.ndarray, error: float
) -> str | None:
    """States that the particles have hardly `seen`, but that would change the answer.

    They may hold an exit, or a well that outlasts the rest. All seen states are lumped into one,
    weighted by the estimated `law`, and the chain of that one and the others is solved exactly.
    """
    others = np.flatnonzero(~seen)
    if not 0 < len(others) <= _MOST_UNEXPLORED or not law[seen].any():
        return None
    from flemingviot.matrices import exact

    within, leaving = law * seen / law[seen].sum(), chain.rates[others]
    entering, returning = (within @ chain.rates)[others], leaving @ seen.astype(float)
    blocks = [[leaving[:, others], returning[:, None]], [entering[None], None]]
    rates = sparse.block_array(blocks, format="csr")
    rates.eliminate_zeros()
    names = np.arange(len(others) + 1)
    lumped = KilledChain(rates, np.append(killing[others], within @ killing), names, names)
    found = exact.solve(lumped, cheap_only=True)
    if found is None:
        return None
    rate, extra = law @ killing, found.qsd[:-1] - law[others]
    if extra.sum() > _MOST_MISSED_MASS:
        culprit, fault = extra.argmax(), "where survivors would gather"
    elif abs(found.decay_rate - rate) > 2 * error + 1e-9 * rate:
        culprit = np.abs(extra * (killing[others] - rate)).argmax()
        fault = f"which would shift the rate by {found.decay_rate - rate:+.2g}"
    else:
        return None
    return f"The particles missed the states around {chain.label(others[culprit])}, {fault}."
