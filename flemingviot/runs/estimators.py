"""Estimators read tallies: arrays that add up over time, replicas and shards.

A model that is enumerated is tallied state by state. Any other is tallied by its `Measures`.
"""

import abc
import math

import numpy as np
from scipy.sparse import csgraph

from flemingviot.matrices.pair_weights import split_roles
from flemingviot.models.matrix.model import MatrixModel
from flemingviot.models.measures import Measures
from flemingviot.models.model import Model
from flemingviot.models.ranges import as_law
from flemingviot.models.wells import weights_in

KILLING, MASS = 0, 1
"""The first parts of a tally of measures. Then come the measures, and the weight in each well."""

SNAPSHOT_WORDS = 1 << 20
_SAMPLES = 128


class Estimator(abc.ABC):
    tally_size: int
    size: int
    """The length of a row of `estimates`."""
    shift = 0.0
    """The part of the decay rate that the particles do not see, as it is the same everywhere."""
    largest_rate = math.inf
    """The most that the decay rate can be, without the shift."""

    def mass(self, tally: np.ndarray) -> float:
        """The tally's weight in an average."""
        return float(tally[MASS])

    @abc.abstractmethod
    def summarise(self, tally: np.ndarray) -> np.ndarray:
        """The mean killing rate, then the weights of a few regions, for the checks."""

    @abc.abstractmethod
    def estimates(self, tally: np.ndarray) -> np.ndarray:
        """All that the result reports with an error, in a row for each role."""

    @abc.abstractmethod
    def bounded(self, estimates: np.ndarray, extremes: np.ndarray | None) -> np.ndarray:
        """Within their possible ranges, given the `Tally.extremes` of the whole run."""

    @abc.abstractmethod
    def can_be_killed(self, tally: np.ndarray) -> bool:
        """Whether killing, beyond the shift, may lie within reach of the visited states."""


class LawEstimator(Estimator):
    """Of the law of weighted states. Its estimates end with the measures of φ."""

    def __init__(self, model: Model, measures: Measures) -> None:
        self.model, self.measures = model, measures

    @abc.abstractmethod
    def snapshot(self, states: np.ndarray, weights: np.ndarray, kills: float = 0.0) -> np.ndarray:
        """The tally of states that stand for so much time each, in which there were `kills`."""

    def samples(
        self, states: np.ndarray, weights: np.ndarray | None, stream: np.random.Generator
    ) -> np.ndarray | None:
        """A few of these states, drawn by any weights, unless the law is known state by state."""
        return None

    def extremes(self, states: np.ndarray) -> np.ndarray | None:
        measures = self.measures
        return measures.extremes(self.model.origin_states(states)) if measures.size else None


class EnumeratedEstimator(LawEstimator):
    """A tally is the time spent in each state. That of pairs is split by their `log_law`."""

    model: MatrixModel

    def __init__(
        self, model: MatrixModel, measures: Measures, log_law: np.ndarray | None = None
    ) -> None:
        super().__init__(model, measures)
        self.tally_size, self.size = model.chain.size, model.chain.size + measures.size
        self.killing, self.shift, self._log_law = model.tables.killing, model.shift, log_law
        self.largest_rate, self._region = float(self.killing.max()), model.regions[1]

    def snapshot(self, states: np.ndarray, weights: np.ndarray, kills: float = 0.0) -> np.ndarray:
        """The killing rates are known, so the kills need not be counted."""
        return np.bincount(states[:, 0], weights, self.tally_size)

    def mass(self, tally: np.ndarray) -> float:
        return float(tally.sum())

    def laws(self, tally: np.ndarray) -> np.ndarray:
        """φ and, for pairs, ψ, as rows."""
        if self._log_law is None:
            return tally[None] / tally.sum()
        laws = np.empty((2, len(tally)))
        split_roles(tally, self._log_law, laws[0], laws[1])
        return laws / laws.sum(axis=1, keepdims=True)

    def estimates(self, tally: np.ndarray) -> np.ndarray:
        laws = self.laws(tally)
        means = self.measures.centred(self.measures.sums(self.model.states, laws[0]))
        return np.hstack([laws, np.tile(means, (len(laws), 1))]) if len(means) else laws

    def bounded(self, estimates: np.ndarray, extremes: np.ndarray | None) -> np.ndarray:
        laws, means = np.hsplit(estimates, [self.tally_size])
        return np.hstack([as_law(laws), [self.measures.bounded(row, extremes) for row in means]])

    def summarise(self, tally: np.ndarray) -> np.ndarray:
        law = self.laws(tally)[0]
        return np.append(law @ self.killing, np.bincount(self._region, law))

    def can_be_killed(self, tally: np.ndarray) -> bool:
        rates, visited = self.model.chain.rates, np.flatnonzero(tally > 0)
        steps = csgraph.dijkstra(rates, indices=visited, unweighted=True, min_only=True)
        return bool(np.isfinite(steps[self.killing > 0]).any())


class SampledEstimator(LawEstimator):
    """A method may keep so many `own` sums at the end of a tally."""

    def __init__(self, model: Model, measures: Measures, own: int = 0) -> None:
        super().__init__(model, measures)
        self._wells, self._measured = model.wells or (), slice(2, 2 + measures.size)
        self._by_well = slice(self._measured.stop, self._measured.stop + len(self._wells))
        self.tally_size, self.size, self._own = self._by_well.stop + own, measures.size, own

    def snapshot(self, states: np.ndarray, weights: np.ndarray, kills: float = 0.0) -> np.ndarray:
        sums = self.measures.sums(states, weights), weights_in(self._wells, states, weights)
        return np.concatenate([[kills, weights.sum()], *sums, np.zeros(self._own)])

    def samples(
        self, states: np.ndarray, weights: np.ndarray | None, stream: np.random.Generator
    ) -> np.ndarray:
        count = min(max(SNAPSHOT_WORDS // len(self.model.components), 1), _SAMPLES)
        if weights is None:
            return states[:count].copy()  # Equal particles are in no order.
        return states[stream.choice(len(states), count, p=weights / weights.sum())]

    def estimates(self, tally: np.ndarray) -> np.ndarray:
        return self.measures.centred(tally[self._measured] / tally[MASS])[None]

    def bounded(self, estimates: np.ndarray, extremes: np.ndarray | None) -> np.ndarray:
        return self.measures.bounded(estimates[0], extremes)[None]

    def summarise(self, tally: np.ndarray) -> np.ndarray:
        """It ends with the share of each well."""
        means = tally / tally[MASS]
        regions = self.measures.regions(means[self._measured])
        return np.concatenate([means[[KILLING]], regions, means[self._by_well]])

    def can_be_killed(self, tally: np.ndarray) -> bool:
        return self.model.can_be_killed
