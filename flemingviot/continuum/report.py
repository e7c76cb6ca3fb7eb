"""One result for the continuum, from the results on several grids."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from cluster.store import Variable, with_error
from flemingviot.continuum.extrapolation import (
    SLOWEST_ORDER,
    Cells,
    averaged,
    density_limit,
    last_share,
    limit,
)
from flemingviot.formulas.intervals import Interval, enclose
from flemingviot.formulas.tree import Formula
from flemingviot.models.diffusion.chain import GridChain
from flemingviot.models.diffusion.densities import EVERY_CELL
from flemingviot.models.diffusion.description import Diffusion
from flemingviot.models.ranges import Cells as Bins
from flemingviot.runs.result import Result

_BY_STATE = "qsd", "law", "psi", "law_exact"
# A difference between two grids counts for as much as it exceeds so many standard errors.
_SIGNIFICANT = 2.0
# As a share of the mean of an observable with a pole, from one grid to the next.
_WIDEST_STEP = 0.05


@dataclass(frozen=True)
class Approach:
    """The `results` of a `model` on `grids`, coarsest first, whose histograms share their `bins`.

    The remainders are errors known from elsewhere: a share of the rate, and a total variation.
    """

    model: Diffusion
    results: Sequence[Result]
    grids: Sequence[Cells]
    shown: Cells
    """Empty if there are too many cells to give a law on each."""
    bins: dict[str, Bins]
    rate_remainder: float = 0.0
    law_remainder: float = 0.0

    @cached_property
    def _formulas(self) -> tuple[GridChain, dict[str, Formula], dict[str, Formula]]:
        return self.model.formulas()

    def _observed(self, name: str) -> np.ndarray:
        """An observable's mean and error on each grid."""
        found = (result.observables[name] for result in self.results)
        return np.array([(one["mean"], one["se"]) for one in found], float)

    def _noise(self, errors: Sequence[np.ndarray]) -> np.ndarray:
        """The sampling error of a limit, from those on each grid."""
        share = last_share(self.grids)
        return np.hypot((1 + share) * errors[-1], share * errors[-2])

    def _number(self, pairs: ArrayLike, remainder: float) -> tuple[float, float]:
        """From a value and its error on each grid. The finest stands in for any that is unknown."""
        values, errors = np.array(pairs, float).T
        found = limit(values, self.grids)
        value = found.value if np.isfinite(found.value) else values[-1]
        return float(value), math.hypot(found.error, self._noise(errors), remainder)

    def _density(self, pairs: Sequence[Any], cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        values, errors = zip(*pairs, strict=True)
        value, error, _ = density_limit(values, self.grids, cells)
        noise = self._noise([averaged(one, cells) for one in errors[-2:]])
        return value, np.hypot(np.hypot(error, noise), 2 * self.law_remainder * value)

    def placed(self, text: str, grid: int) -> str:
        """A message about one of the grids, whose states mean nothing to the user by number."""
        chain = self._formulas[0].on_cells(self.grids[grid])

        def place(state: re.Match[str]) -> str:
            row = np.array(np.unravel_index(int(state[1]), chain.shape))
            return f"the cell at ({chain.describe(row)})"

        return re.sub(r"\bstate (\d+)", place, text)

    @cached_property
    def correction(self) -> float:
        """How far the finest grid is surely off: as a share of the rate, or in total variation."""
        both = coarse, fine = self.results[-2:]
        if rate := fine.summary.get("decay_rate"):
            pairs = [np.array([[one.decay_rate, one.decay_rate_se] for one in both], float) / rate]
        else:
            pairs = []
            for name in coarse.marginals:
                if (values := getattr(coarse, name)).ndim == 1:
                    parts = (averaged(_with_errors(one, name), (2, len(values))) for one in both)
                    pairs.append(np.array(list(parts)) / (2 * values.sum()))
        gaps = (np.sum(np.abs(a[0] - b[0]) - _SIGNIFICANT * np.hypot(a[1], b[1])) for a, b in pairs)
        return float(np.fmax.reduce([0, *gaps])) * last_share(self.grids)

    @property
    def unsettled(self) -> list[str]:
        """Why some observable has no limit, as with a pole that has no mean."""
        chain, formulas, _ = self._formulas
        for name, formula in formulas.items():
            means, errors = self._observed(name).T
            low, high = _extent(formula, chain)
            step = abs(means[-1] - means[-2]) - _SIGNIFICANT * math.hypot(*errors[-2:])
            is_slow = limit(means, self.grids).is_slow or len(means) == 2
            if is_slow and not math.isfinite(high - low) and step > _WIDEST_STEP * abs(means[-1]):
                return [
                    f"The mean of {name} does not settle as the cells shrink, and may be infinite. "
                    "Bound its formula, as with min, or leave it out."
                ]
        return []

    def report(self) -> tuple[dict[str, Any], dict[str, Variable]]:
        """The summary and the arrays of the finest grid, with their limits in place."""
        variables = self._variables()
        summary = self._summary(variables)
        if "batch_decay_rate" in variables and summary["decay_rate"]:
            dimensions, rates = variables["batch_decay_rate"]
            scale = summary["decay_rate"] / self.results[-1].decay_rate
            variables["batch_decay_rate"] = Variable(dimensions, rates * scale)
        return summary, variables

    def _summary(self, arrays: dict[str, Variable]) -> dict[str, Any]:
        finest = self.results[-1]
        warnings = [self.placed(text, -1) for text in finest.warnings]
        summary: dict[str, Any] = finest.summary | {"grids": self.grids, "warnings": warnings}
        summary["marginals"] = [name for name in finest.marginals if name != EVERY_CELL]
        for work in summary.keys() & {"events", "steps"}:
            summary[work] = sum(result.summary[work] for result in self.results)
        if summary.get("decay_rate") is not None:
            pairs = [(result.decay_rate, result.decay_rate_se) for result in self.results]
            rate, error = self._number(pairs, self.rate_remainder * finest.decay_rate)
            rate = rate if rate > 0 else finest.decay_rate
            summary |= {"decay_rate": rate, "decay_rate_se": error, "eigenvalue": -rate}
            if "decay_rate_upper" in summary:
                summary["decay_rate_upper"] = rate + 3 * error
        chain, formulas, _ = self._formulas
        summary["observables"], summary["variances"] = {}, {}
        for name in finest.variances:
            pairs = [
                tuple(result.variances[name][k] for k in ("mean", "se")) for result in self.results
            ]
            variance, error = self._number(pairs, 0.0)
            error = math.hypot(error, 4 * self.law_remainder * variance)
            summary["variances"][name] = {"mean": max(variance, 0.0), "se": error}
        for name, formula in formulas.items():
            observed = self._observed(name)
            centres, weights = (arrays[f"{name}_{part}"].values for part in ("bin", "histogram"))
            spread = math.sqrt(weights @ (centres - weights @ centres) ** 2)
            mean, error = self._number(observed, 2 * self.law_remainder * spread)
            low, high = _extent(formula, chain)
            if len(observed) == 2 and not math.isfinite(high - low):
                # At a pole the order may be as low as any that settles, and two grids cannot tell.
                step = abs(observed[1, 0] - observed[0, 0])
                error = math.hypot(error, step * last_share(self.grids, SLOWEST_ORDER) / 2)
            mean = mean if math.isnan(mean) else float(np.fmin(np.fmax(mean, low), high))
            summary["observables"][name] = {"mean": mean, "se": error}
        return summary

    def _variables(self) -> dict[str, Variable]:
        finest = self.results[-1]
        own = {"state", "absorbing", "configuration", *_BY_STATE}
        variables = {
            name: variable
            for name, variable in finest.variables.items()
            if name.removesuffix("_se") not in own and not name.startswith(EVERY_CELL)
        }
        for name in set(finest.marginals) - {EVERY_CELL}:
            dimensions, values = finest.variables[name]
            pairs = [_with_errors(result, name) for result in self.results]
            variables |= with_error(name, dimensions, *self._density(pairs, values.shape))
        for name, bins in self.bins.items():
            variables |= self._histogram(name, bins)
        return variables | self._by_cell()

    def _histogram(self, name: str, bins: Bins) -> dict[str, Variable]:
        dimension, pairs = f"{name}_bin", np.zeros((len(self.results), 2, bins.number))
        for result, pair in zip(self.results, pairs, strict=True):
            kept = ((getattr(result, dimension) - bins.low) // bins.width).astype(int)
            pair[:, kept] = _with_errors(result, f"{name}_histogram")
        ripples = self._without_ripples(name, bins, pairs) if len(pairs) == 2 else 0.0
        values, errors = self._density(list(pairs), (bins.number,))
        values, errors = np.minimum(values, 1)[kept], np.hypot(errors, ripples)[kept]
        return with_error(f"{name}_histogram", (dimension,), values, errors)

    def _without_ripples(self, name: str, bins: Bins, pairs: np.ndarray) -> np.ndarray:
        """Smooth the coarser of two histograms in place, and give the error that this leaves.

        In bins narrower than a cell each histogram is a staircase. That error is of order h, and
        no correction can be made for it, but the two staircases differ by about as much.
        """
        chain, formulas, _ = self._formulas
        low, high = _extent(formulas[name], chain)
        cells = min((self.grids[0][k] for k in chain.axes_of(formulas[name])), default=1)
        stair = float(np.fmin((high - low) / bins.width, bins.number * cells)) / cells
        (coarse, coarse_error), (fine, fine_error) = pairs
        ripples = fine - coarse - ndimage.gaussian_filter1d(fine - coarse, stair / 2 + 1e-3)
        coarse += ripples
        beyond_noise = np.sqrt(np.fmax(ripples**2 - coarse_error**2 - fine_error**2, 0))
        return ndimage.maximum_filter1d(beyond_noise, 2 * math.ceil(stair / 2) + 1) / 2

    def _law(self, name: str, is_sampled: bool) -> dict[str, Variable]:
        """On the cells that are shown, if every grid has it. A grid that is not enumerated has the
        law that `is_sampled` as a density."""
        pairs = []
        for result, cells in zip(self.results, self.grids, strict=True):
            if name in result.variables:
                pair = _with_errors(result, name).reshape(2, *cells)
            elif is_sampled and EVERY_CELL in result.variables:
                pair = _with_errors(result, EVERY_CELL)
            else:
                return {}
            pairs.append(pair * pair[0].size)
        value, error = (part.ravel() for part in self._density(pairs, self.shown))
        return with_error(name, ("state",), value / value.sum(), error / value.sum())

    def _by_cell(self) -> dict[str, Variable]:
        own = "qsd" if "decay_rate" in self.results[-1].summary else "law"
        laws: dict[str, Variable] = {}
        for name in _BY_STATE if self.shown else ():
            laws |= self._law(name, name == own)
        if own not in laws:
            return {}
        laws.pop("law_exact_se", None)
        chain = self._formulas[0].on_cells(self.shown)
        points = chain.points(np.indices(self.shown).reshape(len(self.shown), -1).T)
        # A cell that the region cuts has some weight, even if its centre is absorbed.
        weights = sum(laws[name].values for name in _BY_STATE if name in laws)
        absorbing = chain.absorbed(points) & ~np.greater(weights, 0)
        centres = np.where(absorbing, np.nan, list(points.values())).T
        return laws | {
            "state": Variable(("state",), np.arange(len(absorbing))),
            "absorbing": Variable(("state",), absorbing),
            "configuration": Variable(("state", "axis"), centres),
        }


def _extent(formula: Formula, chain: GridChain) -> Interval:
    return enclose(formula, {axis.name: Interval(axis.low, axis.high) for axis in chain.axes})[0]


def _with_errors(result: Result, name: str) -> np.ndarray:
    values = getattr(result, name)
    return np.array([values, getattr(result, f"{name}_se", np.zeros_like(values))])


def with_bins(model: Diffusion, bins: dict[str, Bins]) -> Diffusion:
    """The model with these bins for its histograms."""
    tables = {
        name: {"from": one.low, "to": one.low + one.width * one.number, "bins": one.number}
        for name, one in bins.items()
    }
    keys: dict[str, Any] = model.model_dump(by_alias=True) | {"histograms": tables}
    return Diffusion(**keys)
