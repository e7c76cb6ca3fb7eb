"""The keys of a diffusion, and their checks."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import pydantic

from cluster.errors import require
from flemingviot.formulas.parsing import Scope, check_name
from flemingviot.formulas.tree import COMPARISONS, LOGIC, Formula
from flemingviot.models.description import Expression, FormulaDescription, KeyTable
from flemingviot.models.diffusion.chain import MOST_CELLS, Axis, GridChain, fields_of
from flemingviot.models.diffusion.densities import Densities
from flemingviot.models.diffusion.model import ApproximatingModel, DiffusionModel
from flemingviot.wording import suggestion

_BOUNDARIES = "reflecting", "periodic", "absorbing"
_MOST_AXES = 200
_USUAL_CELLS = {1: 64, 2: 32}
"""Where none are given, by the number of axes; with more, 16."""
_STEPWISE = {*COMPARISONS, *LOGIC, "ceil", "floor", "sign", "where"}


def _both_ends(value: Any) -> list[str]:
    ends = [value, value] if isinstance(value, str) else value
    if not (isinstance(ends, list | tuple) and [type(end) for end in ends] == [str, str]):
        raise ValueError(f"give one of {', '.join(_BOUNDARIES)}, or a list of one for each end")
    return [end.strip().lower() for end in ends]


class AxisTable(KeyTable):
    """Equal cells between two walls, or around a circle."""

    start: Expression = pydantic.Field(alias="from")
    stop: Expression = pydantic.Field(alias="to")
    cells: Expression | None = None
    boundary: Annotated[list[str], pydantic.BeforeValidator(_both_ends)] = ["reflecting"] * 2

    def axis(self, name: str, scope: Scope, usual_cells: int) -> Axis:
        place = f"axes.{name}"
        low = scope.number(self.start, f"{place}.from")
        high = scope.number(self.stop, f"{place}.to")
        require(low < high, f"{place} runs from {low:g} to {high:g}. Make `to` the larger.")
        cells = scope.number(usual_cells if self.cells is None else self.cells, f"{place}.cells")
        require(
            2 <= round(cells) <= MOST_CELLS and math.isclose(cells, round(cells), rel_tol=1e-12),
            f"{place}.cells is {cells:.12g}. Give a whole number from 2 to {MOST_CELLS:,}.",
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


class Diffusion(FormulaDescription):
    """dX = b dt + √noise dW in a box, where b is the `drift` or minus the `potential`'s gradient.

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
    fixed_grid: bool = False
    """Whether to answer for the chain on exactly these cells, and not for the continuum."""

    @property
    def is_continuous(self) -> bool:
        return not self.fixed_grid

    def build(self) -> DiffusionModel:
        """The chain on the cells as they are given."""
        chain, observables, features = self.formulas()
        densities = Densities(chain.axes, self.density_pairs)
        return DiffusionModel(self.stored_keys(), chain, observables, features, densities)

    def on_grid(self, cells: Sequence[int], shown: Sequence[int]) -> "DiffusionOnGrid":
        """One of the chains that approach the continuum, for results on the cells `shown`."""
        return DiffusionOnGrid(**self.model_dump(by_alias=True), grid=[*cells], shown=[*shown])

    def formulas(self) -> tuple[GridChain, dict[str, Formula], dict[str, Formula]]:
        """The chain on the cells as they are given, the observables and the features."""
        require(
            1 <= len(self.axes) <= _MOST_AXES,
            f"axes has {len(self.axes)} entries. Give from 1 to {_MOST_AXES}, "
            "each like x = { from = -1, to = 1 }.",
        )
        for name, table in self.axes.items():
            check_name(name, f"axes.{name}")
            require(
                table.cells is not None or not self.fixed_grid,
                f"axes.{name}.cells is missing, and fixed_grid needs it. Add it, or drop that.",
            )
        scope = Scope(self.axes, self.parameters)
        observables = self.observable_formulas(scope)
        return self._chain(scope), observables, self.feature_formulas(scope)

    def _chain(self, scope: Scope) -> GridChain:
        usual = _USUAL_CELLS.get(len(self.axes), 16)
        axes = tuple(table.axis(name, scope, usual) for name, table in self.axes.items())
        noise = scope.number(self.noise, "noise")
        require(1e-100 < noise < 1e100, f"noise is {noise:g}. Give a positive number nearer to 1.")
        if self.drift is None:
            given = 0.0 if self.potential is None else self.potential
            potential = scope.formula(given, "potential")
            fields = fields_of(potential, axes)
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
        for part in region.parts():
            within = {inner.operation for side in part.arguments for inner in side.parts()}
            require(
                part.operation != "==" or within & _STEPWISE,
                "absorbing uses ==, which holds on a set too thin for a grid. "
                "Give the side that absorbs, with <= or >=.",
            )
        return region if region.variables or region.value else None


class DiffusionOnGrid(Diffusion):
    """The chain on `grid`, whose jumps are averaged over cells. Only stores hold this kind."""

    kind: ClassVar[str] = "diffusion on a grid"

    grid: list[int]
    shown: list[int]
    """The cells on which the continuum's results are given."""

    def build(self) -> ApproximatingModel:
        chain, observables, features = self.formulas()
        chain = chain.approximating(self.grid)
        densities = Densities(chain.axes, self.density_pairs, self.shown)
        return ApproximatingModel(self.stored_keys(), chain, observables, features, densities)
