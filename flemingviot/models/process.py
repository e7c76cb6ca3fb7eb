"""What compiled kernels ask of a model.

Both are named tuples of plain arrays, whose Python methods Numba compiles into the kernel that
calls them. A `Process` serves particles that move alone for a while, and `Dynamics` serves those
that take turns event by event. Where a protocol's method has a body, that is its default.
"""

from typing import Any, Protocol

import numpy as np

from cluster.compiling import compiled_protocol
from cluster.streams import Stream

FORWARD, BACKWARD = 0, 1
"""Roles."""

KILL, CLONE = -1, -2
"""What `Dynamics.attempt` returns in place of a particle."""


IDLE, MOVED, KILLED = 0, 1, 2
"""What a step of a `Process` did."""

Walker = Any
"""A state in the form that is quickest to step: a number, or a tuple that stays in registers."""


@compiled_protocol
class Process(Protocol):
    """A killed jump process whose state is a row of int32.

    There is one walker at a time, so it may use scratch arrays of the process. It can be dropped
    without `leave`. Its path must follow from the row that it entered by and the stream alone.
    """

    def enter(self, row: np.ndarray) -> Walker:
        """The walker at this state."""

    def leave(self, walker: Walker, row: np.ndarray) -> None:
        """Write the walker's state to the row."""

    def rate_bound(self, walker: Walker) -> float:
        """The rate at which to call `step`: at least that of all jumps and killing together.

        Anything but a finite positive number marks a state at which the model is at fault.
        """

    def hazard(self, walker: Walker) -> float:
        """The killing rate, with the jumps into absorbing states."""

    def step(self, walker: Walker, stream: Stream) -> tuple[Walker, int, Stream]:
        """Jump, be killed or idle, each in proportion to its rate."""

    def features(self, walker: Walker, values: np.ndarray) -> None:
        """Write the model's `Features` to the first of the values."""

    def channel(self, row: np.ndarray, number: int, target: np.ndarray) -> float:
        """The rate of this one of the jumps, with its end in `target`; 0 if it would kill."""

    def dwell(self, tally: np.ndarray, walker: Walker, time: float) -> None:
        """Add this much time at the walker's state to the tally."""
        tally[0] += self.hazard(walker) * time

    def copy_row(self, source: np.ndarray, target: np.ndarray) -> None:
        for word in range(len(source)):
            target[np.uint64(word)] = source[np.uint64(word)]


Vectors = Any
"""Several from `cluster.lanes`, on the stack: as a state, one for each of its numbers."""
FEWEST_VECTORS = 6
"""The least `size` of an `InLanes`, as kernels keep their own sums in such room."""


@compiled_protocol
class InLanes(Protocol):
    """A model with a particle in each lane of a vector. Its class has the `size` of `on_stack`.

    It also has `Process.copy_row`.
    """

    def dimension(self) -> int:
        """The numbers in a state."""

    def exit_at(self, x: Vectors) -> Any:
        """Not 0 where the state is absorbing."""

    def write_features(self, x: Vectors, values: Vectors) -> None: ...


@compiled_protocol
class LaneProcess(InLanes, Protocol):
    """A jump process, none of whose steps is idle."""

    def write_rates(self, x: Vectors, values: Vectors) -> Any:
        """Those of the channels. Returns their sum, which is NaN at a fault of the model."""

    def hazard_at(self, x: Vectors, rates: Vectors) -> Any: ...

    def write_jump(self, x: Vectors, rates: Vectors, level: Any, values: Vectors) -> None:
        """The state after the first jump at which the sum of the rates passes the `level`."""


@compiled_protocol
class LanePropagator(InLanes, Protocol):
    """A `Propagator` in time steps."""

    def follow(self, x: Vectors, h: Any, steps: int, stream: Any) -> tuple[Any, Any, Any]:
        """Take so many steps, each of `h.length`, in place.

        Returns the steps that each lane lasted; its `Segments.risks`, or NaN at a fault of the
        model, where it stops; and the stream.
        """


@compiled_protocol
class Dynamics(Protocol):
    """What can happen in either role. A particle is an integer: its state, or where that is."""

    def ceiling(self, particle: int, role: int) -> float:
        """The rate at which to call `attempt`: at least the total rate of all that can happen."""

    def attempt(self, particle: int, role: int, bits: np.uint64) -> tuple[int, bool]:
        """The particle after one attempt, or KILL or CLONE; and whether anything happened."""

    def weights(self, x: int, y: int) -> tuple[float, float]:
        """Two numbers in the ratio π(x) : π(y). Only methods with pairs ask for them."""

    def observe(self, tally: np.ndarray, particle: int, time: float) -> None:
        """Add this much time in the particle's state to the tally."""

    def overwrite(self, replaced: int, donor: int) -> int:
        """A particle in the donor's state, to take the place of `replaced`."""
        return donor
