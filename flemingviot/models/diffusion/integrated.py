"""A diffusion as a `Model` in continuous space. A state holds a float for each axis."""

import copy
import math
from typing import Any, Self

import numpy as np

from flemingviot.formulas.tree import Formula
from flemingviot.models.diffusion.brinks import brinks
from flemingviot.models.diffusion.densities import Densities
from flemingviot.models.diffusion.equation import Equation
from flemingviot.models.diffusion.integrator import Integrator, sides_of
from flemingviot.models.diffusion.settling import Settled
from flemingviot.models.diffusion.starts import box_around
from flemingviot.models.diffusion.survey import starts_from
from flemingviot.models.model import Features, Model
from flemingviot.models.propagator import FINER
from flemingviot.wording import name_states

_MARGIN, _BATCH_WORK = 0.3, 4096


class IntegratedModel(Model):
    """Its densities span the `ranges` of its description, which `covering` sets for open axes."""

    component_dimension = "axis"

    def __init__(
        self,
        description: dict[str, Any],
        equation: Equation,
        settled: Settled,
        observables: dict[str, Formula],
        has_given_features: bool,
    ) -> None:
        self.description, self.equation, self._settled = description, equation, settled
        self._observables, names = observables, tuple(equation.features)
        self.features = Features(names, 0 if has_given_features else len(names), has_given_features)
        self.width, self.components = len(equation.axes), np.array(equation.names)
        self.read = f"a diffusion along {name_states(self.components)}"
        killing = equation.killing
        self.exits = ("absorbed",) * bool(equation.exit or killing.variables or killing.value)
        self.unseen_killing = math.inf if equation.exit else equation.extent(killing, equation.axes)
        self.step_shrinking = 1 / FINER if settled.is_regular else 0.9
        sides = sides_of(equation, settled.longest)
        self._integrator = Integrator(equation, sides, settled.stride, FINER)
        self.integration_step = settled.stride / FINER
        self._operations = len({part for force in equation.forces for part in force.parts()})
        self.batch = int(np.clip(_BATCH_WORK / self.step_cost, 64, 2048))
        self._lay_out_densities(description["ranges"])

    def _lay_out_densities(self, ranges: list[list[float]]) -> None:
        self.description = self.description | {"ranges": ranges}
        ends = zip(self.equation.axes, ranges, strict=True)
        box = tuple(axis._replace(low=low, high=high) for axis, (low, high) in ends)
        self._densities = Densities(box, self.description["density_pairs"])
        self.marginal_layout = self._densities.layout

    def covering(self, seen: np.ndarray) -> Self:
        model = copy.copy(self)
        model._lay_out_densities(
            [[*axis[1:3]] for axis in box_around(self.equation, seen, _MARGIN)]
        )
        return model

    def propagator(self) -> Integrator:
        return self._integrator

    def refined(self, times: int) -> Self:
        model = copy.copy(self)
        model._integrator = self._integrator._replace(substeps=FINER ** (1 + times))
        model.integration_step = self._settled.stride / FINER ** (1 + times)
        return model

    def step_rate(self, states: np.ndarray) -> float:
        return 1 / self._settled.stride

    @property
    def step_cost(self) -> float:
        return self._integrator.substeps * (self.width / 8 + self._operations / 80)

    def segment_overhead(self, states: np.ndarray) -> float:
        return (3 + self.width / 2) / self.step_cost

    def starts(self, count: int, replica: int, stream: np.random.Generator) -> np.ndarray:
        return starts_from(self._settled.starts, count, replica, stream)

    def brinks(self, well: np.ndarray, hazard: float) -> tuple[np.ndarray, np.ndarray]:
        return brinks(self.equation, well, hazard)

    def measure(self, states: np.ndarray) -> np.ndarray:
        return self._integrator.measure(states)

    def observables(self, states: np.ndarray) -> dict[str, np.ndarray]:
        points = self.equation.points(states)
        return {name: formula.evaluate(points) for name, formula in self._observables.items()}

    def marginals(self, states: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        return self._densities.sums_at(states, weights)

    def absorbing_map(self) -> tuple[dict[str, np.ndarray], np.ndarray] | None:
        return self._densities.map_of(self.equation.absorbing)
