"""The options of `plain`, `swap` and `ins`, and the system that each takes for a model."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cluster.errors import require
from flemingviot.methods.fleming_viot.enumerated import EnumeratedSystem
from flemingviot.methods.fleming_viot.exchange import Inbox
from flemingviot.methods.fleming_viot.roles import (
    AnyRoles,
    InfinitelySwappingPairs,
    Singles,
    SwappingPairs,
)
from flemingviot.methods.fleming_viot.sampled import FlightSystem, Scale
from flemingviot.methods.fleming_viot.segments import SegmentSystem, survey_by_segments
from flemingviot.methods.fleming_viot.system import FlemingViot
from flemingviot.methods.fleming_viot.windows import visited_states
from flemingviot.methods.particles.method import ParticleMethod
from flemingviot.models.jumps import JumpModel, jump_model
from flemingviot.models.matrix.model import MatrixModel, tabulated
from flemingviot.models.model import Model
from flemingviot.runs.prepared import Prepared

# The pairs of a table are far quicker than those of rows, and have a better estimator.
_MOST_PAIRED_STATES = 1 << 18


class Plain(ParticleMethod):
    name, needs_jumps = "plain", False
    records = *ParticleMethod.records, Inbox

    def survey(self, model: Model, stream: np.random.Generator) -> tuple[Any, np.ndarray]:
        if isinstance(model, MatrixModel):
            return None, model.states
        if not isinstance(model, JumpModel):
            scale, seen = survey_by_segments(model, stream)
            return tuple(scale), seen
        seen = visited_states(model, stream)
        is_growing = any(well.runs_off for well in model.wells or ())
        return tuple(Scale.at(model, seen, is_growing=is_growing)), seen

    def system(self, prepared: Prepared) -> FlemingViot:
        if isinstance(prepared.model, MatrixModel):
            return EnumeratedSystem(prepared.model, prepared.measures, Singles())
        if isinstance(prepared.model, JumpModel):
            return FlightSystem(prepared, Singles())
        return SegmentSystem(prepared)


class InfiniteSwap(Plain):
    """It has the survey of single particles."""

    name, needs_jumps = "ins", True

    def roles(self, prepared: Prepared) -> AnyRoles:
        return InfinitelySwappingPairs()

    def model_to_run(self, model: Model) -> Model:
        jump_model(model, f"--method {self.name}").refuse_if_irreversible()
        return tabulated(model, _MOST_PAIRED_STATES)

    def system(self, prepared: Prepared) -> FlemingViot:
        if isinstance(prepared.model, MatrixModel):
            return EnumeratedSystem(prepared.model, prepared.measures, self.roles(prepared))
        from flemingviot.methods.fleming_viot.pairs.system import PairedSystem

        return PairedSystem(prepared, self.roles(prepared))


@dataclass(frozen=True)
class Swap(InfiniteSwap):
    name = "swap"

    swap_rate: float | None = None
    """By default, a quarter of a typical total rate."""

    def __post_init__(self) -> None:
        rate = self.swap_rate
        require(
            rate is None or 0 <= rate < math.inf, f"--swap-rate is {rate}. Give a finite rate ≥ 0."
        )

    def roles(self, prepared: Prepared) -> AnyRoles:
        if isinstance(prepared.model, MatrixModel):
            usual = np.median(prepared.model.tables.totals[0])
        else:
            usual = 2 * Scale(*prepared.layout).rate_bound
        return SwappingPairs(float(usual / 4 if self.swap_rate is None else self.swap_rate))
