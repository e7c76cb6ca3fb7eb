"""`fv.Simulator`: a process in discrete time, given by a function that steps a batch of states."""

from typing import Any, ClassVar

import numpy as np
import pydantic

from flemingviot.models.description import CodeDescription
from flemingviot.models.model import Model

_MOST_NUMBERS = 10_000_000


class Simulator(CodeDescription):
    """A killed process that any Python function advances.

    Each function takes a batch of states, with the particles along its first axis, and then any
    `parameters` by name. All but `step` return one value for each particle.
    """

    kind: ClassVar = "simulator"

    initial: Any
    """One live state: an array of any shape and dtype."""
    step: Any
    """(states, rng): the states one step later. `rng` is a `numpy.random.Generator`."""
    dt: float = pydantic.Field(1.0, gt=0, allow_inf_nan=False)
    """The time that a step stands for."""
    absorbing: Any = None
    """(states): which have ended, asked after each step. Or a dictionary of such, by name."""
    killing: Any = None
    """(states): the rate k. After each step a particle dies with the chance 1 − exp(−k dt)."""
    observables: dict[str, Any] = pydantic.Field(default_factory=dict)
    features: Any = None
    """Functions that `stratified` lays its bins along, in place of the state's own numbers."""
    progress: Any = None
    """The same."""
    parameters: dict[str, Any] = pydantic.Field(default_factory=dict)

    @pydantic.field_validator("initial")
    @classmethod
    def _as_array(cls, given: Any) -> np.ndarray:
        state = np.array(given, order="C")
        if state.dtype.hasobject or state.dtype.kind == "T":
            raise ValueError("give an array of numbers, since a store cannot hold Python objects")
        if not 1 <= state.size <= _MOST_NUMBERS:
            raise ValueError(f"give from 1 to {_MOST_NUMBERS:,} numbers")
        return state

    def build(self) -> Model:
        from flemingviot.models.simulator.model import SimulatorModel
        from flemingviot.models.simulator.stepper import OwnSteps
        from flemingviot.models.simulator.trial import pace, tried

        stepper = OwnSteps(self)
        keys = self.model_dump(by_alias=True, include={"histograms", "dt"}) | tried(stepper)
        keys |= {"kind": self.kind, "initial": self.initial, "origin": self._origin}
        return SimulatorModel(keys | {"cost": pace(stepper, keys)}, lambda: stepper)
