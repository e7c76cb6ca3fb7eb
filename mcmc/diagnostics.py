"""Split R-hat and effective sample size, from means of batches of draws and the overall variance.

The variance within chains is the overall variance less that of their means, so R-hat needs no
more than these. With σ² the variance of the batch means and τ their autocorrelation time (Geyer's
initial monotone sequence, over all chains), the mean of B batches has variance σ² τ / B, and
ESS = variance of one draw / variance of the mean.
"""

from typing import NamedTuple

import numpy as np

from cluster.moments import Moments

_VALUES_AT_ONCE = 1 << 18
# A spread below this share of the mean is the solver's rounding.
_ROUNDING = 1e-13


class Mixing(NamedTuple):
    """For each quantity. NaN where it is constant, or the chains are too short to tell."""

    rhat: np.ndarray
    ess: np.ndarray


def varies(moments: Moments) -> np.ndarray:
    """Which quantities differ between draws by more than rounding."""
    return np.isfinite(moments.variance) & (
        np.sqrt(moments.variance) > _ROUNDING * abs(moments.mean)
    )


def mixing(batch_means: np.ndarray, moments: Moments) -> Mixing:
    """Diagnose `batch_means`, (chains, batches, quantities), of the draws behind `moments`."""
    chains, batches, width = batch_means.shape
    result = Mixing(np.full(width, np.nan), np.full(width, np.nan))
    if batches < 4:
        return result
    half, variance = batches // 2, moments.variance
    columns = np.flatnonzero(varies(moments))
    step = max(1, _VALUES_AT_ONCE // (chains * batches))
    for first in range(0, len(columns), step):
        some = columns[first : first + step]
        scores = (batch_means[:, :, some] - moments.mean[some]) / np.sqrt(variance[some])
        halves = np.concatenate([scores[:, :half], scores[:, -half:]])
        means = halves.mean(axis=1)
        within = np.maximum(1 - means.var(axis=0), 1e-12)
        length = moments.size / len(halves)
        result.rhat[some] = np.sqrt((length - 1) / length + means.var(axis=0, ddof=1) / within)
        error = _long_run_variance(halves) / (chains * batches)
        result.ess[some] = 1 / np.maximum(error, 1 / moments.size)
    return result


def _long_run_variance(series: np.ndarray) -> np.ndarray:
    """σ² τ for each quantity of `series`, (chains, length, quantities)."""
    length = series.shape[1]
    means = series.mean(axis=1, keepdims=True)
    spectrum = np.fft.rfft(series - means, 2 * length, axis=1)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=0)
    # Chains that sit apart look correlated at every lag.
    covariances = np.fft.irfft(power, axis=0)[:length] / length + means.var(axis=0, ddof=1)
    pairs = covariances[: length - 1 : 2] + covariances[1::2]
    return 2 * np.minimum.accumulate(np.maximum(pairs, 0), axis=0).sum(axis=0) - covariances[0]
