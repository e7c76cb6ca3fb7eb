"""A live run's store: its input, its checkpoints and at last its result.

The input and each checkpoint are one chunked array of bytes under `resume/`. It holds `archive`
parts end to end, each after its length. A checkpoint's first part is the job's; a part for each
unit follows, so no more than one unit is in memory at a time.
"""

import contextlib
import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cluster import archive
from cluster.claims import Lease, claim
from cluster.program import Held, Unit
from cluster.store import PRIVATE, Store, Variable

_INPUT = "input"
_CHUNK_BYTES, _LENGTH_BYTES = 1 << 22, 8
# Checkpoints come no closer than this, and take at most a hundredth of the time.
_SHORTEST_INTERVAL, _INTERVALS_PER_SAVE = 5.0, 100


class Journal:
    """Reads a store's input and checkpoint. One made by `create` or `reopen` may also write.

    `records` are the classes that those may hold.
    """

    def __init__(self, store: Store, attributes: dict[str, Any], records: Sequence[type]) -> None:
        self.store, self.attributes, self._records = store, attributes, records
        self.interval: float | None = None
        """Seconds between checkpoints, or None to follow their cost."""
        self.is_scratch = False
        """Whether the store serves only to recover from lost workers, and goes with the run."""
        self.save_seconds = 0.0
        self._saved_at = time.monotonic()
        self._lease = Lease(store)

    @classmethod
    @contextlib.contextmanager
    def create(
        cls,
        store: Store,
        overwrite: bool,
        attributes: dict[str, Any],
        given: Any,
        records: Sequence[type],
    ) -> Iterator["Journal"]:
        """A new store that holds the run's input, `given`."""
        journal = cls(store, attributes | {"arrays": [], "checkpoint": None}, records)
        with contextlib.ExitStack() as claims:
            with _replacing(store, overwrite) as new:
                claims.enter_context(claim(new))
                _write_parts(new, _INPUT, [given])
                new.commit(journal._running())
            with journal._released():
                yield journal

    @classmethod
    @contextlib.contextmanager
    def reopen(cls, store: Store, records: Sequence[type]) -> Iterator["Journal"]:
        """An existing store, to carry on."""
        with store.writing(), contextlib.ExitStack() as claims:
            claims.enter_context(claim(store))
            journal = cls(store, store.attributes(), records)
            if not store.is_local:
                store.commit(journal.attributes | {"lease": journal._lease.renewed(0)})
            held = claims.pop_all()
        with held, journal._released():
            yield journal

    @contextlib.contextmanager
    def _released(self) -> Iterator[None]:
        try:
            yield
        finally:
            if not self.store.is_local:
                with contextlib.suppress(OSError, ValueError):
                    self._lease.check()
                    self.store.commit(self.store.attributes() | {"lease": None})

    def _running(self) -> dict[str, Any]:
        return self.attributes | {"running": True, "lease": self._lease.renewed(self._interval)}

    @property
    def _interval(self) -> float:
        return self.interval or max(_SHORTEST_INTERVAL, _INTERVALS_PER_SAVE * self.save_seconds)

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._interval

    @property
    def number(self) -> int | None:
        """How many rounds the checkpoint holds, if there is one."""
        checkpoint = self.attributes["checkpoint"]
        return checkpoint and checkpoint["rounds"]

    def given(self) -> Any:
        """The run's input."""
        return next(self._parts(_INPUT))

    def load(self) -> tuple[Any, Iterator[tuple[Unit, Held]]]:
        """The checkpoint: the job's snapshot, and the units one at a time."""
        parts = self._parts(self.attributes["checkpoint"]["array"])
        return next(parts), ((unit, Held(*held)) for unit, held in parts)

    def save(self, number: int, snapshot: Any, held: Iterable[tuple[Unit, Held]]) -> None:
        """Write a checkpoint after `number` rounds, and only then let go of the last one."""
        started, last = time.monotonic(), self.attributes["checkpoint"]
        serial = last["serial"] + 1 if last else 0
        name = f"checkpoint-{serial}"
        units = ((unit, tuple(state)) for unit, state in held)
        with self._writing():
            try:
                _write_parts(self.store, name, itertools.chain([snapshot], units))
                checkpoint = {"checkpoint": {"array": name, "rounds": number, "serial": serial}}
                self.save_seconds = time.monotonic() - started
                self.store.commit(self._running() | checkpoint)
                self.attributes |= checkpoint
            finally:
                self._tidy()
        self._saved_at = time.monotonic()

    def _tidy(self) -> None:
        # By the store's own word, so that a commit which failed late cannot cost its checkpoint.
        checkpoint = self.store.attributes()["checkpoint"]
        for name in set(self.store.children(PRIVATE)) - {
            _INPUT,
            checkpoint and checkpoint["array"],
        }:
            self.store.remove(f"{PRIVATE}/{name}")

    def finish(self, attributes: Mapping[str, Any], variables: Mapping[str, Variable]) -> None:
        """Write the result into the root group."""
        with self._writing():
            self.store.commit(self._running())
            for name in {*self.attributes["arrays"], *variables}:
                self.store.remove(name)
            finished = self._running() | {"running": False} | dict(attributes)
            _write_result(self.store, finished, variables)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        advice = "Its last checkpoint is intact: free some space, then `flemingviot resume` it."
        with self.store.writing(advice):
            self._lease.check()
            yield

    def _parts(self, name: str) -> Iterator[Any]:
        with self.store.reading():
            array, place = self.store.open_array(f"{PRIVATE}/{name}"), 0
            pending = bytearray()

            def take(count: int) -> bytes:
                nonlocal place
                if count > len(pending):
                    more = -(-(count - len(pending)) // _CHUNK_BYTES) * _CHUNK_BYTES
                    pending.extend(array[place : place + more].data)
                    place += more
                taken = bytes(memoryview(pending)[:count])
                del pending[:count]
                return taken

            while pending or place < array.size:
                length = int.from_bytes(take(_LENGTH_BYTES), "little")
                if not length:  # Zarr reads a chunk that has just been removed as zeros.
                    raise ValueError(f"part of {name} is missing")
                yield archive.unpack(take(length), self._records)


def save_result(
    store: Store, overwrite: bool, attributes: Mapping[str, Any], variables: Mapping[str, Variable]
) -> None:
    """Write a store that holds a result alone."""
    with _replacing(store, overwrite) as new:
        _write_result(new, {**attributes, "running": False}, variables)


@contextlib.contextmanager
def _replacing(store: Store, overwrite: bool) -> Iterator[Store]:
    store.check_destination(overwrite)
    with store.writing(), contextlib.ExitStack() as stack:
        if store.exists():
            stack.enter_context(claim(store))
        with store.replacement() as new:
            yield new
            if store.is_local:
                store.check_destination(overwrite)  # Another run may have got there meanwhile.


def _write_result(
    store: Store, attributes: Mapping[str, Any], variables: Mapping[str, Variable]
) -> None:
    for name, variable in variables.items():
        store.write_variable(name, variable)
    for name in variables:
        store.flush(name)
    store.commit({**attributes, "arrays": list(variables)})


def _write_parts(store: Store, name: str, values: Iterable[Any]) -> None:
    from zarr.codecs import BloscCodec

    name = f"{PRIVATE}/{name}"
    array = store.create_array(
        name,
        (f"{name.partition('/')[2]}-byte",),
        shape=(0,),
        dtype=np.uint8,
        chunks=(_CHUNK_BYTES,),
        compressors=BloscCodec(cname="lz4", clevel=1, shuffle="shuffle", typesize=4),
    )
    pending = bytearray()
    for value in values:
        part = archive.pack(value)
        pending += len(part).to_bytes(_LENGTH_BYTES, "little")
        pending += part
        if whole := len(pending) // _CHUNK_BYTES * _CHUNK_BYTES:
            array.append(np.frombuffer(pending, np.uint8, whole))
            pending = pending[whole:]
    if pending:
        array.append(np.frombuffer(pending, np.uint8))
    store.flush(name)
