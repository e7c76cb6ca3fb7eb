"""The error of a grid along one axis, from exact answers on a line with the other axes held.

Errors come in twos: that of the decay rate, and that of the law in total variation.
"""

import functools
import itertools
import math

import numpy as np

from cluster.errors import require
from flemingviot.continuum.extrapolation import Cells, averaged, limit
from flemingviot.continuum.refinement import Solved, refine
from flemingviot.models.diffusion.chain import GridChain
from flemingviot.models.space import Space

_LONGEST_START, _LONGEST = 256, 1 << 18
# The coarser of two grids has cells of at most so many standard deviations, and so large an error.
_COARSEST, _WIDEST_GAP = 1.0, 0.16
# As multiples of `rtol`: the error of that grid, and what may remain after extrapolating.
_WANTED_GAP, _WANTED_REMAINDER = 8.0, 0.25
# Each halving makes sampling four times slower, so `rtol` is worth no more than these.
_MOST_EXTRA_HALVINGS = 2


def subdivided(cells: int, least: float) -> int:
    """So many cells, each halved until they are at least so many."""
    return cells << max(0, math.ceil(math.log2(least / cells)))


def check_affordable(chain: GridChain, k: int, least: int) -> None:
    """Refuse an axis whose features need so many cells that no line could hold four times that."""
    axis = chain.axes[k]
    require(
        4 * least <= _longest(axis.cells),
        f"axes.{axis.name}: the model has a feature only about {(axis.high - axis.low) / least:.1g}"
        " wide, which is too narrow for a grid on this axis. Widen it, or narrow the axis.",
    )


def _longest(given: int) -> int:
    return max(_LONGEST, min(given, Space.most_exact_states))


class Line:
    """A `chain` of one axis, whose features show on the `least` cells."""

    def __init__(self, chain: GridChain, least: int, kills: bool, rtol: float) -> None:
        self._chain, self._kills, self._rtol = chain, kills, rtol
        self._solve, (start,) = functools.cache(self._solved), chain.shape
        while start > _LONGEST_START:
            start = (start + 1) // 2
        start = subdivided(start, 4 * least)
        while (found := refine(self._solve, (start,), (least,), lambda _: rtol / 10)) is None:
            check_affordable(chain, 0, start // 2)
            start *= 2
        self.refined, self._ladder = found, [found.grids[-1][0]]
        while self._ladder[0] // 2 >= max(least, 4):
            self._ladder.insert(0, (self._ladder[0] + 1) // 2)

    def _solved(self, cells: Cells) -> Solved | None:
        if cells[0] > 2 * _longest(*self._chain.shape):
            return None
        return Solved.of(self._chain.approximating(cells), self._kills)

    def _off(self, rate: np.ndarray, density: np.ndarray) -> np.ndarray:
        truth = averaged(self.refined.density.value, density.shape)
        return np.array([abs(rate - self.refined.rate.value), np.abs(density - truth).mean() / 2])

    def _gap(self, cells: int) -> np.ndarray:
        """The errors on so many cells; infinite if those are too few to tell."""
        one = self._solve((cells,))
        if one is None or one.coarseness > _COARSEST:
            return np.full(2, np.inf)
        return self._off(np.array(one.pair.decay_rate), one.density)

    def remainder(self, coarse: int, fine: int) -> np.ndarray:
        """The errors after extrapolating from two grids."""
        unsure = np.array([self.refined.rate.error, self.refined.law_error])
        if coarse > self.refined.grids[-1][0]:
            return unsure
        grids = [(coarse,), (fine,)]
        both = [one for one in map(self._solve, grids) if one is not None]
        if len(both) < 2:
            return np.maximum(self._gap(coarse), unsure)
        rate = limit(np.array([one.pair.decay_rate for one in both]), grids)
        density = limit(np.array([averaged(one.density, grids[0]) for one in both]), grids)
        return np.hypot(self._off(rate.value, density.value), unsure)

    def cells_needed(self, scales: np.ndarray) -> int:
        """For the coarser of two grids, if the errors count as shares of these `scales`."""
        extra_halvings = 0
        for coarse, fine in itertools.pairwise(self._ladder):
            gap = self._gap(coarse)
            if (np.maximum(gap, self._gap(fine)) > _WIDEST_GAP * scales).any():
                continue
            errors = np.maximum(gap / _WANTED_GAP, self.remainder(coarse, fine) / _WANTED_REMAINDER)
            if (errors <= self._rtol * scales).all() or extra_halvings == _MOST_EXTRA_HALVINGS:
                return coarse
            extra_halvings += 1
        return self._ladder[-1]
