"""What a particle run reports: the laws with their errors, and each replica's running estimate."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flemingviot.methods.particles import assessment
from flemingviot.methods.particles.assessment import Assessment, Level, assess, can_judge
from flemingviot.methods.particles.system import ParticleSystem
from flemingviot.models.ranges import carried_within

_PASSABLE_ERROR = 0.02


class Estimate(NamedTuple):
    """`laws` and `errors` are as an estimator's. `rates` is (replica, batch), burn-in too."""

    found: Assessment
    laws: np.ndarray
    errors: np.ndarray
    rates: np.ndarray
    times: np.ndarray
    rows: int
    burn_in: float
    clock: float
    fineness: int = 0


def estimate(
    system: ParticleSystem,
    main: Level,
    check: Level | None,
    coarse: Level | None,
    passed: Assessment | None,
) -> Estimate:
    """Everything that the run's history gives. If it has just `passed` every check, that stands."""
    found = replace(passed, reasons=[]) if passed else assess(system, main, check, coarse)
    estimator, history, tally = system.estimator, main.history, main.history.pooled_tally()
    if found.reasons and can_judge(main) and system.monitored is None:
        # Its own error means little, so ask what would still be amiss at a passable one.
        passable = np.fmin(found.error, _PASSABLE_ERROR * found.rate)
        found.reasons += system.missed_ways(tally, passable, main.rows)
    if not passed:
        assessment.look_for_blind_spots(system, main, found)
    laws, errors = history.estimates(estimator)
    if check is not None and can_judge(check):
        other_tally = check.history.pooled_tally()
        other = estimator.estimates(other_tally)
        # Only what is not noise is scaled up for a bias that falls slowly.
        noise = errors * np.sqrt(1 + estimator.mass(tally) / estimator.mass(other_tally))
        slowness = 1 + (found.slowness - 1) * assessment.beyond_noise(other - laws, noise)
        errors = np.hypot(errors, slowness * assessment.bias_of(laws, other, main, check))
    if coarse is not None and can_judge(coarse):
        changes = estimator.estimates(coarse.history.pooled_tally()) - laws
        errors = np.hypot(
            errors, found.step_share * changes * assessment.beyond_noise(changes, errors)
        )
    rates = history.batches[:, :, :1].reshape(-1, len(history.remaining)).T
    times = history.origin + history.span * np.arange(1, len(history.batches) + 1)
    if system.monitored is None:
        parts = np.hsplit(rates, [np.count_nonzero(times <= history.burn_in * (1 + 1e-9))])
        rates = np.hstack([carried_within(part, estimator.largest_rate) for part in parts])
        found.rate = min(found.rate, estimator.largest_rate)
    return Estimate(
        found, laws, errors, rates, times, main.rows, history.burn_in, history.clock, main.fineness
    )
