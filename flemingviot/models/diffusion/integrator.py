"""The `Propagator` of an `Equation`."""

import functools
import math
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from cluster.compiling import for_kernel, specialised
from cluster.errors import InputError
from cluster.lanes.functions import seeds
from cluster.lanes.vectors import WIDTH
from cluster.streams import generator
from flemingviot.formulas import generated
from flemingviot.models.diffusion import scheme_source, schemes
from flemingviot.models.diffusion.equation import Equation
from flemingviot.models.propagator import ALIVE, Segments

_PROBES = 4096


@functools.lru_cache(maxsize=16)
def _compiled(equation: Equation) -> tuple[Any, np.ndarray]:
    """The class of its scheme, and the constants."""
    text, constants = scheme_source.write(equation)
    return generated.load(text, Path(__file__).parent).Generated, constants


def sides_of(equation: Equation, longest: np.ndarray) -> np.ndarray:
    """For a scheme whose forces may take one step only so far."""
    table = [
        (max(low, -schemes.FAR), min(high, schemes.FAR), high - low if axis.periodic else 0, most)
        for axis, most in zip(equation.axes, longest, strict=True)
        for low, high in [axis[1:3]]
    ]
    return np.array(table)


def _filling(states: np.ndarray) -> np.ndarray:
    """With copies, if they are too few to fill the lanes."""
    few = len(states) < WIDTH
    return for_kernel(np.resize(states, (WIDTH, states.shape[1])) if few else states, float)


class Integrator(NamedTuple):
    """It cuts a segment into equal parts of at most the `stride`, and each into `substeps`."""

    equation: Equation
    sides: np.ndarray
    stride: float
    substeps: int = 1
    time_step: float = 0.0

    def scheme(self) -> Any:
        kind, constants = _compiled(self.equation)
        return kind(constants, self.sides)

    def _call(self, kernel: Any, *arguments: Any) -> None:
        kind: type = type(scheme := self.scheme())
        specialised(kernel, kind)(scheme, *arguments)

    def time_step_of(self, h: float) -> schemes.TimeStep:
        friction = self.equation.friction or 0.0
        refill = math.sqrt(-math.expm1(-2 * friction * h) / (2 * friction)) if friction else 0.0
        return schemes.TimeStep(h, math.sqrt(h), math.exp(-friction * h), refill)

    def timing(self, duration: float) -> tuple[schemes.TimeStep, int]:
        """The step, and how many make up this duration."""
        steps = math.ceil(duration / self.stride * (1 - 1e-9)) * self.substeps
        return self.time_step_of(duration / steps), steps

    def advance(self, states: np.ndarray, duration: float, stream: np.random.Generator) -> Segments:
        (step, steps), count, states = self.timing(duration), len(states), _filling(states)
        ends, lives, risks = np.empty_like(states), np.empty(len(states)), np.zeros(len(states))
        self._call(schemes.advance, states, step, steps, ends, lives, risks, seeds(stream))
        if math.isnan(risks.sum()):
            self.refuse(ends[np.isnan(risks).argmax()])
        lives = lives[:count]
        exits = np.where(lives < steps, 0, ALIVE)
        return Segments(
            ends[:count], step.length * lives, exits, math.ceil(lives.sum()), risks[:count]
        )

    def measure(self, states: np.ndarray) -> np.ndarray:
        """The equation's features."""
        found = np.empty((max(len(states), WIDTH), len(self.equation.features)))
        if len(states) and found.size:
            self._call(schemes.measure, _filling(states), found)
        return found[: len(states)]

    def refuse(self, state: np.ndarray) -> NoReturn:
        """Say why a step from this state went wrong, by the formulas wherever it may have read."""
        equation, start, stream = self.equation, state[None], generator(0)
        h = self.stride * stream.random((_PROBES, 1)) ** 4
        with np.errstate(all="ignore"):
            kicks = np.sqrt(h * equation.at(equation.noises, start))
            near = state + 3 * h * equation.at(equation.drifts, start)
            near += 4 * kicks * stream.standard_normal(near.shape)
        near = near[np.argsort(np.abs(near - state).sum(axis=1))]
        are_inside = (near > self.sides[:, schemes.LOW]) & (near < self.sides[:, schemes.HIGH])
        near = near[are_inside.all(axis=1) & equation.are_live(near)]
        raise InputError(
            equation.fault(np.vstack([start, near]))
            or f"the process runs off to infinity, from {equation.describe(state)}. Give a drift "
            "that brings it back, or a wall."
        )
