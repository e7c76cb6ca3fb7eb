"""A sampling method on a diffusion: runs on two grids side by side, and their limit."""

import abc
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from cluster.program import Plan, Program, Unit
from cluster.progress import Status
from cluster.rounds import Job, Stop
from flemingviot.continuum.extrapolation import UNCHECKED_SHARE, last_share
from flemingviot.continuum.planning import GridPlan
from flemingviot.continuum.refinement import WIDEST_ERROR
from flemingviot.continuum.report import Approach, with_bins
from flemingviot.models.description import Model
from flemingviot.models.diffusion.chain import MOST_CELLS, cells_text
from flemingviot.models.diffusion.description import Diffusion
from flemingviot.result import NOT_CONVERGED, WIDER_THAN_ASKED, Result

_MOST_REFINEMENTS = 3
# In standard deviations: somewhat more than the lines allow for a cell of the coarser grid.
_COARSEST = 1.25


@dataclass(frozen=True)
class _ByGrid:
    """The statistics of a round, by the number of the grid."""

    parts: Mapping[int, Any]

    def merge(self, other: "_ByGrid") -> "_ByGrid":
        merged = dict(self.parts)
        for grid, part in other.parts.items():
            merged[grid] = merged[grid].merge(part) if grid in merged else part
        return _ByGrid(merged)


@dataclass(frozen=True)
class _Advance:
    programs: Sequence[Program]

    def __call__(self, state: Any, order: tuple[int, Any], *rest: Any) -> tuple[Any, ...]:
        state, statistics, *outbox = self.programs[order[0]].advance(state, order[1], *rest)
        return state, _ByGrid({order[0]: statistics}), *outbox


