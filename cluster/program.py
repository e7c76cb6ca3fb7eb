"""What workers run, and how they must run it for the numbers not to depend on who they are."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from cluster.streams import generator

Unit = tuple[int, ...]
"""Names a replica, a chain or a shard. A shard's last number tells it from its system's others."""

Plan = Mapping[Unit, Any]
"""An order for each unit. A unit that is left out is dropped; one whose order is None waits."""


class Held(NamedTuple):
    """All that a unit carries between rounds. Both are None before its first."""

    state: Any = None
    inbox: Any = None


class Step(NamedTuple):
    """What one round makes of one unit. Only shards have an outbox."""

    state: Any
    statistics: Any
    outbox: Any = None


@dataclass(frozen=True)
class Program:
    """A run's pure functions, and its seed. It can be pickled."""

    advance: Callable[..., tuple[Any, ...]]
    """(state, order, stream) -> (state, statistics), which may change the state in place.

    With `exchange`: (state, order, stream, inbox) -> (state, statistics, outbox).
    """
    seed: int
    exchange: Callable[[list[Any], np.random.Generator], list[Any]] | None = None
    """For shards: (the outboxes of one system's shards, stream) -> their next inboxes."""
    holds_gil: bool = False

    def step(self, unit: Unit, held: Held, order: Any, number: int) -> Step:
        """Advance one unit through the round of this `number`."""
        mail = () if self.exchange is None else (held.inbox,)
        return Step(*self.advance(held.state, order, generator(self.seed, *unit, number), *mail))

    def deliver(self, outboxes: Mapping[Unit, Any], number: int) -> dict[Unit, Any]:
        """The next inboxes of the shards that ran in this round."""
        inboxes: dict[Unit, Any] = {}
        if self.exchange is not None:
            for system, members in groupby(sorted(outboxes), key=lambda unit: unit[:-1]):
                shards, stream = list(members), generator(self.seed, *system, number)
                sent = [outboxes[shard] for shard in shards]
                inboxes.update(zip(shards, self.exchange(sent, stream), strict=True))
        return inboxes


class Mergeable(Protocol):
    """Statistics that combine: `a.merge(b)` describes the work of both, `a`'s first."""

    def merge(self, other: Self) -> Self: ...


class Keyed(dict[Any, Any]):
    """Statistics by key. Those that share a key are merged in their turn."""

    def merge(self, other: "Keyed") -> "Keyed":
        shared = {key: self[key].merge(other[key]) for key in self.keys() & other.keys()}
        return Keyed(self | other | shared)


def merge_tree[Statistics: Mergeable](parts: Sequence[Statistics]) -> Statistics:
    """Merge neighbours pairwise, in a shape that depends on their number alone."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return merge_tree(parts[:half]).merge(merge_tree(parts[half:]))


class WorkerLost(Exception):
    """A process or a node died, and took the state of some units with it."""


class Workers(Protocol):
    """Threads, Ray tasks or Ray actors, which hold the units between rounds."""

    def start(self, plan: Plan, number: int) -> None:
        """Begin a round, without waiting for it."""

    def finish(self, seconds: float) -> Any:
        """Wait this long for the round: `merge_tree` of its statistics in plan order, or None."""

    def held(self) -> Iterator[tuple[Unit, Held]]:
        """Between rounds: each unit that has run, fetched one at a time."""

    def restore(self, held: Iterable[tuple[Unit, Held]]) -> None:
        """Forget everything, replace any lost workers, and hold these units instead."""

    def close(self) -> None:
        """Let go of the workers at once, in the middle of a round if need be."""
