"""Run a particle method on a chain, and turn what it found into summary entries and arrays."""

import math
import os
from typing import Any

import numpy as np

from cluster.errors import require
from cluster.resources import Resources
from cluster.rounds import Stop, drive
from cluster.store import Variable
from flemingviot.matrices.chain import KilledChain
from flemingviot.matrices.model import MatrixModel
from flemingviot.particles.interface import Method
from flemingviot.particles.methods import InfiniteSwap, Plain, Swap
from flemingviot.particles.system import System
from flemingviot.quasistationary.effort import Effort
from flemingviot.quasistationary.record import MOST_BLOCKS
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


def _check_memory(job: ParticleJob) -> None:
    if "SC_PHYS_PAGES" not in getattr(os, "sysconf_names", ()):
        return
    levels = [level for level in (job.main, job.check) if level is not None]
    tallies = 8 * MOST_BLOCKS * job.model.chain.size
    needed = job.replicas * sum(4 * job.model.members * level.rows + tallies for level in levels)
    present = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    require(
        needed <= present,
        f"{job.replicas} replicas of {job.main.rows:,} particles need {needed / 1e9:.0f} GB, and "
        f"this machine has {present / 1e9:.0f} GB. Lower --particles or --replicas.",
    )


def run_particles(
    chain: KilledChain, effort: Effort, resources: Resources, options: dict[str, Any]
) -> QsdResult:
    """Run the `options`' method, with their seed and swap rate."""
    system = particle_system(chain, options["method"], options["swap_rate"])
    assert isinstance(system.model, MatrixModel)
    job = ParticleJob(system.model, system.method, effort)
    _check_memory(job)
    stop = drive(job, system.advance, options["seed"], resources, effort.time_limit)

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
    }
    if isinstance(system.method, Swap):
        summary["swap_rate"] = system.method.swap_rate
    best = job.best_estimate()
    if best is None:
        unknown = np.full((1, chain.size), np.nan)
        return qsd_result(chain, summary, unknown, unknown, {}, options)

    found, shift = best.found, system.model.shift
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
    if stop is not Stop.FINISHED and not found.reasons:
        if effort.time is not None:
            summary["warnings"].append("The run stopped before it reached --time.")
        elif found.error > effort.rtol * abs(found.rate + shift):
            summary["warnings"].append(
                f"The error is wider than the {100 * effort.rtol:g}% that was asked for, because "
                "the run stopped first. Give it more --seconds."
            )
    history = {
        "time": Variable(("time",), best.times),
        "batch_decay_rate": Variable(("replica", "time"), best.rates + shift),
    }
    return qsd_result(chain, summary, best.laws, best.errors, history, options)
