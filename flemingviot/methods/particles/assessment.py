"""The decay rate, its standard error and the checks behind the verdict.

The sampling error is the larger of two estimates: from the batches' autocorrelation, and from the
spread of the replicas. A run at another size N' gives the bias of order 1/N as
(rate' − rate) / (N/N' − 1). The rate is left as it is, and that bias is added to its error.

The bias can fall far more slowly than 1/N, so it is also taken to be at least what the rate's own
fluctuations imply. Single particles give (1 − 1/N)^kills the mean exp(−λT) at every N, so the
rate's mean over a time T is too high by T Var / 2, less at most λ/N for what each kill takes back.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from flemingviot.methods.particles.shards import Load
from flemingviot.methods.particles.system import ParticleSystem
from flemingviot.models.propagator import FINER
from flemingviot.runs.batch_means import BatchMeans
from flemingviot.runs.options import MOST_REPLICAS
from flemingviot.runs.verdict import (
    BATCHES_MIXED,
    BATCHES_SETTLED,
    check_mixing,
    diagnose,
    largest_score,
)

# An error above this share of the rate means fewer than about a hundred independent visits.
WIDEST_SAMPLING_ERROR = 0.1
LARGEST_BIAS_SCORE = 3.0
_NOTICEABLE_BIAS_SCORE, _LARGEST_LAYOUT_SCORE = 2.0, 3.5
_WIDEST_BIAS, _WIDEST_STEP_BIAS, _NOTICEABLE_STEP_SCORE = 0.2, 0.1, 2.5
_SLOWEST_SHRINKING = 0.6
_LARGEST_SLOWNESS = 3 * _SLOWEST_SHRINKING / (1 - _SLOWEST_SHRINKING)
# Dozens of regions are compared at once, so each is allowed more.
_REGION_ALLOWANCE = 1.6
_FEWEST_BATCHES = 8

_NO_MEAN = "The monitored observable is infinite or undefined at some states. Bound its formula."
_LARGER = "Use more --particles, or leave them to the run and give it more --seconds."


def beyond_noise(difference: np.ndarray | float, noise: np.ndarray | float) -> np.ndarray:
    """The share of a difference that this noise does not account for."""
    return np.sqrt(1 - np.fmin(noise / (np.abs(difference) + np.finfo(float).tiny), 1) ** 2)


class Level(NamedTuple):
    """The replicas of one size and one time step."""

    rows: int
    history: BatchMeans
    load: Load
    earlier_rates: tuple[float, ...] = ()
    """What the sizes below this one's check found, smallest first."""
    fineness: int = 0
    """Of its time step, as for `Model.refined`."""
    earlier_change: float = math.nan
    """What the refinement before the last did to the rate."""

    @property
    def key(self) -> tuple[int, ...]:
        """How its units begin. A replica's number in second place would make two streams one."""
        return (self.rows, MOST_REPLICAS + 1 + self.fineness) if self.fineness else (self.rows,)


@dataclass
class Assessment:
    """`rate` is without the model's shift. `reasons` is empty if every check passed."""

    rate: float
    error: float = math.nan
    bias: float = math.nan
    bias_score: float = 0.0
    check_rate: float = math.nan
    slowness: float = 1.0
    """How many times larger the bias is than if it fell as 1/N."""
    rhat: float = math.nan
    ess: float = math.nan
    populous: bool = True
    reasons: list[str] = field(default_factory=list)
    spread: float = 0.0
    """The standard deviation of a monitored observable, whose mean is then the `rate`."""
    noticeable: float = _NOTICEABLE_BIAS_SCORE
    """The `bias_score` that calls for more particles. If it is the largest, nothing less does."""
    likely_bias: float = 0.0
    """Where `bias` holds only what is plain: its size, less once its noise and not twice."""
    step_change: float = 0.0
    """The rate with a coarser time step, less this one."""
    step_score: float = 0.0
    step_share: float = 0.0
    """The error of this step, over such a change."""
    step_bias: float = 0.0

    @property
    def scale(self) -> float:
        return max(abs(self.rate), self.spread)

    @property
    def wants_particles(self) -> bool:
        """Whether bias, more than noise, stands in the way.

        A larger size starts afresh, so this one is first run until it has mixed: it is then an
        answer to fall back on, and a sound check of the next. Only gross bias cuts that short.
        """
        settled = BATCHES_SETTLED.is_met(self.rhat, self.ess)
        if not self.populous or (settled and self.grossly_biased):
            return True
        dominant = abs(self.bias) > 0.83 * self.error  # Half as large again as the sampling error.
        dominant = dominant and self.noticeable < LARGEST_BIAS_SCORE
        return self.mixed and (dominant or self.bias_score > self.noticeable)

    def wants_finer_steps(self, target: float) -> bool:
        """Whether the time step surely stands between it and this error."""
        is_dominant = self.step_bias > 0.7 * max(self.error, target)
        return is_dominant and self.step_score > _NOTICEABLE_STEP_SCORE and self.mixed

    @property
    def grossly_biased(self) -> bool:
        """Whether the two sizes are too far apart for the bias to be falling as 1/N yet."""
        return max(abs(self.bias) / self.slowness, self.likely_bias) > _WIDEST_BIAS * self.scale

    @property
    def mixed(self) -> bool:
        return BATCHES_MIXED.is_met(self.rhat, self.ess)

    @property
    def hopeless(self) -> bool:
        """Whether bias is so plain that more time at this size could not help."""
        return (self.bias_score > 2 * LARGEST_BIAS_SCORE and self.mixed) or _NO_MEAN in self.reasons


