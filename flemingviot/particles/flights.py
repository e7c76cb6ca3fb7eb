"""The scheduler for single particles with any rates: free flights between rebirths.

Particles meet only when one is killed. So within a window of time each flies alone, by Gillespie's
method, until the window ends or it is killed. Kills are then settled in order of time. The donor
has already flown past that moment, so its flight is replayed from the same random numbers.
"""

import math
from typing import NamedTuple

import numpy as np

from cluster.compiling import inline, tight_kernel
from cluster.streams import Stream, next_bits, pick, substream
from cluster.variates import exponential
from flemingviot.particles.abroad import Abroad, goes_abroad
from flemingviot.particles.interface import IDLE, KILLED, Process, Walker
from flemingviot.particles.methods import other_row, signed

LONGEST_FLIGHT = 1 << 28


class Logbook(NamedTuple):
    """Where, when and under which name each particle's flight began; and a heap of the kills."""

    origins: np.ndarray
    departures: np.ndarray
    names: np.ndarray
    kill_times: np.ndarray
    killed: np.ndarray


def new_logbook(particles: np.ndarray) -> Logbook:
    """Scratch space for these particles."""
    entries = (np.empty(len(particles), kind) for kind in ("f8", "i8", "f8", "i4"))
    return Logbook(np.empty_like(particles), *entries)


@inline
def _fly(
    process: Process,
    origin: np.ndarray,
    clock: float,
    until: float,
    tally: np.ndarray,
    weight: float,
    stream: Stream,
) -> tuple[Walker, float, int]:
    """Returns the last state; the time of the kill, `until`, or NaN at a fault; and the events."""
    walker, events = process.enter(origin), 0
    for _ in range(LONGEST_FLIGHT):
        wait, stream = exponential(stream)
        pace = process.pace(walker)
        wait /= pace
        if not clock + wait < until:
            process.dwell(tally, walker, weight * (until - clock))
            return walker, until if pace > 0 else math.nan, events
        if not wait > 0:
            break
        process.dwell(tally, walker, weight * wait)
        clock += wait
        walker, outcome, stream = process.step(walker, stream)
        events += outcome != IDLE
        if outcome == KILLED:
            return walker, clock, events
    return walker, math.nan, events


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
    process: Process,
    particles: np.ndarray,
    tally: np.ndarray,
    abroad: Abroad,
    log: Logbook,
    window: float,
    windows: int,
    most_events: int,
    stream: Stream,
) -> tuple[int, int, int]:
    """Run whole windows until there are `windows` or `most_events`.

    Returns the events, the windows, and the particle that met a fault of the model or else −1.
    """
    (count, width), events, flights, root = particles.shape, 0, 0, stream
    for done in range(windows):
        if events >= most_events:
            return events, done, -1
        launched = kills = 0
        while launched < count or kills:
            if launched < count:
                index, clock = launched, 0.0
                process.copy_row(particles[index], log.origins[index])
                launched += 1
            else:
                index, clock = signed(log.killed[0]), log.kill_times[0]
                _drop_earliest(log, kills)
                kills -= 1
                remote, stream = goes_abroad(abroad, stream)
                bits, stream = next_bits(stream)
                if remote:
                    at = width * signed(pick(bits, len(abroad.pool) // width)[0])
                    process.copy_row(abroad.pool[at : at + width], log.origins[index])
                else:
                    donor = other_row(count, index, bits)
                    start, replay = log.departures[donor], substream(root, log.names[donor])
                    twin = _fly(process, log.origins[donor], start, clock, tally, 0.0, replay)[0]
                    process.leave(twin, log.origins[index])
            flights += 1
            log.departures[index], log.names[index] = clock, flights
            walker, clock, flown = _fly(
                process, log.origins[index], clock, window, tally, 1.0, substream(root, flights)
            )
            events += flown
            if clock < window:
                _push(log, kills, clock, index)
                kills += 1
                continue
            process.leave(walker, particles[index])
            if clock != window:
                return events, done, index
    return events, windows, -1


@tight_kernel
def measure_rates(process: Process, rows: np.ndarray, found: np.ndarray) -> None:
    """Write each row's pace, hazard and two progress coordinates to `found`."""
    for k in range(len(rows)):
        walker = process.enter(rows[k])
        found[k, 0], found[k, 1] = process.pace(walker), process.hazard(walker)
        found[k, 2], found[k, 3] = process.position(walker)
