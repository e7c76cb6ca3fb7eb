"""A round of equally weighted particles, whole or as a shard. Subclasses say how they move."""

import abc
import math
from typing import Self

import numpy as np

from cluster.program import Keyed, Program
from flemingviot.methods.fleming_viot.exchange import Inbox, Outbox, bring_sample_to_front, exchange
from flemingviot.methods.fleming_viot.population import (
    RESAMPLINGS,
    SENT,
    Covered,
    Population,
    in_stretches,
)
from flemingviot.methods.fleming_viot.roles import AnyRoles, SwappingPairs
from flemingviot.methods.fleming_viot.unseen_exits import UnseenExits
from flemingviot.methods.particles.shards import POOL_ROWS
from flemingviot.methods.particles.system import Order, ParticleSystem, ShardOrder
from flemingviot.models.model import Model
from flemingviot.runs.batch_means import Tally
from flemingviot.runs.estimators import LawEstimator
from flemingviot.runs.report import Findings


class FlemingViot(ParticleSystem):
    estimator: LawEstimator
    member_shape: tuple[int, ...] = ()
    """That of one member of a row, if clones of it are sent to other shards."""

    def __init__(self, model: Model, roles: AnyRoles) -> None:
        self.roles, self.members, self.swap_rate = roles, roles.members(), roles.swap_rate
        self.is_plain, self.row_bytes = self.members == 1, 4 * self.members * model.width
        self._unseen = UnseenExits(model.origin, not self.is_plain)

    @abc.abstractmethod
    def start(self, order: Order, stream: np.random.Generator) -> np.ndarray:
        """Rows of particles, placed otherwise than those of the other replicas."""

    @abc.abstractmethod
    def simulate(self, population: Population, span: float, stream: np.random.Generator) -> Covered:
        """Run for the `span`, or for a round's work if that ends sooner."""

    def refined(self, fineness: int) -> Self:
        """With this time step, if the model has any."""
        return self

    def tally(self, population: Population, covered: Covered, stream: np.random.Generator) -> Tally:
        resamplings = int(population.others.counts[RESAMPLINGS])
        samples = self.estimator.samples(self.forward(population.particles, stream), None, stream)
        return Tally(population.occupation, None, *covered, resamplings, samples)

    def forward(self, particles: np.ndarray, stream: np.random.Generator) -> np.ndarray:
        """The state of each row's forward member."""
        return particles

    def advance(
        self, particles: np.ndarray | None, order: Order, stream: np.random.Generator
    ) -> tuple[np.ndarray, Keyed]:
        if particles is None:
            particles = self.start(order, stream)
        population = Population.alone(particles, self.estimator.tally_size)
        covered = self.refined(order.fineness).simulate(population, order.span, stream)
        tally = self.tally(population, covered, stream)
        return particles, Keyed({order.system: tally})

    def advance_shard(
        self,
        particles: np.ndarray | None,
        orders: ShardOrder,
        stream: np.random.Generator,
        inbox: Inbox | None,
    ) -> tuple[np.ndarray, Keyed, Outbox]:
        order = orders.order
        if particles is None:
            particles = self.start(order, stream)
        population = Population.alone(particles, self.estimator.tally_size)
        ring = np.empty((POOL_ROWS, *self.member_shape), np.int32)
        others = population.others._replace(sent=ring)
        if inbox is not None:
            particles[: len(inbox.travellers)] = inbox.travellers
            pool, clones = inbox.pool.flatten(), inbox.clones.copy()
            others = others._replace(share=orders.share, pool=pool, clones=clones)

        population = population._replace(others=others)
        # Shards must keep the same time, whatever the work.
        simulate = self.refined(order.fineness).simulate
        parts = in_stretches(lambda t: simulate(population, t, stream), order.span, math.inf)
        _, events, attempts = map(sum, zip(*parts, strict=True))
        tally = self.tally(population, Covered(order.span, events, attempts), stream)

        bring_sample_to_front(particles, orders.travellers, stream)
        cloned = int(others.counts[SENT])
        travellers, clones = particles[: orders.travellers].copy(), others.sent[:cloned].copy()
        outbox = Outbox(travellers, len(particles), clones, cloned)
        return particles, Keyed({order.system: tally}), outbox

    def sharded(self, seed: int) -> Program:
        return Program(self.advance_shard, seed, exchange)

    def completed(self, found: Findings) -> Findings:
        if isinstance(self.roles, SwappingPairs):
            found.summary["swap_rate"] = self.swap_rate
        return found
