"""One particle system in several shards, which meet between rounds.

After a round each shard hands in a uniform sample of its rows, and some of the members that it
cloned abroad. The sampled rows are dealt out again at random, so shards mix even if nothing is ever
killed. Each shard also gets a pool of them as donors, and a pool of the clones.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flemingviot.particles.abroad import SENT, alone
from flemingviot.particles.rounds import Covered, Flock, Order, System, Tallies

POOL_ROWS = 4096
_ROUND_ATTEMPTS, _SHARDS_AT_USUAL_ROUND = 30_000_000, 8
# How often a round may use each entry of a pool, and resample each row of a small shard.
_USES = 2.0
# A shard with more than this many rows for each shard of the system takes longer rounds.
_SMALL_SHARD = 16
# The resamplings from abroad that each row may always have in a round; more would slow mixing.
_HARMLESS_STALENESS = 0.2


class ShardOrder(NamedTuple):
    """Run the shard's own `order` to its end, reaching abroad in this `share` of resamplings."""

    order: Order
    share: float
    travellers: int


class Outbox(NamedTuple):
    travellers: np.ndarray
    rows: int
    clones: np.ndarray
    cloned: int


class Inbox(NamedTuple):
    travellers: np.ndarray
    pool: np.ndarray
    clones: np.ndarray


class Pace(NamedTuple):
    """Attempts and resamplings for each row in unit time, as last measured."""

    attempts: float
    resamplings: float


def shard_sizes(rows: int, shards: int) -> list[int]:
    """Nearly equal sizes. A system too small to give each shard two rows has fewer shards."""
    count = min(shards, rows // 2)
    return [rows // count + (k < rows % count) for k in range(count)]


def shard_orders(whole: Order, shards: int, pace: Pace, like: int = 0) -> list[ShardOrder]:
    """The next round of a system that has `whole.span` to go.

    A small shard resampling from itself would have the bias of its own size, so it draws on the
    pool, and its rounds are short enough that the pool is fresh. A large one needs less of both.
    A check draws on the pool as little as the larger system that it is `like`, or its bias would
    not be in proportion.
    """
    sizes = shard_sizes(whole.rows, shards)
    size, count = sizes[-1], len(sizes)
    largest = max(size, like // shards)
    travellers, stretch = min(size, POOL_ROWS), max(1.0, largest / (_SMALL_SHARD * count))
    work = _ROUND_ATTEMPTS * max(1.0, count / _SHARDS_AT_USUAL_ROUND)
    per_time = max(pace.attempts * size / work, pace.resamplings / (_USES * stretch))
    span = whole.span / max(1, math.ceil(whole.span * per_time))
    allowed = min(_USES * min(1, POOL_ROWS / largest), max(_USES / stretch, _HARMLESS_STALENESS))
    share = (1 - 1 / count) * allowed / max(allowed, pace.resamplings * span)
    return [ShardOrder(whole._replace(rows=rows, span=span), share, travellers) for rows in sizes]


@dataclass(frozen=True)
class Shard:
    """A part of a `system`."""

    system: System

    def advance(
        self,
        particles: np.ndarray | None,
        orders: ShardOrder,
        stream: np.random.Generator,
        inbox: Inbox | None,
    ) -> tuple[np.ndarray, Tallies, Outbox]:
        order, system = orders.order, self.system
        if particles is None:
            particles = system.start(order, stream)
        abroad = alone()._replace(sent=np.empty((POOL_ROWS, *system.member_shape), np.int32))
        if inbox is not None:
            particles[: len(inbox.travellers)] = inbox.travellers
            pool, clones = inbox.pool.flatten(), inbox.clones.copy()
            abroad = abroad._replace(share=orders.share, pool=pool, clones=clones)

        flock = Flock(particles, system.new_tally(), abroad)
        left, events, attempts = order.span, 0, 0
        while left > 1e-9 * order.span:  # Shards must keep the same time.
            part = system.simulate(flock, left, stream)
            left -= part.time
            events, attempts = events + part.events, attempts + part.attempts
        tally = system.tally(flock, Covered(order.span, events, attempts), stream)

        _bring_sample_to_front(particles, orders.travellers, stream)
        cloned = int(abroad.counts[SENT])
        travellers, clones = particles[: orders.travellers].copy(), abroad.sent[:cloned].copy()
        outbox = Outbox(travellers, len(particles), clones, cloned)
        return particles, Tallies({order.system: tally}), outbox


def _bring_sample_to_front(particles: np.ndarray, count: int, stream: np.random.Generator) -> None:
    chosen = stream.choice(len(particles), count, replace=False, shuffle=False)
    behind = chosen[chosen >= count]
    displaced = np.ones(count, bool)
    displaced[chosen[chosen < count]] = False
    front = np.flatnonzero(displaced)
    particles[front], particles[behind] = particles[behind], particles[front]


def exchange(outboxes: list[Outbox], stream: np.random.Generator) -> list[Inbox]:
    """The coordinator's step. Its traffic follows the pool's size, and not the system's."""
    travellers = [outbox.travellers for outbox in outboxes]
    everyone = np.concatenate(travellers)
    dealt = everyone[stream.permutation(len(everyone))].reshape(
        len(outboxes), -1, everyone.shape[1]
    )
    pools = _pools(travellers, [outbox.rows for outbox in outboxes], stream)
    clones = _pools([box.clones for box in outboxes], [box.cloned for box in outboxes], stream)
    return [Inbox(*parts) for parts in zip(dealt, pools, clones, strict=True)]


def _pools(
    samples: list[np.ndarray], totals: list[int], stream: np.random.Generator
) -> list[np.ndarray]:
    """For each shard, a uniform draw from the `totals` that the `samples` stand for."""
    everyone, sizes = np.concatenate(samples), np.array([len(sample) for sample in samples])
    if len(everyone) == sum(totals) <= POOL_ROWS:
        return [everyone] * len(samples)
    size = min(POOL_ROWS, 8 * int(sizes.max()))
    starts, shares = np.cumsum(sizes) - sizes, np.array(totals) / sum(totals)
    draws = stream.multinomial(size * len(samples), shares)
    places = np.repeat(starts, draws) + (
        stream.random(draws.sum()) * np.repeat(sizes, draws)
    ).astype(int)
    # Dealt in turn, so that every pool has its share of every shard.
    return [everyone[places[k :: len(samples)]] for k in range(len(samples))]
