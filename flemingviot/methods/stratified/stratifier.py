"""The weighted-ensemble iteration: resample in each bin, then advance every particle by a segment.

A jump model takes a number of steps. Any other is advanced by its `Propagator`, for a time τ. A
path that is alive for t then gains the weight G(t) = exp(λt), or (1 − λ dt)^(−t/dt) in time steps,
which makes up for those that are killed, and stands for the time (G(t) − 1) / λ.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse

from cluster.compiling import for_kernel, specialised
from cluster.lanes.functions import seeds
from cluster.streams import kernel_stream
from flemingviot.methods.stratified import kernels, lanes
from flemingviot.methods.stratified.bins import Bins, one_bin
from flemingviot.methods.stratified.ensemble import Ensemble, Particles
from flemingviot.methods.stratified.kernels import LAUNCHED, Flows
from flemingviot.models.jumps import JumpModel
from flemingviot.models.model import Model
from flemingviot.models.propagator import Fusible, staggered

STAGE_SEGMENTS = 24
_WARM_UP_MEMORY, _WARM_UP_WORK = 0.7, 6e7
_FEWEST_STAGES, _MOST_STAGES, _STEADY_RANGE = 4, 60, 1.7
_NOTICEABLE_IMPORTANCE, _STRAY_SHARE = 0.02, 0.02
_SETTLING_SEGMENTS, _SETTLING_STEPS, _SETTLING_WORK, _MOST_TURNS = 16, 1000.0, 1e8, 64
# The steps that take as long as to solve the chain of bins, over their number squared.
_SOLVING = 3.0


def values_of(model: Model, rows: np.ndarray, count: int | None = None) -> np.ndarray:
    """What bins can read, or the first so many: the features, and then a state's own numbers."""
    origin, states = model.origin, model.origin_states(rows)
    measured = origin.measure(states)
    if not origin.rows_are_coordinates or (count is not None and count <= measured.shape[1]):
        return measured[:, :count]
    if not measured.size:
        return origin.coordinates(states)[:, :count].astype(float, copy=False)
    return np.hstack([measured, origin.coordinates(states)])[:, :count]


