"""A diffusion as a `JumpModel`. A row holds the number of the cell along each axis."""

import functools
import math
from pathlib import Path
from typing import Any

import numpy as np

from cluster.errors import InputError, require
from flemingviot.formulas import generated
from flemingviot.formulas.tree import Formula
from flemingviot.models.diffusion import bounds, exits, source, survey
from flemingviot.models.diffusion.averages import cell_mean
from flemingviot.models.diffusion.chain import MISSED_REGION, GridChain, cells_text
from flemingviot.models.diffusion.densities import MOST_ENUMERATED_CELLS, Densities
from flemingviot.models.diffusion.walk import BOUND, PLACE
from flemingviot.models.jumps import JumpModel
from flemingviot.models.model import Enumeration, Features
from flemingviot.models.process import Process
from flemingviot.wording import name_states

_SCATTERED_POINTS = 1 << 16


class DiffusionModel(JumpModel):
    component_dimension = "axis"
    most_tabulated_states = MOST_ENUMERATED_CELLS

    def __init__(
        self,
        description: dict[str, Any],
        chain: GridChain,
        observables: dict[str, Formula],
        features: dict[str, Formula],
        densities: Densities,
    ) -> None:
        self.description, self.chain, self._observables = description, chain, observables
        self._measured = features or exits.features_of(chain.axes, chain.absorbing, chain.killing)
        self._densities = densities
        leading = 0 if features else len(self._measured)
        self.features = Features(tuple(self._measured), leading, bool(features))
        self.width, self.channels = len(chain.axes), 2 * len(chain.axes)
        self.components = np.array([axis.name for axis in chain.axes])
        self.read = f"a diffusion along {name_states(self.components)}"
        self.marginal_layout = densities.layout
        self.exits = ("absorbed",) * bool(
            chain.absorbing
            or chain.killing.variables
            or chain.killing.value
            or any("absorbing" in axis.boundaries for axis in chain.axes)
        )
        self.notes = (
            f"This is the chain on {cells_text(chain.shape)} cells. The errors leave out how far "
            "that is from the diffusion itself.",
        )
        survey.check(chain)
        self._reach = bounds.region_reach(chain)
        if self._reach is None:
            raise InputError(MISSED_REGION)

    @functools.cached_property
    def _survey(self) -> survey.Survey:
        return survey.survey(self.chain)

    @functools.cached_property
    def _prepared(self) -> tuple[source.Source, bounds.Tables]:
        code = source.write(self.chain, list(self._measured.values()))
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
            places=_scratch(self.width, PLACE),
            bounds=_scratch(self.channels, BOUND),
        )

    def measure(self, rows: np.ndarray) -> np.ndarray:
        """Without compiling."""
        points = self.chain.points(rows)
        columns = [formula.evaluate(points) for formula in self._measured.values()]
        return np.column_stack([np.empty((len(rows), 0)), *columns])

    def starts(self, count: int, replica: int, stream: np.random.Generator) -> np.ndarray:
        return survey.starts_from(self._survey.starts, count, replica, stream)

    def beside_exits(self, row: np.ndarray) -> np.ndarray:
        return exits.beside_regions(self.chain, row)

    def decode(self, rows: np.ndarray) -> np.ndarray:
        return self.chain.centres(rows)

    def observables(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        points = self.chain.points(rows)
        return {name: formula.evaluate(points) for name, formula in self._observables.items()}

    def explain(self, row: np.ndarray) -> str:
        return self.chain.explain(row)

    def enumerated(self, most: int) -> Enumeration | None:
        if math.prod(self.chain.shape) > most:
            return None
        enumeration = self.chain.enumerated()
        if self.chain.absorbing and enumeration.chain.size == len(enumeration.chain.labels):
            is_walled = any("absorbing" in axis.boundaries for axis in self.chain.axes)
            require(is_walled or self.chain.beside_region(enumeration.rows).any(), MISSED_REGION)
        return enumeration

    def marginals(self, rows: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        return self._densities.sums(rows, weights)

    def absorbing_map(self) -> tuple[dict[str, np.ndarray], np.ndarray] | None:
        return self._densities.map_of(self.chain.absorbing)

    def energies(self, rows: np.ndarray) -> np.ndarray | None:
        return self.chain.energies(self.chain.points(rows))

    @property
    def step_cost(self) -> float:
        return max(self.width / 3, 1.0)

    def segment_overhead(self, rows: np.ndarray) -> float:
        return 2.0 + self.width / 4


class ApproximatingModel(DiffusionModel):
    """One of the chains that approach the continuum. A state stands for the whole of its cell."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.notes, self._at_points = (), self._observables
        widths = self.chain.widths
        self._observables = {name: cell_mean(one, widths) for name, one in self._at_points.items()}

    def scattered(
        self, rows: np.ndarray, weights: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """At pairs of opposite points in each cell. Its centre alone would make a comb."""
        pairs = max(1, _SCATTERED_POINTS // (2 * math.prod(self.chain.shape)))
        # Multiples of irrational numbers fill a cell more evenly than random ones would.
        strides = np.pi ** (1 / np.arange(1.0, self.width + 1)) % 1
        offsets = np.arange(1, len(rows) * pairs + 1)[:, None] * strides % 1 - 0.5
        centres = np.repeat(rows, pairs, axis=0)
        places = np.vstack([centres + offsets, centres - offsets])
        centres = np.vstack([centres] * 2)
        outside = self.chain.absorbed(self.chain.points(places))
        points = self.chain.points(np.where(outside[:, None], centres, places))
        values = {name: formula.evaluate(points) for name, formula in self._at_points.items()}
        return values, np.tile(np.repeat(weights, pairs), 2) / (2 * pairs)


def _scratch(count: int, kind: np.dtype) -> np.ndarray:
    """With room on both sides, so that no two threads write to one line of the cache."""
    return np.zeros(count + 16, kind)[8:-8]
