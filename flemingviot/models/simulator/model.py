"""A `Simulator` as a `Model`. A state is an array like its `initial`."""

import pickle
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from flemingviot.models.model import Features, Marginal, Model
from flemingviot.models.simulator.numbers import numbers_of, own_observables
from flemingviot.models.simulator.stepper import OwnSteps
from flemingviot.models.simulator.trial import batch_size
from flemingviot.wording import counted

_UNREPEATABLE = (
    "step draws random numbers from elsewhere than its rng, so no seed can repeat this run."
)


class SimulatorModel(Model):
    needs_code = holds_gil = True

    def __init__(self, description: dict[str, Any], find_stepper: Callable[[], OwnSteps]) -> None:
        self.description, self._find_stepper = description, find_stepper
        self.width = numbers_of(description["initial"][None]).shape[1]
        self.components = np.array(own_observables(description["initial"]) or range(self.width))
        self.exits = tuple(description["exits"])
        self.batch = batch_size(self.width, self.step_cost)
        self.marginal_layout = (Marginal("mean", {"component": self.components}, holds="means"),)
        self.read = f"a simulator of {counted(self.width, 'number')}"
        self.notes = (_UNREPEATABLE,) * (description["parted"] is None)
        given = tuple(description["features"])
        self.features = Features(given or tuple(description["observables"]), are_given=bool(given))

    def __getstate__(self) -> dict[str, Any]:
        if self.notes:
            raise pickle.PicklingError("step does not use its rng, so its copies might draw alike")
        return vars(self) | {"_find_stepper": None, "stepper": self.stepper}

    @cached_property
    def stepper(self) -> OwnSteps:
        return self._find_stepper()

    def load_code(self) -> None:
        self.stepper  # noqa: B018

    def propagator(self) -> OwnSteps:
        return self.stepper

    @property
    def steps_taken(self) -> int:
        return self.stepper.steps_taken if "stepper" in vars(self) else 0

    @property
    def step_cost(self) -> float:
        return float(self.description["cost"])

    def segment_overhead(self, states: np.ndarray) -> float:
        return (6.0 + self.width) / self.step_cost

    def starts(self, count: int, replica: int, stream: np.random.Generator) -> np.ndarray:
        return np.repeat(self.description["initial"][None], count, axis=0)

    def coordinates(self, states: np.ndarray) -> np.ndarray:
        return numbers_of(states)

    def observables(self, states: np.ndarray) -> dict[str, np.ndarray]:
        names = self.description["observables"]
        if not (len(states) and names):
            return dict.fromkeys(names, np.zeros(0))
        columns = [one.values(states) for one in self.stepper.observables.values()]
        return dict(zip(names, np.array(columns or numbers_of(states).T, float), strict=True))

    def measure(self, states: np.ndarray) -> np.ndarray:
        if self.features.are_given and len(states):
            return np.hstack([one.table(states) for one in self.stepper.features], dtype=float)
        columns = list(self.observables(states).values())
        return np.reshape(columns, (len(self.features.names), len(states))).T

    def marginals(self, states: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        return [weights @ numbers_of(states)]
