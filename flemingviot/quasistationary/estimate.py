"""What a particle run reports: the laws with their errors, and each replica's running estimate."""

from typing import NamedTuple

import numpy as np

from flemingviot.models.ranges import carried_within
from flemingviot.quasistationary.assessment import (
    Assessment,
    Level,
    assess,
    beyond_noise,
    bias_of,
    can_judge,
    look_for_blind_spots,
    pooled_tally,
)
from flemingviot.quasistationary.subject import Subject

_PASSABLE_ERROR = 0.02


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
    record, tally = main.record, pooled_tally(main.record)
    if found.reasons and can_judge(main):
        # Its own error means little, so ask what would still be amiss at a passable one.
        passable = np.fmin(found.error, _PASSABLE_ERROR * found.rate)
        found.reasons += model.missed_ways(tally, passable, main.rows)
    look_for_blind_spots(model, main, found)
    blocks, laws = record.kept_blocks(), model.estimates(tally)
    by_block = error_of_mean(model, [row for block in blocks for row in block], laws)
    by_replica = error_of_mean(model, list(sum(blocks[1:], blocks[0])), laws)
    errors = np.fmax(by_block, by_replica)
    if check is not None and can_judge(check):
        other_tally = pooled_tally(check.record)
        other = model.estimates(other_tally)
        # Only what is not noise is scaled up for a bias that falls slowly.
        noise = errors * np.sqrt(1 + model.mass(tally) / model.mass(other_tally))
        slowness = 1 + (found.slowness - 1) * beyond_noise(other - laws, noise)
        errors = np.hypot(errors, slowness * bias_of(laws, other, main, check))
    rates = record.batches[:, :, :1].reshape(-1, len(blocks[0])).T
    times = record.origin + record.span * np.arange(1, len(record.batches) + 1)
    parts = np.hsplit(rates, [np.count_nonzero(times <= record.burn_in * (1 + 1e-9))])
    rates = np.hstack([carried_within(part, model.largest_rate) for part in parts])
    found.rate = min(found.rate, model.largest_rate)
    return Estimate(found, laws, errors, rates, times, main.rows, record.burn_in, record.clock)
