"""The likeliest generator L of a jump process that is seen only once a lag.

The log-likelihood is Σ c_kl log exp(L)_kl, and G is its gradient with respect to all entries of L.
Given the data, the expected jumps from i to j are L_ij G_ij, and the expected time in i is G_ii.
Expectation–maximisation replaces L_ij by their ratio. Only moves that were seen get a rate.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

# Of log-likelihood: an iteration that gains less changes no rate by a noticeable part of its error.
_SETTLED_GAIN = 0.01


class GeneratorFit(NamedTuple):
    """Off-diagonal `rates` per lag, and what the last iteration still gained in log-likelihood."""

    rates: np.ndarray
    iterations: int
    gain: float

    @property
    def settled(self) -> bool:
        return self.gain < _SETTLED_GAIN


def fit_generator(counts: np.ndarray, most_iterations: int) -> GeneratorFit:
    """From dense `counts` with no empty row."""
    seen, moves = counts > 0, 1 - np.eye(len(counts))
    fit, last = GeneratorFit(moves * counts / counts.sum(axis=1)[:, None], 0, np.inf), -np.inf
    while fit.iterations < most_iterations and not fit.settled:
        generator = fit.rates - np.diag(fit.rates.sum(axis=1))
        chances = np.maximum(linalg.expm(generator), 1e-100)
        gradient = linalg.expm_frechet(generator.T, counts / chances, compute_expm=False)
        rates = fit.rates * np.maximum(gradient, 0) / gradient.diagonal()[:, None]
        # Rates on their way to 0 would reach subnormal numbers, on which BLAS crawls.
        rates[rates < 1e-30] = 0
        likelihood = counts[seen] @ np.log(chances[seen])
        fit, last = GeneratorFit(rates, fit.iterations + 1, likelihood - last), likelihood
    return fit