class _Measured(NamedTuple):
    tally: np.ndarray
    features: np.ndarray
    errors: np.ndarray


def _longer(system: ParticleSystem) -> str:
    return f"Run longer (--seconds, --time), or {system.alternative}."


def can_judge(level: Level | None) -> bool:
    return level is not None and len(level.history.batches) >= _FEWEST_BATCHES


def bias_of(value: np.ndarray, other: np.ndarray, main: Level, check: Level) -> np.ndarray:
    """The bias of order 1/N in the main level's `value`, given the `other` level's."""
    return (other - value) / (main.rows / check.rows - 1)


def _measure(system: ParticleSystem, history: BatchMeans) -> _Measured:
    tally = history.pooled_tally()
    return _Measured(tally, system.summarise(tally), diagnose(history.kept_batches())[2])


def assess(
    system: ParticleSystem, main: Level, check: Level | None, coarse: Level | None = None
) -> Assessment:
    """Judge a run that has done some work, by any `check` of its size and any `coarse` step."""
    history, longer = main.history, _longer(system)
    least = 0.0 if system.monitored is None else -math.inf
    if not can_judge(main):
        rate = system.summarise(history.pooled_tally())[0]
        return Assessment(max(rate, least), reasons=[f"The run was too short to judge. {longer}"])
    measured = _measure(system, history)
    found = Assessment(max(measured.features[0], least), measured.errors[0])
    if system.monitored is None:
        found.error = math.hypot(found.error, system.unseen_rate(measured.tally))
        _check_visits(system, measured, found)
    else:
        found.spread = system.spread(measured.tally)
        if not math.isfinite(measured.features[0]):
            found.reasons.append(_NO_MEAN)
            return found
    found.rhat, found.ess, reasons = check_mixing(history.kept_batches(), "Replicas", longer)
    found.reasons += reasons or _compare_layouts(system, history.kept_batches()[0], found.spread)
    if not system.is_populous(measured.tally, main.rows):
        found.populous = False
        found.reasons.append(f"The backward members have lost touch with the forward. {_LARGER}")
    others = list(filter(None, [check, coarse]))
    if not all(
        can_judge(one) and history.has_burnt_in <= one.history.has_burnt_in for one in others
    ):
        found.reasons.append(f"The run that checks it for bias was too short. {longer}")
        return found
    if check:
        _check_bias(system, measured, _measure(system, check.history), main, check, found)
    if coarse:
        _check_step(system, measured, _measure(system, coarse.history), main, found)
    return found


def _compare_layouts(system: ParticleSystem, rates: np.ndarray, spread: float = 0.0) -> list[str]:
    """From the batches, as (replica, batch), and the `spread` of any monitored observable."""
    if not 1 < system.layouts <= len(rates):
        return []
    parts = [rates[k :: system.layouts] for k in range(system.layouts)]
    means, errors = np.transpose([(one.mean(), diagnose(one[None])[2][0]) for one in parts])
    noise = np.hypot.reduce([*errors, system.resolution * (spread or means.mean())])
    if not np.ptp(means) > _LARGEST_LAYOUT_SCORE * noise:
        return []
    return [
        f"Replicas whose bins were learned apart disagree, at {means.min():.3g} and "
        f"{means.max():.3g}, so some may have missed a way out. {_longer(system)}"
    ]


def look_for_blind_spots(system: ParticleSystem, main: Level, found: Assessment) -> None:
    """The checks that read the whole model, and so are kept for a run that passes the others."""
    if not found.reasons:
        error = found.error if system.monitored is None else math.inf  # Of the rate.
        found.reasons += system.blind_spots(main.history.pooled_tally(), error, main.rows)


def _check_visits(system: ParticleSystem, measured: _Measured, found: Assessment) -> None:
    longer = _longer(system)
    if found.rate == 0 and system.estimator.can_be_killed(measured.tally):
        found.error = math.nan
        found.reasons.append(f"No particle came to a state where it could be killed. {longer}")
    elif found.error > WIDEST_SAMPLING_ERROR * found.rate:
        error = f"{found.error / found.rate:.0%} of it"
        found.reasons.append(f"The rate rests on too few visits: its error is {error}. {longer}")


