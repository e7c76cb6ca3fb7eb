"""A diffusion in continuous space: dX = b dt + √a dW, axis by axis, in Itô's sense."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flemingviot.formulas.intervals import Interval, enclose
from flemingviot.formulas.tree import COMPARISONS, LOGIC, Formula, apply, fold, number, variable
from flemingviot.models.diffusion.chain import Axis, GridChain, Points, fields_of
from flemingviot.models.diffusion.edges import ROUNDING

STEPWISE = {*COMPARISONS, *LOGIC, "ceil", "floor", "sign", "where"}
"""The operations that jump."""


def has_steps(formula: Formula) -> bool:
    return any(part.operation in (*STEPWISE, "%", "atan2") for part in formula.parts())


@dataclass(frozen=True, eq=False)
class Equation:
    """With `friction`, the second half of the `axes` are the velocities of the first."""

    axes: tuple[Axis, ...]
    """An end that does not exist is infinite."""
    forces: tuple[Formula, ...]
    """On each axis but the velocities. Without `friction` they are the drift."""
    noises: tuple[Formula, ...]
    energy: Formula | None
    """The potential, with any kinetic energy."""
    killing: Formula
    absorbing: Formula | None
    friction: float | None
    features: dict[str, Formula]
    """The user's, or else those that lead to its exits."""

    @cached_property
    def names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @cached_property
    def drifts(self) -> tuple[Formula, ...]:
        if self.friction is None:
            return self.forces
        speeds = list(map(variable, self.names[len(self.forces) :]))
        drags = (apply("*", number(-self.friction), speed) for speed in speeds)
        return *speeds, *(apply("+", *both) for both in zip(self.forces, drags, strict=True))

    def walls(self, absorbing: bool) -> list[Formula]:
        """The conditions of being at an end that is so, or beyond one that is not."""
        sides = ("<=", ">=") if absorbing else "<>"
        return [
            apply(side, variable(axis.name), number(end, f"{axis.name} {side}"))
            for axis in self.axes
            for side, end, kind in zip(sides, axis[1:3], axis.boundaries, strict=True)
            if (kind == "absorbing") == absorbing and math.isfinite(end)
        ]

    @cached_property
    def exit(self) -> Formula | None:
        """The condition of being in the absorbing region, or at an absorbing wall."""
        ways = [*self.walls(absorbing=True), *filter(None, [self.absorbing])]
        return fold("or", ways) if ways else None

    @property
    def has_constant_noise(self) -> bool:
        return not any(noise.variables for noise in self.noises)

    @property
    def beyond_grids(self) -> str | None:
        """What it has that no grid can follow, if anything."""
        if self.friction is not None:
            return "inertia"
        if not self.has_constant_noise or len({one.value for one in self.noises}) > 1:
            return "noise that varies"
        is_open = any(axis.high - axis.low == math.inf for axis in self.axes)
        return "an open axis" if is_open else None

    def extent(self, formula: Formula, box: tuple[Axis, ...]) -> float:
        """At least the difference between its greatest and least values."""
        low, high = enclose(formula, {axis.name: Interval(*axis[1:3]) for axis in box})[0]
        return float(high - low) if math.isfinite(high - low) else math.inf

    def is_regular(self, box: tuple[Axis, ...]) -> bool:
        """Whether the error of a time step surely falls at least in proportion to it."""
        rates, region = [*self.forces, self.killing], self.absorbing or number(0)
        tests = (part for part in region.parts() if part.operation in COMPARISONS)
        sides = [side for test in tests for side in test.arguments]
        has_seam = any(axis.periodic and axis.name in region.variables for axis in self.axes)
        has_corner = any(
            part.operation in ("and", "not", "min", "max", "abs") and len(part.variables) > 1
            for part in region.parts()
        )
        are_smooth = not (any(map(has_steps, [*rates, *sides])) or has_seam or has_corner)
        are_bounded = all(self.extent(one, box) < math.inf for one in rates)
        return self.has_constant_noise and are_smooth and are_bounded

    def points(self, states: np.ndarray) -> Points:
        return dict(zip(self.names, states.T, strict=True))

    def at(self, formulas: tuple[Formula, ...], states: np.ndarray) -> np.ndarray:
        """As (state, formula)."""
        points = self.points(states)
        return np.transpose([one.evaluate(points) for one in formulas])

    def are_live(self, states: np.ndarray) -> np.ndarray:
        return (self.exit or number(0)).evaluate(self.points(states)) == 0

    def chain(self, box: tuple[Axis, ...], noise: float) -> GridChain:
        """With this one noise in place of its own: enough to find wells and narrow features."""
        fields = self.drifts if self.energy is None else fields_of(self.energy, box)
        return GridChain(box, noise, self.energy, fields, self.killing, self.absorbing)

    def fault(self, states: np.ndarray) -> str | None:
        """What is wrong with a formula at one of these live states, if anything is."""
        keys = [f"drift.{name}" if self.energy is None else "potential" for name in self.names]
        checks = [(key, force, -math.inf) for key, force in zip(keys, self.forces, strict=False)]
        checks += [
            (f"noise.{k}", one, -ROUNDING) for k, one in zip(self.names, self.noises, strict=True)
        ]
        for key, formula, least in [*checks, ("killing", self.killing, -ROUNDING)]:
            values = formula.evaluate(self.points(states))
            if not (sound := (values > least) & (values < math.inf)).all():
                worst = int(sound.argmin())
                return (
                    f"{'the slope of ' * (key == 'potential')}{key} is {values[worst]:.6g} at "
                    f"{self.describe(states[worst])}. Make it finite "
                    f"{'and not negative ' * (least > -math.inf)}wherever the process can go, or "
                    "narrow the axes."
                )
        return None

    def describe(self, state: np.ndarray) -> str:
        return ", ".join(f"{name} = {x:.6g}" for name, x in zip(self.names, state, strict=True))
