"""From a network's formulas to the tables of `Tabled`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flemingviot.formulas.tree import Formula
from flemingviot.models.reactions.network import Network
from flemingviot.models.reactions.operations import CODES
from flemingviot.models.reactions.tabled import CellLayout, Lists, Tabled

_ZERO = 0


class _Assembler:
    """Gives out cells, and writes the lines that fill them."""

    def __init__(self, reserved: int, variables: Sequence[str]) -> None:
        self.cells = [0.0] * reserved
        self.places = {name: self.new() for name in variables}
        self.one, self.minus_one = self.new(1.0), self.new(-1.0)
        self.programs: list[list[list[int]]] = []

    def new(self, value: float = 0.0) -> int:
        self.cells.append(value)
        return len(self.cells) - 1

    def program(self, results: Sequence[tuple[int, Formula]]) -> None:
        """Add one, which writes each formula to its cell."""
        self.programs.append([])
        known: dict[Formula, int] = {}
        for cell, formula in results:
            self._write(cell, formula, known)

    def _cell(self, formula: Formula, known: dict[Formula, int]) -> int:
        if formula.operation == "variable":
            return self.places[formula.name]
        if formula not in known:
            known[formula] = self.new(formula.value)
            if formula.arguments:
                self._write(known[formula], formula, known)
        return known[formula]

    def _write(self, cell: int, formula: Formula, known: dict[Formula, int]) -> None:
        code, added, sides = CODES.get(formula.operation, 0), _ZERO, list(formula.arguments)
        if formula.operation == "+":
            added, sides = self._cell(sides[1], known), _factors(sides[0], 3)
        elif formula.operation == "negative":
            sides = _factors(sides[0], 2)
        elif not code:
            sides = _factors(formula, 3)
        read = [self._cell(side, known) for side in sides]
        read += [self.minus_one] * (formula.operation == "negative")
        self.programs[-1].append([code, cell, *read, *[self.one] * (3 - len(read)), added])


def _factors(formula: Formula, most: int) -> list[Formula]:
    """At most so many, which give the same float when multiplied from the left."""
    if formula.operation != "*" or most == 1:
        return [formula]
    return [*_factors(formula.arguments[0], most - 1), formula.arguments[1]]


def _lists(lists: Sequence[Sequence[Any]]) -> Lists:
    items = np.array([item for part in lists for item in part], np.uint32)
    return Lists(np.cumsum([0, *map(len, lists)], dtype=np.uint64), items)


def tables(network: Network) -> Tabled:
    channels, boundary = network.channels, network.boundary
    leaves = 1 << (len(channels) - 1).bit_length()
    assembler = _Assembler(2 * leaves, [*network.species, *boundary.gauges])
    places = assembler.places
    readers: dict[str, list[int]] = {name: [] for name in network.species}
    for k, channel in enumerate(channels):
        assembler.program([(leaves + k, channel.guarded)])
        for name in channel.guarded.variables:
            readers[name].append(k)
    assembler.program([(places[gauge], boundary.formula(gauge)) for gauge in boundary.gauges])
    flags = np.zeros(len(channels), np.uint32)
    for _, members in network.exits:
        flags[members] = assembler.new()
    assembler.program([(flags[members[0]], condition) for condition, members in network.exits])
    first = len(assembler.cells)
    assembler.program([(assembler.new(), feature) for feature in network.measured.values()])
    changes = [c.change + shift for c, shift in zip(channels, network.shifts, strict=True)]
    return Tabled(
        np.array(assembler.cells),
        CellLayout(leaves, 2 * leaves, first, len(network.measured)),
        _lists(assembler.programs),
        _lists([[places[name] for name, _ in change] for change in changes]),
        np.array([amount for change in changes for _, amount in change], float),
        _lists(list(readers.values())),
        flags,
        _lists([members for _, members in network.exits]),
        len(network.species),
    )


def lines_of_a_step(process: Tabled) -> float:
    """How many it interprets, on average over the channels."""
    lengths, channels = np.diff(process.programs.starts), len(process.flags)
    by_reader = np.append(0, lengths[process.readers.items].cumsum())
    by_count = np.diff(by_reader[process.readers.starts])
    columns = process.changes.items - process.layout.counts
    owners = np.repeat(np.arange(channels), np.diff(process.changes.starts).astype(int))
    gauged = len(set(owners[columns >= process.width]))
    return (
        float(by_count[columns[columns < process.width]].sum() + gauged * lengths[channels + 1])
        / channels
    )
