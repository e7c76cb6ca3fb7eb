"""`fv.gibbs` on described models. All that are not listed share one compiled process."""

import numpy as np
import pytest
from numba import cloudpickle
from scipy import special

import flemingviot as fv
from flemingviot.methods.tempering import probes, survey
from flemingviot.methods.tempering.jumps import JumpSampler
from flemingviot.models.custom.model import CustomModel
from flemingviot.models.jumps import JumpModel
from flemingviot.runs.execution import execute
from tests.support.gibbs_runs import ONE_THREAD, run

pytestmark = pytest.mark.slow

SPINS = 16


def rate(spins, move, coupling, field, drive):
    """Every spin feels all the others. Any further moves are other ways to turn a spin up."""
    site = move % len(spins)
    pull = coupling * (spins.sum() - spins[site]) / len(spins) + field + drive * spins[site - 1]
    flips = 1 / (1 + np.exp(2 * spins[site] * pull))
    return flips if move < len(spins) else flips * (spins[site] < 0)


def flip(spins, move):
    spins[move % len(spins)] *= -1


def total(spins):
    return spins.sum()


def magnet(coupling=3.0, field=0.03, drive=0.0, spins=SPINS, ways=1):
    return fv.Custom(
        initial=np.ones(spins, int),
        moves=ways * spins,
        rate=rate,
        jump=flip,
        observables={"total": total},
        parameters={"coupling": coupling, "field": field, "drive": drive},
    )


def mean_total(coupling, field, spins=SPINS):
    up = np.arange(spins + 1)
    total = 2 * up - spins
    energy = -coupling * total**2 / (2 * spins) - field * total
    return special.softmax(np.log(special.comb(spins, up)) - energy) @ total


def score(result, name, truth):
    return abs(result.observables[name]["mean"] - truth) / result.observables[name]["se"]


@pytest.fixture
def unlisted(monkeypatch):
    """Small models take the way of large ones, with a shorter survey."""
    monkeypatch.setattr(CustomModel, "most_cheap_states", 8)
    monkeypatch.setattr(survey, "WORK", 1e7)
    monkeypatch.setattr(probes, "WORK", 1e7)


@pytest.mark.parametrize("method", ["tempering", "infinite"])
def test_a_cold_magnet_is_weighed_without_a_list(unlisted, method):
    result = run(magnet(), method, draws=30_000)
    assert result.verdict == "converged"
    assert "law" not in result.variables
    assert score(result, "total", mean_total(3.0, 0.03)) < 4
    assert result.observables["total"]["se"] < 0.5
    assert result.total_histogram.sum() == pytest.approx(1)
    assert set(np.diff(result.total_bin)) == {2}


def test_channels_that_make_the_same_jump_are_summed(unlisted):
    result = run(magnet(0.5, -0.2, spins=4, ways=3), "metropolis", draws=10_000)
    assert result.verdict == "converged"
    assert score(result, "total", mean_total(0.5, -0.2 + np.log(3) / 2, 4)) < 4
    assert result.observables["total"]["se"] < 0.06


def test_tempering_exposes_metropolis_chains_that_are_stuck_alike(unlisted, monkeypatch):
    def in_one_well(self, chain, rungs, stream):
        return self._starts.taken(np.full(rungs, self._starts.rows.sum(axis=1).argmax()))

    monkeypatch.setattr(JumpSampler, "start", in_one_well)
    result = run(magnet(), "metropolis", draws=20_000)
    assert result.rhat_max < 1.1
    assert "where a run of tempering gives" in result.reasons[0]


@pytest.mark.parametrize(
    ("model", "message"),
    [(magnet(drive=0.3), r"cycle through the edge from \["), (magnet(field=-1e3), "never back")],
)
def test_a_model_that_is_not_reversible_is_refused(unlisted, model, message):
    with pytest.raises(fv.InputError, match=f"not reversible.*{message}.*Use `qsd`"):
        run(model)


