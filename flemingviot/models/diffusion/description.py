"""The keys of a diffusion, and their checks."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

import pydantic

from cluster.errors import require
from flemingviot.models.description import Expression, FormulaModel, Table
from flemingviot.models.diffusion.chain import Axis, GridChain
from flemingviot.models.diffusion.densities import Densities
from flemingviot.models.diffusion.space import DiffusionSpace
from flemingviot.models.formulas import COMPARISONS, LOGIC, Formula, fold, number
from flemingviot.models.parsing import Scope, check_name, suggestion

_BOUNDARIES = "reflecting", "periodic", "absorbing"
_MOST_AXES, _MOST_CELLS = 200, 10**9
_STEPWISE = {*COMPARISONS, *LOGIC, "ceil", "floor", "sign", "where"}


def _both_ends(value: Any) -> list[str]:
    ends = [value, value] if isinstance(value, str) else value
    if not (isinstance(ends, list | tuple) and [type(end) for end in ends] == [str, str]):
        raise ValueError(f"give one of {', '.join(_BOUNDARIES)}, or a list of one for each end")
    return [end.strip().lower() for end in ends]


class AxisTable(Table):
    """Equal cells between two walls, or around a circle."""

    start: Expression = pydantic.Field(alias="from")
    stop: Expression = pydantic.Field(alias="to")
    cells: Expression
    boundary: Annotated[list[str], pydantic.BeforeValidator(_both_ends)] = ["reflecting"] * 2

    def axis(self, name: str, scope: Scope) -> Axis:
        place = f"axes.{name}"
        low, high = (
            scope.number(self.start, f"{place}.from"),
            scope.number(self.stop, f"{place}.to"),
        )
        require(low < high, f"{place} runs from {low:g} to {high:g}. Make `to` the larger.")
        cells = scope.number(self.cells, f"{place}.cells")
        require(
            2 <= round(cells) <= _MOST_CELLS and math.isclose(cells, round(cells), rel_tol=1e-12),
            f"{place}.cells is {cells:.12g}. Give a whole number from 2 to {_MOST_CELLS:,}.",
        )
        for end in self.boundary:
            require(
                end in _BOUNDARIES,
                f"{place}.boundary: {end!r} is not a boundary. {suggestion(end, _BOUNDARIES)}",
            )
        require(
            self.boundary.count("periodic") != 1,
            f"{place}.boundary is periodic at one end only. Make both ends periodic, or neither.",
        )
        require(
            max(abs(low), abs(high), 1e-80) * 1e-13 < (high - low) / cells < 1e100,
            f"{place} has cells {(high - low) / cells:.3g} wide, which floats cannot resolve. "
            "Shift or rescale the coordinate.",
        )
        return Axis(name, low, high, round(cells), (self.boundary[0], self.boundary[1]))


class Diffusion(FormulaModel):
    """dX = b dt + √noise dW on a grid, where b is the `drift` or minus the `potential`'s gradient.

    It dies at the rate `killing`, where the condition `absorbing` holds, and at absorbing walls.
    """

    kind: ClassVar[str] = "diffusion"

    axes: dict[str, AxisTable]
    noise: Expression
    potential: Expression | None = None
    drift: dict[str, Expression] | None = None
    killing: Expression = 0.0
    absorbing: Expression | None = None
    density_pairs: list[list[str]] | None = None
    """The pairs of axes that get a joint density. By default the first two do."""

    def space(self) -> DiffusionSpace:
        require(
            1 <= len(self.axes) <= _MOST_AXES,
            f"axes has {len(self.axes)} entries. Give from 1 to {_MOST_AXES}, "
            "each like x = { from = -1, to = 1, cells = 100 }.",
        )
        for name in self.axes:
            check_name(name, f"axes.{name}")
        scope = Scope(self.axes, self.parameters)
        chain = self._chain(scope)
        return DiffusionSpace(
            {"kind": self.kind} | self.model_dump(by_alias=True),
            chain,
            {
                key: scope.formula(text, f"observables.{key}")
                for key, text in self.observables.items()
            },
            self.progress_formulas(scope),
            Densities(chain.axes, self.density_pairs),
        )

    def _chain(self, scope: Scope) -> GridChain:
        axes = tuple(table.axis(name, scope) for name, table in self.axes.items())
        noise = scope.number(self.noise, "noise")
        require(1e-100 < noise < 1e100, f"noise is {noise:g}. Give a positive number nearer to 1.")
        if self.drift is None:
            potential = scope.formula(
                0.0 if self.potential is None else self.potential, "potential"
            )
            terms = [(term, term.variables) for term in potential.terms()]
            parts = ([term for term, names in terms if name in names] for name in self.axes)
            fields = tuple(fold("+", part or [number(0)]) for part in parts)
        else:
            potential, fields = None, self._drifts(self.drift, scope)
        killing = scope.formula(self.killing, "killing")
        return GridChain(axes, noise, potential, fields, killing, self._region(scope))

    def _drifts(self, drift: dict[str, float | str], scope: Scope) -> tuple[Formula, ...]:
        require(self.potential is None, "potential and drift are both given. Keep one of them.")
        for name in drift:
            remedy = suggestion(name, self.axes)
            if name in type(self).model_fields:
                remedy = "Move it above every [table]."
            require(name in self.axes, f"drift.{name}: {name} is not an axis. {remedy}")
        for name in self.axes:
            require(name in drift, f"drift.{name} is missing. Add it, as 0 if there is none.")
        return tuple(scope.formula(drift[name], f"drift.{name}") for name in self.axes)

    def _region(self, scope: Scope) -> Formula | None:
        region = scope.formula(0.0 if self.absorbing is None else self.absorbing, "absorbing")
        for part in _parts(region):
            within = {inner.operation for side in part.arguments for inner in _parts(side)}
            require(
                part.operation != "==" or within & _STEPWISE,
                "absorbing uses ==, which holds on a set too thin for a grid. "
                "Give the side that absorbs, with <= or >=.",
            )
        return region if region.variables or region.value else None


def _parts(formula: Formula) -> Iterator[Formula]:
    yield formula
    for argument in formula.arguments:
        yield from _parts(argument)