class _Jobs:
    """A `Job` whose units are those of each grid's job, behind the number of the grid."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        self._units: list[list[Unit]] = [[] for _ in jobs]

    def plan(self) -> Plan:
        plans, both = [job.plan() for job in self._jobs], {}
        for grid, plan in enumerate(plans):
            # A job that is done keeps its units waiting, as the run may be lengthened.
            self._units[grid] = list(plan) or self._units[grid]
            for unit in self._units[grid]:
                both[grid, *unit] = None if plan.get(unit) is None else (grid, plan[unit])
        return both if any(plans) else {}

    def absorb(self, statistics: _ByGrid) -> None:
        for grid, part in statistics.parts.items():
            self._jobs[grid].absorb(part)

    def status(self) -> Status:
        return self._jobs[-1].status()

    def snapshot(self) -> Any:
        return [job.snapshot() for job in self._jobs], self._units

    def restore(self, snapshot: Any) -> None:
        self._units = snapshot[1]
        for job, own in zip(self._jobs, snapshot[0], strict=True):
            job.restore(own)


class TwoGrids(NamedTuple):
    """All that a store keeps: the diffusion's keys, and what each grid's run was given."""

    keys: dict[str, Any]
    plan: GridPlan
    givens: Sequence[Any]
    refinements: int = 0


class TwoGridRun(abc.ABC):
    """A `flemingviot.runs.Run` of two runs of one kind, the coarser first."""

    single: ClassVar[Any]
    effort_key: ClassVar[str]
    """Where the options hold `rtol`."""

    def __init__(self, given: TwoGrids, options: dict[str, Any], runs: Sequence[Any] = ()) -> None:
        self.given = given
        self.options: dict[str, Any] = options | {"two_grids": True}
        self.model, self.rtol = Diffusion(**given.keys), options[self.effort_key]["rtol"]
        self.runs = runs or [
            self.single(one, self.options_of(grid, given.plan, options))
            for grid, one in enumerate(given.givens)
        ]
        programs = [run.program for run in self.runs]
        self.program = Program(_Advance(programs), programs[0].seed, programs[0].exchange)
        self.job, self.time_limit = _Jobs([run.job for run in self.runs]), self.runs[0].time_limit

    @staticmethod
    @abc.abstractmethod
    def run_of(model: Model, options: dict[str, Any]) -> Any:
        """A new run on one grid."""

    @abc.abstractmethod
    def error_of(self, summary: dict[str, Any], results: Sequence[Result]) -> float:
        """What `rtol` bounds. It may complete the `summary` of the limit."""

    @staticmethod
    def _share(grid: int, plan: GridPlan) -> float:
        """Of `rtol`. The coarse grid counts for less, and some is left for what remains."""
        share = last_share([plan.coarse, plan.fine])
        return 0.8 / (1 + share) if grid else min(0.4 / share, 2.0)

    @classmethod
    def options_of(cls, grid: int, plan: GridPlan, options: dict[str, Any]) -> dict[str, Any]:
        effort = options[cls.effort_key]
        return options | {
            cls.effort_key: effort | {"rtol": effort["rtol"] * cls._share(grid, plan)}
        }

    @classmethod
    def new(
        cls, model: Diffusion, plan: GridPlan, options: dict[str, Any], fine: Any = None
    ) -> Self:
        """`fine` is the run on the finer grid, if that is at hand."""
        fine = fine or cls.run_of(
            model.on_grid(plan.fine, plan.shown), cls.options_of(1, plan, options)
        )
        binned = with_bins(model, fine.problem.given.histograms)
        coarse = cls.run_of(
            binned.on_grid(plan.coarse, plan.shown), cls.options_of(0, plan, options)
        )
        given = TwoGrids(model.model_dump(by_alias=True), plan, [coarse.given, fine.given])
        return cls(given, options, [coarse, fine])

    @classmethod
    def resumed(cls, given: TwoGrids, options: dict[str, Any], changes: dict[str, Any]) -> Self:
        rtol, runs = changes.get("rtol", options[cls.effort_key]["rtol"]), []
        for grid, one in enumerate(given.givens):
            own = {"rtol": rtol * cls._share(grid, given.plan)} if "rtol" in changes else {}
            runs.append(
                cls.single.resumed(one, cls.options_of(grid, given.plan, options), changes | own)
            )
        effort = runs[0].options[cls.effort_key] | {"rtol": rtol}
        return cls(given, options | {cls.effort_key: effort}, runs)

    @property
    def _is_of_fixed_size(self) -> bool:
        return any(map(self.options[self.effort_key].get, ("time", "draws")))

    def result(self, stop: Stop) -> Result:
        plan, results = self.given.plan, [run.result(stop) for run in self.runs]
        bins, grids = self.runs[-1].problem.given.histograms, [plan.coarse, plan.fine]
        approach = Approach(self.model, results, grids, plan.shown, bins, *plan.remainders)
        summary, variables = approach.report()
        summary |= {"order": plan.order, "grid_correction": approach.correction}
        error, reasons = self.error_of(summary, results), self._reasons(approach)
        summary["warnings"] = [one for one in summary["warnings"] if WIDER_THAN_ASKED not in one]
        if not reasons and error > self.rtol and not self._is_of_fixed_size:
            cause = "of the grid. Give more cells"
            if stop is not Stop.FINISHED:
                cause = "the run stopped first. Give more --seconds, or resume its store"
            summary["warnings"].append(f"The error is {WIDER_THAN_ASKED} for, because {cause}.")
        summary |= {"verdict": NOT_CONVERGED if reasons else summary["verdict"], "reasons": reasons}
        return type(results[-1])(summary, variables, self.options)

    def _reasons(self, approach: Approach) -> list[str]:
        plan, (coarse, fine) = self.given.plan, approach.results
        if plan.fault:
            return [plan.fault]
        if fine.reasons:
            return [approach.placed(reason, 1) for reason in fine.reasons]
        if coarse.reasons:
            where = f"On the coarser grid, of {cells_text(plan.coarse)} cells: "
            return [where + approach.placed(reason, 0) for reason in coarse.reasons]
        if max(approach.correction, *plan.remainders) > WIDEST_ERROR or self._misses_a_well(fine):
            return [
                f"The answer has not settled on {cells_text(plan.fine)} cells, which are too wide "
                "for where it lingers or dies. Give more cells, or more --seconds."
            ]
        return approach.unsettled

    def _misses_a_well(self, result: Result) -> bool:
        """Whether the samples lie in a well narrower than any that the lines ran through."""
        coarse = self.model.formulas()[0].approximating(self.given.plan.coarse)
        return "samples" in result.variables and coarse.coarseness(result.samples) > _COARSEST

    def successor(self, result: Result) -> Self | None:
        """A run on finer grids, if this one has found its own too coarse for its `rtol`."""
        plan, refinements = self.given.plan.finer(), self.given.refinements + 1
        widest = math.inf if self._is_of_fixed_size else self.rtol / UNCHECKED_SHARE
        can_refine = refinements <= _MOST_REFINEMENTS and max(plan.fine) <= MOST_CELLS
        is_coarse = result.grid_correction > min(widest, WIDEST_ERROR) or self._misses_a_well(
            result
        )
        if not is_coarse or plan.fault or not can_refine:
            return None
        finer = self.new(self.model, plan, self.options)
        finer.given = finer.given._replace(refinements=refinements)
        return finer
