"""A killed chain as a model. A state is a row that holds the number of one of its live states."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csgraph

from cluster.compiling import for_kernel
from cluster.errors import require
from flemingviot.matrices.chain import KilledChain, NamedChain
from flemingviot.models import kinds
from flemingviot.models.jumps import RARE_CHANCE, JumpModel
from flemingviot.models.matrix.jump_table import TableWalk
from flemingviot.models.matrix.tables import RateTables
from flemingviot.models.model import Enumeration, Features, Model
from flemingviot.readers.values import read_per_state

REGIONS = 64


class MatrixModel(JumpModel):
    """The user's matrix; or that of an `origin`, whose state at each row is in `states`."""

    width, components = 1, np.empty(0, int)
    is_continuous = rows_are_coordinates = False

    def __init__(
        self, chain: KilledChain, origin: Model | None = None, states: np.ndarray | None = None
    ) -> None:
        self.description = {"kind": "matrix", "chain": chain, "states": states}
        self.description["origin"] = origin and origin.description
        self.chain, self._origin, self.read = chain, origin, origin.read if origin else chain.read
        if origin:
            self.chain = NamedChain(**vars(chain), states=states, state_name=origin.state_name)
        self.states = np.arange(chain.size, dtype=np.int32)[:, None] if states is None else states
        self.shift = float(chain.killing.min())
        self.exits = origin.exits if origin else tuple(chain.exits or ["killing"])
        self.channels = int(np.diff(chain.rates.indptr).max())
        self._progress = np.empty((chain.size, 0))

    @classmethod
    def restored(cls, keys: dict[str, Any], code: Any) -> Self:
        if keys["origin"] is None:
            kinds.refuse_code(code)
            return cls(keys["chain"])
        return cls(keys["chain"], kinds.restored(keys["origin"], code), keys["states"])

    def build(self) -> Self:
        """A matrix is its own `Description`."""
        return self

    def with_features(self, key: str, features: Any) -> "MatrixModel":
        """From one number for each state, a file of them, or a function of the labels.

        The key `features` takes a list of such.
        """
        labels, is_list = (
            self.chain.labels,
            key == "features" and isinstance(features, list | tuple),
        )
        given = [
            one(labels) if callable(one) else one for one in (features if is_list else [features])
        ]
        require(given, "features is empty. Give one or more, or leave it out.")
        columns, said = zip(
            *(read_per_state(one, labels, f"--{key}") for one in given), strict=True
        )
        model = MatrixModel(replace(self.chain, read=self.read + "".join(said)))
        names = [f"feature {k + 1}" for k in range(len(given))] if len(given) > 1 else ["progress"]
        model.features = Features(tuple(names), are_given=True)
        model._progress = np.column_stack(columns)[self.chain.live].astype(float)
        return model

    @property
    def origin(self) -> Model:
        return self._origin or self

    def origin_states(self, states: np.ndarray) -> np.ndarray:
        return self.states[states[:, 0]]

    @cached_property
    def tables(self) -> RateTables:
        """Of single particles."""
        return RateTables(self.chain, 1)

    @cached_property
    def regions(self) -> tuple[np.ndarray, np.ndarray]:
        """Some scattered seed states, and for each state the number of the nearest seed."""
        size = self.chain.size
        if size <= REGIONS:
            return np.arange(size), np.arange(size)
        # One seed in each stretch of the numbering; evenly spaced ones would line up on a grid.
        borders = np.linspace(0, size, REGIONS + 1).astype(int)
        seeds = np.random.default_rng(0).integers(borders[:-1], borders[1:])
        nearest = csgraph.dijkstra(
            self.chain.rates, False, seeds, return_predecessors=True, unweighted=True, min_only=True
        )[2]
        return seeds, np.where(nearest < 0, REGIONS, np.searchsorted(seeds, nearest))

    @cached_property
    def can_be_killed(self) -> bool:
        """Beyond the `shift`."""
        return bool(self.tables.killing.any())

    @cached_property
    def has_rare_jumps(self) -> bool:  # type: ignore[override]
        rates = self.chain.rates
        totals = np.repeat(self.tables.totals[0], np.diff(rates.indptr))
        return bool((rates.data < RARE_CHANCE * totals).any())

    @cached_property
    def _compressed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rates = self.chain.rates
        ends = for_kernel(rates.indices, np.int32)
        return for_kernel(rates.indptr, np.int64), ends, for_kernel(rates.data, float)

    def process(self) -> Any:
        return TableWalk(self.tables.tight_dynamics, self.tables.killing, self._compressed)

    def exits_taken(self, rows: np.ndarray, stream: np.random.Generator) -> np.ndarray:
        if not self.chain.exits:
            return super().exits_taken(rows, stream)
        running = np.cumsum([rates[rows[:, 0]] for rates in self.chain.exits.values()], axis=0)
        return (running[:-1] < stream.random(len(rows)) * running[-1]).sum(axis=0)

    def starts(
        self, count: int, replica: int, stream: np.random.Generator, members: int = 1
    ) -> np.ndarray:
        """The first replica's own state is the slowest, as the likeliest trap. The others take the
        regions' seeds in golden-ratio order."""
        rows = stream.integers(self.chain.size, size=(count, members), dtype=np.int32)
        seeds = self.regions[0]
        seed = seeds[int(replica * 0.6180339887 % 1 * len(seeds))]
        rows[::2] = seed if replica else self.tables.totals[0].argmin()
        return rows

    def observables(self, states: np.ndarray) -> dict[str, np.ndarray]:
        """None: those of an enumerated model are its `origin`'s."""
        return {}

    def measure(self, rows: np.ndarray) -> np.ndarray:
        return self._progress[rows[:, 0]]

    def enumerated(self, most: int) -> Enumeration:
        return Enumeration(self.chain, self.states)

    def explain(self, row: np.ndarray) -> str:
        return f"the rates of state {self.chain.label(row[0])} overflow. Scale them down."


def as_matrix(model: Model, found: Enumeration) -> MatrixModel:
    return model if isinstance(model, MatrixModel) else MatrixModel(found.chain, model, found.rows)


def tabulated(model: Model, most: int) -> Model:
    """As a matrix, if it has no more than so many states."""
    found = model.enumerated(most) if most else None
    return model if found is None else as_matrix(model, found)
