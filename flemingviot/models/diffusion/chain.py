"""The chain that stands for a diffusion, in NumPy. A state is a row of cell numbers.

An edge of length θh from the centre x to z has the rate a / (2θh²) · exp δ. Here δ is
(V(x) − V(z)) / a for a potential, and (z − x) · b(midpoint) / a for a drift. Between two cells θ is
1. An edge that ends at an absorbing wall (θ = ½), or where it meets the absorbing region, kills.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from cluster.errors import InputError, require
from flemingviot.formulas.derivatives import derivative
from flemingviot.formulas.tree import Formula, apply, fold, number, variable
from flemingviot.matrices.chain import KilledChain
from flemingviot.models.diffusion.averages import cell_mean
from flemingviot.models.diffusion.edges import HALVINGS, ROUNDING, SHORTEST_EDGE, boltzmann
from flemingviot.models.model import Enumeration

Points = dict[str, Any]
"""The coordinates along each axis, by its name."""

MOST_CELLS = 10**9
"""Along an axis."""

MISSED_REGION = (
    "absorbing holds at no cell's centre and at no wall, so nothing would be absorbed. "
    "Widen the region, move it within the axes, or use more cells."
)
NO_LIVE_CELL = "absorbing holds in every cell. Give the condition under which a particle dies."


class Axis(NamedTuple):
    name: str
    low: float
    high: float
    cells: int
    boundaries: tuple[str, str]

    @property
    def width(self) -> float:
        return (self.high - self.low) / self.cells

    @property
    def periodic(self) -> bool:
        return self.boundaries[0] == "periodic"

    def at(self, place: Any) -> np.ndarray:
        """The coordinate that lies so many cells above `low`."""
        place = place % self.cells if self.periodic else place
        return np.where(place == self.cells, self.high, self.low + place * self.width)


def ends_of(axes: Sequence[Axis]) -> np.ndarray:
    """A row of the lower, and one of the upper."""
    return np.array([[axis.low for axis in axes], [axis.high for axis in axes]])


def cells_text(cells: Sequence[int]) -> str:
    """A grid's size, for messages."""
    if len(cells) > 3 and len(set(cells)) == 1:
        return f"{cells[0]:,}^{len(cells)}"
    return " × ".join(f"{n:,}" for n in cells)


def fields_of(potential: Formula, axes: Sequence[Axis]) -> tuple[Formula, ...]:
    """For each axis, the terms of the potential that vary along it."""
    terms = [(term, term.variables) for term in potential.terms()]
    parts = ([term for term, names in terms if axis.name in names] for axis in axes)
    return tuple(fold("+", part or [number(0)]) for part in parts)


