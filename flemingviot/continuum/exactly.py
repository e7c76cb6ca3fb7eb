"""`exact` on a diffusion: the limit of its chains' exact answers."""

import math
from typing import Any

import numpy as np

from cluster.errors import require
from flemingviot.continuum.extrapolation import Cells
from flemingviot.continuum.planning import GridPlan
from flemingviot.continuum.refinement import Solved, doubled, halved, refine
from flemingviot.continuum.report import Approach, with_bins
from flemingviot.matrices import exact
from flemingviot.models.diffusion.chain import cells_text
from flemingviot.models.diffusion.densities import density_bins
from flemingviot.models.diffusion.description import Diffusion
from flemingviot.models.space import Space
from flemingviot.quasistationary.exactly import model_findings
from flemingviot.quasistationary.report import qsd_result
from flemingviot.quasistationary.result import QsdResult
from flemingviot.result import NOT_CONVERGED, WIDER_THAN_ASKED

# So many cells take no time, and are worth solving for this error. More must be worth more.
_FREE_CELLS, _FINEST_GOAL = 4096, 1e-6


def _affordable(cells: Cells, least: Cells, most: int) -> Cells:
    """Too many cells to list are halved, for as long as they fill the bins of the densities."""
    floors = [max(density_bins(n), 4 * fewest) for n, fewest in zip(cells, least, strict=True)]
    while math.prod(cells) > most:
        fewer = tuple(np.where(np.less(halved(cells), floors), cells, halved(cells)).tolist())
        if fewer == cells:
            break
        cells = fewer
    return cells


def solved_continuum(
    model: Diffusion, plan: GridPlan, options: dict[str, Any], cheap_only: bool
) -> QsdResult | None:
    """None if `cheap_only`, and particles would do better."""
    rtol = options["effort"]["rtol"]
    most = Space.most_cheap_states if cheap_only else Space.most_exact_states
    chain, start = model.formulas()[0], plan.fine
    while (short := np.less(start, np.multiply(plan.least, 4))).any():
        start = tuple(np.where(short, doubled(start), start).tolist())
    start = _affordable(start, np.maximum(plan.least, np.minimum(plan.coarse, 64)), most)

    def solve(cells: Cells) -> Solved | None:
        grid = chain.approximating(cells)
        if math.prod(cells) > most or not grid.has_live_cell():
            return None
        listing = grid.listing()
        # The first grid is needed, and says why if it cannot be solved. The others only help.
        pair = exact.solve(listing.chain, cheap_only or math.prod(cells) > math.prod(start))
        return pair and Solved(cells, listing, pair)

    def goal(cells: int) -> float:
        return min(rtol, _FINEST_GOAL * max(1, cells / _FREE_CELLS) ** 2)

    found = refine(solve, start, plan.least, goal)
    require(
        found or cheap_only,
        f"--method exact would need {cells_text(start)} cells, which are too many to list. Leave "
        "out --method, so that particles are used.",
    )
    if found is None:
        return None
    leading, error = found.leading
    if cheap_only and len(start) > 2 and (found.fault or error > rtol) and not leading.is_slow:
        return None

    results, bins = [], {}
    for cells, listing, pair in reversed(found.solved):
        on_grid = (with_bins(model, bins) if bins else model).on_grid(cells, plan.shown)
        problem, findings = model_findings(on_grid.space(), on_grid.histograms, listing, pair)
        bins = bins or problem.given.histograms or {}
        results.insert(0, qsd_result(problem, findings, options))
    is_listed = min(np.subtract(found.grids[-1], plan.shown)) >= 0
    approach = Approach(model, results, found.grids, plan.shown if is_listed else (), bins)
    variables = approach.variables()
    summary = approach.summary(variables) | {"order": leading.order}
    if found.fault:
        summary |= {"verdict": NOT_CONVERGED, "reasons": [found.fault]}
    elif error > rtol:
        summary["warnings"].append(
            f"The error is {WIDER_THAN_ASKED} for, because a finer grid would take too long."
        )
    return QsdResult(summary, variables, options)
