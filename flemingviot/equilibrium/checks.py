"""The verdict of a `gibbs` run.

Chains that are all stuck alike agree with each other. So a run is also compared with a witness:
π itself where states are listed, and otherwise, for Metropolis, a run of tempering.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from flemingviot.equilibrium.ground import Ground
from flemingviot.equilibrium.ladders import Ladders
from flemingviot.quasistationary import assessment
from flemingviot.quasistationary.assessment import STUCK_RHAT
from flemingviot.quasistationary.estimate import error_of_mean
from flemingviot.quasistationary.record import BATCHES_PER_BLOCK, Record
from mcmc.tempering.sweeps import ALONE

FEWEST_ROUND_TRIPS = 50
# Many weights are compared at once, and the errors of the smallest are too skewed to score.
_LARGEST_SCORE, _NEGLIGIBLE = 6.0, 2e-4
_LONGER = "Run longer (--seconds, --draws)"


@dataclass
class Judgement:
    """`reasons` is empty if every check passed."""

    reasons: list[str] = field(default_factory=list)
    error: float = math.nan
    """The largest standard error of the weight of a well or region, or of the slowest set."""
    rhat: float = math.nan
    ess: float = math.nan
    stuck: bool = False


class Weights(NamedTuple):
    values: np.ndarray
    errors: np.ndarray

    def furthest_from(self, other: "Weights") -> int | None:
        """The entry in which the two differ most beyond their errors, if there is one."""
        allowed = _LARGEST_SCORE * np.hypot(self.errors, other.errors) + _NEGLIGIBLE
        excess = np.abs(self.values - other.values) - allowed
        return int(excess.argmax()) if excess.max() > 0 else None


def estimates(ground: Ground, record: Record) -> Weights:
    """As `Subject.estimates`, with the larger error of that by blocks and that by chains."""
    model, blocks = ground.model, record.kept_blocks()
    values = model.estimates(assessment.pooled_tally(record))
    parts = [row for block in blocks for row in block], list(sum(blocks[1:], blocks[0]))
    return Weights(values[0], np.fmax(*(error_of_mean(model, part, values) for part in parts))[0])


def _regions(record: Record) -> Weights:
    series = record.kept_batches()[1:]
    return Weights(series.mean(axis=(1, 2)), assessment.diagnose(series)[2])


def _slowest_set(series: np.ndarray) -> np.ndarray:
    """The weight of the regions that gain along the direction in which batches differ most."""
    flat = series.reshape(len(series), -1)
    gaining = np.linalg.eigh(np.atleast_2d(np.cov(flat)))[1][:, -1] > 0
    # The regions may cover the states several times over.
    return series[gaining].sum(axis=0, keepdims=True) / max(np.abs(flat).sum(axis=0).mean(), 1.0)


def _remedy(ladders: Ladders) -> str:
    other = "use --method tempering" if ladders.rule == ALONE else "try another --hottest"
    return f"{_LONGER}, or {other}."


def judge(ladders: Ladders) -> Judgement:
    """The checks that need nothing but the chains."""
    record, remedy = ladders.record, _remedy(ladders)
    if record is None or len(record.batches) < BATCHES_PER_BLOCK:
        return Judgement([f"The run was too short to judge. {_LONGER}."])
    series = record.kept_batches()
    rhat, ess, reasons = assessment.check_mixing(series, "Chains", remedy)
    errors = assessment.diagnose(np.concatenate([series[1:], _slowest_set(series[1:])]))[2]
    found = Judgement(reasons, float(errors.max()), rhat, ess, rhat > STUCK_RHAT)
    trips = ladders.counts.round_trips
    if ladders.rule != ALONE and trips < FEWEST_ROUND_TRIPS:
        found.reasons.append(
            f"Walkers went up the ladder and back {trips} times, fewer than {FEWEST_ROUND_TRIPS}, "
            f"and the worst pair of rungs made {ladders.counts.acceptance.min():.0%} of its swaps. "
            f"{_LONGER}, or give more --rungs."
        )
    return found


def _against_exact(ground: Ground, record: Record, law: np.ndarray) -> str | None:
    found = Weights(*(part[: len(law)] for part in estimates(ground, record)))
    state = found.furthest_from(Weights(law, np.zeros(1)))
    if state is not None:
        return (
            f"they give state {ground.model.chain.label(state)} a probability of "
            f"{found.values[state]:.3g}, where detailed balance gives {law[state]:.3g}"
        )
    return _against(record, Weights(ground.regions(law), np.zeros(1)), "detailed balance")


def _against(record: Record, witness: Weights, name: str) -> str | None:
    found = _regions(record)
    if (region := found.furthest_from(witness)) is None:
        return None
    return (
        f"they give a region the weight {found.values[region]:.3g}, where {name} gives "
        f"{witness.values[region]:.3g}"
    )


def confirm(ground: Ground, main: Ladders, witness: Ladders | None, found: Judgement) -> None:
    """Compare a run that has passed its own checks with its witness."""
    if found.reasons or main.record is None:
        return
    fault = None
    if ground.exact_law is not None:
        fault = _against_exact(ground, main.record, ground.exact_law)
    elif witness is not None and witness.record is not None and not judge(witness).reasons:
        fault = _against(main.record, _regions(witness.record), "a run of tempering")
    elif witness is not None:
        found.reasons.append(
            "The chains agree, but the run of tempering that looks for other wells has not "
            f"settled. {_LONGER}."
        )
    if fault:
        found.stuck = True
        found.reasons.append(f"The chains agree, but are wrong alike: {fault}. {_remedy(main)}")
