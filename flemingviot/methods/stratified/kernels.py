"""The fused kernel of stratified Fleming–Viot: resample in each bin, then take a few steps.

With R the rate bound of a state, φ R is left unchanged by a step that multiplies the weight by
1 + λ/R, and stays put with probability λ / (R + λ). A step stands for a time 1/R. So a segment
costs the same in every state, however stiff the rates are, and needs no clock.

The first steps of a bin's particles use evenly spread random numbers. Each is still uniform, but
the copies of one parent then divide among its jumps almost exactly as the rates do.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cluster.compiling import cold, inline, likely, tight_kernel
from cluster.streams import Stream, next_bits, signed, steered, uniform
from flemingviot.methods.stratified.bins import Bins, descend
from flemingviot.models.process import IDLE, KILLED, Process, Walker

LAUNCHED, TIME, KILLS, PEAK = 0, 1, 2, 3
"""The rows of `Flows.by_bin`."""

# Only a λ that is still far off gains this much in a segment.
LARGEST_GAIN = 1e30
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class Workspace(NamedTuple):
    """Weighted particles, with room for as many as the quotas allow. The rest is scratch."""

    rows: np.ndarray
    """Two buffers, of which the first holds the particles between calls."""
    weights: np.ndarray
    bins: np.ndarray
    holds: np.ndarray
    """The time 1/R that each particle stands for."""
    order: np.ndarray
    """After a segment, the place that each particle's parent had before it."""
    parents: np.ndarray
    ends: np.ndarray
    masses: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, like: np.ndarray, room: int, bins: int, values: int) -> "Workspace":
        """For so many states `like` these, in so many bins."""
        rows = np.empty((2, room, *like.shape[1:]), like.dtype)
        (weights, holds), (own, order, parents) = np.ones((2, room)), np.empty((3, room), "u4")
        by_bin = np.empty(bins, "i8"), np.empty(bins)
        return cls(
            rows, weights, own, holds, order, parents, *by_bin, np.empty(values + 32)[16:-16]
        )

    def without_rows(self) -> "Workspace":
        """For `resample`, which then serves states of any kind."""
        return self._replace(rows=np.empty((0, 0, 0), np.int32))


class Flows(NamedTuple):
    """Sums over segments, by the bin in which they began."""

    moves: Any
    """The weight that arrived in each bin: dense while a kernel adds to it, and then sparse."""
    by_bin: np.ndarray
    """The weight LAUNCHED, its TIME and expected KILLS; and the PEAK weight of one segment."""
    shed: Any = None
    """More moves, by jumps that were not waited for. They add next to no noise."""

    def plus(self, other: "Flows") -> "Flows":
        by_bin = self.by_bin + other.by_bin
        by_bin[PEAK] = np.maximum(self.by_bin[PEAK], other.by_bin[PEAK])
        shed = [one for one in (self.shed, other.shed) if one is not None]
        return Flows(self.moves + other.moves, by_bin, sum(shed[1:], shed[0]) if shed else None)

    def reweighted(self, factors: np.ndarray | float) -> "Flows":
        """As if each bin had held so many times its weight."""
        factors = np.broadcast_to(factors, self.moves.shape[:1])
        moves, shed = (None if one is None else one.copy() for one in (self.moves, self.shed))
        for one in (one for one in (moves, shed) if one is not None):
            one.data *= np.repeat(factors, np.diff(one.indptr))
        return Flows(moves, self.by_bin * factors, shed)


class SegmentPlan(NamedTuple):
    """The mean number of `steps`, and the λ that makes up for the weight that is killed."""

    steps: float
    rebirth: float
    own: int
    """The number of the model's features."""


class Shedding(NamedTuple):
    """For jumps between two bins that are too rare to wait for.

    A path that makes one is dropped. In its stead, some paths shed a child at a random step, which
    makes such a jump with the weight that all of them would carry, and then takes the other steps.
    """

    is_rare: np.ndarray
    """From bin to bin."""
    origins: np.ndarray
    """The bins that have any. Paths from all bins are watched, as they may pass through these."""
    shares: np.ndarray
    """Of each bin's paths, the share that shed."""
    channels: int
    rows: np.ndarray
    """Scratch, for three states."""


