"""A round of stratified Fleming–Viot, whole or as a shard.

A replica solves its coarse chain from a history that fades as (age / time)³. When a round makes
up a share g of it and moves the solution from z to z′, the round reports z + (z′ − z) / g. These
values are nearly independent, and yet their mean has only the bias of the long history.
"""

import math
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from cluster.program import Keyed, Program
from cluster.store import Variable, with_error
from flemingviot.methods.particles.blind_spots import unexplored
from flemingviot.methods.particles.shards import POOL_ROWS
from flemingviot.methods.particles.system import ROUND_ATTEMPTS, Order, ParticleSystem, ShardOrder
from flemingviot.methods.stratified.coarse import NEGLIGIBLE, Solution
from flemingviot.methods.stratified.ensemble import PLENTY, Ensemble, Particles
from flemingviot.methods.stratified.estimator import STRANDED, BinnedEstimator
from flemingviot.methods.stratified.exit_audit import ExitAudit
from flemingviot.methods.stratified.kernels import KILLS, LAUNCHED, TIME, Flows
from flemingviot.methods.stratified.rare_jumps import missed_jump
from flemingviot.methods.stratified.stratifier import STAGE_SEGMENTS, Stratifier
from flemingviot.methods.stratified.ways_out import WaysOut
from flemingviot.models.matrix.model import REGIONS, MatrixModel
from flemingviot.models.propagator import FINER
from flemingviot.runs.batch_means import Tally
from flemingviot.runs.estimators import KILLING, MASS
from flemingviot.runs.prepared import Prepared
from flemingviot.runs.report import Findings

_STARTS = 16
# Kills in a step.
_RARE = 1e-5
# A run begins with less than plenty if a segment, or a relaxation, would take more work than this.
_FEWEST_ROWS, _SEGMENT_WORK, _RELAXATION_WORK = 20, 2.5e5, 3e6
_BATCH_WORK, _SEGMENTS_PER_BATCH = 5e5, (3, 32)
# The law within bins comes from snapshots, and is noisier than the rate.
_LUMPING_TOLERANCE, _LIGHT = 0.05, 0.01
_FADING_POWER = 3
_SEGMENTS_PER_SNAPSHOT, _MOST_SNAPSHOTS, _SNAPSHOT_WORDS = 12, 32, 1 << 19


class Replica(NamedTuple):
    ensemble: Ensemble
    latest: Flows
    """The last round's segments, which the history does not hold yet."""
    segments: int
    """How many those were."""
    age: float
    memory: float
    """The segments in the history, each counted as much as it has not faded."""

    def holding(self, particles: Particles) -> "Replica":
        return self._replace(ensemble=self.ensemble._replace(particles=particles))


class Migrants(NamedTuple):
    """What a shard hands in, and what it gets back."""

    flows: Flows
    travellers: Particles


def _reweighted(replica: Replica) -> tuple[Replica, Solution]:
    """After the latest segments have joined the history; and what they alone say of λ and φ."""
    particles, history, old = replica.ensemble
    age = replica.age + replica.segments
    fading = (replica.age / age) ** _FADING_POWER
    memory = fading * replica.memory + replica.segments
    ensemble = Ensemble.balanced(particles, replica.latest.plus(history.reweighted(fading)))
    new, leverage = ensemble.solution, memory / replica.segments
    found = new._replace(
        rate=old.rate + leverage * (new.rate - old.rate),
        weights=old.weights + leverage * (new.weights - old.weights),
    )
    return replica._replace(ensemble=ensemble, age=age, memory=memory), found


def _pieces(bins: np.ndarray, model: MatrixModel) -> np.ndarray:
    """Each bin, split among the regions."""
    return bins * (REGIONS + 1) + model.regions[1]


