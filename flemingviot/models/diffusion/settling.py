"""Short runs that show where an `Equation` lingers, and how long a time step can be there."""

import math
from typing import NamedTuple

import numpy as np

from cluster.errors import InputError, require
from cluster.streams import generator
from flemingviot.models.diffusion.chain import ends_of
from flemingviot.models.diffusion.equation import Equation
from flemingviot.models.diffusion.integrator import Integrator, sides_of
from flemingviot.models.diffusion.narrow import deepest, least_cells
from flemingviot.models.diffusion.schemes import FAR
from flemingviot.models.diffusion.starts import (
    box_around,
    chain_in,
    first_starts,
    has_jumps,
    other_starts,
)
from flemingviot.models.diffusion.survey import check_seams

_PARTICLES, _STAGES, _STAGE_STEPS = 256, 12, 48
# A stride times the fastest rate of relaxation. The finer steps of a run are a quarter of it.
_STIFFNESS = 0.2
_MOST_LOST, _LONGEST, _STEPS_ACROSS = 0.1, 5.0, 7
# An open axis is first searched to this many times the range that was seen, on either side.
_WIDENING = 2.0


class Settled(NamedTuple):
    """What was found. It belongs to the model and not to a run, so its seed is fixed."""

    stride: float
    """The coarsest time step."""
    longest: np.ndarray
    """How far each force may take a step."""
    starts: np.ndarray
    is_regular: bool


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
    ends = np.where(are_live[:, None], states + moves, states).clip(*ends_of(equation.axes))
    deviations, is_noisy = states.std(axis=0), spreads.any(axis=0)
    deviations[deviations <= 1e-9 * np.abs(states).max(axis=0)] = math.inf
    # At one point, an axis without noise may be at rest, whatever is about to drive it.
    driven = ends if np.isfinite(deviations).any() else np.where(is_noisy, states, ends)
    own, others = (h * _size(equation.at(equation.drifts, one) - drifts) for one in (ends, driven))
    shares = [
        # What drives an axis without noise varies as the root of the step.
        np.where(is_noisy, own / steps, (others / steps) ** 2 / 2)[steps > 0] / _STIFFNESS,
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
    stream, widths = generator(0, 5), np.ptp(ends_of(equation.axes), axis=0) / _STEPS_ACROSS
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


def settled(equation: Equation, initial: np.ndarray | None) -> Settled:
    starts = first_starts(equation) if initial is None else initial[None]
    if fault := equation.fault(starts):
        raise InputError(fault)
    states, h = _lingering(equation, starts)
    others = other_starts(equation, box_around(equation, states, _WIDENING), initial)
    if len(others):
        first = states if initial is None else np.tile(initial, (_PARTICLES, 1))
        starts = np.hstack([first, np.resize(others, first.shape)]).reshape(-1, first.shape[1])
        states, h = _lingering(equation, starts)
    box = box_around(equation, states, _WIDENING)
    check_seams(chain := chain_in(equation, box))
    if equation.absorbing and box == equation.axes:
        inside = equation.absorbing.evaluate(deepest(equation.absorbing.margin(), box))
        require(inside, "absorbing holds nowhere within the axes. Widen the region, or move it.")
    require(
        not has_jumps(equation, box),
        "potential jumps, and time steps follow only its slope. Smooth the jump, as with tanh.",
    )
    cells = np.ptp(ends_of(box), axis=0) / least_cells(chain, ())
    h, longest = _fitted(equation, states, cells, h, h)
    # Rounded, so that the last digits of a library's functions cannot change it.
    stride = 2 ** (round(4 * math.log2(h)) / 4)
    return Settled(stride, longest, starts[: _PARTICLES // 2], equation.is_regular(box))
