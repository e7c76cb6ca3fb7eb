"""The user's functions as a `Process`. A model's own subclass lists them, as its `roles`.

It takes every rate after each jump (Gillespie). Given a bound on them, it instead tries a uniform
move at the rate moves × bound, and makes it with probability rate / bound.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.extending import overload

from cluster.compiling import NO_ALLOCATION, inline
from cluster.errors import InputError
from cluster.streams import Stream, next_bits, pick, signed, uniform
from flemingviot.models.process import IDLE, KILLED, MOVED

RATE, JUMP, KILLING, ABSORBING, NEAR = range(5)
"""The first `roles`. The observables, the features and the energy follow."""

HAZARD, UNCOUNTED, IS_NEAR = range(3)
"""The `notes` of a process: its walker's hazard, if known; absorptions not yet tallied; and, with
the hazard, whether the walker is near absorbing."""

_LARGEST = float(np.finfo(float).max)
_NUMBER = types.Integer, types.Float, types.Boolean, types.IntEnumMember


class Role(NamedTuple):
    """A function of the model, which may be absent, and the name by which messages call it."""

    name: str
    function: Any
    takes_move: bool = False
    may_be_undefined: bool = False


class Unforeseen(Exception):
    """A move absorbed, from a state that was not said to be near absorbing."""


def _compile(role: Role, slot: int, signature: tuple[types.Type, ...]) -> None:
    try:
        role.function.compile(signature)
    except Exception as error:  # Not all of Numba's refusals are of its own class.
        raise InputError(_why_not_compiled(role, error)) from None
    returned = types.unliteral(role.function.overloads[signature].signature.return_type)
    if slot == JUMP and returned != types.none:
        raise InputError("jump returns a value. Change `state` in place, and return nothing.")
    if slot != JUMP and not isinstance(returned, _NUMBER):
        what = "nothing in some cases" if isinstance(returned, types.Optional) else returned
        wanted = "True or False" if slot in (ABSORBING, NEAR) else "one number"
        raise InputError(f"{role.name} returns {what}. Return {wanted}, on every path.")


def _why_not_compiled(role: Role, error: Exception) -> str:
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    lines = [line.strip() for line in text.splitlines()]
    lines = [line for line in lines if line and not line.startswith("Failed in nopython")]
    # The first place is the innermost, which may lie within Numba's version of a function.
    places = re.findall(r'File "(.*?)", line (\d+)', text)
    places = [place for place in places if "site-packages/numba" not in place[0]]
    where = f" at line {places[0][1]} of {places[0][0]}" if places else ""
    cause = " ".join(lines[: 2 if lines[0].endswith(":") else 1]) if lines else repr(error)
    return (
        f"{role.name} does not compile{where}: {cause.rstrip('.')}. Keep to the numbers, arrays "
        "and loops that Numba supports."
    )


def own(process: Any, slot: int, state: np.ndarray, move: int) -> float:
    """For compiled code: what a role returns, or 0 if it is absent.

    The state is the process's own `state` or `trial`, so that Python can explain any exception.
    """
    raise NotImplementedError


@overload(own, prefer_literal=True, strict=False, jit_options=NO_ALLOCATION | {"forceinline": True})
def _own(process: Any, slot: Any, state: Any, move: Any) -> Callable[..., float]:
    number = slot.literal_value
    role, fields = process.instance_class.roles[number], process.fields
    if role.function is None:
        return lambda process, slot, state, move: 0.0
    lead = (state, numba.int64)[: 1 + role.takes_move]
    _compile(role, number, (*lead, *process[fields.index("arguments")][number]))
    function, is_strict = role.function, not role.may_be_undefined
    lowest = 0.0 if number == KILLING else -_LARGEST

    def rate(process: Any, slot: int, state: np.ndarray, move: int) -> float:
        process.latest[0], process.latest[1] = number, move
        value = function(state, move, *process.arguments[number]) * 1.0
        if not 0 <= value <= process.bound:
            raise ArithmeticError
        return value

    def jump(process: Any, slot: int, state: np.ndarray, move: int) -> float:
        process.latest[0], process.latest[1] = number, move
        function(state, move, *process.arguments[number])
        return 0.0

    def other(process: Any, slot: int, state: np.ndarray, move: int) -> float:
        process.latest[0], process.latest[1] = number, move
        value = function(state, *process.arguments[number]) * 1.0
        if is_strict and not lowest <= value <= _LARGEST:
            raise ArithmeticError
        return value

    return {RATE: rate, JUMP: jump}.get(number, other)


@inline
def _settle(process: Any) -> tuple[float, float]:
    """The walker at the process's `state`: the rate of trying moves, and the killing rate."""
    process.notes[HAZARD] = -1.0
    total = 0.0 if len(process.running) else process.moves * process.bound
    for move in range(len(process.running)):
        total += own(process, RATE, process.state, move)
        process.running[np.uint64(move)] = total
    return total, own(process, KILLING, process.state, 0)


