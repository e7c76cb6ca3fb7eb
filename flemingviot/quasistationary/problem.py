"""What a `qsd` run works on: a matrix, a model with its states listed, or a model without."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cluster.errors import require
from flemingviot.matrices.chain import KilledChain
from flemingviot.models.ranges import Cells
from flemingviot.models.wells import Well

if TYPE_CHECKING:
    from flemingviot.models.measures import Measures
    from flemingviot.models.space import Space
    from flemingviot.stratified.strata import Strata


class Given(NamedTuple):
    """All that a store keeps of it, with what short surveys found before the run."""

    chain: KilledChain | None = None
    rows: np.ndarray | None = None
    """A model's state for each row of the chain."""
    description: dict[str, Any] | None = None
    histograms: dict[str, Cells] | None = None
    scale: tuple[Any, ...] | None = None
    """An `unlisted.Scale`, which a run on a matrix need not import."""
    wells: tuple[Well, ...] | None = None
    """Those of a model that is not listed, or None if nothing has looked for them."""
    strata: Strata | None = None


class Problem(NamedTuple):
    """What is `given`, with the measures of its model if it has one."""

    given: Given
    measures: Measures | None = None

    @classmethod
    def of(cls, given: Given | KilledChain, space: Space | None = None) -> Problem:
        """The `space` is made from its description unless it is at hand."""
        if isinstance(given, KilledChain):  # As version 0.1 stored it.
            given = Given(given)
        if given.description is None:
            return cls(given)
        from flemingviot.models.description import described
        from flemingviot.models.measures import Measures

        if space is None:
            keys = given.description
            if keys["kind"] == "reactions":  # Stores without this key hold every species.
                keys = {"keep_unread": True} | keys
            model = described(keys)
            for key in model.path_keys:
                require(
                    isinstance(getattr(model, key), dict | None),
                    f"The store names a file as its model's {key}, where it should hold what was "
                    "read. Run it afresh.",
                )
            space = model.space()
        space.wells = given.wells
        return cls(given, Measures(space, given.histograms or {}))

    @classmethod
    def resumed(cls, given: Given | KilledChain, model: Any) -> Problem:
        """A store holds no code, so a `model` of the user's own functions must be given again."""
        stored = getattr(given, "description", None) or {}
        if "digest" not in stored:
            require(model is None, "This store holds its whole model. Leave out --model.")
            return cls.of(given)
        from flemingviot.models.custom.loading import space_again

        return cls.of(given, space_again(stored, model))

    def subject(self, paired: bool) -> Any:
        """The model for particles: a `MatrixModel` if there is a chain, or an `UnlistedModel`."""
        from flemingviot.matrices.model import MatrixModel

        given, measures = self
        if measures is None:
            assert given.chain is not None
            return MatrixModel(given.chain, paired)
        from flemingviot.models.space import Listing
        from flemingviot.models.tabulated import TabulatedModel
        from flemingviot.models.unlisted import Scale, UnlistedModel

        if given.chain is not None and given.rows is not None:
            return TabulatedModel(Listing(given.chain, given.rows), measures, paired)
        assert given.scale is not None
        return UnlistedModel(measures, Scale(*given.scale))
