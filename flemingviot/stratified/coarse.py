"""The small chain of the bins, as the flights have measured it.

Bin i sends weight to bin j at the rate (weight moved) / (time spent), and is killed likewise. At the
true φ these flows balance exactly, however poor the bins, so the chain's own QSD and decay rate are
the bins' true weights and λ.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from cluster.compiling import kernel
from flemingviot.particles.hops import FLIGHTS, KILLS, LAUNCHED, TIME

# Every bin leaks this share of the fastest rate, so that a chain in pieces can be solved too.
_LEAK = 1e-250
# The weight of a bin that the others have not yet been seen to feed.
_LIGHTEST = 1e-200
NEGLIGIBLE = 1e-150
"""A weight below this, or such a share of the fastest rate, comes from those bins alone."""
_MOST_ITERATIONS = 100


class Flows(NamedTuple):
    """`hops.Fluxes` at rest."""

    moves: sparse.csr_array
    by_bin: np.ndarray

    def plus(self, other: "Flows") -> "Flows":
        return Flows(self.moves + other.moves, self.by_bin + other.by_bin)

    def reweighted(self, factors: np.ndarray, fading: float = 1.0) -> "Flows":
        """As if each bin had held so many times its weight, and all were to count this much."""
        by_bin, moves = self.by_bin * fading, self.moves * fading
        by_bin[:FLIGHTS] *= factors
        moves.data *= np.repeat(factors, np.diff(moves.indptr))
        return Flows(moves, by_bin)


class Solution(NamedTuple):
    rate: float
    weights: np.ndarray
    """φ of each bin."""
    factors: np.ndarray
    """What each bin's particles must be multiplied by to have that weight."""
    importance: np.ndarray
    """Near 1 or above for a bin that is heavy, or on the way to an exit or to another well."""


@kernel
def _settle(
    rates: np.ndarray, leaks: np.ndarray, law: np.ndarray, excess: np.ndarray, gains: np.ndarray
) -> None:
    """Turn `law` into the QSD, by inverse iteration with elimination that never subtracts.

    `gains` becomes the expected time plus `excess` / λ, before the last state is reached. This runs
    every round, on dense chains so small that planning a sparse elimination would outlast it.
    """
    size = len(law)
    pivots, spare = np.empty(size), np.empty(size)
    for k in range(size):
        pivots[k] = leaks[k] + rates[k, k + 1 :].sum()
        for i in range(k + 1, size):
            share = rates[i, k] / pivots[k]
            if share > 0:
                leaks[i] += share * leaks[k]
                row, pivot_row = rates[i, k + 1 :], rates[k, k + 1 :]
                for j in range(len(row)):
                    row[j] += share * pivot_row[j]
    for _ in range(_MOST_ITERATIONS):
        spare[:] = law
        for k in range(size):
            share, later, row = spare[k] / pivots[k], spare[k + 1 :], rates[k, k + 1 :]
            for j in range(len(row)):
                later[j] += share * row[j]
        for k in range(size - 1, -1, -1):
            spare[k] = share = spare[k] / pivots[k]
            for j in range(k):
                spare[j] += share * rates[k, j]
        total, change = spare.sum(), 0.0
        for k in range(size):
            weight = max(spare[k] / total, _LIGHTEST)
            change, law[k] = max(change, abs(weight / law[k] - 1)), weight
        if change < 1e-7:
            break
    rate = 0.0
    for k in range(size):
        rate += law[k] * excess[k]
    for k in range(size):
        gain = 1 + excess[k] / max(rate, NEGLIGIBLE)
        for j in range(k):
            gain += rates[k, j] * gains[j]
        gains[k] = gain / pivots[k]
    gains[-1] = 0.0
    for k in range(size - 2, -1, -1):
        for j in range(k + 1, size):
            gains[k] += rates[k, j] / pivots[k] * gains[j]


def solve(flows: Flows) -> Solution:
    """Bins from which nothing has flown yet keep their particles' weights."""
    time, count = flows.by_bin[TIME], flows.by_bin.shape[1]
    active = np.flatnonzero(time > 0)
    heaviest = time[active].argmax()
    active = np.append(np.delete(active, heaviest), active[heaviest])
    launched, time, kills, flights = flows.by_bin[[LAUNCHED, TIME, KILLS, FLIGHTS]][:, active]
    moves = flows.moves.toarray()[np.ix_(active, active)]
    np.fill_diagonal(moves, 0.0)
    # One imagined flight back to its sources, or a bin that is new would seem a perfect trap.
    moves += (moves / np.maximum(moves.sum(axis=0), 1e-300)).T * (launched / flights)[:, None]
    rates, killing = moves / time[:, None], kills / time
    scale = max(rates.max(), killing.max()) or 1.0
    excess = (killing - killing.min()) / scale
    before = np.maximum(time / time.sum(), 1e-300)
    law, gains = before.copy(), np.empty(len(active))
    _settle(rates / scale, excess + _LEAK, law, excess, gains)

    weights, factors, importance = np.zeros(count), np.ones(count), np.zeros(count)
    weights[active], factors[active] = law, law / before
    departures = launched / time * law
    importance[active] = np.minimum(departures / scale * gains, 1e9) + len(active) * np.maximum(
        law, departures / departures.sum()
    )
    rate = float(law @ killing)
    return Solution(rate if rate > NEGLIGIBLE * scale else 0.0, weights, factors, importance)
