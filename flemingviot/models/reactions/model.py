"""The states of a reaction network: a row holds the count of each species."""

import copy
import functools
from pathlib import Path
from typing import Any, cast

import numpy as np

from flemingviot.formulas import generated
from flemingviot.formulas.tree import Formula
from flemingviot.models.explored import ExploredModel
from flemingviot.models.process import LaneProcess, Process
from flemingviot.models.reactions.in_lanes import in_lanes
from flemingviot.models.reactions.leaps import leaps
from flemingviot.models.reactions.network import LARGEST_COUNT, Network, Rule
from flemingviot.models.reactions.tabled import Tabled
from flemingviot.models.reactions.tables import lines_of_a_step, tables
from flemingviot.models.reactions.unrolled import unrolled

_FARTHEST_START = 10_000


@functools.cache
def _process_class(source: str) -> Any:
    return generated.load(source, Path(__file__).parent).Network


class ReactionModel(ExploredModel):
    component_dimension = "species"

    def __init__(
        self, description: dict[str, Any], network: Network, observables: dict[str, Formula]
    ) -> None:
        reach = min(200 + 4 * int(network.initial.sum()), _FARTHEST_START)
        super().__init__(network.initial, reach)
        self.description, self.network, self._observables = description, network, observables
        self.channels = len(network.channels)
        self.components = np.array(network.species)
        self.exits = ("absorbed",) * bool(network.exits)
        self.features = network.features
        self._tables = tables(network)
        self._interpreted = lines_of_a_step(self._tables)
        self._unrolled = unrolled(network, self._interpreted)

    def explorer(self) -> "ReactionModel":
        """On the process that needs no compiling for each network."""
        tabled = copy.copy(self)
        tabled._unrolled = None
        return tabled

    def process(self) -> Process:
        if self._unrolled:
            return _process_class(self._unrolled.source)(self._unrolled.constants)
        return cast(Process, Tabled(self._tables.cells.copy(), *self._tables[1:]))

    @functools.cached_property
    def _in_lanes(self) -> tuple[str, np.ndarray]:
        return in_lanes(self.network)

    def lane_process(self) -> LaneProcess | None:
        return self._unrolled and _process_class(self._in_lanes[0])(self._in_lanes[1])

    def far_starts(self, near: np.ndarray) -> list[np.ndarray]:
        return leaps(self.network, near)

    def observables(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        counts = self.network.counts(rows.astype(float))
        return counts | {name: part.evaluate(counts) for name, part in self._observables.items()}

    @property
    def step_cost(self) -> float:
        return max(self.channels / 10 if self._unrolled else self._interpreted / 10, 1.0)

    def segment_overhead(self, rows: np.ndarray) -> float:
        return 6.0 if self._unrolled else 2 + (self.channels + self.width) / 20

    def explain(self, row: np.ndarray) -> str:
        counts = self.network.counts(row)
        for name, count in counts.items():
            if count == LARGEST_COUNT:
                return (
                    f"the count of {name} grew to {LARGEST_COUNT:,}, the most that is held. Bound "
                    "its growth, or absorb it."
                )
        total = 0.0
        for rule in self.network.rules:
            own = {name: counts[name] for name in sorted(rule.propensity.variables)}
            rate = float(rule.propensity.evaluate(own))
            total += rate
            if fault := _fault(rule, rate, counts):
                own |= {name: counts[name] for name, _ in rule.change}
                return f"{rule.title}, at {_state(own)}: {fault}"
        if total > 0:
            return f"reactions: at {_state(counts)} the total rate overflows. Scale the rates down."
        return (
            f"nothing can happen at {_state(counts)}, so the process would stay there for ever. "
            "Make absorbing hold at that state, or add a reaction that leaves it."
        )


def _state(counts: dict[str, np.ndarray]) -> str:
    shown = sorted(counts, key=lambda name: not counts[name]) if len(counts) > 20 else list(counts)
    return ", ".join(f"{name} = {counts[name]}" for name in shown[:20]) + ", …" * (len(shown) > 20)


def _fault(rule: Rule, rate: float, counts: dict[str, np.ndarray]) -> str:
    if not np.isfinite(rate):
        return (
            f"its propensity is {rate}. Give it a finite value there, as with "
            "where(X > 0, …, 0), or make that state absorbing."
        )
    if rate < 0:
        return (
            f"its propensity is {rate:.3g}, which is negative. To stop the reaction there, write "
            f'"max(0, {rule.written!s:.200})". If it runs backwards, add the reverse reaction.'
        )
    for name, amount in rule.change:
        if rate > 0 and counts[name] + amount < 0:
            return (
                f"its propensity is {rate:.3g}, but it would take {name} below 0. Multiply the "
                f"propensity by ({name} >= {-amount})."
            )
    return ""
