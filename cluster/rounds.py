"""The one loop that drives a run: progress, the time limit and Ctrl-C belong here.

A run is a series of rounds. In each, a `Job` plans some work for each of its units (replicas,
chains), a pure function advances them, and the job absorbs their merged statistics. The job never
sees a unit's state, the threads or the clock, so its numbers depend on none of them.
"""

import enum
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from cluster.progress import Status, progress_bar
from cluster.resources import Resources
from cluster.streams import generator

Unit = tuple[int, ...]
"""Names a replica or a chain. With the seed and the round's number, it keys the random stream."""

Advance = Callable[[Any, Any, np.random.Generator], tuple[Any, Any]]
"""(state, order, stream) -> (state, statistics). The state is None in a unit's first round.

It may change the state in place. It should take about a fifth of a second at most.
"""

_POLL_SECONDS = 0.05


class Mergeable(Protocol):
    """Statistics that combine: `a.merge(b)` describes the work of both, `a`'s first."""

    def merge(self, other: Self) -> Self: ...


class Job(Protocol):
    """What the loop needs to know of a computation."""

    def plan(self) -> Mapping[Unit, Any]:
        """An order for each unit in the next round; empty once the job is done.

        A unit that is left out is dropped. One whose order is None waits.
        """

    def absorb(self, statistics: Any) -> None:
        """Take in one round's statistics, merged in the order of the plan."""

    def status(self) -> Status:
        """How far the job has come."""


class Stop(enum.Enum):
    """Why the loop ended."""

    FINISHED = "finished"
    OUT_OF_TIME = "out of time"
    INTERRUPTED = "interrupted"


Statistics = TypeVar("Statistics", bound=Mergeable)


def merge_tree(parts: Sequence[Statistics]) -> Statistics:
    """Merge neighbours pairwise, in a shape that depends on their number alone."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return merge_tree(parts[:half]).merge(merge_tree(parts[half:]))


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn Ctrl-C into a flag, so that it never lands in the middle of `absorb`."""
    pressed = threading.Event()
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield pressed
        return
    signal.signal(signal.SIGINT, lambda *_: pressed.set())
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def drive(
    job: Job, advance: Advance, seed: int, resources: Resources, seconds: float | None = None
) -> Stop:
    """Run rounds until the job is done, `seconds` have passed or the user presses Ctrl-C.

    The first round, which may have to compile, does not count towards `seconds`.
    A round that is cut short is dropped whole.
    """
    states: dict[Unit, Any] = {}
    started: float | None = None
    number = 0

    def time_share() -> float:
        return (time.monotonic() - started) / seconds if started and seconds else 0.0

    pool = ThreadPoolExecutor(resources.thread_count)
    with (
        _deferred_interrupt() as pressed,
        threadpool_limits(1),
        progress_bar(resources.progress) as report,
    ):
        try:
            while plan := job.plan():
                if time_share() >= 1:
                    return Stop.OUT_OF_TIME
                report(job.status(), time_share())
                states = {unit: states.get(unit) for unit in plan}
                running = {
                    unit: pool.submit(advance, states[unit], order, generator(seed, *unit, number))
                    for unit, order in plan.items()
                    if order is not None
                }
                while not pressed.is_set() and wait(running.values(), _POLL_SECONDS).not_done:
                    if time_share() >= 1:
                        return Stop.OUT_OF_TIME
                if pressed.is_set():
                    return Stop.INTERRUPTED
                states |= {unit: future.result()[0] for unit, future in running.items()}
                job.absorb(merge_tree([future.result()[1] for future in running.values()]))
                started = started or time.monotonic()
                number += 1
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    return Stop.FINISHED