def _allow_for_slow_bias(steps: np.ndarray, found: Assessment) -> None:
    """If the rate's `steps` from size to size shrink less than fourfold, sum the rest of them.

    They do where survival rests on rare particles, as in a chain that drifts towards its exit.
    """
    ratio = min(steps[1:].sum() / steps[:-1].sum(), _SLOWEST_SHRINKING) if steps[:-1].sum() else 0
    if ratio > 1 / 4:
        found.slowness = 3 * ratio / (1 - ratio)
        found.bias = -max(steps[-1], ratio * steps[-2], key=abs) * ratio / (1 - ratio)


def _allow_for_hidden_bias(
    system: ParticleSystem, main: Level, check: Level, noise: float, found: Assessment
) -> None:
    """For what the sizes cannot show, given the `noise` of the difference between their rates."""
    difference, bias = found.check_rate - found.rate, found.bias
    if system.outgrows_bias:  # To start afresh on a hint of it would lose more than it gains.
        found.noticeable = LARGEST_BIAS_SCORE
    if not (system.is_plain or main.earlier_rates):
        real = float(beyond_noise(difference, _NOTICEABLE_BIAS_SCORE * noise))
        if system.outgrows_bias and check.rows < main.rows:
            found.likely_bias = abs(bias) * float(beyond_noise(difference, noise))
            bias *= real
            real = float(beyond_noise(difference, LARGEST_BIAS_SCORE * noise))
        # Two sizes cannot tell how slowly it falls.
        found.slowness = 1 + (_LARGEST_SLOWNESS - 1) * real
        found.bias = bias = bias * found.slowness
    time = np.prod(main.history.kept_batches().shape[1:]) * main.history.span
    implied = time * found.error * found.error / 2 - found.rate / main.rows
    if system.members == 1 and system.monitored is None and implied > abs(bias):
        slowness = 3 * implied / math.hypot(difference, noise)
        found.bias, found.slowness = implied, min(max(slowness, found.slowness), _LARGEST_SLOWNESS)


def _check_bias(
    system: ParticleSystem,
    measured: _Measured,
    other: _Measured,
    main: Level,
    check: Level,
    found: Assessment,
) -> None:
    differences = other.features - measured.features
    errors = np.hypot(measured.errors, other.errors)
    # A region that is seldom visited has an error too skewed to score.
    seen = errors < WIDEST_SAMPLING_ERROR * measured.features
    scales = np.append(found.spread or other.features[0], np.ones(len(errors) - 1))
    errors = np.hypot(errors, system.resolution * scales)
    rate_score = largest_score(differences[:1], errors[:1])
    law_score = largest_score(differences[seen], errors[seen]) / _REGION_ALLOWANCE
    found.bias_score = max(rate_score, law_score)
    found.bias = float(bias_of(measured.features, other.features, main, check)[0])
    found.check_rate = other.features[0]
    if main.earlier_rates and check.rows < main.rows:
        _allow_for_slow_bias(np.diff([*main.earlier_rates, found.check_rate, found.rate]), found)
    _allow_for_hidden_bias(system, main, check, errors[0], found)
    found.error = math.hypot(found.error, found.bias)
    far_apart = found.grossly_biased and not found.reasons
    if found.bias_score > LARGEST_BIAS_SCORE or far_apart:
        what = "rate" if system.monitored is None else "monitored mean"
        what = what if rate_score > LARGEST_BIAS_SCORE or far_apart else "distribution"
        found.reasons.append(
            f"The {what} differs between {main.rows:,} and {check.rows:,} particles, so it is "
            f"biased. {_LARGER}"
        )


def _check_step(
    system: ParticleSystem, measured: _Measured, other: _Measured, main: Level, found: Assessment
) -> None:
    """Each finer step would change the rate by a `ratio` of what the last did, and those add up."""
    change = found.step_change = other.features[0] - measured.features[0]
    noise, least = math.hypot(measured.errors[0], other.errors[0]), 1 / FINER
    found.step_score = abs(change) / noise if noise else 0.0
    if math.isnan(main.earlier_change):
        real = float(beyond_noise(change, _NOTICEABLE_BIAS_SCORE * noise))
        ratio = least + (_SLOWEST_SHRINKING - least) * real
    else:
        ratio = (abs(change) + noise) / abs(main.earlier_change)
    ratio = min(max(ratio, least), system.step_shrinking)
    found.step_share = ratio / (1 - ratio)
    found.step_bias = abs(change) * float(beyond_noise(change, noise)) * found.step_share
    found.error = math.hypot(found.error, found.step_bias)
    if found.step_bias > _WIDEST_STEP_BIAS * found.scale and not found.reasons:
        found.reasons.append(
            f"The answer has not settled as the time step shrinks: the last step changed it by "
            f"{abs(change) / found.scale:.0%}. Give more --seconds and no --time, or move the exit "
            "away from where the noise vanishes or the drift is infinite."
        )
