"""Densities along one axis or two, on bins that may be coarser than the cells."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from cluster.errors import require
from flemingviot.formulas.tree import Formula
from flemingviot.models.diffusion.chain import Axis, ends_of
from flemingviot.models.model import Marginal
from flemingviot.wording import suggestion

MOST_ENUMERATED_CELLS = 1 << 18
EVERY_CELL = "every cell"

_MAP_POINTS = 256
_MOST_BINS = {1: 256, 2: 64}
"""Along each axis, by the number of axes."""


def _bin_count(cells: int, most: int) -> int:
    """Whole cells to a bin, where that leaves enough bins."""
    top = min(cells, most)
    return next((n for n in range(top, most // 2 - 1, -1) if cells % n == 0), top)


def density_bins(cells: int) -> int:
    """Of the density along an axis of so many cells."""
    return _bin_count(cells, _MOST_BINS[1])


def _shares(cell: np.ndarray, cells: int, bins: int) -> list[tuple[np.ndarray, np.ndarray | float]]:
    """The one or two bins that each cell lies in, with its share in each."""
    first, offset = np.divmod(cell.astype(np.int64) * bins, cells)
    if cells % bins == 0:
        return [(first, 1.0)]
    share = np.minimum((cells - offset) / bins, 1.0)
    return [(first, share), (np.minimum(first + 1, bins - 1), 1 - share)]


class Densities:
    """One for each axis, and one for each of the `pairs`.

    Their bins are those that a grid of the cells `shown` would have, or else the axes' own cells if
    those are wider. If only that grid is small enough to enumerate, its cells are the last density.
    """

    def __init__(
        self, axes: tuple[Axis, ...], pairs: list[list[str]] | None, shown: Sequence[int] = ()
    ) -> None:
        self._axes, names = axes, [axis.name for axis in axes]
        self._shown = shown or [axis.cells for axis in axes]
        if pairs is None:
            pairs = [names[:2]] if len(names) > 1 else []
        for entry, pair in enumerate(pairs, 1):
            place = f"density_pairs[{entry}]"
            for name in pair:
                require(name in names, f"{place}: {name} is not an axis. {suggestion(name, names)}")
            require(
                len(set(pair)) == len(pair) == 2, f"{place} is {pair}. Give two different axes."
            )
        groups = [[name] for name in names] + pairs
        self._groups = [[names.index(name) for name in group] for group in groups]
        self.layout = tuple(map(self._marginal, self._groups))
        if math.prod(self._shown) <= MOST_ENUMERATED_CELLS < math.prod(axis.cells for axis in axes):
            counts = (min(n, axis.cells) for n, axis in zip(self._shown, axes, strict=True))
            places = {f"{EVERY_CELL} {k}": np.arange(n) for k, n in enumerate(counts)}
            self._groups.append(list(range(len(axes))))
            self.layout += (Marginal(EVERY_CELL, places),)
        titles = [marginal.name for marginal in self.layout]
        repeated = max(titles, key=titles.count)
        require(
            titles.count(repeated) == 1,
            f"density_pairs: two densities are called {repeated}. Drop one, or rename an axis.",
        )

    def _marginal(self, group: list[int]) -> Marginal:
        coordinates, volume = {}, 1.0
        for axis, shown in ((self._axes[k], self._shown[k]) for k in group):
            bins = _bin_count(shown, _MOST_BINS[len(group)])
            suffix = "cell" if bins == density_bins(shown) else "block"
            coarse = axis._replace(cells=min(bins, axis.cells))
            coordinates[f"{axis.name}_{suffix}"] = coarse.at(np.arange(coarse.cells) + 0.5)
            volume *= coarse.width
        title = "_".join(["density", *(self._axes[k].name for k in group)])
        return Marginal(title, coordinates, volume)

    def sums(self, rows: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        """The weight of these rows in each bin of each density."""
        found = []
        for group, marginal in zip(self._groups, self.layout, strict=True):
            shape = tuple(map(len, marginal.axes.values()))
            total = np.zeros(math.prod(shape))
            axes = zip(group, shape, strict=True)
            along = (_shares(rows[:, k], self._axes[k].cells, bins) for k, bins in axes)
            for corner in itertools.product(*along):
                places, shares = zip(*corner, strict=True)
                flat = np.ravel_multi_index(places, shape)
                total += np.bincount(flat, weights * math.prod(shares), len(total))
            found.append(total.reshape(shape))
        return found

    def sums_at(self, states: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        """Likewise of points in continuous space. Those beyond the axes are in no bin."""
        lows, highs = ends_of(self._axes)
        shares = (states.T - lows[:, None]) * ((1 - 1e-15) / (highs - lows))[:, None]
        found = []
        for group, marginal in zip(self._groups, self.layout, strict=True):
            shape, flat = [len(places) + 2 for places in marginal.axes.values()], 0
            for k, bins in zip(group, shape, strict=True):
                flat = flat * bins + (shares[k] * (bins - 2) + 1).clip(0, bins - 1).astype(np.intp)
            total = np.bincount(flat, weights, math.prod(shape)).reshape(shape)
            found.append(total[(slice(1, -1),) * len(shape)])
        return found

    def map_of(self, absorbing: Formula | None) -> tuple[dict[str, np.ndarray], np.ndarray] | None:
        """The walls that absorb, and the parts of this region that lie along the first pair."""
        pair = [self._axes[k] for group in self._groups[len(self._axes) :][:1] for k in group]
        if len(pair) != 2:
            return None
        places = {axis.name: np.linspace(axis.low, axis.high, _MAP_POINTS) for axis in pair}
        points = dict(zip(places, np.meshgrid(*places.values(), indexing="ij"), strict=True))
        region = np.zeros((_MAP_POINTS, _MAP_POINTS), bool)
        for part in absorbing.alternatives() if absorbing else ():
            region |= part.variables <= places.keys() and part.evaluate(points) != 0
        for axis, edges in zip(pair, (region, region.T), strict=True):
            edges[[0, -1]] |= np.equal(axis.boundaries, "absorbing")[:, None]
        return (places, region) if region.any() and not region.all() else None
