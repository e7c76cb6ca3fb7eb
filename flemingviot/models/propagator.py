"""Dynamics without resampling. A method that needs no more than this runs on every model."""

from typing import Any, NamedTuple, NoReturn, Protocol, runtime_checkable

import numpy as np

ALIVE = -1
"""In place of an exit's number."""
FINER = 4
"""The ratio of one time step to the next, where steps only approximate the dynamics."""


class Segments(NamedTuple):
    """What became of each state of a batch."""

    ends: np.ndarray
    """Those of the particles that left mean nothing."""
    times: np.ndarray
    """How long each was alive, with the whole of any time step in which it left."""
    exits: np.ndarray
    """The place in `Model.exits` of the one that each left by, or ALIVE."""
    events: int
    """The steps or jumps of them all."""
    risks: np.ndarray | None = None
    """If known: the sum of each one's chances of leaving, at the steps that it took."""

    @property
    def alive(self) -> np.ndarray:
        return self.exits == ALIVE

    @property
    def kills(self) -> np.ndarray:
        """On average each one's chance of having left, with as little noise as can be had."""
        return 1.0 * ~self.alive if self.risks is None else self.risks


class Propagator(Protocol):
    """It knows nothing of weights, bins or rebirth. Several threads may call it at once."""

    @property
    def time_step(self) -> float:
        """The time between looks for an exit, or 0 if exits are seen as they happen."""

    def advance(self, states: np.ndarray, duration: float, stream: np.random.Generator) -> Segments:
        """Advance each state by itself, for a whole number of time steps, or until it leaves.

        The `states` are left as they were. All random numbers come from the `stream`.
        """


@runtime_checkable
class Fusible(Protocol):
    """A `Propagator` whose steps a method can compile into a kernel of its own."""

    def scheme(self) -> Any:
        """Its `LanePropagator`."""

    def timing(self, duration: float) -> tuple[Any, int]:
        """The step and the number of them that `follow` takes for this duration."""

    def refuse(self, state: np.ndarray) -> NoReturn:
        """Report the fault of the model at this state."""


def staggered(
    propagator: Propagator, states: np.ndarray, duration: float, stream: np.random.Generator
) -> Segments:
    """With a further time step for half of them, or a chain of period 2 would move in lockstep."""
    made, step = propagator.advance(states, duration, stream), propagator.time_step
    if not step or not (more := made.alive & (stream.random(len(states)) < 0.5)).any():
        return made
    last, times = propagator.advance(made.ends[more], step, stream), made.times + step * more
    made.ends[more], made.exits[more] = last.ends, last.exits
    if made.risks is not None:
        made.risks[more] += last.kills
    return made._replace(times=times, events=made.events + last.events)
