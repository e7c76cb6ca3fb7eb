"""One round of one particle system: (particles, order, stream) -> (particles, tally).

All three schedulers are exact, so each round takes whichever is quickest for the particles at hand.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from cluster.program import Unit
from cluster.streams import kernel_stream
from flemingviot.particles.abroad import RESAMPLINGS, Abroad, alone
from flemingviot.particles.classes import classes_for, run_classes, sort_rows
from flemingviot.particles.flights import new_logbook, run_flights
from flemingviot.particles.interface import Dynamics, Method
from flemingviot.particles.uniform import new_queue, run_pairs, run_singles

ROUND_ATTEMPTS = 8_000_000
# The share of real events below which one common bound loses to the other schedulers.
_LEAST_YIELD = {1: 0.3, 2: 0.1}
_EVENTS_PER_FLIGHT = 32
_RATE_SAMPLE = 512


class Model(Protocol):
    """A killed process, as a round sees it."""

    @property
    def level_dynamics(self) -> Dynamics:
        """Dynamics with one ceiling for each role."""

    @property
    def tight_dynamics(self) -> Dynamics:
        """Dynamics whose ceilings are the true total rates."""

    @property
    def level_rate(self) -> float:
        """The sum over the roles of the ceilings of `level_dynamics`."""

    @property
    def row_rates(self) -> np.ndarray:
        """Ascending bounds on a row's total rate, the last of which holds for every row."""

    def typical_rate(self, particles: np.ndarray) -> float:
        """The mean total rate of these rows."""

    def start(self, rows: int, replica: int, stream: np.random.Generator) -> np.ndarray:
        """Rows of particles, placed otherwise than those of the other replicas."""

    def new_tally(self) -> np.ndarray:
        """What `Dynamics.observe` adds to."""

    def summarise(self, tally: np.ndarray) -> np.ndarray:
        """The mean killing rate, then a few coarse features of the law, for the checks."""


class Order(NamedTuple):
    """Advance so many `rows` of a `system` by a `span` of time, or by a round's work if less."""

    system: Unit
    replica: int
    rows: int
    span: float


class Tally(NamedTuple):
    """What one system did in one round. A shard has no `features`: they are of the whole."""

    occupation: np.ndarray
    features: np.ndarray | None
    time: float
    events: int
    attempts: int
    resamplings: int

    def plus(self, shard: "Tally") -> "Tally":
        counts = (mine + other for mine, other in zip(self[3:], shard[3:], strict=True))
        return Tally(self.occupation + shard.occupation, None, self.time, *counts)


@dataclass(frozen=True)
class Tallies:
    """The tallies of a round, by system."""

    by_system: Mapping[Unit, Tally]

    def merge(self, other: "Tallies") -> "Tallies":
        merged = dict(self.by_system)
        for system, tally in other.by_system.items():
            merged[system] = merged[system].plus(tally) if system in merged else tally
        return Tallies(merged)


class Flock(NamedTuple):
    """What a scheduler works on, in place."""

    particles: np.ndarray
    occupation: np.ndarray
    abroad: Abroad


class Covered(NamedTuple):
    time: float
    events: int
    attempts: int


@dataclass(frozen=True)
class System:
    """A model under a method."""

    model: Model
    method: Method

    def advance(
        self, particles: np.ndarray | None, order: Order, stream: np.random.Generator
    ) -> tuple[np.ndarray, Tallies]:
        if particles is None:
            particles = self.model.start(order.rows, order.replica, stream)
        flock = Flock(particles, self.model.new_tally(), alone())
        tally = self.tally(flock, self.simulate(flock, order.span, stream))
        features = self.model.summarise(tally.occupation)
        return particles, Tallies({order.system: tally._replace(features=features)})

    def tally(self, flock: Flock, covered: Covered) -> Tally:
        particles, occupation, abroad = flock
        if not occupation.any():
            # Too short a span for one attempt. A weight too small to bias any longer one keeps
            # the law defined.
            occupation[particles[:_RATE_SAMPLE]] = 1e-12 * covered.time
        return Tally(occupation, None, *covered, int(abroad.counts[RESAMPLINGS]))

    def simulate(self, flock: Flock, span: float, stream: np.random.Generator) -> Covered:
        """Run for the `span`, or for a round's work if that ends sooner."""
        rows, members = flock.particles.shape
        swaps = self.method.swap_rate
        rate = self.model.typical_rate(flock.particles[:: max(1, rows // _RATE_SAMPLE)]) + swaps
        if rate >= _LEAST_YIELD[members] * (self.model.level_rate + swaps):
            return self.by_common_bound(flock, span, stream)
        # A flight cannot be cut short, so even one in the fastest state must end in good time.
        window = min(_EVENTS_PER_FLIGHT, ROUND_ATTEMPTS / rows) / max(rate, 1 / span)
        window = min(window, 4 * ROUND_ATTEMPTS / self.model.level_rate, span)
        if members == 1 and window * rate >= 1:
            return self.by_flights(flock, span, stream, window)
        return self.by_classes(flock, span, stream, max(rate / 4, 1 / span))

    def _arguments(self, dynamics: Dynamics, flock: Flock) -> tuple[Any, ...]:
        return dynamics, self.method, flock.particles.ravel(), flock.occupation, flock.abroad

    def by_common_bound(self, flock: Flock, span: float, stream: np.random.Generator) -> Covered:
        load = len(flock.particles) * (self.model.level_rate + self.method.swap_rate)
        if load == 0:
            return Covered(span, 0, 0)
        time = span / math.ceil(span * load / ROUND_ATTEMPTS)
        attempts = int(stream.poisson(load * time))
        arguments = (
            *self._arguments(self.model.level_dynamics, flock),
            attempts,
            kernel_stream(stream),
        )
        paired = self.method.members() == 2
        events = run_pairs(*arguments, new_queue()) if paired else run_singles(*arguments)
        return Covered(time, events, attempts)

    def by_flights(
        self, flock: Flock, span: float, stream: np.random.Generator, longest_window: float
    ) -> Covered:
        rows, windows = len(flock.particles), min(math.ceil(span / longest_window), ROUND_ATTEMPTS)
        window = min(span / windows, longest_window)
        arguments = *self._arguments(self.model.tight_dynamics, flock), new_logbook(rows)
        events, done = run_flights(
            *arguments, window, windows, ROUND_ATTEMPTS // 2, kernel_stream(stream)
        )
        return Covered(window * done, events, events + done * rows)

    def by_classes(
        self, flock: Flock, span: float, stream: np.random.Generator, slowest_bound: float
    ) -> Covered:
        classes = classes_for(self.model.row_rates + self.method.swap_rate, slowest_bound)
        arguments = self._arguments(self.model.tight_dynamics, flock)
        sort_rows(*arguments[:3], classes)
        # At least as many attempts as rows, or sorting them would be most of the work.
        most = max(ROUND_ATTEMPTS // 4, len(flock.particles))
        events, attempts, time = run_classes(*arguments, classes, span, most, kernel_stream(stream))
        return Covered(time, events, attempts)
