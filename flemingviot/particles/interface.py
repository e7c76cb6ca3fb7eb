"""What the kernels ask of a model and of a method.

Both are named tuples of plain arrays, whose Python methods Numba compiles into the scheduler that
calls them. A particle is one integer, which stands for its state: schedulers move, copy and
compare the integers, and only the model knows what they mean.
"""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numba import types
from numba.extending import overload_method

from cluster.compiling import NO_ALLOCATION
from cluster.streams import Stream

FORWARD, BACKWARD = 0, 1
"""Roles."""

KILL, CLONE = -1, -2
"""What `Dynamics.attempt` returns in place of a particle."""


class Dynamics(Protocol):
    """What can happen at a state."""

    def ceiling(self, particle: int, role: int) -> float:
        """The rate at which to call `attempt`: at least the total rate of all that can happen."""

    def attempt(self, particle: int, role: int, bits: np.uint64) -> tuple[int, bool]:
        """The particle after one attempt, or KILL or CLONE; and whether anything happened."""

    def weights(self, x: int, y: int) -> tuple[float, float]:
        """Two numbers in the ratio π(x) : π(y). Only methods with pairs ask for them."""

    def observe(self, tally: np.ndarray, particle: int, time: float) -> None:
        """Add this much time in the particle's state to the tally."""


class Method(Protocol):
    """How the members of one row of particles share their roles."""

    @property
    def swap_rate(self) -> float:
        """The rate at which to call `propose_swap`."""

    def members(self) -> int:
        """Particles in a row: 1, or 2 for a pair."""

    def total_rate(self, model: Dynamics, particles: np.ndarray, at: int) -> float:
        """A bound on the summed ceilings and swap rate of the row that starts `at`."""

    def forward_member(
        self, model: Dynamics, particles: np.ndarray, at: int, stream: Stream
    ) -> tuple[int, Stream]:
        """Which member of the row, 0 or 1, has the forward role in this event."""

    def propose_swap(
        self, model: Dynamics, particles: np.ndarray, at: int, bits: np.uint64
    ) -> None:
        """Exchange the members, or not."""


def _compile_as_method(declared: Callable[..., Any]) -> None:
    """Let compiled code call this method on any named tuple whose class defines it."""

    @functools.wraps(declared)  # Numba reads the signature.
    def choose(self: Any, *arguments: Any) -> Callable[..., Any] | None:
        return getattr(self.instance_class, declared.__name__, None)

    options = NO_ALLOCATION | {"forceinline": True}
    overload_method(types.BaseNamedTuple, declared.__name__, jit_options=options, strict=False)(
        choose
    )


for _protocol in Dynamics, Method:
    for _name, _member in vars(_protocol).items():
        if callable(_member) and not _name.startswith("_"):
            _compile_as_method(_member)
