"""The compiled process of a diffusion's chain, which stores nothing for each cell.

A table gives a floor and a ceiling for each jump's rate, which hold throughout a block of cells.
A step picks a jump in proportion to the ceilings, and takes it with probability rate / ceiling. It
evaluates the rate only if its random number falls above the floor, which is rare. At walls, beside
the absorbing region, and in blocks that have no bounds, the rates are evaluated instead.
"""

from typing import Any, NamedTuple, Protocol

import numba
import numpy as np

from cluster.compiling import NO_ALLOCATION, inline
from cluster.streams import Stream, next_bits, uniform
from flemingviot.particles.interface import IDLE, KILLED, MOVED, _compile_as_method

HALVINGS = 30
"""Of an edge, in search of where the absorbing region cuts it."""
SHORTEST_EDGE = 1e-6
"""In cells. A centre may lie on the region's very boundary."""
ROUNDING = 1e-12
"""A killing rate that is no further below 0 than this is 0."""
STEEPEST = 30.0

ENERGY, EXIT, NOTHING = -1, -2, -3
"""The progress coordinates that are not axes."""


def _record(**kinds: str) -> np.dtype:
    return np.dtype([(name, kind) for kind, names in kinds.items() for name in names.split()], True)


BOUND = _record(f8="floor ceiling")
LINK = _record(u4="axis shift", i8="stride")
"""How a move along one axis changes the entry of another, or its own, in the table."""
AXIS = _record(
    f8="low high width flat_rate",
    i8="cells first_entry",
    # Links up to `last_link` always matter; the rest do beside the absorbing region.
    u4="first_link last_link last_near_link",
    bool="periodic absorbs_below absorbs_above meets_region",
)
PLACE = _record(f8="point total leak below", i8="cell entry")
"""The walker along an axis. `below` sums the ceilings of the axes before it."""

# Python calls none of these, and wrappers for it would take longer to compile than they do.
_UNWRAPPED = NO_ALLOCATION | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_hot, _cold = numba.njit(forceinline=True, **_UNWRAPPED), numba.njit(**_UNWRAPPED)

Walker = tuple[float, float, bool]
"""The sum of the ceilings, the hazard, and whether the absorbing region may be an edge away."""


class Formulas(Protocol):
    """What each model's generated subclass of `Walk` adds. `here` is the point of its `places`."""

    def axis_count(self) -> int: ...

    def field_here(self, k: int) -> float:
        """`GridChain.fields[k]`; for `ENERGY`, the whole potential."""

    def killing_here(self) -> float: ...

    def absorbed_here(self) -> float: ...

    def margin_here(self) -> float: ...

    def exit_here(self) -> float: ...


for _name, _member in vars(Formulas).items():
    if not _name.startswith("_"):
        _compile_as_method(_member)


@inline
def boltzmann(exponent: Any) -> Any:
    """exp δ. Past `STEEPEST`, both directions are slowed alike, so that neither overflows."""
    return np.exp(np.minimum(np.minimum(exponent, STEEPEST), 2 * exponent + STEEPEST))


@_hot
def _at(axis: Any, place: float) -> float:
    if axis.periodic:
        place += axis.cells * (np.float64(place < 0) - np.float64(place >= axis.cells))
    return axis.high if place == axis.cells else axis.low + place * axis.width


@_hot
def _put(axis: Any, place: Any, cell: int) -> None:
    place.cell, place.point = cell, axis.low + (cell + 0.5) * axis.width


@_hot
def _neighbour(axis: Any, cell: int, side: int) -> int:
    cell += 2 * side - 1
    return axis.cells - 1 if cell < 0 else 0 if cell == axis.cells else cell


@_cold
def _field(walk: Any, k: int) -> float:
    return walk.field_here(k)


@_cold
def _edge(walk: Any, k: int, side: int) -> tuple[float, float]:
    """`GridChain.edges`, at the walker."""
    axis, place = walk.axes[k], walk.places[k]
    home, centre = place.point, place.cell + 0.5
    walled = place.cell == side * (axis.cells - 1) and not axis.periodic
    step = (2 * side - 1) * (0.5 if walled else 1.0)
    kills = walled and (axis.absorbs_above if side else axis.absorbs_below)
    if axis.meets_region:
        inside, stride = 0.0, step
        for halving in range(HALVINGS + 1):
            place.point = _at(axis, centre + (inside + stride))
            if walk.absorbed_here() == 0:
                inside += stride
                if halving == 0:
                    break
            stride /= 2
        step, kills = inside, kills or inside != step
    place.point = _at(axis, centre + (step if walk.has_potential else step / 2))
    far = _field(walk, k)
    place.point = home
    fall = _field(walk, k) - far if walk.has_potential else step * axis.width * far
    rate = axis.flat_rate * boltzmann(fall / walk.noise) / max(abs(step), SHORTEST_EDGE)
    return 0.0 if walled or kills else rate, rate if kills else 0.0


