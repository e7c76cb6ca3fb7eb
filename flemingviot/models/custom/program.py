"""A model's functions and parameters, checked and frozen, and the compiled module made of them."""

import inspect
import math
import traceback
import types
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cluster.errors import InputError, require
from flemingviot.formulas import generated
from flemingviot.models.custom.functions import Copier, jitted, plain_function
from flemingviot.models.custom.process import ABSORBING, JUMP, KILLING, NEAR, RATE, Role
from flemingviot.models.model import state_text
from flemingviot.wording import suggestion

QUANTITIES = NEAR + 1
"""The first role that is an observable, a feature or the energy."""

_SOURCE = """\
from cluster.compiling import tight_kernel
from flemingviot.models.custom.process import Moves, own


@inline
def quantity(process, slot, state):
{branches}    return np.nan


class Own{digest}(Moves):
    roles = ROLES

    def features(self, walker, values):
{features}

@tight_kernel
def evaluate(process, slots, rows, found):
    for k in range(len(rows)):
        process.copy_row(rows[k], process.state)
        for column in range(len(slots)):
            found[column, k] = quantity(process, slots[column], process.state)


Own = Own{digest}
"""


def _parameter(name: str, value: Any) -> Any:
    """In one of few types, so that other values find the same compiled code."""
    try:
        array = np.array(value, order="C")
    except ValueError:
        array = np.array(None)
    require(
        array.dtype.kind in "biuf",
        f"parameters.{name} is {value!r:.60}. Give a number, or an array of numbers.",
    )
    array.flags.writeable = False  # Threads share it.
    return array.item() if array.ndim == 0 else array


def _arguments(role: Role, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The values of a function's arguments after the state and the move."""
    function, lead = plain_function(role.function), ["state", "move"][: 1 + role.takes_move]
    usage = f"Define it as a function of ({', '.join(lead)}), followed by any parameters."
    if function is None:
        raise InputError(f"{role.name} is of type {type(role.function).__name__}. {usage}")
    declared = list(inspect.signature(function, follow_wrapped=False).parameters.values())
    require(
        len(declared) >= len(lead)
        and all(one.kind <= one.POSITIONAL_OR_KEYWORD for one in declared)
        and not any(one.name in parameters for one in declared[: len(lead)]),
        f"{role.name} takes ({', '.join(str(one).split(':')[0] for one in declared)}). {usage}",
    )
    values = {}
    for one in declared[len(lead) :]:
        if one.name not in parameters and one.default is one.empty:
            remedy = suggestion(one.name, parameters) if parameters else "Give its value there."
            raise InputError(f"{role.name} takes {one.name}, which is not in parameters. {remedy}")
        values[one.name] = _parameter(one.name, parameters.get(one.name, one.default))
    return values


@dataclass(frozen=True)
class UserCode:
    """Plain Python, which compiles wherever it is first used."""

    roles: tuple[Role, ...]
    arguments: tuple[tuple[Any, ...], ...]
    bound: float
    """On each rate; infinite if none is given."""
    features: tuple[int, ...]
    """The roles that bins lie along. If there are none, the state's sum serves."""
    code_digest: str

    @classmethod
    def of(
        cls, roles: list[Role], parameters: Mapping[str, Any], bound: float, features: range
    ) -> "UserCode":
        taken = [{} if one.function is None else _arguments(one, parameters) for one in roles]
        known = dict.fromkeys(name for values in taken for name in values)
        for name in parameters:
            remedy = suggestion(name, known) if known else "Name it among a function's arguments."
            require(name in known, f"parameters.{name} is taken by no function. {remedy}")
        copier = Copier()
        frozen = tuple(one._replace(function=copier.copy(one.function, one.name)) for one in roles)
        copier.copy(tuple(one.name for one in roles), "")
        arguments = tuple(tuple(values.values()) for values in taken)
        return cls(frozen, arguments, bound, tuple(features), copier.digest)

    def module(self) -> types.ModuleType:
        """It holds the class `Own`, and the kernel `evaluate`."""
        slots = ABSORBING, *range(QUANTITIES, len(self.roles))
        named = [f"own(self, {slot}, self.state, 0)" for slot in self.features] or [
            "self.state.sum()"
        ]
        source = _SOURCE.format(
            digest=self.code_digest,
            branches="".join(
                f"    if slot == {slot}:\n        return own(process, {slot}, state, 0)\n"
                for slot in slots
            ),
            features="".join(f"        values[{k}] = {call}\n" for k, call in enumerate(named)),
        )
        functions = jitted(tuple(role.function for role in self.roles), self.code_digest)
        roles = [one._replace(function=f) for one, f in zip(self.roles, functions, strict=True)]
        return generated.load(source, Path(__file__).parent, {"ROLES": roles})

    def interpret(self, slot: int, state: np.ndarray, move: int) -> Any:
        """Call a role as Python, which gives a traceback where compiled code gives none."""
        role = self.roles[slot]
        with np.errstate(all="ignore"):
            return role.function(*(state, move)[: 1 + role.takes_move], *self.arguments[slot])

    def complaint(self, slot: int, move: int, states: list[np.ndarray], raised: Exception) -> str:
        """The message for a role that `raised` in compiled code, at one of these states."""
        role = self.roles[slot]
        remedy = "Mend it" + ", or give that move the rate 0" * (slot == JUMP)
        for state in states:
            where = f"{f'for move {move} ' * role.takes_move}at the state {state_text(state)}"
            try:
                if slot == JUMP and not self.interpret(RATE, state.copy(), move):
                    continue
                value = self.interpret(slot, state.copy(), move)
            except Exception as error:
                last = traceback.extract_tb(error.__traceback__)[-1]
                return (
                    f"{role.name} fails {where}. Line {last.lineno} of {last.filename} raises "
                    f"{type(error).__name__}: {error}. {remedy}."
                )
            is_rate = slot in (RATE, KILLING)
            if slot != JUMP and not (math.isfinite(value) and (value >= 0 or not is_rate)):
                wanted = "a finite number" + " from 0 up" * is_rate
                return f"{role.name} is {value:g} {where}. Return {wanted} at every live state."
            if slot == RATE and value > self.bound:
                return f"rate is {value:g} {where}, above rate_bound. Raise that, or drop it."
        return (
            f"{role.name} fails when compiled, near the state {state_text(states[0])}: {raised!r}. "
            f"{remedy}."
        )

    def check_purity(self, state: np.ndarray, moves: np.ndarray) -> None:
        """Refuse a role other than the jump that leaves the state changed."""
        for slot, role in enumerate(self.roles):
            if role.function is None or slot == JUMP:
                continue
            for move in moves[: len(moves) if role.takes_move else 1].tolist():
                trial = state.copy()
                try:
                    self.interpret(slot, trial, move)
                except Exception:  # Python is the stricter, as in dividing by 0.
                    continue
                require(
                    np.array_equal(trial, state),
                    f"{role.name} changes the state, which only jump may do. Work on a copy.",
                )
