"""From what a method found to a summary and arrays, in the terms of the user's model."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cluster.store import Variable, with_error
from cluster.streams import generator
from flemingviot.matrices.chain import KilledChain
from flemingviot.matrices.exits import exit_shares
from flemingviot.models.matrix.model import MatrixModel
from flemingviot.models.model import Model
from flemingviot.runs.law_results import QsdResult
from flemingviot.runs.prepared import Prepared

_SAMPLES = 1024


class Findings(NamedTuple):
    summary: dict[str, Any]
    estimates: np.ndarray
    """A row for φ and perhaps one for ψ: the live states if enumerated, then the measures."""
    errors: np.ndarray
    arrays: Mapping[str, Variable] = {}
    """The method's own."""
    samples: Sequence[np.ndarray] = ()
    bins: np.ndarray | None = None
    """Of each live state, if the method sampled each bin by itself."""
    is_sampled: bool = True

    @classmethod
    def unknown(cls, size: int, summary: dict[str, Any]) -> "Findings":
        nothing = np.full((1, size), math.nan)
        return cls(summary, nothing, nothing)


def _by_state(chain: KilledChain, found: Findings, law_name: str) -> dict[str, Variable]:
    variables = {"state": Variable(("state",), chain.labels)}
    bins = np.zeros(chain.size, int) if found.bins is None else found.bins
    laws, errors = np.maximum(found.estimates[:, : chain.size], 0), found.errors[:, : chain.size]
    for name, law, error in zip((law_name, "psi"), laws, errors, strict=False):
        if error.any() and (seen := law > 0).any():
            # An unseen state is not known to be empty: it could be as likely as the rarest seen.
            rarest = np.full(bins.max() + 1, np.inf)
            np.minimum.at(rarest, bins[seen], law[seen])
            rarest[np.isinf(rarest)] = rarest.min()
            error = np.where(seen, error, np.fmax(error, rarest[bins]))
        variables |= with_error(name, ("state",), chain.full_length(law), chain.full_length(error))
    is_absorbing = chain.full_length(np.ones(chain.size)) == 0
    return variables | {"absorbing": Variable(("state",), is_absorbing)}


def _by_component(model: Model, found: Findings, seed: int) -> dict[str, Variable]:
    """States drawn from the law and, if they are enumerated, what each of them is."""
    origin, samples, across = model.origin, found.samples, model.origin.component_dimension
    variables = {across: Variable((across,), origin.components)}
    if isinstance(model, MatrixModel):
        live = origin.decode(model.states)
        table = np.zeros((len(model.chain.labels), live.shape[1]), live.dtype)
        if live.dtype.kind == "f":
            table[:] = math.nan
        table[model.chain.live] = live
        variables["configuration"] = Variable(("state", across), table)
        law = np.maximum(found.estimates[0, : model.chain.size], 0)
        if law.sum() > 0:
            samples = [generator(seed).choice(model.states, _SAMPLES, p=law / law.sum())]
    if samples:
        variables["samples"] = Variable(("sample", across), origin.decode(np.concatenate(samples)))
    if drawn := origin.absorbing_map():
        places = {f"{name}_map": points for name, points in drawn[0].items()}
        variables |= {name: Variable((name,), points) for name, points in places.items()}
        variables["absorbing_map"] = Variable(tuple(places), drawn[1])
    return variables


def law_report(
    prepared: Prepared, found: Findings, options: dict[str, Any], law_name: str
) -> tuple[dict[str, Any], dict[str, Variable]]:
    """The summary and the arrays that any law of these states has, with or without killing."""
    model, measures, origin = prepared.model, prepared.measures, prepared.model.origin
    variables: dict[str, Variable] = {}
    summary = found.summary | {"read": model.read, "seed": options["seed"]}
    summary |= {"method": options["method"], "kind": "rates", "observables": {}, "variances": {}}
    if isinstance(model, MatrixModel):
        variables |= _by_state(model.chain, found, law_name)
        summary["kind"] = model.chain.kind
        summary["warnings"] = [*model.chain.notes, *summary["warnings"]]
    if len(origin.components):
        first = found.estimates.shape[1] - measures.size
        means, errors = found.estimates[0, first:], found.errors[0, first:]
        errors = measures.with_unseen(means, errors) if found.is_sampled else errors
        summary["observables"] = measures.observables(means, errors)
        summary["variances"] = measures.variances(means, errors)
        summary["marginals"] = [marginal.name for marginal in origin.marginal_layout]
        summary["warnings"] = [*summary["warnings"], *origin.notes, *measures.warnings(means)]
        variables |= measures.variables(means, errors)
        variables |= _by_component(model, found, options["seed"])
    return summary, variables | dict(found.arrays)


def qsd_result(prepared: Prepared, found: Findings, options: dict[str, Any]) -> QsdResult:
    prepared.place_of(options.get("monitor"))
    summary, variables = law_report(prepared, found, options, "qsd")
    summary["eigenvalue"] = (summary["kind"] == "transition") - summary["decay_rate"]
    if isinstance(model := prepared.model, MatrixModel) and model.chain.exits is not None:
        law, errors = (variables[name].values[model.chain.live] for name in ("qsd", "qsd_se"))
        summary["exits"] = exit_shares(model.chain, law, errors)
    return QsdResult(summary, variables, options)
