"""One round of one particle system: (particles, order, stream) -> (particles, tally)."""

import abc
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cluster.program import Unit
from flemingviot.particles.abroad import RESAMPLINGS, Abroad, alone

ROUND_ATTEMPTS = 8_000_000


class Order(NamedTuple):
    """Advance so many `rows` of a `system` by a `span` of time, or by a round's work if less."""

    system: Unit
    replica: int
    rows: int
    span: float


class Tally(NamedTuple):
    """What one system did in one round. `features`, of the whole system, may be left to the job."""

    occupation: np.ndarray
    features: np.ndarray | None
    time: float
    events: int
    attempts: int
    resamplings: int
    samples: np.ndarray | None = None
    """States drawn from the system's law, where that has no list."""
    extremes: np.ndarray | None = None
    """The least and the greatest of the values behind each mean, if weights can be negative."""

    def plus(self, shard: "Tally") -> "Tally":
        return self._replace(
            occupation=self.occupation + shard.occupation,
            features=None,
            events=self.events + shard.events,
            attempts=self.attempts + shard.attempts,
            resamplings=self.resamplings + shard.resamplings,
        )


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


def equal_windows(span: float, longest: float) -> tuple[float, int]:
    """The length and number of windows that fill the span, or else more than a round."""
    windows = math.ceil(min(span / longest, ROUND_ATTEMPTS))
    return min(span / windows, longest), windows


class System(abc.ABC):
    """A model under a method of equally weighted particles, which are rows of int32."""

    member_shape: tuple[int, ...] = ()
    """The shape of one member of a row."""

    @abc.abstractmethod
    def start(self, order: Order, stream: np.random.Generator) -> np.ndarray:
        """Rows of particles, placed otherwise than those of the other replicas."""

    @abc.abstractmethod
    def new_tally(self) -> np.ndarray: ...

    @abc.abstractmethod
    def simulate(self, flock: Flock, span: float, stream: np.random.Generator) -> Covered:
        """Run for the `span`, or for a round's work if that ends sooner."""

    def tally(self, flock: Flock, covered: Covered, stream: np.random.Generator) -> Tally:
        return Tally(flock.occupation, None, *covered, int(flock.abroad.counts[RESAMPLINGS]))

    def advance(
        self, particles: np.ndarray | None, order: Order, stream: np.random.Generator
    ) -> tuple[np.ndarray, Tallies]:
        if particles is None:
            particles = self.start(order, stream)
        flock = Flock(particles, self.new_tally(), alone())
        tally = self.tally(flock, self.simulate(flock, order.span, stream), stream)
        return particles, Tallies({order.system: tally})
