"""The scheduler for one common bound on the rates (uniformisation).

Every row is tried at the same rate, so the attempts in a span of time are Poisson in number and
fall on uniformly chosen rows. That is exact, and needs neither a clock nor a logarithm.
"""

import numpy as np

from cluster.compiling import tight_kernel
from cluster.streams import Stream, next_bits, pick
from flemingviot.particles.abroad import Abroad
from flemingviot.particles.interface import BACKWARD, FORWARD, Dynamics, Method
from flemingviot.particles.methods import act, observe_row, signed


@tight_kernel
def run_uniform(
    model: Dynamics,
    method: Method,
    particles: np.ndarray,
    tally: np.ndarray,
    abroad: Abroad,
    attempts: int,
    stream: Stream,
) -> int:
    """Make `attempts` attempts on a model whose ceilings are level. Returns the real events."""
    paired = method.members() == 2
    rows = len(particles) // method.members()
    rate = method.total_rate(model, particles, 0)
    forward = model.ceiling(particles[0], FORWARD)
    moving = forward + model.ceiling(particles[0], BACKWARD) if paired else forward
    backward_from = np.uint64(forward / rate * 2.0**63)
    swaps_from = np.uint64(moving / rate * 2.0**63)
    events = 0
    for _ in range(attempts):
        bits, stream = next_bits(stream)
        row, bits = pick(bits, rows)
        at = signed(row) * method.members()
        observe_row(model, method, particles, at, tally, rate)
        role = FORWARD
        if paired:
            level = bits >> np.uint64(1)
            bits, stream = next_bits(stream)
            if level >= swaps_from:
                method.propose_swap(model, particles, at, bits)
                continue
            role = int(level >= backward_from)
        first, stream = method.forward_member(model, particles, at, stream)
        place = at + (first ^ role)
        happened, _, stream = act(model, method, particles, abroad, place, role, bits, stream)
        events += happened
    return events
