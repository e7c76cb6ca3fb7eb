"""The keys of a diffusion, and their checks."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import pydantic

from cluster.errors import InputError, require
from flemingviot.formulas.derivatives import derivative
from flemingviot.formulas.parsing import Scope, check_name
from flemingviot.formulas.tree import Formula, apply, fold, number, variable
from flemingviot.models.description import Expression, FormulaDescription, KeyTable, number_or_text
from flemingviot.models.diffusion.chain import MOST_CELLS, Axis, GridChain, fields_of
from flemingviot.models.diffusion.densities import Densities
from flemingviot.models.diffusion.equation import STEPWISE, Equation
from flemingviot.models.diffusion.exits import features_of
from flemingviot.models.diffusion.model import ApproximatingModel, DiffusionModel
from flemingviot.models.diffusion.starts import box_around
from flemingviot.models.model import Model
from flemingviot.wording import suggestion

_BOUNDARIES = "reflecting", "periodic", "absorbing"
_MOST_AXES = 200
_USUAL_CELLS = {1: 64, 2: 32}
"""Where none are given, by the number of axes; with more, 16."""
_LATER_KEYS = "friction", "initial", "temperature"


def _both_ends(value: Any) -> list[str]:
    ends = [value, value] if isinstance(value, str) else value
    if not (isinstance(ends, list | tuple) and [type(end) for end in ends] == [str, str]):
        raise ValueError(f"give one of {', '.join(_BOUNDARIES)}, or a list of one for each end")
    return [end.strip().lower() for end in ends]


def _by_axis(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: number_or_text(one) for name, one in value.items()}
    return None if value is None else number_or_text(value)


def _check_size(key: str, value: float, most: float) -> None:
    remedy = "Rescale it nearer to 1." if value > 0 else "Give a positive number."
    require(1 / most < value < most, f"{key} is {value:g}. {remedy}")


def _unless_infinite(end: Any) -> Any:
    return None if str(end).strip().lower().lstrip("+-") in ("inf", "infinity") else end


End = Annotated[Expression | None, pydantic.BeforeValidator(_unless_infinite)]


class AxisTable(KeyTable):
    """A line with a wall at either end or at neither, or a circle."""

    start: End = pydantic.Field(None, alias="from")
    stop: End = pydantic.Field(None, alias="to")
    cells: Expression | None = None
    boundary: Annotated[list[str], pydantic.BeforeValidator(_both_ends)] = ["reflecting"] * 2

    def axis(self, name: str, scope: Scope, usual_cells: int) -> Axis:
        place = f"axes.{name}"
        low = -math.inf if self.start is None else scope.number(self.start, f"{place}.from")
        high = math.inf if self.stop is None else scope.number(self.stop, f"{place}.to")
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
        if high - low == math.inf:
            return Axis(name, low, high, round(cells), self._open_ends(place))
        require(
            max(abs(low), abs(high), 1e-80) * 1e-13 < (high - low) / cells < 1e100,
            f"{place} has cells {(high - low) / cells:.3g} wide, which floats cannot resolve. "
            "Shift or rescale the coordinate.",
        )
        return Axis(name, low, high, round(cells), (self.boundary[0], self.boundary[1]))

    def _open_ends(self, place: str) -> tuple[str, str]:
        """One word serves for the end that exists."""
        lower, upper = (
            "reflecting" if wall is None else kind
            for wall, kind in zip((self.start, self.stop), self.boundary, strict=True)
        )
        missing = "from" if self.start is None else "to"
        for kind in set(self.boundary) - ({lower, upper} - {"periodic"}):
            raise InputError(f"{place}.{missing} is missing, and {kind} needs that end. Add it.")
        return lower, upper


class Diffusion(FormulaDescription):
    """dX = b dt + √noise dW, where b is the `drift` or minus the `potential`'s gradient.

    It dies at the rate `killing`, where the condition `absorbing` holds, and at absorbing walls.
    """

    kind: ClassVar[str] = "diffusion"

    axes: dict[str, AxisTable]
    noise: Annotated[Any, pydantic.BeforeValidator(_by_axis)] = None
    """One formula for all axes, or one for each."""
    potential: Expression | None = None
    drift: dict[str, Expression] | None = None
    killing: Expression = 0.0
    absorbing: Expression | None = None
    friction: Expression | None = None
    temperature: Expression | None = None
    """These two, in place of `noise`, give each axis x unit mass and the velocity v_x."""
    initial: dict[str, Expression] | None = None
    density_pairs: list[list[str]] | None = None
    """The pairs of axes that get a joint density. By default the first two do."""
    fixed_grid: bool = False
    """Whether to answer for the chain on exactly these cells, and not for the continuum."""

    @property
    def is_continuous(self) -> bool:
        return not self.fixed_grid

    def optional_keys(self) -> list[str]:
        """Beside `noise`, a parameter may well be called temperature."""
        return [key for key in super().optional_keys() if key not in _LATER_KEYS]

    def build(self) -> Model:
        """The chain on the cells as they are given."""
        chain, observables, features = self.formulas()
        densities = Densities(chain.axes, self.density_pairs)
        return DiffusionModel(self.stored_keys(), chain, observables, features, densities)

    def in_steps(self) -> "DiffusionInSteps":
        """With what an integrator needs to know, which takes some short runs."""
        from flemingviot.models.diffusion.settling import settled

        equation = self.equation()
        found = settled(equation, self._initial(equation))
        ranges = [[*axis[1:3]] for axis in box_around(equation, found.starts, 1.0)]
        return DiffusionInSteps(**self.model_dump(by_alias=True), **found._asdict(), ranges=ranges)

    def on_grid(self, cells: Sequence[int], shown: Sequence[int]) -> "DiffusionOnGrid":
        """One of the chains that approach the continuum, for results on the cells `shown`."""
        return DiffusionOnGrid(**self.model_dump(by_alias=True), grid=[*cells], shown=[*shown])

    def formulas(self) -> tuple[GridChain, dict[str, Formula], dict[str, Formula]]:
        """The chain on the cells as they are given, the observables and the features."""
        equation = self.equation()
        obstacle = equation.beyond_grids
        require(
            not obstacle,
            f"this diffusion has {obstacle}, and so no grid, which fixed_grid, `gibbs` and the "
            "methods exact, swap and ins need. Use `qsd` without those.",
        )
        self._initial(equation)
        return equation.chain(equation.axes, equation.noises[0].value), *self.measured(equation)

    def measured(self, equation: Equation) -> tuple[dict[str, Formula], dict[str, Formula]]:
        """The observables and the features."""
        scope = Scope(equation.names, self.parameters)
        return self.observable_formulas(scope), self.feature_formulas(scope)

    def equation(self) -> Equation:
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
        scope, usual = Scope(self.axes, self.parameters), self._usual_cells()
        axes = tuple(table.axis(name, scope, usual) for name, table in self.axes.items())
        if self.drift is None:
            energy = scope.formula(0.0 if self.potential is None else self.potential, "potential")
            fields = zip(fields_of(energy, axes), self.axes, strict=True)
            forces = tuple(apply("negative", derivative(*field)) for field in fields)
        else:
            require(self.potential is None, "potential and drift are both given. Keep one of them.")
            energy, forces = None, self._for_each_axis("drift", self.drift, scope)
        if self.noise is not None:
            noises, friction = self._noises(scope), None
        else:
            friction, temperature = self._bath(scope)
            speeds = [f"v_{name}" for name in self.axes]
            for name in set(speeds) & {*self.axes, *self.parameters}:
                raise InputError(f"{name} is the velocity along {name[2:]}. Rename yours.")
            scope = Scope([*self.axes, *speeds], self.parameters)
            noises = (number(0),) * len(axes)
            noises += (number(2 * friction * temperature, "the bath"),) * len(axes)
            axes += tuple(
                Axis(name, -math.inf, math.inf, usual, ("reflecting",) * 2) for name in speeds
            )
            kinetic = (apply("*", number(0.5), apply("**", variable(v), number(2))) for v in speeds)
            energy = energy and fold("+", [energy, *kinetic])
        killing, region = scope.formula(self.killing, "killing"), self._region(scope)
        features = self.feature_formulas(scope) or features_of(axes, region, killing)
        return Equation(axes, forces, noises, energy, killing, region, friction, features)

    def _usual_cells(self) -> int:
        return _USUAL_CELLS.get(len(self.axes), 16)

    def _noises(self, scope: Scope) -> tuple[Formula, ...]:
        require(
            self.friction is None and self.temperature is None,
            "noise is given beside friction or temperature, which make their own. Drop one.",
        )
        if isinstance(self.noise, dict):
            noises = self._for_each_axis("noise", self.noise, scope)
        else:
            noises = (scope.formula(self.noise, "noise"),) * len(self.axes)
        are_none = not any(one.variables or one.value for one in noises)
        for value in (one.value for one in noises if are_none or one.value):
            _check_size("noise", value, 1e100)
        return noises

    def _bath(self, scope: Scope) -> list[float]:
        """The friction and the temperature."""
        given = {"friction": self.friction, "temperature": self.temperature}
        require(
            given != dict.fromkeys(given), "noise is missing. Add it, or friction and temperature."
        )
        for key in (key for key, value in given.items() if value is None):
            raise InputError(f"{key} is missing, and inertia needs it. Add it above every [table].")
        values = {key: scope.number(value or 0.0, key) for key, value in given.items()}
        for key, value in values.items():
            _check_size(key, value, 1e50)
        return list(values.values())

    def _for_each_axis(
        self, key: str, table: dict[str, float | str], scope: Scope
    ) -> tuple[Formula, ...]:
        self._check_axes(key, table, list(self.axes))
        for name in self.axes:
            require(name in table, f"{key}.{name} is missing. Add it, as 0 if there is none.")
        return tuple(scope.formula(table[name], f"{key}.{name}") for name in self.axes)

    def _check_axes(self, key: str, table: dict[str, float | str], names: list[str]) -> None:
        for name in table:
            remedy = suggestion(name, names)
            if name in type(self).model_fields:
                remedy = "Move it above every [table]."
            require(name in names, f"{key}.{name}: {name} is not an axis. {remedy}")

    def _initial(self, equation: Equation) -> np.ndarray | None:
        """Velocities are 0 unless they are given."""
        if self.initial is None:
            return None
        self._check_axes("initial", self.initial, equation.names)
        scope, state = Scope(equation.names, self.parameters), np.zeros(len(equation.axes))
        for k, (name, low, high, *_) in enumerate(equation.axes):
            require(
                name in self.initial or name not in self.axes, f"initial.{name} is missing. Add it."
            )
            state[k] = scope.number(self.initial.get(name, 0.0), f"initial.{name}")
            require(
                low <= state[k] <= high,
                f"initial.{name} is {state[k]:g}. Give a place from {low:g} to {high:g}.",
            )
        require(
            equation.are_live(state[None]).all(),
            "initial is absorbed at once. Start from a state at which the process is alive.",
        )
        return state

    def _region(self, scope: Scope) -> Formula | None:
        region = scope.formula(0.0 if self.absorbing is None else self.absorbing, "absorbing")
        for part in region.parts():
            within = {inner.operation for side in part.arguments for inner in side.parts()}
            require(
                part.operation != "==" or within & STEPWISE,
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


class DiffusionInSteps(Diffusion):
    """With the fields of `Settled`, for an integrator. Only stores hold this kind."""

    kind: ClassVar[str] = "diffusion in steps"

    stride: float
    longest: np.ndarray
    starts: np.ndarray
    is_regular: bool
    ranges: list[list[float]]
    """Of the densities."""

    def _usual_cells(self) -> int:
        return _USUAL_CELLS[1]

    def build(self) -> Model:
        from flemingviot.models.diffusion.integrated import IntegratedModel
        from flemingviot.models.diffusion.settling import Settled

        equation, found = self.equation(), Settled(*(getattr(self, key) for key in Settled._fields))
        observables, given = self.measured(equation)
        return IntegratedModel(self.stored_keys(), equation, found, observables, bool(given))
