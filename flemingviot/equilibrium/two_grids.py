"""The Gibbs law of a diffusion."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from flemingviot.continuum.extrapolation import UNCHECKED_SHARE, last_share
from flemingviot.continuum.planning import GridPlan
from flemingviot.continuum.two_grids import TwoGridRun, TwoGrids
from flemingviot.equilibrium.gibbs_run import GibbsRun
from flemingviot.models.description import Model
from flemingviot.result import Result


class TwoGridGibbsRun(TwoGridRun):
    kind: ClassVar = "gibbs"
    records: ClassVar[Sequence[type]] = (*GibbsRun.records, TwoGrids, GridPlan)
    single, effort_key = GibbsRun, "sampling"

    @staticmethod
    def run_of(model: Model, options: dict[str, Any]) -> GibbsRun:
        return GibbsRun.of_model(model, options)

    def error_of(self, summary: dict[str, Any], results: Sequence[Result]) -> float:
        plan, (coarse, fine) = self.given.plan, (one.largest_se or math.nan for one in results)
        share, remainder = (
            last_share([plan.coarse, plan.fine]),
            UNCHECKED_SHARE * summary["grid_correction"],
        )
        summary["largest_se"] = math.hypot(
            (1 + share) * fine, share * coarse, remainder, plan.remainders[1]
        )
        return summary["largest_se"]
