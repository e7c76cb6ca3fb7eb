"""Failures on which all replicas can agree, but which the matrix gives away."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from flemingviot.matrices.chain import KilledChain

_MOST_UNEXPLORED, _SHRINKING = 100_000, 5
_COST_OF_A_STEP = 0.01
_MOST_MISSED_MASS, _MOST_SHIFTED_MASS = 0.02, 0.05


def jump_costs(rates: sparse.csr_array, killing: np.ndarray) -> sparse.csr_array:
    """The log of how much less likely each jump is than its state's likeliest. The exit is last."""
    jumps = sparse.block_array([[rates, sparse.csr_array(killing[:, None])]], format="csr")
    jumps.resize(len(killing) + 1, len(killing) + 1)
    best = jumps.max(axis=1).toarray()
    jumps.data = np.log(np.repeat(best, np.diff(jumps.indptr))) - np.log(jumps.data)
    jumps.data += _COST_OF_A_STEP
    return jumps


def trap(chain: KilledChain, occupation: np.ndarray, time: float) -> str | None:
    """Particles that sit where the run neither brings any nor is likely to.

    Their number is then a memory of the start. `occupation` and `time` are summed over replicas.
    """
    edges = chain.rates.tocoo()
    flows = occupation[edges.row] * edges.data
    origin, end = edges.row[flows >= 1], edges.col[flows >= 1]
    travelled = sparse.csr_array((np.ones(len(origin)), (origin, end)), edges.shape)
    count, group = csgraph.connected_components(travelled, connection="strong")
    crossing = group[edges.row] != group[edges.col]
    arrivals = np.bincount(group[edges.col[crossing]], flows[crossing], count)
    held = np.bincount(group, occupation, count) * (arrivals < 1)
    if np.count_nonzero(held > time / 2) < 2:
        return None
    fullest = ((occupation * (group == g)).argmax() for g in np.argsort(-held)[:2])
    first, second = map(chain.label, fullest)
    return (
        f"No particle travelled between the states {first} and {second}, so their weights still "
        "reflect the start."
    )


def _likeliest_first(
    chain: KilledChain, killing: np.ndarray, law: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """The states not `seen`: by turns the easiest to reach, and the best placed on a way out."""
    costs = jump_costs(chain.rates, killing)
    start = sparse.csr_array(np.append(np.where(seen, 1 - np.log(law + 1e-300), 0), 0)[None])
    # The exit's own row is empty, so it can stand for the start as well.
    graph = sparse.vstack([costs[:-1], start], format="csr")
    others = np.flatnonzero(~seen)
    reach = csgraph.dijkstra(graph, indices=chain.size)[others]
    # Only killing that the particles have not seen is of interest.
    unseen_exits = jump_costs(chain.rates, killing * ~seen).T.tocsr()
    leave = csgraph.dijkstra(unseen_exits, indices=chain.size)[others]
    ranks = [np.argsort(np.lexsort((reach, cost))) for cost in (reach, reach + leave)]
    return others[np.argsort(np.minimum(*ranks), kind="stable")]


def _lumped(
    chain: KilledChain,
    killing: np.ndarray,
    law: np.ndarray,
    seen: np.ndarray,
    lumps: np.ndarray,
    others: np.ndarray,
) -> tuple[float, np.ndarray] | None:
    """λ and φ of the `lumps` and the `others`, if cheap. Any other state leads straight home."""
    from flemingviot.matrices import exact

    masses = np.bincount(lumps, law[seen])
    place, share = np.full(chain.size, len(others) + masses.argmax()), np.zeros(chain.size)
    place[others], place[seen] = np.arange(len(others)), len(others) + lumps
    share[others], share[seen] = 1.0, law[seen] / masses[lumps]
    edges, size = chain.rates.tocoo(), len(others) + len(masses)
    origin, end = place[edges.row], place[edges.col]
    flow = share[edges.row] * edges.data
    kept = (origin != end) & (flow > 0)
    rates = sparse.csr_array((flow[kept], (origin[kept], end[kept])), (size, size))
    states = np.arange(size)
    lumped = KilledChain(rates, np.bincount(place, share * killing), states, states)
    found = exact.solve(lumped, cheap_only=len(others) > 0)
    return None if found is None else (found.decay_rate, found.qsd[place] * share)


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
    If it is too large to solve, the states least likely to be reached are left out. That cuts
    some ways out short, so a rate that is lower than the claim then shows nothing.
    """
    seen = (groups >= 0) & (law > 0)
    others = np.flatnonzero(~seen)
    names, lumps = np.unique(groups[seen], return_inverse=True)
    if len(names) == 0 or len(others) + len(names) == 1:
        return None
    most, ranked = _MOST_UNEXPLORED, None
    while len(others) > most or not (found := _lumped(chain, killing, law, seen, lumps, others)):
        ranked = _likeliest_first(chain, killing, law, seen) if ranked is None else ranked
        most = min(most, len(others)) // _SHRINKING
        others = ranked[:most]
    (rate, tolerance), (true_rate, extra) = claim, (found[0], found[1] - law)
    true_rate = true_rate if ranked is None else max(true_rate, rate)
    if extra[others].sum() > _MOST_MISSED_MASS:
        culprit, fault = others[extra[others].argmax()], "where survivors would gather"
    elif len(names) > 1 and np.abs(extra).sum() / 2 > _MOST_SHIFTED_MASS:
        culprit, fault = extra.argmax(), "which the true rates would give more weight"
    elif abs(true_rate - rate) > tolerance + 1e-9 * rate:
        culprit = np.abs(extra * (killing - rate)).argmax()
        fault = f"which would shift the rate by {true_rate - rate:+.2g}"
    else:
        return None
    return f"The particles missed the states around {chain.label(culprit)}, {fault}."
