"""The exact answer, in the form that particle runs give theirs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cluster.errors import require
from flemingviot.quasistationary.problem import Given, Problem
from flemingviot.quasistationary.report import Findings
from flemingviot.result import CONVERGED

if TYPE_CHECKING:
    from flemingviot.matrices.chain import KilledChain
    from flemingviot.matrices.exact import Eigenpair
    from flemingviot.models.description import Histogram
    from flemingviot.models.space import Listing, Space


def _findings(pair: Eigenpair, measured: np.ndarray, measured_se: np.ndarray) -> Findings:
    summary = {
        "verdict": CONVERGED,
        "reasons": [],
        "warnings": list(pair.notes),
        "interrupted": False,
        "decay_rate": pair.decay_rate,
        "decay_rate_se": pair.decay_rate_se,
        "events": 0,
    }
    estimates = np.array([np.append(law, measured) for law in (pair.qsd, pair.psi)])
    known = (0 * pair.qsd if error is None else error for error in (pair.qsd_se, pair.psi_se))
    errors = np.array([np.append(error, measured_se) for error in known])
    return Findings(summary, estimates, errors, {}, [])


def solved_chain(chain: KilledChain, cheap_only: bool) -> tuple[Problem, Findings] | None:
    from flemingviot.matrices import exact

    pair = exact.solve(chain, cheap_only)
    nothing = np.empty(0)
    return None if pair is None else (Problem(Given(chain)), _findings(pair, nothing, nothing))


def solved_model(
    space: Space, histograms: dict[str, Histogram], cheap_only: bool
) -> tuple[Problem, Findings] | None:
    solved = space.solve(cheap_only)
    require(
        solved or cheap_only,
        "--method exact cannot list this model's states: they are too many, or no truncation "
        "holds them. Leave out --method, so that particles are used.",
    )
    return solved and model_findings(space, histograms, *solved)


def model_findings(
    space: Space, histograms: dict[str, Histogram], listing: Listing, pair: Eigenpair
) -> tuple[Problem, Findings]:
    from flemingviot.models.measures import histogram_cells

    chain, rows = listing
    # Far tails would stretch the histograms, unless the way out leads through them.
    seen = pair.qsd >= 1e-6 * min(
        pair.qsd.max(), pair.qsd[(pair.qsd * chain.killing).argmax()] or 1
    )
    cells = histogram_cells(space, histograms, rows[seen], 0.0)
    problem = Problem.of(Given(chain, rows, space.description, cells), space)
    assert problem.measures is not None
    means = problem.measures.sums(rows, pair.qsd)
    errors = np.zeros_like(means)
    if pair.qsd_se is not None:
        errors = problem.measures.errors(rows, pair.qsd_se, means)
    return problem, _findings(pair, means, errors)
