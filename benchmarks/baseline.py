"""The yardstick: Fleming–Viot by Gillespie's direct method, with a sum tree over the particles."""

import time

import numba
import numpy as np

from flemingviot.matrices.chain import KilledChain


@numba.njit(cache=True, error_model="numpy")
def _gillespie(starts, targets, rates, killing, totals, states, events, stream):
    count = len(states)
    leaves = 2 ** int(np.ceil(np.log2(count)))
    sums = np.zeros(2 * leaves)
    sums[leaves : leaves + count] = totals[states]
    for node in range(leaves - 1, 0, -1):
        sums[node] = sums[2 * node] + sums[2 * node + 1]
    now, arrived, dwelt = 0.0, np.zeros(count), np.zeros(len(totals))
    for _ in range(events):
        now += stream.standard_exponential() / sums[1]
        level, node = stream.random() * sums[1], 1
        while node < leaves:
            node += node
            if sums[node] <= level and sums[node + 1] > 0:
                level, node = level - sums[node], node + 1
        chosen = node - leaves
        here = states[chosen]
        dwelt[here] += now - arrived[chosen]
        arrived[chosen] = now
        for entry in range(starts[here], starts[here + 1]):
            level -= rates[entry]
            if level < 0:
                states[chosen] = targets[entry]
                break
        if level >= 0 and killing[here] > 0:
            states[chosen] = states[(chosen + 1 + int(stream.random() * (count - 1))) % count]
        sums[node] = totals[states[chosen]]
        while node > 1:
            node >>= 1
            sums[node] = sums[2 * node] + sums[2 * node + 1]
    return dwelt


def seconds_per_event(chain: KilledChain, particles: int, events: int = 2_000_000) -> float:
    stream, rates = np.random.default_rng(0), chain.rates
    model = rates.indptr, rates.indices, rates.data, chain.killing, rates.sum(1) + chain.killing
    states = stream.integers(chain.size, size=particles)
    _gillespie(*model, states, events // 4, stream)
    start = time.perf_counter()
    _gillespie(*model, states, events, stream)
    return (time.perf_counter() - start) / events
