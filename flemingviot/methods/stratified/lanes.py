"""The fused kernel of `kernels`, for a model that steps a particle in each lane of a vector."""

from typing import Any

import numpy as np

from cluster.compiling import hot, tight_kernel
from cluster.lanes.functions import Streams, exp, streams, uniforms
from cluster.lanes.vectors import WIDTH, any_lane, filled, floor, numbers, on_stack, where
from cluster.streams import Stream, next_bits, uniform
from flemingviot.methods.stratified.bins import Bins, descend
from flemingviot.methods.stratified.kernels import (
    GOLDEN_RATIO,
    LARGEST_GAIN,
    Flows,
    SegmentPlan,
    Workspace,
    add_launches,
    resample,
)
from flemingviot.models.process import LaneProcess, LanePropagator

_DIAL, _GAIN, _HOLD, _TIME, _KILLS, _EVENTS = range(6)
_LARGEST_WORD = 2.0**31 - 1


@hot
def _run_jumps(
    process: LaneProcess, x: Any, segment: SegmentPlan, found: Any, stream: Streams
) -> Streams:
    """As `run_segment`. Lengths differ by no more than 2, as all lanes wait for the longest."""
    rates, later, zero = on_stack(process), on_stack(process), filled(0.0)
    share, stream = uniforms(stream)
    left = floor(segment.steps + 0.5 + (share - 0.5) * min(segment.steps, 2.0))
    level, stream = uniforms(stream)
    draw, gain, time, kills, events = found[_DIAL], filled(1.0), zero, zero, zero
    while True:
        total = process.write_rates(x, rates)
        hold = where((total > 0) & (total < np.inf), 1 / total, np.nan)
        moves = (left > 0) & (gain > 0) & (hold > 0)
        if not any_lane(moves):
            break
        hazard, stay = process.hazard_at(x, rates), where(moves, hold, 0.0)
        time, kills = time + gain * stay, kills + where(moves, gain * hold * hazard, 0.0)
        extra = segment.rebirth * stay
        growth = 1 + where(extra < 1, extra, 1.0)
        gain, level, left = gain * growth, level * growth, left - 1
        if any_lane(level > 1):
            fresh, stream = uniforms(stream)
            moves, level = moves & (level <= 1), where(level > 1, fresh, level)
            gain = where(gain < LARGEST_GAIN, gain, LARGEST_GAIN)
        process.write_jump(x, rates, draw * total, later)
        if any_lane(hazard > 0):
            gain = where(moves & (process.exit_at(later) != 0), 0.0, gain)
        for k in range(process.dimension()):
            x[k] = where(moves, later[k], x[k])
        events += where(moves, 1.0, 0.0)
        draw, stream = uniforms(stream)
    found[_GAIN], found[_HOLD], found[_TIME] = gain, hold, time
    found[_KILLS], found[_EVENTS] = kills, events
    return stream


@hot
def _run_timed(
    scheme: LanePropagator, x: Any, rate: float, timing: Any, found: Any, stream: Streams
) -> Streams:
    """As `Iterations` does with any propagator."""
    life, risk, stream = scheme.follow(x, timing[0], timing[1], stream)
    time, has_left = life * timing[0].length, life < timing[1]
    exponent = rate * time
    gain = exp(where(exponent < 30, exponent, 30.0))
    found[_GAIN], found[_HOLD] = where(has_left & (risk == risk), 0.0, gain), 1 + 0 * risk
    found[_TIME] = where(exponent < 1e-5, time * (1 + exponent / 2), (gain - 1) / rate)
    found[_KILLS], found[_EVENTS] = risk + where(has_left, gain - 1, 0.0), life
    return stream


@tight_kernel
def run_segments(
    process: Any,
    workspace: Workspace,
    count: int,
    bins: Bins,
    quotas: np.ndarray,
    segment: SegmentPlan,
    segments: int,
    flows: Flows,
    jumps: bool | None,
    timing: Any,
    seeds: np.ndarray,
    stream: Stream,
) -> tuple[int, int]:
    """Of a `LaneProcess` that `jumps`, or a `LanePropagator` with its `timing`: one is None."""
    x, features, found = on_stack(process), on_stack(process), on_stack(process)
    words, measured, fates = numbers(x), numbers(features), numbers(found)
    values, parents, in_lanes = workspace.values, workspace.parents, streams(seeds)
    side, events, largest = 0, 0.0, _LARGEST_WORD if timing is None else np.inf
    for _ in range(segments):
        stream = resample(workspace, count, quotas, stream)
        source, target, alive = workspace.rows[side], workspace.rows[1 - side], 0
        dial, stream = next_bits(stream)
        home, last, launched, share, time, kills = -1, 0, workspace.ends[-1], 0.0, 0.0, 0.0
        for first in range(0, launched, WIDTH):
            for lane in range(WIDTH):
                dial, parent = dial + GOLDEN_RATIO, parents[min(first + lane, launched - 1)]
                fates[_DIAL * WIDTH + lane] = uniform(dial)
                for k in range(process.dimension()):
                    words[k * WIDTH + lane] = source[parent, k]
            if jumps is not None:
                in_lanes = _run_jumps(process, x, segment, found, in_lanes)
            if timing is not None:
                in_lanes = _run_timed(process, x, segment.rebirth, timing, found, in_lanes)
            process.write_features(x, features)
            for lane in range(min(WIDTH, launched - first)):
                while first + lane == last:
                    home, time, kills = home + 1, 0.0, 0.0
                    share, last = workspace.masses[home] / quotas[home], workspace.ends[home]
                time += fates[_TIME * WIDTH + lane]
                kills += fates[_KILLS * WIDTH + lane]
                events += fates[_EVENTS * WIDTH + lane]
                if first + lane + 1 == last:
                    add_launches(flows, home, workspace.masses[home], share, time, kills)
                weight, hold = share * fates[_GAIN * WIDTH + lane], fates[_HOLD * WIDTH + lane]
                if not weight:
                    continue
                row = target[np.uint64(alive)]
                for k in range(process.dimension()):
                    row[k] = min(words[k * WIDTH + lane], largest)
                    hold = np.nan if row[k] == largest else hold
                if hold != hold:
                    process.copy_row(row, workspace.rows[0, 0])
                    return 0, int(events)
                for k in range(segment.own):
                    values[np.uint64(k)] = measured[k * WIDTH + lane]
                for k in range(len(values) - segment.own):
                    values[np.uint64(segment.own + k)] = row[np.uint64(k)]
                place = np.uint32(descend(bins, values))
                workspace.weights[alive], workspace.holds[alive] = weight, hold
                workspace.bins[alive], workspace.order[alive] = place, parents[first + lane]
                flows.moves[home, place] += weight
                alive += 1
        if alive:
            side, count = 1 - side, alive
    for k in range(count * side):
        process.copy_row(workspace.rows[1, k], workspace.rows[0, k])
    return count, int(events)
