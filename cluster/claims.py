"""One writer at a time.

A local store has a file that is locked. That holds across the nodes of a network file system, and
the lock is lifted however the writer ends. Object stores have no locks, so there the writer holds
a lease, which lapses if it dies.
"""

import contextlib
import secrets
import time
from collections.abc import Iterator, Mapping
from typing import Any

from cluster.errors import InputError, require
from cluster.places import Unreachable
from cluster.store import PRIVATE, Store

_GRACE_SECONDS = 60.0
_LONGEST_INTERVAL = 86_400.0


class Claim:
    """The right to write a store. A lease outlasts the `interval` between commits, in seconds."""

    def __init__(self, store: Store, interval: float = 0.0) -> None:
        self.store, self._token = store, secrets.token_hex(8)
        self._seconds = min(interval, _LONGEST_INTERVAL) + _GRACE_SECONDS
        self._renew_at = time.time() + _GRACE_SECONDS / 2

    def check(self) -> dict[str, Any]:
        """The store's attributes. Refuses to go on if another writer has taken over."""
        found = self.store.own_attributes()
        if self.store.is_local:
            return found or {}
        if found is None:
            raise Unreachable("its attributes are missing")
        require(
            (found.get("lease") or {}).get("token") == self._token,
            f"{self.store.name} has been taken over by another run, so this one has stopped.",
        )
        return found

    def commit(self, attributes: Mapping[str, Any]) -> None:
        """Replace the root's attributes, and renew the lease."""
        if not self.store.is_local:
            self.check()
        self._commit(attributes)

    def _commit(self, attributes: Mapping[str, Any]) -> None:
        until = time.time() + self._seconds
        lease = None if self.store.is_local else {"token": self._token, "until": until}
        self.store.commit({**attributes, "lease": lease})
        self._renew_at = until - _GRACE_SECONDS / 2

    def keep(self) -> None:
        """Renew a lease that is about to lapse, as it would in a long round or a long write."""
        if not self.store.is_local and time.time() >= self._renew_at:
            self._renew_at = time.time() + _GRACE_SECONDS / 6
            with contextlib.suppress(Unreachable):
                self._commit(self.check())

    def held(self) -> contextlib.AbstractContextManager[None]:
        """Keep other writers from the store, or refuse if one is at work."""
        busy = f"{self.store.name} is being written by a run that is still going. "
        return self._locked(busy) if self.store.is_local else self._leased(busy)

    @contextlib.contextmanager
    def _locked(self, busy: str) -> Iterator[None]:
        import filelock

        path = self.store.path(f"{PRIVATE}/lock")
        path.parent.mkdir(exist_ok=True)
        try:
            lock = filelock.FileLock(path).acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(f"{busy}Wait for it or stop it; `show` can read it now.") from None
        with lock:
            yield

    @contextlib.contextmanager
    def _leased(self, busy: str) -> Iterator[None]:
        found = self.store.own_attributes()
        if found is None and self.store.exists():
            raise Unreachable("its attributes are missing")
        left = ((found or {}).get("lease") or {}).get("until", 0) - time.time()
        require(left <= 0, f"{busy}Stop that run; if it has died, try again in {left:.0f} s.")
        self._commit(found or {})
        try:
            yield
        finally:
            with contextlib.suppress(OSError, InputError):
                self.store.commit(self.check() | {"lease": None})