@inline
def bin_of(
    process: Process, walker: Walker, row: np.ndarray, bins: Bins, values: np.ndarray, own: int
) -> np.uint32:
    """Of a walker that is at this row. The process has so many features of its `own`."""
    if len(bins.by_state):
        return bins.by_state[np.uint32(row[0])]
    process.features(walker, values)
    for word in range(len(values) - own):
        values[np.uint64(own + word)] = row[np.uint64(word)]
    return np.uint32(descend(bins, values))


@tight_kernel
def resample(workspace: Workspace, count: int, quotas: np.ndarray, stream: Stream) -> Stream:
    """Draw each occupied bin's quota of `parents`, systematically, to share its weight equally.

    Afterwards bin b's stop at `ends[b]`, and `masses[b]` is its share of the total weight.
    """
    ends, masses, weights, total = workspace.ends, workspace.masses, workspace.weights, 0.0
    for b in range(len(quotas)):
        ends[b], masses[b] = 0, 0.0
    for k in range(count):
        ends[workspace.bins[k]] += 1
        masses[workspace.bins[k]] += weights[k]
    first = 0
    for b in range(len(quotas)):
        ends[b], first = first, first + ends[b]
        total += masses[b]
    for k in range(count):
        workspace.order[np.uint64(ends[workspace.bins[k]])] = k
        ends[workspace.bins[k]] += 1
    first = filled = 0
    for b in range(len(quotas)):
        last, quota = ends[b], quotas[b]
        if masses[b] / total > 1e-300:
            bits, stream = next_bits(stream)
            scale, reached, taken = quota / masses[b], uniform(bits), 0
            for k in range(quota):
                workspace.parents[np.uint64(filled + k)] = 0
            # Mark where each parent's run begins, then fill the runs: no branch to mispredict.
            for place in range(first, last):
                parent = workspace.order[np.uint64(place)]
                reached += weights[parent] * scale
                wanted = min(int(reached), quota)
                workspace.parents[np.uint64(filled + (taken if wanted > taken else quota))] = parent
                taken = wanted
            latest = workspace.parents[np.uint64(filled)]
            for k in range(quota):
                latest = max(latest, workspace.parents[np.uint64(filled + k)])
                workspace.parents[np.uint64(filled + k)] = latest
            filled += quota
        first, ends[b], masses[b] = last, filled, masses[b] / total
    return stream


@tight_kernel
def arrive(
    workspace: Workspace,
    quotas: np.ndarray,
    times: np.ndarray,
    kills: np.ndarray,
    alive: np.ndarray,
    places: np.ndarray,
    growth: float,
    rate: float,
    flows: Flows,
) -> None:
    """Weigh and tally the `Segments` that a propagator made of the parents that `resample` drew.

    The survivors, in their order, have come to these `places`. Their weights `growth` makes up.
    """
    first = count = 0
    latest = gain = 0.0
    for home in range(len(quotas)):
        share, time, killed = workspace.masses[home] / quotas[home], 0.0, 0.0
        for k in range(first, workspace.ends[home]):
            if times[k] != latest:  # Most last alike.
                latest, gain = times[k], min(math.expm1(growth * times[k]), LARGEST_GAIN)
            time += gain / rate if rate else latest
            killed += kills[k] + gain * (not alive[k])
            if alive[k]:
                workspace.weights[count] = weight = share * (1 + gain)
                workspace.bins[count], workspace.order[count] = places[count], workspace.parents[k]
                flows.moves[home, places[count]] += weight
                count += 1
        if first < workspace.ends[home]:
            add_launches(flows, home, workspace.masses[home], share, time, killed)
        first = workspace.ends[home]


