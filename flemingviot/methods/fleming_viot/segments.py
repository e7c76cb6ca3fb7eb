"""Single particles of any model: segments by its `Propagator`, and rebirth between them.

From φ a life is exponential, or geometric in time steps. So exits over time alive give the decay
rate without bias, however long the segments are.
"""

import copy
import math
from functools import partial
from typing import Self

import numpy as np

from flemingviot.methods.fleming_viot.population import (
    RESAMPLINGS,
    Covered,
    OtherShards,
    Population,
)
from flemingviot.methods.fleming_viot.roles import Singles
from flemingviot.methods.fleming_viot.sampled import Moves, SampledSystem, Scale
from flemingviot.methods.particles.rebirth import Rebirth, from_survivors, reborn
from flemingviot.methods.particles.system import ROUND_ATTEMPTS
from flemingviot.models.model import Model
from flemingviot.models.propagator import FINER, staggered
from flemingviot.runs.estimators import KILLING, MASS
from flemingviot.runs.prepared import Prepared

_SURVEY_ROWS, _SURVEY_SEGMENTS = 64, 64
# Longer segments spare calls, but survivors are then fewer, and snapshots too.
_MOST_STEPS, _FEWEST_LOST, _MOST_LOST = 32, 0.15, 0.4
_SEGMENTS_IN_A_BATCH = 2
# Python's share of a segment, in steps of a table.
_CALL_COST = 10_000


def survey_by_segments(model: Model, stream: np.random.Generator) -> tuple[Scale, np.ndarray]:
    """With the states that a short run visits."""
    propagator, steps, visited = model.propagator(), 1, []
    states = model.dispersed(_SURVEY_ROWS // 4, stream)
    rate, exits = model.step_rate(states), 0
    most = int(np.clip(ROUND_ATTEMPTS / 2 / (model.batch * model.step_cost), 1, _MOST_STEPS))
    for _ in range(_SURVEY_SEGMENTS):
        segments = staggered(propagator, states, steps / rate, stream)
        visited.append(states := reborn(states, segments, from_survivors, stream))
        lost, exits = 1 - segments.alive.mean(), exits + int(np.sum(~segments.alive))
        steps = 2 * steps if lost < _FEWEST_LOST else steps // 2 if lost > _MOST_LOST else steps
        steps = min(max(steps, 1), most)
    seen = np.concatenate(visited[len(visited) // 4 :])
    return Scale.at(model, seen, segment_steps=steps, exits=exits), seen


class SegmentSystem(SampledSystem):
    _substeps = 1

    def __init__(self, prepared: Prepared, rebirth: Rebirth = from_survivors) -> None:
        super().__init__(prepared, Singles())
        self._rebirth, self._duration = rebirth, self.scale.segment_steps / self.scale.rate_bound
        self.shortest_batch = _SEGMENTS_IN_A_BATCH * self._duration
        # Where exits keep segments short, few particles already meet plenty of them.
        self.first_rows = min(self.model.batch, max(512, 64 * self.scale.segment_steps))
        self.attempt_rate = self._work(self.first_rows) / (self.first_rows * self._duration)

    def refined(self, fineness: int) -> Self:
        system = copy.copy(self)
        system.model, system._substeps = self.model.refined(fineness), FINER ** max(fineness, 0)
        return system

    def _work(self, rows: int) -> int:
        """Of one segment."""
        steps = self.scale.segment_steps * self._substeps + self.scale.overhead
        return int(rows * steps * self.scale.step_cost) + _CALL_COST

    def unseen_rate(self, tally: np.ndarray) -> float:
        """In a particle-time M, an exit of rate 1.5 / M is missed one time in four or five.

        Killing too soft to end a particle within a hundred steps would be seen so much sooner.
        """
        softness = min(100 * self.model.unseen_killing / self.scale.rate_bound, 1.0)
        return 1.5 * softness * self.model.can_be_killed / tally[MASS]

    def move(self, population: Population, span: float, stream: np.random.Generator) -> Moves:
        (particles, tally, others), propagator = population, self.model.propagator()
        count = math.ceil(span / self._duration * (1 - 1e-9))
        work = self._work(len(particles))
        # The clock is the span's, though a segment is rounded to whole time steps.
        time, step = span / count, propagator.time_step
        duration = max(round(time / step), 1) * step if step else time
        for _ in range(min(count, 1 + ROUND_ATTEMPTS // 2 // work)):
            segments = staggered(propagator, particles, duration, stream)
            particles[:] = reborn(particles, segments, partial(self._donors, others), stream)
            tally[KILLING] += segments.kills.sum()
            shares = np.full((len(particles), 1), segments.times.sum() / (len(particles) * time))
            yield Covered(time, segments.events, work), particles[:, None], shares

    def _donors(
        self, others: OtherShards, survivors: np.ndarray, count: int, stream: np.random.Generator
    ) -> np.ndarray:
        """A shard takes its share of them from the pool."""
        others.counts[RESAMPLINGS] += count
        donors = self._rebirth(survivors, count, stream)
        if remote := stream.binomial(count, others.share):
            pool = others.pool.reshape(-1, *survivors.shape[1:])
            donors[:remote] = self._rebirth(pool, remote, stream)
            stream.shuffle(donors)
        return donors
