"""A sampling method on a diffusion: runs on two grids side by side, and their limit."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

from cluster.program import Keyed, Plan, Program, Unit
from cluster.progress import Status
from cluster.rounds import Stop
from flemingviot.continuum.extrapolation import UNCHECKED_SHARE, last_share
from flemingviot.continuum.planning import GridPlan
from flemingviot.continuum.refinement import WIDEST_ERROR
from flemingviot.continuum.report import Approach, with_bins
from flemingviot.methods.method import SamplingMethod
from flemingviot.methods.run import MethodRun, restored_run
from flemingviot.models.diffusion.chain import MOST_CELLS, cells_text
from flemingviot.models.diffusion.description import Diffusion
from flemingviot.runs.execution import Run
from flemingviot.runs.job import TunedJob
from flemingviot.runs.prepared import Prepared, Setup
from flemingviot.runs.result import Result
from flemingviot.runs.verdict import STOPPED_FIRST, UNCHECKED, WIDER_THAN_ASKED, verdict

_MOST_REFINEMENTS = 3
# In standard deviations: somewhat more than the lines allow for a cell of the coarser grid.
_COARSEST = 1.25


def _advance(programs: Sequence[Program], state: Any, order: Any, *rest: Any) -> tuple[Any, ...]:
    state, statistics, *outbox = programs[order[0]].advance(state, order[1], *rest)
    return state, Keyed({order[0]: statistics}), *outbox


class _Jobs:
    """A `Job` whose units are those of each grid's job, behind the number of the grid."""

    def __init__(self, jobs: Sequence[TunedJob]) -> None:
        self._jobs = jobs
        self._units: list[list[Unit]] = [[] for _ in jobs]

    def plan(self) -> Plan:
        plans, both = [job.plan() for job in self._jobs], {}
        # The coarser grid is cheaper and counts for less, so it would take more than its due.
        if plans[-1] and self._jobs[0].progress > self._jobs[-1].progress:
            plans[0] = dict.fromkeys(plans[0])
        for grid, plan in enumerate(plans):
            # A job that is done keeps its units waiting, as the run may be lengthened.
            self._units[grid] = list(plan) or self._units[grid]
            for unit in self._units[grid]:
                both[grid, *unit] = None if plan.get(unit) is None else (grid, plan[unit])
        return both if any(plans) else {}

    def absorb(self, statistics: Keyed) -> None:
        for grid, part in statistics.items():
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
    givens: Sequence[Setup]
    refinements: int = 0


def _on_grid(method: SamplingMethod, grid: int, plan: GridPlan) -> SamplingMethod:
    """With its share of `rtol`. The coarse grid counts for less, and some is left for the rest."""
    share = last_share([plan.coarse, plan.fine])
    rtol = method.budget.rtol * (0.8 / (1 + share) if grid else min(0.4 / share, 2.0))
    return replace(method, budget=replace(method.budget, rtol=rtol))


class TwoGridRun(Run):
    """Two runs of one method, the coarser first."""

    def __init__(self, method: SamplingMethod, given: TwoGrids, prepared: list[Prepared]) -> None:
        self.kind, self.options = method.kind, method.options | {"two_grids": True}
        self.method, self.given, self.model = method, given, Diffusion(**given.keys)
        self.bins, self.time_limit = prepared[-1].measures.histograms, method.budget.time_limit
        methods = (_on_grid(method, grid, given.plan) for grid in range(len(prepared)))
        self.runs = list(map(MethodRun, methods, prepared))
        programs = [run.program for run in self.runs]
        self.program = Program(partial(_advance, programs), method.seed, programs[0].exchange)
        self.job = _Jobs([run.job for run in self.runs])

    @classmethod
    def new(cls, method: SamplingMethod, model: Diffusion, plan: GridPlan, fine: Prepared) -> Self:
        """`fine` is what the method made of the finer grid."""
        binned = with_bins(model, fine.measures.histograms)
        both = [method.prepare(binned.on_grid(plan.coarse, plan.shown).build()), fine]
        keys = model.model_dump(by_alias=True)
        return cls(method, TwoGrids(keys, plan, [one.setup for one in both]), both)

    @classmethod
    def records(cls, options: dict[str, Any]) -> Sequence[type]:
        return *MethodRun.records(options), TwoGrids, GridPlan

    @classmethod
    def restored(cls, given: Any, options: dict[str, Any], changes: dict[str, Any] | None) -> Self:
        return restored_run(
            lambda method, both: cls(method, given, both), given.givens, options, changes
        )

    def check_memory(self) -> None:
        for run in self.runs:
            run.check_memory()

    def _error(self, summary: dict[str, Any], results: Sequence[Result]) -> float:
        """What `rtol` bounds: the rate's error, or else that of a well's weight."""
        if name := summary.get("monitor"):
            found, spread = summary["observables"][name], summary["variances"][name]["mean"] ** 0.5
            return found["se"] / (max(abs(found["mean"]), spread) or 1.0)
        if "decay_rate" in summary:
            return summary["decay_rate_se"] / rate if (rate := summary["decay_rate"]) else 0.0
        plan, (coarse, fine) = self.given.plan, (one.largest_se or math.nan for one in results)
        share = last_share([plan.coarse, plan.fine])
        left = UNCHECKED_SHARE * summary["grid_correction"], plan.remainders[1]
        summary["largest_se"] = math.hypot((1 + share) * fine, share * coarse, *left)
        return summary["largest_se"]

    def result(self, stop: Stop) -> Result:
        plan, results = self.given.plan, [run.result(stop) for run in self.runs]
        grids, budget = [plan.coarse, plan.fine], self.method.budget
        approach = Approach(self.model, results, grids, plan.shown, self.bins, *plan.remainders)
        summary, variables = approach.report()
        summary |= {"order": plan.order, "grid_correction": approach.correction}
        error, reasons = self._error(summary, results), self._reasons(approach)
        summary["warnings"] = [one for one in summary["warnings"] if WIDER_THAN_ASKED not in one]
        if not reasons and error > budget.rtol and not budget.length:
            cause = "of the grid. Give more cells." if stop is Stop.FINISHED else STOPPED_FIRST
            summary["warnings"].append(f"{WIDER_THAN_ASKED} {cause}")
        summary |= verdict(reasons, summary["verdict"] != UNCHECKED)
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
        budget = self.method.budget
        widest = math.inf if budget.length else budget.rtol / UNCHECKED_SHARE
        can_refine = refinements <= _MOST_REFINEMENTS and max(plan.fine) <= MOST_CELLS
        is_coarse = result.grid_correction > min(widest, WIDEST_ERROR)
        if not (is_coarse or self._misses_a_well(result)) or plan.fault or not can_refine:
            return None
        fine = self.method.prepare(self.model.on_grid(plan.fine, plan.shown).build())
        finer = self.new(self.method, self.model, plan, fine)
        finer.given = finer.given._replace(refinements=refinements)
        return finer