@inline
def add_launches(
    flows: Flows, home: int, mass: float, share: float, time: float, kills: float
) -> None:
    flows.by_bin[LAUNCHED, home] += mass
    flows.by_bin[TIME, home] += share * time
    flows.by_bin[KILLS, home] += share * kills
    flows.by_bin[PEAK, home] = max(flows.by_bin[PEAK, home], share)


@inline
def run_segment(
    process: Process,
    walker: Walker,
    steps: int,
    rebirth: float,
    dial: np.uint64,
    sums: tuple[float, float, int],
    stream: Stream,
) -> tuple[Walker, float, float, tuple[float, float, int], Stream]:
    """So many steps, the first of which draws the `dial`. It adds its time, kills and events.

    Returns the last state; the gain in weight, which is 0 after a kill; and the time 1/R that the
    state stands for, which is NaN at a fault of the model.
    """
    (time, kills, events), gain, left = sums, 1.0, steps
    # It grows as the gain does, and a step stays put if it passes 1. That spares a draw a step.
    bits, stream = next_bits(stream)
    level = uniform(bits)
    while True:
        hold = 1 / process.rate_bound(walker)
        if not 0 < hold < np.inf:
            return walker, 0.0, np.nan, (time, kills, events), stream
        if left == 0:
            return walker, gain, hold, (time, kills, events), stream
        left -= 1
        time += gain * hold
        kills += gain * hold * process.hazard(walker)
        extra = min(rebirth * hold, 1.0)
        gain, level = min(gain * (1 + extra), LARGEST_GAIN), level * (1 + extra)
        if not likely(level <= 1):
            bits, stream = next_bits(stream)
            level = uniform(bits)
        else:
            if left == steps - 1:
                stream = steered(stream, dial)
            walker, outcome, stream = process.step(walker, stream)
            events += outcome != IDLE
            if outcome == KILLED:
                return walker, 0.0, 0.0, (time, kills, events), stream


@inline
def _length(segment: SegmentPlan, bits: np.uint64) -> int:
    """It is random, or a chain of period 2 would never leave its half of the states."""
    return int(segment.steps * (0.5 + uniform(bits)) + 0.5)


@cold
def _rare_jump(
    process: Process,
    is_rare: np.ndarray,
    shedding: Shedding,
    bins: Bins,
    values: np.ndarray,
    own: int,
    stream: Stream,
) -> tuple[float, Stream]:
    """From the first scratch row to the third. Returns its rate, times how many there were."""
    origin, end, chosen = shedding.rows[0], shedding.rows[1], shedding.rows[2]
    count, kept = 0, 0.0
    for number in range(shedding.channels):
        rate = process.channel(origin, number, end)
        if rate > 0 and is_rare[bin_of(process, process.enter(end), end, bins, values, own)]:
            count += 1
            bits, stream = next_bits(stream)
            if uniform(bits) * count < 1:
                process.copy_row(end, chosen)
                kept = rate
    return kept * count, stream


