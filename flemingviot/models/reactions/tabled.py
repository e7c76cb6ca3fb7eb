"""The process of a network of any size, whose formulas are tables. It is compiled once for all.

Propensities are the leaves of a tree of sums. A jump changes a few counts, and only the channels
that read those are computed again, with the sums above them. Sums are never adjusted: none drifts.
"""

from typing import NamedTuple

import numpy as np

from cluster.compiling import cold, inline
from cluster.streams import Stream, next_bits, uniform
from flemingviot.models.process import KILLED, MOVED
from flemingviot.models.reactions.network import LARGEST_COUNT
from flemingviot.models.reactions.operations import operate

Walker = tuple[float, float]
"""The hazard; and NaN if a count has overflowed, or else 0. The rest is in the cells."""

_ONE = np.uint64(1)
_WIDE = 32


class Lists(NamedTuple):
    """List k is `items[starts[k]:starts[k + 1]]`."""

    starts: np.ndarray
    items: np.ndarray


class CellLayout(NamedTuple):
    """The tree's root is cell 1. These are the cells of the first of each other thing."""

    leaves: int
    counts: int
    measured: int
    feature_count: int


@cold
def _run(code: np.ndarray, cells: np.ndarray, first: np.uint64, last: np.uint64) -> None:
    """Each line is an operation, the cell that it writes, and the four that it reads."""
    for line in range(first, last):
        a, b, c = cells[code[line, 2]], cells[code[line, 3]], cells[code[line, 4]]
        if code[line, 0] == 0:
            cells[code[line, 1]] = a * b * c + cells[code[line, 5]]
        else:
            cells[code[line, 1]] = operate(code[line, 0], a, b, c)


@inline
def _run_programs(programs: Lists, cells: np.ndarray, first: int, last: int) -> None:
    starts = programs.starts
    _run(programs.items, cells, starts[np.uint64(first)], starts[np.uint64(last)])


@inline
def _load(cells: np.ndarray, first: int, row: np.ndarray) -> float:
    overflow = 0.0
    for k in range(len(row)):
        cells[np.uint64(first + k)] = row[k]
        if row[k] == LARGEST_COUNT:
            overflow = np.nan
    return overflow


class Tabled(NamedTuple):
    """`programs` has one for each channel, and then for the gauges, the exits and the features."""

    cells: np.ndarray
    layout: CellLayout
    programs: Lists
    changes: Lists
    """By channel: the cells of the counts and gauges that it changes, by the `amounts`."""
    amounts: np.ndarray
    readers: Lists
    """By cell, from the first count on: the channels that read it, in ascending order."""
    flags: np.ndarray
    """By channel: the cell that is not 0 where it kills. Cell 0 is always 0."""
    exits: Lists
    """The channels that share each flag."""
    width: int

    def enter(self, row: np.ndarray) -> Walker:
        cells = self.cells
        overflow = _load(cells, self.layout.counts, row)
        _run_programs(self.programs, cells, 0, len(self.flags) + 2)
        for node in range(self.layout.leaves - 1, 0, -1):
            cells[np.uint64(node)] = cells[np.uint64(2 * node)] + cells[np.uint64(2 * node + 1)]
        return _hazard(self), overflow

    def leave(self, walker: Walker, row: np.ndarray) -> None:
        for k in range(len(row)):
            row[k] = np.int32(min(self.cells[np.uint64(self.layout.counts + k)], LARGEST_COUNT))

    def rate_bound(self, walker: Walker) -> float:
        return self.cells[1] + walker[1]

    def hazard(self, walker: Walker) -> float:
        return walker[0]

    def step(self, walker: Walker, stream: Stream) -> tuple[Walker, int, Stream]:
        bits, stream = next_bits(stream)
        channel = _choose(self.cells, np.uint64(self.layout.leaves), uniform(bits))
        if self.cells[self.flags[channel]] != 0:
            return walker, KILLED, stream
        _fire(self, channel)
        return (_hazard(self), walker[1]), MOVED, stream

    def features(self, walker: Walker, values: np.ndarray) -> None:
        _run_programs(self.programs, self.cells, len(self.flags) + 2, len(self.flags) + 3)
        for k in range(self.layout.feature_count):
            values[k] = self.cells[self.layout.measured + k]

    def channel(self, row: np.ndarray, number: int, target: np.ndarray) -> float:
        cells, changes, first = self.cells, self.changes, self.layout.counts
        if len(row) > _WIDE and _propensity(self, row, number) == 0:
            return 0.0
        overflow = _load(cells, first, row)
        if self.flags[number]:
            _run_programs(self.programs, cells, len(self.flags), len(self.flags) + 2)
            if cells[self.flags[number]] != 0:
                return 0.0
        for k in range(len(row)):
            target[k] = row[k]
        for entry in range(changes.starts[number], changes.starts[number + 1]):
            column = changes.items[entry] - first
            if column < len(row):
                target[column] = min(row[column] + self.amounts[entry], LARGEST_COUNT)
        _run_programs(self.programs, cells, number, number + 1)
        return cells[self.layout.leaves + number] + overflow


@inline
def _propensity(process: Tabled, row: np.ndarray, channel: int) -> float:
    """From only the counts that it reads: in a large network most reactions cannot fire."""
    cells, (starts, code), first = process.cells, process.programs, process.layout.counts
    for line in range(starts[channel], starts[channel + 1]):
        for place in range(2, 6):
            if 0 <= code[line, place] - first < len(row):
                cells[code[line, place]] = row[code[line, place] - first]
    _run_programs(process.programs, cells, channel, channel + 1)
    return cells[process.layout.leaves + channel]


@inline
def _choose(cells: np.ndarray, leaves: np.uint64, share: float) -> np.uint64:
    node, level = _ONE, share * cells[1]
    while node < leaves:
        node += node
        # Rounding must not lead into a part of the tree where nothing can happen.
        right = (level >= cells[node]) & (cells[node + _ONE] > 0)
        level -= cells[node] * right
        node += np.uint64(right)
    return node - leaves


@inline
def _fire(process: Tabled, channel: np.uint64) -> None:
    cells, changes, readers = process.cells, process.changes, process.readers
    leaves, channels = np.uint64(process.layout.leaves), len(process.flags)
    first, last = changes.starts[channel], changes.starts[channel + _ONE]
    for entry in range(first, last):
        cells[changes.items[entry]] += process.amounts[entry]
    for entry in range(first, last):
        column = changes.items[entry] - process.layout.counts
        if column >= process.width:  # The gauges come last.
            _run_programs(process.programs, cells, channels + 1, channels + 2)
            break
        end = readers.starts[np.uint64(column + 1)]
        for place in range(readers.starts[np.uint64(column)], end):
            reader = readers.items[place]
            _run_programs(process.programs, cells, reader, reader + 1)
            # Climb until the next reader's path joins, which takes the sums on from there.
            node = (leaves + reader) >> _ONE
            other = np.uint64(0)
            if place + _ONE < end:
                other = (leaves + readers.items[place + _ONE]) >> _ONE
            while node != other:
                cells[node] = cells[node + node] + cells[node + node + _ONE]
                node, other = node >> _ONE, other >> _ONE


@inline
def _hazard(process: Tabled) -> float:
    cells, (starts, channels), hazard = process.cells, process.exits, 0.0
    for group in range(len(starts) - 1):
        if cells[process.flags[channels[starts[group]]]] != 0:
            for place in range(starts[group], starts[group + 1]):
                hazard += cells[process.layout.leaves + channels[place]]
    return hazard
