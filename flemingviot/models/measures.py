"""What is measured of a law: the means of observables, their histograms, and marginals."""

import math
from collections.abc import Iterator

import numpy as np

from cluster.errors import require
from cluster.store import Variable, with_error
from flemingviot.models.model import Model
from flemingviot.models.ranges import Cells, as_law, cover

_MOST_BINS = 256
_MOST_REGIONS, _REGIONS_OF_EACH = 96, 24
_NOTABLE_SPILL = 0.01


def histogram_cells(model: Model, rows: np.ndarray, margin: float) -> dict[str, Cells]:
    """Each observable's bins: the user's, or else some that cover these states with a `margin`."""
    scattered = model.scattered(rows, np.ones(len(rows)))
    values = model.observables(rows) if scattered is None else scattered[0]
    if scattered is not None:  # Other points of the same cells lie a little further out.
        margin = max(margin, 0.25 / _MOST_BINS)
    cells = {name: cover(v, _MOST_BINS, margin) for name, v in values.items()}
    for name, one in model.description.get("histograms", {}).items():
        require(
            name in cells,
            f"histograms.{name} is not an observable. Use one of {', '.join(cells) or 'them'}.",
        )
        require(one["from"] < one["to"], f"histograms.{name} has no range. Put `to` above `from`.")
        cells[name] = Cells(one["from"], (one["to"] - one["from"]) / one["bins"], one["bins"])
    return cells


