"""Run a particle method on a chain, and turn what it found into summary entries and arrays."""

import math
import os
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from cluster.errors import require
from cluster.program import Program
from cluster.rounds import Stop
from cluster.store import Variable
from flemingviot.matrices.chain import KilledChain
from flemingviot.matrices.model import MatrixModel
from flemingviot.particles.interface import Method
from flemingviot.particles.methods import InfiniteSwap, Plain, Swap
from flemingviot.particles.shards import Inbox, Pace, Shard, exchange
from flemingviot.particles.system import System
from flemingviot.quasistationary.assessment import Assessment, Level
from flemingviot.quasistationary.effort import DEFAULT_SECONDS, Effort
from flemingviot.quasistationary.estimate import Estimate
from flemingviot.quasistationary.record import MOST_BLOCKS, Record
from flemingviot.quasistationary.result import QsdResult, qsd_result
from flemingviot.quasistationary.tuning import ParticleJob
from flemingviot.result import CONVERGED, NOT_CONVERGED, UNCHECKED


def particle_system(chain: KilledChain, name: str, swap_rate: float | None = None) -> System:
    """The chain under the method of this name."""
    model = MatrixModel(chain, paired=name != "plain")
    method: Method = Plain() if name == "plain" else InfiniteSwap()
    if name == "swap":
        method = Swap(float(np.median(model.totals[0]) / 4 if swap_rate is None else swap_rate))
    return System(model, method)


class ParticleRun:
    """A `flemingviot.runs.Run` of the method, seed, swap rate and effort in its `options`."""

    kind: ClassVar = "qsd"
    records: ClassVar[Sequence[type]] = (
        KilledChain,
        Level,
        Record,
        Pace,
        Estimate,
        Assessment,
        Inbox,
    )

    def __init__(self, given: KilledChain, options: dict[str, Any]) -> None:
        self.given, self.options, effort = given, options, Effort(**options["effort"])
        self.system = system = particle_system(given, options["method"], options["swap_rate"])
        assert isinstance(system.model, MatrixModel)
        self.job, self.time_limit = (
            ParticleJob(system.model, system.method, effort),
            effort.time_limit,
        )
        self.program = Program(system.advance, options["seed"])
        if effort.shards > 1:
            self.program = Program(Shard(system).advance, options["seed"], exchange)

    @classmethod
    def resumed(
        cls, given: KilledChain, options: dict[str, Any], changes: dict[str, Any]
    ) -> "ParticleRun":
        require(
            changes.keys() <= {"rtol", "seconds", "time"},
            "A qsd run is lengthened by --rtol, --seconds or --time. Drop the other options.",
        )
        before = options["effort"]
        effort = before | ({"time": None} if "rtol" in changes else {}) | changes
        run = cls(given, options | {"effort": effort | {"seconds": before["seconds"]}})
        # A brief first stretch should not make every later one as brief.
        usual = run.time_limit and max(run.time_limit, DEFAULT_SECONDS)
        run.time_limit = Effort(**effort).seconds if "seconds" in changes else usual
        return run

    def check_memory(self) -> None:
        """Refuse a run that this machine could not hold."""
        if "SC_PHYS_PAGES" not in getattr(os, "sysconf_names", ()):
            return
        job = self.job
        levels = [level for level in (job.main, job.check) if level is not None]
        tallies = 8 * MOST_BLOCKS * job.model.chain.size
        needed = job.replicas * sum(
            4 * job.model.members * level.rows + tallies for level in levels
        )
        present = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        require(
            needed <= present,
            f"{job.replicas} replicas of {job.main.rows:,} particles need {needed / 1e9:.0f} GB, "
            f"and this machine has {present / 1e9:.0f} GB. Lower --particles or --replicas.",
        )

    def result(self, stop: Stop) -> QsdResult:
        chain, job, effort, options = self.given, self.job, self.job.effort, self.options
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
        if isinstance(self.system.method, Swap):
            summary["swap_rate"] = self.system.method.swap_rate
        best = job.best_estimate()
        if best is None:
            unknown = np.full((1, chain.size), np.nan)
            return qsd_result(chain, summary, unknown, unknown, {}, options)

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
                    f"The error is wider than the {100 * effort.rtol:g}% that was asked for, "
                    "because the run stopped first. Resume it, or give more --seconds."
                )
        history = {
            "time": Variable(("time",), best.times),
            "batch_decay_rate": Variable(("replica", "time"), best.rates + shift),
        }
        return qsd_result(chain, summary, best.laws, best.errors, history, options)