@_cold
def _evaluate(walk: Any, k: int) -> None:
    place = walk.places[k]
    place.total = place.leak = 0.0
    for side in range(2):
        rate, leak = _edge(walk, k, side)
        walk.bounds[2 * k + side].floor = walk.bounds[2 * k + side].ceiling = rate
        place.total += rate
        place.leak += leak


@_hot
def _settle(walk: Any, k: np.uint32, near: bool) -> None:
    """Bring the bounds on an axis's two jumps up to date."""
    axis, place = walk.axes[k], walk.places[k]
    down, up = walk.table[np.uint64(place.entry)], walk.table[np.uint64(place.entry + 1)]
    total = down.ceiling + up.ceiling
    at_end = np.uint64(place.cell - 1) >= np.uint64(axis.cells - 2)
    if at_end or total != total or (near and axis.meets_region):
        _evaluate(walk, np.int64(k))
    else:
        walk.bounds[np.uint64(2 * k)], walk.bounds[np.uint64(2 * k + 1)] = down, up
        place.total, place.leak = total, 0.0


@_hot
def _summed(walk: Any, near: bool) -> Walker:
    total, hazard = 0.0, walk.killing_here()
    hazard = max(hazard, 0.0) if hazard >= -ROUNDING else np.nan
    for k in range(walk.axis_count()):
        walk.places[k].below = total
        total += walk.places[k].total
        hazard += walk.places[k].leak
    return total, hazard, near


@_hot
def _coordinate(walk: Any, choice: int) -> float:
    if choice >= 0:
        return walk.places[choice].point
    return (
        0.0 if choice == NOTHING else walk.exit_here() if choice == EXIT else _field(walk, choice)
    )


class Walk(NamedTuple):
    """A `Process`, once a subclass adds the `Formulas`."""

    axes: np.ndarray
    links: np.ndarray
    table: np.ndarray
    """Two bounds for each block of each axis, down and up; NaN where there are none."""
    acts: np.ndarray
    """Whether each group of terms is part of each axis's field. The last row is for `ENERGY`."""
    constants: np.ndarray
    noise: float
    has_potential: bool
    reach: float
    """No edge is cut from a cell whose margin is above this."""
    progress: tuple[int, int]
    places: np.ndarray
    bounds: np.ndarray

    def enter(self: Any, row: np.ndarray) -> Walker:
        for k in range(self.axis_count()):
            _put(self.axes[k], self.places[k], np.int64(row[k]))
            self.places[k].entry = self.axes[k].first_entry
        for k in range(len(row)):
            for number in range(self.axes[k].first_link, self.axes[k].last_link):
                link = self.links[number]
                self.places[link.axis].entry += (np.int64(row[k]) >> link.shift) * link.stride
        near = not self.margin_here() > self.reach
        for k in range(len(row)):
            _settle(self, np.uint32(k), near)
        return _summed(self, near)

    def leave(self: Any, walker: Walker, row: np.ndarray) -> None:
        for k in range(self.axis_count()):
            row[k] = self.places[k].cell

    def pace(self, walker: Walker) -> float:
        return walker[0] + walker[1]

    def hazard(self, walker: Walker) -> float:
        return walker[1]

    def step(self: Any, walker: Walker, stream: Stream) -> tuple[Walker, int, Stream]:
        bits, stream = next_bits(stream)
        level = uniform(bits) * (walker[0] + walker[1])
        if level > walker[0]:
            return walker, KILLED, stream
        k = 0
        for later in range(1, self.axis_count()):
            k += self.places[later].below <= level
        axis, place = self.axes[np.uint64(k)], self.places[np.uint64(k)]
        level -= place.below
        down = self.bounds[np.uint64(2 * k)].ceiling
        side = np.int64(level >= down)
        level -= side * down
        if level >= self.bounds[np.uint64(2 * k + side)].floor and level >= _edge(self, k, side)[0]:
            return walker, IDLE, stream
        old = place.cell
        new = _neighbour(axis, old, side)
        _put(axis, place, new)
        near = not self.margin_here() > self.reach
        last = axis.last_near_link if near | walker[2] else axis.last_link
        for number in range(axis.first_link, last):
            link = self.links[number]
            self.places[link.axis].entry += (
                (new >> link.shift) - (old >> link.shift)
            ) * link.stride
            _settle(self, link.axis, near)
        return _summed(self, near), MOVED, stream

    def position(self: Any, walker: Walker) -> tuple[float, float]:
        return _coordinate(self, self.progress[0]), _coordinate(self, self.progress[1])

    def channel(self: Any, row: np.ndarray, number: int, target: np.ndarray) -> float:
        for k in range(len(row)):
            _put(self.axes[k], self.places[k], np.int64(row[k]))
            target[k] = row[k]
        k, side = np.int64(number) >> 1, np.int64(number) & 1
        target[k] = _neighbour(self.axes[k], self.places[k].cell, side)
        return _edge(self, k, side)[0]
