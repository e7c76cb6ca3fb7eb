"""A new kind of model and a new method each take one file and one line, and run with the rest."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

import flemingviot as fv
from flemingviot.cli import app
from flemingviot.methods.fleming_viot import segments
from flemingviot.methods.stratified import stratifier
from flemingviot.models.propagator import ALIVE, Segments
from tests.support import toy_runs
from tests.support.crashes import EVERY_ROUND, Crash, assert_recovers, fail_in_round
from tests.support.own_model import populations
from tests.support.ray_network import private_network
from tests.support.toy_model import Autoregression, AutoregressionModel

pytestmark = pytest.mark.slow

COMMON, RARE = (
    Autoregression(left=-2.0, right=2.5),
    Autoregression(left=-9.0, right=6.0, memory=0.97),
)
NARROW = Autoregression(left=-1.0, right=1.2)
AXIS = {"from": -2, "to": 2, "cells": 16}
WELL = {"axes": {"x": AXIS}, "potential": "x^2", "killing": "(x + 1)^2 / 4", "noise": 1}
KINDS = {
    "matrix": lambda: np.array([[-1.1, 1.0], [2.0, -2.5]]),
    "grid": lambda: fv.Diffusion(fixed_grid=True, **WELL),
    "diffusion": lambda: fv.Diffusion(**WELL),
    "reactions": lambda: fv.Reactions(
        initial={"X": 3},
        absorbing="X == 0",
        reactions=[{"equation": "0 -> X", "rate": 3}, {"equation": "X -> 0", "rate": 1}],
    ),
    "epidemic": lambda: fv.Epidemic(graph=[(0, 1), (1, 2), (2, 0), (2, 3)], infection=1),
    "custom": lambda: populations(floor=0),
}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    toy_runs.register(monkeypatch.setitem)


def scores(result, model):
    """The errors of the rate and of the mean, in standard errors."""
    (rate, mean, _), x = model.truth(), result.observables["x"]
    assert result.decay_rate_se < 0.04 * rate
    return abs(result.decay_rate - rate) / result.decay_rate_se, abs(x["mean"] - mean) / x["se"]


@pytest.mark.parametrize("method", ["auto", "plain", "redraw", "stratified"])
def test_the_new_kind_needs_no_tuning(method):
    result = fv.qsd(COMMON, method=method, seed=1)
    assert (result.verdict, result.method) == ("converged", method.replace("auto", "plain"))
    assert max(scores(result, COMMON)) < 4
    assert result.samples.dtype == float
    assert result.x_histogram.sum() == pytest.approx(1, abs=0.01)


def test_a_rare_exit_of_the_new_kind_is_found_by_bins():
    result = fv.qsd(RARE, seed=1, effort=fv.Effort(rtol=0.03, replicas=4))
    assert (result.verdict, result.method) == ("converged", "stratified")
    assert RARE.truth()[0] < 1e-8
    assert max(scores(result, RARE)) < 4


class Hopping(AutoregressionModel):
    """A walk of period 2 on 1 and 2, which is absorbed at 0."""

    def starts(self, count, replica, stream):
        return np.ones((count, 2))

    def advance(self, states, duration, stream):
        states, steps = states.copy(), np.zeros(len(states))
        for _ in range(round(duration / self.time_step)):
            steps += (alive := states[:, 0] > 0)
            rises = (stream.random(len(states)) < 0.5) & (states[:, 0] < 2)
            states[:, 0] += alive * (2 * rises - 1)
        exits = np.where(states[:, 0] > 0, ALIVE, 0)
        return Segments(states, steps * self.time_step, exits, int(steps.sum()))


@pytest.mark.parametrize(("method", "module"), [("plain", segments), ("stratified", stratifier)])
def test_a_chain_of_period_two_is_not_kept_in_lockstep(method, module, monkeypatch):
    def worst_score():
        effort = fv.Effort(particles=512, time=1000, replicas=4, check=False)
        result = fv.qsd(COMMON, method=method, seed=1, effort=effort)
        survival, x = np.sqrt(0.5), result.observables["x"]
        law = np.array([1, survival])
        rate_error = result.decay_rate - (1 - survival) / COMMON.dt
        mean_error = x["mean"] - law @ [1, 2] / law.sum()
        return max(abs(rate_error) / result.decay_rate_se, abs(mean_error) / x["se"])

    monkeypatch.setattr(Autoregression, "build", lambda keys: Hopping(keys))
    assert worst_score() < 4
    monkeypatch.setattr(module, "staggered", lambda propagator, *rest: propagator.advance(*rest))
    assert worst_score() > 4


def without_the_step_of_an_exit(model):
    def advance(states, duration, stream):
        made = model.advance(states, duration, stream)
        return made._replace(times=made.times - ~made.alive * model.time_step)

    return SimpleNamespace(advance=advance, time_step=model.time_step)


def as_if_in_continuous_time(model):
    return SimpleNamespace(advance=model.advance, time_step=0.0)


@pytest.mark.parametrize(
    ("method", "wrong"),
    [("plain", without_the_step_of_an_exit), ("stratified", as_if_in_continuous_time)],
)
def test_in_shards_too_the_rate_is_one_over_the_mean_life(method, wrong, monkeypatch):
    def rate_score():
        effort = fv.Effort(particles=256, time=300, replicas=4, shards=2, check=False)
        return scores(fv.qsd(NARROW, method=method, seed=1, effort=effort), NARROW)[0]

    assert rate_score() < 4
    monkeypatch.setattr(AutoregressionModel, "step_rate", lambda model, _: 1 / model.time_step)
    monkeypatch.setattr(AutoregressionModel, "propagator", wrong)
    assert rate_score() > 4


@pytest.mark.parametrize("kind", KINDS)
def test_the_new_method_runs_on_every_kind(kind):
    model = KINDS[kind]()
    truth = fv.qsd(model, method="exact").decay_rate
    result = fv.qsd(model, method="redraw", seed=1, effort=fv.Effort(rtol=0.02))
    assert result.verdict == "converged"
    assert abs(result.decay_rate - truth) < 4 * result.decay_rate_se < 0.1 * truth


@pytest.mark.parametrize("method", ["plain", "stratified", "redraw"])
def test_a_crashed_run_resumes_to_the_same_result(method, monkeypatch, tmp_path):
    options = {"method": method, "seed": 1, "effort": fv.Effort(particles=32, time=60, replicas=2)}
    unbroken = fv.qsd(COMMON, **options)
    fail_in_round(monkeypatch, 5)
    with pytest.raises(Crash):
        fv.qsd(COMMON, out=tmp_path / "run", resources=EVERY_ROUND, **options)
    assert_recovers(tmp_path / "run", unbroken)


def test_both_go_from_a_file_through_the_command_to_a_figure(tmp_path):
    (file := tmp_path / "toy.toml").write_text('kind = "autoregression"\nleft = -2\nright = 2.5')
    words = ["qsd", file, "--method", "redraw", "--rtol", 0.03, "--seed", 1, "--json"]
    ran = CliRunner().invoke(app, list(map(str, [*words, "--plot", tmp_path / "toy.png"])))
    summary = json.loads(ran.stdout)
    assert abs(summary["decay_rate"] - COMMON.truth()[0]) < 4 * summary["decay_rate_se"]
    assert (tmp_path / "toy.png").is_file()


@pytest.mark.parametrize(
    ("call", "method", "message"),
    [
        (fv.qsd, "exact", "cannot enumerate"),
        (fv.qsd, "swap", "can only be simulated"),
        (fv.qsd, "ins", "can only be simulated"),
        (fv.gibbs, "tempering", "can only be simulated"),
    ],
)
def test_a_method_that_needs_more_of_a_model_says_so(call, method, message):
    with pytest.raises(fv.InputError, match=message):
        call(COMMON, method=method)


def test_ray_changes_none_of_their_numbers(tmp_path):
    with private_network(tmp_path) as network:
        ran = network.run(sys.executable, "-m", toy_runs.__name__)
    assert ran.stdout.split()[::2] == ["plain", "stratified", "redraw"]
