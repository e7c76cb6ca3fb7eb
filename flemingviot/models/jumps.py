"""Models that are compiled jump processes. A state is a row of int32.

They know every rate, so methods can fuse stepping with resampling, and also run them backward.
"""

import abc
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NoReturn

import numpy as np

from cluster.compiling import for_kernel, inline, specialised, tight_kernel
from cluster.errors import InputError
from cluster.streams import Stream, kernel_stream, substream
from cluster.variates import exponential
from flemingviot.models.model import Model
from flemingviot.models.process import IDLE, KILLED, LaneProcess, Process, Walker
from flemingviot.models.propagator import ALIVE, Propagator, Segments

RATE_BOUND, HAZARD, FEATURES = 0, 1, slice(2, None)
"""The columns of `JumpModel.rates`."""
LONGEST_FLIGHT = 1 << 28
RARE_CHANCE = 3e-3
"""Jumps that a segment makes less often than this are not waited for."""


@inline
def fly(
    process: Process,
    origin: np.ndarray,
    clock: float,
    until: float,
    tally: np.ndarray | None,
    weight: float,
    stream: Stream,
) -> tuple[Walker, float, int]:
    """One free flight, by Gillespie's method.

    Returns the last state; the time of the kill, `until`, or NaN at a fault; and the events.
    """
    walker, events = process.enter(origin), 0
    for _ in range(LONGEST_FLIGHT):
        wait, stream = exponential(stream)
        rate_bound = process.rate_bound(walker)
        wait /= rate_bound
        if not clock + wait < until:
            if tally is not None:
                process.dwell(tally, walker, weight * (until - clock))
            return walker, until if rate_bound > 0 else math.nan, events
        if not wait > 0:
            break
        if tally is not None:
            process.dwell(tally, walker, weight * wait)
        clock += wait
        walker, outcome, stream = process.step(walker, stream)
        events += outcome != IDLE
        if outcome == KILLED:
            return walker, clock, events
    return walker, math.nan, events


@tight_kernel
def _fly_each(process: Process, rows: np.ndarray, times: np.ndarray, stream: Stream) -> int:
    """Each row until its time, which becomes that of its kill, or NaN. Returns the events."""
    events = 0
    for k in range(len(rows)):
        own = substream(stream, k)
        walker, times[k], made = fly(process, rows[k], 0.0, times[k], None, 0.0, own)
        process.leave(walker, rows[k])
        events += made
    return events


@tight_kernel
def measure_rates(process: Process, rows: np.ndarray, found: np.ndarray) -> None:
    """Write each row's rate bound, hazard and, if there is room, features to `found`."""
    for k in range(len(rows)):
        walker = process.enter(rows[k])
        found[k, 0], found[k, 1] = process.rate_bound(walker), process.hazard(walker)
        if found.shape[1] > 2:
            process.features(walker, found[k, 2:])


@tight_kernel
def _follow_channels(
    process: Process, rows: np.ndarray, rates: np.ndarray, ends: np.ndarray
) -> None:
    for row in range(len(rows)):
        for number in range(rates.shape[1]):
            rates[row, number] = process.channel(rows[row], number, ends[row, number])


