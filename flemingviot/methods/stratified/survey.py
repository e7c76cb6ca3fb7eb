"""A short run that learns bins, the length of a segment and the particles that a bin needs.

Each pass lays bins out from the particles of the last, and some way beyond them. It ends when no
arm that could matter has grown. The final bins cover only what does, more closely, and are cut
from a sample that spans several relaxations.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from flemingviot.methods.stratified.barriers import Sample
from flemingviot.methods.stratified.bins import Bins, Star, one_bin
from flemingviot.methods.stratified.directions import Directions
from flemingviot.methods.stratified.ensemble import RIVAL_FLOW, Ensemble, Particles
from flemingviot.methods.stratified.kernels import LAUNCHED, TIME, Flows
from flemingviot.methods.stratified.pruning import mattering, wanted_arms
from flemingviot.methods.stratified.rare_jumps import rare_pairs
from flemingviot.methods.stratified.stars import MOST_WELLS, Basin, Label, Turn
from flemingviot.methods.stratified.stratifier import Iterations, Stratifier
from flemingviot.methods.stratified.tuning import better_steps, particles_needed
from flemingviot.models.matrix.model import MatrixModel
from flemingviot.models.model import Model

_FIRST_PARTICLES, _MOST_PASSES, _MOST_TRIES, _MOST_WORK = 16, 16, 6, 6e8
# How far neighbours differ in log weight, and the most bins: while exploring, and in the end.
_FIRST_RISE, _RISE, _FIRST_BINS, _USUAL_BINS = 1.3, 0.8, 1000, 240
_MOST_WORDS, _BINS_AHEAD, _FEWEST_AHEAD, _LAST_AHEAD = 800_000, 100, 8, 2
_DEPTH_WITHOUT_EXITS = 30.0
# What it takes to cut one well along one direction.
_LINE_WORK = 1e6
_LOOKS, _LOOK_WORK, _MOST_SEEN, _LONG_LOOK = 12, 1e7, 60_000, 8.0
# A well is tried with so many particles, for the longer of these times.
_TRIED, _TRIED_RELAXATIONS, _TRIED_SEGMENTS = 32, 3.0, 16
_KEPT_WORDS, _STARTS_PER_BIN = 1 << 22, 8


class BinLayout(NamedTuple):
    """What one survey learned."""

    bins: Bins
    steps: float
    """The mean number in a segment."""
    duration: float
    """The model time that those steps take on average."""
    rare: np.ndarray = np.empty((0, 2), int)
    routes: tuple[str, ...] = ()
    """The way from the heaviest well to each bin."""
    particles: Particles | None = None
    history: Flows | None = None
    """From which a replica starts."""

    def stratifier(self, model: Model) -> Stratifier:
        bins: Any = self.bins
        if isinstance(bins, dict):
            from flemingviot.methods.stratified.earlier_grids import earlier_bins

            model, bins = earlier_bins(model, bins)
        return Stratifier(model, bins.indexed(), self.steps, self.rare)


def _fitted(lay_out: Callable[[float], Star], rise: float, most: int) -> Star:
    """With the least rise, from this one up, that makes no more than so many bins."""
    for _ in range(60):
        count = len(set((star := lay_out(rise)).labels()))
        if count <= most:
            break
        rise *= max((count / most) ** 0.7, 1.03)
    return star


class BinSurvey:
    """Its work is bounded, so a model too slow to settle gets poor bins and not a long wait."""

    def __init__(
        self, model: Model, directions: Directions, starts: np.ndarray, stream: np.random.Generator
    ) -> None:
        """The `starts` have settled."""
        self._model, self._directions, self._stream = model, directions, stream
        self._work, self.per_bin = _MOST_WORK, _FIRST_PARTICLES
        self._room, self._is_abandoned = _MOST_WORDS // model.width, False
        self._fewest_steps = max(model.sweep / 2, directions.steps)
        self.stratifier = Stratifier(model, one_bin(), max(4.0, 2 * self._fewest_steps))
        self._particles = self.stratifier.placed(starts, np.ones(len(starts)))
        self.seen = self._particles
        """The particles that were last seen in bins that matter, weighted as φ is."""
        self.unfinished = ""
        """An arm that was still growing when the work ran out."""

    def abandon(self) -> None:
        self._is_abandoned = True

    def _spend(self, work: float) -> None:
        if self._is_abandoned:
            raise CancelledError
        self._work -= work

    @property
    def sizes(self) -> tuple[float, float]:
        """For each particle of a full bin: all the particles, and their work in unit time."""
        wanted = self.ensemble.quotas(self._model.can_be_killed, self.per_bin)
        size = wanted[self.ensemble.solution.weights > 0].sum() / self.per_bin
        return size, size * self.stratifier.segment_cost(self.seen) / self._duration

    @property
    def _duration(self) -> float:
        launched, time = self.ensemble.history.by_bin[[LAUNCHED, TIME]].sum(axis=1)
        return float(time / launched)

    def _tabulated(self, star: Star) -> tuple[Bins, list[Any]]:
        bins, labels = star.flattened()
        if isinstance(model := self._model, MatrixModel):
            everywhere = np.arange(model.chain.size, dtype=np.int32)[:, None]
            bins = bins._replace(by_state=Stratifier(model, bins, 1.0).bins_of(everywhere))
        return bins, labels

    def _lightest(self, has_gaps: bool) -> float:
        """The weight below which nothing can matter."""
        if self._model.can_be_killed:
            return RIVAL_FLOW * self.ensemble.solution.rate * self._duration
        return 0.0 if has_gaps else math.exp(-_DEPTH_WITHOUT_EXITS)

    def learn(self, most: int | None) -> BinLayout:
        """With at most so many bins."""
        labels, has_gaps = self._explore()
        along, room = self._directions, min(most or MOST_WELLS, MOST_WELLS)
        rise, most = (_RISE / 8, most) if most else (_RISE, min(_USUAL_BINS, self._room))
        # The first such bins come from a rough sample, and serve to take a good one.
        for ahead in _LAST_AHEAD, 0:
            wanted = wanted_arms(self.stratifier, self.ensemble, labels, len(along.names))
            sample = self._sample._replace(matters=wanted[self._sample_bins])
            well = Basin.of(sample, self._lightest(has_gaps), self._trial, room)
            star = _fitted(partial(well.laid_out, along, ahead=ahead), rise, most)
            bins, labels = self._tabulated(star)
            if ahead:
                self._settle(bins, 2, False, _LONG_LOOK)
        home = max((star for _, star in well.stars()), key=lambda star: star.weight).centre
        routes = [self._route([*well.turns_from(home, one.path), one.arm]) for one in labels]
        return self._layout(bins, 1)._replace(routes=tuple(routes))

    def _explore(self) -> tuple[list[Label], bool]:
        """The labels of the last pass's bins, and whether some wells are still not joined."""
        everyone = np.array([len(self._particles.rows)])
        alone = self.stratifier.run(self._particles, everyone, 0.0, [8], self._stream)
        self.ensemble = Ensemble.balanced(*alone[:2])
        self._look(everyone)
        ahead = max(_BINS_AHEAD // (4 * len(self._directions.names)), _FEWEST_AHEAD)
        has_gaps, labels, earlier = True, [Label(())], list[Basin]()
        exits = self._model.origin.features.exits
        while True:
            well = Basin.of(self._sample, self._lightest(has_gaps), self._trial)
            has_gaps, growing = well.has_gaps(), list(well.growing(earlier))
            is_over = self._work <= 0 or len(earlier) == _MOST_PASSES
            if earlier and not growing and (is_over or not well.is_restless(earlier[-1], exits)):
                return labels, has_gaps
            if is_over:
                self.unfinished = self._route(growing[:1])
                return labels, has_gaps
            earlier.append(well)
            self._spend(_LINE_WORK * len(list(well.stars())) * len(self._directions.names))
            lay_out = partial(well.laid_out, self._directions, ahead=ahead)
            star = _fitted(lay_out, _FIRST_RISE, min(_FIRST_BINS, self._room))
            bins, labels = self._tabulated(star)
            self._settle(bins, 3, True)

    def _trial(self, sample: Sample, direction: int) -> np.ndarray:
        """A `Trial`. Only the particles of the last look are at hand, and they count from 0."""
        model, sample = self._model, sample.part(sample.numbers >= 0)
        if not len(sample.numbers):
            return np.array([np.nan])
        usual = self.stratifier.steps
        steps = max(
            _TRIED_RELAXATIONS * self._directions.relaxations[direction], _TRIED_SEGMENTS * usual
        )
        # Kills at the rate of the whole do not count against a well, and so must be few.
        deaths = self.ensemble.solution.rate * self._duration * steps / usual
        alone = Stratifier(model, one_bin(), steps / max(deaths, 1))
        starts = alone.placed(self._particles.rows[sample.numbers], sample.weights)
        ends, flows, _ = alone.run(starts, np.array([_TRIED]), 0.0, [1], self._stream)
        self._spend(_TRIED * alone.segment_cost(starts))
        later = self._directions.of(model, ends.rows)[: None if flows.moves.sum() else 0, direction]
        lost = round(_TRIED * math.exp(-min(deaths, 1))) - len(later)
        return np.append(later, np.full(max(lost, 0), np.nan))

    def _route(self, turns: Sequence[Turn | None]) -> str:
        names = self._directions.names
        words = (
            f"{names[k]} {'rises' if sign > 0 else 'falls'}" for k, sign in filter(None, turns)
        )
        return ", then ".join(dict.fromkeys(words)) or "from the well itself"

    def tune(self, star: Star | Bins) -> BinLayout:
        """For bins that are given."""
        bins = star if isinstance(star, Bins) else self._tabulated(star)[0]
        return self._layout(bins, _MOST_TRIES)

    def _layout(self, bins: Bins, passes: int) -> BinLayout:
        for number in range(passes):
            known = len(self.stratifier.rare)
            self._settle(bins, _MOST_TRIES, False)
            if self._work <= 0 or (number and len(self.stratifier.rare) <= 1.02 * known):
                break
        (_, history, solution), (_, _, steps, rare) = self.ensemble, self.stratifier
        few = np.full(bins.number, _STARTS_PER_BIN)
        particles = self.stratifier.run(self._particles, few, solution.rate, [1], self._stream)[0]
        return BinLayout(bins, steps, self._duration, rare, (), particles, history)

    def _settle(self, bins: Bins, tries: int, explores: bool, span: float = 1.0) -> None:
        """Warm up until segments are about as long as they should be, and `_look` for a `span`."""
        model, stream, steps = self._model, self._stream, self.stratifier.steps
        stratifier = Stratifier(model, bins, steps)
        particles, seen = (stratifier.placed(*one[:2]) for one in (self._particles, self.seen))
        rare = self.stratifier.rare[: None if bins is self.stratifier.bins else 0]
        for _ in range(tries):
            stratifier = Stratifier(model, bins, steps, rare)
            rare = rare_pairs(stratifier, Particles.joined([particles, seen]), stream)
            self.stratifier = stratifier = stratifier._replace(rare=rare)
            self.ensemble, _, work = stratifier.warm_up(
                particles, self.per_bin, stream, explores, self._directions.relaxation
            )
            particles, before = self.ensemble.particles, self.per_bin
            steps = better_steps(stratifier, self.ensemble, self._fewest_steps)
            self._spend(work)
            # Longer segments will climb more often anyway.
            most = before if steps > 2 * stratifier.steps else 4 * before
            self.per_bin = min(particles_needed(self.ensemble, explores), most)
            is_apt = 2 / 3 < steps / stratifier.steps < 2 and self.per_bin < 2 * before
            if is_apt or self._work <= 0:
                break
        most = self.per_bin * (1 + explores)
        self._look(self.ensemble.quotas(model.can_be_killed, most, explores), span)

    def _look(self, wanted: np.ndarray, span: float = 1.0) -> None:
        """Take a sample, over so many relaxations. One look would miss the bins nearest an exit."""
        model, (particles, history, solution) = self._model, self.ensemble
        going = Iterations(self.stratifier, particles, wanted, solution.rate, self._stream)
        count, steps = wanted[solution.weights > 0].sum(), self.stratifier.steps
        work = self.stratifier.segment_cost(particles) * count
        segments = span * min(
            max(self._directions.relaxation / steps, 2 * _LOOKS), _LOOK_WORK / work
        )
        looks = int(np.clip(min(segments / 2, _MOST_SEEN / count), 3, span * _LOOKS))
        apart = max(int(segments / looks), 2)
        matters, parts, seen = mattering(self.stratifier, self.ensemble), [], list[Particles]()
        for _ in range(looks):
            going.advance(apart - 1)
            before = self._directions.of(model, going.particles.rows)
            going.advance(1)
            rows, weights, bins = going.particles
            before = before[np.minimum(going.parents, len(before) - 1)]
            parts.append((before, self._directions.of(model, rows), weights.copy(), bins.copy()))
            if sum(one.rows.size for one in seen) < _KEPT_WORDS:
                seen.append(going.snapshot.part(matters[bins] | ~matters[bins].any()))
            self._spend(work * apart)
        before, after, weights, self._sample_bins = map(np.concatenate, zip(*parts, strict=True))
        if span > 1:
            self.ensemble = Ensemble.balanced(going.particles, going.flows.plus(history))
            weights *= self.ensemble.solution.bounded_factors[self._sample_bins]
        numbers = np.arange(len(after)) - len(after) + going.count
        everywhere = np.ones((*after.shape, 2), bool)
        self._sample = Sample(before, after, weights / weights.sum(), everywhere, numbers)
        self._particles, self.seen = going.particles.copy(), Particles.joined(seen)
        self.everyone = Particles.joined([self._particles, self.seen])
