"""What a `qsd` or a `gibbs` run works on: a model, and what short surveys found out about it."""

from typing import Any, NamedTuple, Self

import numpy as np

from cluster.errors import require
from flemingviot.matrices.chain import KilledChain
from flemingviot.models import kinds
from flemingviot.models.matrix.model import MatrixModel
from flemingviot.models.measures import Measures, histogram_cells
from flemingviot.models.model import Model
from flemingviot.models.ranges import Cells
from flemingviot.models.wells import Well
from flemingviot.runs.estimators import EnumeratedEstimator, LawEstimator, SampledEstimator
from flemingviot.wording import suggestion

# Histograms reach this share of their range beyond the states that a survey saw.
_MARGIN = 0.75


class Setup(NamedTuple):
    """A `Prepared` as a store keeps it."""

    description: dict[str, Any]
    histograms: dict[str, Cells]
    wells: tuple[Well, ...] | None
    layout: Any
    has_squares: bool = False


RECORDS = Setup, KilledChain, Cells, Well
"""The classes that a `Setup` holds, beside those of its layout."""


def check_monitor(monitor: str, names: list[str]) -> None:
    none = "This model has none. Add it to its observables."
    remedy = suggestion(monitor, names) if names else none
    require(monitor in names, f"--monitor is {monitor!r}, which is not an observable. {remedy}")


class Prepared:
    """The `layout` is the method's own: its bins, say, or its ladder."""

    def __init__(
        self,
        model: Model,
        histograms: dict[str, Cells],
        layout: Any = None,
        has_squares: bool = True,
    ) -> None:
        self.model, self.layout = model, layout
        self.measures = Measures(model.origin, histograms, has_squares)

    @classmethod
    def covering(cls, model: Model, seen: np.ndarray, layout: Any = None) -> Self:
        """With histograms for these states of the model's origin."""
        margin = 0.0 if isinstance(model, MatrixModel) else _MARGIN
        return cls(model, histogram_cells(model.origin, seen, margin), layout)

    @classmethod
    def restored(cls, setup: Setup, code: Any = None) -> Self:
        model = kinds.restored(setup.description, code)
        model.wells = setup.wells
        return cls(model, setup.histograms, setup.layout, setup.has_squares)

    @property
    def setup(self) -> Setup:
        model, measures = self.model, self.measures
        return Setup(
            model.description, measures.histograms, model.wells, self.layout, measures.has_squares
        )

    def place_of(self, monitor: str | None) -> int | None:
        """That of this observable's mean among an estimator's estimates."""
        if monitor is None:
            return None
        names = list(self.measures.histograms)
        check_monitor(monitor, names)
        return names.index(monitor) + (
            self.model.chain.size if isinstance(self.model, MatrixModel) else 0
        )

    def estimator(self) -> LawEstimator:
        """For single particles or draws."""
        if isinstance(self.model, MatrixModel):
            return EnumeratedEstimator(self.model, self.measures)
        return SampledEstimator(self.model, self.measures)