class Stratifier(NamedTuple):
    """The bins of a model, and the mean number of `steps` in a segment."""

    model: Model
    bins: Bins
    steps: float
    rare: np.ndarray = np.empty((0, 2), int)
    """Pairs of bins, from and to, between which jumps are shed and not waited for."""

    def is_rare(self) -> np.ndarray:
        """The `rare` pairs as a table, from bin to bin."""
        table = np.zeros((self.bins.number, self.bins.number), bool)
        table[tuple(self.rare.T)] = True
        return table

    def bins_of(self, rows: np.ndarray) -> np.ndarray:
        if len(self.bins.by_state):
            return self.bins.by_state[rows[:, 0]]
        if self.bins.number == 1 or not len(rows):
            return np.zeros(len(rows), np.uint32)
        return self.bins.at(values_of(self.model, rows, self.bins.values_read))

    def placed(self, rows: np.ndarray, weights: np.ndarray) -> Particles:
        return Particles(rows, weights, self.bins_of(rows))

    def segment_cost(self, particles: Particles) -> float:
        """For one particle, in ordinary steps."""
        lines = 0 if len(self.bins.by_state) else int(self.bins.first_lines[1]) - 1
        steps = self.steps + self.model.segment_overhead(particles.rows)
        return (steps * self.model.step_cost + lines) * (2 if len(self.rare) else 1)

    def run(
        self,
        particles: Particles,
        wanted: np.ndarray,
        rate: float,
        legs: list[int],
        stream: np.random.Generator,
        look: Callable[[Particles], None] | None = None,
    ) -> tuple[Particles, Flows, int]:
        """Make so many segments in each leg, with the `wanted` particles in each bin.

        After each leg, `look` sees the particles weighted by time, as φ is. Returns the events too.
        """
        going = Iterations(self, particles, wanted, rate, stream)
        for segments in legs:
            going.advance(segments)
            if look is not None:
                look(going.snapshot)
        return going.particles.copy(), going.flows, going.events

    def settled(self, rows: np.ndarray, stream: np.random.Generator) -> tuple[Particles, int]:
        """From the starts in these `rows`, with equal weights. Returns the events too.

        A start far from any well carries weight to the exit as it slides down, which can outweigh
        the true flux by many powers of ten long afterwards. So they first run with no bins.
        """
        jumps = isinstance(self.model, JumpModel)
        turns = min(self.model.width, _MOST_TURNS) / 4 * jumps  # A jump moves few of its numbers.
        steps = _SETTLING_STEPS * max(self.model.segment_overhead(rows) / 6, turns, 1)
        count = len(rows) if jumps else max(len(rows), self.model.batch)
        most = _SETTLING_WORK / (_SETTLING_SEGMENTS * count * self.model.step_cost)
        alone = Stratifier(self.model, one_bin(), min(steps, most))
        starts, quota = alone.placed(rows, np.ones(len(rows))), np.array([len(rows)])
        ends, _, events = alone.run(starts, quota, 0.0, [_SETTLING_SEGMENTS], stream)
        return self.placed(ends.rows, np.ones(len(ends.rows))), events

    def warm_up(
        self,
        particles: Particles,
        most: int,
        stream: np.random.Generator,
        explores: bool = False,
        relaxation: float = 0.0,
    ) -> tuple[Ensemble, int, float]:
        """Fly and reweight in short stages, until λ steadies and no more bins turn up.

        A few stages last the `relaxation`, in steps, or a slow arm would seem to have stopped.
        Returns the events, and the work in steps, as well.
        """
        count, work = self.bins.number, 0.0
        longest = max(STAGE_SEGMENTS / (1 + explores), relaxation / _FEWEST_STAGES / self.steps)
        wanted, ensemble, rate = np.full(count, most), None, 0.0
        rates: list[float] = []
        known, quiet, events = np.zeros(count, bool), 0, 0
        for _ in range(_MOST_STAGES):
            cost = self.segment_cost(particles)
            held = max(wanted[np.unique(particles.bins)].sum(), wanted.sum() / 4)
            segments = int(np.clip(_WARM_UP_WORK / 4 / (cost * held), 2, longest))
            particles, flows, made = self.run(particles, wanted, rate, [segments], stream)
            work += segments * cost * len(particles.rows) + _SOLVING * count**2
            if ensemble is not None:
                # Bin by bin, since the weights of the start can be wrong by many powers of ten.
                now, before = flows.by_bin[LAUNCHED], ensemble.history.by_bin[LAUNCHED]
                fading = _WARM_UP_MEMORY * now / np.maximum(before, 1e-300)
                flows = flows.plus(ensemble.history.reweighted(fading))
            ensemble, events = Ensemble.balanced(particles, flows), events + made
            particles, solution = ensemble.particles, ensemble.solution
            rates.append(solution.rate)
            # The wrong laws that bins start with make λ far too high, and it falls for a while.
            recent = rates[-_FEWEST_STAGES - 1 :]
            is_steady = max(recent) / _STEADY_RANGE <= solution.rate <= min(recent) * 10
            wanted, rate = ensemble.quotas(self.model.can_be_killed, most, explores), solution.rate
            searching = ensemble.is_searching(self.model.can_be_killed)
            fresh = solution.importance > (0 if searching else _NOTICEABLE_IMPORTANCE)
            fresh = ~known & (ensemble.within_reach() if explores and rate else fresh)
            # Among hundreds of bins, noise alone turns up a few at every stage.
            is_quiet = fresh.sum() <= _STRAY_SHARE * known.sum() * (not searching)
            known, quiet = known | fresh, quiet + 1 if is_quiet else 0
            is_warm = is_steady and quiet >= _FEWEST_STAGES * (0.5 if explores else 1 + searching)
            if is_warm or work > _WARM_UP_WORK:
                break
        assert ensemble is not None
        return ensemble, events, work


def _in_lanes(process: Any) -> Callable[..., tuple[int, int]]:
    kind: type = type(process)
    return partial(specialised(lanes.run_segments, kind), process)


