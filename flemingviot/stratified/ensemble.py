"""One set of weighted particles: their flights, and their reweighting from the coarse chain."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cluster.streams import kernel_stream
from flemingviot.particles.hops import LAUNCHED, TIME, Flight, Fluxes, Grid, Swarm, locate, run_hops
from flemingviot.stratified.coarse import Flows, Solution, solve
from flemingviot.stratified.terrain import Terrain

_SMALLEST_SHARE, _SAFE_SHARE = 1 / 32, 1 / 5
# So many full bins are spread as φ is, for the sake of the observables.
_FOR_THE_LAW = 3
_CLIMBERS, _RIVAL_FLOW = 2.0, 0.03
STAGE_FLIGHTS = 24
_LARGEST_FACTOR = 1e4
_WARM_UP_MEMORY, _WARM_UP_WORK = 0.7, 6e7
_FEWEST_STAGES, _MOST_STAGES, _STEADY_RANGE = 4, 60, 1.7
_NOTICEABLE_IMPORTANCE, _STRAY_SHARE = 0.02, 0.02


def _writable(grid: Grid) -> Grid:
    """Ray's arrays are read-only, for which Numba would compile again."""
    return Grid(*(np.require(part, requirements="W") for part in grid))


def bins_at(grid: Grid, positions: np.ndarray) -> np.ndarray:
    bins = np.empty(len(positions), np.uint32)
    locate(_writable(grid), np.require(positions, requirements=["C", "W"]), bins)
    return bins


