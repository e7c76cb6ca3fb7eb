"""Values in transit. Ray would hand over read-only arrays, for which Numba compiles afresh."""

import pickle
from typing import Any, NamedTuple

import numpy as np

_SMALL_BYTES = 1 << 16


class Parcel(NamedTuple):
    """A pickle whose large arrays lie beside it, where Ray moves them without a further copy."""

    head: bytes
    arrays: list[np.ndarray]

    def open(self) -> Any:
        """A copy of the value, which may be changed in place."""
        return pickle.loads(self.head, buffers=[array.copy().data for array in self.arrays])


def pack(value: Any) -> Parcel:
    arrays = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _SMALL_BYTES:
            return True
        arrays.append(np.frombuffer(buffer.raw(), np.uint8))
        return False

    return Parcel(pickle.dumps(value, protocol=5, buffer_callback=stays_inside), arrays)
