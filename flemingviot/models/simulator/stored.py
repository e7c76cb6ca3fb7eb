"""A `Simulator` as a store keeps it."""

from typing import Any, ClassVar

import numpy as np

from flemingviot.models.own_code import StoredCode
from flemingviot.models.simulator.model import SimulatorModel
from flemingviot.models.simulator.stepper import OwnSteps
from flemingviot.models.simulator.trial import tried


class StoredSimulator(StoredCode):
    kind: ClassVar = "simulator"

    initial: np.ndarray
    dt: float
    exits: list[str]
    observables: list[str]
    features: list[str]
    """The user's own."""
    cost: float
    digest: str
    """Of the parameters, and of all functions but the step."""
    parted: np.ndarray | None
    """The mean of some copies just after they first diverge, if the step repeats itself."""

    def build(self) -> SimulatorModel:
        """It asks for its code only when it needs it."""
        return SimulatorModel(self.stored_keys(), lambda: self.with_code(None).stepper)

    def reunited(self, found: Any, is_vouched_for: bool) -> SimulatorModel | None:
        """A step that was mended still passes, if it acts as it did near the initial state."""
        now, was = tried(stepper := OwnSteps(found)), self.stored_keys()
        keys = "exits", "observables", "features", *["digest"] * (not is_vouched_for)
        is_same = all(now[key] == was[key] for key in keys) and found.dt == self.dt
        is_same &= (found.initial.shape, found.initial.dtype) == (
            self.initial.shape,
            self.initial.dtype,
        )
        if is_same and not is_vouched_for and self.parted is not None:
            is_same = now["parted"] is not None and np.allclose(now["parted"], self.parted, 1e-6, 0)
        return SimulatorModel(was, lambda: stepper) if is_same else None
