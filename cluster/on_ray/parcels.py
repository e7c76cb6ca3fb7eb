"""Values in transit. Ray would hand over read-only arrays, for which Numba compiles afresh."""

import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import cloudpickle

from cluster.errors import InputError
from cluster.program import Program

_SMALL_BYTES = 1 << 16


class Parcel(NamedTuple):
    """A pickle whose large arrays lie beside it, where Ray moves them without a further copy."""

    head: bytes
    arrays: list[np.ndarray]

    def open(self) -> Any:
        """A copy of the value, which may be changed in place."""
        return pickle.loads(self.head, buffers=[array.copy().data for array in self.arrays])


def pack(value: Any, dumps: Callable[..., bytes] = pickle.dumps) -> Parcel:
    arrays = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _SMALL_BYTES:
            return True
        arrays.append(np.frombuffer(buffer.raw(), np.uint8))
        return False

    return Parcel(dumps(value, protocol=5, buffer_callback=stays_inside), arrays)


class Consignment(NamedTuple):
    """A program that is packed for workers, and what must be known of it before it is opened."""

    parcel: Parcel
    has_shards: bool

    @classmethod
    def of(cls, program: Program) -> "Consignment":
        try:
            # Unlike pickle, this can send a user's lambda, or a function of a notebook.
            return cls(pack(program, cloudpickle.dumps), program.exchange is not None)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"--ray: a function of this run cannot be sent to workers ({error}). Let it refer "
                "to no open file, lock or connection, or run on threads."
            ) from error
