"""What a particle run reports: the laws with their errors, and each replica's running estimate."""

from typing import NamedTuple

import numpy as np

from flemingviot.quasistationary.assessment import (
    Assessment,
    Level,
    assess,
    bias_of,
    can_judge,
    look_for_blind_spots,
    pooled_tally,
)
from flemingviot.quasistationary.subject import Subject


class Estimate(NamedTuple):
    """`laws` and `errors` are as `Subject.estimates`. `rates` is (replica, batch), burn-in too."""

    found: Assessment
    laws: np.ndarray
    errors: np.ndarray
    rates: np.ndarray
    times: np.ndarray
    rows: int
    burn_in: float
    clock: float


def error_of_mean(model: Subject, tallies: list[np.ndarray], laws: np.ndarray) -> np.ndarray:
    """The standard error of `laws`, taking the tallies that make it up as independent."""
    masses = np.array([model.mass(tally) for tally in tallies])
    if np.count_nonzero(masses) < 2:
        return np.full_like(laws, np.nan)
    scatter = np.zeros_like(laws)
    for tally, mass in zip(tallies, masses / masses.sum(), strict=True):
        if mass:
            # No squares, which would underflow for tiny probabilities.
            scatter = np.hypot(scatter, np.sqrt(mass) * (model.estimates(tally) - laws))
    return scatter / np.sqrt(np.count_nonzero(masses) - 1)


def estimate(model: Subject, main: Level, check: Level | None) -> Estimate:
    """Everything that the run's record gives."""
    found = assess(model, main, check)
    look_for_blind_spots(model, main, found)
    record, tally = main.record, pooled_tally(main.record)
    blocks, laws = record.kept_blocks(), model.estimates(tally)
    by_block = error_of_mean(model, [row for block in blocks for row in block], laws)
    by_replica = error_of_mean(model, list(sum(blocks[1:], blocks[0])), laws)
    errors = np.fmax(by_block, by_replica)
    if check is not None and can_judge(check):
        bias = bias_of(laws, model.estimates(pooled_tally(check.record)), main, check)
        errors = np.hypot(errors, found.slowness * bias)
    rates = record.batches[:, :, :1].reshape(-1, len(blocks[0])).T
    times = record.origin + record.span * np.arange(1, len(record.batches) + 1)
    return Estimate(found, laws, errors, rates, times, main.rows, record.burn_in, record.clock)
