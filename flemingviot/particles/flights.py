"""The scheduler for single particles with stiff rates: free flights between rebirths.

Particles meet only when one is killed. So within a window of time each flies alone, by Gillespie's
method, until the window ends or it is killed. Kills are then settled in order of time. The donor
has already flown past that moment, so its flight is replayed from the same random numbers.
"""

from typing import NamedTuple

import numpy as np

from cluster.compiling import inline, tight_kernel
from cluster.streams import Stream, next_bits, substream
from cluster.variates import exponential
from flemingviot.particles.abroad import Abroad, goes_abroad
from flemingviot.particles.interface import FORWARD, Dynamics, Method
from flemingviot.particles.methods import other_row, pool_donor, signed


class Logbook(NamedTuple):
    """Where, when and under which name each particle's flight began; and a heap of the kills."""

    origins: np.ndarray
    departures: np.ndarray
    names: np.ndarray
    kill_times: np.ndarray
    killed: np.ndarray


def new_logbook(count: int) -> Logbook:
    """Scratch space for this many particles."""
    return Logbook(*(np.empty(count, kind) for kind in ("i4", "f8", "i8", "f8", "i4")))


@inline
def _fly(
    model: Dynamics,
    particle: int,
    clock: float,
    until: float,
    tally: np.ndarray,
    weight: float,
    stream: Stream,
) -> tuple[int, float, int]:
    """Returns the last state, the time of the kill or else `until`, and the events."""
    events = 0
    while True:
        wait, stream = exponential(stream)
        wait /= model.ceiling(particle, FORWARD)
        if not clock + wait < until:
            model.observe(tally, particle, weight * (until - clock))
            return particle, until, events
        model.observe(tally, particle, weight * wait)
        clock += wait
        bits, stream = next_bits(stream)
        outcome, happened = model.attempt(particle, FORWARD, bits)
        events += happened
        if outcome < 0:
            return particle, clock, events
        particle = outcome


@inline
def _push(log: Logbook, size: int, time: float, index: int) -> None:
    hole = size
    while hole and log.kill_times[(hole - 1) // 2] > time:
        parent = (hole - 1) // 2
        log.kill_times[hole], log.killed[hole] = log.kill_times[parent], log.killed[parent]
        hole = parent
    log.kill_times[hole], log.killed[hole] = time, index


@inline
def _drop_earliest(log: Logbook, size: int) -> None:
    """Sink the hole at the root to a leaf, then let the last entry rise from there."""
    last, hole = size - 1, 0
    while 2 * hole + 1 < last:
        child = 2 * hole + 1
        child += log.kill_times[child + 1] < log.kill_times[child]
        if child == last:
            break
        log.kill_times[hole], log.killed[hole] = log.kill_times[child], log.killed[child]
        hole = child
    _push(log, hole, log.kill_times[last], log.killed[last])


@tight_kernel
def run_flights(
    model: Dynamics,
    method: Method,
    particles: np.ndarray,
    tally: np.ndarray,
    abroad: Abroad,
    log: Logbook,
    window: float,
    windows: int,
    most_events: int,
    stream: Stream,
) -> tuple[int, int]:
    """Run whole windows until there are `windows` or `most_events`. Returns events and windows."""
    count, events, flights, root = len(particles), 0, 0, stream
    for done in range(windows):
        if events >= most_events:
            return events, done
        launched = kills = 0
        while launched < count or kills:
            if launched < count:
                index, clock, origin = launched, 0.0, particles[launched]
                launched += 1
            else:
                index, clock = signed(log.killed[0]), log.kill_times[0]
                _drop_earliest(log, kills)
                kills -= 1
                remote, stream = goes_abroad(abroad, stream)
                if remote:
                    origin, stream = pool_donor(model, method, abroad.pool, FORWARD, stream)
                else:
                    bits, stream = next_bits(stream)
                    donor = other_row(count, index, bits)
                    start, replay = log.departures[donor], substream(root, log.names[donor])
                    origin = _fly(model, log.origins[donor], start, clock, tally, 0.0, replay)[0]
            flights += 1
            log.origins[index], log.departures[index], log.names[index] = origin, clock, flights
            particles[index], clock, flown = _fly(
                model, origin, clock, window, tally, 1.0, substream(root, flights)
            )
            events += flown
            if clock < window:
                _push(log, kills, clock, index)
                kills += 1
    return events, windows
