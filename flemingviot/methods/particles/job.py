"""A particle run as a job of rounds. Where it sees bias, it adds particles or refines the step."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cluster import limits
from cluster.errors import require
from cluster.program import Keyed, Plan
from cluster.progress import Status
from cluster.rounds import Stop
from cluster.store import Variable
from flemingviot.methods.particles.assessment import Assessment, Level, assess, look_for_blind_spots
from flemingviot.methods.particles.estimate import Estimate, estimate
from flemingviot.methods.particles.shards import Load, shard_orders, shard_sizes
from flemingviot.methods.particles.system import Order, ParticleSystem
from flemingviot.methods.particles.weighing import Weighing
from flemingviot.models.ranges import widened
from flemingviot.models.wells import Well, contenders, weights_in
from flemingviot.runs.batch_means import BATCHES_PER_BLOCK, FEWEST_BLOCKS, MOST_BLOCKS, BatchMeans
from flemingviot.runs.job import TunedJob
from flemingviot.runs.law_results import QsdResult
from flemingviot.runs.options import Effort
from flemingviot.runs.prepared import Prepared
from flemingviot.runs.report import Findings, qsd_result
from flemingviot.runs.verdict import STUCK_RHAT, verdict

GROWTH, _FINEST = 4, 6
_MOST_GROWN_BYTES = 1 << 25
# Below this, Python's share of a batch is larger than the kernel's.
_BATCH_ATTEMPTS = 100_000
_FIXED_BATCHES = FEWEST_BLOCKS * BATCHES_PER_BLOCK
_NO_ESTIMATE = "The run stopped before it had an estimate. Let it run for longer."


def _refutes(larger: Estimate, earlier: Estimate) -> bool:
    """Whether a larger size has shown an earlier one to be wrong, and is not just too short."""
    new, old = larger.found, earlier.found
    is_long = larger.clock >= earlier.clock / 2
    if new.mixed and (is_long or larger.burn_in != 0):
        return bool(new.reasons) or abs(new.rate - old.rate) > 4 * math.hypot(new.error, old.error)
    return is_long and new.rhat > STUCK_RHAT


class ParticleJob(TunedJob):
    """Its units are a level's key and a replica, and then any shard."""

    def __init__(self, system: ParticleSystem, prepared: Prepared, effort: Effort) -> None:
        super().__init__(effort)
        self.system, self.prepared, self.effort = system, prepared, effort
        self.estimator, self.wells = system.estimator, prepared.model.wells
        self._shift = self.estimator.shift if system.monitored is None else 0.0
        self.replicas = effort.replica_count(system.members)
        self.events = prepared.model.steps_taken
        self.samples: dict[int, np.ndarray] = {}
        """The latest states that each replica drew from its law, where it is not enumerated."""
        self._extremes: np.ndarray | None = None
        self._top_rate = system.attempt_rate + system.swap_rate
        self._grows = effort.particles is None and effort.time is None
        self._burn_in = effort.burn_in
        if effort.burn_in is None and effort.time is not None:
            self._burn_in = effort.time / 4
        usual = system.first_rows * (1 if self._grows else GROWTH**2)
        rows = int(effort.particles or max(usual, 2 * GROWTH * effort.shards))
        self._first_rows = rows
        self.main = self._new_level(rows)
        self.check, self.coarse = self._new_check(), self._new_coarse()
        self._latest: Assessment | None = None
        self._fallback: Estimate | None = None

    @property
    def levels(self) -> list[Level]:
        return list(filter(None, [self.main, self.check, self.coarse]))

    def _new_level(self, rows: int, fineness: int = 0, **earlier: Any) -> Level:
        burning = self._burn_in and BatchMeans.new(self.replicas, 0.0, self._burn_in, forgets=False)
        history, load = burning or self._new_history(rows), Load(self._top_rate, self._top_rate)
        return Level(rows, history, load, fineness=fineness, **earlier)

    def _new_check(self) -> Level | None:
        rows = self.main.rows // GROWTH if self.main.rows >= 2 * GROWTH else self.main.rows * GROWTH
        return self._new_level(rows, self.main.fineness) if self.effort.check else None

    def _new_coarse(self) -> Level | None:
        is_wanted = self.effort.check and self.prepared.model.integration_step
        return self._new_level(self.main.rows, self.main.fineness - 1) if is_wanted else None

    def _batch_attempts(self, rows: int) -> float:
        """The first check keeps the main level's batches, and so discards the same burn-in."""
        main = max(rows, self._first_rows)
        least = max(_BATCH_ATTEMPTS, 2 * main, 2 * self.estimator.tally_size * self.effort.shards)
        return least * rows / main

    def _new_history(self, rows: int) -> BatchMeans:
        origin = self._burn_in or 0.0
        if self.effort.time is not None:
            span = (self.effort.time - origin) / _FIXED_BATCHES
        else:
            span = self._batch_attempts(rows) / (rows * (self._top_rate or 1.0))
            span = max(span, self.system.shortest_batch)
        return BatchMeans.new(self.replicas, origin, span, forgets=self._burn_in is None)

    def _burning_in(self, level: Level) -> bool:
        return level.history.origin < (self._burn_in or 0.0)

    def _needs_round(self, level: Level) -> bool:
        if self.effort.time is not None:
            return self._burning_in(level) or level.history.clock < self.effort.time * (1 - 1e-9)
        # A check that was once the main level starts out ahead, and waits.
        is_minor = self.system.outgrows_bias or level is self.coarse
        share = 0.5 if is_minor and level.history.has_burnt_in else 1.0
        return level is self.main or level.history.clock <= share * self.main.history.clock

    def orders(self) -> Plan:
        if not any(map(self._needs_round, self.levels)):
            return {}
        # Large and small systems alternate, so that any stretch of the plan is a fair share.
        return {
            unit: order
            for replica in range(self.replicas)
            for level in self.levels
            for unit, order in self._orders(level, replica).items()
        }

    def _orders(self, level: Level, replica: int) -> Plan:
        unit, span = (*level.key, replica), float(level.history.remaining[replica])
        whole, shards = Order(unit, replica, level.rows, span, level.fineness), self.effort.shards
        waits = span == 0 or not self._needs_round(level)
        if shards == 1:
            return {unit: None if waits else whole}
        if waits:
            return {(*unit, k): None for k in range(len(shard_sizes(level.rows, shards)))}
        parts = shard_orders(whole, shards, level.load, like=self.main.rows)
        return {(*unit, k): part for k, part in enumerate(parts)}

    def absorb(self, statistics: Keyed) -> None:
        self.events += sum(tally.events for tally in statistics.values())
        for system, tally in statistics.items():
            if system[:-1] == self.main.key and tally.samples is not None:
                self.samples[system[-1]] = tally.samples
            if tally.extremes is not None:
                self._extremes = widened(self._extremes, tally.extremes)
        self.check = self.check and self._add(self.check, statistics)[0]
        self.coarse = self.coarse and self._add(self.coarse, statistics)[0]
        self.main, finished_batch = self._add(self.main, statistics)
        if finished_batch and self.main.history.ends_block:
            self.decide()

    def _add(self, level: Level, statistics: Keyed) -> tuple[Level, bool]:
        rows, history = level.rows, level.history
        own = {
            system[-1]: tally
            if tally.features is not None and self.system.monitored is None
            else tally._replace(features=self.system.summarise(tally.occupation))
            for system, tally in statistics.items()
            if system[:-1] == level.key
        }
        if not own:
            return level, False
        exposure = rows * sum(tally.time for tally in own.values())
        # One more than was seen, so that rounds lengthen by steps where nothing is.
        work = np.sum([(tally.attempts, tally.resamplings) for tally in own.values()], axis=0) + 1
        load = Load(*(work / exposure).tolist())
        if not history.add(own):
            return level._replace(load=load), False
        if self._burning_in(level):
            return level._replace(history=self._new_history(rows), load=load), False
        idle = history.attempts < self.replicas * self._batch_attempts(rows) / 8
        if idle and len(history.batches) == 1 and self.effort.time is None and self._top_rate:
            # Far slower than the fastest state: begin again, with batches that hold some work.
            longer = history.span * 8
            if math.isfinite(longer * 1e30):
                history = BatchMeans.new(self.replicas, history.clock, longer, history.forgets)
        return level._replace(history=history, load=load), True

    def _target(self, found: Assessment) -> float:
        return self.effort.rtol * max(abs(found.rate + self._shift), found.spread)

    def _judge(self) -> bool:
        self._latest = found = assess(self.system, self.main, self.check, self.coarse)
        if found.error <= self._target(found):
            look_for_blind_spots(self.system, self.main, found)
            if not found.reasons:
                return True
        can_grow = self._grows and self.main.rows * self.system.row_bytes < _MOST_GROWN_BYTES
        if can_grow and found.wants_particles:
            self._grow(found)
        elif self.main.fineness < _FINEST and found.wants_finer_steps(self._target(found)):
            self._fallback, self.coarse = self.best_estimate(), self.main
            finer = self.main.rows, self.main.fineness + 1
            self.main = self._new_level(*finer, earlier_change=found.step_change)
            self.check = self._new_check()
        return found.hopeless and not (can_grow and math.isfinite(found.error))

    def _grow(self, found: Assessment) -> None:
        self._fallback = self.best_estimate()
        main, settled = self.main, found.populous and math.isfinite(found.check_rate)
        rates = (*main.earlier_rates, found.check_rate) if settled else ()
        earlier = {"earlier_rates": rates, "earlier_change": main.earlier_change}
        self.main = self._new_level(main.rows * GROWTH, main.fineness, **earlier)
        self.check, self.coarse = main if self.effort.check else None, self._new_coarse()

    def best_estimate(self) -> Estimate | None:
        """The run's answer as it stands: that of an earlier size, if it is the better one."""
        if not self.main.history.blocks:
            return self._fallback
        passed = self._latest if self._done and self._latest and not self._latest.reasons else None
        current = self._estimate(self.main, self.check, passed)
        if self._fallback is None or self._done or _refutes(current, self._fallback):
            return current
        answers = current, self._fallback, *self._rechecked()
        trusted = [one for one in answers if not one.found.reasons]
        is_early = self._fallback.found.reasons and not current.found.mixed
        rest = self._fallback if is_early else current
        return min(trusted, key=lambda one: one.found.error, default=rest)

    def _rechecked(self) -> list[Estimate]:
        """The last size, as checked by this one, once this has done as much work.

        The size that spoke against it may only have had too little work to outgrow its own bias.
        """
        if not (self.system.outgrows_bias and self.main.earlier_rates and self.check):
            return []
        can_tell = GROWTH * self.main.history.clock >= self.check.history.clock
        return [self._estimate(self.check, self.main)] if can_tell else []

    def _estimate(
        self, main: Level, check: Level | None, passed: Assessment | None = None
    ) -> Estimate:
        found = estimate(self.system, main, check, self.coarse, passed)
        return found._replace(laws=self.estimator.bounded(found.laws, self._extremes))

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {
            "levels": (self.main, self.check),
            "coarse": self.coarse,
            "events": self.events,
            "burn_in": self._burn_in,
            "grows": self._grows,
            "fallback": self._fallback,
            "samples": self.samples,
            "extremes": self._extremes,
        }

    def restore(self, state: dict[str, Any]) -> None:
        (self.main, self.check), self.events = state["levels"], state["events"]
        self._burn_in, self._grows = state["burn_in"], state["grows"]
        self._fallback, self._extremes = state["fallback"], state.get("extremes")
        self.samples, self.coarse = state.get("samples", {}), state.get("coarse")
        super().restore(state)

    def before_resuming(self) -> None:
        if self.wells is None:
            self.wells = self.prepared.model.find_wells()

    def status(self) -> Status:
        text = f"{self.main.rows:,} particles, {self.events:.2g} events"
        if self.effort.time is not None:
            return Status(self.main.history.clock / self.effort.time, text)
        found = self._latest
        if found is None or not found.error > 0:
            return Status(0.0, text)
        share = 0.0 if found.reasons else (self._target(found) / found.error) ** 2
        return Status(share, f"{found.rate + self._shift:.4g} ± {found.error:.2g}, {text}")

    def check_memory(self) -> None:
        tallies, present = 8 * MOST_BLOCKS * self.estimator.tally_size, limits.memory()
        each = sum(self.system.row_bytes * level.rows + tallies for level in self.levels)
        needed = self.replicas * each
        require(
            needed <= present,
            f"{self.replicas} replicas of {self.main.rows:,} particles need {needed / 1e9:.1f} GB, "
            f"and this process may use {present / 1e9:.1f} GB. Lower --particles or --replicas.",
        )

    def result(self, stop: Stop, options: dict[str, Any]) -> QsdResult:
        found = self._findings(stop)
        found.summary.update(events=self.events, replicas=self.replicas, shards=self.effort.shards)
        if self.system.monitored is not None:
            found.summary["monitor"] = options["monitor"]
        if self.wells:
            self._weigh(self.wells, found.summary)
        return qsd_result(self.prepared, self.system.completed(found), options)

    def _findings(self, stop: Stop) -> Findings:
        best, effort, shift = self.best_estimate(), self.effort, self._shift
        if best is None:
            summary = self.summary(stop, [_NO_ESTIMATE], False) | {"particles": self.main.rows}
            summary |= {"decay_rate": math.nan, "decay_rate_se": math.nan}
            return Findings.unknown(self.estimator.size, summary)
        found, reasons = best.found, best.found.reasons
        if stop is Stop.OUT_OF_TIME and reasons and effort.time is not None:
            reasons = [
                f"The run reached a model time of {best.clock:.3g}, of the {effort.time:.3g} that "
                "was asked for. Give it more --seconds, or less --time."
            ]
        summary = self.summary(stop, reasons, not found.error > self._target(found), effort.check)
        summary |= {
            "decay_rate": found.rate + shift,
            "decay_rate_se": found.error,
            "particles": best.rows,
            "model_time": best.clock,
            "burn_in": best.burn_in,
            "bias": found.bias,
            "rhat_max": found.rhat,
            "ess_min": found.ess,
        }
        if self.prepared.model.integration_step:
            step = self.prepared.model.refined(best.fineness).integration_step
            summary |= {"time_step": step, "time_step_bias": found.step_bias}
        history = {
            "time": Variable(("time",), best.times),
            "batch_decay_rate": Variable(("replica", "time"), best.rates + shift),
        }
        if self.system.monitored is not None:
            summary |= self._bounded_rate()
            history["batch_monitored"] = history.pop("batch_decay_rate")
        samples = [states for _, states in sorted(self.samples.items())]
        return Findings(summary, best.laws, best.errors, history, samples)

    def _bounded_rate(self) -> dict[str, float]:
        """For a run that was not judged by it. Exits of rate 3/M are met in a particle-time M."""
        history, rows = next((one.history, one.rows) for one in self.levels if one.history.blocks)
        tallies = [one for one in np.sum(history.kept_blocks(), axis=0) if self.estimator.mass(one)]
        rates = np.array([self.estimator.summarise(tally)[0] for tally in tallies])
        time = rows * len(rates) * max(history.clock - history.burn_in, 1e-300)
        rate = max(rates.mean(), 0.0)
        error = rates.std() / math.sqrt(max(len(rates) - 1, 1))
        # Weighted particles see rarer exits than this, but nothing has checked that they saw all.
        error = max(error, math.sqrt(rate * time + 1) / time)
        rate += self.estimator.shift
        return {"decay_rate": rate, "decay_rate_se": error, "decay_rate_upper": rate + 3 * error}

    def _weigh(self, wells: Sequence[Well], summary: dict[str, Any]) -> None:
        """Amend the verdict, the reasons and the warnings of the `summary`."""
        model, shares = self.prepared.model, np.zeros(len(wells))
        passed, started = not summary["reasons"], model.wells is not None
        histories = [level.history for level in self.levels if level.history.kept_blocks()]
        if passed and started and histories:
            shares = self.estimator.summarise(histories[0].pooled_tally())[-len(wells) :]
        elif passed and self.samples:
            states = np.concatenate(list(self.samples.values()))
            shares = weights_in(wells, states, np.ones(len(states)))
        found = Weighing(wells, shares, summary["decay_rate"], model.state_name)
        # Stuck replicas disagree only if each well is the own well of one.
        dispersed = self.replicas >= len(contenders(wells))
        if reasons := found.reasons(passed and dispersed, started and not self.system.links_wells):
            summary |= verdict([*reasons, *summary["reasons"]])
        else:
            summary["warnings"] += found.notes()
