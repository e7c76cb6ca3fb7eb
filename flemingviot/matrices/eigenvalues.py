"""The decay rate λ and right vector ψ of each strongly connected class of a killed chain.

Inverse iteration finds v = G w, and then min(w/v) ≤ λ ≤ max(w/v). Where the bounds close slowly,
Noda's shift by σ = min(w/v) speeds them up. A Doob transform keeps it free of subtraction: the
chain with rates Q_ij v_j / v_i and leak w/v − σ has the decay rate λ − σ and the vector ψ/v.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from mcmc.solving.fronts import Plan, origins
from mcmc.solving.resolvent import Resolvent
from mcmc.solving.wide import Wide

_MOST_SHIFTS, _MOST_SOLVES = 3000, 40
_PATIENCE, _HALVINGS = 3, 14
# A shift stops this far short of its bound: a closer one than needed magnifies rounding.
_SHORTFALL = 2.0**-10


class Exhausted(Exception):
    """The work allowed was spent before the bounds met."""


@dataclass(frozen=True, eq=False)
class Classes:
    """Strongly connected classes side by side, each a run of states that begins at `starts`."""

    rates: sparse.csr_array
    starts: np.ndarray
    plan: Plan
    charge: Callable[[Resolvent, int], None]
    """Told of each elimination and how many solves it served. May raise `Exhausted`."""

    @cached_property
    def rows(self) -> np.ndarray:
        return origins(self.rates)

    @cached_property
    def of_state(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts)), np.diff(self.starts, append=self.plan.size))

    @property
    def tolerance(self) -> float:
        """How closely the bounds must meet. Rounding grows along a chain as a random walk does."""
        return max(2e-13, 4e-16 * self.plan.size**0.5)

    def least(self, values: Wide) -> Wide:
        """For each state, the least value in its class."""
        return values.extremes(np.minimum, self.starts)[self.of_state]

    def greatest(self, values: Wide) -> Wide:
        return values.extremes(np.maximum, self.starts)[self.of_state]

    def everywhere(self, holds: np.ndarray) -> np.ndarray:
        """For each state, whether something holds in all of its class."""
        return np.logical_and.reduceat(holds, self.starts)[self.of_state]

    def row_sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.rows, values, self.plan.size)


@dataclass(frozen=True, eq=False)
class _Transformed:
    """The chain after a Doob transform by `scale`, with `shift` taken off its leak."""

    scale: Wide
    leak: Wide
    shift: Wide

    def advance(self, vector: Wide, leak: Wide, step: Wide) -> "_Transformed":
        """Transform further by a `vector` that turns the leak into `leak`, and shift by `step`."""
        step = step * (1 - _SHORTFALL)
        return _Transformed(self.scale * vector, leak - step, self.shift + step)


def doob_rates(rates: sparse.csr_array, scale: Wide) -> Wide:
    """Q_ij h_j / h_i, as a stack of one system."""
    return (scale[rates.indices] / scale[origins(rates)] * rates.data)[None]


def principal_pairs(classes: Classes, leak: np.ndarray) -> tuple[Wide, Wide]:
    """λ of each state's class, and ψ. Each class must leak somewhere."""
    ones = Wide.of(np.ones(len(leak)))
    chain = _Transformed(ones, Wide.of(leak), ones * 0.0)
    previous, creeping = None, 0
    for _ in range(_MOST_SHIFTS):
        rates = doob_rates(classes.rates, chain.scale)
        resolvent = Resolvent(classes.plan, rates, chain.leak[None])
        vector, ratio, solves, stalled = _iterate(classes, resolvent)
        lower, upper = classes.least(ratio), classes.greatest(ratio)
        settled = (upper / lower).floats() <= 1 + classes.tolerance
        if stalled:
            # Rounding alone must not tell apart wells that tie, as mirror images do.
            settled |= ((upper - lower) / (chain.shift + lower)).floats() <= classes.tolerance / 20
        if settled.all():
            return chain.shift + (lower + upper) * 0.5, chain.scale * vector
        classes.charge(resolvent, solves)
        # Free these factors before the next are made.
        del resolvent
        # A class that has settled waits for the others, unshifted.
        chain = chain.advance(vector, ratio, lower * ~settled)
        # Near λ each shift is a small fraction of the one before.
        if previous is not None and ((lower / previous).floats() > 0.1)[~settled].any():
            creeping += 1
        previous = lower
        if creeping >= _PATIENCE:
            chain = _bisect(classes, chain, lower * 0.02, upper * ~settled)
            previous, creeping = None, _PATIENCE - 1
    raise Exhausted(f"its bounds on the decay rate did not meet in {_MOST_SHIFTS} shifts")


def _iterate(classes: Classes, resolvent: Resolvent) -> tuple[Wide, Wide, int, bool]:
    """Iterate from w = 1 while that beats shifting: v, w/v, the solves, and whether it stalled."""
    weights, spread = Wide.of(np.ones(classes.plan.size)), np.inf
    for solves in range(1, _MOST_SOLVES + 1):
        vector = resolvent.solve(weights[None])[0]
        ratio = weights / vector
        vector = vector / classes.greatest(vector)
        excess = (ratio / classes.least(ratio)).floats() - 1
        spread, before = excess.max(), spread
        if spread <= classes.tolerance / 2 or (solves > 3 and not spread < 0.3 * before):
            break
        weights = vector
        if solves == 2 and spread > 1e6:
            # Far tails of ψ come down by a fixed factor per solve, but grow from nothing at once.
            weights = resolvent.solve((vector * (excess < 1e6))[None])[0]
    return vector, ratio, solves, spread > 0.9 * before


def _bisect(classes: Classes, chain: _Transformed, lower: Wide, upper: Wide) -> _Transformed:
    """Leap towards λ where Noda's shifts creep, as they do along a drift.

    A trial shift is below λ exactly if it gives a positive v. The trials subtract, but only
    propose v: any positive vector makes a true Doob transform, whose leak is then found afresh.
    """
    rates = doob_rates(classes.rates, chain.scale)
    diagonal = chain.leak + classes.row_sums(rates.floats()[0])
    # Subtraction cannot resolve a shift below the rounding of the diagonal.
    noise = classes.least(diagonal) * 1e-15
    lower = lower + noise
    active = (upper / lower).floats() > 1
    if not active.any():
        return chain
    best = ones = Wide.of(np.ones(classes.plan.size))
    upper = upper.where(active, lower)
    for _ in range(_HALVINGS):
        trial = Wide.exp((lower.log() + upper.log()) / 2) * active
        resolvent = Resolvent(classes.plan, rates, (diagonal - trial)[None], by_diagonal=True)
        vector = resolvent.solve(ones[None])[0]
        classes.charge(resolvent, 1)
        below = active & classes.everywhere(np.isfinite(vector.mantissa) & (vector.mantissa > 0))
        best = vector.where(below, best)
        lower, upper = trial.where(below, lower), upper.where(below | ~active, trial)

    here, there = best[classes.rows], best[classes.rates.indices]
    flows = ((here - there) / here * rates[0]).floats()
    leak = chain.leak + classes.row_sums(flows)
    # The flows cancel in part. Keep the result only where their rounding is far below λ.
    rounding = Wide.of(classes.row_sums(np.abs(flows)) * 1e-16)
    keep = classes.everywhere(
        (leak.mantissa > 0) & ((rounding / (chain.shift + leak)).floats() < 1e-11)
    )
    leak = leak.where(keep, chain.leak)
    return chain.advance(best.where(keep, ones), leak, classes.least(leak) * keep)
