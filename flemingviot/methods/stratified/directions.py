"""The directions that bins may lie along: a model's features, and slow combinations of its numbers.

A fast quantity makes a poor direction: particles flicker among its bins, and each flicker is a
lottery. So each is replaced by the combination that best predicts its value some time later, if
that does much better than the quantity itself. What the exits' features explain is left out.
"""

from typing import NamedTuple

import numpy as np

from flemingviot.methods.stratified.bins import one_bin
from flemingviot.methods.stratified.stratifier import Iterations, Stratifier, values_of
from flemingviot.models.model import Model
from flemingviot.wording import combination

_MOST_WORDS, _MOST_EXTRA = 512, 24
_PAIRS, _FIRST_LAG, _LAG_RATIO, _MOST_WORK = 1024, 2.0, 4.0, 8e6
# Shares of a variance: what is predictable; what a further term must add; what is explained.
_PREDICTABLE, _NOTABLE, _EXPLAINED = 0.15, 0.01, 0.9
# In lags: how much faster than the exits' features a quantity is, that can be taken as noise.
_FAST = 2
_MOVED, _ALIKE = 0.3, 0.7


class Directions(NamedTuple):
    matrix: np.ndarray
    """Each row weighs the `values_of` a state."""
    names: list[str]
    steps: float = 0.0
    """Those in which the features, or else the directions, begin to change."""
    relaxations: np.ndarray = np.empty(0)
    """The steps in which each forgets where it was in its well."""

    @property
    def relaxation(self) -> float:
        return float(self.relaxations.max(initial=0.0))

    def of(self, model: Model, rows: np.ndarray) -> np.ndarray:
        """How far along each the states are. What is undefined is as low as any."""
        values = values_of(model, rows, self.matrix.shape[1])
        if np.isfinite(values).all():
            return values @ self.matrix.T
        along = np.column_stack([values[:, one != 0] @ one[one != 0] for one in self.matrix])
        lowest = np.min(along, axis=0, initial=0, where=np.isfinite(along))
        return np.where(np.isfinite(along), along, lowest)


def own_directions(model: Model) -> Directions:
    """The model's features alone."""
    names = list(model.origin.features.names)
    return Directions(np.eye(len(names)), names)


def value_names(model: Model) -> list[str]:
    origin = model.origin
    words = getattr(origin, "components", ()) if origin.rows_are_coordinates else ()
    named = [one if isinstance(one, str) else f"component {one}" for one in words]
    return [*origin.features.names, *map(str, named)]


def _lagged(
    model: Model, rows: np.ndarray, count: int | None, stream: np.random.Generator
) -> tuple[list[np.ndarray], np.ndarray]:
    """So many values before and after ever longer lags, until all is forgotten; and the ends."""
    ladder, steps = [], _FIRST_LAG
    while True:
        alone = Stratifier(model, one_bin(), steps)
        starts = alone.placed(rows, np.ones(len(rows)))
        going = Iterations(alone, starts, np.array([_PAIRS]), 0.0, stream)
        going.advance(1)
        before = values_of(model, rows, count)[np.minimum(going.parents, len(rows) - 1)]
        rows, steps = going.particles.rows, steps * _LAG_RATIO
        both = np.array([before, values_of(model, rows, count)])
        ladder.append(np.nan_to_num(both, False, 0, 0, 0))
        spread = ladder[-1].std(axis=1).sum(axis=0)
        is_forgotten = np.diff(ladder[-1], axis=0)[0].std(axis=0) >= 0.6 * spread
        if (is_forgotten.all() and spread.any()) or steps * _PAIRS * model.step_cost > _MOST_WORK:
            return ladder, rows


def _changes(ladder: list[np.ndarray], matrix: np.ndarray) -> list[np.ndarray]:
    """Along these directions, over each lag."""
    return [np.diff(one, axis=0)[0][:, : matrix.shape[1]] @ matrix.T for one in ladder]


def _relaxations(changes: list[np.ndarray]) -> np.ndarray:
    """From when they have half their last variance, which wells far apart do not raise."""
    variances = np.maximum.accumulate([one.var(axis=0) for one in changes]).T
    lags = _FIRST_LAG * _LAG_RATIO ** np.arange(len(changes))
    return np.array(
        [np.interp(one[-1] / 2, one, lags) * (one[-1] > 0) for one in variances]
    ) / np.log(2)


def _standard(values: np.ndarray) -> np.ndarray:
    """Columns of length 1 and mean 0, or else of zeros."""
    centred = values - values.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    return centred / np.where(lengths > 1e-12 * np.abs(values).max(axis=0), lengths, np.inf)