class Measures:
    """One array of weighted sums: the observables, their squares, their histograms, then marginals.

    A histogram ends with the weight that lies outside it. The squares are about the middles of the
    histograms, and `centred` turns them into variances. Stores up to version 0.4 have none.
    """

    def __init__(
        self, model: Model, histograms: dict[str, Cells], has_squares: bool = True
    ) -> None:
        self.model, self.histograms, self.has_squares = model, histograms, has_squares
        middles = [one.low + one.width * one.number / 2 for one in histograms.values()]
        self._middles = np.array(middles * has_squares)
        self._squares = slice(len(histograms), len(histograms) + len(self._middles))
        lengths = [cells.number + 1 for cells in histograms.values()]
        lengths += [math.prod(map(len, one.axes.values())) for one in model.marginal_layout]
        self._starts = np.cumsum([self._squares.stop, *lengths])
        self._holds = ["a law"] * len(histograms) + [one.holds for one in model.marginal_layout]
        self.size = int(self._starts[-1])
        each = int(np.clip(_MOST_REGIONS // max(1, len(lengths)), 2, _REGIONS_OF_EACH))
        ends = self._starts[: _MOST_REGIONS + 1]
        self._borders = np.unique(np.linspace(ends[:-1], ends[1:], each, False).astype(int))

    def sums(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self.size == 0:
            return np.zeros(0)
        if not weights.all():  # Or an observable that is infinite there would spoil its mean.
            rows, weights = rows[weights != 0], weights[weights != 0]
        values, means, counts = self.model.observables(rows), [], []
        binned, shares = (values and self.model.scattered(rows, weights)) or (values, weights)
        with np.errstate(all="ignore"):
            for name, cells in self.histograms.items():
                means.append(weights @ values[name])
                place = (binned[name] - cells.low) / cells.width
                place = np.where((place >= 0) & (place < cells.number), place, cells.number)
                counts.append(np.bincount(place.astype(int), shares, cells.number + 1))
            means += [
                weights @ (values[k] - c) ** 2
                for k, c in zip(self.histograms, self._middles, strict=False)
            ]
        marginals = map(np.ravel, self.model.marginals(rows, weights))
        return np.concatenate([means, *counts, *marginals])

    def centred(self, means: np.ndarray) -> np.ndarray:
        """With variances in place of the mean squares."""
        means = means.copy()
        with np.errstate(all="ignore"):
            means[self._squares] -= (means[: len(self._middles)] - self._middles) ** 2
        return means

    def errors(self, rows: np.ndarray, unknown: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Of the `means`, if each row's weight may be off by so much, all in the worst way."""
        rows, unknown = rows[unknown > 0], unknown[unknown > 0]
        errors = np.abs(self.sums(rows, unknown)) + unknown.sum() * np.abs(means)
        values = self.model.observables(rows)
        for k, name in enumerate(self.histograms):
            errors[k] = unknown @ np.abs(offsets := values[name] - means[k])
            square = self._squares.start + k
            errors[square] = unknown @ np.abs(offsets**2 - means[square]) + errors[k] ** 2
        return errors

    def extremes(self, rows: np.ndarray) -> np.ndarray:
        """The least and the greatest at these rows: of each observable, then each other mean."""
        values = self.model.observables(rows)
        columns = [np.zeros((len(rows), 0)), *(values[name] for name in self.histograms)]
        columns += [self.model.decode(rows) for holds in self._holds if holds == "means"]
        table = np.column_stack(columns)
        return np.array([np.fmin.reduce(table), np.fmax.reduce(table)])

    def bounded(self, means: np.ndarray, extremes: np.ndarray | None = None) -> np.ndarray:
        """With probabilities from 0 to 1, and the other means within any `extremes`."""
        means, free = means.copy(), np.ones(self.size, bool)
        means[self._squares], free[self._squares] = np.maximum(means[self._squares], 0), False
        for holds, start, stop in zip(self._holds, self._starts, self._starts[1:], strict=False):
            if holds != "means":
                block, free[start:stop] = means[start:stop], False
                block[:] = as_law(block) if holds == "a law" else np.clip(block, 0, 1)
        if extremes is not None:
            means[free] = np.clip(means[free], *extremes)
        return means

    def regions(self, means: np.ndarray) -> np.ndarray:
        """The histograms and marginals, coarsened to a few numbers, each between 0 and 1."""
        if len(self._borders) == 0:
            return np.zeros(1)
        sums = np.add.reduceat(means, self._borders)
        # Means by node or by site are not shares of 1.
        block = np.searchsorted(self._starts, self._borders, "right")
        return sums / np.maximum(np.bincount(block, np.abs(sums)), 1.0)[block]

    def with_unseen(self, means: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """An observable that a sample never showed to vary may do so as often as the rarest bin."""
        count, errors = len(self.histograms), errors.copy()
        shares = means[self._squares.stop :][
            np.repeat(np.equal(self._holds, "a law"), np.diff(self._starts))
        ]
        if (shares := shares[(shares > 0) & (shares < 1 - 1e-9)]).size:
            is_still = errors[:count] <= 1e-12 * np.abs(means[:count])
            errors[: self._squares.stop][np.resize(is_still, self._squares.stop)] = shares.min()
        return errors

    def observables(self, means: np.ndarray, errors: np.ndarray) -> dict[str, dict[str, float]]:
        return {name: {"mean": means[k], "se": errors[k]} for k, name in enumerate(self.histograms)}

    def variances(self, means: np.ndarray, errors: np.ndarray) -> dict[str, dict[str, float]]:
        found = zip(self.histograms, means[self._squares], errors[self._squares], strict=False)
        return {name: {"mean": max(mean, 0.0), "se": error} for name, mean, error in found}

    def warnings(self, means: np.ndarray) -> Iterator[str]:
        for name, mean, end in zip(self.histograms, means, self._starts[1:], strict=False):
            if not math.isfinite(mean) and math.isfinite(means[end - 1]):
                yield f"{name} has no mean: it is infinite or undefined at some states."
            elif means[end - 1] > _NOTABLE_SPILL:
                yield (
                    f"{means[end - 1]:.0%} of the law lies outside the histogram of {name}. "
                    f"Give its range as histograms.{name}."
                )

    def variables(self, means: np.ndarray, errors: np.ndarray) -> dict[str, Variable]:
        """The histograms, cut down to the range that has weight, and the marginals."""
        means = self.bounded(means)
        blocks, found = iter(np.split(np.array([means, errors]), self._starts[:-1], 1)[1:]), {}
        for name, cells in self.histograms.items():
            block, dimension = next(blocks)[:, :-1], f"{name}_bin"
            seen = np.flatnonzero(block[0] > 0)
            kept = slice(seen[0], seen[-1] + 1) if len(seen) else slice(None)
            found[dimension] = Variable((dimension,), cells.centres[kept])
            found |= with_error(f"{name}_histogram", (dimension,), *block[:, kept])
        for marginal in self.model.marginal_layout:
            block = next(blocks).reshape(2, *map(len, marginal.axes.values()))
            found |= {name: Variable((name,), labels) for name, labels in marginal.axes.items()}
            found |= with_error(marginal.name, tuple(marginal.axes), *block / marginal.cell_volume)
        return found
