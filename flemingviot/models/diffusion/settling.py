"""Short runs that show where an `Equation` lingers, and how long a time step can be there."""

import math
from typing import NamedTuple

import numpy as np

from cluster.errors import InputError, require
from cluster.streams import generator
from flemingviot.models.diffusion import survey
from flemingviot.models.diffusion.chain import NO_LIVE_CELL, Axis, GridChain
from flemingviot.models.diffusion.equation import Equation, has_steps
from flemingviot.models.diffusion.integrator import Integrator, sides_of
from flemingviot.models.diffusion.narrow import deepest, least_cells
from flemingviot.models.diffusion.schemes import FAR

_PARTICLES, _STAGES, _STAGE_STEPS, _CELLS = 256, 12, 48, 4096
# A stride times the fastest rate of relaxation. The finer steps of a run are a quarter of it.
_STIFFNESS = 0.2
_MOST_LOST, _LONGEST, _STEPS_ACROSS = 0.1, 5.0, 7
# With more, states far from `initial` are mostly rearrangements that nobody asked about.
_FEW_AXES = 4
# Open axes are first searched so far from 0, and then to so many times the range that was seen.
_REACHES, _WIDENING = (1.0, 30.0, 1e3, 1e6), 2.0


class Settled(NamedTuple):
    """What was found. It belongs to the model and not to a run, so its seed is fixed."""

    stride: float
    """The coarsest time step."""
    longest: np.ndarray
    """How far each force may take a step."""
    starts: np.ndarray
    is_regular: bool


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


def _ends(box: tuple[Axis, ...]) -> np.ndarray:
    """A row of the lower, and one of the upper."""
    return np.array([[axis.low for axis in box], [axis.high for axis in box]])


def _scattered(equation: Equation, box: tuple[Axis, ...]) -> np.ndarray:
    """Live states."""
    lows, highs = _ends(box)
    states = generator(0, 3).uniform(lows, highs, (_PARTICLES, len(box)))
    return states[equation.are_live(states)]


def _chain(equation: Equation, box: tuple[Axis, ...]) -> GridChain:
    noises = equation.at(equation.noises, _scattered(equation, box))
    noise = np.median(noises[noises > 0]) if (noises > 0).any() else equation.noises[-1].value or 1
    return equation.chain(box, float(noise) / (equation.friction or 1)).on_cells(
        [_CELLS] * len(box)
    )


def _dispersed(equation: Equation, box: tuple[Axis, ...]) -> np.ndarray:
    """States in all the wells of this box, and on the way to them."""
    survey.check(chain := _chain(equation, box))
    if fault := equation.fault(_scattered(equation, box)):
        raise InputError(fault)
    return np.transpose(list(chain.points(survey.survey(chain).starts).values()))


def _first_starts(equation: Equation) -> np.ndarray:
    origin = np.clip(0, *_ends(equation.axes))
    for reach in _REACHES:
        try:
            return _dispersed(
                equation, box_around(equation, np.add(origin, [[-reach], [reach]]), 1e-3)
            )
        except InputError as error:
            if str(error) != NO_LIVE_CELL:
                raise
    raise InputError(
        "absorbing holds at every state that was tried. Give the condition under which a particle "
        "dies, and a live state as `initial`."
    )


