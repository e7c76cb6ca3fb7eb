"""Any reversible `Process` as a landscape. A walker is the number of a slot that holds a state.

A step proposes a uniform channel, and finds the one that undoes it, so proposals are symmetric.
The energy is summed along the path: U(z) − U(x) = log Q(z, x) − log Q(x, z). Where several
channels make one jump, each proposes it only with its share of their rate.
"""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cluster.compiling import fingerprint, tight_kernel
from cluster.streams import Stream, pick, uniform
from flemingviot.models.pairs import members
from flemingviot.models.pairs.members import RETURN, _channel, _rate_between
from flemingviot.particles.interface import Process
from mcmc.tempering import sweeps
from mcmc.tempering.sweeps import Climbers, Ladder, sweep

SPARE, OBSERVED, FAULT, TWINS_SEEN = range(4)
"""`Pool.notes`: the free slot, the draws so far, and two flags."""
FROM, TO = RETURN - 2, RETURN - 1
"""The rows of `Pool.states` that hold the ends of a faulty jump. Those after them are scratch."""


class Pool(NamedTuple):
    """`states`, `by_channel` and `twins` are as in `pairs.members.Slots`."""

    states: np.ndarray
    by_channel: np.ndarray
    twins: np.ndarray
    energies: np.ndarray
    menu: np.ndarray
    """The channels from which proposals are drawn."""
    notes: np.ndarray
    draws: np.ndarray
    weights: np.ndarray


class Jumps(NamedTuple):
    """A `Landscape`."""

    process: Process
    pool: Pool

    def energy(self, walker: int) -> float:
        return self.pool.energies[np.uint64(walker)]

    def propose(self, walker: int, bits: np.uint64) -> tuple[int, np.uint64]:
        process, pool = self
        place, bits = pick(bits, len(pool.menu))
        number, spare = pool.menu[place], pool.notes[SPARE]
        pool.energies[spare] = math.inf
        there = _channel(process, pool.states[walker], number, pool.states[spare])
        if there == 0:
            return spare, bits
        if pool.twins[0]:
            own, there = there, _rate_between(process, pool, walker, spare, number)
            pool.notes[TWINS_SEEN] |= own != there
            level = uniform(bits) * there / own
            if level >= 1:
                return spare, bits
            bits = np.uint64(level * 2.0**64)
        back = _rate_between(process, pool, spare, walker, number)
        if 0 < there < math.inf and 0 < back < math.inf:
            pool.energies[spare] = pool.energies[walker] + math.log(back) - math.log(there)
        else:
            pool.notes[FAULT] = 1
            process.copy_row(pool.states[walker], pool.states[FROM])
            process.copy_row(pool.states[spare], pool.states[TO])
        return spare, bits

    def discard(self, walker: int) -> None:
        self.pool.notes[SPARE] = walker

    def observe(self, walker: int, weight: float) -> None:
        process, pool = self
        process.copy_row(pool.states[walker], pool.draws[pool.notes[OBSERVED]])
        pool.weights[pool.notes[OBSERVED]] = weight
        pool.notes[OBSERVED] += 1


def _run_jumps(
    process: Any, pool: Pool, ladder: Ladder, climbers: Climbers, count: int, stream: Stream
) -> tuple[int, int, float]:
    return sweep(Jumps(process, pool), ladder, climbers, count, stream)


# It holds the code of two other folders, of which its cache would otherwise know nothing.
for _module in sweeps, members:
    _run_jumps.__qualname__ += "_" + fingerprint(Path(str(_module.__file__)).parent)
run_jumps = tight_kernel(_run_jumps)
