"""The last check of a particle run: it must have weighed every well that was found before it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flemingviot.models.wells import Weighing, Well, contenders, weights_in
from flemingviot.quasistationary.assessment import pooled_tally
from flemingviot.quasistationary.problem import Problem
from flemingviot.quasistationary.tuning import ParticleJob
from flemingviot.result import NOT_CONVERGED


def weigh_wells(
    wells: Sequence[Well] | None, problem: Problem, job: ParticleJob, summary: dict[str, Any]
) -> None:
    """Amend the verdict, the reasons and the warnings of the `summary`."""
    if not wells or problem.measures is None:
        return
    passed, started = summary["verdict"] != NOT_CONVERGED, problem.given.wells is not None
    levels = [level for level in (job.main, job.check) if level and level.record.kept_blocks()]
    shares = np.zeros(len(wells))
    if passed and started and levels:
        shares = job.model.summarise(pooled_tally(levels[0].record))[-len(wells) :]
    elif passed and job.samples:
        rows = np.concatenate(list(job.samples.values()))
        shares = weights_in(wells, rows, np.ones(len(rows)))
    found = Weighing(wells, shares, summary["decay_rate"], problem.measures.space.state_name)
    # Stuck replicas disagree only if each well is the own well of one.
    dispersed = job.replicas >= len(contenders(wells))
    by_rebirth = started and problem.given.strata is None
    if reasons := found.reasons(passed and dispersed, by_rebirth):
        summary |= {"verdict": NOT_CONVERGED, "reasons": [*reasons, *summary["reasons"]]}
    else:
        summary["warnings"] += found.notes()