@inline
def _run_watched(
    process: Process,
    workspace: Workspace,
    span: tuple[int, int, int, int, int],
    share: float,
    bins: Bins,
    segment: SegmentPlan,
    flows: Flows,
    shedding: Shedding,
    sums: tuple[float, float, int],
    stream: Stream,
) -> tuple[int, tuple[float, float, int], Stream]:
    """One bin's segments, a step at a time. Returns the particles so far, or −1 at a fault."""
    (home, first, last, side, alive), (time, kills, events) = span, sums
    values, own = workspace.values, segment.own
    spread, stream = next_bits(stream)
    for k in range(first, last):
        parent = workspace.parents[k]
        bits, stream = next_bits(stream)
        steps = _length(segment, bits)
        bits, stream = next_bits(stream)
        spread += GOLDEN_RATIO
        shed_at = int(steps * uniform(bits) / shedding.shares[home])
        start, weight, hold, shed, shed_from = workspace.rows[side, parent], 1.0, 0.0, 0.0, home
        for is_child in range(2):
            row, walker, place = workspace.rows[1 - side, alive], process.enter(start), home
            for step in range(max(steps, 1)):
                if step == shed_at and step < steps and shedding.origins[place] and not is_child:
                    process.leave(walker, shedding.rows[0])
                    shed, shed_from = weight / process.rate_bound(walker), place
                bits, stream = next_bits(stream)
                dial = bits if step or is_child else spread
                walker, gain, hold, sums, stream = run_segment(
                    process, walker, min(steps, 1), segment.rebirth, dial, (0.0, 0.0, 0), stream
                )
                time, kills = time + weight * sums[0], kills + weight * sums[1]
                weight, events = min(weight * gain, LARGEST_GAIN), events + sums[2]
                if hold != hold:
                    process.leave(walker, workspace.rows[0, 0])
                    return -1, (time, kills, events), stream
                if not weight:
                    break
                process.leave(walker, row)
                before, place = place, signed(bin_of(process, walker, row, bins, values, own))
                if shedding.is_rare[before, place] and not is_child:
                    weight = 0.0
                    break
            if weight:
                workspace.weights[alive], workspace.holds[alive] = share * weight, hold
                workspace.bins[alive], workspace.order[alive] = place, parent
                (flows.shed if is_child else flows.moves)[home, place] += share * weight
                alive += 1
            if is_child or not shed:
                break
            is_rare = shedding.is_rare[shed_from]
            rate, stream = _rare_jump(process, is_rare, shedding, bins, values, own, stream)
            start, weight = shedding.rows[2], shed * rate * steps / shedding.shares[home]
            steps -= shed_at + 1
            if not weight:
                break
    return alive, (time, kills, events), stream


@tight_kernel
def run_segments(
    process: Process,
    workspace: Workspace,
    count: int,
    bins: Bins,
    quotas: np.ndarray,
    segment: SegmentPlan,
    segments: int,
    flows: Flows,
    shedding: Shedding | None,
    stream: Stream,
) -> tuple[int, int]:
    """Resample and fly so many times. Returns the particles left, and the events.

    No particles means a fault of the model, at the state that is left in the first row.
    """
    side = events = 0
    for _ in range(segments):
        stream = resample(workspace, count, quotas, stream)
        source, target, first, alive = workspace.rows[side], workspace.rows[1 - side], 0, 0
        for home in range(len(quotas)):
            share, last = workspace.masses[home] / quotas[home], workspace.ends[home]
            if last == first:
                continue
            sums = 0.0, 0.0, events
            if shedding is not None:
                span = home, first, last, side, alive
                alive, sums, stream = _run_watched(
                    process, workspace, span, share, bins, segment, flows, shedding, sums, stream
                )
                if alive < 0:
                    return 0, sums[2]
            else:
                dial, stream = next_bits(stream)
                for k in range(first, last):
                    parent, row = workspace.parents[np.uint64(k)], target[np.uint64(alive)]
                    dial += GOLDEN_RATIO
                    bits, stream = next_bits(stream)
                    walker, steps = process.enter(source[parent]), _length(segment, bits)
                    walker, gain, hold, sums, stream = run_segment(
                        process, walker, steps, segment.rebirth, dial, sums, stream
                    )
                    if gain:
                        process.leave(walker, row)
                        place = bin_of(process, walker, row, bins, workspace.values, segment.own)
                        workspace.weights[alive], workspace.holds[alive] = share * gain, hold
                        workspace.bins[alive], workspace.order[alive] = place, parent
                        flows.moves[home, place] += share * gain
                        alive += 1
                    elif hold != 0:
                        process.leave(walker, workspace.rows[0, 0])
                        return 0, sums[2]
            (time, kills, events), first = sums, last
            add_launches(flows, home, workspace.masses[home], share, time, kills)
        if alive:  # If all were killed, nothing has been overwritten, and they try again.
            side, count = 1 - side, alive
    for k in range(count * side):
        process.copy_row(workspace.rows[1, k], workspace.rows[0, k])
    return count, events
