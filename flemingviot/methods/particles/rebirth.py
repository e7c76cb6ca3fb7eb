"""Where a particle that has left starts again. Fused kernels have `from_survivors` built in."""

from collections.abc import Callable

import numpy as np

from flemingviot.models.propagator import Segments

Rebirth = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]
"""(the survivors, how many are wanted, stream) -> their states."""


def from_survivors(survivors: np.ndarray, count: int, stream: np.random.Generator) -> np.ndarray:
    """Fleming–Viot: the law tends to φ, and the rate of exits to λ."""
    return survivors.take(stream.integers(len(survivors), size=count), axis=0)


def at_source(source: np.ndarray) -> Rebirth:
    """Steady flux: the rate of exits tends to 1 over the mean time to one from these states."""
    return lambda survivors, count, stream: from_survivors(source, count, stream)


def reborn(
    starts: np.ndarray, segments: Segments, rebirth: Rebirth, stream: np.random.Generator
) -> np.ndarray:
    """The ends of the segments, with new states for those that left.

    If none is alive, the states that they started from stand in for the survivors.
    """
    ends, alive = segments.ends, segments.alive
    if len(lost := np.flatnonzero(~alive)):
        survivors = ends.compress(alive, axis=0) if len(lost) < len(ends) else starts
        ends[lost] = rebirth(survivors, len(lost), stream)
    return ends
