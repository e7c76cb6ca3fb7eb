"""`exact`: the leading eigenpair of a model whose states can be enumerated."""

from typing import Any, cast

import numpy as np

from cluster.errors import require
from cluster.resources import Resources
from flemingviot.matrices.exact import Eigenpair
from flemingviot.methods.method import Method, Route
from flemingviot.models.matrix.model import as_matrix
from flemingviot.models.model import Enumeration, Model
from flemingviot.runs.law_results import QsdResult
from flemingviot.runs.prepared import Prepared
from flemingviot.runs.report import Findings, qsd_result
from flemingviot.runs.result import Result
from flemingviot.runs.verdict import verdict

_SIZES = "particles", "time", "burn_in", "replicas"


class Exact(Method):
    name = "exact"

    def start(self, route: Route, resources: Resources) -> Result:
        return cast(Result, self.attempt(route, cheap_only=False))

    def attempt(self, route: Route, cheap_only: bool) -> Result | None:
        result = route.solve(self, cheap_only)
        if result and any(getattr(self.budget, size) is not None for size in _SIZES):
            note = "Solved exactly, so the sizes given for a particle run had no effect."
            result.warnings.append(note)
        return result


def solved_model(model: Model, options: dict[str, Any], cheap_only: bool) -> QsdResult | None:
    solved = model.solve(cheap_only)
    require(
        solved or cheap_only,
        "--method exact cannot enumerate this model's states: they are too many, or no truncation "
        "holds them. Leave out --method, so that particles are used.",
    )
    return solved and qsd_result(*exact_findings(model, *solved), options)


def exact_findings(model: Model, found: Enumeration, pair: Eigenpair) -> tuple[Prepared, Findings]:
    """In the form that particle runs give theirs."""
    (chain, states), qsd = found, pair.qsd
    # Far tails would stretch the histograms, unless the way out leads through them.
    seen = qsd >= 1e-6 * min(qsd.max(), qsd[(qsd * chain.killing).argmax()] or 1)
    prepared = Prepared.covering(as_matrix(model, found), states[seen])
    means = prepared.measures.centred(prepared.measures.sums(states, qsd))
    means_se = np.zeros_like(means)
    if pair.qsd_se is not None:
        means_se = prepared.measures.errors(states, pair.qsd_se, means)
    summary = verdict([]) | {
        "warnings": list(pair.notes),
        "interrupted": False,
        "decay_rate": pair.decay_rate,
        "decay_rate_se": pair.decay_rate_se,
        "events": 0,
    }
    estimates = np.array([np.append(law, means) for law in (qsd, pair.psi)])
    known = (0 * qsd if error is None else error for error in (pair.qsd_se, pair.psi_se))
    errors = np.array([np.append(error, means_se) for error in known])
    return prepared, Findings(summary, estimates, errors, is_sampled=False)
