"""What the methods need to know of a model, whatever its kind. A state is a row of int32."""

import abc
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal, NamedTuple, NoReturn

import numpy as np

from cluster.compiling import specialised
from cluster.errors import InputError
from flemingviot.matrices import exact
from flemingviot.matrices.chain import KilledChain
from flemingviot.models.wells import Well
from flemingviot.particles.flights import LONGEST_FLIGHT, measure_rates
from flemingviot.particles.interface import Process

PACE, HAZARD, POSITION = 0, 1, slice(2, 4)
"""The columns of `Space.rates`."""

_NAMED_COMPONENTS = 12


def state_text(row: np.ndarray) -> str:
    """A state as messages show it."""
    return np.array2string(row, 10_000, separator=", ", threshold=128, formatter={"all": str})


class Listing(NamedTuple):
    """A model as a matrix, with the row of each of its live states."""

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


class Space(abc.ABC):
    """The states of a model, and its jumps. Everything but compiled code is picklable."""

    description: dict[str, Any]
    """The keys from which `described` makes the model again, with no other file: its `kind`, and
    values that `cluster.archive` packs."""
    width: int
    """The words in a row."""
    channels: int
    """How many numbers `Process.channel` takes."""
    components: np.ndarray
    """The labels of the columns of `decode`."""
    component_dimension: ClassVar[str]
    can_be_killed: bool
    coordinates: int = 1
    """How many progress coordinates are known to vary."""
    marginal_layout: tuple[Marginal, ...] = ()
    read: str = ""
    """What was read, for the summary."""
    notes: tuple[str, ...] = ()
    """What the user should know about how the model was read, as whole sentences."""
    wells: tuple[Well, ...] | None = None
    """What `find_wells` gave for the particle run in hand. `starts` puts some in each."""
    most_cheap_states: ClassVar[int] = 300_000
    """`auto` lists no more states than this, and `exact` no more than the next."""
    most_exact_states: ClassVar[int] = 4_000_000
    most_tabulated_states: ClassVar[int] = 0
    """Up to this many states, single particles run on a table of rates, which is quicker."""
    snapshot_steps: ClassVar[int] = 150_000
    """The steps of all particles from one snapshot to the next: about a millisecond's worth."""
    rows_are_coordinates: ClassVar[bool] = True
    """Whether the words of a row are quantities, so that a direction among them means something."""

    @abc.abstractmethod
    def process(self) -> Process:
        """A process with scratch space of its own. Its class is the same each time."""

    @abc.abstractmethod
    def starts(self, count: int, replica: int, stream: np.random.Generator) -> np.ndarray:
        """Live states that the process can reach.

        Every other one is the replica's own, so that stuck replicas disagree. The rest are spread
        widely, so that no well is missed.
        """

    @abc.abstractmethod
    def decode(self, rows: np.ndarray) -> np.ndarray:
        """States in the user's terms, with a column for each of the `components`."""

    @abc.abstractmethod
    def observables(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Each observable at each row. It needs no compiling, and also takes no rows at all."""

    @abc.abstractmethod
    def explain(self, row: np.ndarray) -> str:
        """Why the pace here is not finite and positive: the key, the state, and the remedy."""

    @abc.abstractmethod
    def listing(self, most: int) -> Listing | None:
        """Every state, or None, soon, if there are more than `most`."""

    def scattered(
        self, rows: np.ndarray, weights: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray] | None:
        """If a state stands for many points: the observables at some, and their weights."""
        return None

    def marginals(self, rows: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        """The weighted sums over these rows for each of `marginal_layout`."""
        return []

    def far_starts(self, near: np.ndarray) -> list[np.ndarray]:
        """Live states that can be reached from these, where the description suggests a well."""
        return []

    def find_wells(self) -> tuple[Well, ...]:
        """Those that `starts` could miss, with that of the initial state; or else none."""
        return ()

    def energies(self, rows: np.ndarray) -> np.ndarray | None:
        """−log π up to a constant, if the model's description gives it."""
        return None

    def refuse_if_irreversible(self) -> None:
        """Raise `NotReversible` if the description alone shows it, which saves a long search."""
        return

    def jumps(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Each channel's rate and end at each row, if a channel can be far rarer than the rest."""
        return None

    def rare_entries(self, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray, float]]:
        """Rare jumps that are no channel of their own, and that put off the exit.

        For each kind: its name, its rate at each row, and the longest that its effect can last.
        """
        return iter(())

    def beside_exits(self, row: np.ndarray) -> np.ndarray:
        """States next to exits so small that a blind walk from this row would pass them by."""
        return np.empty((0, self.width), np.int32)

    @property
    def step_cost(self) -> float:
        """How many ordinary steps one of this model's takes, so that bounded work ends soon."""
        return 1.0

    def flight_overhead(self, rows: np.ndarray) -> float:
        """The cost of entering and leaving a typical one of these rows, in steps."""
        return 3.0

    def solve(self, cheap_only: bool) -> tuple[Listing, exact.Eigenpair] | None:
        """The exact answer, or None if there are too many states."""
        listing = self.listing(self.most_cheap_states if cheap_only else self.most_exact_states)
        pair = None if listing is None else exact.solve(listing.chain, cheap_only)
        return None if listing is None or pair is None else (listing, pair)

    def state_name(self, row: np.ndarray) -> str:
        """For messages: by the names of its components, if they have names and are few."""
        values = self.decode(row[None])[0]
        if self.components.dtype.kind in "iu" or len(values) > _NAMED_COMPONENTS:
            return state_text(values)
        named = (f"{k} = {v:g}" for k, v in zip(self.components, values, strict=True))
        return f"({', '.join(named)})"

    def call(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        """Call a kernel whose first argument is a process."""
        process = self.process()
        return specialised(kernel, type(process))(process, *arguments)

    def rates(self, rows: np.ndarray) -> np.ndarray:
        """The PACE, HAZARD and POSITION of each row, none of which may be at fault."""
        found = np.empty((len(rows), 4))
        self.call(measure_rates, np.require(rows, np.int32, ["C", "W"]), found)
        faults = np.flatnonzero(~((found[:, PACE] > 0) & (found[:, PACE] < np.inf)))
        if len(faults):
            raise InputError(self.explain(rows[faults[0]]))
        return found

    def paces(self, rows: np.ndarray) -> np.ndarray:
        return self.rates(rows)[:, PACE]

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Each row's two progress coordinates."""
        return self.rates(rows)[:, POSITION]

    def refuse(self, row: np.ndarray) -> NoReturn:
        """Report the state at which a kernel gave up."""
        pace = self.rates(row[None])[0, PACE]
        raise InputError(
            f"the rates explode: one particle made {LONGEST_FLIGHT:,} jumps while the others made "
            f"a few, and its total rate reached {pace:.3g}. Bound the growth, or absorb it."
        )