@inline
def _is_near(process: Any) -> bool:
    if process.notes[HAZARD] >= 0:
        return process.notes[IS_NEAR] != 0
    return process.always_near or own(process, NEAR, process.state, 0) != 0


@inline
def _hazard(process: Any, killing: float) -> float:
    if process.notes[HAZARD] < 0:
        process.notes[IS_NEAR] = is_near = _is_near(process)
        for move in range(process.moves * is_near):
            rate = own(process, RATE, process.state, move)
            if rate > 0:
                process.copy_row(process.state, process.trial)
                own(process, JUMP, process.trial, move)
                killing += rate * (own(process, ABSORBING, process.trial, 0) != 0)
        process.notes[HAZARD] = killing
    return process.notes[HAZARD]


class Moves(NamedTuple):
    """Its walker is at `state`."""

    arguments: tuple[tuple[Any, ...], ...]
    """The parameters that each role takes."""
    moves: int
    bound: float
    always_near: bool
    state: np.ndarray
    trial: np.ndarray
    running: np.ndarray
    """The cumulative rates; empty if there is a bound."""
    notes: np.ndarray
    latest: np.ndarray
    """The role and the move of the latest call."""

    def enter(self: Any, row: np.ndarray) -> tuple[float, float]:
        self.copy_row(row, self.state)
        return _settle(self)

    def leave(self: Any, walker: tuple[float, float], row: np.ndarray) -> None:
        self.copy_row(self.state, row)

    def rate_bound(self, walker: tuple[float, float]) -> float:
        return walker[0] + walker[1]

    def hazard(self, walker: tuple[float, float]) -> float:
        return _hazard(self, walker[1])

    def channel(self: Any, row: np.ndarray, number: int, target: np.ndarray) -> float:
        self.copy_row(row, self.trial)
        rate = own(self, RATE, self.trial, signed(number))
        if rate == 0:
            return 0.0
        own(self, JUMP, self.trial, signed(number))
        difference = 0
        for word in range(len(row)):
            difference |= row[np.uint64(word)] ^ self.trial[np.uint64(word)]
        self.copy_row(self.trial, target)
        return rate if difference and own(self, ABSORBING, self.trial, 0) == 0 else 0.0

    def step(
        self, walker: tuple[float, float], stream: Stream
    ) -> tuple[tuple[float, float], int, Stream]:
        bits, stream = next_bits(stream)
        level, move = uniform(bits) * (walker[0] + walker[1]), signed(0)
        if level >= walker[0]:
            return walker, KILLED, stream
        for other in range(len(self.running)):
            move += self.running[np.uint64(other)] <= level
        if len(self.running) == 0:
            bits, stream = next_bits(stream)
            chosen, bits = pick(bits, self.moves)
            move = signed(chosen)
            if uniform(bits) * self.bound >= own(self, RATE, self.state, move):
                return walker, IDLE, stream
        was_near = _is_near(self)
        own(self, JUMP, self.state, move)
        if own(self, ABSORBING, self.state, 0) == 0:
            return _settle(self), MOVED, stream
        if not was_near:
            raise Unforeseen
        self.notes[UNCOUNTED] += 1
        return walker, KILLED, stream

    def dwell(self, tally: np.ndarray, walker: tuple[float, float], time: float) -> None:
        if self.always_near and len(self.running) == 0:
            # The hazard would cost all the moves. The absorptions themselves have the same mean.
            tally[0] += walker[1] * time + self.notes[UNCOUNTED]
            self.notes[UNCOUNTED] = 0.0
        else:
            tally[0] += _hazard(self, walker[1]) * time
