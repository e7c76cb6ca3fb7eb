"""The `Propagator` of a `Simulator`, which checks all that the user's functions return."""

import inspect
import threading
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cluster.errors import InputError, require
from flemingviot.models.model import state_text
from flemingviot.models.propagator import ALIVE, Segments
from flemingviot.models.simulator.numbers import numbers_of
from flemingviot.wording import suggestion

_ONE_AT_A_TIME = threading.RLock()
"""The user's functions may share scratch space, so only processes run them side by side."""


class OwnFunction(NamedTuple):
    """With the key that messages name it by, and the parameters that it takes."""

    key: str
    function: Callable[..., Any]
    parameters: dict[str, Any]

    @classmethod
    def of(cls, key: str, function: Any, parameters: Mapping[str, Any]) -> "OwnFunction":
        lead = ["states", "rng"] if key == "step" else ["states"]
        usage = f"Give a function of ({', '.join(lead)}), followed by any parameters."
        require(callable(function), f"{key} is of type {type(function).__name__}. {usage}")
        try:
            signature = inspect.signature(function)
        except ValueError:  # Compiled code may not tell.
            return cls(key, function, {})
        taken = {
            k: parameters[k] for k in list(signature.parameters)[len(lead) :] if k in parameters
        }
        try:
            signature.bind(*lead, **taken)
        except TypeError as error:
            known = f" They are {', '.join(parameters)}." * bool(parameters)
            raise InputError(f"{key} takes {signature}: {error}. {usage}{known}") from None
        return cls(key, function, taken)

    def __call__(self, states: np.ndarray, *stream: np.random.Generator) -> np.ndarray:
        try:
            with _ONE_AT_A_TIME:
                found = self.function(states, *stream, **self.parameters)
                # It may be the function's own scratch space.
                return found if found is states else np.array(found)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            place = f" at line {frames[0].lineno} of {frames[0].filename}" if frames else ""
            raise InputError(
                f"{self.key} raises {type(error).__name__}{place}: {error}. Mend it. It was given "
                f"{len(states):,} states at once, in an array of shape {states.shape}."
            ) from error

    def table(self, states: np.ndarray) -> np.ndarray:
        """As (state, column)."""
        found = self(states)
        if found.shape[:1] != states.shape[:1] or found.dtype.kind not in "biuf":
            raise self._misshapen(states, found)
        return found.reshape(len(states), -1)

    def values(self, states: np.ndarray) -> np.ndarray:
        found = self(states)
        if found.shape not in [(len(states),), (len(states), 1)] or found.dtype.kind not in "biuf":
            raise self._misshapen(states, found)
        return found.ravel()

    def truths(self, states: np.ndarray) -> np.ndarray:
        found = self.values(states)
        if found.dtype.kind != "b":
            self._check(states, found, (found == 0) | (found == 1), "True or False")
        return found

    def rates(self, states: np.ndarray) -> np.ndarray:
        found = self.values(states)
        self._check(states, found, found >= 0, "a rate from 0 up")
        return found

    def _check(self, states: np.ndarray, found: np.ndarray, sound: np.ndarray, wanted: str) -> None:
        if not sound.all():
            raise InputError(
                f"{self.key} is {found[sound.argmin()]:g} at the state "
                f"{state_text(states[sound.argmin()])}. Return {wanted} at every state."
            )

    def _misshapen(self, states: np.ndarray, found: np.ndarray) -> InputError:
        return InputError(
            f"{self.key} returns {_shape_text(found)} for {len(states):,} states. Return one "
            "number for each: the particles lie along the first axis, as in x[:, 0]."
        )


def _shape_text(found: np.ndarray) -> str:
    if found.dtype.hasobject and not found.shape:
        return "None" if found.item() is None else f"a {type(found.item()).__name__}"
    return f"{found.dtype.name} of shape {found.shape}"


