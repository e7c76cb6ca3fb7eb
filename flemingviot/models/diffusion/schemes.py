"""Time steps of weak order two for an `Equation`, with a particle in each lane of a vector.

With the kick η = √(a h) ξ, a step without inertia is

    b₁ = b(x + c₁ η),   b₂ = b(x + h b₁ / 2w + c₂ η),   y = x + h (b₁ + w (b₂ − b₁)) + η.

It is of order two if (1 − w) c₁ + w c₂ = (1 − w) c₁² + w c₂² = ½. At c₁ = ¼, both stages lie midway
along a step that climbs as an exit does, so the error of a rate grows little with the barrier.

A path may leave between two steps. It does so with the chance exp(−gap / h) of a Brownian bridge.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from cluster.compiling import compiled_protocol, hot, likely, tight_kernel
from cluster.lanes import functions
from cluster.lanes.vectors import (
    WIDTH,
    Vector,
    any_lane,
    column_of,
    fabs,
    filled,
    floor,
    fma,
    on_stack,
    set_column,
    where,
)
from flemingviot.models.diffusion.edges import ROUNDING
from flemingviot.models.process import LanePropagator, Vectors

LOW, HIGH, PERIOD, LONGEST = range(4)
"""Of an axis: its ends; its length, if it is periodic; and how far the drift may take one step."""
FAR = 1e150
"""Stands for an end, or a limit, that does not exist."""

CLIMBING, HEUN = (1 / 4, 3 / 2, 1 / 5), (0.0, 1.0, 1 / 2)
"""c₁, c₂ and w. Noise that depends on the state needs the drift at x itself."""
# Exits between two steps are left out if their chance is below exp(−this).
_UNLIKELY = 20.0


class TimeStep(NamedTuple):
    length: float
    root: float
    damping: float
    """exp(−γ h), with friction."""
    refill: float
    """√((1 − damping²) / 2γ)."""


@compiled_protocol
class SchemeFormulas(LanePropagator, Protocol):
    """What each model's generated subclass of a scheme adds, and then what the scheme has."""

    def normal_count(self) -> int: ...

    def tableau(self) -> tuple[float, float, float]: ...

    def write_forces(self, x: Vectors, values: Vectors) -> None: ...

    def write_spreads(self, x: Vectors, values: Vectors) -> None:
        """√a."""

    def write_kicks(
        self, x: Vectors, b: Vectors, xi: Vectors, root: Vector, values: Vectors
    ) -> None:
        """In place of η, along each axis whose noise depends on the state."""

    def has_killing(self) -> bool: ...

    def killing_at(self, x: Vectors) -> Vector: ...

    def wall_at(self, x: Vectors) -> Vector:
        """1 beyond a wall that does not absorb, or the seam of a circle."""

    def gap_between(self, x: Vectors, y: Vectors) -> Vector: ...

    def take_step(self, x: Vectors, xi: Vectors, h: TimeStep, tames: bool, y: Vectors) -> None: ...

    def velocities(self) -> int:
        """The place of the first."""
        return 0


@hot
def _forces(scheme: Any, x: Vectors, h: float, tames: bool, values: Vectors) -> None:
    """If it `tames` them, no steep wall throws a particle far, and outside they may be NaN."""
    scheme.write_forces(x, values)
    if tames:
        outside = scheme.wall_at(x) + scheme.exit_at(x) != 0
        for k in range(scheme.dimension() - scheme.velocities()):
            force, most = values[k], scheme.sides[scheme.velocities() + k, LONGEST] / h
            force = where(force > most, most, where(force < -most, -most, force))
            values[k] = where(outside & (force != force), 0.0, force)


class Scheme(NamedTuple):
    constants: np.ndarray
    sides: np.ndarray

    def follow(self, x: Vectors, h: TimeStep, steps: int, stream: Any) -> tuple[Any, Any, Any]:
        return _follow(self, x, h, steps, stream)


class Overdamped(Scheme):
    __slots__ = ()

    def take_step(self: Any, x: Vectors, xi: Vectors, h: TimeStep, tames: bool, y: Vectors) -> None:
        kicks, first, second = on_stack(self), on_stack(self), on_stack(self)
        (early, late, weight), count = self.tableau(), self.dimension()
        self.write_spreads(x, kicks)
        for k in range(count):
            kicks[k] = kicks[k] * h.root * xi[k]
            y[k] = fma(early, kicks[k], x[k])
        _forces(self, y, h.length, tames, first)
        for k in range(count):
            y[k] = fma(h.length / (2 * weight), first[k], fma(late, kicks[k], x[k]))
        _forces(self, y, h.length, tames, second)
        self.write_kicks(x, first, xi, filled(h.root), kicks)
        for k in range(count):
            y[k] = fma(h.length * (1 - weight), first[k], x[k] + kicks[k])
            y[k] = fma(h.length * weight, second[k], y[k])


class Inertial(Scheme):
    """Half a flight, half the force, friction and noise exactly, and the other halves (ABOBA)."""

    __slots__ = ()

    def velocities(self: Any) -> int:
        return self.dimension() // 2

    def take_step(self: Any, x: Vectors, xi: Vectors, h: TimeStep, tames: bool, y: Vectors) -> None:
        forces, spreads, count = on_stack(self), on_stack(self), self.velocities()
        for k in range(count):
            y[k], y[count + k] = fma(h.length / 2, x[count + k], x[k]), x[count + k]
        _forces(self, y, h.length, tames, forces)
        self.write_spreads(x, spreads)
        for k in range(count):
            pushed = fma(h.length / 2 * (1 + h.damping), forces[k], h.damping * x[count + k])
            y[count + k] = fma(spreads[count + k] * h.refill, xi[k], pushed)
            y[k] = fma(h.length / 2, y[count + k], y[k])


