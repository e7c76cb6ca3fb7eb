"""Workers for a program that holds the GIL: one thread at first, and processes once it lasts."""

import logging
import os
import pickle
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, Future
from typing import Any

from loky import ProcessPoolExecutor
from numba import cloudpickle
from threadpoolctl import threadpool_limits

from cluster.errors import InputError
from cluster.program import Plan, Program, Step
from cluster.threads import Threads

_log = logging.getLogger(__name__)
# A shorter run would be over before they had started.
_PATIENCE_SECONDS = 0.5
_opened: list[Program | Exception] = []
"""In a worker: its program, or why it has none."""


def _outlive_nobody(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _open(packed: bytes, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to answer.
    threading.Thread(target=_outlive_nobody, args=(parent,), daemon=True).start()
    try:
        _opened.append(pickle.loads(packed))
    except Exception as error:
        _opened.append(error)
    threadpool_limits(1)


def _obstacle() -> str | None:
    return None if isinstance(_opened[0], Program) else repr(_opened[0])


def _step(*arguments: Any) -> Step:
    assert isinstance(_opened[0], Program)
    return _opened[0].step(*arguments)


class Processes(Threads):
    """A unit's state goes to a worker and back in each round."""

    def __init__(self, program: Program, count: int) -> None:
        super().__init__(program, 1)
        self._count, self._due = count, time.monotonic() + _PATIENCE_SECONDS
        self._processes: ProcessPoolExecutor | None = None
        self._readiness: Future[str | None] | None = None
        self._packed: bytes | Exception
        try:
            self._packed = cloudpickle.dumps(program)
        except Exception as error:  # Whatever the user's objects raise.
            self._packed = error

    def _launch(self) -> None:
        self._due = float("inf")
        if isinstance(self._packed, Exception):
            self._stay(repr(self._packed))
            return
        given = self._packed, os.getpid()
        try:
            self._processes = ProcessPoolExecutor(self._count, initializer=_open, initargs=given)
            self._readiness = self._processes.submit(_obstacle)
        except (AssertionError, OSError) as error:  # A worker of a pool may have none of its own.
            self._stay(repr(error))

    def _stay(self, obstacle: str) -> None:
        _log.warning(
            "Only one core is used, as the model cannot go to another process: %s", obstacle
        )

    def start(self, plan: Plan, number: int) -> None:
        if self._readiness is not None and self._readiness.done():
            ready, self._readiness = self._readiness, None
            if obstacle := ready.exception() or ready.result():
                self._stay(str(obstacle))
            else:
                self._pool.shutdown()
                self._pool, self._step = self._processes, _step
        super().start(plan, number)

    def finish(self, seconds: float) -> Any:
        if time.monotonic() > self._due:
            self._launch()
        try:
            return super().finish(seconds)
        except BrokenExecutor as error:
            raise InputError(
                "A worker process died, as when the model's code crashes or memory runs out. Try "
                "--threads 1. A run with --out can be resumed."
            ) from error

    def close(self) -> None:
        if self._pool is not self._processes:
            super().close()
        if self._processes is not None:
            self._processes.shutdown(kill_workers=True)
