"""`swap` and `ins` where states are not listed: the rounds, and what reads their tallies.

φ is the average of the members, each weighted by its chance ν of being the forward one.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cluster.errors import require
from flemingviot.models.measures import Measures
from flemingviot.models.pairs import members
from flemingviot.models.pairs.balance import audit
from flemingviot.models.pairs.couples import (
    LAW_WORDS,
    Couples,
    Tempering,
    event_cost,
    forward_shares,
    unpacked,
)
from flemingviot.models.pairs.heat import choose_tempering, first_pairs
from flemingviot.models.unlisted import KILLING, MASS, SNAPSHOT_WORDS, Scale, UnlistedModel
from flemingviot.particles.interface import Method
from flemingviot.particles.rounds import ROUND_ATTEMPTS, Covered, Flock, Order, System, Tally

OVERLAP = -1
"""After the tally of single particles comes the integral of ν (1 − ν)."""

_LEAST_OVERLAP = 0.005
_COSTLIEST_EVENT = 100_000


class PairedModel(UnlistedModel):
    members = 2
    alternative = "use --method plain or stratified"

    def __init__(self, measures: Measures, scale: Scale) -> None:
        super().__init__(measures, scale)
        self.tally_size += 1
        self.first_rows = max(16, self.first_rows // 4)
        self.level_rate *= event_cost(self.space)
        self.row_bytes = 2 * self.row_bytes + 32 * (self.space.channels + 3)
        # Each round first works out the rates of every member, which is an event's work.
        self.shortest_batch = 4 / scale.pace

    def estimates(self, tally: np.ndarray) -> np.ndarray:
        return super().estimates(tally[:OVERLAP])

    def summarise(self, tally: np.ndarray) -> np.ndarray:
        return super().summarise(tally[:OVERLAP])

    def is_populous(self, tally: np.ndarray, rows: int) -> bool:
        """Whether roles change hands. If few pairs ever do, those few sway the estimate."""
        overlap = tally[OVERLAP] / tally[MASS]
        return bool(overlap >= _LEAST_OVERLAP or overlap * rows >= 1)


@dataclass(frozen=True)
class PairedSystem(System):
    """Pairs, on the scheduler of rate classes."""

    model: PairedModel
    method: Method

    @property
    def member_shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (self.model.space.width + LAW_WORDS,)

    @cached_property
    def tempering(self) -> Tempering:
        """It follows from the model alone. Showing a store, which runs nothing, never asks."""
        return choose_tempering(self.model.space, self.method)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"tempering": self.tempering}

    def start(self, order: Order, stream: np.random.Generator) -> np.ndarray:
        return first_pairs(self.model.space, order.rows, order.replica, stream)

    def new_tally(self) -> np.ndarray:
        return np.zeros(self.model.tally_size)

    def simulate(self, flock: Flock, span: float, stream: np.random.Generator) -> Covered:
        space, rows = self.model.space, len(flock.particles)
        couples = Couples(space, self.method, self.tempering, flock)
        stride, parts, snapshots, weights = (
            math.ceil(flock.particles.size / SNAPSHOT_WORDS),
            [],
            [],
            [],
        )
        for part in couples.run(span, ROUND_ATTEMPTS // 2, stream):
            parts.append(part)
            some = slice(stream.integers(min(stride, rows)), None, stride)
            shares = forward_shares(couples.log_laws, self.tempering.heat).reshape(rows, 2)[some]
            snapshots.append(
                couples.states.reshape(rows, 2, -1)[some].reshape(shares.size, -1).copy()
            )
            weights.append(shares.ravel() * (part.time * rows / len(shares)))
        audit(space, couples.states, couples.log_laws)
        couples.put_back()
        seen = self.model.snapshot(*map(np.concatenate, (snapshots, weights)))
        flock.occupation[:OVERLAP] += seen
        flock.occupation[[KILLING, OVERLAP]] += couples.tally[[members.KILLS, members.OVERLAP]] * [
            1,
            0.5,
        ]
        return Covered(*map(sum, zip(*parts, strict=True)))

    def tally(self, flock: Flock, covered: Covered, stream: np.random.Generator) -> Tally:
        states, log_laws = unpacked(flock.particles, self.model.space.width)
        second = (
            stream.random(len(flock.particles))
            < forward_shares(log_laws, self.tempering.heat)[1::2]
        )
        forward = states[2 * np.arange(len(second)) + second]
        samples = self.model.samples(forward, None, stream)
        return super().tally(flock, covered, stream)._replace(samples=samples)


def paired_system(measures: Measures, scale: Scale, method: Method) -> PairedSystem:
    require(
        event_cost(measures.space) <= _COSTLIEST_EVENT,
        f"swap and ins try all of this model's {measures.space.channels:,} moves after each "
        "event, which would take too long. Use --method plain or stratified.",
    )
    return PairedSystem(PairedModel(measures, scale), method)
