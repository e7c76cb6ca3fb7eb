"""A program is put on the cluster once, and each worker process opens it once."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import ray
from threadpoolctl import ThreadpoolController

from cluster.on_ray.parcels import Parcel
from cluster.program import Program


class Shipped(NamedTuple):
    """Inside a tuple, the reference reaches a worker as it is, and is not fetched for each call."""

    reference: Any

    @classmethod
    def of(cls, program: Parcel) -> "Shipped":
        return cls(ray.put(program))

    @contextmanager
    def opened(self) -> Iterator[Program]:
        """The program, with BLAS held to one thread as it is on `Threads`."""
        place = _place_for(self.reference.hex())
        if not place:
            place.extend([ray.get(self.reference).open(), ThreadpoolController()])
        program, libraries = place
        with libraries.limit(limits=1):
            yield program


@functools.lru_cache(maxsize=2)
def _place_for(name: str) -> list[Any]:
    # Keyed by name: a reference kept here would pin the object after its run has ended.
    return []
