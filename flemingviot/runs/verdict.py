"""Whether replicas or chains have mixed, and the verdict that every kind of run gives."""

import math
from typing import Any, NamedTuple

import numpy as np

from cluster.moments import Moments
from mcmc.diagnostics import mixing

CONVERGED, NOT_CONVERGED, UNCHECKED = "converged", "not converged", "unchecked"
WIDER_THAN_ASKED = "The error is wider than was asked for, because"
"""How every note that says so begins."""
STOPPED_FIRST = "the run stopped first. Give more --seconds, or resume its store."

_LARGEST_DRIFT_SCORE, _SLOW_DIRECTIONS = 3.5, 3


class Standard(NamedTuple):
    """The largest R-hat and the least effective sample size that pass."""

    rhat: float
    ess: float

    def is_met(self, rhat: float, ess: float) -> bool:
        return rhat <= self.rhat and ess >= self.ess


DRAWS_MIXED = Standard(1.05, 100)
"""For single draws, whose quantiles are reported."""
BATCHES_MIXED = Standard(1.1, 50)
"""For batch means, of which a run keeps only a few hundred, so that their R-hat is noisier."""
BATCHES_SETTLED = Standard(1.15, 25)
"""Enough for gross bias to be believed."""
STUCK_RHAT = 1.5
"""Above this, replicas are not merely short of time."""


def verdict(reasons: list[str], is_checked: bool = True) -> dict[str, Any]:
    """The part of a summary that says whether to trust it, and why not."""
    word = NOT_CONVERGED if reasons else CONVERGED if is_checked else UNCHECKED
    return {"verdict": word, "reasons": reasons}


def diagnose(series: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """R-hat, effective size and standard error of each series of (series, replica, batch)."""
    # In units of each series' own size, so that no square underflows.
    scale = np.abs(series).max(axis=(1, 2)) + np.finfo(float).tiny
    batches = series.transpose(1, 2, 0) / scale
    moments = Moments.of(batches.reshape(-1, len(series)))
    rhat, ess = mixing(batches, moments)
    variance = np.nan_to_num(moments.variance / ess)
    if len(batches) > 1:
        variance = np.maximum(variance, batches.mean(axis=1).var(axis=0, ddof=1) / len(batches))
    return rhat, ess, scale * np.sqrt(variance)


def slow_series(series: np.ndarray) -> np.ndarray:
    """The rate, and the regions' weights along the directions in which batches differ most.

    Averaging over a batch has damped the fast directions, so these are the slow ones.
    """
    weights = series[1:] - series[1:].mean(axis=(1, 2), keepdims=True)
    flat = weights.reshape(len(weights), -1)
    variances, directions = np.linalg.eigh(flat @ flat.T)
    leading = directions[:, variances > max(1e-12 * variances[-1], 1e-24)][:, -_SLOW_DIRECTIONS:]
    return np.concatenate([series[:1], np.tensordot(leading.T, weights, 1)])


def drift_score(series: np.ndarray) -> float:
    """How far the first quarter lies from the rest, in standard errors taken from the rest."""
    cut = series.shape[2] // 4
    early, late = series[:, :, :cut], series[:, :, cut:]
    error = diagnose(late)[2] * math.sqrt(series.shape[2] / cut)
    return largest_score(early.mean(axis=(1, 2)) - late.mean(axis=(1, 2)), error)


def largest_score(differences: np.ndarray, errors: np.ndarray) -> float:
    return float(np.max(np.abs(differences[errors > 0]) / errors[errors > 0], initial=0.0))


def check_mixing(series: np.ndarray, who: str, remedy: str) -> tuple[float, float, list[str]]:
    """The largest R-hat and least effective size of the slow series, and why they fail, if so."""
    slow = slow_series(series)
    rhats, sizes, _ = diagnose(slow)
    rhat, ess = float(np.fmax.reduce(rhats)), float(np.fmin.reduce(sizes))
    if rhat > BATCHES_MIXED.rhat:
        shown = math.ceil(min(rhat, 1e6) * 100) / 100  # Never the limit itself.
        fault = (
            f"{who} from different starts disagree (R-hat {shown:g}, above {BATCHES_MIXED.rhat}): "
            "they are stuck, or still settling."
        )
    elif ess < BATCHES_MIXED.ess:
        fault = f"The effective sample size is {ess:.0f}, below {BATCHES_MIXED.ess}."
    elif not math.isnan(rhat) and drift_score(slow) > _LARGEST_DRIFT_SCORE:
        fault = "The estimate still drifts after the burn-in."
    else:
        return rhat, ess, []
    return rhat, ess, [f"{fault} {remedy}"]
