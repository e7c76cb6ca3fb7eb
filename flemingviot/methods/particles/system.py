"""What a particle method's round is: (state, order, stream) -> (state, tally)."""

import abc
from typing import Any, NamedTuple, cast

import numpy as np

from cluster.errors import InputError
from cluster.program import Keyed, Program, Unit
from flemingviot.models.propagator import FINER
from flemingviot.runs.estimators import Estimator
from flemingviot.runs.report import Findings

ROUND_ATTEMPTS = 8_000_000


class Order(NamedTuple):
    """Advance so many `rows` of a `system` by a `span` of time, or by a round's work if less."""

    system: Unit
    replica: int
    rows: int
    span: float
    fineness: int = 0
    """As for `Model.refined`."""


class ShardOrder(NamedTuple):
    """Run the shard's own `order` to its end, with this `share` of resamplings from the others."""

    order: Order
    share: float
    travellers: int


class ParticleSystem(abc.ABC):
    """A model under a particle method: its round, its estimator, its sizes and its own checks.

    A row is what the method counts as one particle. Workers are sent the whole system.
    """

    estimator: Estimator
    attempt_rate: float
    """A first guess, on the high side, at the work of one row in unit time, in steps."""
    row_bytes: int
    alternative: str
    """What to try if running longer does not help, as a clause in the imperative."""
    members = 1
    step_shrinking = 1 / FINER
    """As `Model.step_shrinking`."""
    layouts = 1
    """Replicas take turns among so many ways to sample, whose answers must agree."""
    is_plain = False
    """Whether the particles are single, and of equal weight."""
    outgrows_bias = False
    """Whether bias falls with time as the variance does, so that only a plain one counts."""
    swap_rate = 0.0
    first_rows = 256
    """The size at which a run that tunes itself begins."""
    shortest_batch = 0.0
    resolution = 0.0
    """A difference between two sizes that is too small to count against the verdict: as a share
    of the rate, or of the whole law."""
    links_wells = False
    """Whether wells are weighed by the flow between them, and not by rebirth."""
    monitored: int | None = None
    """The place among the estimates of an observable that is judged in place of the rate."""

    def summarise(self, tally: np.ndarray) -> np.ndarray:
        """What the checks read. The first is the quantity that is judged."""
        features = self.estimator.summarise(tally)
        if self.monitored is None:
            return features
        return np.append(self.estimator.estimates(tally)[0, self.monitored], features[1:])

    def spread(self, tally: np.ndarray) -> float:
        """The standard deviation of the monitored observable."""
        estimator: Any = getattr(self.estimator, "law", self.estimator)
        place = cast(int, self.monitored) + len(estimator.measures.histograms)
        return max(float(self.estimator.estimates(tally)[0, place]), 0.0) ** 0.5

    @abc.abstractmethod
    def advance(self, state: Any, order: Order, stream: np.random.Generator) -> tuple[Any, Keyed]:
        """One round of a replica, whose `state` is at first None. Its `Tally` is by system."""

    def sharded(self, seed: int) -> Program:
        """Rounds that take a `ShardOrder`."""
        raise InputError("This method cannot split a replica. Leave out --shards.")

    def is_populous(self, tally: np.ndarray, rows: int) -> bool:
        """Whether there are enough rows for the estimator to mean anything."""
        return True

    def unseen_rate(self, tally: np.ndarray) -> float:
        """The error for exits that may exist, though no particle has met them."""
        return 0.0

    def missed_ways(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        """Those `blind_spots` that would also explain why a run fails the other checks."""
        return []

    def blind_spots(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        """What the model shows to be wrong with a run whose rate has this `error`."""
        return []

    def completed(self, found: Findings) -> Findings:
        """With what is particular to the method, from all of its estimator's estimates."""
        return found

    def remedied(self, *doubts: str | None) -> list[str]:
        """Those that there are, as a run's reasons."""
        return [f"{doubt} To get past this, {self.alternative}." for doubt in doubts if doubt]
