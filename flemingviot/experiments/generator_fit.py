"""The likeliest generator L of a jump process that is seen only once a lag.

The log-likelihood is Σ c_kl log exp(L)_kl. With G its gradient over all entries of L, which is a
Fréchet derivative of exp, its slope along the rate L_ij is G_ij − G_ii. It is maximised over
u_ij = √(c_i L_ij): rates stay positive, and all have errors of about one size. Only moves that were
seen get a rate.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

# An iteration that removes less than this share of the misfit is the last.
_SETTLED_GAIN = 1e-5


class GeneratorFit(NamedTuple):
    rates: np.ndarray
    """Off the diagonal, per lag."""
    iterations: int
    settled: bool


def fit_generator(counts: np.ndarray, most_iterations: int) -> GeneratorFit:
    """From dense `counts` with no empty row."""
    from scipy import optimize

    visits, seen = counts.sum(axis=1), counts > 0
    rows, columns = np.nonzero(seen & ~np.eye(len(counts), dtype=bool))

    def rates_of(roots: np.ndarray) -> np.ndarray:
        rates = np.zeros(counts.shape)
        rates[rows, columns] = roots**2 / visits[rows]
        return rates

    def misfit(roots: np.ndarray) -> tuple[float, np.ndarray]:
        rates = rates_of(roots)
        generator = rates - np.diag(rates.sum(axis=1))
        chances = np.maximum(linalg.expm(generator), 1e-30)
        slopes = linalg.expm_frechet(generator.T, counts / chances, compute_expm=False)
        along_rates = slopes[rows, columns] - slopes[rows, rows]
        value = counts[seen] @ np.log(counts[seen] / (visits[:, None] * chances)[seen])
        return value, -2 * roots / visits[rows] * along_rates

    options = {"maxiter": most_iterations, "ftol": _SETTLED_GAIN}
    start = np.sqrt(counts[rows, columns])
    found = optimize.minimize(misfit, start, jac=True, method="L-BFGS-B", options=options)
    return GeneratorFit(rates_of(found.x), found.nit, found.nit < most_iterations)
