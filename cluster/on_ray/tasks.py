"""Independent units as Ray tasks. States stay on the cluster, and statistics are merged there.

Each round has one task for each core, with a run of neighbouring units that it merges itself.
Nothing is retried: the loop recovers from its checkpoint, so Ray need keep no lineage.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import ray

from cluster.on_ray.cores import Cores
from cluster.on_ray.faults import translated
from cluster.on_ray.merging import merge_subtrees
from cluster.on_ray.parcels import Parcel, pack
from cluster.on_ray.shipping import Shipped
from cluster.program import Held, Plan, Unit

_FAN_IN = 8


def advance_units(
    shipped: Shipped, work: Parcel, number: int, leaves: int, *held: Parcel | None
) -> list[Parcel]:
    """Each unit's new state, then a report: (merged subtrees, seconds by unit)."""
    states, statistics, seconds = [], {}, {}
    with shipped.opened() as program:
        for (leaf, unit, order), before in zip(work.open(), held, strict=True):
            began = time.perf_counter()
            step = program.step(unit, before.open() if before else Held(), order, number)
            states.append(pack(Held(step.state)))
            statistics[leaf, leaf + 1] = step.statistics
            seconds[unit] = time.perf_counter() - began
        return [*states, pack((merge_subtrees([statistics], leaves), seconds))]


def merge_reports(leaves: int, *reports: Parcel) -> Parcel:
    subtrees, timings = zip(*(report.open() for report in reports), strict=True)
    seconds = {unit: taken for timing in timings for unit, taken in timing.items()}
    return pack((merge_subtrees(subtrees, leaves), seconds))


_advance_units = ray.remote(num_cpus=0, max_retries=0)(advance_units)
_merge_reports = ray.remote(num_cpus=0, max_retries=0)(merge_reports)


def split_evenly(costs: Sequence[float], parts: int) -> list[list[int]]:
    """Positions in at most `parts` runs of neighbours, of about equal cost."""
    if len(costs) <= parts:
        return [[position] for position in range(len(costs))]
    ends = np.cumsum(costs)
    part = ((ends - np.divide(costs, 2)) / ends[-1] * parts).astype(int)
    return [np.flatnonzero(part == which).tolist() for which in np.unique(part)]


class Tasks:
    """The `Workers` of a program whose units exchange nothing."""

    @translated()
    def __init__(self, program: Parcel, threads: int | None) -> None:
        self._shipped, self._threads = Shipped.of(program), threads
        self._cores = Cores(threads)
        self._held: dict[Unit, Any] = {}
        self._seconds: dict[Unit, float] = {}
        self._report: Any = None

    @translated()
    def start(self, plan: Plan, number: int) -> None:
        self._held = {unit: self._held[unit] for unit in plan if unit in self._held}
        units = [unit for unit, order in plan.items() if order is not None]
        usual = float(np.mean([*self._seconds.values()] or 1))
        runs = split_evenly([self._seconds.get(unit, usual) for unit in units], len(self._cores))
        self._cores.claim(len(runs))
        reports = []
        for core, run in enumerate(runs):
            mine = [units[leaf] for leaf in run]
            work = pack([(leaf, units[leaf], plan[units[leaf]]) for leaf in run])
            task: Any = _advance_units.options(num_returns=len(run) + 1, **self._cores.on(core))
            *states, report = task.remote(
                self._shipped, work, number, len(units), *map(self._held.get, mine)
            )
            self._held.update(zip(mine, states, strict=True))
            reports.append(report)
        self._report = self._reduce(reports, len(units))

    def _reduce(self, reports: list[Any], leaves: int) -> Any:
        while len(reports) > 1:
            groups = [reports[first : first + _FAN_IN] for first in range(0, len(reports), _FAN_IN)]
            reports = [
                _merge_reports.options(**self._cores.on(core)).remote(leaves, *group)
                for core, group in enumerate(groups)
            ]
        return reports[0]

    @translated()
    def finish(self, seconds: float) -> Any:
        if not ray.wait([self._report], timeout=seconds)[0]:
            return None
        merged, self._seconds = ray.get(self._report).open()
        (statistics,) = merged.values()
        return statistics

    def held(self) -> Iterator[tuple[Unit, Held]]:
        for unit, reference in self._held.items():
            with translated():
                held = ray.get(reference).open()
            yield unit, held

    @translated()
    def restore(self, held: Iterable[tuple[Unit, Held]]) -> None:
        self.close()
        self._cores = Cores(self._threads, self._cores)
        self._held = {unit: ray.put(pack(carried)) for unit, carried in held}

    def close(self) -> None:
        # Tasks in flight end with their round, and their results are then thrown away.
        self._held, self._report = {}, None
        self._cores.release()
