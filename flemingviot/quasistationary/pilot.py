"""`auto`'s choice between `plain` and `stratified`, from a short run of `plain`."""

import dataclasses
import math
from typing import Any

from cluster.program import Unit
from cluster.resources import Resources
from cluster.rounds import Stop, drive
from flemingviot.quasistationary.assessment import assess, look_for_blind_spots
from flemingviot.quasistationary.effort import Effort
from flemingviot.quasistationary.preparation import MOST_BINNED_WORDS
from flemingviot.quasistationary.problem import Problem
from flemingviot.quasistationary.systems import rounds_of
from flemingviot.quasistationary.tuning import ParticleJob

_STUCK_RHAT = 1.5
# Events times the squared relative error: above this, 1% would take over 1e9 events.
_DEAREST = 1e5
# Short flights of states that cost this many steps or words to copy would get nowhere.
_MOST_OVERHEAD, _MOST_WORDS, _MOST_EVENTS = 1000, 1024, 6e7


class _Pilot(ParticleJob):
    """It ends as soon as it has enough batches to be judged, or has worked too long for them."""

    def plan(self) -> dict[Unit, Any]:
        return {} if self.main.record.ends_block or self.events > _MOST_EVENTS else super().plan()


def why_stratify(problem: Problem, options: dict[str, Any], resources: Resources) -> str | None:
    """What `plain` would founder on, or None. Its work is fixed, so the seed fixes the answer."""
    model, program, _ = rounds_of(problem, options | {"effort": {"shards": 1}})
    scale = getattr(model, "scale", None)
    if scale is not None and problem.measures is not None:
        space = problem.measures.space
        is_wide = space.width > min(_MOST_WORDS, MOST_BINNED_WORDS[space.coordinates])
        if scale.overhead > _MOST_OVERHEAD or scale.is_growing or is_wide:
            return None
    job = _Pilot(model, Effort(particles=max(16, model.first_rows // 8), replicas=4, check=False))
    here = dataclasses.replace(resources, ray=None, progress=False)
    if drive(job, program, here) is Stop.INTERRUPTED:
        raise KeyboardInterrupt
    found = assess(model, job.main, None)
    if math.isnan(found.error) or found.error**2 * job.events > _DEAREST * found.rate**2:
        return "exits are rare"
    look_for_blind_spots(model, job.main, passed := dataclasses.replace(found, reasons=[]))
    if found.rhat > _STUCK_RHAT or passed.reasons:
        return "particles stay where they start"
    return None
