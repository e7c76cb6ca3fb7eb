"""One round of one particle system: (particles, order, stream) -> (particles, tally).

All three schedulers are exact, so each round takes whichever is quickest for the particles at hand.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from cluster.rounds import Unit
from cluster.streams import kernel_stream
from flemingviot.particles.classes import classes_for, run_classes, sort_rows
from flemingviot.particles.flights import new_logbook, run_flights
from flemingviot.particles.interface import Dynamics, Method
from flemingviot.particles.uniform import run_uniform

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
    """Advance this unit, a system of so many rows, by a `span` of time or a round's work."""

    unit: Unit
    rows: int
    span: float


class Tally(NamedTuple):
    """What one system did in one round."""

    occupation: np.ndarray
    features: np.ndarray
    time: float
    events: int
    attempts: int


@dataclass(frozen=True)
class Tallies:
    """The tallies of a round, by unit."""

    by_unit: Mapping[Unit, Tally]

    def merge(self, other: "Tallies") -> "Tallies":
        return Tallies({**self.by_unit, **other.by_unit})


@dataclass(frozen=True)
class System:
    """A model under a method."""

    model: Model
    method: Method

    def advance(
        self, particles: np.ndarray | None, order: Order, stream: np.random.Generator
    ) -> tuple[np.ndarray, Tallies]:
        if particles is None:
            particles = self.model.start(order.rows, order.unit[-1], stream)
        occupation = self.model.new_tally()
        time, events, attempts = self.simulate(particles, occupation, order.span, stream)
        if not occupation.any():
            # Too short a span for a single attempt: the particles stayed where they are.
            occupation += np.bincount(particles.ravel(), minlength=len(occupation)) * time
        features = self.model.summarise(occupation)
        return particles, Tallies({order.unit: Tally(occupation, features, time, events, attempts)})

    def simulate(
        self, particles: np.ndarray, tally: np.ndarray, span: float, stream: np.random.Generator
    ) -> tuple[float, int, int]:
        """Run in place. Returns the time covered, the real events and the attempts."""
        rows, members = particles.shape
        swaps = self.method.swap_rate
        rate = self.model.typical_rate(particles[:: max(1, rows // _RATE_SAMPLE)]) + swaps
        if rate >= _LEAST_YIELD[members] * (self.model.level_rate + swaps):
            return self.by_common_bound(particles, tally, span, stream)
        # A flight cannot be cut short, so even one in the fastest state must end in good time.
        window = min(_EVENTS_PER_FLIGHT, ROUND_ATTEMPTS / rows) / max(rate, 1 / span)
        window = min(window, 4 * ROUND_ATTEMPTS / self.model.level_rate, span)
        if members == 1 and window * rate >= 1:
            return self.by_flights(particles, tally, span, stream, window)
        return self.by_classes(particles, tally, span, stream, max(rate / 4, 1 / span))

    def by_common_bound(
        self, particles: np.ndarray, tally: np.ndarray, span: float, stream: np.random.Generator
    ) -> tuple[float, int, int]:
        load = len(particles) * (self.model.level_rate + self.method.swap_rate)
        if load == 0:
            return span, 0, 0
        time = span / math.ceil(span * load / ROUND_ATTEMPTS)
        attempts = int(stream.poisson(load * time))
        dynamics, bits = self.model.level_dynamics, kernel_stream(stream)
        events = run_uniform(dynamics, self.method, particles.ravel(), tally, attempts, bits)
        return time, events, attempts

    def by_flights(
        self,
        particles: np.ndarray,
        tally: np.ndarray,
        span: float,
        stream: np.random.Generator,
        longest_window: float,
    ) -> tuple[float, int, int]:
        windows = min(math.ceil(span / longest_window), ROUND_ATTEMPTS)
        window = min(span / windows, longest_window)
        events, done = run_flights(
            self.model.tight_dynamics,
            particles.ravel(),
            tally,
            new_logbook(len(particles)),
            window,
            windows,
            ROUND_ATTEMPTS // 2,
            kernel_stream(stream),
        )
        return window * done, events, events + done * len(particles)

    def by_classes(
        self,
        particles: np.ndarray,
        tally: np.ndarray,
        span: float,
        stream: np.random.Generator,
        slowest_bound: float,
    ) -> tuple[float, int, int]:
        classes = classes_for(self.model.row_rates + self.method.swap_rate, slowest_bound)
        system = self.model.tight_dynamics, self.method, particles.ravel()
        sort_rows(*system, classes)
        # At least as many attempts as rows, or sorting them would be most of the work.
        most = max(ROUND_ATTEMPTS // 4, len(particles))
        events, attempts, time = run_classes(
            *system, tally, classes, span, most, kernel_stream(stream)
        )
        return time, events, attempts
