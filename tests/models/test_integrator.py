"""The steps of a diffusion in continuous space, against its generator and against exact exits."""

import functools
import itertools

import numpy as np
import pytest
from scipy import stats

import flemingviot as fv
from cluster.compiling import specialised, tight_kernel
from cluster.lanes.vectors import WIDTH, column_of, on_stack, set_column
from cluster.streams import generator
from flemingviot.formulas.derivatives import derivative
from flemingviot.formulas.parsing import Scope
from flemingviot.formulas.tree import apply, fold, number
from flemingviot.models.diffusion import integrator, schemes

OPEN = {"x": {}, "y": {}}
DRIFT = {"x": "y - x^3", "y": "x * y - 1"}


def stepper(stride, substeps=1, **keys):
    equation = fv.Diffusion(**keys).equation()
    sides = integrator.sides_of(equation, np.full(len(equation.axes), schemes.FAR))
    return integrator.Integrator(equation, sides, stride, substeps)


@tight_kernel
def _step_with(scheme, start, normals, h, ends):
    x, xi, y = on_stack(scheme), on_stack(scheme), on_stack(scheme)
    for first in range(0, len(ends), WIDTH):
        for k in range(4):
            xi[k] = column_of(normals, first, k)
        for k in range(2):
            x[k] = column_of(start, 0, k)
        scheme.take_step(x, xi, h, False, y)
        for k in range(2):
            set_column(ends, first, k, y[k])


def generated_by(equation, formula):
    terms = []
    for name, drift, noise in zip(equation.names, equation.drifts, equation.noises, strict=True):
        slope = derivative(formula, name)
        bend = apply("*", number(0.5), derivative(slope, name))
        terms += [apply("*", drift, slope), apply("*", noise, bend)]
    return fold("+", terms)


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"drift": DRIFT, "noise": {"x": 0.7, "y": 0}, "axes": OPEN},
        {"drift": DRIFT, "noise": {"x": "1 + x^2 * y", "y": "2 - x"}, "axes": OPEN},
        {"potential": "(x^2 - 1)^2", "friction": 2, "temperature": 0.3, "axes": {"x": {}}},
    ],
    ids=["constant", "crossed", "inertia"],
)
def test_one_step_is_right_to_the_second_order_where_eulers_is_not(keys):
    """By quadrature over the normals, against the first three terms of exp(hL)."""
    steps, start = stepper(1.0, **keys), np.tile([0.4, 0.7], (WIDTH, 1))
    equation, (kind, constants) = steps.equation, integrator._compiled(steps.equation)
    nodes, weights = np.polynomial.hermite_e.hermegauss(6)
    normals = np.array(list(itertools.product(nodes, repeat=4)))
    weights = functools.reduce(np.multiply.outer, [weights / weights.sum()] * 4).ravel()
    a, b = equation.names
    series = [Scope(equation.names, {}).formula(f"sin({a} + 2 * {b}) + {a}^2 * {b}", "")]
    for _ in range(2):
        series.append(generated_by(equation, series[-1]))

    def errors(h):
        ends = np.empty((len(normals), 2))
        given = kind(constants, steps.sides), start, normals, steps.time_step_of(h)
        specialised(_step_with, kind)(*given, ends)
        drifts, noises = (equation.at(one, start[:1]) for one in (equation.drifts, equation.noises))
        euler = start[0] + h * drifts + np.sqrt(h * noises) * normals[:, :2]
        exact = equation.at(series, start[:1])[0] @ [1, h, h * h / 2]
        return (
            np.array([weights @ equation.at(series[:1], one)[:, 0] for one in (ends, euler)])
            - exact
        )

    assert np.log2(errors(0.002) / errors(0.001)) == pytest.approx([3, 2], abs=0.1)


@pytest.fixture(scope="module")
def slanted():
    """Its exit is a strip, and moves with its parameters, so that it is compiled once."""

    def make(low, high, killing):
        keys = {"drift": {"x": 0.6, "y": "-0.2"}, "noise": {"x": 0.5, "y": 2}, "axes": OPEN}
        values = {"low": low, "high": high, "k": killing}
        region = "low < x + y / 2 < high"
        return stepper(0.5, **keys, absorbing=region, killing="k + 0 * x", parameters=values)

    return make


@pytest.mark.slow
@pytest.mark.parametrize("high", [1.01, 100])
def test_one_long_step_meets_a_plane_as_often_as_the_path_does(slanted, high):
    count, drift, time = 200_003, 0.5, 0.5
    made = slanted(1, high, 0).advance(np.zeros((count, 2)), time, generator(1))
    at_the_end = stats.norm.sf((1 - drift * time) / time**0.5)
    truth = at_the_end + np.exp(2 * drift) * stats.norm.sf((1 + drift * time) / time**0.5)
    error = (truth * (1 - truth) / count) ** 0.5
    assert abs(1 - made.alive.mean() - truth) < 4 * error < truth - at_the_end
    assert abs(made.kills.mean() - truth) < 4 * error


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 100_001])
def test_lives_are_exponential_under_constant_killing(slanted, count):
    states = np.zeros((count, 2))
    made = slanted(50, 60, 1.5).advance(states, 2.0, generator(2))
    assert not states.any()
    assert made.kills == pytest.approx(1.5 * made.times)
    assert (made.times[made.alive] == 2).all()
    assert abs(made.alive.mean() - np.exp(-3)) < 4 * (np.exp(-3) / count) ** 0.5
    assert abs(made.times.mean() + np.expm1(-3) / 1.5) < 4 / 1.5 / count**0.5


@pytest.mark.slow
def test_a_wall_turns_the_velocity_and_a_circle_has_no_end():
    axes = {"x": {"from": 0, "to": 1}, "y": {"from": 0, "to": 1, "boundary": "periodic"}}
    steps = stepper(0.1, friction=1e-12, temperature=1e-12, axes=axes)
    made = steps.advance(np.array([[0.5, 0.5, 0.8, 0.8]]), 1.0, generator(1))
    assert made.ends[0] == pytest.approx([0.7, 0.3, -0.8, 0.8])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"a": -9, "b": 9, "c": 9}, r"noise.x is -.* at x = 1.\d*\. Make it finite and not negat"),
        ({"a": 9, "b": -9, "c": 9}, r"drift.x is nan at x = 1"),
        ({"a": 9, "b": 9, "c": -9}, r"killing is -.* at x = 1"),
    ],
)
def test_a_formula_that_fails_on_the_way_is_named(values, message):
    keys = {key: f"where(x > 1, {name}, 1)" for key, name in [("noise", "a"), ("killing", "c")]}
    drift = {"x": "sqrt(where(x > 1, b, 1))"}
    steps = stepper(0.01, **keys, drift=drift, axes={"x": {}}, parameters=values)
    with pytest.raises(fv.InputError, match=message):
        steps.advance(np.zeros((64, 1)), 5.0, generator(1))
