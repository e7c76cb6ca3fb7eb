"""What the sampler asks of an energy landscape.

A landscape is a named tuple of plain arrays with a method for each function below, which Numba
compiles into the sampler. A walker is an integer: its state, or where that is. The proposals alone
keep some measure m, so that the rung at inverse temperature β samples m · exp(−βU).
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba.extending import overload

from cluster.compiling import NO_ALLOCATION

Landscape = Any
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _by_method(declared: _Function) -> _Function:
    """In compiled code, this function is the landscape's method of the same name."""

    @functools.wraps(declared)  # Numba reads the signature.
    def choose(landscape: Any, *arguments: Any) -> Callable[..., Any]:
        return getattr(landscape.instance_class, declared.__name__)

    overload(declared, jit_options=NO_ALLOCATION | {"forceinline": True}, strict=False)(choose)
    return declared


@_by_method
def energy(self: Landscape, walker: int) -> float:
    """U at the walker's state."""
    raise NotImplementedError


@_by_method
def propose(self: Landscape, walker: int, bits: np.uint64) -> tuple[int, np.uint64]:
    """A candidate, whose energy is infinite if it is no state; and the bits left over."""
    raise NotImplementedError


@_by_method
def settle(self: Landscape, walker: int, candidate: int, accepted: bool) -> int:
    """The walker after the test of its candidate."""
    raise NotImplementedError


@_by_method
def observe(self: Landscape, walker: int, weight: float) -> None:
    """Count the walker's state as a draw of this weight."""
    raise NotImplementedError
