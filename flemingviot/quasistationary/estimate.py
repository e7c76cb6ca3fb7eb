"""What a particle run reports: the laws with their errors, and each replica's running estimate."""

from typing import NamedTuple

import numpy as np

from flemingviot.matrices.model import MatrixModel
from flemingviot.quasistationary.assessment import (
    Assessment,
    Level,
    assess,
    bias_of,
    can_judge,
    look_for_blind_spots,
    pooled_tally,
)


class Estimate(NamedTuple):
    """`laws` and `errors` hold φ and, for pairs, ψ. `rates` is (replica, batch), burn-in too."""

    found: Assessment
    laws: np.ndarray
    errors: np.ndarray
    rates: np.ndarray
    times: np.ndarray
    rows: int
    burn_in: float
    clock: float


def _error_of_mean(model: MatrixModel, tallies: list[np.ndarray], laws: np.ndarray) -> np.ndarray:
    """The standard error of `laws`, taking the tallies that make it up as independent."""
    masses = np.array([tally.sum() for tally in tallies])
    if np.count_nonzero(masses) < 2:
        return np.full_like(laws, np.nan)
    # Relative to the laws, so that the squares of tiny probabilities do not underflow.
    scale, scatter = laws + np.finfo(float).tiny, np.zeros_like(laws)
    for tally, mass in zip(tallies, masses / masses.sum(), strict=True):
        if mass:
            scatter += mass * ((model.laws(tally) - laws) / scale) ** 2
    return scale * np.sqrt(scatter / (np.count_nonzero(masses) - 1))


def estimate(model: MatrixModel, main: Level, check: Level | None) -> Estimate:
    """Everything that the run's record gives."""
    found = assess(model, main, check)
    look_for_blind_spots(model, main, found)
    record, tally = main.record, pooled_tally(main.record)
    blocks, laws = record.kept_blocks(), model.laws(tally)
    by_block = _error_of_mean(model, [row for block in blocks for row in block], laws)
    by_replica = _error_of_mean(model, list(sum(blocks[1:], blocks[0])), laws)
    errors = np.fmax(by_block, by_replica)
    if check is not None and can_judge(check):
        bias = bias_of(laws, model.laws(pooled_tally(check.record)), main, check)
        errors = np.hypot(errors, found.slowness * bias)
    # An unseen state is not known to be empty: it could be as likely as the rarest one seen.
    for law, error in zip(laws, errors, strict=True):
        error[tally == 0] = law[law > 0].min()
    rates = record.batches[:, :, :1].reshape(-1, len(blocks[0])).T
    times = record.origin + record.span * np.arange(1, len(record.batches) + 1)
    return Estimate(found, laws, errors, rates, times, main.rows, record.burn_in, record.clock)
