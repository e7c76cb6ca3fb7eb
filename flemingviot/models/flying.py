"""Plain Fleming–Viot where states are not listed.

The killing rate is integrated along every path. All else is read from snapshots of the particles.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cluster.streams import kernel_stream
from flemingviot.models.space import HAZARD, PACE, Space
from flemingviot.models.unlisted import SNAPSHOT_WORDS, Scale, UnlistedModel
from flemingviot.particles.abroad import alone
from flemingviot.particles.flights import new_logbook, run_flights
from flemingviot.particles.rounds import (
    ROUND_ATTEMPTS,
    Covered,
    Flock,
    Order,
    System,
    Tally,
    equal_windows,
)

_RATE_SAMPLE = 64
_SURVEY_ROWS, _SURVEY_ATTEMPTS = 32, 2_000_000
_MOST_OVERHEADS, _FIRST_STEPS = 64, 64


def _fly(
    space: Space, flock: Flock, span: float, work: float, usual: float, stream: np.random.Generator
) -> Iterator[Covered]:
    """Run for the `span`, or for about so much `work`, and pause whenever a snapshot is due.

    A start may be far slower than the `usual` pace. Flights that were timed by it would be so long
    that replaying them at every kill would take hours.
    """
    particles, left = flock.particles, span
    rows, logbook, cost = len(particles), new_logbook(particles), space.step_cost
    while work > 0 and (left > 1e-9 * span or span == math.inf):
        some = particles[:: max(1, rows // _RATE_SAMPLE)]
        rates, overhead = space.rates(some).mean(axis=0), space.flight_overhead(some)
        rates[PACE] = min(max(rates[PACE], usual / 4), _MOST_OVERHEADS * rates[PACE])
        # Each flight has its overhead, and each kill replays half a flight.
        balanced = math.sqrt(2 * overhead * rates[PACE] / max(rates[HAZARD], 1e-9 * rates[PACE]))
        steps = min(balanced, _MOST_OVERHEADS * overhead)
        steps = min(steps, max(overhead, ROUND_ATTEMPTS / cost / rows))
        stretch = max(steps, space.snapshot_steps / cost / rows) / rates[PACE]
        stretch = left if left < 1.5 * stretch else stretch
        window, windows = equal_windows(stretch, steps / rates[PACE])
        events, done, fault = space.call(
            run_flights, *flock, logbook, window, windows, ROUND_ATTEMPTS, kernel_stream(stream)
        )
        if fault >= 0:
            space.refuse(particles[fault])
        attempts = int(
            cost * (max(events, rows * rates[PACE] * window * done) + rows * done * overhead)
        )
        left, work = left - window * done, work - attempts
        yield Covered(window * done, events, attempts)


def _risen_pace(space: Space, particles: np.ndarray) -> float:
    """Where it stops rising, or has got to in a short run. Each stage is twice as long."""
    flock, stream = Flock(particles.copy(), np.zeros(1), alone()), np.random.default_rng(0)
    pace, steps = float(space.paces(particles).mean()), _FIRST_STEPS
    while steps * len(particles) * space.step_cost < _SURVEY_ATTEMPTS:
        for _ in _fly(space, flock, steps / pace, _SURVEY_ATTEMPTS, pace, stream):
            pass
        earlier, pace, steps = pace, float(space.paces(flock.particles).mean()), 2 * steps
        if pace < 1.1 * earlier:
            break
    return pace


def survey(space: Space, stream: np.random.Generator) -> np.ndarray:
    """The states that a short run visits."""
    particles = np.concatenate([space.starts(_SURVEY_ROWS // 4, k, stream) for k in range(4)])
    work = max(_SURVEY_ATTEMPTS, 20 * _SURVEY_ROWS * space.flight_overhead(particles))
    flock, pace = Flock(particles, np.zeros(1), alone()), _risen_pace(space, particles[::4])
    visited = [particles.copy() for _ in _fly(space, flock, math.inf, work, pace, stream)]
    return np.concatenate(visited[len(visited) // 4 :])


def scale_of(space: Space, rows: np.ndarray) -> Scale:
    """Of the states that a short run visited."""
    is_growing = any(well.runs_off for well in space.wells or ())
    pace = float(space.paces(rows).mean())
    return Scale(pace, space.flight_overhead(rows), space.step_cost, is_growing)


@dataclass(frozen=True)
class UnlistedSystem(System):
    """Single particles, on the scheduler of free flights."""

    model: UnlistedModel

    def start(self, order: Order, stream: np.random.Generator) -> np.ndarray:
        return self.model.space.starts(order.rows, order.replica, stream)

    def new_tally(self) -> np.ndarray:
        return np.zeros(self.model.tally_size)

    def simulate(self, flock: Flock, span: float, stream: np.random.Generator) -> Covered:
        particles, parts, snapshots, weights = flock.particles, [], [], []
        stride = min(math.ceil(particles.size / SNAPSHOT_WORDS), len(particles))
        space, pace = self.model.space, self.model.scale.pace
        for part in _fly(space, flock, span, ROUND_ATTEMPTS // 2, pace, stream):
            parts.append(part)
            snapshots.append(particles[stream.integers(stride) :: stride].copy())
            count = len(snapshots[-1])
            weights.append(np.full(count, part.time * len(particles) / count))
        flock.occupation[:] += self.model.snapshot(*map(np.concatenate, (snapshots, weights)))
        return Covered(*map(sum, zip(*parts, strict=True)))

    def tally(self, flock: Flock, covered: Covered, stream: np.random.Generator) -> Tally:
        samples = self.model.samples(flock.particles, None, stream)
        return super().tally(flock, covered, stream)._replace(samples=samples)
