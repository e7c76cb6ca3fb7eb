"""Plain Fleming–Viot where states are not listed.

The killing rate is integrated along every path. All else is read from snapshots of the particles.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cluster.streams import kernel_stream
from flemingviot.models.measures import Measures
from flemingviot.models.space import HAZARD, PACE, Space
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

KILLING, MASS, MEASURES = 0, 1, slice(2, None)
"""The parts of a tally."""

_SNAPSHOT_ATTEMPTS = 150_000
SNAPSHOT_WORDS = 1 << 20
_RATE_SAMPLE, _SAMPLES = 64, 128
_SURVEY_ROWS, _SURVEY_ATTEMPTS = 32, 2_000_000


class Scale(NamedTuple):
    """A typical state's pace, and its `Space.flight_overhead`."""

    pace: float
    overhead: float
    step_cost: float = 1.0
    is_growing: bool = False
    """Whether the pace kept rising through a short run."""


class UnlistedModel:
    """The `Subject` of a model whose tallies hold `Measures`."""

    members, shift, shortest_batch, resolution = 1, 0.0, 0.0, 0.0
    alternative = "use --method stratified"

    def __init__(self, measures: Measures, scale: Scale) -> None:
        self.measures, self.space, self.scale = measures, measures.space, scale
        self.level_rate, self.tally_size = (
            self.members * scale.pace * scale.step_cost,
            2 + measures.size,
        )
        self.row_bytes = 4 * self.members * self.space.width
        if scale.is_growing:
            self.alternative = (
                "check that the counts stay bounded: they grew all through a short trial, and a "
                "population that grows for ever has no quasi-stationary distribution"
            )
        # Large states are slow to settle, and each particle is itself an average over many parts.
        self.first_rows = 256 if scale.overhead < 100 else 64 if scale.overhead < 2000 else 16

    def snapshot(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The tally of these weighted states, without their killing."""
        return np.concatenate([[0.0, weights.sum()], self.measures.sums(rows, weights)])

    def samples(
        self, rows: np.ndarray, weights: np.ndarray | None, stream: np.random.Generator
    ) -> np.ndarray:
        """A few of these states, drawn by their weights if they have any."""
        count = min(max(SNAPSHOT_WORDS // len(self.space.components), 1), _SAMPLES)
        if weights is None:
            return rows[:count].copy()  # Equal particles are in no order.
        return rows[stream.choice(len(rows), count, p=weights / weights.sum())]

    def mass(self, tally: np.ndarray) -> float:
        return float(tally[MASS])

    def estimates(self, tally: np.ndarray) -> np.ndarray:
        return tally[None, MEASURES] / tally[MASS]

    def summarise(self, tally: np.ndarray) -> np.ndarray:
        regions = self.measures.regions(tally[MEASURES] / tally[MASS])
        return np.append(tally[KILLING] / tally[MASS], regions)

    def is_populous(self, tally: np.ndarray, rows: int) -> bool:
        return True

    def can_be_killed(self, tally: np.ndarray) -> bool:
        return self.space.can_be_killed

    def blind_spots(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        return []


def _fly(
    space: Space, flock: Flock, span: float, work: float, stream: np.random.Generator
) -> Iterator[Covered]:
    """Run for the `span`, or for about so much `work`, and pause whenever a snapshot is due."""
    particles, left = flock.particles, span
    rows, logbook, cost = len(particles), new_logbook(particles), space.step_cost
    while work > 0 and (left > 1e-9 * span or span == math.inf):
        some = particles[:: max(1, rows // _RATE_SAMPLE)]
        rates, overhead = space.rates(some).mean(axis=0), space.flight_overhead(some)
        # Each flight has its overhead, and each kill replays half a flight.
        balanced = math.sqrt(2 * overhead * rates[PACE] / max(rates[HAZARD], 1e-9 * rates[PACE]))
        steps = min(balanced, 64 * overhead, max(overhead, ROUND_ATTEMPTS / cost / rows))
        stretch = max(steps, _SNAPSHOT_ATTEMPTS / cost / rows) / rates[PACE]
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


def survey(space: Space, stream: np.random.Generator) -> np.ndarray:
    """The states that a short run visits."""
    particles = np.concatenate([space.starts(_SURVEY_ROWS // 4, k, stream) for k in range(4)])
    work = max(_SURVEY_ATTEMPTS, 20 * _SURVEY_ROWS * space.flight_overhead(particles))
    flock = Flock(particles, np.zeros(1), alone())
    visited = [particles.copy() for _ in _fly(space, flock, math.inf, work, stream)]
    return np.concatenate(visited[len(visited) // 4 :])


def scale_of(space: Space, rows: np.ndarray) -> Scale:
    """Of states in the order in which they were visited."""
    paces = space.rates(rows)[:, PACE]
    early, _, late = map(np.mean, np.array_split(paces, 3)) if len(paces) > 2 else paces[[0, 0, 0]]
    return Scale(
        float(paces.mean()), space.flight_overhead(rows), space.step_cost, late > 1.6 * early
    )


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
        for part in _fly(self.model.space, flock, span, ROUND_ATTEMPTS // 2, stream):
            parts.append(part)
            snapshots.append(particles[stream.integers(stride) :: stride].copy())
            count = len(snapshots[-1])
            weights.append(np.full(count, part.time * len(particles) / count))
        flock.occupation[:] += self.model.snapshot(*map(np.concatenate, (snapshots, weights)))
        return Covered(*map(sum, zip(*parts, strict=True)))

    def tally(self, flock: Flock, covered: Covered, stream: np.random.Generator) -> Tally:
        samples = self.model.samples(flock.particles, None, stream)
        return super().tally(flock, covered, stream)._replace(samples=samples)