class StratifiedSystem(ParticleSystem):
    """A row is a particle in every bin."""

    estimator: BinnedEstimator
    # Even spreading makes noise fall as fast as bias, so a bias of no account could stay plain.
    resolution, links_wells, outgrows_bias = 0.002, True, True
    alternative = "give --features that follow the ways out more closely"

    def __init__(self, prepared: Prepared, chosen_because: str | None = None) -> None:
        self._chosen_because = chosen_because
        self.model, self.strata = model, strata = prepared.model, prepared.layout
        self.layouts = len(strata.layouts)
        numbers = {route: k for k, route in enumerate(strata.routes)}
        self._routes = [np.array([numbers[k] for k in one.routes], int) for one in strata.layouts]
        self._route_count = len(numbers)
        self._audit, count, ways = None, len(strata.centres), 0
        if strata.ways_out is not None:
            self._audit = ExitAudit(model.origin, WaysOut(*strata.ways_out), strata.particles)
            ways = len(self._audit.ways.ends)
        self.estimator = BinnedEstimator(prepared.estimator(), count, ways, self._route_count)
        self.attempt_rate, self._duration = strata.attempt_rate, strata.layouts[0].duration
        self.row_bytes = count * (4 * model.width + 12) // 2
        cheap = _SEGMENT_WORK / (self.attempt_rate * self._duration)
        mixing = _RELAXATION_WORK / (strata.full_bins * strata.relaxation * model.step_cost + 1)
        wanted = max(strata.particles, PLENTY)
        self.first_rows = max(int(min(wanted, cheap, mixing)), _FEWEST_ROWS)
        longest = max(layout.duration for layout in strata.layouts)
        segments = _BATCH_WORK / (self.attempt_rate * self.first_rows * longest)
        self.shortest_batch = round(np.clip(segments, *_SEGMENTS_PER_BATCH)) * longest

    @cached_property
    def stratifiers(self) -> list[Stratifier]:
        return [layout.stratifier(self.model) for layout in self.strata.layouts]

    def _bins_of_states(self) -> np.ndarray | None:
        is_table = isinstance(self.model, MatrixModel)
        return self.stratifiers[0].bins.by_state.astype(int) if is_table else None

    def start(self, order: Order, stream: np.random.Generator) -> tuple[Replica, int]:
        """From its survey's particles, and the events that this took.

        Starts of its own take over the heavy bins where they settle, so that a well which those
        bins hide makes the replicas disagree.
        """
        which = order.replica % self.layouts
        layout, stratifier = self.strata.layouts[which], self.stratifiers[which]
        starts = self.model.starts(_STARTS, order.replica, stream)
        if layout.particles is not None and (starts == starts[:1]).all():
            own, events = layout.particles.part(slice(0)), 0  # The survey began there too.
        else:
            own, events = stratifier.settled(starts, stream)
        if layout.particles is None or layout.history is None:
            ensemble, more, _ = stratifier.warm_up(own, self.strata.particles, stream)
            return Replica(ensemble, ensemble.history, STAGE_SEGMENTS, 0.0, 0.0), events + more
        by_bin = layout.history.by_bin
        launched, killed = by_bin[[LAUNCHED, KILLS]] / by_bin[LAUNCHED].sum()
        # On a barrier, a start is still sliding, and is far from the law of its bin.
        is_heavy = launched[own.bins] > _LIGHT / 10
        # So is one that never lived to settle, unless lives are short anyway.
        is_doomed = np.array_equal(own.rows, starts) and killed.sum() < _RARE * layout.steps
        own = own.part(is_heavy & (not is_doomed))
        kept = layout.particles.part(~np.isin(layout.particles.bins, own.bins))
        rows, weights, bins = Particles.joined([kept, own])
        weights = np.maximum(weights / np.bincount(bins, weights)[bins] * launched[bins], 1e-290)
        ensemble = Ensemble.balanced(Particles(rows, weights, bins), layout.history)
        return Replica(ensemble, ensemble.history, STAGE_SEGMENTS, 0.0, 0.0), events

    def _round(
        self, replica: Replica | None, order: Order, stream: np.random.Generator
    ) -> tuple[Replica, Tally]:
        which, segments = order.replica % self.layouts, self._segments(order)
        replica, settling = (replica, 0) if replica else self.start(order, stream)
        replica, found = _reweighted(replica)
        law, ensemble = self.estimator.law, replica.ensemble
        held, wanted = ensemble.solution, ensemble.quotas(self.model.can_be_killed, order.rows)
        room = _SNAPSHOT_WORDS // ensemble.particles.rows.size
        count = int(np.clip(min(segments // _SEGMENTS_PER_SNAPSHOT, room), 1, _MOST_SNAPSHOTS))
        legs = np.diff(np.linspace(0, segments, count + 1).astype(int)).tolist()
        seen: list[Particles] = []
        stratifier = self.stratifiers[which]
        stratifier = stratifier._replace(model=stratifier.model.refined(order.fineness))
        particles, latest, events = stratifier.run(
            ensemble.particles, wanted, held.rate, legs, stream, lambda now: seen.append(now.copy())
        )
        unfed = (held.weights > 0) & (held.weights < NEGLIGIBLE)
        stranded = bool(latest.by_bin[KILLS, unfed].any())
        snapshots = Particles.joined(seen)
        reported = self.stratifiers[0].bins_of(snapshots.rows) if which else snapshots.bins
        kills, time = latest.by_bin[[KILLS, TIME]]
        kills = (kills + law.shift * time)[: len(self._routes[which])] / time.sum()
        by_route = np.bincount(self._routes[which], kills, self._route_count)
        parts = snapshots, reported, self._fluxes(snapshots, stream), by_route, stranded
        tally = Tally(
            self.estimator.tally(found, held, *parts, order.span * order.rows),
            features=None,
            time=order.span,
            events=settling + events,
            attempts=int(
                segments * self.strata.layouts[which].duration * order.rows * self.attempt_rate
            ),
            resamplings=0,
            samples=law.samples(seen[-1].rows, seen[-1].weights, stream),
            extremes=law.extremes(snapshots.rows),
        )
        return replica.holding(particles)._replace(latest=latest, segments=segments), tally

    def _segments(self, order: Order) -> int:
        return max(
            1, round(order.span / self.strata.layouts[order.replica % self.layouts].duration)
        )

    def advance(
        self, replica: Replica | None, order: Order, stream: np.random.Generator
    ) -> tuple[Replica, Keyed]:
        rate = self.attempt_rate * FINER ** max(order.fineness, 0)
        work = order.span * order.rows * rate / (2 * ROUND_ATTEMPTS)
        order = order._replace(span=order.span / min(math.ceil(work), self._segments(order)))
        replica, tally = self._round(replica, order, stream)
        return replica, Keyed({order.system: tally})

    def advance_shard(
        self,
        replica: Replica | None,
        orders: ShardOrder,
        stream: np.random.Generator,
        inbox: Migrants | None,
    ) -> tuple[Replica, Keyed, Migrants]:
        """Some particles leave with the outbox, and others come back in the inbox."""
        order = orders.order
        if replica is not None and inbox is not None:
            particles = Particles.joined([replica.ensemble.particles, inbox.travellers])
            replica = replica.holding(particles)._replace(latest=inbox.flows)
        replica, tally = self._round(replica, order, stream)
        particles = replica.ensemble.particles
        shuffled = stream.permutation(len(particles.rows))
        leaving, staying = np.split(shuffled, [min(len(shuffled) // 2, POOL_ROWS)])
        outbox = Migrants(replica.latest, particles.part(leaving))
        return replica.holding(particles.part(staying)), Keyed({order.system: tally}), outbox

    def sharded(self, seed: int) -> Program:
        return Program(self.advance_shard, seed, exchange)

    def _fluxes(self, snapshots: Particles, stream: np.random.Generator) -> np.ndarray:
        """By each way out."""
        if self._audit is None:
            return np.zeros(0)
        states = self.model.origin_states(snapshots.rows)
        kills = self._audit.ways.kills(self._audit.model, states, stream)
        return snapshots.weights @ kills / snapshots.weights.sum()

    def missed_ways(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        strata, rate = self.strata, tally[KILLING] / tally[MASS]
        steps = tally[MASS] / self._duration * strata.full_bins * strata.layouts[0].steps
        if jump := missed_jump(strata.rare_jumps, steps, rate, min(error, rate)):
            return [jump]
        if self._audit is None or error == math.inf:
            return []
        fluxes, squares = tally[self.estimator.ways].reshape(2, -1)
        found, errors = fluxes / tally[MASS], np.sqrt(squares) / tally[MASS]
        return self.remedied(self._audit.missed_way(found, errors, rate, error))

    def blind_spots(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        doubt, model, rate = None, self.model, tally[KILLING] / tally[MASS]
        if isinstance(model, MatrixModel):
            bins, visits = self.stratifiers[0].bins.by_state.astype(int), tally[self.estimator.own]
            law = np.maximum(visits / visits.sum(), 0)
            # A bin may hold a second route, which the few particles there have not weighed.
            heaviest = np.zeros(bins.max() + 1)
            np.maximum.at(heaviest, bins, law)
            groups = np.where(law > _LIGHT * heaviest[bins], _pieces(bins, model), -1)
            claim = rate, 3 * error + _LUMPING_TOLERANCE * rate
            doubt = unexplored(model.chain, model.tables.killing, law, groups, claim)
        elif tally[STRANDED] > tally[MASS] / (2 * self.layouts):
            doubt = "Some bins hold an exit, but no particle ever reached them from the well."
        if self.strata.unfinished and not doubt:
            doubt = f"The search for ways out ran out of time where {self.strata.unfinished}."
        return self.missed_ways(tally, error, rows) or self.remedied(doubt)

    def completed(self, found: Findings) -> Findings:
        strata, borders = self.strata, self.estimator.borders
        (own, weights, shares), errors = (
            np.hsplit(one, borders) for one in (found.estimates, found.errors)
        )
        found.summary.update(bins=len(strata.centres), flight_time=self._duration)
        routes = sorted(zip(shares[0], errors[2][0], strata.routes, strict=True), reverse=True)
        found.summary["routes"] = {name: {"mean": m, "se": se} for m, se, name in routes if m > 0}
        if because := self._chosen_because:
            found.summary["warnings"].append(f"Stratified, because in a pilot run {because}.")
        arrays = with_error("bin_weight", ("bin",), np.maximum(weights[0], 0), errors[1][0])
        arrays["bin_progress"] = Variable(("bin", "coordinate"), strata.centres)
        arrays["coordinate"] = Variable(("coordinate",), np.array(strata.coordinates))
        if by_bin := strata.layouts[0].routes:
            arrays["bin_route"] = Variable(("bin",), np.array(by_bin))
        return found._replace(
            estimates=own,
            errors=errors[0],
            arrays={**found.arrays, **arrays},
            bins=self._bins_of_states(),
        )


def exchange(outboxes: list[Migrants], stream: np.random.Generator) -> list[Migrants]:
    """Every shard gets the flows of all, and an equal share of the travellers from each bin."""
    flows = reduce(Flows.plus, (outbox.flows for outbox in outboxes)).reweighted(1 / len(outboxes))
    everyone = Particles.joined([outbox.travellers for outbox in outboxes])
    dealt, shards = np.lexsort((stream.random(len(everyone.bins)), everyone.bins)), len(outboxes)
    return [Migrants(flows, everyone.part(dealt[k::shards])) for k in stream.permutation(shards)]
