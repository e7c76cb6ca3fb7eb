"""Run a particle method on a problem, and turn what it found into summary entries and arrays."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from cluster import limits
from cluster.errors import require
from cluster.rounds import Stop
from cluster.store import Variable
from flemingviot.matrices.chain import KilledChain
from flemingviot.models.ranges import Cells
from flemingviot.models.wells import Well
from flemingviot.particles.hops import Grid
from flemingviot.particles.shards import Inbox, Pace
from flemingviot.quasistationary.assessment import Assessment, Level
from flemingviot.quasistationary.effort import DEFAULT_SECONDS, Effort
from flemingviot.quasistationary.estimate import Estimate
from flemingviot.quasistationary.problem import Given, Problem
from flemingviot.quasistationary.record import MOST_BLOCKS, Record
from flemingviot.quasistationary.report import Findings, qsd_result
from flemingviot.quasistationary.result import QsdResult
from flemingviot.quasistationary.systems import rounds_of
from flemingviot.quasistationary.tuning import ParticleJob
from flemingviot.quasistationary.weighing import weigh_wells
from flemingviot.result import CONVERGED, NOT_CONVERGED, UNCHECKED, WIDER_THAN_ASKED
from flemingviot.stratified.coarse import Flows, Solution
from flemingviot.stratified.ensemble import Crowd, Ensemble
from flemingviot.stratified.rare_jumps import RareJump
from flemingviot.stratified.strata import Strata
from flemingviot.stratified.system import Parcel, Replica


class ParticleRun:
    """A `flemingviot.runs.Run` of the method, seed, swap rate and effort in its `options`."""

    kind: ClassVar = "qsd"
    records: ClassVar[Sequence[type]] = (
        *(Given, KilledChain, Cells, Level, Record, Pace, Estimate, Assessment, Inbox),
        *(Strata, Grid, Replica, Ensemble, Crowd, Flows, Solution, Parcel, RareJump, Well),
    )

    def __init__(self, given: Problem | Given | KilledChain, options: dict[str, Any]) -> None:
        self.problem = given if isinstance(given, Problem) else Problem.of(given)
        self.given, self.options, effort = self.problem.given, options, Effort(**options["effort"])
        model, self.program, self.swap_rate = rounds_of(self.problem, options)
        self.job = ParticleJob(model, effort, self.swap_rate or 0.0)
        self.time_limit, self.wells = effort.time_limit, self.given.wells

    @classmethod
    def resumed(
        cls, given: Given | KilledChain, options: dict[str, Any], changes: dict[str, Any]
    ) -> "ParticleRun":
        changes = dict(changes)
        problem = Problem.resumed(given, changes.pop("model", None))
        require(
            changes.keys() <= {"rtol", "seconds", "time"},
            "A qsd run is lengthened by --rtol, --seconds or --time. Drop the other options.",
        )
        before = options["effort"]
        effort = before | ({"time": None} if "rtol" in changes else {}) | changes
        run = cls(problem, options | {"effort": effort | {"seconds": before["seconds"]}})
        if run.wells is None and run.given.chain is None and problem.measures:
            run.wells = problem.measures.space.find_wells()  # The store is from before that search.
        # A brief first stretch should not make every later one as brief.
        usual = run.time_limit and max(run.time_limit, DEFAULT_SECONDS)
        run.time_limit = Effort(**effort).seconds if "seconds" in changes else usual
        return run

    def check_memory(self) -> None:
        """Refuse a run that this machine could not hold."""
        job = self.job
        levels = [level for level in (job.main, job.check) if level is not None]
        tallies = 8 * MOST_BLOCKS * job.model.tally_size
        needed = job.replicas * sum(job.model.row_bytes * level.rows + tallies for level in levels)
        present = limits.memory()
        require(
            needed <= present,
            f"{job.replicas} replicas of {job.main.rows:,} particles need {needed / 1e9:.1f} GB, "
            f"and this process may use {present / 1e9:.1f} GB. Lower --particles or --replicas.",
        )

    def result(self, stop: Stop) -> QsdResult:
        problem, job, effort, options = self.problem, self.job, self.job.effort, self.options
        summary: dict[str, Any] = {
            "verdict": NOT_CONVERGED,
            "reasons": ["The run stopped before it had an estimate. Let it run for longer."],
            "warnings": [],
            "interrupted": stop is Stop.INTERRUPTED,
            "decay_rate": math.nan,
            "decay_rate_se": math.nan,
            "events": job.events,
            "particles": job.main.rows,
            "replicas": job.replicas,
            "shards": effort.shards,
        }
        if self.swap_rate is not None:
            summary["swap_rate"] = self.swap_rate
        best = job.best_estimate()
        if best is None:
            weigh_wells(self.wells, problem, job, summary)
            return qsd_result(problem, Findings.unknown(problem, summary), options)

        found, shift = best.found, job.model.shift
        summary |= {
            "verdict": NOT_CONVERGED if found.reasons else CONVERGED if effort.check else UNCHECKED,
            "reasons": found.reasons,
            "decay_rate": found.rate + shift,
            "decay_rate_se": found.error,
            "particles": best.rows,
            "model_time": best.clock,
            "burn_in": best.burn_in,
            "bias": found.bias,
            "rhat_max": found.rhat,
            "ess_min": found.ess,
        }
        if stop is Stop.OUT_OF_TIME and found.reasons and effort.time is not None:
            summary["reasons"] = [
                f"The run reached a model time of {best.clock:.3g}, of the {effort.time:.3g} that "
                "was asked for. Give it more --seconds, or less --time."
            ]
        if stop is not Stop.FINISHED and not found.reasons:
            if effort.time is not None:
                summary["warnings"].append("The run stopped before it reached --time.")
            elif found.error > effort.rtol * abs(found.rate + shift):
                summary["warnings"].append(
                    f"The error is {WIDER_THAN_ASKED} for, because the run stopped first. Give "
                    "more --seconds, or resume its store."
                )
        weigh_wells(self.wells, problem, job, summary)
        history = {
            "time": Variable(("time",), best.times),
            "batch_decay_rate": Variable(("replica", "time"), best.rates + shift),
        }
        samples = [rows for _, rows in sorted(job.samples.items())]
        findings = Findings(summary, best.laws, best.errors, history, samples)
        return qsd_result(problem, findings, options)
