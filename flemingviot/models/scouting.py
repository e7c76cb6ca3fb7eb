"""Looking for wells that a truncation has missed: paths from far away must come back to it."""

from collections.abc import Iterator

import numpy as np

from cluster.compiling import tight_kernel
from cluster.streams import Stream, kernel_stream
from flemingviot.models.space import Space
from flemingviot.models.wandering import wandered
from flemingviot.particles.interface import KILLED, Process

FARTHEST = 1 << 17
"""The most jumps that part a scout's start from home."""

_STRIDE, _MARKS = 8, 256
# A path that heads for home is followed for longer, as it may yet stop in a well on the way.
_PATIENCE, _HOMEWARD, _LONGEST = 1 << 17, 1 << 19, 1 << 23


@tight_kernel
def _roam(
    process: Process, row: np.ndarray, trail: np.ndarray, strides: int, stream: Stream
) -> tuple[int, float]:
    """Mark the trail every so many strides. One that ends in a kill is taken again.

    Returns the kills, and the time, which is NaN at a fault of the model.
    """
    kills, time = 0, 0.0
    for mark in range(len(trail)):
        for _ in range(strides):
            walker, outcome = process.enter(row), 0
            for _ in range(_STRIDE):
                pace = process.pace(walker)
                if not 0 < pace < np.inf:
                    return kills, np.nan
                time += 1 / pace
                walker, outcome, stream = process.step(walker, stream)
                if outcome == KILLED:
                    kills += 1
                    break
            if outcome != KILLED:
                process.leave(walker, row)
        process.copy_row(row, trail[mark])
    return kills, time


class Scouts:
    """Paths of the process. Their stream is fixed, so that `exact` needs no seed."""

    def __init__(self, space: Space, home: np.ndarray) -> None:
        self.space, self.home = space, home
        self.stream = np.random.default_rng(0)
        self.known: set[bytes] = set()

    def learn(self, rows: np.ndarray) -> None:
        """A path that comes to one of these states has nothing new to show."""
        self.known.update(map(bytes, rows))

    def starts(self) -> Iterator[np.ndarray]:
        """States at every scale of distance from home, the nearest first."""
        groups = [self.home[None], self.space.starts(32, 1, self.stream)]
        for reach in FARTHEST >> np.array([12, 9, 6, 3, 0]):
            groups.append(wandered(self.space, self.home, int(reach), 48, 1, self.stream))
        for group in groups:
            yield from np.unique(group, axis=0)

    def leg(self, row: np.ndarray, steps: int) -> tuple[np.ndarray, int, float]:
        """The trail of so many steps from this row, its kills and its time."""
        trail = np.tile(row.astype(np.int32), (_MARKS, 1))
        strides, stream = steps // (_STRIDE * _MARKS), kernel_stream(self.stream)
        kills, time = self.space.call(_roam, trail[0].copy(), trail, strides, stream)
        return trail, kills, time

    def heading(self, trail: np.ndarray) -> int:
        """1 if a trail leads steadily away from home, −1 if towards it, and otherwise 0."""
        distances = np.abs(trail - self.home.astype(float)).sum(axis=1).reshape(8, -1).mean(axis=1)
        signs = np.sign(np.diff(distances))
        return int(signs[0]) if (signs == signs[0]).all() else 0

    def settle(self) -> np.ndarray:
        """A trail from home that has stopped drifting, unless it never does."""
        trail, steps = self.home[None], _STRIDE * _MARKS
        while steps <= _LONGEST:
            trail, steps = self.leg(trail[-1], steps)[0], 4 * steps
            if steps > _PATIENCE and not self.heading(trail):
                break
        return trail

    def stray(self, start: np.ndarray, decay_rate: float) -> np.ndarray | None:
        """The trail of a path that does not come back, and outlives the `decay_rate`."""
        trail, steps = start[None], _STRIDE * _MARKS
        while self.known.isdisjoint(map(bytes, trail)):
            if steps > _LONGEST:
                return trail
            trail, kills, time = self.leg(trail[-1], steps)
            doomed = not kills < 20 + 4 * decay_rate * time
            if doomed or (steps >= _HOMEWARD and self.heading(trail) < 0):
                break
            steps *= 4
        return None