class JumpModel(Model):
    """It is its own `Propagator`."""

    channels: int
    """How many numbers `Process.channel` takes."""
    shift: float = 0.0
    """The part of the killing rate that `process` leaves out, as it is the same everywhere."""
    time_step = 0.0
    snapshot_steps: ClassVar[int] = 150_000
    """The steps of all particles from one snapshot to the next: about a millisecond's worth."""
    has_rare_jumps = False
    """Whether one channel can be far rarer than the rest."""

    @abc.abstractmethod
    def process(self) -> Process:
        """A process with scratch space of its own. Its class is the same each time."""

    @abc.abstractmethod
    def explain(self, row: np.ndarray) -> str:
        """Why the rate bound here is not finite and positive: the key, the state and the remedy."""

    def propagator(self) -> Propagator:
        return self

    def advance(self, states: np.ndarray, duration: float, stream: np.random.Generator) -> Segments:
        ends, times = np.array(states, np.int32, order="C"), np.full(len(states), float(duration))
        if self.shift > 0:
            times = np.minimum(times, stream.exponential(1 / self.shift, len(times)))
        events = self.call(_fly_each, ends, times, kernel_stream(stream))
        if np.isnan(times).any():
            self.refuse(ends[np.isnan(times).argmax()])
        exits, killed = np.full(len(ends), ALIVE), times < duration
        exits[killed] = self.exits_taken(ends[killed], stream)
        return Segments(ends, times, exits, events)

    def lane_process(self) -> LaneProcess | None:
        """The same process on vectors, if it has such a form."""
        return None

    def exits_taken(self, rows: np.ndarray, stream: np.random.Generator) -> np.ndarray:
        """Which of the `exits` ended the particles that were killed at these rows."""
        return np.zeros(len(rows), int)

    def far_starts(self, near: np.ndarray) -> list[np.ndarray]:
        """Live states that can be reached from these, where the description suggests a well."""
        return []

    def refuse_if_irreversible(self) -> None:
        """Raise `NotReversible` if the description alone shows it, which saves a long search."""

    def explorer(self) -> "JumpModel":
        """The same model, in the form that is quickest to compile."""
        return self

    def jumps(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each channel's rate and end at each row."""
        rates = np.empty((len(rows), self.channels))
        ends = np.zeros((*rates.shape, self.width), np.int32)
        self.explorer().call(_follow_channels, for_kernel(rows, np.int32), rates, ends)
        return rates, ends

    def rare_entries(self, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray, float, bool]]:
        """Rare jumps that are no channel of their own, and that put off the exit.

        For each kind: its name, its rate at each row, the longest that its effect can last, and
        whether a feature shows it.
        """
        return iter(())

    def beside_exits(self, row: np.ndarray) -> np.ndarray:
        """States next to exits so small that a blind walk from this row would pass them by."""
        return np.empty((0, self.width), np.int32)

    @property
    def step_cost(self) -> float:
        return 1.0

    def call(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        """Call a kernel whose first argument is a process."""
        process = self.process()
        return specialised(kernel, type(process))(process, *arguments)

    def rates(self, rows: np.ndarray, measured: bool = False) -> np.ndarray:
        """The RATE_BOUND, HAZARD and perhaps FEATURES of each row, none of which is at fault."""
        found = np.empty((len(rows), 2 + (len(self.features.names) if measured else 0)))
        self.call(measure_rates, for_kernel(rows, np.int32), found)
        faults = np.flatnonzero(~((found[:, RATE_BOUND] > 0) & (found[:, RATE_BOUND] < np.inf)))
        if len(faults):
            raise InputError(self.explain(rows[faults[0]]))
        return found

    def rate_bounds(self, rows: np.ndarray) -> np.ndarray:
        return self.rates(rows)[:, RATE_BOUND]

    def step_rate(self, rows: np.ndarray) -> float:
        return float(self.rate_bounds(rows).mean())

    def measure(self, rows: np.ndarray) -> np.ndarray:
        return self.rates(rows, measured=True)[:, FEATURES]

    def refuse(self, row: np.ndarray) -> NoReturn:
        """Report the state at which a kernel gave up."""
        raise InputError(
            f"the rates explode: one particle made {LONGEST_FLIGHT:,} jumps while the others made "
            f"a few, and its total rate reached {self.rate_bounds(row[None])[0]:.3g}. Bound the "
            "growth, or absorb it."
        )


def jump_model(model: Model, method: str) -> JumpModel:
    """The model, for a method that needs its rates."""
    if not isinstance(model, JumpModel):
        raise InputError(
            f"{method} needs the rate of every jump, and this model can only be simulated. Use "
            "`qsd` with --method plain or stratified."
        )
    return model
