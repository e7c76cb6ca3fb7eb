"""The numbers of a state of any dtype."""

import math

import numpy as np

_NAMED = 8
_CODES = {"U": np.uint32, **dict.fromkeys("SVb", np.uint8), **dict.fromkeys("mM", np.int64)}


def numbers_of(states: np.ndarray) -> np.ndarray:
    """As (state, number). A complex number is two, and text is its characters' codes."""
    count, kind = len(states), states.dtype.kind
    if states.dtype.names:
        return np.hstack([numbers_of(states[name]) for name in states.dtype.names])
    flat = np.ascontiguousarray(states).reshape(count, math.prod(states.shape[1:]))
    return flat if kind in "fiu" else flat.view(_CODES.get(kind, flat.real.dtype))


def own_observables(initial: np.ndarray) -> list[str]:
    """A small state's numbers have histograms under these names, if the user gives no others."""
    width = numbers_of(initial[None]).shape[1]
    return ["x"] if width == 1 else [f"x{k}" for k in range(width * (width <= _NAMED))]
