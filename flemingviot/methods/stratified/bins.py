"""Bins, as a tree of stars. They know nothing of the dynamics, only a state's `values`.

A line is a linear combination of the values, cut into cells. A star has some lines, and a state
belongs to the one on which its cell has the highest rank. That cell names a bin, or another star.
So the bins of a star grow in number with its lines, and not as a power of them.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cluster.compiling import for_kernel, inline, likely, tight_kernel

_ONE, _HINTS_PER_CELL = np.uint64(1), 32


class Bins(NamedTuple):
    """A tree in flat arrays, for kernels. Each of the `first_…` has an entry past its last."""

    number: int
    first_lines: np.ndarray
    first_terms: np.ndarray
    columns: np.ndarray
    coefficients: np.ndarray
    first_cells: np.ndarray
    edges: np.ndarray
    """Where each cell begins."""
    ranks: np.ndarray
    entries: np.ndarray
    """Each cell's bin; or if negative, the complement of its star."""
    by_state: np.ndarray
    """For a table of rates, each state's bin, which takes the place of all the rest."""
    guides: np.ndarray = np.empty((0, 0))
    """By line: the scale, offset and bounds that turn a place along it into a hint's number."""
    hints: np.ndarray = np.empty(0, np.uint32)
    """For many even steps along each line, a cell that is no further. `indexed` makes both."""

    def at(self, values: np.ndarray) -> np.ndarray:
        """The bin of each row of values."""
        found = np.empty(len(values), np.uint32)
        _locate(self.for_kernel(), for_kernel(values, float), found)
        return found

    def for_kernel(self) -> "Bins":
        return Bins(int(self.number), *map(for_kernel, self.indexed()[1:]))

    def indexed(self) -> "Bins":
        if len(self.guides):
            return self
        guides, hints, used = [], [], 0
        for first, last in itertools.pairwise(self.first_cells.tolist()):
            edges, count = self.edges[first + 1 : last], _HINTS_PER_CELL * (last - first)
            low, high = (edges[0], edges[-1]) if len(edges) else (0.0, 0.0)
            scale = (count - 3) / (high - low or max(abs(low), 1e-9) * 1e-3)
            guides.append((scale, used + 1.5 - scale * low, used, used + count - 1))
            # By the kernel's own arithmetic, which keeps places in order however it rounds.
            places = (edges * scale + guides[-1][1]).clip(*guides[-1][2:]).astype(int)
            hints.append(first + np.searchsorted(places, used + np.arange(count)))
            used += count
        return self._replace(guides=np.array(guides), hints=np.concatenate(hints).astype(np.uint32))

    @property
    def values_read(self) -> int:
        return int(self.columns.max()) + 1 if len(self.columns) else 0


class StarLine(NamedTuple):
    direction: np.ndarray
    edges: np.ndarray
    """Between its cells, in ascending order."""
    ranks: np.ndarray
    cells: Sequence[object]
    """Each is a `Star`, or else a label. Cells with the same label are one bin."""


class Star(list[StarLine]):
    def labels(self) -> Iterator[object]:
        for cell in (cell for line in self for cell in line.cells):
            yield from cell.labels() if isinstance(cell, Star) else [cell]

    def flattened(self) -> tuple[Bins, list[object]]:
        """And the label of each bin. Those along one line are numbered in its order."""
        numbers = {label: k for k, label in enumerate(dict.fromkeys(self.labels()))}
        stars, entries = [self], []
        for star in stars:
            for cell in (cell for line in star for cell in line.cells):
                entries.append(~len(stars) if isinstance(cell, Star) else numbers[cell])
                stars += [cell] if isinstance(cell, Star) else []
        lines = [line for star in stars for line in star]
        terms = [np.flatnonzero(line.direction) for line in lines]
        bins = Bins(
            len(numbers),
            _firsts(stars),
            _firsts(terms),
            np.concatenate(terms).astype(np.uint32),
            np.concatenate([line.direction[line.direction != 0] for line in lines], dtype=float),
            _firsts([line.cells for line in lines]),
            np.concatenate([np.append(-np.inf, line.edges) for line in lines]),
            np.concatenate([line.ranks for line in lines], dtype=float),
            np.array(entries, np.int32),
            np.empty(0, np.uint32),
        )
        return bins.indexed(), list(numbers)


def _firsts(groups: Sequence[Sequence[object] | np.ndarray]) -> np.ndarray:
    return np.cumsum([0, *map(len, groups)], dtype=np.uint64)


def grid(directions: np.ndarray, edges: Sequence[np.ndarray], place: tuple[int, ...] = ()) -> Star:
    """The product of the cells between these edges, along each direction. The outer are open."""
    places = [(*place, k) for k in range(len(edges[0]) + 1)]
    cells = [grid(directions[1:], edges[1:], one) for one in places] if len(edges) > 1 else places
    return Star([StarLine(directions[0], np.asarray(edges[0], float), np.zeros(len(cells)), cells)])


def one_bin() -> Bins:
    return grid(np.zeros((1, 0)), [np.empty(0)]).flattened()[0]


def of_states(bins: np.ndarray) -> Bins:
    return one_bin()._replace(number=int(bins.max()) + 1, by_state=bins.astype(np.uint32))


@inline
def descend(bins: Bins, values: np.ndarray) -> np.int64:
    """The bin at these values. One that is undefined counts as the lowest."""
    entry = np.int64(-1)
    while entry < 0:
        star, highest, chosen = np.uint64(~entry), -1.0, np.uint64(0)
        for line in range(bins.first_lines[star], bins.first_lines[star + _ONE]):
            along, guide = 0.0, bins.guides[line]
            for term in range(bins.first_terms[line], bins.first_terms[line + _ONE]):
                along += bins.coefficients[term] * values[bins.columns[term]]
            place = along * guide[0] + guide[1]
            place = min(place, guide[3]) if place > guide[2] else guide[2]
            cell, end = np.uint64(bins.hints[np.uint32(place)]), bins.first_cells[line + _ONE]
            while not likely(cell + _ONE == end or not bins.edges[cell + _ONE] <= along):
                cell += _ONE
            chosen += (cell - chosen) * np.uint64(bins.ranks[cell] > highest)
            highest = max(highest, bins.ranks[cell])
        entry = np.int64(bins.entries[chosen])
    return entry


@tight_kernel
def _locate(bins: Bins, values: np.ndarray, found: np.ndarray) -> None:
    for k in range(len(found)):
        found[k] = descend(bins, values[k])
