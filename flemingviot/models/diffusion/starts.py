"""Where the particles of an `Equation` can start: in every well that a search of its axes finds."""

import contextlib
import math

import numpy as np

from cluster.errors import InputError
from cluster.streams import generator
from flemingviot.models.diffusion import survey
from flemingviot.models.diffusion.chain import MOST_CELLS, NO_LIVE_CELL, Axis, GridChain, ends_of
from flemingviot.models.diffusion.equation import Equation, has_steps

_POINTS, _CELLS = 256, 4096
# How far open axes are searched.
_REACHES = 1.0, 30.0, 1e3, 3e4, 1e6
# With more, far states are mostly rearrangements that nobody asked about.
_FEW_AXES = 4


def box_around(equation: Equation, states: np.ndarray, margin: float) -> tuple[Axis, ...]:
    """The axes, with each open end this share of the states' range beyond them."""
    spares = margin * np.ptp(states, axis=0)
    spares = np.where(spares > 1e-9 * np.abs(states).max(axis=0), spares, np.abs(states[0]) + 1)
    lows, highs = (states.min(axis=0) - spares).tolist(), (states.max(axis=0) + spares).tolist()
    return tuple(
        axis._replace(
            low=axis.low if axis.low > -math.inf else low,
            high=axis.high if axis.high < math.inf else high,
        )
        for axis, low, high in zip(equation.axes, lows, highs, strict=True)
    )


def _scattered(equation: Equation, box: tuple[Axis, ...]) -> np.ndarray:
    """Live states."""
    lows, highs = ends_of(box)
    states = generator(0, 3).uniform(lows, highs, (_POINTS, len(box)))
    return states[equation.are_live(states)]


def chain_in(equation: Equation, box: tuple[Axis, ...]) -> GridChain:
    noises = equation.at(equation.noises, _scattered(equation, box))
    noise = np.median(noises[noises > 0]) if (noises > 0).any() else equation.noises[-1].value or 1
    return equation.chain(box, float(noise) / (equation.friction or 1)).on_cells(
        [_CELLS] * len(box)
    )


def _dispersed(equation: Equation, box: tuple[Axis, ...]) -> np.ndarray:
    """States in all the wells of this box, and on the way to them."""
    survey.check(chain := chain_in(equation, box))
    if fault := equation.fault(_scattered(equation, box)):
        raise InputError(fault)
    return chain.centres(survey.survey(chain).starts)


def _within(equation: Equation, reach: float) -> tuple[Axis, ...]:
    origin = np.clip(0, *ends_of(equation.axes))
    return box_around(equation, np.array([origin - reach, origin + reach]), 1e-3)


def first_starts(equation: Equation) -> np.ndarray:
    """Those nearest to 0."""
    for reach in _REACHES:
        try:
            return _dispersed(equation, _within(equation, reach))
        except InputError as error:
            if str(error) != NO_LIVE_CELL:
                raise
    raise InputError(
        "absorbing holds at every state that was tried. Give the condition under which a particle "
        "dies, and a live state as `initial`."
    )


def _joined(equation: Equation, initial: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Those that a straight line joins to the initial state, with noise and no exit on it."""
    shares = np.linspace(0, 1, _POINTS)[:, None, None]
    lines = (initial + shares * (states - initial)).reshape(-1, len(initial))
    shaken = equation.noises[-len(equation.forces) :]
    noises = equation.at(shaken, lines).reshape(_POINTS, len(states), len(shaken))
    are_shaken = (noises.min(axis=0) > 1e-3 * noises[[0, -1]].min(axis=0)).all(axis=1)
    return states[are_shaken & equation.are_live(lines).reshape(_POINTS, len(states)).all(axis=0)]


def _far_wells(equation: Equation, reach: float) -> np.ndarray:
    """The bottoms of those beyond a lesser reach. A descent that stopped short is left out."""
    chain, count = chain_in(equation, _within(equation, reach)), len(equation.forces)
    chain = chain.on_cells([MOST_CELLS] * len(chain.axes))
    states = chain.centres(survey.survey(chain).bottoms)
    margin, ends = reach / 50, ends_of(equation.axes)
    is_far, is_held = np.zeros(len(states), bool), np.ones(len(states), bool)
    for k in np.flatnonzero(np.isinf(ends[:, :count]).any(axis=0)):
        step, force = margin / 50 * np.eye(states.shape[1])[k], equation.forces[k : k + 1]
        up, down = (equation.at(force, states + side * step)[:, 0] for side in (-1, 1))
        is_held &= (up > 0) & (down < 0)
        is_far |= np.abs(states[:, k] - np.clip(0, *ends[:, k])) > margin
    return states[is_far & is_held]


def other_starts(
    equation: Equation, box: tuple[Axis, ...], initial: np.ndarray | None
) -> np.ndarray:
    """In this box around the first, and far along open axes, where formulas may well overflow."""
    is_open, are_few = box != equation.axes, len(equation.forces) <= _FEW_AXES
    found = [np.empty((0, len(box)))]
    if is_open if initial is None else are_few:
        with contextlib.suppress(InputError):
            found.append(_dispersed(equation, box))
    for reach in _REACHES[1:] if is_open and are_few else ():
        with contextlib.suppress(InputError):
            found.append(_far_wells(equation, reach))
    alike = [np.resize(one, (_POINTS * bool(len(one)), len(box))) for one in found]
    states = generator(0, 6).permutation(np.vstack(alike))
    return states if initial is None else _joined(equation, initial, states[: 4 * _POINTS])


def has_jumps(equation: Equation, box: tuple[Axis, ...]) -> bool:
    """Whether the potential has, of which its slope knows nothing."""
    if equation.energy is None or not has_steps(equation.energy):
        return False
    left = _scattered(equation, box)
    right = np.roll(left, 1, axis=0)
    for _ in range(40):  # Keep the half of each line on which it bends more.
        points = np.linspace(left, right, 5)
        values = equation.at((equation.energy,), points.reshape(-1, len(box))).reshape(5, -1)
        bends = np.abs(np.diff(values, 2, axis=0))
        left, right = np.where((bends[2] > bends[0])[:, None], points[[2, 4]], points[[0, 2]])
    least = 1e-4 * chain_in(equation, box).noise + 1e-6 * np.abs(values[0])
    return bool((equation.are_live(left) & (np.abs(values[-1] - values[0]) > least)).any())
