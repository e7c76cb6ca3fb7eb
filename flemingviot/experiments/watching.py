"""One particle system that is stopped now and then, and looked at.

`fv.qsd` reports time averages from starts of its own. Bounds on the particles' law at one moment,
and counts of hops, need the particles themselves, so this drives the same rounds by hand.
"""

import numpy as np

from flemingviot.matrices.chain import KilledChain
from flemingviot.particles.listed import ListedSystem
from flemingviot.particles.methods import InfiniteSwap
from flemingviot.particles.rounds import Order, Tally
from flemingviot.particles.shards import Inbox, Pace, Shard, exchange, shard_orders, shard_sizes
from flemingviot.quasistationary.problem import Given, Problem
from flemingviot.quasistationary.systems import particle_system

_COUNTED_AT_ONCE = 1 << 20
# What Python adds to a round, as so many attempts.
ROUND_COST, SHARD_COST = 25_000, 40_000


def listed_system(chain: KilledChain, method: str, swap_rate: float | None = None) -> ListedSystem:
    return particle_system(Problem(Given(chain)), method, swap_rate)


def draw_rows(laws: list[np.ndarray], count: int, stream: np.random.Generator) -> np.ndarray:
    """Rows whose members are independent, each with its own law."""
    states = np.arange(len(laws[0]), dtype=np.int32)
    members = [np.repeat(states, stream.multinomial(count, law / law.sum())) for law in laws]
    for member in members[1:]:
        stream.shuffle(member)
    return members[0][:, None] if len(laws) == 1 else np.column_stack(members)


class Watched:
    """So many `rows` in `shards`, whose members start from the `laws`."""

    def __init__(
        self,
        system: ListedSystem,
        laws: list[np.ndarray],
        rows: int,
        stream: np.random.Generator,
        shards: int = 1,
    ) -> None:
        self._system, self._rows, self._stream, self._states = system, rows, stream, len(laws[0])
        self._parts = [draw_rows(laws, size, stream) for size in shard_sizes(rows, shards)]
        self._inboxes: list[Inbox | None] = [None] * len(self._parts)
        self._pace = Pace(system.model.level_rate, system.model.level_rate)

    def run(self, span: float) -> None:
        left = span
        while left > 1e-9 * span:
            order = Order((), 0, self._rows, left)
            if len(self._parts) == 1:
                tally = self._system.advance(self._parts[0], order, self._stream)[1].by_system[()]
            else:
                tally = self._round_of_shards(order)
            left -= tally.time

    def _round_of_shards(self, whole: Order) -> Tally:
        orders, advance = (
            shard_orders(whole, len(self._parts), self._pace),
            Shard(self._system).advance,
        )
        steps = [
            advance(part, order, self._stream, inbox)
            for part, order, inbox in zip(self._parts, orders, self._inboxes, strict=True)
        ]
        self._inboxes = [*exchange([outbox for _, _, outbox in steps], self._stream)]
        tallies = [step[1].by_system[()] for step in steps]
        work = np.sum([(tally.attempts, tally.resamplings) for tally in tallies], axis=0) + 1
        self._pace = Pace(*work / (self._rows * tallies[0].time))
        return tallies[0]

    def forward_members(self) -> list[np.ndarray]:
        """Of each shard. Under infinite swapping they are drawn with their chances ν."""
        if not isinstance(self._system.method, InfiniteSwap):
            return [part[:, 0] for part in self._parts]
        logs = self._system.model.log_law
        return [
            np.where(self._stream.logistic(size=len(x)) < logs[x] - logs[y], x, y)
            for x, y in (part.T for part in self._parts)
        ]

    def law(self) -> np.ndarray:
        """The forward members' empirical law, now."""
        counts = np.zeros(self._states)
        for members in self.forward_members():
            for first in range(0, len(members), _COUNTED_AT_ONCE):
                counts += np.bincount(members[first:][:_COUNTED_AT_ONCE], minlength=self._states)
        return counts / self._rows

    def looks(self, tests: np.ndarray, count: int, spacing: float) -> np.ndarray:
        """(look, function): the means of the `tests`, each after `spacing` more time."""
        means = np.empty((count, len(tests)))
        for mean in means:
            self.run(spacing)
            mean[:] = tests @ self.law()
        return means
