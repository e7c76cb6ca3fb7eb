"""The length of a segment, and the particles that a bin needs, from the segments so far."""

import math
from typing import Any

import numpy as np

from flemingviot.methods.stratified.ensemble import CROSSING_SHARE, Ensemble
from flemingviot.methods.stratified.kernels import KILLS, LAUNCHED
from flemingviot.methods.stratified.stratifier import Stratifier

_FEWEST_PARTICLES, _MOST_PARTICLES, _CLIMBERS = 16, 2048, 4
_SLIDE, _KILLED_SHARE = 0.5, 0.25
# At the least a segment has one step, and now and then none, which breaks a period of 2.
_FEWEST_STEPS, _MOST_STEPS, _MOST_SWEEPS = 0.95, 4000.0, 2.0
_LOWER: Any = {"method": "inverted_cdf"}
_STEEPEST_SLIDE, _LONGEST_SLIDE, _MINOR = 2.5, 10.0, 3e-3


def better_steps(stratifier: Stratifier, ensemble: Ensemble, fewest: float) -> float:
    """Long enough to reach other bins, but not to slide far down a slope, or often to be killed.

    A segment that slides by D in log weight has a rare reverse, whose variance is about exp(2 D).
    """
    (particles, history, solution), steps = ensemble, stratifier.steps
    launched, moves = history.by_bin[LAUNCHED] + 1e-300, history.moves.tocoo()
    origin, end, logs = moves.row, moves.col, np.log(solution.weights + 1e-300)
    chance = moves.data / launched[origin] * (origin != end) * (solution.weights[end] > 0)
    care = solution.noise / (solution.noise.max() or 1) + np.minimum(solution.importance, 1) / 1000
    care /= care.sum()
    slides = np.clip(logs[end] - logs[origin], -_LONGEST_SLIDE, _LONGEST_SLIDE)
    slides = np.maximum(np.bincount(origin, chance * slides, len(care)), 0)
    usual = np.quantile(slides, 0.8, weights=care, **_LOWER)
    # A minor way out that long segments have broken would seem ever less worth any care.
    counted = np.minimum(solution.importance, _MINOR) + 1e-300
    steepest = np.quantile(slides, 0.9, weights=counted, **_LOWER)
    crossed, slide = care[origin] @ chance, max(usual / _SLIDE, steepest / _STEEPEST_SLIDE)
    killed = history.by_bin[KILLS].sum() / launched.sum()
    wanted = steps * ((CROSSING_SHARE / max(crossed, 1e-9)) ** 2 if crossed else 2.0)
    wanted = max(wanted, math.sqrt(stratifier.model.segment_overhead(particles.rows)))
    wanted = min(wanted, steps / max(slide, killed / _KILLED_SHARE, 1e-9))
    # If a wide state's features crawl somewhere on the way, their slides elsewhere are flicker.
    crawl = np.quantile(np.bincount(origin, chance, len(care)), 0.25, weights=care, **_LOWER)
    patient = steps * (CROSSING_SHARE / max(crawl, 1e-9)) ** 2
    wanted = max(wanted, min(patient, _MOST_SWEEPS * stratifier.model.sweep))
    wanted = min(max(wanted, steps / 4, fewest), steps * 4, _MOST_STEPS)
    return _FEWEST_STEPS if wanted < 1.1 else float(wanted)


def particles_needed(ensemble: Ensemble, explores: bool) -> int:
    """A run that only `explores` can bear more noise."""
    climbs = ensemble.climbs()[ensemble.within_reach() & (ensemble.solution.importance > 0.3)]
    rare = np.quantile(climbs[climbs > 0], 0.2) if climbs.any() else 1.0
    return int(np.clip(_CLIMBERS / rare, _FEWEST_PARTICLES, _MOST_PARTICLES)) // (1 + explores)
