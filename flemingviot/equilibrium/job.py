"""The `gibbs` run as a job of rounds. Every choice follows from the draws, never from the clock."""

from typing import Any

from cluster.program import Unit
from cluster.progress import Status
from flemingviot.equilibrium.chains import Reports
from flemingviot.equilibrium.checks import Judgement, confirm, judge
from flemingviot.equilibrium.ground import Ground, Site
from flemingviot.equilibrium.ladders import Ladders
from flemingviot.equilibrium.sampling import Sampling
from mcmc.tempering.sweeps import ALONE, SWAPS

# Metropolis climbs so many kT a few times a minute at best, and is given so many sweeps to do it.
_HOPELESS_BARRIER, _PATIENCE = 17.0, 1e6


class GibbsJob:
    """A `cluster.rounds.Job` whose units are (rule of exchange, chain)."""

    def __init__(self, ground: Ground, site: Site, rule: int, sampling: Sampling) -> None:
        self.ground, self.sampling = ground, sampling
        hottest = sampling.hottest or site.hottest
        self.main = Ladders.new(rule, hottest, sampling)
        needs_witness = rule == ALONE and ground.exact_law is None
        self.witness = Ladders.new(SWAPS, hottest, sampling) if needs_witness else None
        self._gives_up = rule == ALONE and site.barrier > _HOPELESS_BARRIER and not sampling.seconds
        self._latest, self._done = Judgement(), False

    @property
    def _all(self) -> list[Ladders]:
        return [self.main] if self.witness is None else [self.main, self.witness]

    @property
    def steps(self) -> int:
        return sum(ladders.steps for ladders in self._all)

    def plan(self) -> dict[Unit, Any]:
        if self._done or all(ladders.has_drawn(self.sampling) for ladders in self._all):
            return {}
        plans = [ladders.orders(self.ground, self.sampling) for ladders in self._all]
        return {unit: order for plan in plans for unit, order in plan.items()}

    def absorb(self, statistics: Reports) -> None:
        due = [ladders.absorb(statistics, self.ground, self.sampling) for ladders in self._all]
        if due[0]:
            self._decide()

    def _decide(self) -> None:
        if self.sampling.draws is not None or self.main.record is None:
            return
        self._latest = found = judge(self.main)
        if found.error <= self.sampling.rtol:
            confirm(self.ground, self.main, self.witness, found)
            self._done = not found.reasons
        self._done |= self._gives_up and found.stuck and self.main.record.clock >= _PATIENCE
        for ladders in self._all if found.reasons and not self._done else ():
            ladders.warm_again_if_broken(self.sampling)

    def judgement(self) -> Judgement:
        found = judge(self.main)
        confirm(self.ground, self.main, self.witness, found)
        return found

    def snapshot(self) -> dict[str, Any]:
        return {"ladders": (self.main, self.witness), "done": self._done}

    def restore(self, snapshot: dict[str, Any]) -> None:
        """A run that was done decides again, as it may since have been asked for more."""
        (self.main, self.witness), self._done = snapshot["ladders"], False
        if snapshot["done"]:
            self._decide()

    def status(self) -> Status:
        record, found = self.main.record, self._latest
        text = f"{len(self.main.betas)} rungs, {self.steps:.2g} steps"
        if record is None:
            return Status(0.0, f"warming up, {text}")
        if self.sampling.sweeps:
            return Status(record.clock / self.sampling.sweeps, text)
        if found.reasons or not found.error > 0:
            return Status(0.0, text)
        return Status((self.sampling.rtol / found.error) ** 2, f"error {found.error:.2g}, {text}")
