"""The tallies of stratified particles: λ, the bins' weights, the exits' fluxes, and the law's."""

import numpy as np

from flemingviot.methods.stratified.coarse import Solution
from flemingviot.methods.stratified.ensemble import Particles
from flemingviot.models.ranges import as_law
from flemingviot.runs.estimators import KILLING, MASS, Estimator, LawEstimator

STRANDED = 2
"""The part of a tally after KILLING and MASS."""
_GROUPS_OF_BINS, _LARGEST_RATIO = 16, 100.0


class BinnedEstimator(Estimator):
    """Its estimates are those of the `law`, then the bins' weights, and the routes' shares."""

    def __init__(self, law: LawEstimator, bins: int, ways: int, routes: int) -> None:
        self.law, self.shift, self.largest_rate = law, law.shift, law.largest_rate
        self._bins, self.ways = slice(3, 3 + bins), slice(3 + bins, 3 + bins + 2 * ways)
        self._routes = slice(self.ways.stop, self.ways.stop + routes)
        self.own = slice(self._routes.stop, None)
        self._groups = np.unique(np.linspace(0, bins, _GROUPS_OF_BINS, False).astype(int))
        self.tally_size, self.size = self.own.start + law.tally_size, law.size + bins + routes
        self.borders = [law.size, law.size + bins]
        """Between the three parts of its estimates."""

    def tally(
        self,
        found: Solution,
        held: Solution,
        snapshots: Particles,
        reported: np.ndarray,
        by_way: np.ndarray,
        by_route: np.ndarray,
        stranded: bool,
        mass: float,
    ) -> np.ndarray:
        """Of this `mass`, from what a round `found`, and particles that have the weights of `held`.

        Each of those is `reported` in a bin of the first layout.
        Particles are `stranded` if they are being killed in bins that the others never reach.
        """
        # Not by each bin's weight in the snapshots, which would bias the law within it.
        ratios = np.where(held.weights > 0, found.weights / (held.weights + 1e-300), 1.0)
        ratios = np.clip(ratios, -_LARGEST_RATIO, _LARGEST_RATIO) / snapshots.weights.sum()
        weights = snapshots.weights * ratios[snapshots.bins]
        by_bin = np.bincount(reported, weights, self._bins.stop - self._bins.start)
        own = self.law.snapshot(snapshots.rows, weights)
        parts = [found.rate, 1.0, stranded], by_bin, by_way, mass * by_way**2, by_route, own
        return mass * np.concatenate(parts)

    def summarise(self, tally: np.ndarray) -> np.ndarray:
        own = np.append(tally[KILLING], np.add.reduceat(tally[self._bins], self._groups))
        return np.append(own / tally[MASS], self.law.summarise(tally[self.own])[1:])

    def estimates(self, tally: np.ndarray) -> np.ndarray:
        routes = tally[self._routes] / (tally[self._routes].sum() or 1.0)
        parts = self.law.estimates(tally[self.own])[0], tally[self._bins] / tally[MASS], routes
        return np.concatenate(parts)[None]

    def bounded(self, estimates: np.ndarray, extremes: np.ndarray | None) -> np.ndarray:
        """A round's weights are extrapolated, so until a run settles some are negative."""
        own, weights, routes = np.hsplit(estimates, self.borders)
        return np.hstack([self.law.bounded(own, extremes), as_law(weights), routes])

    def can_be_killed(self, tally: np.ndarray) -> bool:
        return self.law.can_be_killed(tally[self.own])
