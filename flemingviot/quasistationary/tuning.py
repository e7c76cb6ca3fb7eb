"""The particle run as a job of rounds: it lengthens itself, and adds particles where it sees bias.

Every choice follows from the tallies, never from the clock or the cores.
"""

import math
from typing import Any

import numpy as np

from cluster.program import Unit
from cluster.progress import Status
from flemingviot.models.ranges import widened
from flemingviot.particles.rounds import Order, Tallies
from flemingviot.particles.shards import Pace, shard_orders, shard_sizes
from flemingviot.quasistationary.assessment import (
    STUCK_RHAT,
    Assessment,
    Level,
    assess,
    look_for_blind_spots,
)
from flemingviot.quasistationary.effort import Effort
from flemingviot.quasistationary.estimate import Estimate, estimate
from flemingviot.quasistationary.record import BATCHES_PER_BLOCK, FEWEST_BLOCKS, Record
from flemingviot.quasistationary.subject import Subject

GROWTH = 4
_MOST_GROWN_BYTES = 1 << 25
# Below this, Python's share of a batch is larger than the kernel's.
_BATCH_ATTEMPTS = 100_000
_FIXED_BATCHES = FEWEST_BLOCKS * BATCHES_PER_BLOCK


def _refutes(larger: Estimate, earlier: Estimate) -> bool:
    """Whether a larger size has shown an earlier one to be wrong, and is not just too short."""
    new, old = larger.found, earlier.found
    is_long = larger.clock >= earlier.clock / 2
    if new.mixed and (is_long or larger.burn_in != 0):
        return bool(new.reasons) or abs(new.rate - old.rate) > 4 * math.hypot(new.error, old.error)
    return is_long and new.rhat > STUCK_RHAT


