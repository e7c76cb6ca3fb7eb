"""From the statistics of the draws to those that are reported."""

import math

import numpy as np
from scipy import sparse

from mcmc.debiasing import debiased
from mcmc.problem import Problem
from mcmc.samplers.rows import off_diagonal
from mcmc.shortage import find_shortage
from mcmc.solving.committor import CommittorSolver

Statistics = dict[str, np.ndarray]
"""One quantity's mle, mean, sd, lower, median, upper, ess and rhat."""

INTERVAL = "lower", "median", "upper"


def possible_values(lag: int, is_discrete: bool) -> dict[str, tuple[float, float]]:
    """The least and the most that each quantity can be. A passage takes at least one step."""
    fastest = 1 / lag if is_discrete else math.inf
    return {
        **dict.fromkeys(("committor", "backward_committor", "stationary"), (0.0, 1.0)),
        **dict.fromkeys(("passage_forward", "passage_backward"), (1 / fastest, math.inf)),
        "free_energy": (0.0, math.inf),
        "flux": (0.0, fastest / 2),
        "rate": (0.0, fastest),
    }


def within(found: Statistics, least: float, most: float) -> Statistics:
    """Neither rounding nor widening may carry a statistic past what is possible."""
    # Adding 0 turns −0 into 0.
    places = {key: np.clip(found[key], least, most) + 0.0 for key in ("mle", "mean", *INTERVAL)}
    return found | places | {"sd": np.minimum(found["sd"], (most - least) / 2)}


def covering(found: Statistics, shifts: np.ndarray) -> Statistics:
    """With errors that hold whether or not each value is off by its shift."""
    return found | {
        "sd": np.hypot(found["sd"], shifts),
        "lower": found["lower"] + np.minimum(shifts, 0),
        "upper": found["upper"] + np.maximum(shifts, 0),
    }


def without_bias(
    found: Statistics, z: np.ndarray, quantiles: np.ndarray, level: float, is_logarithm: bool
) -> Statistics:
    """The corrected interval and median, and an sd that also covers the correction."""
    with np.errstate(all="ignore"):
        if is_logarithm:
            ends = debiased(found["mle"], z, quantiles, level)
        else:
            ends = np.exp(debiased(np.log(found["mle"]), z, np.log(quantiles), level))
    ends = np.where(np.isfinite(ends).all(axis=0), ends, [found[key] for key in INTERVAL])
    shift = np.nan_to_num(ends[1] - found["median"])
    return found | dict(zip(INTERVAL, ends, strict=True)) | {"sd": np.hypot(found["sd"], shift)}


def widened_backward(found: Statistics, problem: Problem, level: float) -> Statistics:
    """The backward committor, allowing for ways into a state that were never seen."""
    connected = np.isfinite(found["mle"])
    part = problem.within(connected)
    backward = Problem(sparse.csr_array(part.weights.T), part.target, part.source, part.kept)
    moves = off_diagonal(backward.weights)
    solver = CommittorSolver(moves, backward.source, backward.target)
    known = {key: values[connected] for key, values in found.items()}
    found = {key: values.copy() for key, values in found.items()}
    for key, values in find_shortage(backward, moves).widen(known, level, solver, moves).items():
        found[key][connected] = values
    return found
