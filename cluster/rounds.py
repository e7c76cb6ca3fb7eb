"""The one loop that drives a run: progress, the time limit, Ctrl-C, checkpoints and recovery.

A run is a series of rounds. In each, a `Job` plans some work for each of its units (replicas,
chains, shards), workers advance them, and the job absorbs their merged statistics. The job never
sees a unit's state, the workers or the clock, so its numbers depend on none of them.
"""

import copy
import enum
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, Protocol

from threadpoolctl import threadpool_limits

from cluster.errors import InputError
from cluster.journal import Journal
from cluster.places import Unreachable
from cluster.program import Plan, Program, WorkerLost, Workers
from cluster.progress import Status, progress_bar
from cluster.resources import Resources
from cluster.store import WriteError
from cluster.threads import Threads

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.05
# A run that is told to stop waits this long for its round, and as long again for a checkpoint.
_GRACE_SECONDS = 0.25
_MOST_LOSSES_IN_A_ROW = 5
_START_UP_SECONDS = 30.0


class Job(Protocol):
    """What the loop needs to know of a computation."""

    def plan(self) -> Plan:
        """The next round's orders; empty once the job is done."""

    def absorb(self, statistics: Any) -> None:
        """Take in one round's statistics, merged in the order of the plan."""

    def status(self) -> Status:
        """How far the job has come."""

    def snapshot(self) -> Any:
        """All that the job has absorbed, in a form that `cluster.archive` packs."""

    def restore(self, snapshot: Any) -> None:
        """Go back to a snapshot."""


class Stop(enum.Enum):
    """Why the loop ended."""

    FINISHED = "finished"
    OUT_OF_TIME = "out of time"
    INTERRUPTED = "interrupted"


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Turn Ctrl-C into a flag, so that it never lands in the middle of a round's bookkeeping."""
    pressed = threading.Event()
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield pressed
        return

    presses: list[float] = []

    def note(*_: object) -> None:
        presses.append(time.monotonic())
        pressed.set()
        # A later press is the way out of a stalled store or cluster. One press can arrive twice.
        if presses[-1] - presses[0] > 1:
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _workers(program: Program, resources: Resources) -> AbstractContextManager[Workers]:
    if resources.ray is None and program.holds_gil and resources.thread_count > 1:
        from cluster.processes import Processes

        return closing(Processes(program, resources.thread_count))
    if resources.ray is None:
        return closing(Threads(program, resources.thread_count))
    from cluster import on_ray

    return on_ray.workers(program, resources.ray, resources.threads)


def drive(
    job: Job,
    program: Program,
    resources: Resources,
    seconds: float | None = None,
    journal: Journal | None = None,
) -> Stop:
    """Run rounds until the job is done, `seconds` have passed or the user presses Ctrl-C.

    The run starts from the `journal`'s checkpoint, and goes back to it if a worker is lost. The
    first round may have to start workers and compile, so its first 30 s do not count.
    """
    with (
        _workers(program, resources) as workers,
        deferred_interrupt() as pressed,
        threadpool_limits(1),
        progress_bar(resources.progress) as report,
    ):
        loop = _Loop(job, workers, journal, seconds, pressed)
        while True:
            try:
                loop.go_to_checkpoint()
                return loop.run(report)
            except WorkerLost as loss:
                loop.losses += 1
                if journal is None or loop.losses > _MOST_LOSSES_IN_A_ROW:
                    raise InputError(
                        f"Workers keep dying ({loss}). If they run out of memory, use more "
                        "--shards or fewer --particles. A run with --out can be resumed."
                    ) from loss
                _log.warning("A worker was lost. Going back to the last checkpoint.")


class _Loop:
    def __init__(
        self,
        job: Job,
        workers: Workers,
        journal: Journal | None,
        seconds: float | None,
        pressed: threading.Event,
    ) -> None:
        self._job, self._workers, self._journal = job, workers, journal
        self._seconds, self._pressed = seconds, pressed
        self._started = time.monotonic() + _START_UP_SECONDS
        self._number = self._saved_number = 0
        self._first_snapshot = None if journal is None else copy.deepcopy(job.snapshot())
        self.losses = 0

    def go_to_checkpoint(self) -> None:
        if self._journal is not None and self._journal.number is not None:
            snapshot, held = self._journal.load()
            self._job.restore(snapshot)
            self._workers.restore(held)
            self._number = self._saved_number = self._journal.number
        elif self.losses:
            self._job.restore(copy.deepcopy(self._first_snapshot))
            self._workers.restore(())
            self._number = 0

    def run(self, report: Callable[[Status, float], None]) -> Stop:
        while (plan := self._job.plan()) and not self._reason_to_stop():
            report(self._job.status(), self._time_share())
            self._workers.start(plan, self._number)
            statistics = self._await_round()
            if statistics is None:
                return self._reason_to_stop() or Stop.INTERRUPTED
            self._job.absorb(statistics)
            self._number += 1
            self._started = min(self._started, time.monotonic())
            if self._journal is not None and self._journal.due and not self._pressed.is_set():
                self._save_in_passing(self._journal)
        stop = (self._reason_to_stop() if plan else None) or Stop.FINISHED
        journal = self._journal
        if journal is None or journal.is_scratch:
            return stop
        if stop is not Stop.INTERRUPTED or journal.save_seconds < _GRACE_SECONDS:
            self._save(journal)
        return stop

    def _await_round(self) -> Any:
        """The round's statistics, or None if the run must stop and the round is cut short."""
        # A store is worth overstaying the time limit by a round: its checkpoint is then current.
        stored = self._journal is not None and not self._journal.is_scratch
        while not (self._pressed.is_set() if stored else self._reason_to_stop()):
            if self._journal is not None:
                self._journal.keep_claim()
            if (statistics := self._workers.finish(_POLL_SECONDS)) is not None:
                return statistics
        return self._workers.finish(_GRACE_SECONDS)

    def _save(self, journal: Journal) -> None:
        if self._number != self._saved_number:
            journal.save(self._number, self._job.snapshot(), self._workers.held())
            self._saved_number, self.losses = self._number, 0

    def _save_in_passing(self, journal: Journal) -> None:
        """A URL that is out of reach may be back by the next checkpoint."""
        try:
            self._save(journal)
        except WriteError as error:
            if not isinstance(error.__cause__, Unreachable):
                raise
            _log.warning("A checkpoint was left out (%s). The run goes on.", error.__cause__)

    def _time_share(self) -> float:
        if self._seconds is None:
            return 0.0
        return max(0.0, time.monotonic() - self._started) / self._seconds

    def _reason_to_stop(self) -> Stop | None:
        if self._pressed.is_set():
            return Stop.INTERRUPTED
        return Stop.OUT_OF_TIME if self._time_share() >= 1 else None
