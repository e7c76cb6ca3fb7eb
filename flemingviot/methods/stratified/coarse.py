"""The small chain of the bins, as the segments have measured it.

Bin i sends weight to bin j at the rate (weight moved) / (time spent), and is killed likewise. At
the true φ these flows balance exactly, however poor the bins, so the chain's own QSD and decay rate
are the true shares of time spent in segments from the bins, and λ.
"""

from typing import NamedTuple

import numpy as np

from cluster.compiling import tight_kernel
from flemingviot.methods.stratified.kernels import KILLS, LAUNCHED, PEAK, TIME, Flows

# Every bin leaks this share of the fastest rate, so that a chain in pieces can be solved too.
_LEAK = 1e-250
# The weight of a bin that the others have not yet been seen to feed.
_LIGHTEST = 1e-200
NEGLIGIBLE = 1e-150
"""A weight below this, or such a share of the fastest rate, comes from those bins alone."""
_MOST_ITERATIONS, _LARGEST_FACTOR = 100, 1e4
_FEWEST_SEGMENTS = 12
# A bin is heavy if it has more than one part in so many of the weight.
_HEAVY = 50


class Solution(NamedTuple):
    rate: float
    weights: np.ndarray
    """Each bin's share of the time spent in segments from it, which is close to its φ."""
    factors: np.ndarray
    """What each bin's particles must be multiplied by to have that weight."""
    importance: np.ndarray
    """Near 1 or above for a bin that is heavy, or on the way to an exit or to another well."""
    noise: np.ndarray
    """The relative error that one segment from each bin, made with all its weight, would cause."""

    @property
    def bounded_factors(self) -> np.ndarray:
        """With these, a part that seems cut off for a while keeps the proportions within it."""
        return np.clip(self.factors, 1 / _LARGEST_FACTOR, _LARGEST_FACTOR)


@tight_kernel
def _settle(rates: np.ndarray, leaks: np.ndarray, excess: np.ndarray, found: np.ndarray) -> None:
    """Turn `found[0]` into the QSD, by inverse iteration with elimination that never subtracts.

    `found[1]` becomes the expected time plus `excess` / λ, before the last state is reached. This
    runs every round, on dense chains so small that planning a sparse elimination would outlast it.
    """
    law, gains, pivots, spare, size = found[0], found[1], found[2], found[3], len(leaks)
    for k in range(size):
        pivots[k] = leaks[k]
        for j in range(k + 1, size):
            pivots[k] += rates[k, j]
        for i in range(k + 1, size):
            share = rates[i, k] / pivots[k]
            if share > 0:
                leaks[i] += share * leaks[k]
                row, pivot_row = rates[i, k + 1 :], rates[k, k + 1 :]
                for j in range(len(row)):
                    row[j] += share * pivot_row[j]
    for _ in range(_MOST_ITERATIONS):
        for k in range(size):
            spare[k] = law[k]
        for k in range(size):
            share, later, row = spare[k] / pivots[k], spare[k + 1 :], rates[k, k + 1 :]
            for j in range(len(row)):
                later[j] += share * row[j]
        total = change = 0.0
        for k in range(size - 1, -1, -1):
            spare[k] = share = spare[k] / pivots[k]
            total += share
            for j in range(k):
                spare[j] += share * rates[k, j]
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


def _hosts(moves: np.ndarray, by_bin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bin with which each is lumped, and how many bins away that is.

    A bin whose flows rest on a few segments can pass for a trap, so it joins the one that feeds it.
    """
    own, inflow = np.arange(len(moves)), moves - np.diag(moves.diagonal())
    placed = by_bin[LAUNCHED] > _FEWEST_SEGMENTS * by_bin[PEAK]
    placed[by_bin[LAUNCHED].argmax()] = True
    hosts, distances = own.copy(), np.zeros(len(own))
    while True:
        feeders, rest = own[placed], own[~placed]
        fed = inflow[np.ix_(feeders, rest)]
        joining = fed.any(axis=0)
        if not joining.any():
            return np.where(placed, hosts, -1), distances
        feeder, rest = feeders[fed.argmax(axis=0)[joining]], rest[joining]
        hosts[rest], distances[rest], placed[rest] = hosts[feeder], distances[feeder] + 1, True


def _solve_lumps(moves: np.ndarray, sampled: np.ndarray, by_lump: np.ndarray) -> Solution:
    """The heaviest must be the last. The `sampled` are those of the moves that were not shed."""
    launched, time, kills = by_lump[[LAUNCHED, TIME, KILLS]]
    np.fill_diagonal(moves, 0.0)
    rates, killing = moves / time[:, None], kills / time
    scale = max(rates.max(), killing.max()) or 1.0
    excess, before = (killing - killing.min()) / scale, np.maximum(time / time.sum(), 1e-300)
    law, gains, *_ = found = np.tile(before, (4, 1))
    _settle(rates / scale, excess + _LEAK, excess, found)

    departures = launched / time * law
    heaviness = min(len(law), _HEAVY) * np.maximum(law, departures / departures.sum())
    importance = np.minimum(departures / scale * gains, 1e9) + heaviness
    origins, ends = moves.nonzero()
    stakes = np.minimum(departures[origins] / scale * np.abs(gains[ends] - gains[origins]), 1e9)
    noise = np.sqrt(np.bincount(origins, sampled[origins, ends] * stakes**2, len(law)) / launched)
    rate = float(law @ killing)
    rate = rate if rate > NEGLIGIBLE * scale else 0.0
    return Solution(rate, law, law / before, importance, noise)


def solve(flows: Flows) -> Solution:
    """Bins of which nothing is known yet keep their particles' weights."""
    count, used = flows.by_bin.shape[1], np.flatnonzero(flows.by_bin[TIME] > 0)
    sampled, by_bin = flows.moves.toarray()[np.ix_(used, used)], flows.by_bin[:, used]
    moves = sampled if flows.shed is None else sampled + flows.shed.toarray()[np.ix_(used, used)]
    hosts, distances = _hosts(moves, by_bin)
    kept = np.flatnonzero(hosts >= 0)
    heaviest = hosts[kept[by_bin[TIME, kept].argmax()]]
    lumps = np.unique(np.where(hosts == heaviest, count, hosts)[kept], return_inverse=True)[1]
    size, (origins, ends) = lumps.max() + 1, moves[np.ix_(kept, kept)].nonzero()
    pairs = lumps[origins] * size + lumps[ends]
    between, without_shed = (
        np.bincount(pairs, one[kept[origins], kept[ends]], size * size).reshape(size, size)
        for one in (moves, sampled)
    )
    by_lump = np.array([np.bincount(lumps, row) for row in by_bin[:, kept]])
    found = _solve_lumps(between, without_shed, by_lump)

    (weights, importance, noise), factors = np.zeros((3, count)), np.ones(count)
    bins, nearness = used[kept], 0.5 ** distances[kept]
    weights[bins] = found.weights[lumps] * (by_bin[TIME, kept] / by_lump[TIME, lumps])
    factors[bins] = found.factors[lumps]
    importance[bins] = found.importance[lumps] * nearness
    noise[bins] = found.noise[lumps] * nearness
    return Solution(found.rate, weights, factors, importance, noise)
