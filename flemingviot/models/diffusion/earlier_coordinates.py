"""The coordinates that `stratified` chose for a diffusion up to version 0.4, for its stores."""

import numpy as np

from flemingviot.formulas.tree import Formula, apply, fold, number, variable
from flemingviot.models.diffusion.chain import GridChain
from flemingviot.models.diffusion.survey import Survey, survey

_LINES, _POINTS = 16, 257
# In kT: a barrier that parts two wells; an exit that adds nothing to a lower one; the highest exit.
_BARRIER, _NEGLIGIBLE, _HIGHEST_EXIT = 2.0, 7.0, 40.0
# Killing is localised if half the starts have under this share of the most that there is.
_LOCALISED = 1e-3


def _exit_formula(chain: GridChain) -> Formula:
    """How near death is: the margin of the region, the distance to a wall, or the killing."""
    if chain.absorbing is not None:
        return chain.absorbing.margin()
    distances = [
        apply("abs", apply("+", variable(axis.name), number(-wall, f"{axis.name}.{side}")))
        for axis in chain.axes
        for side, wall in enumerate((axis.low, axis.high))
        if axis.boundaries[side] == "absorbing"
    ]
    return fold("min", distances or [chain.killing])


def _profiles(chain: GridChain, bottoms: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The energy on lines along an axis through the bottoms, and where they are absorbed."""
    axis = chain.axes[k]
    points = {name: x[:, None] for name, x in chain.points(bottoms).items()}
    points[axis.name] = np.linspace(axis.low, axis.high, _POINTS)
    field = np.nan_to_num(chain.fields[k].evaluate(points), nan=1e100).clip(-1e100, 1e100)
    if chain.potential is None:
        field = -field.cumsum(axis=1) * (axis.high - axis.low) / (_POINTS - 1)
    return field * 2 / chain.noise, chain.absorbed(points)


def _has_wells(energy: np.ndarray, absorbed: np.ndarray) -> bool:
    """Whether some live point is well above the lowest point on both its sides."""
    live = np.where(absorbed, np.inf, energy)
    left = np.minimum.accumulate(live, axis=1)
    right = np.minimum.accumulate(live[:, ::-1], axis=1)[:, ::-1]
    return bool((energy - np.maximum(left, right) > _BARRIER).any())


def _climb(energy: np.ndarray, absorbed: np.ndarray, start: np.ndarray, walled: bool) -> np.ndarray:
    """The least rise from a line's `start` upwards, to the region and to an absorbing wall."""
    ahead = np.arange(_POINTS) >= start[:, None]
    peaks = np.maximum.accumulate(np.where(ahead, energy, -np.inf), axis=1)
    rise = peaks - np.take_along_axis(energy, start[:, None], axis=1)
    blocked = ahead & absorbed
    to_wall = rise[:, -1].min(initial=np.inf, where=walled & ~blocked.any(axis=1))
    return np.array([rise.min(initial=np.inf, where=blocked), to_wall])


def _axes_that_matter(chain: GridChain, found: Survey) -> list[int]:
    bottoms, matter, climbs = found.bottoms[:_LINES], set(chain.axes_of(chain.absorbing)), []
    for k, axis in enumerate(chain.axes):
        energy, absorbed = _profiles(chain, bottoms, k)
        if _has_wells(energy, absorbed):
            matter.add(k)
        start = np.rint((bottoms[:, k] + 0.5) / axis.cells * (_POINTS - 1)).astype(int)
        below, above = (end == "absorbing" for end in axis.boundaries)
        down = _climb(energy[:, ::-1], absorbed[:, ::-1], _POINTS - 1 - start, below)
        climbs.append(np.minimum(down, _climb(energy, absorbed, start, above)))
    easiest = np.min(climbs)
    if chain.absorbing is not None or chain.killing.variables:
        easiest = min(easiest, _HIGHEST_EXIT)
    matter |= {k for k, (_, wall) in enumerate(climbs) if wall < easiest + _NEGLIGIBLE}
    if chain.killing.variables:
        killing = chain.killing.evaluate(chain.points(found.starts))
        if not np.median(killing) > _LOCALISED * killing.max():
            matter.update(chain.axes_of(chain.killing))
    return sorted(matter)


def earlier_coordinates(chain: GridChain) -> list[Formula]:
    """One or two axes; or else the energy, and the nearness of an exit."""
    axes = (
        list(range(len(chain.axes)))
        if len(chain.axes) <= 2
        else _axes_that_matter(chain, survey(chain))
    )
    if 1 <= len(axes) <= 2:
        return [variable(chain.axes[k].name) for k in axes]
    others = [one for one in (chain.potential, _exit_formula(chain)) if one and one.variables]
    return others or [variable(chain.axes[0].name)]
