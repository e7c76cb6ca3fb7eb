"""From what a method found to a result, in the terms of the user's matrix or model."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cluster.store import Variable, with_error
from cluster.streams import generator
from flemingviot.matrices.chain import KilledChain
from flemingviot.matrices.exits import exit_shares
from flemingviot.quasistationary.problem import Problem
from flemingviot.quasistationary.result import QsdResult

if TYPE_CHECKING:
    from flemingviot.stratified.strata import Strata

_SAMPLES = 1024


def _lengths(problem: Problem) -> list[int]:
    given, measures = problem
    return [
        0 if given.chain is None else given.chain.size,
        0 if measures is None else measures.size,
        0 if given.strata is None else len(given.strata.centres),
    ]


class Findings(NamedTuple):
    summary: dict[str, Any]
    estimates: np.ndarray
    """A row for φ and perhaps one for ψ: the live states, the measures, then the bins."""
    errors: np.ndarray
    history: dict[str, Variable]
    samples: list[np.ndarray]

    @classmethod
    def unknown(cls, problem: Problem, summary: dict[str, Any]) -> Findings:
        nothing = np.full((1, sum(_lengths(problem))), math.nan)
        return cls(summary, nothing, nothing, {}, [])


def _by_state(
    chain: KilledChain, strata: Strata | None, law_name: str, laws: np.ndarray, errors: np.ndarray
) -> dict[str, Variable]:
    variables = {"state": Variable(("state",), chain.labels)}
    bins = np.zeros(chain.size, int) if strata is None else strata.bins_of_states()
    for name, law, error in zip((law_name, "psi"), np.maximum(laws, 0), errors, strict=False):
        if error.any() and (seen := law > 0).any():
            # An unseen state is not known to be empty: it could be as likely as the rarest seen.
            rarest = np.full(bins.max() + 1, np.inf)
            np.minimum.at(rarest, bins[seen], law[seen])
            rarest[np.isinf(rarest)] = rarest.min()
            error = np.where(seen, error, np.fmax(error, rarest[bins]))
        variables |= with_error(name, ("state",), chain.full_length(law), chain.full_length(error))
    return variables | {
        "absorbing": Variable(("state",), chain.full_length(np.ones(chain.size)) == 0)
    }


def _states_of_model(problem: Problem, found: Findings, seed: int) -> dict[str, Variable]:
    """States drawn from φ and, where there is a list, what each of its states is."""
    given, measures = problem
    assert measures is not None
    space, samples = measures.space, found.samples
    across = space.component_dimension
    variables = {across: Variable((across,), space.components)}
    if given.chain is not None and given.rows is not None:
        live = space.decode(given.rows)
        table = np.zeros((len(given.chain.labels), live.shape[1]), live.dtype)
        if live.dtype.kind == "f":
            table[:] = math.nan
        table[given.chain.live] = live
        variables["configuration"] = Variable(("state", across), table)
        law = np.maximum(found.estimates[0, : given.chain.size], 0)
        if law.sum() > 0:
            samples = [generator(seed).choice(given.rows, _SAMPLES, p=law / law.sum())]
    if samples:
        variables["samples"] = Variable(("sample", across), space.decode(np.concatenate(samples)))
    return variables


def law_report(
    problem: Problem, found: Findings, options: dict[str, Any], law_name: str
) -> tuple[dict[str, Any], dict[str, Variable]]:
    """The summary and the arrays that any law of these states has, with or without killing."""
    (chain, *_, strata), measures = problem
    parts = np.split(np.array([found.estimates, found.errors]), np.cumsum(_lengths(problem))[:2], 2)
    kind = "rates" if chain is None else chain.kind
    variables: dict[str, Variable] = {}
    summary: dict[str, Any] = found.summary | {
        "warnings": [*(() if chain is None else chain.notes), *found.summary["warnings"]],
        "read": measures.space.read if measures else chain and chain.read,
        "seed": options["seed"],
        "method": options["method"],
        "kind": kind,
        "observables": {},
    }
    if chain is not None:
        variables |= _by_state(chain, strata, law_name, *parts[0])
    if measures is not None:
        means, errors = parts[1][:, 0]
        if options["method"] != "exact":
            errors = measures.with_unseen(means, errors)
        summary["observables"] = measures.observables(means, errors)
        summary["marginals"] = [marginal.name for marginal in measures.space.marginal_layout]
        summary["warnings"] += [*measures.space.notes, *measures.warnings(means)]
        variables |= measures.variables(means, errors)
        variables |= _states_of_model(problem, found, options["seed"])
    if strata is not None:
        weights, errors = parts[2][:, 0]
        summary |= {"bins": len(weights), "flight_time": strata.duration}
        variables |= with_error("bin_weight", ("bin",), np.maximum(weights, 0), errors)
        variables["bin_progress"] = Variable(("bin", "coordinate"), strata.centres)
    return summary, variables


def qsd_result(problem: Problem, found: Findings, options: dict[str, Any]) -> QsdResult:
    summary, variables = law_report(problem, found, options, "qsd")
    summary["eigenvalue"] = (summary["kind"] == "transition") - summary["decay_rate"]
    if (chain := problem.given.chain) is not None and chain.exits is not None:
        law, errors = (variables[name].values[chain.live] for name in ("qsd", "qsd_se"))
        summary["exits"] = exit_shares(chain, law, errors)
    if "chosen_because" in options:
        summary["warnings"].append(
            f"Stratified, because in a pilot run {options['chosen_because']}."
        )
    return QsdResult(summary, variables | found.history, options)
