"""A model of too many states to list. Its draws are tallied by their `Measures`."""

import math
from typing import NamedTuple, NoReturn

import numpy as np

from cluster.streams import kernel_stream
from flemingviot.equilibrium import proposals
from flemingviot.equilibrium.ground import Channels, Site, Stretch, Tallied, Walkers
from flemingviot.matrices.reversibility import NotReversible
from flemingviot.models.pairs.balance import audit
from flemingviot.models.space import Space
from flemingviot.quasistationary.problem import Problem
from mcmc.tempering.sweeps import ALONE, STEPS_IN_A_SWEEP, Climbers, Ladder, Swept


class Walk(NamedTuple):
    """Sweeps of one ladder, with the weighted states that they drew."""

    stretch: Stretch
    draws: np.ndarray
    weights: np.ndarray
    channels: Channels
    """As it now stands; `twins` says whether this walk met any."""


class Stepper(NamedTuple):
    """Runs the sampler on a model's process, with proposals from the channels of a `menu`."""

    space: Space
    channels: Channels
    menu: np.ndarray

    @classmethod
    def of(cls, space: Space, channels: Channels) -> "Stepper":
        return cls(space, channels, np.arange(space.channels))

    @property
    def cost(self) -> float:
        """As `Ground.cost`."""
        return (60 + 1.5 * self.space.width) * (1 + 2 * self.channels.twins * self.space.channels)

    def _pool(self, walkers: Walkers, draws: int) -> proposals.Pool:
        spare = np.zeros((-proposals.FROM, self.space.width), np.int32)
        return proposals.Pool(
            np.concatenate([walkers.rows, spare], dtype=np.int32),
            self.channels.reverses[None].copy(),
            np.array([self.channels.twins]),
            np.append(walkers.energies, np.zeros(len(spare))),
            self.menu.copy(),
            np.zeros(3, np.int64),
            np.zeros((draws, self.space.width), np.int32),
            np.empty(draws),
        )

    def walk(
        self,
        walkers: Walkers,
        headings: np.ndarray,
        ladder: Ladder,
        sweeps: int,
        stream: np.random.Generator,
    ) -> Walk:
        pool = self._pool(walkers, sweeps * ladder.observed)
        climbers = Climbers.new(np.arange(len(headings)), headings)
        arguments = pool, ladder, climbers, sweeps, kernel_stream(stream)
        swept = Swept(*self.space.call(proposals.run_jumps, *arguments))
        if pool.notes[proposals.FAULT]:
            self._refuse(pool.states[[proposals.FROM, proposals.TO]])
        drawn = slice(pool.notes[proposals.OBSERVED])
        ends = Walkers(pool.states, pool.energies).taken(climbers.walkers)
        return Walk(
            Stretch(ends, climbers, swept),
            pool.draws[drawn],
            pool.weights[drawn],
            Channels(pool.by_channel[0], bool(pool.notes[proposals.TWINS_SEEN])),
        )

    def stroll(
        self, walkers: Walkers, beta: float, steps: float, stream: np.random.Generator
    ) -> Walk:
        """Each walker by itself, at one temperature."""
        count, sweeps = len(walkers.rows), math.ceil(steps / STEPS_IN_A_SWEEP)
        ladder = Ladder.of(np.full(count, beta), ALONE)
        return self.walk(walkers, np.zeros(count), ladder, sweeps, stream)

    def taught_by(self, walk: Walk) -> "Stepper":
        return self._replace(channels=self.channels._replace(reverses=walk.channels.reverses))

    def _refuse(self, ends: np.ndarray) -> NoReturn:
        self.space.rates(ends)  # A rate that is negative or infinite has a message of its own.
        before, after = self.space.decode(ends)
        k = int((before != after).argmax())
        raise NotReversible(
            f"it jumps from {self.space.state_name(ends[0])}, so that "
            f"{self.space.component_dimension} {self.space.components[k]} goes from {before[k]:g} "
            f"to {after[k]:g}, but never back"
        )


class UnlistedGround:
    """A `Ground` whose chains start from the wells that a survey found."""

    exact_law: np.ndarray | None = None

    def __init__(self, site: Site, problem: Problem) -> None:
        assert site.channels is not None
        assert site.starts is not None
        self.model, self._starts = problem.subject(paired=False), site.starts
        self._stepper = Stepper.of(self.model.space, site.channels)
        self.cost = self._stepper.cost

    def start(self, chain: int, rungs: int, stream: np.random.Generator) -> Walkers:
        which = stream.integers(len(self._starts.rows), size=rungs)
        which[::2] = chain % len(self._starts.rows)
        return self._starts.taken(which)

    def run(
        self,
        walkers: Walkers,
        headings: np.ndarray,
        ladder: Ladder,
        sweeps: int,
        stream: np.random.Generator,
    ) -> Tallied:
        walk = self._stepper.walk(walkers, headings, ladder, sweeps, stream)
        rows, energies = Walkers.joined([walk.stretch.walkers, self._starts])
        audit(self.model.space, rows, -energies)
        drawn = walk.draws, walk.weights
        tally = self.model.snapshot(*drawn)
        return Tallied(walk.stretch, tally, self.model.samples(*drawn, stream))

    def regions(self, tally: np.ndarray) -> np.ndarray:
        return self.model.summarise(tally)[1:]