@hot
def _is_tame(scheme: Any, x: Vectors, y: Vectors, slack: float) -> Vector:
    tame = filled(0.0) == 0
    for k in range(scheme.dimension()):
        tame &= fabs(y[k] - x[k]) <= slack * scheme.sides[k, LONGEST]
    return tame


@hot
def _fold(scheme: Any, y: Vectors) -> None:
    """Into the box: around a circle, or by a wall's mirror, which turns a velocity too."""
    for k in range(scheme.dimension()):
        low, high, period = scheme.sides[k, LOW], scheme.sides[k, HIGH], scheme.sides[k, PERIOD]
        if period:
            y[k] -= period * floor((y[k] - low) / period)
        elif k < scheme.velocities():
            y[scheme.velocities() + k] *= where((y[k] < low) | (y[k] > high), -1.0, 1.0)
        folded = where(y[k] < low, 2 * low - y[k], where(y[k] > high, 2 * high - y[k], y[k]))
        y[k] = where(folded < low, low, where(folded > high, high, folded))


@hot
def _follow(
    scheme: Any, x: Vectors, h: TimeStep, steps: int, stream: Any
) -> tuple[Vector, Vector, Any]:
    """As `LanePropagator.follow`.

    The `level` grows as the chance to have met no exit falls, and a lane has left once it is 1. The
    integral of the killing rate uses up its `allowance`. Lanes that have left step on, unheeded.
    """
    y, xi, killing = on_stack(scheme), on_stack(scheme), scheme.killing_at(x)
    (level, stream), constants = functions.uniforms(stream), functions.normal_constants()
    life, risk, exposure, allowance = filled(steps), filled(0.0), filled(0.0), filled(np.inf)
    if scheme.has_killing():
        allowance, stream = functions.uniforms(stream)
        allowance = -functions.log(1 - allowance)
    for step in range(steps):
        for k in range(0, scheme.normal_count(), 2):
            xi[k], xi[k + 1], stream = functions.normals(stream, constants)
        for tames in range(2):
            scheme.take_step(x, xi, h, tames, y)
            is_wild = (level < 1) & ~_is_tame(scheme, x, y, 1e3 if tames else 1.0)
            if likely(not any_lane(is_wild)):
                break
        else:
            return life, where(is_wild, np.nan, 0.0), stream
        gap = scheme.gap_between(x, y)
        if any_lane((level < 1) & ((gap < _UNLIKELY * h.length) | (scheme.wall_at(y) != 0))):
            chance = where(gap < _UNLIKELY * h.length, functions.exp(gap / -h.length), 0.0)
            _fold(scheme, y)
            chance = where(
                level < 1, where((gap <= 0) | (scheme.exit_at(y) != 0), 1.0, chance), 0.0
            )
            has_left = (level < 1) & (level >= 1 - chance)
            level = where(has_left, 1.0, level / (1 - chance))
            risk += chance + where(has_left, fma(h.length / 2, killing, exposure), 0.0)
            life = where(has_left, step + 0.5, life)
            if not any_lane(level < 1):
                break
        if scheme.has_killing():
            before, spent, killing = killing, exposure, scheme.killing_at(y)
            exposure = fma(h.length / 2, before + killing, spent)
            is_over = (level < 1) & ~((exposure <= allowance) & (killing > -ROUNDING))
            if any_lane(is_over):
                is_faulty = is_over & ~((killing > -ROUNDING) & (killing < np.inf))
                if any_lane(is_faulty):
                    return life, where(is_faulty, np.nan, 0.0), stream
                life = where(is_over, step + (allowance - spent) / (exposure - spent), life)
                level, risk = where(is_over, 1.0, level), where(is_over, risk + allowance, risk)
        for k in range(scheme.dimension()):
            x[k] = y[k]
    return life, risk + where(level < 1, fabs(exposure), 0.0), stream


@tight_kernel
def advance(
    scheme: Any,
    states: np.ndarray,
    h: TimeStep,
    steps: int,
    ends: np.ndarray,
    lives: np.ndarray,
    risks: np.ndarray,
    seeds: np.ndarray,
) -> None:
    """There are at least `WIDTH` states. Some near the end are done twice, to fill the lanes."""
    x, stream = on_stack(scheme), functions.streams(seeds)
    for block in range(0, len(states), WIDTH):
        first = min(block, len(states) - WIDTH)
        for k in range(scheme.dimension()):
            x[k] = column_of(states, first, k)
        life, risk, stream = _follow(scheme, x, h, steps, stream)
        for k in range(scheme.dimension()):
            set_column(ends, first, k, x[k])
        set_column(lives, first, 0, life)
        set_column(risks, first, 0, risk)
        if any_lane(risk != risk):
            return


@tight_kernel
def measure(scheme: Any, states: np.ndarray, features: np.ndarray) -> None:
    x, values = on_stack(scheme), on_stack(scheme)
    for block in range(0, len(states), WIDTH):
        first = min(block, len(states) - WIDTH)
        for k in range(scheme.dimension()):
            x[k] = column_of(states, first, k)
        scheme.write_features(x, values)
        for k in range(features.shape[1]):
            set_column(features, first, k, values[k])