def _fitted(by: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return by @ np.linalg.lstsq(by, columns, 1e-6)[0]


def _explained(by: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The share of each standard column's variance, less what chance would give."""
    if by.size == 0:
        return np.zeros(columns.shape[1])
    chance = min(np.count_nonzero(by.any(axis=0)) / len(by), 0.9)
    return ((_fitted(by, columns) ** 2).sum(axis=0) - chance) / (1 - chance)


def _predictor(before: np.ndarray, later: np.ndarray) -> np.ndarray:
    """The weights of the few values that predict this one, by forward selection."""
    rest, target, chosen = _standard(before), _standard(later[:, None])[:, 0], []
    while True:
        lengths = np.linalg.norm(rest, axis=0)
        gains = (target @ rest / np.where(lengths > 1e-6, lengths, np.inf)) ** 2
        if not gains.max() > _NOTABLE:
            break
        chosen.append(best := int(gains.argmax()))
        rest = rest - np.outer(rest[:, best], rest[:, best] @ rest / lengths[best] ** 2)
    weights, centred = np.zeros(before.shape[1]), before[:, chosen] - before[:, chosen].mean(axis=0)
    weights[chosen] = np.linalg.lstsq(centred, later - later.mean())[0]
    return weights / (np.abs(weights).max() or 1.0)


def _slowed(ladder: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The slow part of each value, as a row of weights; and the lags for which that lasts."""
    count = ladder[0].shape[2]
    slowed, lags, is_fast = np.eye(count), np.zeros(count, int), np.zeros(count, bool)
    is_followed = np.ones(count, bool)
    for lag, (before, after) in enumerate(ladder, 1):
        shares = _explained(_standard(before), _standard(after))
        own = (_standard(before) * _standard(after)).sum(axis=0) ** 2
        # One that dips just below the limit, by noise, is not yet given up.
        is_still = (before == after).all(axis=0)
        is_followed &= (shares > _PREDICTABLE / 2) | is_still
        lasts = is_followed & ((shares > _PREDICTABLE) | is_still)
        lags[lasts], is_fast[lasts] = lag, ((own < shares / 2) & (shares > _PREDICTABLE))[lasts]
    for k in np.flatnonzero(is_fast):
        before, after = ladder[lags[k] - 1]
        slowed[k] = weights if (weights := _predictor(before, after[:, k])).any() else slowed[k]
    return slowed, lags


def _name(names: list[str], weights: np.ndarray) -> str:
    """A count may be both a feature and one of a state's numbers."""
    terms = dict.fromkeys(names, 0.0)
    for name, weight in zip(names, weights, strict=False):
        terms[name] += weight
    return combination(terms)


def directions(model: Model, rows: np.ndarray, stream: np.random.Generator) -> Directions:
    """From states in the wells."""
    origin, names = model.origin, value_names(model)
    own, exits = len(origin.features.names), origin.features.exits
    takes_words = origin.rows_are_coordinates and (origin.width <= _MOST_WORDS or not own)
    combines = takes_words and not origin.features.are_given
    if not (combines or own):
        return own_directions(model)
    rows = rows[stream.integers(len(rows), size=_PAIRS)]
    for _ in range(2):  # The first time parts the copies.
        ladder, rows = _lagged(model, rows, None if combines else own, stream)
    if not combines:
        return own_directions(model)._replace(
            relaxations=_relaxations(_changes(ladder, np.eye(own)))
        )
    if origin.width == 1:
        matrix = np.eye(own + 1)[-1:]
        return Directions(matrix, names[-1:], 0.0, _relaxations(_changes(ladder, matrix)))
    slowed, lags = _slowed(ladder)
    # Of changes, as the distance between two wells would make all quantities look alike.
    changes = np.diff(ladder[-1], axis=0)[0]
    kept, shapes = list(np.eye(len(names))[:own]), _standard(changes @ slowed.T)
    taken, by_exits = _standard(changes[:, :own]), _explained(shapes[:, :exits], shapes)
    extras: list[int] = []
    slowest = lags[:exits].min() if exits else lags.max() - _FAST
    # Their slow parts may be alike as well, though their fast ones differ.
    before, after = ladder[max(slowest - 2, 0)]
    futures = _standard(_fitted(_standard(before), _standard(after)))
    is_fast = lags <= slowest - _FAST
    # An exit's feature that never moves is waiting for something else, which may be fast.
    if not changes[:, :exits].any(axis=0).all():
        futures, is_fast = futures * ~is_fast, np.zeros_like(is_fast)
    by_exits = np.maximum(by_exits, _explained(futures[:, :exits], futures))
    for k in [*range(own), *own + np.argsort(-lags[own:], kind="stable")]:
        is_new = not ((shapes[:, k] @ taken) ** 2 > _EXPLAINED).any()
        is_new &= not any(np.array_equal(slowed[k], one) for one in kept)
        is_new &= not ((futures[:, k] @ futures[:, extras]) ** 2 > _ALIKE).any()
        is_wanted = k < own or (by_exits[k] < _EXPLAINED and not is_fast[k])
        if is_new and is_wanted and len(kept) < own + _MOST_EXTRA:
            kept, taken = [*kept, slowed[k]], np.column_stack([taken, shapes[:, k]])
            extras.append(k)
    matrix = np.array(kept)
    matrix = matrix[:, : np.flatnonzero(matrix.any(axis=0)).max() + 1]
    along = _changes(ladder, matrix)
    moved = [(one[:, : exits or None] != 0).mean(axis=0).max() for one in along]
    lag = int(np.argmax(np.array(moved) > _MOVED))
    steps = _FIRST_LAG * _LAG_RATIO**lag * _MOVED / max(float(moved[lag]), _MOVED)
    named = [_name(names, one) for one in matrix]
    return Directions(matrix, named, steps, _relaxations(along))
