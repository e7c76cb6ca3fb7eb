"""A first look at the user's functions: what is wrong with them, and how long they take."""

import contextlib
import math
import time
from typing import Any

import numpy as np

from cluster import kernel_cache
from cluster.errors import InputError, require
from cluster.streams import generator
from flemingviot.models.custom.functions import Copier, Uses
from flemingviot.models.simulator.numbers import numbers_of, own_observables
from flemingviot.models.simulator.stepper import OwnSteps

# So many copies are unlikely to be the length of another axis, which would hide a wrong shape.
_COPIES, _FIRST_STEPS, _MOST_STEPS, _MOST_SECONDS = 37, 64, 2000, 20.0
_MOST_ROWS, _BATCH_NUMBERS, _FEWEST_ROWS = 2048, 1 << 17, 16
# The unit of work, and the longest that one call of the step should take.
_UNIT_SECONDS, _CALL_SECONDS = 1e-8, 0.03
_CLASS_RATIO = 8


class _Digest(Copier):
    """Of whatever it can read. Anything else counts by its type."""

    def copy(self, value: Any, place: str, uses: Uses | None = None) -> Any:
        try:
            return super().copy(value, place, uses)
        except (InputError, ValueError, TypeError):
            self._note(type(value).__name__)
            return value


def batch_size(width: int, cost: float) -> int:
    rows = min(_BATCH_NUMBERS / width, _CALL_SECONDS / (cost * _UNIT_SECONDS))
    return int(np.clip(rows, _FEWEST_ROWS, _MOST_ROWS))


def _copies(stepper: OwnSteps, count: int) -> np.ndarray:
    return np.repeat(stepper.initial[None], count, axis=0)


def _parting(stepper: OwnSteps) -> tuple[np.ndarray, np.ndarray, int]:
    """Copies of one state, before and after the first step that parts them; and its number."""
    states, started = _copies(stepper, _COPIES), time.monotonic()
    for step in range(_MOST_STEPS):
        later = stepper.stepped(states.copy(), generator(0, step))
        if (later != later[:1]).any():
            return states, later, step
        if stepper.exits_at(later) is not None or time.monotonic() - started > _MOST_SECONDS:
            break
        # A rare jump may be all the noise that it has.
        many = batch_size(later[0].size, 1.0) if step > _FIRST_STEPS else _COPIES
        states = np.repeat(later[:1], max(many, _COPIES), axis=0)
    raise InputError(
        f"step gives all copies of a state the same path, for {step + 1:,} steps from initial, so "
        "they never diverge. Draw noise for each from rng, as in rng.standard_normal(x.shape)."
    )


def _feature_names(stepper: OwnSteps, states: np.ndarray) -> list[str]:
    names: list[str] = []
    for number, feature in enumerate(stepper.features, 1):
        name = getattr(feature.function, "__name__", "<")
        name = f"feature {number}" if "<" in name or name in names else name
        count = feature.table(states).shape[1]
        names += [name] if count == 1 else [f"{name}[{k}]" for k in range(count)]
    return names


def tried(stepper: OwnSteps) -> dict[str, Any]:
    """What a store keeps in place of the functions. The step is known by what it does."""
    require(
        np.isfinite(numbers_of(_copies(stepper, 1))).all(), "initial is not finite. Make it so."
    )
    for reader in stepper.readers:
        states = _copies(stepper, _COPIES)
        (reader.table if reader in stepper.features else reader.values)(states)
        require(
            (states == stepper.initial).all(),
            f"{reader.key} changes the states, which only step may do. Work on a copy.",
        )
    require(
        stepper.exits_at(_copies(stepper, _COPIES)) is None,
        "initial is absorbing. Start from a state at which the process is alive.",
    )
    before, after, step = _parting(stepper)
    again, other = (stepper.stepped(before.copy(), generator(k, step)) for k in (0, 1))
    require(
        (other != after).any(),
        "step draws the same noise at every call, so paths never diverge as they should. Use the "
        "rng that it is given, and seed no other.",
    )
    digest, repeats = _Digest(), np.array_equal(again, after)
    digest.copy((*(one.function for one in stepper.readers), *stepper.parameters.items()), "")
    return {
        "exits": [*stepper.exits, *["killed"] * bool(stepper.killing)],
        "observables": list(stepper.observables) or own_observables(stepper.initial),
        "features": _feature_names(stepper, _copies(stepper, _COPIES)),
        "digest": digest.digest,
        "parted": numbers_of(after)[:_COPIES].mean(axis=0, dtype=float) if repeats else None,
    }


def _seconds_for_each(stepper: OwnSteps, most: int) -> float:
    """In as large a batch as is quick, or takes little longer than a smaller one."""
    rows, before = _FEWEST_ROWS, _CALL_SECONDS * 10
    while True:
        times: list[float] = []
        while len(times) < 3 and sum(times) < 3 * _CALL_SECONDS:
            states, started = _copies(stepper, rows), time.perf_counter()
            stepper.exits_at(stepper.stepped(states, generator(0)))
            times.append(time.perf_counter() - started)
        if rows == most or min(times) > max(_CALL_SECONDS / 4, 2 * before):
            return min(times) / rows
        rows, before = min(12 * rows, most), min(times)


def pace(stepper: OwnSteps, keys: dict[str, Any]) -> float:
    """`Model.step_cost`. A run's sizes follow it, so the clock's noise must not.

    It is that of plain NumPy, times a power of 8, and stays as it was on this machine if it can.
    """
    width = numbers_of(_copies(stepper, 1)).shape[1]
    usual = 3.0 + width
    seconds = _seconds_for_each(stepper, batch_size(width, usual))
    slowness = math.log(max(seconds / (usual * _UNIT_SECONDS), 1), _CLASS_RATIO)
    name = _Digest()
    name.copy((keys["digest"], keys["parted"], stepper.initial), "")
    memo, power = kernel_cache.folders()[0] / "paces" / name.digest, int(slowness)
    with contextlib.suppress(OSError, ValueError):
        if abs(slowness - 0.5 - (earlier := int(memo.read_text()))) < 1.25:
            return usual * _CLASS_RATIO**earlier
    with contextlib.suppress(OSError):
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(str(power))
    return usual * _CLASS_RATIO**power
