"""The compiled process of a diffusion's chain, which stores nothing for each cell.

A table gives a floor and a ceiling for each jump's rate, which hold throughout a block of cells.
A step picks a jump in proportion to the ceilings, and takes it with probability rate / ceiling. It
evaluates the rate only if its random number falls above the floor, which is rare. At walls, beside
the absorbing region, and in blocks that have no bounds, the rates are evaluated instead.

Where many axes are coupled, blocks are too large to say much about the drift b. An axis is then
`tracked`: b is evaluated after each move, and the table bounds only δ ∓ hb/a, which is of order h².
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from cluster.compiling import compiled_protocol, hot, inline
from cluster.streams import Stream, next_bits, uniform
from flemingviot.models.diffusion.edges import ROUNDING, evaluate
from flemingviot.models.process import IDLE, KILLED, MOVED


def _record(**kinds: str) -> np.dtype:
    return np.dtype([(name, kind) for kind, names in kinds.items() for name in names.split()], True)


BOUND = _record(f8="floor ceiling")
LINK = _record(u4="axis shift", i8="stride")
"""How a move along one axis changes the entry of another, or its own, in the table."""
AXIS = _record(
    f8="low high width flat_rate width_over_noise",
    i8="cells first_entry",
    # Links up to `last_link` always matter; the rest do beside the absorbing region.
    u4="first_link last_link last_near_link",
    bool="periodic absorbs_below absorbs_above meets_region tracked",
)
PLACE = _record(f8="point drift down up leak total below", i8="cell entry")
"""The walker along an axis, with the rates last evaluated. `total` sums the axis's two ceilings,
and `below` those of the axes before it."""

Walker = tuple[float, float, bool]
"""The sum of the ceilings, the hazard, and whether the absorbing region may be an edge away."""


@compiled_protocol
class Formulas(Protocol):
    """What each model's generated subclass of `Walk` adds. `here` is the point of its `places`."""

    def axis_count(self) -> int: ...

    def field_here(self, k: int) -> float:
        """`GridChain.fields[k]`."""

    def track_drifts(self) -> None:
        """Write the `drift` of each place whose axis may be tracked."""

    def killing_here(self) -> float: ...

    def absorbed_here(self) -> float: ...

    def margin_here(self) -> float: ...


@hot
def _put(axis: Any, place: Any, cell: int) -> None:
    place.cell, place.point = cell, axis.low + (cell + 0.5) * axis.width


@hot
def _neighbour(axis: Any, cell: int, side: int) -> int:
    cell += 2 * side - 1
    return axis.cells - 1 if cell < 0 else 0 if cell == axis.cells else cell


@inline
def _bracket(bound: Any, flat_rate: float, low: float, high: float) -> None:
    """Bounds on the rate, from bounds on δ that lie within ±1."""
    bound.floor, bound.ceiling = flat_rate * (1 + low), flat_rate * (1 + high + 0.72 * high * high)


@hot
def _settle(walk: Any, k: np.uint32, near: bool) -> None:
    """Bring the bounds on an axis's two jumps up to date."""
    axis, place = walk.axes[k], walk.places[k]
    down, up = walk.bounds[np.uint64(2 * k)], walk.bounds[np.uint64(2 * k + 1)]
    first, second = walk.table[np.uint64(place.entry)], walk.table[np.uint64(place.entry + 1)]
    if axis.tracked:
        tilt = place.drift * axis.width_over_noise
        bounded = abs(tilt) + max(-first.floor, first.ceiling) < 1
        _bracket(down, axis.flat_rate, first.floor - tilt, first.ceiling - tilt)
        _bracket(up, axis.flat_rate, first.floor + tilt, first.ceiling + tilt)
    else:
        down.floor, down.ceiling = first.floor, first.ceiling
        up.floor, up.ceiling = second.floor, second.ceiling
        bounded = first.ceiling + second.ceiling >= 0
    place.leak, at_end = 0.0, np.uint64(place.cell - 1) >= np.uint64(axis.cells - 2)
    if at_end or not bounded or (near and axis.meets_region):
        evaluate(walk, np.int64(k))
        down.floor = down.ceiling = place.down
        up.floor = up.ceiling = place.up
    place.total = down.ceiling + up.ceiling


@hot
def _rate(walk: Any, k: int, side: int) -> float:
    evaluate(walk, k)
    return walk.places[k].up if side else walk.places[k].down


@hot
def _look_around(walk: Any) -> bool:
    """After a move, before any axis is settled. Returns whether the region is near."""
    if walk.tracks:
        walk.track_drifts()
    return not walk.margin_here() > walk.reach


@hot
def _summed(walk: Any, near: bool) -> Walker:
    total, hazard = 0.0, walk.killing_here()
    hazard = max(hazard, 0.0) if hazard >= -ROUNDING else np.nan
    for k in range(walk.axis_count()):
        walk.places[k].below = total
        total += walk.places[k].total
        hazard += walk.places[k].leak
    return total, hazard, near


class Walk(NamedTuple):
    """A `Process`, once a subclass adds the `Formulas`."""

    axes: np.ndarray
    links: np.ndarray
    table: np.ndarray
    """Two bounds for each block of each axis, down and up; NaN where there are none."""
    acts: np.ndarray
    """Whether each group of terms is part of each axis's field."""
    constants: np.ndarray
    noise: float
    has_potential: bool
    tracks: bool
    reach: float
    """No edge is cut from a cell whose margin is above this."""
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
        near = _look_around(self)
        for k in range(len(row)):
            _settle(self, np.uint32(k), near)
        return _summed(self, near)

    def leave(self: Any, walker: Walker, row: np.ndarray) -> None:
        for k in range(self.axis_count()):
            row[k] = self.places[k].cell

    def rate_bound(self, walker: Walker) -> float:
        return walker[0] + walker[1]

    def hazard(self, walker: Walker) -> float:
        return walker[1]

    def step(self: Any, walker: Walker, stream: Stream) -> tuple[Walker, int, Stream]:
        bits, stream = next_bits(stream)
        if uniform(bits) * (walker[0] + walker[1]) < walker[1]:
            return walker, KILLED, stream
        # With a second number, the processor need not wait for the hazard before it goes on.
        bits, stream = next_bits(stream)
        level, k = uniform(bits) * walker[0], 0
        for later in range(1, self.axis_count()):
            k += self.places[later].below <= level
        axis, place = self.axes[np.uint64(k)], self.places[np.uint64(k)]
        level -= place.below
        down = self.bounds[np.uint64(2 * k)].ceiling
        side = int(level >= down)
        level -= side * down
        floor = self.bounds[np.uint64(2 * k + side)].floor
        if level >= floor and level >= _rate(self, k, side):
            return walker, IDLE, stream
        old = place.cell
        new = _neighbour(axis, old, side)
        _put(axis, place, new)
        near = _look_around(self)
        last = axis.last_near_link if near | walker[2] else axis.last_link
        for number in range(axis.first_link, last):
            link = self.links[number]
            blocks = (new >> link.shift) - (old >> link.shift)
            self.places[link.axis].entry += blocks * link.stride
            _settle(self, link.axis, near)
        return _summed(self, near), MOVED, stream

    def channel(self: Any, row: np.ndarray, number: int, target: np.ndarray) -> float:
        for k in range(len(row)):
            _put(self.axes[k], self.places[k], np.int64(row[k]))
            target[k] = row[k]
        along, side = np.int64(number) >> 1, np.int64(number) & 1
        target[along] = _neighbour(self.axes[along], self.places[along].cell, side)
        return _rate(self, along, side)
