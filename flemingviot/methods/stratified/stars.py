"""From weighted particles to bins: a star for each well, with two arms along each direction.

An arm is cut where the weight beyond has fallen by another factor, and a cell's rank is −log of
that weight: a state goes where it surprises most. Slow directions rank higher, or the flicker of
fast ones would scramble them.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from flemingviot.methods.stratified.barriers import FEWEST_SAMPLES, Sample, Trial, parting
from flemingviot.methods.stratified.bins import Star, StarLine
from flemingviot.methods.stratified.directions import Directions

MOST_WELLS = 48
# The weights beyond the first cuts of a star add up to this. They overlap, so some core is left.
_BEYOND = 3.0
# In log weight: the least fall that an arm is cut for, and the most that slowness adds to a rank.
_LEAST_FALL, _LARGEST_PRECEDENCE = 8.0, 4.0
_UNSEEN_RANK = 30.0
# An arm within this of the deepest that matters would creep on by noise alone.
_NEARLY = 2.0

Turn = tuple[int, int]
"""A direction, and +1 or −1."""


class Label(NamedTuple):
    """Of a bin."""

    path: tuple[Turn, ...]
    """To its well, by the side of each barrier."""
    arm: Turn | None = None
    level: int = 0


class _Arm(NamedTuple):
    values: np.ndarray
    """Those that were seen, times the arm's sign, in ascending order."""
    surprises: np.ndarray
    """−log of the share of the well's weight that is there or beyond."""
    known: int
    """So many have enough samples beyond them."""
    end: float
    """The furthest that matters."""

    @property
    def front(self) -> float:
        return self.values[self.known - 1]

    def _even(self, start: int, stop: int, rise: float) -> int:
        """The end of a cell whose halves weigh alike. A plateau beyond can hide a steep fall."""
        while start + 3 < stop < self.known:
            middle = np.searchsorted(
                self.values, (self.values[start] + self.values[stop]) / 2, "right"
            )
            inner, outer = -np.diff(
                np.exp(self.surprises[start] - self.surprises[[start, middle, stop]])
            )
            if middle >= stop or outer > inner * math.exp(-1.2 * rise):
                break
            stop = int(middle)
        return stop

    def cuts(self, first: float, rise: float, deepest: float, ahead: int) -> np.ndarray:
        """Rows of an edge and its rank, with some more `ahead` of what was seen."""
        values, surprises = self.values, self.surprises
        known = int(np.searchsorted(values[: self.known], self.end, "right"))
        if not (known := min(known, int(np.searchsorted(surprises, deepest)) + 1)):
            return np.empty((0, 2))
        at, cuts = max(int(np.searchsorted(surprises, first)), 1), []
        widest = (values[known - 1] - values[min(at, known) - 1]) * rise / _LEAST_FALL
        while at < known:
            cuts.append(((values[at - 1] + values[at]) / 2, surprises[at]))
            steep = np.searchsorted(surprises, surprises[at] + 0.85 * rise)
            stop = min(int(steep), int(np.searchsorted(values, values[at] + widest)))
            at = max(self._even(at, stop, rise), at + 1)
        if ahead and len(values) == 1:
            cuts.append((values[0] + 1e-9 * max(abs(values[0]), 1), _UNSEEN_RANK))
        elif ahead and surprises[known - 1] < deepest:
            near = values[max(known - 3, 0) : known + 1]
            edge, rank = cuts[-1] if cuts else ((near[0] + near[1]) / 2, surprises[0])
            spacing = np.diff(np.array(cuts)[-4:, 0]).mean() if len(cuts) > 1 else 0.0
            spacing = max(spacing, np.diff(near).min(), np.ptp(values) / 1000)
            count = min(ahead, math.ceil(min((deepest - rank) / rise, ahead)))
            cuts += [(edge + k * spacing, rank + k * rise) for k in range(1, count + 1)]
        return np.reshape(cuts, (-1, 2))


def _arms(sample: Sample, direction: int) -> Iterator[_Arm]:
    """Down, and up."""
    values = sample.after[:, direction]
    unit = 2.0 ** math.floor(math.log2(1e-10 * np.abs(values).max() + 1e-300))
    rounded = np.rint(values / unit) * unit
    seen, places, counts = np.unique(rounded, return_inverse=True, return_counts=True)
    masses = np.bincount(places, sample.weights)
    for sign, matters in zip((-1, 1), sample.matters[:, direction].T, strict=True):
        tails, beyond = (one[::-sign].cumsum()[::-1] for one in (masses, counts))
        end = np.max(sign * rounded[matters], initial=-np.inf)
        known = max(int(np.count_nonzero(beyond >= FEWEST_SAMPLES)), 1)
        yield _Arm(sign * seen[::sign], np.log(tails[0]) - np.log(tails), known, end)