class Iterations:
    """Particles in a workspace, and the sums of their segments so far."""

    def __init__(
        self,
        stratifier: Stratifier,
        first: Particles,
        wanted: np.ndarray,
        rate: float,
        stream: np.random.Generator,
    ) -> None:
        self.stratifier, self.wanted, self.rate, self.stream = stratifier, wanted, rate, stream
        self.count, self.events, bins = len(first.rows), 0, len(wanted)
        self._own = len(stratifier.model.features.names)
        self._shedding = self._plan_shedding(first) if len(stratifier.rare) else None
        children = wanted.sum() if self._shedding else 0
        room, values = (
            max(self.count, int(wanted.sum() + children)) + 1,
            stratifier.bins.values_read,
        )
        self.space = kernels.Workspace.of(first.rows, room, bins, max(self._own, values))
        shed = np.zeros((bins, bins)) if self._shedding else None
        self._sums = Flows(np.zeros((bins, bins)), np.zeros((4, bins)), shed)
        for held, given in zip(self.particles, first, strict=True):
            held[:] = given

    def _plan_shedding(self, first: Particles) -> kernels.Shedding:
        """To shed takes a look at every channel, so about as much work goes to that as to steps."""
        model, is_rare = cast(JumpModel, self.stratifier.model), self.stratifier.is_rare()
        cost = model.channels * model.segment_overhead(first.rows) / 3
        shares = np.minimum(np.maximum(self.stratifier.steps / cost, 0.5 / self.wanted), 1)
        rows = np.zeros((3, model.width), np.int32)
        return kernels.Shedding(is_rare, is_rare.any(axis=1), shares, model.channels, rows)

    @property
    def particles(self) -> Particles:
        space = self.space
        return Particles(space.rows[0], space.weights, space.bins).part(slice(self.count))

    @property
    def snapshot(self) -> Particles:
        """The particles weighted by time, as φ is."""
        now = self.particles
        return now._replace(weights=now.weights * self.space.holds[: self.count])

    @property
    def parents(self) -> np.ndarray:
        """The place that each particle's parent had, one segment ago."""
        return self.space.order[: self.count]

    @property
    def flows(self) -> Flows:
        moves, by_bin, shed = self._sums
        return Flows(
            sparse.csr_array(moves), by_bin, None if shed is None else sparse.csr_array(shed)
        )

    def advance(self, segments: int) -> None:
        model, _, steps, _ = self.stratifier
        if isinstance(model, JumpModel):
            if self._shedding is None and (process := model.lane_process()):
                self._fused(_in_lanes(process), segments, True, None, seeds(self.stream))
            else:
                self._fused(partial(model.call, kernels.run_segments), segments, self._shedding)
            if self.count == 0:
                model.refuse(self.space.rows[0, 0])
        elif isinstance(propagator := model.propagator(), Fusible):
            timing = propagator.timing(steps / model.step_rate(self.particles.rows))
            self._fused(_in_lanes(propagator.scheme()), segments, None, timing, seeds(self.stream))
            if self.count == 0:
                propagator.refuse(self.space.rows[0, 0])
        else:
            self._by_propagator(segments)

    def _fused(self, kernel: Callable[..., tuple[int, int]], segments: int, *own: Any) -> None:
        _, bins, steps, _ = self.stratifier
        plan = bins.for_kernel(), self.wanted, kernels.SegmentPlan(steps, self.rate, self._own)
        sums = segments, self._sums, *own, kernel_stream(self.stream)
        self.count, made = kernel(self.space, self.count, *plan, *sums)
        self.events += made

    def _by_propagator(self, segments: int) -> None:
        model, space, wanted, stream = self.stratifier.model, self.space, self.wanted, self.stream
        propagator, step_rate = model.propagator(), model.step_rate(self.particles.rows)
        step, rate = propagator.time_step, float(min(self.rate, step_rate / 2))
        growth = -math.log1p(-rate * step) / step if step else rate
        steps, scratch = self.stratifier.steps, space.without_rows()
        duration = (max(int(steps), 1) if step else steps) / step_rate
        for _ in range(segments):
            kernels.resample(scratch, self.count, wanted, kernel_stream(stream))
            starts = space.rows[0].take(space.parents[: space.ends[-1]], axis=0)
            made = staggered(propagator, starts, duration, stream)
            ends = made.ends if (alive := made.alive).all() else made.ends.compress(alive, axis=0)
            fates = for_kernel(made.times, float), for_kernel(made.kills), alive
            places = self.stratifier.bins_of(ends)
            kernels.arrive(scratch, wanted, *fates, places, growth, rate, self._sums)
            # If all were killed, nothing has been overwritten, and they try again.
            space.rows[0, : len(ends)], self.count = ends, len(ends) or self.count
            self.events += made.events
