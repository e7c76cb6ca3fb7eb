"""How particles interact: plain Fleming–Viot, swapping and infinite swapping.

A row of particles is one forward particle, or a (forward, backward) pair. In every method a killed
member copies the member with the same role in a uniformly chosen other row, and a cloned member is
copied by it. The methods differ only in how the members of a pair come by their roles.

Kernels see the rows flattened, so `at` is the place of a row's first member.
"""

from typing import Any, NamedTuple

import numpy as np

from cluster.compiling import inline
from cluster.streams import Stream, next_bits, pick, uniform
from flemingviot.particles.abroad import Abroad, goes_abroad, trade_clone
from flemingviot.particles.interface import BACKWARD, FORWARD, KILL, Dynamics, Method


@inline
def signed(index: Any) -> Any:
    """Numba adds an unsigned integer to a signed one in floating point, so convert it first."""
    return np.int64(index)


@inline
def _pair(particles: np.ndarray, at: int) -> tuple[int, int]:
    return particles[np.uint64(at)], particles[np.uint64(at + 1)]


@inline
def _pair_rate(model: Dynamics, x: int, y: int) -> float:
    return model.ceiling(x, FORWARD) + model.ceiling(y, BACKWARD)


class Plain(NamedTuple):
    """Single particles, all forward."""

    swap_rate: float = 0.0

    def members(self) -> int:
        return 1

    def total_rate(self, model: Dynamics, particles: np.ndarray, at: int) -> float:
        return model.ceiling(particles[np.uint64(at)], FORWARD)


class Swap(NamedTuple):
    """A pair (x, y) becomes (y, x) at rate A · min(1, π(y) / π(x))."""

    swap_rate: float

    def members(self) -> int:
        return 2

    def total_rate(self, model: Dynamics, particles: np.ndarray, at: int) -> float:
        x, y = _pair(particles, at)
        return _pair_rate(model, x, y) + self.swap_rate

    def propose_swap(
        self, model: Dynamics, particles: np.ndarray, at: int, bits: np.uint64
    ) -> None:
        x, y = _pair(particles, at)
        here, there = model.weights(x, y)
        # Arithmetic, because a branch here would be mispredicted half the time.
        change = (x ^ y) * (uniform(bits) * here < there)
        particles[np.uint64(at)], particles[np.uint64(at + 1)] = x ^ change, y ^ change


class InfiniteSwap(NamedTuple):
    """At each event of a pair (x, y), x is forward with ν = π(x) / (π(x) + π(y))."""

    swap_rate: float = 0.0

    def members(self) -> int:
        return 2

    def total_rate(self, model: Dynamics, particles: np.ndarray, at: int) -> float:
        x, y = _pair(particles, at)
        return max(_pair_rate(model, x, y), _pair_rate(model, y, x))

    def forward_member(
        self, model: Dynamics, particles: np.ndarray, at: int, stream: Stream
    ) -> tuple[int, Stream]:
        bits, stream = next_bits(stream)
        x, y = _pair(particles, at)
        here, there = model.weights(x, y)
        return int(uniform(bits) * (here + there) > here), stream


@inline
def observe_row(
    model: Dynamics, method: Method, particles: np.ndarray, at: int, tally: np.ndarray, rate: float
) -> None:
    """Tally a row that is tried at this rate. Poisson times see time averages."""
    for member in range(method.members()):
        model.observe(tally, particles[np.uint64(at + member)], 1.0 / rate)


@inline
def other_row(rows: int, row: int, bits: np.uint64) -> int:
    """A uniform choice among the other rows."""
    other = signed(pick(bits, rows - 1)[0])
    return other + (other >= row)


@inline
def _pool_donor(
    model: Dynamics, method: Method, pool: np.ndarray, role: int, stream: Stream
) -> tuple[int, Stream]:
    """The member with this role in a uniformly chosen row of a shard's pool."""
    bits, stream = next_bits(stream)
    at = method.members() * signed(pick(bits, len(pool) // method.members())[0])
    forward, stream = method.forward_member(model, pool, at, stream)
    return pool[np.uint64(at + (forward ^ role))], stream


@inline
def act(
    model: Dynamics,
    method: Method,
    particles: np.ndarray,
    abroad: Abroad,
    place: int,
    role: int,
    bits: np.uint64,
    stream: Stream,
) -> tuple[bool, int, Stream]:
    """One attempt by the member at `place`. Returns whether it was an event, and where it fell."""
    outcome, happened = model.attempt(particles[np.uint64(place)], role, bits)
    if outcome >= 0:
        particles[np.uint64(place)] = outcome
        return happened, place, stream
    bits, stream = next_bits(stream)
    members = method.members()
    at = members * other_row(len(particles) // members, place // members, bits)
    forward, stream = method.forward_member(model, particles, at, stream)
    other = at + (forward ^ role)
    replaced = other + (place - other) * (outcome == KILL)
    donor = particles[np.uint64(place + other - replaced)]
    remote, stream = goes_abroad(abroad, stream)
    if remote and outcome == KILL:
        donor, stream = _pool_donor(model, method, abroad.pool, role, stream)
    elif remote:
        donor, stream = trade_clone(model, abroad, donor, stream)
    particles[np.uint64(replaced)] = model.overwrite(particles[np.uint64(replaced)], donor)
    return True, replaced, stream