class Basin:
    """A part of the states: either two such, or one star."""

    height: float
    edge: float
    direction: int
    """Of the barrier between its `sides`."""

    def __init__(self, sample: Sample, lightest: float) -> None:
        self.weight = float(sample.weights.sum())
        self.centre = sample.weights @ sample.after / self.weight
        self._deepest = math.log(self.weight) - math.log(lightest) if lightest else math.inf
        self.sides: list[Basin] = []
        self._arms: dict[Turn, _Arm] = {}

    @classmethod
    def of(cls, sample: Sample, lightest: float, trial: Trial, room: int = MOST_WELLS) -> "Basin":
        """Weights below the `lightest` are of no account. It has `room` for so many wells.

        They are parted breadth first, so that no side takes the room that another needs.
        """
        whole = cls(sample, lightest)
        waiting = deque([(whole, sample)])
        while waiting:
            basin, own = waiting.popleft()
            if room > 1 and (barrier := parting(own, lightest, trial)):
                basin.height, basin.edge, basin.direction = barrier
                parts, room = basin._parts(own), room - 1
                basin.sides = [cls(part, lightest) for part in parts]
                waiting += zip(basin.sides, parts, strict=True)
            else:
                basin._measure_arms(own)
        return whole

    def _parts(self, sample: Sample) -> list[Sample]:
        is_above = sample.after[:, self.direction] >= self.edge
        parts = [sample.part(~is_above), sample.part(is_above)]
        for part, way in zip(parts, (1, 0), strict=True):
            # The barrier may have moved, and left this side some bins of the other.
            part.matters[:, self.direction, way] |= part.matters.any(axis=(1, 2))
        return parts

    def _measure_arms(self, sample: Sample) -> None:
        for k in range(sample.after.shape[1]):
            alike = np.ptp(sample.after[:, k + 1 :] - sample.after[:, k, None], axis=0) == 0
            if np.ptp(sample.after[:, k]) and alike.any():
                sample.matters[:, k + 1 :] |= sample.matters[:, k, None] & alike[:, None]
                continue  # In this well, a later direction is the same.
            down, up = _arms(sample, k)
            self._arms |= {(k, -1): down, (k, 1): up}

    def stars(self, path: tuple[Turn, ...] = ()) -> Iterator[tuple[tuple[Turn, ...], "Basin"]]:
        """The wells that have no parts, each with its path."""
        if not self.sides:
            yield path, self
        for sign, side in zip((-1, 1), self.sides, strict=False):
            yield from side.stars((*path, (self.direction, sign)))

    def has_gaps(self) -> bool:
        """Whether nothing has yet been seen to pass between some two wells."""
        return bool(self.sides) and (self.height > 600 or any(one.has_gaps() for one in self.sides))

    def well_at(self, point: np.ndarray) -> "Basin":
        if not self.sides:
            return self
        return self.sides[int(point[self.direction] >= self.edge)].well_at(point)

    def _fronts(self, earlier: Sequence["Basin"]) -> Iterator[tuple[Turn, float, list[float]]]:
        """Of each arm that would matter further out: its length, and what it was in those passes.

        The order in which wells are parted varies, so they are known by their centres.
        """
        for _, well in self.stars():
            nearest = (one.well_at(well.centre) for one in earlier)
            same = [one for one in nearest if self.well_at(one.centre) is well]
            for turn, arm in well._arms.items():
                if arm.surprises[arm.known - 1] < well._deepest - _NEARLY:
                    centre = turn[1] * well.centre[turn[0]]
                    before = [one._arms[turn].front - centre for one in same if turn in one._arms]
                    yield turn, arm.front - centre, before

    def growing(self, earlier: Sequence["Basin"]) -> Iterator[Turn]:
        """The arms that would matter further out, and that reach further than any did before."""
        for turn, length, before in self._fronts(earlier):
            if length > max(before, default=-np.inf) + length / 50:
                yield turn

    def is_restless(self, last: "Basin", directions: int) -> bool:
        """Whether such an arm, along one of the first so many directions, has just moved far.

        A stray start, or a lucky pass, may have been further out. Only an end holds a front still.
        """
        fronts = (one for one in self._fronts([last]) if one[0][0] < directions)
        return any(abs(length - one) > length / 8 for _, length, before in fronts for one in before)

    def turns_from(self, home: np.ndarray, path: tuple[Turn, ...]) -> Iterator[Turn]:
        """Those of a path that lead away from this point."""
        if path:
            if (home[self.direction] >= self.edge) != (path[0][1] > 0):
                yield path[0]
            yield from self.sides[path[0][1] > 0].turns_from(home, path[1:])

    def laid_out(
        self, along: Directions, rise: float, ahead: int, path: tuple[Turn, ...] = ()
    ) -> Star:
        """With neighbours that differ by the `rise` in log weight. Its cells hold each `Label`."""
        matrix = along.matrix
        if self.sides:
            paths = [(*path, (self.direction, sign)) for sign in (-1, 1)]
            parts = zip(self.sides, paths, strict=True)
            stars = [side.laid_out(along, rise, ahead, own) for side, own in parts]
            return Star(
                [StarLine(matrix[self.direction], np.array([self.edge]), np.zeros(2), stars)]
            )
        used = {turn: arm for turn, arm in self._arms.items() if arm.end > -np.inf}
        varied = sum(len(arm.values) > 1 for arm in used.values())
        first, star = max(math.log(max(varied, 1) / _BEYOND), rise), Star()
        slowness = np.log(np.where(along.relaxations, along.relaxations, along.relaxation + 1))
        precedences = np.minimum(slowness - slowness.min(), _LARGEST_PRECEDENCE)
        for k in sorted({k for k, _ in used}):
            arms = (self._arms[k, sign] for sign in (-1, 1))
            down, up = (arm.cuts(first, rise, self._deepest, ahead) for arm in arms)
            up = up[up[:, 0] > -down[0, 0]] if len(down) else up
            cells = [Label(path, (k, -1), level) for level in range(len(down), 0, -1)]
            cells += [Label(path), *(Label(path, (k, 1), level + 1) for level in range(len(up)))]
            edges = np.concatenate([-down[::-1, 0], up[:, 0]])
            ranks = np.concatenate([down[::-1, 1] + precedences[k], [0], up[:, 1] + precedences[k]])
            star += [StarLine(matrix[k], edges, ranks, cells)] * (len(cells) > 1)
        return star or Star([StarLine(0 * matrix[0], np.empty(0), np.zeros(1), [Label(path)])])
