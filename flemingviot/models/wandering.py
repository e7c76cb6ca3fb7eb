"""Dispersed starts for a model that gives only one state: walks that ignore the rates.

Each walk favours some kinds of jump over others, so that they drift apart. They take only jumps
that can happen, and so keep every conservation law.
"""

import numpy as np

from cluster.compiling import tight_kernel
from cluster.streams import Stream, kernel_stream, next_bits, uniform
from flemingviot.models.space import Space
from flemingviot.particles.interface import Process

_WALKS = 32


@tight_kernel
def _wander(
    process: Process,
    rows: np.ndarray,
    favours: np.ndarray,
    lengths: np.ndarray,
    target: np.ndarray,
    stream: Stream,
) -> None:
    for walk in range(len(rows)):
        for _ in range(lengths[walk]):
            bits, stream = next_bits(stream)
            level, low, high = uniform(bits) * favours[walk, -1], 0, favours.shape[1] - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if favours[walk, middle] < level else (low, middle)
            if process.channel(rows[walk], low, target) > 0:
                process.copy_row(target, rows[walk])


def wandered(
    space: Space,
    home: np.ndarray,
    reach: int,
    count: int,
    replica: int,
    stream: np.random.Generator,
) -> np.ndarray:
    """`Space.starts`, from walks of up to `reach` tries. The first replica starts at `home`."""
    walks = np.tile(home.astype(np.int32), (_WALKS, 1))
    favours = np.exp(2 * stream.standard_normal((_WALKS, space.channels))).cumsum(axis=1)
    lengths = stream.integers(reach + 1, size=_WALKS)
    lengths[0] = reach if replica else 0
    space.call(_wander, walks, favours, lengths, np.empty_like(walks[0]), kernel_stream(stream))
    rows = walks[stream.integers(_WALKS, size=count)]
    rows[::2] = walks[0]
    return rows
