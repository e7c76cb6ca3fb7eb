"""A diffusion as a `Space`. A row holds the number of the cell along each axis."""

import functools
import math
from pathlib import Path
from typing import Any

import numpy as np

from cluster.errors import InputError
from flemingviot.models import generated
from flemingviot.models.diffusion import bounds, progress, source, survey
from flemingviot.models.diffusion.chain import MISSED_REGION, GridChain
from flemingviot.models.diffusion.densities import Densities
from flemingviot.models.diffusion.walk import BOUND, NOTHING, PLACE
from flemingviot.models.formulas import Formula, number
from flemingviot.models.space import Listing, Space
from flemingviot.particles.interface import Process


class DiffusionSpace(Space):
    component_dimension = "axis"
    most_tabulated_states = 1 << 18

    def __init__(
        self,
        description: dict[str, Any],
        chain: GridChain,
        observables: dict[str, Formula],
        own_progress: list[Formula],
        densities: Densities,
    ) -> None:
        self.description, self.chain, self._observables = description, chain, observables
        self._own_progress, self._densities = own_progress, densities
        self.width, self.channels = len(chain.axes), 2 * len(chain.axes)
        self.components = np.array([axis.name for axis in chain.axes])
        self.marginal_layout = densities.layout
        self.can_be_killed = bool(
            chain.absorbing
            or chain.killing.variables
            or chain.killing.value
            or any("absorbing" in axis.boundaries for axis in chain.axes)
        )
        survey.check(chain)
        self._reach = bounds.region_reach(chain)
        if self._reach is None:
            raise InputError(MISSED_REGION)

    @functools.cached_property
    def _survey(self) -> survey.Survey:
        return survey.survey(self.chain)

    @functools.cached_property
    def _progress(self) -> tuple[int, int]:
        if self._own_progress:
            return NOTHING, NOTHING
        return progress.choose(self.chain, self._survey)

    @functools.cached_property
    def _prepared(self) -> tuple[source.Source, bounds.Tables]:
        code = source.write(self.chain, progress.exit_formula(self.chain), self._own_progress)
        return code, bounds.tabulate(self.chain, code.trackable)

    def process(self) -> Process:
        code, tables = self._prepared
        return generated.load(code.text, Path(__file__).parent).Generated(
            *tables,
            acts=code.acts,
            constants=code.constants,
            noise=self.chain.noise,
            has_potential=self.chain.potential is not None,
            tracks=bool(tables.axes["tracked"].any()),
            reach=self._reach,
            progress=self._progress,
            places=_scratch(self.width, PLACE),
            bounds=_scratch(self.channels, BOUND),
        )

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """`Process.position` at each row, without compiling."""
        chosen = [progress.formula_of(self.chain, choice) for choice in self._progress]
        formulas = [*self._own_progress, number(0)][:2] if self._own_progress else chosen
        points = self.chain.points(rows)
        return np.stack([formula.evaluate(points) for formula in formulas], axis=1)

    def starts(self, count: int, replica: int, stream: np.random.Generator) -> np.ndarray:
        pool = self._survey.starts
        rows = pool[stream.integers(len(pool), size=count)]
        rows[::2] = pool[replica % len(pool)]
        return rows

    def beside_exits(self, row: np.ndarray) -> np.ndarray:
        return progress.beside_regions(self.chain, row)

    def decode(self, rows: np.ndarray) -> np.ndarray:
        return np.stack(list(self.chain.points(rows).values()), axis=1)

    def observables(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        points = self.chain.points(rows)
        return {name: formula.evaluate(points) for name, formula in self._observables.items()}

    def explain(self, row: np.ndarray) -> str:
        return self.chain.explain(row)

    def listing(self, most: int) -> Listing | None:
        return self.chain.listing() if math.prod(self.chain.shape) <= most else None

    def marginals(self, rows: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        return self._densities.sums(rows, weights)

    def energies(self, rows: np.ndarray) -> np.ndarray | None:
        return self.chain.energies(self.chain.points(rows))

    def flight_overhead(self, rows: np.ndarray) -> float:
        return 2.0 + self.width / 4


def _scratch(count: int, kind: np.dtype) -> np.ndarray:
    """With room on both sides, so that no two threads write to one line of the cache."""
    return np.zeros(count + 16, kind)[8:-8]
