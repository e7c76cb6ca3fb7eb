"""The grids to begin with, in any dimension, from exact answers on lines through the wells.

The error of a grid is to first order a sum over its axes. Each term is measured on a line along
that axis, with the others held. That is exact where the model separates, and a guess elsewhere.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from cluster.errors import require
from flemingviot.continuum.extrapolation import Cells, averaged, limit
from flemingviot.continuum.refinement import Refined, Solved, doubled, refine
from flemingviot.matrices import exact
from flemingviot.models.diffusion import survey
from flemingviot.models.diffusion.chain import MOST_CELLS, GridChain, Points
from flemingviot.models.diffusion.description import Diffusion
from flemingviot.models.diffusion.narrow import least_cells
from flemingviot.models.space import Space

_SURVEYED_CELLS, _LONGEST_LINE = 256, 1 << 18
_MOST_LINES, _MOST_WELLS, _HIGHEST_WELL = 12, 3, 20.0
# The coarser of two grids has cells of at most so many standard deviations, and so large an error.
_COARSEST, _WIDEST_GAP = 1.0, 0.16
# As multiples of `rtol`: the error of that grid, and what may remain after extrapolating.
_WANTED_GAP, _WANTED_REMAINDER = 8.0, 0.25
# Each halving makes sampling four times slower, so `rtol` is worth no more than these.
_MOST_EXTRA_HALVINGS = 2


class GridPlan(NamedTuple):
    shown: Cells
    """The cells of the results."""
    least: Cells
    """The fewest on which every narrow feature shows."""
    coarse: Cells
    fine: Cells
    rate_remainder: float
    law_remainder: float
    """What extrapolating from those two leaves on the lines: as a share, in total variation."""
    order: float
    """The least that any line converges at."""
    faults: tuple[str, ...]

    def finer(self) -> "GridPlan":
        return self._replace(coarse=doubled(self.coarse), fine=doubled(self.fine))


class _Line:
    """The motion along one axis, solved on any number of cells."""

    def __init__(self, chain: GridChain, given: int, least: int, kills: bool, rtol: float) -> None:
        self._chain, self._kills = chain, kills
        self._longest = max(_LONGEST_LINE, min(given, Space.most_exact_states))
        self.solve = functools.cache(self._solve)
        start = given
        while start > _SURVEYED_CELLS:
            start = (start + 1) // 2
        start = _multiple(start, 4 * least)
        while (found := refine(self.solve, (start,), (least,), lambda _: rtol / 10)) is None:
            start *= 2
            require(
                start <= self._longest,
                f"axes.{chain.axes[0].name}: the model has a feature that is too narrow for any grid "
                "along this axis. Widen it, or narrow the axis.",
            )
        self.refined: Refined = found
        self.first = start
        while self.first // 2 >= max(least, 4):
            self.first = (self.first + 1) // 2

    def _solve(self, cells: Cells) -> Solved | None:
        chain = self._chain.approximating(cells)
        if cells[0] > self._longest or not chain.has_live_cell():
            return None
        listing = chain.listing()
        if not self._kills:
            immortal = dataclasses.replace(listing.chain, killing=np.zeros(listing.chain.size))
            listing = listing._replace(chain=immortal)
        pair = exact.solve(listing.chain)
        return pair and Solved(cells, listing, pair)

    def _off(self, rate: np.ndarray, density: np.ndarray) -> np.ndarray:
        truth = averaged(self.refined.density.value, density.shape)
        return np.array([abs(rate - self.refined.rate.value), np.abs(density - truth).mean() / 2])

    def gap(self, cells: int) -> np.ndarray:
        """The errors of the rate and of the law on so many cells; infinite if those are too few."""
        one = self.solve((cells,))
        if one is None or one.coarseness > _COARSEST:
            return np.full(2, np.inf)
        return self._off(np.array(one.pair.decay_rate), one.density)

    def remainder(self, coarse: int, fine: int) -> np.ndarray:
        """The same errors after extrapolating from two grids."""
        unsure = np.array([self.refined.rate.error, self.refined.law_error])
        if coarse > self.refined.grids[-1][0]:
            return unsure
        grids = [(coarse,), (fine,)]
        both = [one for one in map(self.solve, grids) if one is not None]
        if len(both) < 2:
            return np.maximum(self.gap(coarse), unsure)
        rate = limit(np.array([one.pair.decay_rate for one in both]), grids)
        density = limit(np.array([averaged(one.density, grids[0]) for one in both]), grids)
        return np.hypot(self._off(rate.value, density.value), unsure)

    def needed(self, scales: np.ndarray, rtol: float) -> int:
        """The cells of the coarser grid. The errors of rate and law count against `scales`."""
        cells, finest = self.first, self.refined.grids[-1][0]
        while cells < finest and not all(
            (self.gap(n) <= _WIDEST_GAP * scales).all() for n in (cells, 2 * cells)
        ):
            cells *= 2
        for _ in range(_MOST_EXTRA_HALVINGS):
            errors = (
                self.gap(cells) / _WANTED_GAP,
                self.remainder(cells, 2 * cells) / _WANTED_REMAINDER,
            )
            cells *= 1 if cells >= finest or (np.array(errors) <= rtol * scales).all() else 2
        return cells


def _multiple(cells: int, least: float) -> int:
    """So many cells, halved until they are at least so many."""
    return cells << max(0, math.ceil(math.log2(least / cells)))


def _wells(chain: GridChain, least: Cells) -> list[Points]:
    """The lowest well, and the low ones that lie furthest from it and from each other."""
    chain = chain.on_cells(np.maximum(np.multiply(least, 4), _SURVEYED_CELLS))
    bottoms = survey.survey(chain).bottoms
    energies = chain.energies(chain.points(bottoms))
    if energies is not None:
        bottoms = bottoms[
            np.argsort(energies)[: np.sum(energies <= energies.min() + _HIGHEST_WELL)]
        ]
    places, chosen = bottoms / chain.shape, [0]
    while len(chosen) < min(_MOST_WELLS, _MOST_LINES // len(least)) and len(least) > 1:
        distances = np.abs(places[:, None] - places[chosen]).max(axis=2).min(axis=1)
        if distances.max() < 0.1:
            break
        chosen.append(int(distances.argmax()))
    return [{name: x[0] for name, x in chain.points(bottoms[[k]]).items()} for k in chosen]


def plan_grids(model: Diffusion, rtol: float, kills: bool = True) -> GridPlan:
    """For this error in the decay rate; or in the law, if nothing `kills`."""
    chain, observables, _ = model.formulas()
    least = tuple(least_cells(chain, observables.values()))
    for axis, cells in zip(chain.axes, least, strict=True):
        require(
            4 * cells <= max(_LONGEST_LINE, min(axis.cells, Space.most_exact_states)),
            f"axes.{axis.name}: the model has a feature only about {(axis.high - axis.low) / cells:.1g}"
            " wide, which is too narrow for a grid on this axis. Widen it, or narrow the axis.",
        )
    model.on_grid(list(map(_multiple, chain.shape, least)), chain.shape).space()  # For its checks.
    needed, wells = np.array(least), []
    for point in _wells(chain, least):
        lines = [
            _Line(chain.line(k, point), chain.shape[k], least[k], kills, rtol)
            for k in range(len(least))
        ]
        rates = np.array([max(line.refined.rate.value, 0) for line in lines])
        for k, line in enumerate(lines):
            # An exit that is far rarer than another need not be known as well.
            scales = [(rates[k] + rates.mean()) / 2, np.inf] if rates.any() else [np.inf, 1.0]
            needed[k] = max(needed[k], line.needed(np.array(scales), rtol))
        wells.append((lines, np.array([rates.sum() or np.inf, 1.0])))
    fine = tuple(
        min(_multiple(n, 2 * need - 1), MOST_CELLS)
        for n, need in zip(chain.shape, needed, strict=True)
    )
    # The further apart the two grids are, the less noise extrapolating adds.
    ratio = 4 if min(np.divide(fine, needed)) >= 4 else 2
    coarse = tuple(-(-n // ratio) for n in fine)
    given = (table.cells is not None for table in model.axes.values())
    shown = tuple(np.where(list(given), chain.shape, fine).tolist())
    remainders, orders, faults = np.zeros(2), [], []
    for lines, scales in wells:
        parts = [line.remainder(coarse[k], fine[k]) / scales for k, line in enumerate(lines)]
        remainders = np.maximum(remainders, np.sum(parts, axis=0))
        for line, part in zip(lines, parts, strict=True):
            orders.append(line.refined.leading[0].order)
            if line.refined.fault and part[0 if scales[0] < np.inf else 1] > rtol:
                faults.append(line.refined.fault)
    order = float(np.fmin.reduce(orders))
    return GridPlan(shown, least, coarse, fine, *remainders.tolist(), order, tuple(faults[:1]))
