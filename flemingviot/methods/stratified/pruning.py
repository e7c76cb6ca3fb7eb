"""Which bins matter, and which arms lead somewhere, as the chain of bins shows."""

import itertools
from collections.abc import Sequence

import numpy as np

from flemingviot.methods.stratified.ensemble import Ensemble
from flemingviot.methods.stratified.kernels import KILLS, TIME
from flemingviot.methods.stratified.stars import Label
from flemingviot.methods.stratified.stratifier import Stratifier

# The importance of a bin that matters; the change of gain, in segments, of one that leads
# somewhere; and how many times its well's hazard that of a bin beside an exit is.
_MATTERS, _LEADS, _DEADLIER = 2e-3, 1000.0, 3.0
# With no more directions than this, arms that lead nowhere cost little, and show the law's tails.
_FEW_DIRECTIONS = 2


def mattering(stratifier: Stratifier, ensemble: Ensemble) -> np.ndarray:
    """Which bins do. Until an exit is found, all of them may."""
    if ensemble.is_searching(stratifier.model.can_be_killed):
        return ensemble.solution.weights > 0
    matters, ends = ensemble.solution.importance > _MATTERS, stratifier.rare[:, 1]
    matters[ends] |= ensemble.within_reach()[ends]
    return matters


def _leading(ensemble: Ensemble, wells: np.ndarray) -> np.ndarray:
    """The bins whose gain is not that of the heaviest in their well."""
    solution, own = ensemble.solution, np.zeros(wells.max() + 1)
    gains, order = solution.importance / (solution.weights + 1e-300), np.argsort(solution.weights)
    own[wells[order]] = gains[order]
    return np.abs(gains - own[wells]) > np.maximum(_LEADS, own[wells] / 3)


def _on_ways_out(ensemble: Ensemble, labels: Sequence[Label], wells: np.ndarray) -> np.ndarray:
    """The bins of arms that have met an exit. A rough estimate of its share can be far too low."""
    kills, time = ensemble.history.by_bin[[KILLS, TIME]]
    hazards = np.bincount(wells, kills) / (np.bincount(wells, time) + 1e-300)
    deadly = itertools.compress(labels, kills > _DEADLIER * hazards[wells] * time)
    arms = {(one.path, one.arm) for one in deadly if one.arm}
    return np.array([(one.path, one.arm) in arms for one in labels])


def wanted_arms(
    stratifier: Stratifier, ensemble: Ensemble, labels: Sequence[Label], directions: int
) -> np.ndarray:
    """As (bin, direction, down or up): whether the next bins should have that arm, that far."""
    wells = np.unique([str(one.path) for one in labels], return_inverse=True)[1]
    ways_out = _on_ways_out(ensemble, labels, wells)
    matters = mattering(stratifier, ensemble) | ways_out
    leads = _leading(ensemble, wells) | ways_out
    leads[stratifier.rare[:, 1]] = True
    leads |= directions <= _FEW_DIRECTIONS or ensemble.is_searching(stratifier.model.can_be_killed)
    used = {(one.path, one.arm) for one in itertools.compress(labels, leads & matters)}
    wanted = np.zeros((len(labels), directions, 2), bool)
    for place, (path, arm, _) in enumerate(labels):
        for k, sign in [arm] if arm else itertools.product(range(directions), (-1, 1)):
            is_used = (path, (k, sign)) in used or k in dict(path)
            wanted[place, k, int(sign > 0)] = is_used and matters[place]
    return wanted
