"""The dynamics of a matrix, as one alias table (Walker) for each state and role.

One 64-bit number picks a slot of the state's table and, with the bits left over, one of the
slot's two outcomes. Staying put is an outcome too, which levels every state up to its ceiling.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from cluster.compiling import inline, kernel
from cluster.streams import Stream, next_bits, pick
from flemingviot.models.process import CLONE, FORWARD, KILL, KILLED

# exp(±300) leaves room for a ratio of two weights within the range of a float.
_WIDEST_LOG_WEIGHT = 600.0
_LEAST_RATE_BOUND = 1e-280


@inline
def _row(table: "JumpTable", particle: int, role: int) -> np.uint64:
    return np.uint64(np.uint32(particle)) + np.uint64(role * table.size)


class JumpTable(NamedTuple):
    """A `Dynamics` whose rows are the states in the forward role, then in the backward role."""

    size: int
    ceilings: np.ndarray
    first_slots: np.ndarray
    thresholds: np.ndarray
    """Two words a slot: the threshold, then both outcomes, so that one cache line serves."""
    outcomes: np.ndarray
    """The same memory as `thresholds`, in half words."""
    root_weights: np.ndarray
    """π to the power 2^−squarings, as π itself can leave the range of a float."""
    squarings: int

    def ceiling(self, particle: int, role: int) -> float:
        return self.ceilings[_row(self, particle, role)]

    def attempt(self, particle: int, role: int, bits: np.uint64) -> tuple[int, bool]:
        row = _row(self, particle, role)
        first = np.uint64(self.first_slots[row])
        offset, bits = pick(bits, np.uint64(self.first_slots[row + np.uint64(1)]) - first)
        word = (first + offset) * np.uint64(2)
        side = np.uint64(bits >= self.thresholds[word])
        outcome = self.outcomes[word * np.uint64(2) + np.uint64(2) + side]
        return outcome, outcome != particle

    def weights(self, x: int, y: int) -> tuple[float, float]:
        here, there = self.root_weights[np.uint32(x)], self.root_weights[np.uint32(y)]
        if self.squarings:
            larger = max(here, there)
            here, there = here / larger, there / larger
            for _ in range(self.squarings):
                here, there = here * here, there * there
        return here, there

    def observe(self, tally: np.ndarray, particle: int, time: float) -> None:
        tally[np.uint32(particle)] += time


class TableWalk(NamedTuple):
    """The forward role of a table, as a `Process` whose rows hold a state's number."""

    table: JumpTable
    killing: np.ndarray
    rates: tuple[np.ndarray, np.ndarray, np.ndarray]
    """The index pointers, indices and values of compressed rows."""

    def enter(self, row: np.ndarray) -> int:
        return row[0]

    def leave(self, walker: int, row: np.ndarray) -> None:
        row[0] = walker

    def rate_bound(self, walker: int) -> float:
        return max(self.table.ceiling(walker, FORWARD), _LEAST_RATE_BOUND)

    def hazard(self, walker: int) -> float:
        return self.killing[np.uint32(walker)]

    def step(self, walker: int, stream: Stream) -> tuple[int, int, Stream]:
        bits, stream = next_bits(stream)
        outcome, happened = self.table.attempt(walker, FORWARD, bits)
        if outcome < 0:
            return walker, KILLED, stream
        return outcome, int(happened), stream

    def channel(self, row: np.ndarray, number: int, target: np.ndarray) -> float:
        firsts, ends, rates = self.rates
        entry = firsts[row[0]] + number
        if entry >= firsts[row[0] + 1]:
            return 0.0
        target[0] = ends[entry]
        return rates[entry]

    def dwell(self, tally: np.ndarray, walker: int, time: float) -> None:
        self.table.observe(tally, walker, time)


def build_table(
    jumps: sparse.csr_array, killing: np.ndarray, ceilings: np.ndarray, log_law: np.ndarray
) -> JumpTable:
    """Tabulate rows of jump rates, each with a killing rate (negative for cloning) and ceiling."""
    size = jumps.shape[1]
    idle = np.maximum(ceilings - (jumps.sum(axis=1) + np.abs(killing)), 0.0)
    slots = np.maximum(np.diff(jumps.indptr) + (killing != 0) + (idle > 0), 1)
    first_slots = np.concatenate([[0], np.cumsum(slots)]).astype(np.uint32)
    thresholds = np.zeros(2 * int(first_slots[-1]), np.uint64)
    outcomes = thresholds.view(np.int32)
    indices = jumps.indices.astype(np.int32, copy=False)
    rows = jumps.indptr.astype(np.int64), indices, jumps.data, killing, idle
    _fill(*rows, size, first_slots, thresholds, outcomes, np.empty((3, slots.max()), np.int64))

    squarings = max(0, int(np.frexp(np.ptp(log_law) / _WIDEST_LOG_WEIGHT)[1]))
    centred = log_law - (log_law.max() + log_law.min()) / 2
    root_weights = np.exp(centred / 2.0**squarings)
    return JumpTable(size, ceilings, first_slots, thresholds, outcomes, root_weights, squarings)


@kernel
def _fill(
    indptr: np.ndarray,
    indices: np.ndarray,
    rates: np.ndarray,
    killing: np.ndarray,
    idle: np.ndarray,
    size: int,
    first_slots: np.ndarray,
    thresholds: np.ndarray,
    outcomes: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Vose's construction: each light outcome is topped up to a full slot by a heavy one."""
    targets, light, heavy = scratch[0], scratch[1], scratch[2]
    mass = np.empty(len(targets))
    for row in range(len(killing)):
        count = 0
        for entry in range(indptr[row], indptr[row + 1]):
            targets[count], mass[count] = indices[entry], rates[entry]
            count += 1
        if killing[row] != 0:
            targets[count], mass[count] = KILL if killing[row] > 0 else CLONE, abs(killing[row])
            count += 1
        if idle[row] > 0 or count == 0:
            targets[count], mass[count] = row % size, idle[row] if count else 1.0
            count += 1
        total = 0.0
        for k in range(count):
            total += mass[k]
        lights = heavies = 0
        first = np.int64(first_slots[row])
        for k in range(count):
            mass[k] = mass[k] / total * count
            outcomes[4 * (first + k) + 2] = outcomes[4 * (first + k) + 3] = targets[k]
            if mass[k] < 1:
                light[lights] = k
                lights += 1
            else:
                heavy[heavies] = k
                heavies += 1
        while lights and heavies:
            small, large = light[lights - 1], heavy[heavies - 1]
            thresholds[2 * (first + small)] = np.uint64(max(mass[small], 0.0) * 2.0**64)
            outcomes[4 * (first + small) + 3] = targets[large]
            mass[large] -= 1 - mass[small]
            if mass[large] < 1:
                light[lights - 1] = large
                heavies -= 1
            else:
                lights -= 1