def test_an_irreversible_model_does_not_pass_when_its_cycles_go_unchecked(unlisted, monkeypatch):
    monkeypatch.setattr(survey, "MOST_WORK", 1e7)
    monkeypatch.setattr(survey, "check_around", pytest.fail)
    try:
        result = run(magnet(0.5, drive=0.3, spins=300), draws=2000, chains=4, rungs=2)
    except fv.InputError as error:
        assert "not reversible" in str(error)  # noqa: PT017
    else:
        assert "disagree" in result.reasons[0] or "drifts" in result.reasons[0]


def test_a_run_can_be_sent_to_workers_and_resumed(unlisted, monkeypatch, tmp_path):
    def through_a_pickle(run, *arguments):
        run.program = cloudpickle.loads(cloudpickle.dumps(run.program))
        return execute(run, *arguments)

    direct = run(magnet(), out=tmp_path / "run", draws=300)
    monkeypatch.setattr("flemingviot.methods.answer.execute", through_a_pickle)
    assert run(magnet(), draws=300).summary == direct.summary
    longer = fv.resume(tmp_path / "run", draws=500, model=magnet(), resources=ONE_THREAD)
    assert longer.draws >= 500 > direct.draws


def test_a_listed_diffusion_has_its_boltzmann_law_however_steep():
    axes = {"x": {"from": -3, "to": 3, "cells": 60, "boundary": "reflecting"}}
    potential = "30 * (x**2 - 1)**2 + x / 4 + x**10"
    keys = {"noise": 2, "axes": axes, "fixed_grid": True}
    model = fv.Diffusion(potential=potential, observables={"position": "x"}, **keys)
    x = np.linspace(-2.95, 2.95, 60)
    law = special.softmax(-(30 * (x**2 - 1) ** 2 + x / 4 + x**10))
    result = run(model, draws=300_000)
    assert result.verdict == "converged"
    assert result.law_exact == pytest.approx(law)
    assert score(result, "position", law @ x) < 4
    assert result.observables["position"]["se"] < 0.03


def switch(height, threshold, others=""):
    """X is born faster once it is many. Returns the law of X too."""
    names = ["X", *others]
    reactions = [{"equation": f"{name} -> 0", "rate": 1} for name in names]
    reactions += [{"equation": f"0 -> {name}", "rate": 1} for name in others]
    reactions += [{"equation": "0 -> X", "propensity": "2 + a * X^4 / (X^4 + k^4)"}]
    parameters, x = {"a": height, "k": threshold}, np.arange(20_000.0)
    rises = np.log(2 + height * x**4 / (x**4 + float(threshold) ** 4)) - np.log(x + 1)
    model = fv.Reactions(
        initial=dict.fromkeys(names, 2), reactions=reactions, parameters=parameters
    )
    return model, special.softmax(np.append(0, np.cumsum(rises)))


@pytest.fixture
def short_lists(monkeypatch):
    """On tables, every network has the same compiled process."""
    monkeypatch.setattr(JumpModel, "most_cheap_states", 3000)
    monkeypatch.setattr("flemingviot.models.reactions.model.unrolled", lambda *_: None)
    monkeypatch.setattr(survey, "WORK", 1e7)
    monkeypatch.setattr(probes, "WORK", 2e7)


@pytest.mark.parametrize(("height", "threshold"), [(3, 1), (8000, 1500)], ids=["near", "far"])
def test_endless_states_are_truncated_around_the_well_that_has_the_weight(
    short_lists, height, threshold
):
    model, law = switch(height, threshold)
    result = run(model, draws=20_000, rungs=2, hottest=0.5)
    assert "truncated" in result.warnings[0]
    assert result.law_exact == pytest.approx(law[result.state], abs=1e-12)
    assert result.law_exact @ result.state == pytest.approx(law @ np.arange(len(law)))
    assert score(result, "X", law @ np.arange(len(law))) < 4


def test_a_far_well_is_found_without_a_list(short_lists):
    model, law = switch(2000, 400, "YZ")
    result = run(model, draws=20_000, rungs=2, hottest=0.5)
    assert "law" not in result.variables
    assert score(result, "X", law @ np.arange(len(law))) < 4
    assert result.observables["X"]["se"] < 30


def test_far_wells_of_like_weight_do_not_converge(short_lists):
    model, law = switch(2000, 547.5, "YZ")
    assert 0.01 < law[:500].sum() < 0.99
    assert run(model, draws=4000, rungs=4).verdict == "not converged"
