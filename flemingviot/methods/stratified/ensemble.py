"""One set of weighted particles: their reweighting from the coarse chain, and each bin's quota."""

from typing import NamedTuple

import numpy as np

from flemingviot.methods.stratified.coarse import Solution, solve
from flemingviot.methods.stratified.kernels import LAUNCHED, TIME, Flows

_SMALLEST_SHARE, _SAFE_SHARE = 1 / 32, 1 / 5
# So many full bins are spread as φ is, for the sake of the observables.
_FOR_THE_LAW = 3
# So many should climb from a bin in each segment; fewer if it adds little noise, and a full bin
# has less than plenty.
_CLIMBERS = 2.0
PLENTY = 64
"""Fewer in a full bin would mix sooner, but with far more variance for the work."""
CROSSING_SHARE = 0.45
"""The share of segments that should end in another bin."""
_MOST_SEGMENTS = 8.0
RIVAL_FLOW = 3e-3
"""Where less than this share of λ flows, no way out can matter."""


class Particles(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray
    bins: np.ndarray

    @classmethod
    def joined(cls, parts: list["Particles"]) -> "Particles":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def copy(self) -> "Particles":
        return Particles(*map(np.copy, self))

    def part(self, chosen: np.ndarray | slice) -> "Particles":
        return Particles(*(field[chosen] for field in self))


class Ensemble(NamedTuple):
    """Particles, the `history` of their segments at their present weights, and what it shows."""

    particles: Particles
    history: Flows
    solution: Solution

    @classmethod
    def balanced(cls, particles: Particles, history: Flows) -> "Ensemble":
        """Give each bin the weight that the coarse chain finds for it."""
        solution, launched = solve(history), history.by_bin[LAUNCHED]
        factors = solution.bounded_factors
        factors *= launched.sum() / (launched @ factors)
        weights = np.maximum(particles.weights * factors[particles.bins], 1e-290)
        return cls(particles._replace(weights=weights), history.reweighted(factors), solution)

    def climbs(self) -> np.ndarray:
        """For each bin, the chance that a segment ends in a lighter one, times how many those are.

        Where there are several ways up, no one of them needs to be taken at every segment. Nor does
        any in a slow bin, so there it is the chance in several.
        """
        launched, moves = self.history.by_bin[LAUNCHED], self.history.moves.tocoo()
        is_up, chances = (
            launched[moves.col] < launched[moves.row],
            moves.data / (launched[moves.row] + 1e-300),
        )
        up, leaving, ways = (
            np.bincount(moves.row, one, len(launched))
            for one in (chances * is_up, chances * (moves.row != moves.col), is_up)
        )
        return up * ways * np.clip(CROSSING_SHARE / (leaving + 1e-300), 1, _MOST_SEGMENTS)

    def is_searching(self, can_be_killed: bool) -> bool:
        """Whether it has yet to find an exit."""
        return can_be_killed and self.solution.rate == 0

    def within_reach(self) -> np.ndarray:
        """The bins through which enough flows to rival the exit, if they should lead anywhere."""
        launched, time = self.history.by_bin[[LAUNCHED, TIME]]
        return self.solution.weights * launched > RIVAL_FLOW * self.solution.rate * time

    def quotas(self, can_be_killed: bool, most: int, explores: bool = False) -> np.ndarray:
        """The particles for each bin. All get the `most` until an exit has been found.

        A run that `explores` also gives them to all that are within reach, or still unknown.
        """
        solution, climbs, within_reach = self.solution, self.climbs(), self.within_reach()
        if self.is_searching(can_be_killed):
            return np.full(len(climbs), most)
        # Particles in proportion to the noise give the least variance, but it is only an estimate.
        noise = solution.noise
        best = noise * noise.sum() / (noise @ noise or 1.0)
        safe = _SAFE_SHARE * np.minimum(solution.importance, 1) + _FOR_THE_LAW * solution.weights
        # With too few to send one up at every segment, the way over a barrier would break.
        steep = np.where(climbs > 0, _CLIMBERS / (most * climbs + 1e-300), _SAFE_SHARE)
        steep *= 1 if explores else np.minimum(np.maximum(np.sqrt(best), most / PLENTY), 1)
        shares = np.max([best, safe, steep * within_reach], axis=0)
        shares[explores & (within_reach | (solution.weights == 0))] = 1
        return np.maximum(np.ceil(most * np.clip(shares, _SMALLEST_SHARE, 1)), 2).astype(np.int64)
