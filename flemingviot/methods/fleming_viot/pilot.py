"""A short run of `plain`, from which `auto` learns whether it would founder."""

import math
from dataclasses import replace

from cluster.program import Plan, Program
from cluster.resources import Resources
from cluster.rounds import Stop, drive
from flemingviot.methods.fleming_viot.method import Plain
from flemingviot.methods.fleming_viot.sampled import Scale
from flemingviot.methods.particles.assessment import assess, look_for_blind_spots
from flemingviot.methods.particles.job import ParticleJob
from flemingviot.runs.options import Effort
from flemingviot.runs.prepared import Prepared
from flemingviot.runs.verdict import STUCK_RHAT

# Events times the squared relative error: above this, 1% would take over 1e9 events.
_DEAREST = 1e5
# Short segments of states that cost this many steps or words to copy would get nowhere.
_MOST_OVERHEAD, _MOST_WORDS, _MOST_EVENTS = 1000, 1024, 6e7
# A propagator that is slower than this is judged by its survey alone.
_SLOW_STEP = 100
_RARE = "exits are rare"


class _Pilot(ParticleJob):
    """It ends as soon as it has enough batches to be judged, or has worked too long for them."""

    def orders(self) -> Plan:
        is_over = self.main.history.ends_block or self.events > _MOST_EVENTS
        return {} if is_over else super().orders()


def why_stratify(plain: Plain, prepared: Prepared, resources: Resources) -> str | None:
    """What `plain` would founder on, or None. Its work is fixed, so the seed fixes the answer."""
    system, model = plain.system(prepared), prepared.model
    if prepared.layout is not None:
        scale = Scale(*prepared.layout)
        is_wide = model.width > _MOST_WORDS
        if scale.overhead > _MOST_OVERHEAD or scale.is_growing or is_wide:
            return None
        if scale.segment_steps and scale.step_cost > _SLOW_STEP:
            return None if scale.exits or not model.can_be_killed else _RARE
    effort = Effort(particles=max(16, system.first_rows // 8), replicas=4, check=False)
    job, here = _Pilot(system, prepared, effort), replace(resources, ray=None, progress=False)
    if drive(job, Program(system.advance, plain.seed), here) is Stop.INTERRUPTED:
        raise KeyboardInterrupt
    found = assess(system, job.main, None)
    if math.isnan(found.error) or found.error**2 * job.events > _DEAREST * found.rate**2:
        return _RARE
    look_for_blind_spots(system, job.main, passed := replace(found, reasons=[]))
    if found.rhat > STUCK_RHAT or passed.reasons:
        return "particles stay where they start"
    return None
