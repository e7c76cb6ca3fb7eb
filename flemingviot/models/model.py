"""What a model is, whatever its kind. A batch of states is an array with particles along axis 0."""

import abc
import math
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from cluster.errors import require
from flemingviot.matrices import exact
from flemingviot.matrices.chain import KilledChain
from flemingviot.models.propagator import FINER, Propagator
from flemingviot.models.wells import Well

_NAMED_COMPONENTS = 12


def state_text(row: np.ndarray) -> str:
    """A state as messages show it."""
    return np.array2string(row, 10_000, separator=", ", threshold=128, formatter={"all": str})


class Enumeration(NamedTuple):
    """A model as a matrix, with the state that each of its rows stands for."""

    chain: KilledChain
    rows: np.ndarray


class Marginal(NamedTuple):
    """An array of the result. The result's numbers are its probabilities over `cell_volume`."""

    name: str
    axes: dict[str, np.ndarray]
    """The name and the coordinates of each dimension."""
    cell_volume: float = 1.0
    holds: Literal["a law", "probabilities", "means"] = "a law"
    """The last two are the means of the decoded components."""


class Features(NamedTuple):
    """What a model measures of a state for `stratified`, which lays its bins along these."""

    names: tuple[str, ...] = ()
    exits: int = 0
    """So many of the first are what its exits depend on."""
    are_given: bool = False
    """By the user. If not, slow combinations of a state's own numbers may join them."""


class Model(abc.ABC):
    """A killed Markov process, with states of any shape and dtype. It can be pickled."""

    description: dict[str, Any]
    """The keys from which `kinds.restored` makes the model again, with no other file: its `kind`,
    and values that `cluster.archive` packs."""
    width: int
    """The numbers in a state."""
    components: np.ndarray
    """The labels of the columns of `decode`."""
    component_dimension: ClassVar[str] = "component"
    exits: tuple[str, ...] = ()
    """The names of the ways in which it can be killed."""
    features: Features = Features()
    rows_are_coordinates = True
    """Whether the numbers of a state are quantities, among which a direction has meaning."""
    sweep: float = 0.0
    """The steps in which most parts of a wide state get a chance to change. Its features flicker
    long before that, but a slow change, such as a droplet's, has not begun."""
    batch = 256
    """The states that its `Propagator` is best given at once."""
    integration_step = 0.0
    """The longest time step, if such steps only approximate it."""
    step_shrinking = 1 / FINER
    """The most that a `FINER` step leaves of that error."""
    unseen_killing = math.inf
    """The most by which its killing rate anywhere can exceed that at the states that were seen."""
    marginal_layout: tuple[Marginal, ...] = ()
    read: str = ""
    """What was read, for the summary."""
    notes: tuple[str, ...] = ()
    """What the user should know about how the model was read, as whole sentences."""
    wells: tuple[Well, ...] | None = None
    """What `find_wells` gave for the run in hand. `starts` puts some in each."""
    needs_code: ClassVar[bool] = False
    """Whether its results can be worked out only with code that a store does not hold."""
    holds_gil: ClassVar[bool] = False
    most_cheap_states: ClassVar[int] = 300_000
    """`auto` enumerates no more states than this, and `exact` no more than the next."""
    most_exact_states: ClassVar[int] = 4_000_000
    most_tabulated_states: ClassVar[int] = 0
    """Up to this many states, single particles run on a table of rates, which is quicker."""

    @abc.abstractmethod
    def propagator(self) -> Propagator: ...

    @abc.abstractmethod
    def starts(self, count: int, replica: int, stream: np.random.Generator) -> np.ndarray:
        """Live states that the process can reach.

        Every other one is the replica's own, so that stuck replicas disagree. The rest are spread
        widely, so that no well is missed.
        """

    @abc.abstractmethod
    def observables(self, states: np.ndarray) -> dict[str, np.ndarray]:
        """Each observable at each state. It needs no compiling, and also takes an empty batch."""

    def refined(self, times: int) -> Self:
        """With a time step that is `FINER` so many times over; or for −1, coarser."""
        return self

    def covering(self, seen: np.ndarray) -> Self:
        """With marginals that span these states, if its description leaves their range open."""
        return self

    def measure(self, states: np.ndarray) -> np.ndarray:
        """The `features`, as (state, feature)."""
        return np.empty((len(states), 0))

    @property
    def origin(self) -> "Model":
        """The model in whose terms results are given: this one, or the one that it enumerates."""
        return self

    def origin_states(self, states: np.ndarray) -> np.ndarray:
        return states

    @property
    def can_be_killed(self) -> bool:
        return bool(self.exits)

    def dispersed(self, each: int, stream: np.random.Generator, replicas: int = 4) -> np.ndarray:
        """So many starts of each of a few replicas, for a survey."""
        return np.concatenate([self.starts(each, k, stream) for k in range(replicas)])

    def coordinates(self, states: np.ndarray) -> np.ndarray:
        """As (state, number)."""
        return states.reshape(len(states), self.width)

    def decode(self, states: np.ndarray) -> np.ndarray:
        """States in the user's terms, with a column for each of the `components`."""
        return self.coordinates(states)

    def state_name(self, state: np.ndarray) -> str:
        """For messages: by the names of its components, if they have names and are few."""
        values = self.decode(state[None])[0]
        if self.components.dtype.kind in "iu" or len(values) > _NAMED_COMPONENTS:
            return state_text(values)
        named = (f"{k} = {v:g}" for k, v in zip(self.components, values, strict=True))
        return f"({', '.join(named)})"

    def scattered(
        self, states: np.ndarray, weights: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray] | None:
        """If a state stands for many points: the observables at some, and their weights."""
        return None

    def marginals(self, states: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        """The weighted sums over these states for each of `marginal_layout`."""
        return []

    def absorbing_map(self) -> tuple[dict[str, np.ndarray], np.ndarray] | None:
        """For a figure of its first marginal along two axes: points on each, and which absorb."""
        return None

    def brinks(self, well: np.ndarray, hazard: float) -> tuple[np.ndarray, np.ndarray] | None:
        """If its description shows them: live states next to each exit, and the `well`'s widths.

        Killing faster than the `hazard` counts as an exit.
        """
        return None

    def find_wells(self) -> tuple[Well, ...]:
        """Those that `starts` could miss, with that of the initial state; or else none."""
        return ()

    def energies(self, states: np.ndarray) -> np.ndarray | None:
        """−log π up to a constant, if the model's description gives it."""
        return None

    def enumerated(self, most: int) -> Enumeration | None:
        """Every state, or None, soon, if there are more than `most`."""
        return None

    def solve(self, cheap_only: bool) -> tuple[Enumeration, exact.Eigenpair] | None:
        """The exact answer, or None if there are too many states."""
        found = self.enumerated(self.most_cheap_states if cheap_only else self.most_exact_states)
        pair = None if found is None else exact.solve(found.chain, cheap_only)
        return None if found is None or pair is None else (found, pair)

    def step_rate(self, states: np.ndarray) -> float:
        """The steps that these states take in unit time, on average."""
        require(self.propagator().time_step, "A Model with no time step must override step_rate.")
        return 1 / self.propagator().time_step

    @property
    def steps_taken(self) -> int:
        """By surveys so far, if a run's events are to include those."""
        return 0

    def load_code(self) -> None:
        """Refuse to go on if a model that `needs_code` has none."""

    @property
    def step_cost(self) -> float:
        """How many jumps on a table one step takes as long as, so that bounded work ends soon."""
        return 10.0

    def segment_overhead(self, states: np.ndarray) -> float:
        """The cost of beginning and ending a segment at a typical one of these states, in steps."""
        return 3.0
