"""One writer at a time.

A local store's folder is locked, and the system lifts that lock however the writer ends. Object
stores have no locks, so there each commit renews a lease, which lapses if the writer dies.
"""

import contextlib
import fcntl
import os
import secrets
import time
from collections.abc import Iterator
from typing import Any

from cluster.errors import InputError, require
from cluster.store import Store

_SHORTEST_LEASE_SECONDS = 60.0


@contextlib.contextmanager
def claim(store: Store) -> Iterator[None]:
    """Keep other writers from an existing store, or refuse if one is at work."""
    busy = f"{store.name} is being written by a run that is still going. "
    if not store.is_local:
        lease = (store.own_attributes() or {}).get("lease")
        left = lease["until"] - time.time() if lease else 0
        require(left <= 0, f"{busy}Stop that run; if it has died, try again in {left:.0f} s.")
        yield
        return
    descriptor = os.open(store.path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{busy}Wait for it or stop it; `show` can read it now.") from None
        yield
    finally:
        os.close(descriptor)


class Lease:
    """A writer's hold on a store that cannot be locked."""

    def __init__(self, store: Store) -> None:
        self._store, self._token, self._taken = store, secrets.token_hex(8), False

    def renewed(self, interval: float) -> dict[str, Any] | None:
        """What to commit under `lease`, by a writer that commits every `interval` seconds."""
        if self._store.is_local:
            return None
        self._taken = True
        return {"token": self._token, "until": time.time() + _SHORTEST_LEASE_SECONDS + 3 * interval}

    def check(self) -> None:
        """Refuse to go on writing if another writer has taken over."""
        if self._taken:
            holder = self._store.attributes().get("lease") or {}
            require(
                holder.get("token") == self._token,
                f"{self._store.name} has been taken over by another run, so this one has stopped.",
            )
