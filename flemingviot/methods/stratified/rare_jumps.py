"""Jumps too rare to wait for, such as a mutation, a weak edge, or a way out of a cold trap.

Those that lead to another bin are shed. Of any others that could rival the exit, the verdict asks
whether the run was long enough to have made them many times.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from flemingviot.methods.stratified.ensemble import Particles
from flemingviot.methods.stratified.stratifier import Stratifier
from flemingviot.models.jumps import RARE_CHANCE, JumpModel

_MOST_RATES = 2_000_000
_SELDOM, _MOST_KEPT = 1e-4, 16
_FEWEST_JUMPS = 100


class RareJump(NamedTuple):
    flux: float
    """Its mean rate under φ."""
    chance: float
    """How many are made for each step of the run, as if all had the same weight."""
    origin: str
    end: str
    """Empty for one of `JumpModel.rare_entries`, whose name is then the `origin`."""
    life: float = 0.0
    """For one of those, the longest that it can put off the exit."""


def _sampling(
    rates: np.ndarray, weights: np.ndarray, rate_bounds: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The flux and the chance of each column of `rates`, and the row that gives it most."""
    flows = rates * (weights / weights.sum())[:, None]
    fluxes = flows.sum(axis=0)
    shares = flows / np.maximum(fluxes, 1e-300)
    steps = len(rates) * (shares**2 * rate_bounds[:, None] / (rates + 1e-300)).sum(axis=0)
    return fluxes, 1 / np.maximum(steps, 1), flows.argmax(axis=0)


def _probed(
    stratifier: Stratifier, seen: Particles, stream: np.random.Generator
) -> tuple[Particles, np.ndarray, np.ndarray, np.ndarray]:
    """Some of the particles, from all bins alike; and each channel's rate, end, and bin there."""
    model = cast(JumpModel, stratifier.model)
    count = min(len(seen.rows), max(1, _MOST_RATES // (model.channels * model.width)), 4096)
    order = np.lexsort((stream.random(len(seen.bins)), seen.bins))
    turns = np.arange(len(order)) - np.searchsorted(seen.bins[order], seen.bins[order])
    masses = np.bincount(seen.bins, seen.weights)
    few = seen.part(order[np.lexsort((-masses[seen.bins[order]], turns))[:count]])
    few.weights[:] *= masses[few.bins] / np.bincount(few.bins, few.weights)[few.bins]
    rates, ends = model.jumps(few.rows)
    arrivals = np.repeat(few.bins[:, None], model.channels, axis=1)
    if (is_made := rates > 0).any():
        arrivals[is_made] = stratifier.bins_of(ends[is_made])
    return few, np.where(is_made, rates, 0.0), ends, arrivals


def rare_pairs(stratifier: Stratifier, seen: Particles, stream: np.random.Generator) -> np.ndarray:
    """Its own, and others that these particles show."""
    model, count = stratifier.model, stratifier.bins.number
    if not (isinstance(model, JumpModel) and model.has_rare_jumps and count > 1):
        return stratifier.rare
    (rows, weights, homes), rates, _, arrivals = _probed(stratifier, seen, stream)
    places = (np.arange(len(rows))[:, None] * count + arrivals).ravel()
    chances = np.bincount(places, (rates / model.rate_bounds(rows)[:, None]).ravel())
    row, end = np.divmod(np.flatnonzero(chances), count)
    chances, shares = chances[chances > 0], weights / np.bincount(homes, weights)[homes]
    pairs, which = np.unique(homes[row].astype(int) * count + end, return_inverse=True)
    # The mean chance of the jumps that are made, which does not fall where few states can.
    flows, squares = (np.bincount(which, shares[row] * chances**power) for power in (1, 2))
    is_rare = (squares * stratifier.steps < RARE_CHANCE * flows) & (pairs % (count + 1) != 0)
    return np.unique(
        np.vstack([stratifier.rare, np.transpose(np.divmod(pairs[is_rare], count))]), axis=0
    )


def rare_jumps(
    stratifier: Stratifier, seen: Particles, stream: np.random.Generator
) -> list[RareJump]:
    """Those that are not shed, from particles that were `seen`, weighted as φ is."""
    model, jumps = cast(JumpModel, stratifier.model), []
    is_shed = stratifier.is_rare()
    if model.has_rare_jumps and model.rows_are_coordinates:
        (rows, weights, homes), rates, ends, arrivals = _probed(stratifier, seen, stream)
        rates *= ~is_shed[homes[:, None], arrivals]
        fluxes, chances, at = _sampling(rates, weights, model.rate_bounds(rows))
        rare = [k for k in np.argsort(-fluxes) if fluxes[k] > 0 and chances[k] < _SELDOM]
        for k in rare[:_MOST_KEPT]:
            origin, end = model.state_name(rows[at[k]]), model.state_name(ends[at[k], k])
            jumps.append(RareJump(fluxes[k], chances[k], origin, end))
    rows, weights, homes = seen.part(slice(None, None, len(seen.rows) // 4096 + 1))
    for name, rates, life, is_shown in model.rare_entries(rows):
        rates = rates * ~(is_shed.any(axis=1)[homes] & is_shown)
        (flux,), (chance,), _ = _sampling(rates[:, None], weights, model.rate_bounds(rows))
        if chance < _SELDOM:
            jumps.append(RareJump(flux, chance, name, "", life))
    return jumps


def missed_jump(jumps: Sequence[RareJump], steps: float, rate: float, error: float) -> str | None:
    """Why a run of so many steps, whose `rate` has this `error`, cannot be trusted; or None."""
    for jump in jumps:
        if jump.chance * steps >= _FEWEST_JUMPS:
            continue
        if jump.end and jump.flux > error:
            return (
                f"Jumps like that from {jump.origin} to {jump.end} are too rare to have been "
                f"sampled, but at a rate of {jump.flux:.2g} they could be the way out. Use "
                "--method exact, or leave them out of the model if they cannot lead to the exit."
            )
        if jump.flux * jump.life * rate > error and jump.flux > error:
            return (
                f"{jump.origin} are too rare to have been sampled, but at a rate of "
                f"{jump.flux:.2g} they could keep the process alive. Run longer, or run each part "
                "by itself."
            )
    return None
