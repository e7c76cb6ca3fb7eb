"""Particles whose states are not enumerated, and whose law is read from snapshots."""

import abc
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from flemingviot.methods.fleming_viot.population import Covered, Population, in_stretches
from flemingviot.methods.fleming_viot.roles import AnyRoles
from flemingviot.methods.fleming_viot.system import FlemingViot
from flemingviot.methods.fleming_viot.windows import flights_of
from flemingviot.methods.particles.system import ROUND_ATTEMPTS, Order
from flemingviot.models.model import Model
from flemingviot.runs.estimators import KILLING, MASS, SNAPSHOT_WORDS, SampledEstimator
from flemingviot.runs.prepared import Prepared


class Scale(NamedTuple):
    """What a survey found at typical states."""

    rate_bound: float
    """The steps in unit time."""
    overhead: float
    """As `Model.segment_overhead`."""
    step_cost: float = 1.0
    is_growing: bool = False
    """Whether some path ran off, and was still growing."""
    segment_steps: int = 0
    """The steps between rebirths, if a `Propagator` makes them."""
    exits: int = 0
    """Those that the survey of such a model met."""

    @classmethod
    def at(cls, model: Model, seen: np.ndarray, **known: Any) -> "Scale":
        return cls(model.step_rate(seen), model.segment_overhead(seen), model.step_cost, **known)


Moves = Iterator[tuple[Covered, np.ndarray, np.ndarray]]
"""Stretches of a round. After each: the states, and the share of its time that each stands for,
both as (row, member)."""


class SampledSystem(FlemingViot):
    alternative = "use --method stratified"

    def __init__(self, prepared: Prepared, roles: AnyRoles, own_sums: int = 0) -> None:
        super().__init__(prepared.model, roles)
        self.model: Any = prepared.model
        self.scale = scale = Scale(*prepared.layout)
        self.estimator = SampledEstimator(self.model, prepared.measures, own_sums)
        self.attempt_rate = self.members * scale.rate_bound * scale.step_cost
        # Large states are slow to settle, and each particle is itself an average over many parts.
        self.first_rows = 256 if scale.overhead < 100 else 16

    @abc.abstractmethod
    def move(self, population: Population, span: float, stream: np.random.Generator) -> Moves:
        """As `simulate`, but it tallies only the killing, and pauses whenever a snapshot is due."""

    def start(self, order: Order, stream: np.random.Generator) -> np.ndarray:
        return self.model.starts(order.rows, order.replica, stream)

    def simulate(self, population: Population, span: float, stream: np.random.Generator) -> Covered:
        rows, parts, snapshots, weights = len(population.particles), [], [], []
        stride = min(math.ceil(population.particles.size / SNAPSHOT_WORDS), rows)
        for part, states, shares in self.move(population, span, stream):
            some = slice(stream.integers(stride), None, stride)
            parts.append(part)
            snapshots.append(states[some].copy().reshape(-1, *states.shape[2:]))
            weights.append(shares[some].ravel() * (part.time * rows / len(shares[some])))
        seen = np.concatenate(snapshots), np.concatenate(weights)
        population.occupation[:] += self.estimator.snapshot(*seen)
        return Covered(*map(sum, zip(*parts, strict=True)))

    def blind_spots(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        rate, time = tally[KILLING] / tally[MASS], tally[MASS]
        return self.remedied(self._unseen.doubt(rate, error, time, self.scale.rate_bound))


class FlightSystem(SampledSystem):
    """Single particles of a jump model. The killing rate is integrated along every path."""

    def move(self, population: Population, span: float, stream: np.random.Generator) -> Moves:
        run = flights_of(self.model, population, self.scale.rate_bound, stream)
        states = population.particles[:, None]
        for part in in_stretches(run, span, ROUND_ATTEMPTS // 2):
            yield part, states, np.broadcast_to(1.0, states.shape[:2])
