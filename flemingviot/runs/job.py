"""A `cluster.rounds.Job` that goes on until its checks pass and its error is small enough.

Every choice follows from the tallies, never from the clock or the cores.
"""

import abc
from typing import Any

from cluster.program import Plan
from cluster.progress import Status
from cluster.rounds import Stop
from flemingviot.runs.options import Budget
from flemingviot.runs.result import Result
from flemingviot.runs.verdict import STOPPED_FIRST, WIDER_THAN_ASKED, verdict


class TunedJob(abc.ABC):
    def __init__(self, budget: Budget) -> None:
        self.budget, self._done = budget, False
        self.progress = 0.0
        """Its share of the way to its target, when it was last judged; 0 if it failed a check."""

    @abc.abstractmethod
    def orders(self) -> Plan:
        """For the next round; none once a fixed length is reached."""

    @abc.abstractmethod
    def absorb(self, statistics: Any) -> None:
        """It calls `decide` whenever there is more to judge."""

    @abc.abstractmethod
    def _judge(self) -> bool:
        """Whether to stop. If not, it may change how it goes on."""

    @abc.abstractmethod
    def status(self) -> Status: ...

    @abc.abstractmethod
    def result(self, stop: Stop, options: dict[str, Any]) -> Result: ...

    def check_memory(self) -> None:
        """Refuse a run that this machine could not hold."""

    def before_resuming(self) -> None:
        """Make up for what an earlier release left out of its store."""

    def plan(self) -> Plan:
        return {} if self._done else self.orders()

    def decide(self) -> None:
        if self.budget.length is None:
            self._done, self.progress = self._judge(), self.status()[0]

    def snapshot(self) -> dict[str, Any]:
        """A subclass adds its own state, and restores that before it calls `restore` here."""
        return {"done": self._done, "progress": self.progress, "rtol": self.budget.rtol}

    def restore(self, state: dict[str, Any]) -> None:
        """A run that was done decides again, as it may since have been asked for more."""
        self._done, rtol = False, self.budget.rtol
        if self.budget.length is None and "progress" in state:
            self.progress = state["progress"] * (rtol / state["rtol"]) ** 2
        if state["done"]:
            self.decide()

    def summary(
        self, stop: Stop, reasons: list[str], is_precise: bool, is_checked: bool = True
    ) -> dict[str, Any]:
        """The verdict, with a note if a run that passed its checks was cut short."""
        warnings = []
        if stop is not Stop.FINISHED and not reasons:
            if self.budget.length is not None:
                warnings = [f"The run stopped before it reached --{self.budget.length_option}."]
            elif not is_precise:
                warnings = [f"{WIDER_THAN_ASKED} {STOPPED_FIRST}"]
        notes = {"warnings": warnings, "interrupted": stop is Stop.INTERRUPTED}
        return verdict(reasons, is_checked) | notes
