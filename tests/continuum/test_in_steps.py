"""Diffusions that run in continuous space: their answers, and the error of their time step."""

import numpy as np
import pytest

import flemingviot as fv
from flemingviot.continuum.route import Continuum
from flemingviot.methods.fleming_viot.method import Plain
from tests.support import continuous_cases as cases
from tests.support import exit_cases

OPEN = {"x": {}}


def run(model, method="auto", seed=1, **effort):
    return fv.qsd(model, method=method, seed=seed, effort=fv.Effort(**effort))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("known", "rtol"),
    [
        (cases.wright_fisher(), 0.02),
        (cases.cox_ingersoll_ross(0.2), 0.05),
        (cases.disc(), 0.02),
        (cases.kramers(), 0.08),
        (
            exit_cases.continuous_walls(*[(k, 1, -1.7, 0.5) for k in (0.8, 0.85, 2, 2)], angle=0.6),
            0.05,
        ),
    ],
    ids=["Wright–Fisher", "Cox–Ingersoll–Ross", "disc", "Kramers", "turned walls"],
)
def test_the_rate_is_the_continuums(known, rtol):
    result = run(known.model, rtol=rtol)
    assert result.verdict == "converged"
    assert abs(result.decay_rate - known.rate) < 4 * result.decay_rate_se < 4.5 * rtol * known.rate
    assert result.time_step_bias <= result.decay_rate_se
    if "p" in result.observables:
        assert (np.abs(result.density_x - 1) < 5 * result.density_x_se).all()
        assert result.density_x_se.mean() < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("check", [True, False])
def test_the_error_holds_that_of_the_step_only_by_its_check(check):
    result = run(
        cases.wright_fisher().model,
        "plain",
        particles=1024,
        time=40,
        replicas=4,
        shards=2,
        check=check,
    )
    assert (abs(result.decay_rate - 1) < 4 * result.decay_rate_se) == check


@pytest.mark.slow
def test_an_exit_that_is_barely_within_reach_does_not_converge(clock):
    clock.tick = 0.4
    result = run(cases.cox_ingersoll_ross(0.45).model, rtol=0.1, particles=128, replicas=4)
    assert result.verdict == "not converged"
    assert "has not settled as the time step shrinks" in result.reasons[0]


@pytest.mark.slow
def test_a_run_resumes_through_a_refinement_on_any_threads(tmp_path, clock):
    model, options = cases.wright_fisher().model, {"method": "plain", "seed": 1}
    sizes = {"rtol": 0.03, "particles": 512, "replicas": 2}
    whole = fv.qsd(model, **options, effort=fv.Effort(**sizes), resources=fv.Resources(1))
    part = fv.qsd(model, **options, effort=fv.Effort(seconds=0.3, **sizes), out=tmp_path / "run")
    resumed = fv.resume(tmp_path / "run")
    assert resumed.time_step < part.time_step
    assert (resumed.decay_rate, resumed.events) == (whole.decay_rate, whole.events)
    np.testing.assert_array_equal(fv.load(tmp_path / "run").density_x, whole.density_x)


@pytest.mark.slow
def test_open_axes_get_densities_wherever_the_law_lies():
    """y follows x without noise, so its variance is half that of x."""
    keys = {"drift": {"x": "1000 - x", "y": "x - y"}, "noise": {"x": 2, "y": 0}}
    model = fv.Diffusion(**keys, axes={"x": {}, "y": {}}, observables={"u": "x", "v": "y"})
    result = run(model)
    assert (result.verdict, result.decay_rate) == ("converged", 0)
    for name, variance in ("u", 1), ("v", 0.5):
        for found, truth in (result.observables[name], 1000), (result.variances[name], variance):
            assert abs(found["mean"] - truth) < 4 * found["se"] < 0.04
    assert result.density_y.sum() * np.diff(result.y_cell)[0] == pytest.approx(1, abs=1e-4)


@pytest.mark.slow
def test_plain_particles_allow_for_a_wall_that_they_never_meet():
    known = exit_cases.walls(*[(1.2, 1, -1.7, 0.5)] * 4, killing=1e-8)
    model = fv.Diffusion(**known.model.model_dump(by_alias=True) | {"fixed_grid": False})
    result = run(model, "plain", particles=256, time=100)
    assert known.rate > 1.2 * result.decay_rate
    assert result.verdict == "not converged"


@pytest.mark.parametrize(
    ("changes", "takes_steps"),
    [
        ({}, True),
        ({"potential": "where(x0 > 0, x0^2, 0)"}, True),
        ({"potential": "where(x0 > 0.1, 1, 0) + x1^2"}, False),
        ({"features": "x0", "absorbing": "x0 > 0.9 or x1 > 0.9"}, True),
        ({"axes": {"x0": {"from": -1, "to": 1, "cells": 10**6}}}, False),
    ],
)
def test_the_grid_is_kept_where_steps_would_not_do(changes, takes_steps):
    axes = {f"x{k}": {"from": -1, "to": 1} for k in range(5)}
    model = fv.Diffusion(**{"noise": 1, "absorbing": "x0 > 0.9", "axes": axes} | changes)
    assert Continuum(model, Plain(1, fv.Effort()))._takes_steps() == takes_steps


