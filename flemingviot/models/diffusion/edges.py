"""The rates of a diffusion's chain at one cell, compiled: a / (2θh²) · exp δ, as in `chain`."""

from typing import Any

import numpy as np

from cluster.compiling import cold, hot, inline

HALVINGS = 30
"""Of an edge, in search of where the absorbing region cuts it."""
SHORTEST_EDGE = 1e-6
"""In cells. A centre may lie on the region's very boundary."""
ROUNDING = 1e-12
"""A killing rate that is no further below 0 than this is 0."""
STEEPEST = 6.0
"""No grid resolves a steeper δ. Left as it is, one hard core would make the whole chain stiff."""


def boltzmann(exponent: Any) -> Any:
    """exp δ. Past `STEEPEST`, both directions are slowed alike, which keeps their ratio."""
    return np.exp(np.minimum(np.minimum(exponent, STEEPEST), 2 * exponent + STEEPEST))


_boltzmann = inline(boltzmann)


@hot
def _at(axis: Any, place: float) -> float:
    if axis.periodic:
        place += axis.cells * (np.float64(place < 0) - np.float64(place >= axis.cells))
    return axis.high if place == axis.cells else axis.low + place * axis.width


@hot
def _edge(walk: Any, axis: Any, place: Any, side: int) -> tuple[float, bool, bool]:
    """How many cells it goes, with their sign; whether it is a jump; and whether it kills."""
    walled = place.cell == side * (axis.cells - 1) and not axis.periodic
    step = (2 * side - 1) * (0.5 if walled else 1.0)
    inside, stride = 0.0 if axis.meets_region else step, step
    for _ in range(HALVINGS + 1):
        if inside == step:
            absorbs = axis.absorbs_above if side else axis.absorbs_below
            return step, not walled, walled and absorbs
        place.point = _at(axis, place.cell + 0.5 + (inside + stride))
        inside += stride if walk.absorbed_here() == 0 else 0.0
        stride /= 2
    return inside, False, True


@cold
def evaluate(walk: Any, k: int) -> None:
    """`GridChain.edges`, into the walker's place. The centre is side −1, to spare a copy of V."""
    axis, place = walk.axes[k], walk.places[k]
    home, here, place.leak = place.point, 0.0, 0.0
    for side in range(-1 if walk.has_potential else 0, 2):
        step, jumps, kills = (0.0, False, False) if side < 0 else _edge(walk, axis, place, side)
        place.point = _at(axis, place.cell + 0.5 + (step if walk.has_potential else step / 2))
        field = walk.field_here(k)
        if side < 0:
            here = field
            continue
        fall = here - field if walk.has_potential else step * axis.width * field
        rate = axis.flat_rate * _boltzmann(fall / walk.noise)
        place.down, place.up = place.up, rate if jumps else 0.0
        if kills:
            place.leak += rate / max(abs(step), SHORTEST_EDGE)
    place.point = home
