"""From a chain or a model to the `Problem` of one particle method, by short seeded surveys."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cluster.errors import require
from cluster.streams import generator
from flemingviot.quasistationary.problem import Given, Problem

if TYPE_CHECKING:
    from flemingviot.matrices.chain import KilledChain
    from flemingviot.models.description import Histogram
    from flemingviot.models.space import Space

# The pairs of a table are far quicker than those of rows, and have a better estimator.
_MOST_PAIRED_STATES = 1 << 18
MOST_BINNED_WORDS = {1: 8192, 2: 400}
"""The widest row for `stratified`, by the number of coordinates. It may hold a million rows."""


def chain_problem(
    chain: KilledChain, progress: np.ndarray | None, options: dict[str, Any]
) -> Problem:
    """`progress` holds one or two coordinates for each live state."""
    problem = Problem(Given(chain))
    if options["method"] != "stratified":
        return problem
    return problem._replace(given=_with_table_strata(problem, progress, options))


def model_problem(
    space: Space, histograms: dict[str, Histogram], options: dict[str, Any]
) -> Problem:
    from flemingviot.models import flying
    from flemingviot.models.measures import histogram_cells
    from flemingviot.stratified.rare_jumps import rare_jumps
    from flemingviot.stratified.survey import Survey
    from flemingviot.stratified.ways_out import ways_out

    method, stream = options["method"], generator(options["seed"])
    most = space.most_tabulated_states
    if method in ("swap", "ins"):
        space.refuse_if_irreversible()
        most = _MOST_PAIRED_STATES
    listing = space.listing(most) if most else None
    given = Given(description=space.description)
    if listing is not None:
        cells = histogram_cells(space, histograms, listing.rows, 0.0)
        given = given._replace(chain=listing.chain, rows=listing.rows, histograms=cells)
        if method == "stratified":
            progress = space.positions(listing.rows)
            given = _with_table_strata(Problem.of(given, space), progress, options)
        return Problem.of(given, space)
    require(
        method != "stratified" or space.width <= MOST_BINNED_WORDS[space.coordinates],
        f"a state of this model is {space.width:,} numbers, too many to keep particles in every "
        f"bin: stratified takes {MOST_BINNED_WORDS[2]:,} with two progress coordinates, and "
        f"{MOST_BINNED_WORDS[1]:,} with one. Use --method plain, or a single --progress.",
    )
    if space.wells is None:  # `auto` may prepare twice.
        space.wells = space.find_wells()
    given = given._replace(wells=space.wells)
    if method == "stratified":
        survey = Survey(space, stream)
        strata, rows = survey.along_progress(options["bins"]), survey.seen.rows
        jumps = rare_jumps(space, survey.seen, stream)
        ways = ways_out(space, rows, survey.seen.weights, survey.rate, stream)
        given = given._replace(
            strata=strata._replace(rare_jumps=jumps, ways_out=ways and tuple(ways))
        )
    else:
        rows = flying.survey(space, stream)
    cells, scale = histogram_cells(space, histograms, rows, 0.75), flying.scale_of(space, rows)
    return Problem.of(given._replace(histograms=cells, scale=tuple(scale)), space)


def _with_table_strata(
    problem: Problem, progress: np.ndarray | None, options: dict[str, Any]
) -> Given:
    from flemingviot.stratified.matrix_bins import bins_from_rates
    from flemingviot.stratified.survey import Survey
    from flemingviot.stratified.terrain import TableTerrain

    model, stream = problem.subject(paired=False), generator(options["seed"])
    positions = np.zeros((model.chain.size, 2))
    if progress is None:
        positions[:, 0], costs = bins_from_rates(model.chain.rates, model.killing, options["bins"])
        found = Survey(TableTerrain(model, positions), stream).of_given_bins(costs[:, None])
    else:
        positions[:, : progress.shape[1]] = progress
        survey = Survey(TableTerrain(model, positions), stream)
        found = survey.along_progress(options["bins"])
        if problem.measures is not None:
            from flemingviot.stratified.ways_out import ways_out

            rows, rate = model.states(survey.seen.rows), survey.rate + model.shift
            ways = ways_out(model.space, rows, survey.seen.weights, rate, stream)
            found = found._replace(ways_out=ways and tuple(ways))
    return problem.given._replace(strata=found._replace(positions=positions))