class ParticleJob:
    """A `cluster.rounds.Job` whose units are (rows, replica), or (rows, replica, shard)."""

    def __init__(self, model: Subject, effort: Effort, swap_rate: float = 0.0) -> None:
        self.model, self.effort = model, effort
        self.replicas = effort.replica_count(model.members)
        self.events = 0
        self.samples: dict[int, np.ndarray] = {}
        """The latest states that each replica drew from its law, where that has no list."""
        self._extremes: np.ndarray | None = None
        self._top_rate = model.level_rate + swap_rate
        self._grows = effort.particles is None and effort.time is None
        self._burn_in = effort.burn_in
        if effort.burn_in is None and effort.time is not None:
            self._burn_in = effort.time / 4
        usual = model.first_rows * (1 if self._grows else GROWTH**2)
        rows = int(effort.particles or max(usual, 2 * GROWTH * effort.shards))
        self._first_rows = rows
        self.main = self._new_level(rows)
        smaller = rows // GROWTH
        self.check = (
            self._new_level(smaller if smaller >= 2 else rows * GROWTH) if effort.check else None
        )
        self._latest: Assessment | None = None
        self._fallback: Estimate | None = None
        self._done = False

    def _new_level(self, rows: int) -> Level:
        pace = Pace(self._top_rate, self._top_rate)
        if self._burn_in:
            return Level(rows, Record.new(self.replicas, 0.0, self._burn_in, forgets=False), pace)
        return Level(rows, self._new_record(rows), pace)

    def _batch_attempts(self, rows: int) -> float:
        """The first check keeps the main level's batches, and so discards the same burn-in."""
        main = max(rows, self._first_rows)
        least = max(_BATCH_ATTEMPTS, 2 * main, 2 * self.model.tally_size * self.effort.shards)
        return least * rows / main

    def _new_record(self, rows: int) -> Record:
        origin = self._burn_in or 0.0
        if self.effort.time is not None:
            span = (self.effort.time - origin) / _FIXED_BATCHES
        else:
            span = self._batch_attempts(rows) / (rows * (self._top_rate or 1.0))
            span = max(span, self.model.shortest_batch)
        return Record.new(self.replicas, origin, span, forgets=self._burn_in is None)

    def _burning_in(self, level: Level) -> bool:
        return level.record.origin < (self._burn_in or 0.0)

    def _needs_round(self, level: Level) -> bool:
        if self.effort.time is not None:
            return self._burning_in(level) or level.record.clock < self.effort.time * (1 - 1e-9)
        # A check that was once the main level starts out ahead, and waits.
        return level is self.main or level.record.clock <= self.main.record.clock

    def plan(self) -> dict[Unit, Any]:
        levels = [level for level in (self.main, self.check) if level is not None]
        if self._done or not any(map(self._needs_round, levels)):
            return {}
        # Large and small systems alternate, so that any stretch of the plan is a fair share.
        return {
            unit: order
            for replica in range(self.replicas)
            for level in levels
            for unit, order in self._orders(level, replica).items()
        }

    def _orders(self, level: Level, replica: int) -> dict[Unit, Any]:
        system, span = (level.rows, replica), float(level.record.remaining[replica])
        whole, shards = Order(system, replica, level.rows, span), self.effort.shards
        waits = span == 0 or not self._needs_round(level)
        if shards == 1:
            return {system: None if waits else whole}
        if waits:
            return {(*system, k): None for k in range(len(shard_sizes(level.rows, shards)))}
        parts = shard_orders(whole, shards, level.pace, like=self.main.rows)
        return {(*system, k): part for k, part in enumerate(parts)}

    def absorb(self, statistics: Tallies) -> None:
        self.events += sum(tally.events for tally in statistics.by_system.values())
        for (rows, replica), tally in statistics.by_system.items():
            if rows == self.main.rows and tally.samples is not None:
                self.samples[replica] = tally.samples
            if tally.extremes is not None:
                self._extremes = widened(self._extremes, tally.extremes)
        if self.check is not None:
            self.check = self._add(self.check, statistics)[0]
        self.main, finished_batch = self._add(self.main, statistics)
        if finished_batch and self.main.record.ends_block and self.effort.time is None:
            self._decide()

    def _add(self, level: Level, statistics: Tallies) -> tuple[Level, bool]:
        rows, record = level.rows, level.record
        own = {
            replica: tally
            if tally.features is not None
            else tally._replace(features=self.model.summarise(tally.occupation))
            for (size, replica), tally in statistics.by_system.items()
            if size == rows
        }
        if not own:
            return level, False
        exposure = rows * sum(tally.time for tally in own.values())
        # One more than was seen, so that rounds lengthen by steps where nothing is.
        work = np.sum([(tally.attempts, tally.resamplings) for tally in own.values()], axis=0) + 1
        pace = Pace(*(work / exposure).tolist())
        if not record.add(own):
            return level._replace(pace=pace), False
        if self._burning_in(level):
            return level._replace(record=self._new_record(rows), pace=pace), False
        idle = record.attempts < self.replicas * self._batch_attempts(rows) / 8
        if idle and len(record.batches) == 1 and self.effort.time is None and self._top_rate:
            # Far slower than the fastest state: begin again, with batches that hold some work.
            longer = record.span * 8
            if math.isfinite(longer * 1e30):
                record = Record.new(self.replicas, record.clock, longer, record.forgets)
        return level._replace(record=record, pace=pace), True

    def _target(self, found: Assessment) -> float:
        return self.effort.rtol * abs(found.rate + self.model.shift)

    def _decide(self) -> None:
        self._latest = found = assess(self.model, self.main, self.check)
        if found.error <= self._target(found):
            look_for_blind_spots(self.model, self.main, found)
            if not found.reasons:
                self._done = True
                return
        can_grow = self._grows and self.main.rows * self.model.row_bytes < _MOST_GROWN_BYTES
        if can_grow and found.wants_particles:
            if not found.reasons:
                self._fallback = self.best_estimate()
            settled = found.populous and math.isfinite(found.check_rate)
            earlier = (*self.main.earlier_rates, found.check_rate) if settled else ()
            self.check = self.main if self.effort.check else None
            self.main = self._new_level(self.main.rows * GROWTH)._replace(earlier_rates=earlier)
        elif not can_grow and found.hopeless:
            self._done = True

    def best_estimate(self) -> Estimate | None:
        """The run's answer as it stands: that of an earlier size, if it is the better one."""
        if not self.main.record.blocks:
            return self._fallback
        current = estimate(self.model, self.main, self.check)
        current = current._replace(laws=self.model.bounded(current.laws, self._extremes))
        if self._fallback is None or self._done or _refutes(current, self._fallback):
            return current
        trusted = [one for one in (current, self._fallback) if not one.found.reasons]
        return min(trusted, key=lambda one: one.found.error, default=current)

    def snapshot(self) -> dict[str, Any]:
        return {
            "levels": (self.main, self.check),
            "events": self.events,
            "burn_in": self._burn_in,
            "grows": self._grows,
            "fallback": self._fallback,
            "done": self._done,
            "samples": self.samples,
            "extremes": self._extremes,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """A run that was done decides again, as it may since have been asked for more."""
        (self.main, self.check), self.events = snapshot["levels"], snapshot["events"]
        self._burn_in, self._grows = snapshot["burn_in"], snapshot["grows"]
        self._fallback, self._done = snapshot["fallback"], False
        self.samples, self._extremes = snapshot.get("samples", {}), snapshot.get("extremes")
        if snapshot["done"] and self.effort.time is None:
            self._decide()

    def status(self) -> Status:
        text = f"{self.main.rows:,} particles, {self.events:.2g} events"
        if self.effort.time is not None:
            return Status(self.main.record.clock / self.effort.time, text)
        found = self._latest
        if found is None or not found.error > 0:
            return Status(0.0, text)
        share = 0.0 if found.reasons else (self._target(found) / found.error) ** 2
        return Status(share, f"{found.rate + self.model.shift:.4g} ± {found.error:.2g}, {text}")
