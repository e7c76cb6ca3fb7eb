"""Workers that are threads of this process. Kernels release the GIL, so they run side by side."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from cluster.program import Held, Plan, Program, Step, Unit, merge_tree


class Threads:
    """The `Workers` of a run without Ray."""

    def __init__(self, program: Program, count: int) -> None:
        self._program = program
        self._step: Callable[..., Step] = program.step
        self._pool: Any = ThreadPoolExecutor(count)
        self._held: dict[Unit, Held] = {}
        self._running: dict[Unit, Future[Step]] = {}
        self._number = 0

    def start(self, plan: Plan, number: int) -> None:
        self._held = {unit: self._held[unit] for unit in plan if unit in self._held}
        self._number, step = number, self._step
        self._running = {
            unit: self._pool.submit(step, unit, self._held.get(unit, Held()), order, number)
            for unit, order in plan.items()
            if order is not None
        }

    def finish(self, seconds: float) -> Any:
        if wait(self._running.values(), seconds).not_done:
            return None
        steps = {unit: future.result() for unit, future in self._running.items()}
        outboxes = {unit: step.outbox for unit, step in steps.items()}
        inboxes = self._program.deliver(outboxes, self._number)
        self._held |= {unit: Held(step.state, inboxes.get(unit)) for unit, step in steps.items()}
        return merge_tree([step.statistics for step in steps.values()])

    def held(self) -> Iterator[tuple[Unit, Held]]:
        return iter(self._held.items())

    def restore(self, held: Iterable[tuple[Unit, Held]]) -> None:
        self._held = dict(held)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