class Crowd(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray
    bins: np.ndarray

    @classmethod
    def placed(cls, terrain: Terrain, grid: Grid, rows: np.ndarray, weights: np.ndarray) -> "Crowd":
        return cls(rows, weights, bins_at(grid, terrain.positions(rows)))

    @classmethod
    def joined(cls, crowds: list["Crowd"]) -> "Crowd":
        return cls(*map(np.concatenate, zip(*crowds, strict=True)))

    def copy(self) -> "Crowd":
        return Crowd(*map(np.copy, self))

    def part(self, chosen: np.ndarray | slice) -> "Crowd":
        return Crowd(*(field[chosen] for field in self))


class Ensemble(NamedTuple):
    """A `crowd`, the `history` of its flights at its present weights, and what that shows."""

    crowd: Crowd
    history: Flows
    solution: Solution

    @classmethod
    def balanced(cls, crowd: Crowd, history: Flows) -> "Ensemble":
        """Give each bin the weight that the coarse chain finds for it."""
        solution, launched = solve(history), history.by_bin[LAUNCHED]
        # A part that seems cut off for a while thus keeps the proportions within it.
        factors = np.clip(solution.factors, 1 / _LARGEST_FACTOR, _LARGEST_FACTOR)
        factors *= launched.sum() / (launched @ factors)
        weights = np.maximum(crowd.weights * factors[crowd.bins], 1e-290)
        return cls(crowd._replace(weights=weights), history.reweighted(factors), solution)

    def climbs(self) -> np.ndarray:
        """For each bin, the chance that a flight ends in a lighter one, times how many those are.

        Where there are several ways up, no one of them needs to be taken at every flight.
        """
        launched, moves = self.history.by_bin[LAUNCHED], self.history.moves.tocoo()
        is_up = launched[moves.col] < launched[moves.row]
        chances = np.bincount(moves.row, moves.data * is_up, len(launched)) / (launched + 1e-300)
        return chances * np.bincount(moves.row, is_up, len(launched))

    def within_reach(self) -> np.ndarray:
        """The bins through which enough flows to rival the exit, if they should lead anywhere."""
        launched, time = self.history.by_bin[[LAUNCHED, TIME]]
        return self.solution.weights * launched > _RIVAL_FLOW * self.solution.rate * time

    def quotas(self, can_be_killed: bool, most: int) -> np.ndarray:
        """The particles for each bin. All get the `most` until an exit has been found."""
        solution, climbs = self.solution, self.climbs()
        if solution.rate == 0 and can_be_killed:
            return np.full(len(climbs), most)
        # Particles in proportion to the noise give the least variance, but it is only an estimate.
        noise = solution.noise
        best = noise * noise.sum() / (noise @ noise or 1.0)
        safe = _SAFE_SHARE * np.minimum(solution.importance, 1) + _FOR_THE_LAW * solution.weights
        # With too few to send one up at every flight, the way over a barrier would break.
        steep = np.where(climbs > 0, _CLIMBERS / (most * climbs + 1e-300), _SAFE_SHARE)
        shares = np.max([best, safe, steep * self.within_reach()], axis=0)
        return np.maximum(np.ceil(most * np.clip(shares, _SMALLEST_SHARE, 1)), 2).astype(np.int64)


class Course(NamedTuple):
    """Where and how particles fly."""

    terrain: Terrain
    grid: Grid
    steps: float

    def flight_cost(self, crowd: Crowd) -> float:
        """For one particle, in ordinary steps."""
        return (self.steps + self.terrain.flight_overhead(crowd.rows)) * self.terrain.step_cost

    def hop(
        self,
        swarm: Swarm,
        count: int,
        wanted: np.ndarray,
        rate: float,
        flights: int,
        fluxes: Fluxes,
        stream: np.random.Generator,
    ) -> tuple[int, int]:
        """`run_hops`."""
        arguments = _writable(self.grid), wanted, Flight(self.steps, rate), flights, fluxes
        return self.terrain.call(run_hops, swarm, count, *arguments, kernel_stream(stream))

    def fly(
        self,
        crowd: Crowd,
        wanted: np.ndarray,
        rate: float,
        legs: list[int],
        stream: np.random.Generator,
        look: Callable[[Crowd], None] | None = None,
    ) -> tuple[Crowd, Flows, int]:
        """Make so many flights in each leg, with the `wanted` particles in each bin.

        After each leg, `look` sees the particles weighted by time, as φ is. Returns the events too.
        """
        count, bins = len(crowd.rows), len(wanted)
        room = max(count, int(wanted.sum())) + 1
        swarm = Swarm(
            rows=np.empty((2, room, crowd.rows.shape[1]), np.int32),
            weights=np.empty(room),
            bins=np.empty(room, np.uint32),
            holds=np.ones(room),
            order=np.empty(room, np.uint32),
            parents=np.empty(room, np.uint32),
            ends=np.empty(bins, np.int64),
            masses=np.empty(bins),
        )
        swarm.rows[0, :count], swarm.weights[:count], swarm.bins[:count] = crowd
        whole = Crowd(swarm.rows[0], swarm.weights, swarm.bins)
        fluxes, events = Fluxes(np.zeros((bins, bins)), np.zeros((4, bins))), 0
        for flights in legs:
            count, flown = self.hop(swarm, count, wanted, rate, flights, fluxes, stream)
            if count == 0:
                self.terrain.refuse(swarm.rows[0, 0])
            events += flown
            if look is not None:
                now = whole.part(slice(count))
                look(now._replace(weights=now.weights * swarm.holds[:count]))
        flows = Flows(sparse.csr_array(fluxes.moves), fluxes.by_bin)
        return whole.part(slice(count)).copy(), flows, events

    def warm_up(
        self, crowd: Crowd, most: int, stream: np.random.Generator
    ) -> tuple[Ensemble, int, float]:
        """Fly and reweight in short stages, until λ steadies and no more bins turn up.

        Returns the events, and the work in steps, as well.
        """
        count, work = int(self.grid.bins.max()) + 1, 0.0
        wanted, ensemble, rate = np.full(count, most), None, 0.0
        rates: list[float] = []
        known, quiet, events = np.zeros(count, bool), 0, 0
        for _ in range(_MOST_STAGES):
            cost = self.flight_cost(crowd)
            flights = int(np.clip(_WARM_UP_WORK / 4 / (cost * wanted.sum()), 2, STAGE_FLIGHTS))
            crowd, flows, flown = self.fly(crowd, wanted, rate, [flights], stream)
            work += flights * cost * len(crowd.rows)
            if ensemble is not None:
                # Bin by bin, since the weights of the start can be wrong by many powers of ten.
                now, before = flows.by_bin[LAUNCHED], ensemble.history.by_bin[LAUNCHED]
                fading = _WARM_UP_MEMORY * now / np.maximum(before, 1e-300)
                flows = flows.plus(ensemble.history.reweighted(fading))
            ensemble, events = Ensemble.balanced(crowd, flows), events + flown
            crowd, solution = ensemble.crowd, ensemble.solution
            rates.append(solution.rate)
            # The wrong laws that bins start with make λ far too high, and it falls for a while.
            recent = rates[-_FEWEST_STAGES - 1 :]
            is_steady = max(recent) / _STEADY_RANGE <= solution.rate <= min(recent) * 10
            wanted, rate = ensemble.quotas(self.terrain.can_be_killed, most), solution.rate
            searching = rate == 0 and self.terrain.can_be_killed
            fresh = ~known & (solution.importance > (0 if searching else _NOTICEABLE_IMPORTANCE))
            # Among hundreds of bins, noise alone turns up a few at every stage.
            is_quiet = fresh.sum() <= _STRAY_SHARE * known.sum() * (not searching)
            known, quiet = known | fresh, quiet + 1 if is_quiet else 0
            if work > _WARM_UP_WORK or (
                quiet >= _FEWEST_STAGES * (1 + 2 * searching) and is_steady
            ):
                break
        assert ensemble is not None
        return ensemble, events, work
