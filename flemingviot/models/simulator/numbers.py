"""The numbers of a state of any dtype."""

import numpy as np

_NAMED = 8


def numbers_of(states: np.ndarray) -> np.ndarray:
    """As (state, number). A complex number is two, and text is its characters' codes."""
    count, kind = len(states), states.dtype.kind
    if states.dtype.names:
        return np.hstack([numbers_of(states[name]) for name in states.dtype.names])
    flat = np.ascontiguousarray(states).reshape(count, np.prod(states.shape[1:], dtype=int))
    codes = {"U": np.uint32, "S": np.uint8, "V": np.uint8, "m": np.int64, "M": np.int64, "b": np.uint8}
    return flat.view(flat.real.dtype if kind == "c" else codes.get(kind, flat.dtype))


def own_observables(initial: np.ndarray) -> list[str]:
    """A small state's numbers have histograms under these names, if the user gives no others."""
    width = numbers_of(initial[None]).shape[1]
    return ["x"] if width == 1 else [f"x{k}" for k in range(width * (width <= _NAMED))]
