"""Intervals for products and ratios of many uncertain counts, such as a rate.

The logarithm of a count c errs low by about 1 / (2c). Along a path these errors add up, while the
scatter adds only in quadrature. A draw then stands to the estimate as the estimate stands to the
truth, so the draws carry that bias twice, and their plain quantiles miss the truth on one side.

Efron's correction measures the bias in the draws themselves. Let Q(z) be their quantile at the
level Φ(z), and let the estimate be Q(z₀). Then Q(2 z₀ + z) takes the place of Q(z). With ample
counts z₀ is 0, and nothing changes. Skewed draws overstate the estimate's own share of the bias,
so the end that would move toward the estimate takes z₀ only once.
"""

import numpy as np
from scipy import special

_KNOTS = 25
# The outermost knots leave this many draws beyond them.
_BEYOND = 5


def knots(draws: int, level: float) -> np.ndarray:
    """The z at which to take Q from this many draws."""
    tail = min((1 - level) / 2, _BEYOND / max(draws, 1))
    return np.linspace(1, -1, _KNOTS) * special.ndtri(tail)


def debiased(
    estimates: np.ndarray, z: np.ndarray, quantiles: np.ndarray, level: float
) -> np.ndarray:
    """Lower end, median and upper end, from `quantiles` as (z, quantities). NaN where unknown.

    Q is taken to be straight between the knots and beyond them, so give logarithms.
    """
    reach = special.ndtri((1 + level) / 2)
    grid = np.broadcast_to(z[:, None], quantiles.shape)
    with np.errstate(all="ignore"):
        bias = _on_line(estimates, quantiles, grid)
        bias = np.where(np.isfinite(bias), bias, 0.0)
        places = np.minimum(bias, 2 * bias) - reach, 2 * bias, np.maximum(bias, 2 * bias) + reach
        return np.array([_on_line(place, grid, quantiles) for place in places])


def _on_line(x: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """In each column, y at x on the broken line through (xs, ys), whose ends run on."""
    piece, columns = np.sum(xs[1:-1] < x, axis=0), np.arange(len(x))
    (x0, x1), (y0, y1) = (values[[piece, piece + 1], columns] for values in (xs, ys))
    return y0 + (x - x0) / (x1 - x0) * (y1 - y0)
