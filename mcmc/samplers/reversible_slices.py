"""Slice sampling along a line (Neal, 2003): it needs a rough width, and no tuning."""

import math
from collections.abc import Callable
from typing import Any

from cluster.compiling import inline
from cluster.streams import Stream, next_bits, uniform

# The most widths to step out, and the most shrinkages. Neither bound biases the draw.
TRIES = 100


def slice_sampler(energy: Callable[[Any, float], float]) -> Callable[..., tuple[float, Stream]]:
    """A compiled step for the density exp(−`energy(line, t)`)."""

    @inline
    def step(line: Any, start: float, width: float, stream: Stream) -> tuple[float, Stream]:
        bits, stream = next_bits(stream)
        ceiling = energy(line, start) - math.log(uniform(bits))
        bits, stream = next_bits(stream)
        low = start - width * uniform(bits)
        high = low + width
        bits, stream = next_bits(stream)
        downward = int(TRIES * uniform(bits))
        for _ in range(downward):
            if energy(line, low) > ceiling:
                break
            low -= width
        for _ in range(TRIES - 1 - downward):
            if energy(line, high) > ceiling:
                break
            high += width
        for _ in range(TRIES):
            bits, stream = next_bits(stream)
            trial = low + (high - low) * uniform(bits)
            if energy(line, trial) <= ceiling:
                return trial, stream
            low, high = (trial, high) if trial < start else (low, trial)
        return start, stream

    return step
