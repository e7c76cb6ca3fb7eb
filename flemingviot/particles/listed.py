"""Particles on a table of rates.

All three schedulers are exact, so each round takes whichever is quickest for the particles at hand.
"""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from cluster.streams import kernel_stream
from flemingviot.particles.classes import classes_for, run_classes, sort_rows
from flemingviot.particles.flights import new_logbook, run_flights
from flemingviot.particles.interface import Dynamics, Method, Process
from flemingviot.particles.rounds import (
    ROUND_ATTEMPTS,
    Covered,
    Flock,
    Order,
    System,
    Tally,
    equal_windows,
)
from flemingviot.particles.uniform import new_queue, run_pairs, run_singles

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
    def process(self) -> Process:
        """The forward role of `tight_dynamics`."""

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


@dataclass(frozen=True)
class ListedSystem(System):
    """A model whose states are numbered, under any method."""

    model: Model
    method: Method

    def start(self, order: Order, stream: np.random.Generator) -> np.ndarray:
        return self.model.start(order.rows, order.replica, stream)

    def new_tally(self) -> np.ndarray:
        return self.model.new_tally()

    def tally(self, flock: Flock, covered: Covered, stream: np.random.Generator) -> Tally:
        if not flock.occupation.any():
            # Too short a span for one attempt. A weight too small to bias any longer one keeps
            # the law defined.
            flock.occupation[flock.particles[:_RATE_SAMPLE]] = 1e-12 * covered.time
        tally = super().tally(flock, covered, stream)
        # Here, and not in the coordinator, because it takes a pass over all the states.
        is_whole = len(flock.abroad.sent) == 0
        return (
            tally._replace(features=self.model.summarise(tally.occupation)) if is_whole else tally
        )

    def simulate(self, flock: Flock, span: float, stream: np.random.Generator) -> Covered:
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
        window, windows = equal_windows(span, longest_window)
        arguments = self.model.process, *flock, new_logbook(flock.particles), window, windows
        events, done, _ = run_flights(*arguments, ROUND_ATTEMPTS // 2, kernel_stream(stream))
        return Covered(window * done, events, events + done * len(flock.particles))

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
