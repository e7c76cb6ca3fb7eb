"""Particles on a diffusion."""

from collections.abc import Sequence
from typing import Any, ClassVar

from flemingviot.continuum.planning import GridPlan
from flemingviot.continuum.two_grids import TwoGridRun, TwoGrids
from flemingviot.models.description import Model
from flemingviot.quasistationary.particle_run import ParticleRun
from flemingviot.quasistationary.preparation import model_problem
from flemingviot.result import Result


class TwoGridParticleRun(TwoGridRun):
    kind: ClassVar = "qsd"
    records: ClassVar[Sequence[type]] = (*ParticleRun.records, TwoGrids, GridPlan)
    single, effort_key = ParticleRun, "effort"

    @staticmethod
    def run_of(model: Model, options: dict[str, Any]) -> ParticleRun:
        return ParticleRun(model_problem(model.space(), model.histograms, options), options)

    def error_of(self, summary: dict[str, Any], results: Sequence[Result]) -> float:
        return summary["decay_rate_se"] / summary["decay_rate"] if summary["decay_rate"] else 0.0

    def check_memory(self) -> None:
        for run in self.runs:
            run.check_memory()
