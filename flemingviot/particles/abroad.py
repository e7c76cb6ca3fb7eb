"""What a shard's kernel knows of the other shards."""

from typing import NamedTuple

import numpy as np

from cluster.compiling import inline
from cluster.streams import Stream, next_bits, pick, uniform
from flemingviot.particles.interface import Dynamics

RESAMPLINGS, SENT = 0, 1


class Abroad(NamedTuple):
    """A resampling reaches beyond the shard with probability `share`."""

    share: float
    pool: np.ndarray
    """Rows drawn uniformly from all shards: the donors for kills."""
    clones: np.ndarray
    """Members drawn from those that all shards cloned abroad in the last round."""
    sent: np.ndarray
    """The latest members that this shard has cloned abroad, in a ring."""
    counts: np.ndarray
    """RESAMPLINGS of any kind, and clones SENT."""


def alone() -> Abroad:
    """For a system that is all in one piece."""
    nobody = np.empty(0, np.int32)
    return Abroad(0.0, nobody, nobody, nobody, np.zeros(2, np.int64))


@inline
def goes_abroad(abroad: Abroad, stream: Stream) -> tuple[bool, Stream]:
    """Count a resampling, and decide whether it reaches beyond the shard."""
    abroad.counts[RESAMPLINGS] += 1
    if abroad.share == 0:
        return False, stream
    bits, stream = next_bits(stream)
    return uniform(bits) < abroad.share, stream


@inline
def trade_clone(model: Dynamics, abroad: Abroad, clone: int, stream: Stream) -> tuple[int, Stream]:
    """Send a clone off, and take in one that another shard sent.

    Arrivals are thus spread through the round at the right rate, and not all at its start.
    """
    place = abroad.counts[SENT] % len(abroad.sent)
    abroad.sent[place] = model.overwrite(abroad.sent[place], clone)
    abroad.counts[SENT] += 1
    if len(abroad.clones) == 0:
        return clone, stream
    bits, stream = next_bits(stream)
    return abroad.clones[pick(bits, len(abroad.clones))[0]], stream
