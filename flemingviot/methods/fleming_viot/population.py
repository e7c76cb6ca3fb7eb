"""What a scheduler works on, what it knows of the other shards, and what it reports."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from cluster.compiling import inline
from cluster.streams import Stream, next_bits, pick, uniform
from flemingviot.methods.particles.system import ROUND_ATTEMPTS
from flemingviot.models.process import Dynamics

RESAMPLINGS, SENT = 0, 1


class OtherShards(NamedTuple):
    """A resampling reaches beyond the shard with probability `share`."""

    share: float
    pool: np.ndarray
    """Rows drawn uniformly from all shards: the donors for kills."""
    clones: np.ndarray
    """Members drawn from those that all shards cloned for others in the last round."""
    sent: np.ndarray
    """The latest members that this shard has cloned for others, in a ring."""
    counts: np.ndarray
    """RESAMPLINGS of any kind, and clones SENT."""


class Population(NamedTuple):
    """It is changed in place."""

    particles: np.ndarray
    occupation: np.ndarray
    others: OtherShards

    @classmethod
    def alone(cls, particles: np.ndarray, tally_size: int = 1) -> "Population":
        """All in one piece, with no other shards."""
        nobody = np.empty(0, np.int32)
        others = OtherShards(0.0, nobody, nobody, nobody, np.zeros(2, np.int64))
        return cls(particles, np.zeros(tally_size), others)


class Covered(NamedTuple):
    time: float
    events: int
    attempts: int


def equal_windows(span: float, longest: float) -> tuple[float, int]:
    """The length and number of windows that fill the span, or else more than a round."""
    windows = math.ceil(min(span / longest, ROUND_ATTEMPTS))
    return min(span / windows, longest), windows


def in_stretches(run: Callable[[float], Covered], span: float, work: float) -> Iterator[Covered]:
    """`run` is told the time left, until the `span` is covered or so much `work` is done."""
    left = span
    while work > 0 and (left > 1e-9 * span or span == math.inf):
        yield (part := run(left))
        left, work = left - part.time, work - part.attempts


@inline
def is_remote(others: OtherShards, stream: Stream) -> tuple[bool, Stream]:
    """Count a resampling, and decide whether it reaches beyond the shard."""
    others.counts[RESAMPLINGS] += 1
    if others.share == 0:
        return False, stream
    bits, stream = next_bits(stream)
    return uniform(bits) < others.share, stream


@inline
def trade_clone(
    dynamics: Dynamics, others: OtherShards, clone: int, stream: Stream
) -> tuple[int, Stream]:
    """Send a clone off, and take in one that another shard sent.

    Arrivals are thus spread through the round at the right rate, and not all at its start.
    """
    place = others.counts[SENT] % len(others.sent)
    others.sent[place] = dynamics.overwrite(others.sent[place], clone)
    others.counts[SENT] += 1
    if len(others.clones) == 0:
        return clone, stream
    bits, stream = next_bits(stream)
    return others.clones[pick(bits, len(others.clones))[0]], stream