def test_a_parameter_may_have_the_name_of_a_key_for_inertia():
    keys = {"noise": "2 * temperature", "parameters": {"temperature": 0.5, "friction": 3}}
    model = fv.Diffusion(**keys, axes={"x": {"from": 0, "to": 1, "boundary": "absorbing"}})
    assert fv.qsd(model).decay_rate == pytest.approx(np.pi**2 / 2, rel=1e-5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "noise is missing. Add it, or friction and temperature"),
        ({"friction": 1}, "temperature is missing"),
        ({"friction": 0, "temperature": 1}, "friction is 0. Give a positive"),
        ({"noise": 1, "friction": 1}, "noise is given beside friction"),
        ({"noise": {"x": 0}}, "noise is 0. Give a positive"),
        ({"noise": {"y": 1}}, "noise.y: y is not an axis"),
        ({"noise": {"x": 1}, "axes": {"x": {}, "y": {}}}, "noise.y is missing. Add it, as 0"),
        ({"noise": "x"}, r"noise.x is -.* at x = -.*not negative"),
        ({"noise": 1, "initial": {"y": 0}}, "initial.y: y is not an axis"),
        ({"noise": 1, "initial": {}}, "initial.x is missing"),
        ({"noise": 1, "initial": {"x": 2}, "absorbing": "x > 1"}, "initial is absorbed at once"),
        ({"noise": 1, "initial": {"x": -1}, "axes": {"x": {"from": 0}}}, "from 0 to inf"),
        ({"noise": 1, "absorbing": "x^2 >= 0"}, "absorbing holds at every state that was tried"),
        ({"noise": 1, "axes": {"x": {"boundary": "absorbing"}}}, "axes.x.from is missing"),
        ({"noise": 1, "axes": {"x": {"from": 0, "boundary": "periodic"}}}, "axes.x.to is missing"),
        ({"friction": 1, "temperature": 1, "parameters": {"v_x": 1}}, "v_x is the velocity"),
    ],
)
def test_bad_keys_are_named(keys, message):
    with pytest.raises(fv.InputError, match=message):
        fv.qsd(fv.Diffusion(**{"axes": OPEN} | keys))


@pytest.mark.parametrize(
    ("make", "obstacle"),
    [(cases.disc, "an open axis"), (cases.kramers, "inertia"), (cases.wright_fisher, "noise that")],
)
@pytest.mark.parametrize("method", ["exact", "swap", "ins", "tempering"])
def test_methods_that_need_a_grid_say_what_is_in_the_way(make, obstacle, method):
    with pytest.raises(fv.InputError, match=f"this diffusion has {obstacle}"):
        (fv.gibbs if method == "tempering" else fv.qsd)(make().model, method=method)


@pytest.mark.slow
@pytest.mark.parametrize("initial", [None, {"x": 1}])
def test_a_well_far_along_an_open_axis_is_found(initial):
    """Near 0 all die within a few units of time. Beyond a barrier, at 100, hardly any ever do."""
    keys = {"drift": {"x": "x * (x/20 - 1) * (1 - x/100)"}, "noise": "x", "initial": initial}
    model = fv.Diffusion(**keys, axes={"x": {"from": 0, "boundary": "absorbing"}})
    assert run(model, "plain", particles=64, time=20, check=False).samples.mean() > 90


@pytest.mark.slow
def test_a_potential_must_be_periodic_wherever_particles_start():
    axes = {"x": {"from": 0, "to": "2 * pi", "boundary": "periodic"}}
    model = fv.Diffusion(
        potential="cos(x) - x / 2", noise="2 + sin(x)", initial={"x": 1}, axes=axes
    )
    with pytest.raises(fv.InputError, match="around the periodic axis x"):
        fv.qsd(model)


def test_several_features_in_one_formula_are_refused():
    model = fv.Diffusion(noise=1, axes={"x": {}, "y": {}})
    with pytest.raises(fv.InputError, match="has several formulas in one"):
        fv.qsd(model, features="x, y")


@pytest.mark.slow
@pytest.mark.parametrize("initial", [{"x": 0}, {"x": 1, "v_x": 1e-9}])
def test_an_axis_without_noise_may_start_at_rest(initial):
    keys = {"potential": "x^2 / 2", "friction": 1, "temperature": 0.5, "killing": "x^2 / 2"}
    model = fv.Diffusion(**keys, axes={"x": {"from": "-inf", "to": np.inf}}, initial=initial)
    result = run(model, particles=256, time=200)
    assert (
        abs(result.decay_rate - (np.sqrt(2 * np.sqrt(2) - 1) - 1) / 2)
        < 4 * result.decay_rate_se
        < 0.004
    )