class OwnSteps:
    def __init__(self, keys: Any) -> None:
        """From the `Simulator`."""

        def own(key: str, function: Any) -> OwnFunction:
            return OwnFunction.of(key, function, keys.parameters)

        self.initial, self.time_step, self.steps_taken = keys.initial, keys.dt, 0
        self._step = own("step", keys.step)
        if isinstance(keys.absorbing, dict):
            self.exits = {str(k): own(f"absorbing.{k}", f) for k, f in keys.absorbing.items()}
        else:
            self.exits = (
                {} if keys.absorbing is None else {"absorbed": own("absorbing", keys.absorbing)}
            )
        self.killing = None if keys.killing is None else own("killing", keys.killing)
        self.observables = {k: own(f"observables.{k}", f) for k, f in keys.observables.items()}
        key, features = keys.given_features()
        self.features = [own(key, function) for function in features]
        known = {name: None for one in (self._step, *self.readers) for name in one.parameters}
        for name in keys.parameters:
            remedy = suggestion(name, known) if known else "Name it among a function's arguments."
            require(name in known, f"parameters.{name} is taken by no function. {remedy}")
        self.parameters = keys.parameters

    @property
    def readers(self) -> list[OwnFunction]:
        """All the functions but the step."""
        soft = [self.killing] if self.killing else []
        return [*self.exits.values(), *soft, *self.observables.values(), *self.features]

    def stepped(self, states: np.ndarray, stream: np.random.Generator) -> np.ndarray:
        """It may change the `states`."""
        later = self._step(states, stream)
        if later.shape != states.shape or later.dtype.hasobject:
            raise InputError(
                f"step returns {_shape_text(later)} for states of shape {states.shape}. Return "
                "the new states, in that shape."
            )
        numbers = numbers_of(later) if later.dtype.names else later
        if numbers.dtype.kind in "fc" and np.count_nonzero(np.isfinite(numbers)) < numbers.size:
            worst = np.isfinite(numbers_of(later)).all(axis=1).argmin()
            raise InputError(
                f"step returns NaN or infinity, as in the state {state_text(later[worst])}. Keep "
                "it finite from every live state, as by a shorter dt, or absorb it sooner."
            )
        return later if later.dtype == states.dtype else _converted(later, states.dtype)

    def exits_at(self, states: np.ndarray) -> np.ndarray | None:
        """The first that holds at each state, or None if all are alive."""
        found = None
        for number, test in reversed(list(enumerate(self.exits.values()))):
            if np.count_nonzero(holds := test.truths(states)):
                found = np.where(holds, number, ALIVE if found is None else found)
        return found

    def advance(self, states: np.ndarray, duration: float, stream: np.random.Generator) -> Segments:
        count, steps = len(states), round(duration / self.time_step)
        lives, exits, risks = np.full(count, steps), np.full(count, ALIVE), np.zeros(count)
        ends, live, states = states.copy(), np.arange(count), states.copy()
        with _ONE_AT_A_TIME:
            for step in range(steps):
                states = self.stepped(states, stream)
                if (found := self.exits_at(states)) is not None:
                    risks[live[found != ALIVE]] += 1
                    states, live = _without(found, states, live, exits, lives, step + 1)
                if self.killing and len(live):
                    chances = -np.expm1(-self.time_step * self.killing.rates(states))
                    risks[live] += chances
                    if (dies := stream.random(len(live)) < chances).any():
                        found = np.where(dies, len(self.exits), ALIVE)
                        states, live = _without(found, states, live, exits, lives, step + 1)
                if not len(live):
                    break
            ends[live if len(live) < count else ...] = states
            self.steps_taken += (events := int(lives.sum()))
        return Segments(ends, lives * self.time_step, exits, events, risks)


def _without(
    found: np.ndarray,
    states: np.ndarray,
    live: np.ndarray,
    exits: np.ndarray,
    lives: np.ndarray,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Note the `exits` and the `lives` of those that have `found` one, and keep the rest."""
    are_left = found == ALIVE
    exits[gone := live[~are_left]], lives[gone] = found[~are_left], steps
    return states.compress(are_left, axis=0), live[are_left]


def _converted(later: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """To the dtype of `initial`, if that loses no more than a float's last digits."""
    if later.dtype.kind == dtype.kind or {later.dtype.kind, dtype.kind} <= set("biuf"):
        with np.errstate(all="ignore"):
            kept = later.astype(dtype)
        if dtype.kind in "fc" or np.array_equal(kept, later):
            return kept
    raise InputError(
        f"step returns {later.dtype.name}, which the {dtype.name} of initial cannot hold. Give "
        f"initial that dtype, as in np.array(..., dtype={str(later.dtype)!r})."
    )
