"""The two ways to an answer, for a matrix, a model and a diffusion. Each imports what it needs."""

from __future__ import annotations

import abc
from functools import cached_property
from typing import TYPE_CHECKING, Any

from flemingviot.matrices.reading import with_progress
from flemingviot.quasistationary.exactly import solved_chain, solved_model
from flemingviot.quasistationary.preparation import chain_problem, model_problem
from flemingviot.quasistationary.report import qsd_result

if TYPE_CHECKING:
    from flemingviot.continuum.planning import GridPlan
    from flemingviot.matrices.chain import KilledChain
    from flemingviot.models.description import Model
    from flemingviot.models.diffusion.description import Diffusion
    from flemingviot.quasistationary.problem import Problem
    from flemingviot.quasistationary.result import QsdResult


class Route(abc.ABC):
    @abc.abstractmethod
    def solve(self, options: dict[str, Any], cheap_only: bool) -> QsdResult | None:
        """Exactly; or, if so told, only where that is cheap."""

    @abc.abstractmethod
    def prepare(self, options: dict[str, Any]) -> Problem:
        """For the particle method in these options."""

    def run(self, problem: Problem, options: dict[str, Any]) -> Any:
        """The `flemingviot.runs.Run` of what was prepared."""
        from flemingviot.quasistationary.particle_run import ParticleRun

        return ParticleRun(problem, options)


class ChainRoute(Route):
    def __init__(self, chain: KilledChain, progress: Any) -> None:
        self._chain, self._progress = with_progress(chain, progress)

    def solve(self, options: dict[str, Any], cheap_only: bool) -> QsdResult | None:
        solved = solved_chain(self._chain, cheap_only)
        return solved and qsd_result(*solved, options)

    def prepare(self, options: dict[str, Any]) -> Problem:
        return chain_problem(self._chain, self._progress, options)


class ModelRoute(Route):
    def __init__(self, model: Model) -> None:
        self._space, self._histograms = model.space(), model.histograms

    def solve(self, options: dict[str, Any], cheap_only: bool) -> QsdResult | None:
        solved = solved_model(self._space, self._histograms, cheap_only)
        return solved and qsd_result(*solved, options)

    def prepare(self, options: dict[str, Any]) -> Problem:
        return model_problem(self._space, self._histograms, options)


class ContinuumRoute(Route):
    """What it prepares, and so what a pilot run sees, is the finer of two grids."""

    def __init__(self, model: Diffusion, rtol: float) -> None:
        from flemingviot.continuum.lines import Goal
        from flemingviot.continuum.planning import plan_grids

        self._model, self._rtol, self._plan = model, rtol, plan_grids(model, Goal(rtol))

    def solve(self, options: dict[str, Any], cheap_only: bool) -> QsdResult | None:
        from flemingviot.continuum.exactly import solved_continuum

        return solved_continuum(self._model, self._plan, options, cheap_only)

    @cached_property
    def _sampled(self) -> GridPlan:
        from flemingviot.continuum.planes import with_corners

        return with_corners(self._model, self._plan, self._rtol)

    def prepare(self, options: dict[str, Any]) -> Problem:
        fine = self._model.on_grid(self._sampled.fine, self._sampled.shown)
        return model_problem(fine.space(), fine.histograms, options)

    def run(self, problem: Problem, options: dict[str, Any]) -> Any:
        from flemingviot.quasistationary.two_grids import TwoGridParticleRun

        fine = super().run(problem, TwoGridParticleRun.options_of(1, self._sampled, options))
        return TwoGridParticleRun.new(self._model, self._sampled, options, fine)