def _joined(equation: Equation, initial: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Those that no absorbing region parts from the initial state, in a straight line."""
    shares = np.linspace(0, 1, 256)[:, None, None]
    lines = (initial + shares * (states - initial)).reshape(-1, len(initial))
    return states[equation.are_live(lines).reshape(len(shares), -1).all(axis=0)]


def _size(values: np.ndarray) -> np.ndarray:
    """Of each column: the root mean square, without the largest few, which may lie at a pole."""
    squares = np.sort(np.nan_to_num(values**2, nan=0.0), axis=0)
    return np.sqrt(squares[: len(squares) - len(squares) // 50].mean(axis=0))


@np.errstate(all="ignore")
def _excess(
    equation: Equation, states: np.ndarray, widths: np.ndarray, h: float
) -> tuple[float, np.ndarray]:
    """How many times too long this step is, roughly; and how far it goes along each axis."""

    def spreads_at(places: np.ndarray) -> np.ndarray:
        return np.sqrt(np.abs(equation.at(equation.noises, places)))

    drifts, spreads = equation.at(equation.drifts, states), spreads_at(states)
    moves = h * drifts + math.sqrt(h) * spreads * generator(0, 4).standard_normal(states.shape)
    steps, are_live = _size(moves), equation.are_live(states + moves)
    ends = np.where(are_live[:, None], states + moves, states).clip(*_ends(equation.axes))
    stiffness = h * _size(equation.at(equation.drifts, ends) - drifts) / steps
    deviations = states.std(axis=0)
    deviations[deviations <= 1e-9 * np.abs(states).max(axis=0)] = math.inf
    shares = [
        # Along an axis without noise, what drives it varies as the root of the step.
        np.where(spreads.any(axis=0), stiffness, stiffness**2 / 2) / _STIFFNESS,
        (_size(spreads_at(ends) - spreads) / (_STIFFNESS * _size(spreads))) ** 2,
        (_size(moves - moves.mean(axis=0)) / deviations) ** 2 / (2 * _STIFFNESS),
        (steps / widths) ** 2,
        h * _size(equation.at((equation.killing,), np.vstack([states, ends]))) / _MOST_LOST,
        [(1 - are_live.mean()) / _MOST_LOST],
    ]
    return float(np.fmax.reduce(np.concatenate(shares))), steps


def _limits(equation: Equation, steps: np.ndarray) -> np.ndarray:
    """Only constant noise gives a scale that holds everywhere."""
    is_scaled = [not noise.variables and noise.value > 0 for noise in equation.noises]
    return np.where(is_scaled, _LONGEST * steps, FAR)


def _fitted(
    equation: Equation, states: np.ndarray, widths: np.ndarray, h: float, most: float
) -> tuple[float, np.ndarray]:
    """From this time step, one that suits these states and is no longer than `most`."""
    for _ in range(80):
        excess, steps = _excess(equation, states, widths, h)
        better = min(h * float(np.clip(1 / (excess or 1e-9), 1e-3, 10)) ** 0.5, most)
        if 0.9 < better / h < 1.1:
            break
        h = better
    return h, _limits(equation, steps)


def _lingering(equation: Equation, starts: np.ndarray) -> tuple[np.ndarray, float]:
    """Fleming–Viot particles after some relaxations, and the time step that they have come to."""
    stream, widths = generator(0, 5), np.ptp(_ends(equation.axes), axis=0) / _STEPS_ACROSS
    states = starts[np.arange(_PARTICLES) % len(starts)]
    h, longest = _fitted(equation, states, widths, 1e-3, 1e12)
    for stage in range(_STAGES):
        integrator = Integrator(equation, sides_of(equation, longest), h, 2)
        for _ in range(_STAGE_STEPS // 4):
            made = integrator.advance(states, 4 * h, stream)
            survivors = made.ends[made.alive] if made.alive.any() else states
            reborn = survivors[stream.integers(len(survivors), size=len(states))]
            states = np.where(made.alive[:, None], made.ends, reborn)
        if stage % 2:
            h, longest = _fitted(equation, states, widths, h, 16 * h)
    return states, h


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
    least = 1e-4 * _chain(equation, box).noise + 1e-6 * np.abs(values[0])
    return bool((equation.are_live(left) & (np.abs(values[-1] - values[0]) > least)).any())


def settled(equation: Equation, initial: np.ndarray | None) -> Settled:
    starts = _first_starts(equation) if initial is None else initial[None]
    if fault := equation.fault(starts):
        raise InputError(fault)
    states, h = _lingering(equation, starts)
    box = box_around(equation, states, _WIDENING)
    is_searched = box != equation.axes if initial is None else len(equation.forces) <= _FEW_AXES
    if equation.goes_everywhere and is_searched:
        others = _dispersed(equation, box)
        others = others if initial is None else _joined(equation, initial, others)
        own = states if initial is None else np.tile(initial, (_PARTICLES, 1))
        starts = np.hstack([own, np.resize(np.vstack([others, own[:1]]), own.shape)])
        starts = starts.reshape(-1, len(box))  # Every other one is of the first kind.
        states, h = _lingering(equation, starts)
    if equation.absorbing and box == equation.axes:
        inside = equation.absorbing.evaluate(deepest(equation.absorbing.margin(), box))
        require(inside, "absorbing holds nowhere within the axes. Widen the region, or move it.")
    require(
        not has_jumps(equation, box),
        "potential jumps, and time steps follow only its slope. Smooth the jump, as with tanh.",
    )
    cells = np.ptp(_ends(box), axis=0) / least_cells(_chain(equation, box), ())
    h, longest = _fitted(equation, states, cells, h, h)
    # Rounded, so that the last digits of a library's functions cannot change it.
    stride = 2 ** (round(4 * math.log2(h)) / 4)
    return Settled(stride, longest, starts[: _PARTICLES // 2], equation.is_regular(box))
