"""The `Route` of a diffusion: to the limit of its grids' answers, or to an integrator."""

import math
from functools import cached_property

from flemingviot.continuum.exactly import solved_continuum
from flemingviot.continuum.lines import Goal
from flemingviot.continuum.planes import with_corners
from flemingviot.continuum.planning import GridPlan, plan_grids
from flemingviot.continuum.two_grids import TwoGridRun
from flemingviot.methods.method import Method, SamplingMethod
from flemingviot.methods.run import MethodRun
from flemingviot.models.diffusion.densities import MOST_ENUMERATED_CELLS, density_bins
from flemingviot.models.diffusion.description import Diffusion
from flemingviot.models.diffusion.starts import has_jumps
from flemingviot.models.model import Model
from flemingviot.runs.execution import Run
from flemingviot.runs.prepared import Prepared
from flemingviot.runs.result import Result

# More take the integrator too long to compile.
_MOST_STEPPED_AXES = 64


class Continuum:
    """On grids, what it prepares, and so what a pilot run sees, is the finer of two."""

    def __init__(self, diffusion: Diffusion, method: Method) -> None:
        self._diffusion, self._goal = diffusion, Goal(method.budget.rtol, method.kind == "qsd")
        self._equation = diffusion.equation()
        self._model: Model | None = None

    @cached_property
    def _plan(self) -> GridPlan:
        return plan_grids(self._diffusion, self._goal)

    def solve(self, method: Method, cheap_only: bool) -> Result | None:
        fewest = math.prod(density_bins(axis.cells) for axis in self._equation.axes)
        if cheap_only and (self._equation.beyond_grids or fewest > Model.most_cheap_states):
            return None
        return solved_continuum(self._diffusion, self._plan, method, cheap_only)

    def _takes_steps(self) -> bool:
        """A grid is quicker while it is a table of rates."""
        equation, axes = self._equation, self._equation.axes
        if equation.beyond_grids:
            return True
        if not 2 < len(axes) <= _MOST_STEPPED_AXES:
            return False
        is_large = math.prod(axis.cells for axis in axes) > MOST_ENUMERATED_CELLS
        is_large = is_large or math.prod(self._plan.shown) > MOST_ENUMERATED_CELLS
        return is_large and not has_jumps(equation, axes)

    def _first_model(self, method: SamplingMethod) -> Model:
        if not method.needs_jumps and self._takes_steps():
            return self._diffusion.in_steps().build()
        if self._goal.kills:
            self._plan = with_corners(self._diffusion, self._plan, self._goal.rtol)
        return self._diffusion.on_grid(self._plan.fine, self._plan.shown).build()

    def prepare(self, method: SamplingMethod) -> Prepared:
        prepared = method.prepare(self._model or self._first_model(method))
        self._model = prepared.model
        return prepared

    def run(self, method: SamplingMethod, prepared: Prepared) -> Run:
        if prepared.model.integration_step:
            return MethodRun(method, prepared)
        return TwoGridRun.new(method, self._diffusion, self._plan, prepared)
