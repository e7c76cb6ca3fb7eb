"""A particle method is a survey and a `ParticleSystem`. Tuning and the verdict are common."""

import abc
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from cluster.program import Program
from cluster.streams import generator
from flemingviot.methods.method import SamplingMethod
from flemingviot.methods.particles.assessment import Assessment, Level
from flemingviot.methods.particles.estimate import Estimate
from flemingviot.methods.particles.job import ParticleJob
from flemingviot.methods.particles.shards import Load
from flemingviot.methods.particles.system import ParticleSystem
from flemingviot.models.matrix.model import MatrixModel, tabulated
from flemingviot.models.model import Model
from flemingviot.runs.batch_means import BatchMeans
from flemingviot.runs.prepared import Prepared


class ParticleMethod(SamplingMethod):
    records: ClassVar[Sequence[type]] = Level, BatchMeans, Load, Estimate, Assessment

    @abc.abstractmethod
    def survey(self, model: Model, stream: np.random.Generator) -> tuple[Any, np.ndarray]:
        """Its layout, and states that cover the law."""

    @abc.abstractmethod
    def system(self, prepared: Prepared) -> ParticleSystem: ...

    def model_to_run(self, model: Model) -> Model:
        """Refuses one that lacks what the method needs."""
        return tabulated(model, model.most_tabulated_states)

    def prepare(self, model: Model) -> Prepared:
        model = self.model_to_run(model)
        if model.wells is None:  # `auto` may prepare twice.
            model.wells = model.find_wells()
        layout, seen = self.survey(model, generator(self.seed))
        seen = model.states if isinstance(model, MatrixModel) else seen
        return Prepared.covering(model.covering(seen), seen, layout)

    def rounds(self, prepared: Prepared) -> tuple[ParticleJob, Program]:
        system = self.system(prepared)
        system.monitored = prepared.place_of(self.inputs.get("monitor"))
        system.step_shrinking = prepared.model.step_shrinking
        is_whole = self.budget.shards == 1
        program = Program(system.advance, self.seed) if is_whole else system.sharded(self.seed)
        return ParticleJob(system, prepared, self.budget), replace(
            program, holds_gil=prepared.model.holds_gil
        )
