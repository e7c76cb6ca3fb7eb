"""Power laws K / N^γ, by weighted least squares on log y = log K − γ log N.

Points scatter by their own errors and also by what no power law describes, such as a 1/N² term.
That excess variance is set so that χ² equals its degrees of freedom (Paule and Mandel). With no
errors given, this is ordinary least squares.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_LEAST_VARIANCE = 1e-24
# A study makes many fits, so one is called refuted only at this chance.
_REFUTING = 1e-3


class PowerLaw(NamedTuple):
    """K and γ with 95% intervals, from the sizes `first` to `last`. NaN if there were too few."""

    constant: float = math.nan
    constant_lower: float = math.nan
    constant_upper: float = math.nan
    exponent: float = math.nan
    exponent_lower: float = math.nan
    exponent_upper: float = math.nan
    first: float = math.nan
    last: float = math.nan
    refuted: bool = False
    """Whether the points stray from every power law by far more than their errors allow."""

    def __str__(self) -> str:
        if math.isnan(self.exponent):
            return "too few resolved points for a fit"
        return (
            "K = {:.3g} ({:.3g} to {:.3g}), γ = {:.3f} ({:.3f} to {:.3f}), "
            "for N from {:g} to {:g}".format(*self)
            + ", but these points follow no power law" * self.refuted
        )


def fit_power_law(sizes: ArrayLike, values: ArrayLike, errors: ArrayLike = 0.0) -> PowerLaw:
    """Fit the positive `values`, whose standard errors are `errors`."""
    from scipy import optimize, special

    sizes, values, errors = np.broadcast_arrays(*map(np.asarray, (sizes, values, errors)))
    used = (values > 0) & np.isfinite(values + errors)
    sizes, values, errors = sizes[used], values[used], errors[used]
    freedom = len(sizes) - 2
    if freedom < (0 if errors.all() else 1):
        return PowerLaw()
    design, logs = np.column_stack([np.ones(len(sizes)), -np.log(sizes)]), np.log(values)

    def solve(excess: float) -> tuple[np.ndarray, np.ndarray, float]:
        weights = 1 / ((errors / values) ** 2 + excess + _LEAST_VARIANCE)
        covariance = np.linalg.inv(design.T * weights @ design)
        best = covariance @ design.T @ (weights * logs)
        return best, np.sqrt(covariance.diagonal()), weights @ (logs - design @ best) ** 2

    excess, quantile, refuted = 0.0, special.ndtri(0.975), False
    if freedom and (misfit := solve(0.0)[2]) > freedom:
        most = 2 * logs.var() * len(logs) / freedom
        excess = optimize.brentq(lambda tried: solve(tried)[2] - freedom, 0.0, most)
        refuted = bool(errors.all() and misfit > special.chdtri(freedom, _REFUTING))
        if misfit > special.chdtri(freedom, 0.1):  # The errors are in doubt: only scatter is left.
            quantile = special.stdtrit(freedom, 0.975)
    best, spread, _ = solve(excess)
    scale, exponent = (best + quantile * np.outer([0, -1, 1], spread)).T
    with np.errstate(over="ignore"):
        numbers = *np.exp(scale), *exponent, sizes.min(), sizes.max()
    return PowerLaw._make([*map(float, numbers), refuted])


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    """Of independent values. One alone has no error."""
    spread = values.std(ddof=1) if len(values) > 1 else math.nan
    return float(values.mean()), float(spread / math.sqrt(len(values)))