@dataclass(frozen=True, eq=False)
class GridChain:
    axes: tuple[Axis, ...]
    noise: float
    potential: Formula | None
    fields: tuple[Formula, ...]
    """For each axis: its drift, or else the terms of the potential that vary along it."""
    killing: Formula
    absorbing: Formula | None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.cells for axis in self.axes)

    @property
    def widths(self) -> dict[str, float]:
        return {axis.name: axis.width for axis in self.axes}

    def on_cells(self, cells: Sequence[int]) -> "GridChain":
        axes = (axis._replace(cells=int(n)) for axis, n in zip(self.axes, cells, strict=True))
        return replace(self, axes=tuple(axes))

    def approximating(self, cells: Sequence[int]) -> "GridChain":
        """On these cells, with each formula that jumps replaced by its mean over a cell or edge."""
        chain = self.on_cells(cells)
        killing = cell_mean(self.killing, chain.widths)
        if killing is not self.killing:  # Three jumps in one cell can take away more than it has.
            least = apply("min", self.killing, number(0))
            killing = apply("max", killing, least)
        if self.potential is None:
            edges = ({axis.name: axis.width} for axis in chain.axes)
            return replace(chain, fields=tuple(map(cell_mean, self.fields, edges)), killing=killing)
        # In a potential, % serves to repeat a shape whose ends meet.
        potential = cell_mean(self.potential, chain.widths, wraps=False)
        if potential is not self.potential:
            chain = replace(chain, potential=potential, fields=fields_of(potential, chain.axes))
        return replace(chain, killing=killing)

    def section(self, along: Sequence[int], point: Points) -> "GridChain":
        """The motion along some axes, with the others held at a `point`."""
        axes = tuple(self.axes[k] for k in along)
        others = point.keys() - {axis.name for axis in axes}
        held = {variable(name): number(point[name]) for name in others}
        fields = tuple(self.fields[k].with_parts(held) for k in along)
        potential = self.potential and (self.potential.with_parts(held) if along[1:] else fields[0])
        region = self.absorbing and self.absorbing.with_parts(held)
        return GridChain(axes, self.noise, potential, fields, self.killing.with_parts(held), region)

    def axes_of(self, formula: Formula | None) -> list[int]:
        names = frozenset() if formula is None else formula.variables
        return [k for k, axis in enumerate(self.axes) if axis.name in names]

    def points(self, rows: np.ndarray) -> Points:
        return {axis.name: axis.at(rows[:, k] + 0.5) for k, axis in enumerate(self.axes)}

    def centres(self, rows: np.ndarray) -> np.ndarray:
        """The `points`, as (row, axis)."""
        return np.stack(list(self.points(rows).values()), axis=1)

    def absorbed(self, points: Points) -> np.ndarray:
        return (self.absorbing or number(0)).evaluate(points) != 0

    def energies(self, points: Points) -> np.ndarray | None:
        return None if self.potential is None else self.potential.evaluate(points) * 2 / self.noise

    def drift(self, k: int) -> Formula:
        if self.potential is None:
            return self.fields[k]
        return apply("negative", derivative(self.fields[k], self.axes[k].name))

    def flat_rate(self, k: int) -> float:
        """The rate of each jump along this axis where there is no drift."""
        return self.noise / (2 * self.axes[k].width ** 2)

    def rates(self, k: int, points: Points, centres: np.ndarray, step: Any) -> np.ndarray:
        """Of the edges that go `step` cells along an axis, from these `centres` on it."""
        axis, field = self.axes[k], self.fields[k]
        with np.errstate(all="ignore"):
            if self.potential is None:
                drift = field.evaluate(points | {axis.name: axis.at(centres + step / 2)})
                fall = step * axis.width * drift
            else:
                far = field.evaluate(points | {axis.name: axis.at(centres + step)})
                fall = field.evaluate(points) - far
            length = np.maximum(np.abs(step), SHORTEST_EDGE)
            return self.flat_rate(k) * boltzmann(fall / self.noise) / length

    def edges(self, rows: np.ndarray, points: Points, k: int, side: int) -> tuple[np.ndarray, ...]:
        """The rates of jumping and of being absorbed, down (0) or up (1) an axis."""
        axis, centres = self.axes[k], rows[:, k] + 0.5
        walled = (rows[:, k] == side * (axis.cells - 1)) & (not axis.periodic)
        step = (2 * side - 1) * np.where(walled, 0.5, 1.0)
        kills = walled & (axis.boundaries[side] == "absorbing")
        if k in self.axes_of(self.absorbing):
            cut = self.absorbed(points | {axis.name: axis.at(centres + step)})
            near = {name: values[cut] for name, values in points.items()}
            inside, stride = np.zeros(cut.sum()), step[cut]
            for _ in range(HALVINGS):
                stride = stride / 2
                trial = {axis.name: axis.at(centres[cut] + (inside + stride))}
                inside += np.where(self.absorbed(near | trial), 0.0, stride)
            step[cut], kills = inside, kills | cut
        rates = self.rates(k, points, centres, step)
        return np.where(walled | kills, 0.0, rates), np.where(kills, rates, 0.0)

    def coarseness(self, samples: np.ndarray) -> float:
        """The widest side of a cell, in standard deviations of the wells that hold these points."""
        points, squares = dict(zip(self.widths, samples.T, strict=True)), [0.0]
        for k, axis in enumerate(self.axes):
            centres = (samples[:, k] - axis.low) / axis.width
            down, up = (
                self.rates(k, points, centres, step) / self.flat_rate(k) for step in (-1, 1)
            )
            # The two exponents add up to −h² V″ / a. One hard core must not outweigh all else.
            bends = -2 * np.log(np.clip(down * up, 0.02, 50))
            is_inner = axis.periodic | (np.abs(centres - axis.cells / 2) < axis.cells / 2 - 1)
            squares.append(np.nansum(bends[is_inner]) / len(samples))
        return math.sqrt(max(squares))

    def has_live_cell(self) -> bool:
        centres = np.indices(self.shape, sparse=True)
        points = {axis.name: axis.at(k + 0.5) for axis, k in zip(self.axes, centres, strict=True)}
        return not self.absorbed(points).all()

    def beside_region(self, rows: np.ndarray) -> np.ndarray:
        """Whether an edge from each of these cells ends in the absorbing region."""
        points, beside = self.points(rows), np.zeros(len(rows), bool)
        for k, step in itertools.product(self.axes_of(self.absorbing), (-1, 1)):
            axis, ends = self.axes[k], rows[:, k] + 0.5 + step
            ends = ends if axis.periodic else ends.clip(0, axis.cells)
            beside |= self.absorbed(points | {axis.name: axis.at(ends)})
        return beside

    def describe(self, row: np.ndarray) -> str:
        return ", ".join(f"{name} = {x[0]:.6g}" for name, x in self.points(row[None]).items())

    def fault(self, rows: np.ndarray) -> str | None:
        """What is wrong with a formula at or beside one of these live cells, if anything is."""
        points = self.points(rows)
        killing = self.killing.evaluate(points)
        checks = [
            ("killing", killing, (killing >= -ROUNDING) & (killing < np.inf), "and not negative ")
        ]
        if self.potential is not None:
            values = self.potential.evaluate(points)
            checks.append(("potential", values, np.isfinite(values), ""))
        for key, values, sound, sign in checks:
            if not sound.all():
                worst = int(sound.argmin())
                return (
                    f"{key} is {values[worst]:.6g} at {self.describe(rows[worst])}. "
                    f"Make it finite {sign}in every live cell, or narrow the axes."
                )
        for k, axis in enumerate(self.axes):
            undefined = np.isnan([self.edges(rows, points, k, side) for side in (0, 1)]).any((0, 1))
            if undefined.any():
                key = f"drift.{axis.name}" if self.potential is None else "potential"
                return (
                    f"{key} is undefined within a cell of {self.describe(rows[undefined][0])}, "
                    f"along {axis.name}. Define it up to the walls, or narrow the axes."
                )
        return None

    def enumerated(self) -> Enumeration:
        """The whole chain. A cell's label is its number in C order."""
        labels = np.arange(math.prod(self.shape))
        rows = np.stack(np.unravel_index(labels, self.shape), axis=1, dtype=np.int32)
        live = np.flatnonzero(~self.absorbed(self.points(rows)))
        require(len(live), NO_LIVE_CELL)
        rows, ranks = rows[live], np.zeros(len(labels), np.int32)
        ranks[live] = np.arange(len(live))
        points = self.points(rows)
        soft, leak = self.killing.evaluate(points), np.zeros(len(live))
        rates = sparse.csr_array((len(live), len(live)))
        for k, side in np.ndindex(len(self.axes), 2):
            jumps, kills = self.edges(rows, points, k, side)
            leak += kills
            origins = np.flatnonzero(jumps).astype(np.int32)
            ends = np.roll(ranks.reshape(self.shape), 1 - 2 * side, axis=k).ravel()[live[origins]]
            rates += sparse.csr_array((jumps[origins], (origins, ends)), rates.shape)
        energies = self.energies(points)
        sound = np.isfinite(soft + leak + rates.sum(axis=1) + (0 if energies is None else energies))
        if not (sound := sound & (soft >= -ROUNDING)).all():
            raise InputError(self.explain(rows[sound.argmin()]))
        return Enumeration(KilledChain(rates, np.maximum(soft, 0.0) + leak, labels, live), rows)

    def explain(self, row: np.ndarray) -> str:
        return self.fault(row[None]) or (
            f"axes: the rates at {self.describe(row)} are beyond the range of floats, as the noise "
            "is so weak on the scale of a cell. Use more cells, or more noise."
        )
