"""Whether the frames are Markov enough at the lag for the answer, and if not, which lag is."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from cluster.errors import InputError
from flemingviot.committors.options import Bootstrap, Extras, Method, Reversible
from flemingviot.committors.samplers import longest_bootstrap_lag, make_sampler
from flemingviot.committors.study import Study
from mcmc.counting import count_transitions, stretches
from mcmc.problem import Problem
from mcmc.reading.trajectories import Trajectories

# The frames contradict a run if Markov frames would differ as much with less than this chance.
_CLEAR = 0.002
# A lag that only just passes has merely too few passages left to fail.
_COMFORTABLE = 0.2
# Blocks may scatter this many times as much as chance allows, as mild memory makes them.
_MILD = 2
# A longer lag is no remedy if it drops more than this share of the states, as a period does.
_MOST_LOST = 0.25
# Longer lags fill the matrix in. The search stops after one that costs this many operations.
_MOST_OPERATIONS = 1e10


class Memory(NamedTuple):
    """Why the frames contradict the answer, if they do, and a lag at which they do not."""

    reasons: list[str]
    suggested_lag: int | None


class _Finding(NamedTuple):
    chance: float
    """Roughly the most often that Markov frames would be this far off."""
    fault: str
    remedy: str = ""


def find_memory(
    frames: Trajectories, study: Study, method: Method | None, options: dict[str, Any]
) -> Memory:
    """Compare the point estimate of `study` with the `frames` that it was counted from."""
    lag = options["lag"]
    found = _compare(frames, study, lag, options)
    if found.chance >= _CLEAR:
        return Memory([], None)
    suggested, longest = None, lag
    for longest, longer in _longer_lags(frames, study, method, options):
        chance = _compare(frames, longer, longest, options).chance if longer else 0.0
        if chance >= _COMFORTABLE or (chance >= _CLEAR and suggested is None):
            suggested = longest
        if chance >= _COMFORTABLE:
            break
    if suggested is not None:
        advice = (
            f"Give --lag {suggested}, at which they agree; a visit to either set then counts only "
            "if it is seen at that spacing. Or choose states that hold the memory"
        )
    else:
        tried = f"No lag that was tried, up to {longest}, cures it"
        tried = tried if longest > lag else "The data are too few to check a longer --lag"
        advice = f"{tried}. Give longer trajectories, or states that hold the memory"
    reason = f"The data are not Markov at lag {lag}: {found.fault}. More draws will not help."
    return Memory([f"{reason} {advice}{found.remedy}."], suggested)


def _compare(frames: Trajectories, study: Study, lag: int, options: dict[str, Any]) -> _Finding:
    from mcmc.passages import BANDS, follow_passages

    data, q = study.data, study.estimates["committor"]
    record, steps = follow_passages(frames, lag, options["counting"], data.problem, q)
    pooled = [f"the states with committors of {a:g} to {b:g}" for a, b in pairwise(BANDS)]
    # A flux is the flow out of a set times the committor of where it lands.
    pooled += ["just outside the source", "just outside the target"] * options["paths"]
    scores = record.scores()[: len(q) + len(pooled)]
    tests = max(np.count_nonzero(record.visits[: len(scores)]), 1)
    chances = 2 * tests * special.ndtr(-scores)
    # One state is easier to look up than a band.
    worst = int(np.argmax(scores[: len(q)] if chances[: len(q)].min() < _CLEAR else scores))
    place = pooled[worst - len(q)] if worst >= len(q) else f"state {data.kept_labels[worst]!s:.40}"
    visits = record.visits[worst] or 1.0
    found = _Finding(
        chances.min(),
        f"from {place} the committor is {record.predicted[worst] / visits:.3g}, but by the data's "
        f"own record of which set came next it is {record.recorded[worst] / visits:.3g}, which "
        f"over {record.passages[worst]:,.0f} passages is {scores[worst]:.1f} standard errors away",
    )
    if found.chance < _CLEAR or options["sampler"] == "bootstrap":
        return found
    ratio, freedom = steps.scatter(study.solver.leverage(study.pattern.data))
    scattered = _Finding(
        special.chdtrc(freedom, freedom * ratio / _MILD),
        f"stretches of them differ {np.sqrt(ratio):.1f} times as much as the intervals allow for",
        ", or --sampler bootstrap, whose intervals do allow for it",
    )
    return min(found, scattered)


def _longer_lags(
    frames: Trajectories, study: Study, method: Method | None, options: dict[str, Any]
) -> Iterator[tuple[int, Study | None]]:
    """About twice as long each time, with the study at each unless it could not be run."""
    data, lag, counting = study.data, options["lag"], options["counting"]
    kept = data.problem.kept
    ends = kept[data.problem.source], kept[data.problem.target]
    # With fewer than two steps in a row, the record could only repeat the counts.
    longest = (int(stretches(frames)[1].max()) - 1) // 2
    if isinstance(method, Bootstrap):
        longest = min(longest, longest_bootstrap_lag(method, len(frames.frames)))
    while lag < longest:
        lag = min(2 * lag + 1, longest)
        counts = count_transitions(frames, lag, counting)
        problem = Problem(counts, *ends, np.arange(len(data.labels)))
        longer = replace(data, problem=problem, lost=None).reaching()
        try:
            constrained = None
            if isinstance(method, Reversible):
                constrained, longer = make_sampler(longer, method, "sparse", lag, counting)
            if options["paths"]:
                longer.connected("--paths")
            study = Study(longer, constrained, lag, False, Extras())
        except InputError:
            return
        yield lag, study if len(longer.problem.kept) >= (1 - _MOST_LOST) * len(kept) else None
        if study.solver.cost.operations > _MOST_OPERATIONS:
            return
