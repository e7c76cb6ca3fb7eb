"""A round of stratified Fleming–Viot, whole or as a shard.

A replica solves its coarse chain from a history that fades as (age / time)³. When a round's flights
make up a share g of it and move the solution from z to z′, the round reports z + (z′ − z) / g.
These values are nearly independent, and yet their mean has only the bias of the long history.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flemingviot.particles.hops import KILLS
from flemingviot.particles.rounds import ROUND_ATTEMPTS, Order, Tallies, Tally
from flemingviot.particles.shards import ShardOrder
from flemingviot.stratified.coarse import NEGLIGIBLE, Flows, Solution
from flemingviot.stratified.ensemble import STAGE_FLIGHTS, Course, Crowd, Ensemble
from flemingviot.stratified.starts import first_crowd
from flemingviot.stratified.subject import StratifiedModel

_STARTS = 256
_FADING_POWER = 3
_MOST_TRAVELLERS = 4096
_FLIGHTS_PER_SNAPSHOT, _MOST_SNAPSHOTS, _SNAPSHOT_WORDS = 12, 32, 1 << 19


class Replica(NamedTuple):
    ensemble: Ensemble
    latest: Flows
    """The last round's flights, which the history does not hold yet."""
    flights: int
    """How many those were."""
    age: float
    memory: float
    """The flights in the history, each counted as much as it has not faded."""


class Parcel(NamedTuple):
    """What a shard hands in, and what it gets back."""

    flows: Flows
    travellers: Crowd


def _reweighted(replica: Replica) -> tuple[Replica, Solution]:
    """After the latest flights have joined the history; and what they alone say of λ and φ."""
    crowd, history, old = replica.ensemble
    age = replica.age + replica.flights
    fading = (replica.age / age) ** _FADING_POWER
    memory = fading * replica.memory + replica.flights
    ensemble = Ensemble.balanced(crowd, replica.latest.plus(history.reweighted(fading)))
    new, leverage = ensemble.solution, memory / replica.flights
    found = new._replace(
        rate=old.rate + leverage * (new.rate - old.rate),
        weights=old.weights + leverage * (new.weights - old.weights),
    )
    return replica._replace(ensemble=ensemble, age=age, memory=memory), found


@dataclass(frozen=True)
class StratifiedSystem:
    model: StratifiedModel

    @property
    def course(self) -> Course:
        return Course(self.model.terrain, self.model.strata.grid, self.model.strata.steps)

    def start(self, order: Order, stream: np.random.Generator) -> tuple[Replica, int]:
        """A replica that has warmed up, and the events that this took."""
        terrain, grid, _ = course = self.course
        rows = terrain.starts(_STARTS + 2 * len(self.model.strata.centres), order.replica, stream)
        crowd, settling = first_crowd(terrain, grid, rows, stream)
        ensemble, events, _ = course.warm_up(
            crowd, min(order.rows, self.model.strata.particles), stream
        )
        return Replica(ensemble, ensemble.history, STAGE_FLIGHTS, 0.0, 0.0), settling + events

    def _round(
        self, replica: Replica | None, order: Order, flights: int, stream: np.random.Generator
    ) -> tuple[Replica, Tally]:
        replica, settling = (replica, 0) if replica else self.start(order, stream)
        replica, found = _reweighted(replica)
        model, ensemble = self.model, replica.ensemble
        held, wanted = ensemble.solution, ensemble.quotas(model.terrain.can_be_killed, order.rows)
        room = _SNAPSHOT_WORDS // ensemble.crowd.rows.size
        count = int(np.clip(min(flights // _FLIGHTS_PER_SNAPSHOT, room), 1, _MOST_SNAPSHOTS))
        legs = np.diff(np.linspace(0, flights, count + 1).astype(int)).tolist()
        seen: list[Crowd] = []
        crowd, latest, events = self.course.fly(
            ensemble.crowd, wanted, held.rate, legs, stream, lambda now: seen.append(now.copy())
        )
        unfed = (held.weights > 0) & (held.weights < NEGLIGIBLE)
        stranded = bool(latest.by_bin[KILLS, unfed].any())
        snapshots = Crowd.joined(seen)
        tally = Tally(
            model.tally(found, held, snapshots, stranded, order.span * order.rows),
            features=None,
            time=order.span,
            events=settling + events,
            attempts=int(flights * model.strata.duration * order.rows * model.level_rate),
            resamplings=0,
            samples=model.samples(seen[-1], stream),
            extremes=model.inner.extremes(snapshots.rows),
        )
        ensemble = ensemble._replace(crowd=crowd)
        return replica._replace(ensemble=ensemble, latest=latest, flights=flights), tally

    def _flights(self, span: float) -> int:
        return max(1, round(span / self.model.strata.duration))

    def advance(
        self, replica: Replica | None, order: Order, stream: np.random.Generator
    ) -> tuple[Replica, Tallies]:
        work = order.span * order.rows * self.model.level_rate / (2 * ROUND_ATTEMPTS)
        order = order._replace(span=order.span / min(math.ceil(work), self._flights(order.span)))
        replica, tally = self._round(replica, order, self._flights(order.span), stream)
        return replica, Tallies({order.system: tally})

    def advance_shard(
        self,
        replica: Replica | None,
        orders: ShardOrder,
        stream: np.random.Generator,
        inbox: Parcel | None,
    ) -> tuple[Replica, Tallies, Parcel]:
        """Some particles leave with the outbox, and others come back in the inbox."""
        order = orders.order
        if replica is not None and inbox is not None:
            crowd = Crowd.joined([replica.ensemble.crowd, inbox.travellers])
            replica = replica._replace(
                ensemble=replica.ensemble._replace(crowd=crowd), latest=inbox.flows
            )
        replica, tally = self._round(replica, order, self._flights(order.span), stream)
        crowd = replica.ensemble.crowd
        shuffled = stream.permutation(len(crowd.rows))
        leaving, staying = np.split(shuffled, [min(len(shuffled) // 2, _MOST_TRAVELLERS)])
        replica = replica._replace(ensemble=replica.ensemble._replace(crowd=crowd.part(staying)))
        return replica, Tallies({order.system: tally}), Parcel(replica.latest, crowd.part(leaving))


def exchange(outboxes: list[Parcel], stream: np.random.Generator) -> list[Parcel]:
    """Every shard gets the flows of all, and an equal share of the travellers from each bin."""
    flows = outboxes[0].flows
    for outbox in outboxes[1:]:
        flows = flows.plus(outbox.flows)
    flows = flows.reweighted(1 / len(outboxes))
    everyone = Crowd.joined([outbox.travellers for outbox in outboxes])
    dealt = np.lexsort((stream.random(len(everyone.bins)), everyone.bins))
    return [
        Parcel(flows, everyone.part(dealt[first :: len(outboxes)]))
        for first in stream.permutation(len(outboxes))
    ]
