"""A killed chain as a model for particles.

Forward particles jump by Q and are killed at c, shifted to have minimum 0. Backward particles jump
by the transpose of Q and are killed, or cloned where it is negative, at d = c + out − in.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from flemingviot.matrices import blind_spots
from flemingviot.matrices.chain import KilledChain
from flemingviot.matrices.pair_weights import roles_meet, split_roles
from flemingviot.matrices.reversibility import log_stationary_law
from flemingviot.models.ranges import as_law
from flemingviot.particles.jump_table import JumpTable, TableWalk, build_table

_REGIONS = 64
_FEWEST_VISITS = 5


class MatrixModel:
    """The `listed.Model` and the `Subject` of a matrix, for singles or for pairs."""

    first_rows, shortest_batch, resolution = 256, 0.0, 0.0
    alternative = "use --method exact or stratified"

    def __init__(self, chain: KilledChain, paired: bool) -> None:
        self.chain, self.tally_size = chain, chain.size
        self.members = 2 if paired else 1
        self.row_bytes = 4 * self.members
        self.shift = float(chain.killing.min())
        self.killing = chain.killing - self.shift
        self.is_plain, self.largest_rate = not paired, float(self.killing.max())
        self.log_law = log_stationary_law(chain) if paired else np.zeros(1)
        leaving = chain.rates.sum(axis=1)
        self._killing_by_role, moving = [self.killing], [leaving]
        if paired:
            entering = chain.rates.sum(axis=0)
            self._killing_by_role.append(self.killing + (leaving - entering))
            moving.append(entering)
        self.totals = np.array(moving) + np.abs(self._killing_by_role)
        self.level_rate = float(self.totals.max(axis=1).sum())
        self._seeds, self._region = _regions(chain.rates)

    def __getstate__(self) -> dict[str, object]:
        # Workers build their own tables, whose two views of one array would not survive a pickle.
        return {name: v for name, v in vars(self).items() if not isinstance(v, JumpTable)}

    @cached_property
    def level_dynamics(self) -> JumpTable:
        return self._table(np.repeat(self.totals.max(axis=1), self.chain.size))

    @cached_property
    def tight_dynamics(self) -> JumpTable:
        return self._table(self.totals.ravel())

    @property
    def process(self) -> TableWalk:
        return TableWalk(self.tight_dynamics, self.killing, np.empty((0, 2)))

    def _table(self, ceilings: np.ndarray) -> JumpTable:
        jumps = self.chain.rates
        if self.members == 2:
            jumps = sparse.vstack([jumps, jumps.T.tocsr()], format="csr")
        return build_table(jumps, np.concatenate(self._killing_by_role), ceilings, self.log_law)

    @cached_property
    def row_rates(self) -> np.ndarray:
        return np.unique(np.minimum(self.members * self.totals.max(axis=0), self.level_rate))

    def typical_rate(self, particles: np.ndarray) -> float:
        if self.members == 2:
            likelier_first = np.argsort(-self.log_law[particles], axis=1)
            particles = np.take_along_axis(particles, likelier_first, axis=1)
        return float(self.totals[np.arange(self.members), particles].sum()) / len(particles)

    def start(self, rows: int, replica: int, stream: np.random.Generator) -> np.ndarray:
        """Half the rows anywhere, so that no region is missed; half at the replica's own state.

        The second half is what makes stuck replicas disagree. The first replica takes the slowest
        state, as the likeliest trap; the others take the regions' seeds in golden-ratio order.
        """
        particles = stream.integers(self.chain.size, size=(rows, self.members), dtype=np.int32)
        seed = self._seeds[int(replica * 0.6180339887 % 1 * len(self._seeds))]
        particles[::2] = seed if replica else self.totals[0].argmin()
        return particles

    def new_tally(self) -> np.ndarray:
        return np.zeros(self.chain.size)

    def snapshot(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(rows[:, 0], weights, self.chain.size)

    def samples(self, rows: np.ndarray, weights: np.ndarray, stream: np.random.Generator) -> None:
        """None are needed, as the law is known state by state."""

    def mass(self, tally: np.ndarray) -> float:
        return float(tally.sum())

    def estimates(self, tally: np.ndarray) -> np.ndarray:
        return self.laws(tally)

    def bounded(self, estimates: np.ndarray, extremes: np.ndarray | None) -> np.ndarray:
        return as_law(estimates)

    def extremes(self, rows: np.ndarray) -> np.ndarray | None:
        """A matrix has no observables."""
        return None

    def laws(self, tally: np.ndarray) -> np.ndarray:
        """φ and, for pairs, ψ, as rows."""
        laws = np.empty((self.members, len(tally)))
        if self.members == 2:
            split_roles(tally, self.log_law, laws[0], laws[1])
        else:
            laws[0] = tally
        return laws / laws.sum(axis=1, keepdims=True)

    def summarise(self, tally: np.ndarray) -> np.ndarray:
        law = self.laws(tally)[0]
        return np.append(law @ self.killing, np.bincount(self._region, law))

    def is_populous(self, tally: np.ndarray, rows: int) -> bool:
        return self.members == 1 or roles_meet(self.laws(tally), rows)

    def can_be_killed(self, tally: np.ndarray) -> bool:
        return blind_spots.reaches(self.chain.rates, tally > 0, self.killing > 0)

    def pieces(self, groups: np.ndarray) -> np.ndarray:
        """Groups of states, each split among the regions."""
        return groups * (_REGIONS + 1) + self._region

    def missed_ways(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        return []

    def blind_spots(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        time = tally.sum() / rows
        # A state that is seldom left is still well seen if some particle is always in it.
        seen = (tally * self.totals.max(axis=0) >= _FEWEST_VISITS) | (tally >= time)
        law = self.laws(tally)[0]
        claim = law @ self.killing, 2 * error
        doubts = [blind_spots.unexplored(self.chain, self.killing, law, seen - 1, claim)]
        if self.members == 1:
            doubts.append(blind_spots.trap(self.chain, tally, time))
        return blind_spots.remedied(self.alternative, *doubts)


def _regions(rates: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Some scattered seed states, and for each state the number of the nearest seed."""
    size = rates.shape[0]
    if size <= _REGIONS:
        return np.arange(size), np.arange(size)
    # One seed in each stretch of the numbering; evenly spaced ones would line up on a grid.
    borders = np.linspace(0, size, _REGIONS + 1).astype(int)
    seeds = np.random.default_rng(0).integers(borders[:-1], borders[1:])
    nearest = csgraph.dijkstra(
        rates, False, seeds, return_predecessors=True, unweighted=True, min_only=True
    )[2]
    return seeds, np.where(nearest < 0, _REGIONS, np.searchsorted(seeds, nearest))
