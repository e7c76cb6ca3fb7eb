"""A diffusion's answers are the continuum's, within errors that cover the grid."""

import json
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import flemingviot as fv
from flemingviot.continuum import planes, planning
from flemingviot.continuum.extrapolation import averaged, limit
from flemingviot.continuum.report import Approach
from flemingviot.formulas.parsing import Scope
from flemingviot.models.diffusion.averages import cell_mean
from flemingviot.models.diffusion.narrow import least_cells
from tests.support import diffusion_cases as cases
from tests.support.crashes import EVERY_ROUND, Crash, assert_same, fail_in_round
from tests.support.diffusion_cases import line, oscillator

REPORTED = cases.reported()
GRIDS = [(8,), (16,), (32,), (64,)]


def fixed(model):
    return fv.Diffusion(**model.model_dump(by_alias=True) | {"fixed_grid": True})


def score(result, truth):
    return abs(result.decay_rate - truth) / result.decay_rate_se


def mean_score(result, name, truth):
    return abs(result.observables[name]["mean"] - truth) / result.observables[name]["se"]


def bowl(dimension=1, cells=8, **keys):
    """Its law is Gaussian, with the variance `VARIANCE` along each axis."""
    names = ["x", *(f"x{k}" for k in range(1, dimension))]
    squares = " + ".join(f"{x}^2" for x in names)
    axes = {x: line(-4, 4, cells)["x"] for x in names}
    return fv.Diffusion(potential=f"({squares}) / 2", killing=squares, noise=1, axes=axes, **keys)


VARIANCE = oscillator(1, 1, 1)
GAUSSIAN = stats.norm(0, math.sqrt(VARIANCE))


@pytest.mark.slow
@pytest.mark.parametrize("name", REPORTED)
def test_a_coarse_grid_gives_the_rate_of_the_continuum(name):
    model, truth, _ = REPORTED[name]
    result = fv.qsd(model)
    assert (result.method, result.verdict) == ("exact", "converged")
    assert score(result, truth) < 3
    assert result.decay_rate_se < 1e-4 * truth


@pytest.mark.parametrize(
    ("name", "rate"),
    [
        ("a strong drift", 1484.13),
        ("a barrier on 8 cells", 1.96e-6),
        ("a well within a cell", 0.0064),
        ("a thin region", 1.367),
        ("a narrow killing rate", 0),
    ],
)
def test_a_fixed_grid_gives_the_chain_as_it_stands_and_says_so(name, rate):
    result = fv.qsd(fixed(REPORTED[name].model))
    assert result.decay_rate == pytest.approx(rate, rel=3e-3)
    assert result.decay_rate_se == 0
    assert "This is the chain on" in " ".join(result.warnings)


@pytest.mark.parametrize("cells", [400, 800])
def test_an_answer_that_will_not_settle_fails(cells):
    result = fv.qsd(cases.with_a_pole(cells).model)
    assert result.verdict == "not converged"
    assert "does not settle" in result.reasons[0]
    assert result.order == pytest.approx(0.2, abs=0.1)


def test_a_rate_below_the_range_of_floats_is_extrapolated_too():
    """Kramers' formula is good to about one part in the barrier, which is 1,000 kT."""
    model = fv.Diffusion(
        potential="500 * (x^2 - 1)^2", noise=1, axes=line(-2, 2), absorbing="x > 0.5"
    )
    power, error = re.search(r"10\^\((.*) ± (.*)\)", fv.qsd(model).warnings[0]).groups()
    kramers = math.log10(math.sqrt(4000 * 2000) / (2 * math.pi)) - 1000 / math.log(10)
    assert abs(float(power) - kramers) < 3 * float(error) + 1e-3 < 0.01


def test_particles_fail_too_where_it_will_not_settle():
    effort = fv.Effort(time=1e-3, particles=16, replicas=2)
    result = fv.qsd(cases.with_a_pole(100).model, method="plain", seed=1, effort=effort)
    assert "does not settle" in result.reasons[0]


def test_a_slower_order_is_measured_and_used():
    """At the pole of this drift the error falls as h^0.8, and the rate is 0.4."""
    axes = line(0, 10, 100, ["absorbing", "reflecting"])
    result = fv.qsd(fv.Diffusion(noise=1, drift={"x": "0.1/x - x/2"}, axes=axes))
    assert result.verdict == "converged"
    assert result.order == pytest.approx(0.8, abs=0.05)
    assert score(result, 0.4) < 3
    assert result.decay_rate_se < 1e-4


@pytest.mark.parametrize("seed", range(12))
def test_drawn_diffusions_of_one_or_two_axes_are_right(seed):
    model, rate, means = cases.drawn(seed, dimensions=(1, 2))
    result = fv.qsd(model, method="exact")
    assert result.verdict == "converged"
    assert score(result, rate) < 3
    assert result.decay_rate_se < 2e-3 * rate
    assert all(mean_score(result, name, mean) < 3 for name, mean in means.items())


@pytest.mark.parametrize("cells", [7, 10, 301, 1000])
def test_every_array_is_the_continuums_on_the_given_cells(cells):
    observables = {"square": "x^2", "right": "x > 0.3", "wrapped": "(x + 0.2) % 1"}
    histograms = {"square": {"from": 0, "to": 2, "bins": 7}}
    result = fv.qsd(bowl(1, cells, observables=observables, histograms=histograms))

    def assert_holds(name, truth, widest):
        values, errors = getattr(result, name), getattr(result, f"{name}_se")
        assert np.all(np.abs(values - truth) <= 3 * errors + 1e-9)
        assert errors.max() < widest * truth.max()

    law = np.diff(GAUSSIAN.cdf(np.linspace(-4, 4, cells + 1)))
    assert_holds("qsd", law, 1e-3)
    assert result.qsd.sum() == pytest.approx(1, rel=1e-12)
    assert result.configuration[:, 0] == pytest.approx(-4 + 8 * (np.arange(cells) + 0.5) / cells)
    bins = len(result.x_cell)
    assert_holds("density_x", np.diff(GAUSSIAN.cdf(np.linspace(-4, 4, bins + 1))) * bins / 8, 1e-2)
    assert_holds("square_histogram", 2 * np.diff(GAUSSIAN.cdf(np.linspace(0, 2, 8) ** 0.5)), 1e-2)
    wrapped = 0.2 - sum(k * np.diff(GAUSSIAN.cdf([k - 0.2, k + 0.8]))[0] for k in range(-5, 5))
    for name, truth in ("square", VARIANCE), ("right", GAUSSIAN.sf(0.3)), ("wrapped", wrapped):
        assert (
            abs(result.observables[name]["mean"] - truth)
            < 3 * result.observables[name]["se"] + 1e-8
        )
        assert result.observables[name]["se"] < 1e-4


def test_cells_may_be_left_out_unless_the_grid_is_fixed():
    axes = {"x": {"from": -1.1, "to": 1.2}, "y": {"from": -1.1, "to": 1.05, "cells": 5}}
    result = fv.qsd(disc := fv.Diffusion(noise=1, absorbing="x^2 + y^2 > 1", axes=axes))
    assert score(result, special.jn_zeros(0, 1)[0] ** 2 / 2) < 3
    assert result.decay_rate_se < 1e-4 * result.decay_rate
    assert result.density_x_y.shape[1] == 5
    assert not result.qsd[result.absorbing].any()
    with pytest.raises(fv.InputError, match=r"axes\.x\.cells is missing, and fixed_grid needs it"):
        fv.qsd(fixed(disc))


@pytest.mark.parametrize("edge", [0.25 + 1e-3, 0.37, 0.5 - 3e-4])
def test_a_jump_near_a_face_does_not_hide_on_grid_after_grid(edge):
    band = fv.Diffusion(noise=1, killing=f"5 * (x > {edge})", axes=line(0, 1, 8))
    assert score(fv.qsd(band), cases.killed_in_a_band(5, edge, 1)) < 3
    step = fv.Diffusion(
        noise=1, potential=f"(x > {edge}) / 2", axes=line(0, 1, 8), observables={"x": "x"}
    )
    mass, moment = (edge**k / k + (1 - edge**k) / (k * math.e) for k in (1, 2))
    assert mean_score(fv.qsd(step), "x", moment / mass) < 3
    wall = fv.Diffusion(
        noise=1, absorbing=f"x > {edge}", axes=line(0, 1, 8), observables={"x": "x"}
    )
    assert mean_score(fv.qsd(wall), "x", edge * (1 - 2 / math.pi)) < 3


PLANE = {name: {"from": 0, "to": 1, "cells": 10} for name in "xy"}


@pytest.mark.parametrize(
    ("keys", "width"),
    [
        ({"absorbing": "0.3001 < x < 0.3003 or y > 0.9"}, 2e-4),
        ({"absorbing": "(x - 0.31)^2 + (y - 0.72)^2 < 1e-6 or y < 0.1"}, 2e-3),
        ({"absorbing": "abs(x + y - 0.77) < 1e-3"}, 2e-3),
        ({"absorbing": "not abs(x - 0.31) < 1e-3"}, 2e-3),
        ({"absorbing": "(x - 0.3)^2 * (x - 0.05) < 2.5e-7"}, 2e-3),
        ({"killing": "1 + y + 1e-3 * exp(-((x - 0.312) / 1e-4)^2)"}, 6e-4),
        ({"killing": "1e-4 / ((x - 0.312)^2 + 1e-8)"}, 2e-3),
        ({"killing": "tanh((x - 0.3) / 1e-4) - tanh((x - 0.301) / 1e-4)"}, 2e-3),
        ({"killing": "1e3 * (x < 1e-3)"}, 2e-3),
        ({"potential": "x * y - 3 / cosh((x - 0.77) / 1e-3)"}, 1e-2),
        ({"drift": {"x": "where(abs(x - 0.41) < 1e-3, 500, 0)", "y": 0}}, 2e-3),
        ({"observables": {"hit": "abs(x - 0.41) < 1e-3"}}, 2e-3),
    ],
)
def test_a_narrow_feature_is_found_whatever_its_form(keys, width):
    chain, observables, _ = fv.Diffusion(noise=1, axes=PLANE, **keys).formulas()
    assert width / 30 < 1 / least_cells(chain, observables.values())[0] <= width


@pytest.mark.parametrize(
    "keys",
    [
        {"absorbing": "x > 0.3 and y > 0.3 and x + y < 1.3"},
        {"absorbing": "x < 1e-9"},
        {"absorbing": "(x - 0.5)^2 + (y - 0.5)^2 > 0.2"},
        {"potential": "cos(9 * x + 4 * y) + abs(x - 0.3) + log(x + y)"},
        {"potential": "4 * ((5 * x - 5 * y)^-12 - (5 * x - 5 * y)^-6)"},
        {"drift": {"x": "0.4 / x", "y": "sign(0.4 - y)"}, "killing": "sqrt(x) * (y > 0.61)"},
    ],
)
def test_corners_kinks_and_poles_are_not_taken_for_narrow_features(keys):
    assert max(least_cells(fv.Diffusion(noise=1, axes=PLANE, **keys).formulas()[0], [])) <= 32


@pytest.mark.parametrize(
    ("absorbing", "rate"),
    [("abs(x) + abs(y) > 1", math.pi**2), ("x + y > 0 or x <= -1 or y <= -1", 1.25 * math.pi**2)],
)
def test_the_tip_of_a_wide_shape_asks_for_no_fine_cells(absorbing, rate):
    axes = {name: {"from": -1, "to": 1} for name in "xy"}
    result = fv.qsd(fv.Diffusion(noise=2, absorbing=absorbing, axes=axes))
    assert (result.method, result.verdict) == ("exact", "converged")
    assert result.grids[-1][0] == result.grids[-1][1] <= 256
    assert score(result, rate) < 3


def test_a_needle_is_no_tip_though_it_joins_a_wide_region():
    model = fv.Diffusion(
        noise=1, axes=PLANE, absorbing="x < 0.4 or (x < 0.5 and abs(y-0.3) < 1e-3)"
    )
    assert least_cells(model.formulas()[0], [])[1] > 500


def test_auto_refuses_a_plane_whose_thin_feature_no_method_could_afford():
    axes = {name: {"from": -1.1, "to": 1.1} for name in "xy"}
    with pytest.raises(fv.InputError, match=r"4,096 cells.* very narrow"):
        fv.qsd(fv.Diffusion(noise=2, absorbing="abs(sqrt(x^2 + y^2) - 1) < 0.003", axes=axes))


@pytest.mark.slow
def test_particles_allow_for_the_edges_of_a_window(monkeypatch):
    axes = {name: {"from": 0, "to": 1} for name in "xy"}
    model = fv.Diffusion(noise=1, absorbing="x >= 1 and 0.3 < y < 0.7", axes=axes)
    options = {"method": "plain", "seed": 1, "effort": fv.Effort()}
    result, truth = fv.qsd(model, **options), cases.through_a_window(0.3, 0.7)
    assert result.verdict == "converged"
    assert score(result, truth) < 3
    assert result.decay_rate_se < 0.05 * truth
    assert score(fv.qsd(model), truth) < 3
    monkeypatch.setattr("flemingviot.continuum.route.with_corners", lambda model, plan, rtol: plan)
    assert score(fv.qsd(model, **options), truth) > 5


def test_a_plane_is_cut_through_a_window_that_lies_off_to_one_side():
    axes = {name: {"from": 0, "to": 1} for name in "xyzw"}
    window = "x >= 1 and 0.3 < y < 0.7 and 0.7 < z < 0.9"
    chain = fv.Diffusion(noise=1, absorbing=window, axes=axes).formulas()[0]
    cuts = {tuple(pair): point for pair, point, _ in planes._cuts(chain, dict.fromkeys(axes, 0.1))}
    assert 0.7 < cuts[0, 1]["z"] < 0.9
    assert 0.3 < cuts[0, 2]["y"] < 0.7


@pytest.mark.slow
@pytest.mark.parametrize("cells", [None, 4, 21])
def test_bins_narrower_than_the_cells_have_errors_for_that(cells, monkeypatch):
    model = fv.Diffusion(noise=2, axes=line(0, 1, cells, "absorbing"), observables={"m": "x"})

    def worst():
        result = fv.qsd(model, method="plain", seed=1, effort=fv.Effort())
        half = (result.m_bin[1] - result.m_bin[0]) / 2
        low, high = (np.cos(np.pi * np.clip(result.m_bin + side, 0, 1)) for side in (-half, half))
        assert np.median(result.m_histogram_se) < 0.2 * result.m_histogram.max()
        return np.max(np.abs(result.m_histogram - (low - high) / 2) / result.m_histogram_se)

    assert worst() < 4
    monkeypatch.setattr(Approach, "_without_ripples", lambda *_: 0.0)
    assert worst() > 5


@pytest.mark.slow
@pytest.mark.parametrize("method", ["exact", "plain"])
def test_an_observable_with_a_pole_is_right_or_fails(method):
    def run(formula):
        model = fv.Diffusion(noise=1, killing=1, axes=line(0, 1), observables={"f": formula})
        return fv.qsd(model, method=method, seed=1, effort=fv.Effort(particles=256, time=20))

    for formula, mean in ("1 / sqrt(x)", 2), ("log(x)", -1):
        result = run(formula)
        assert result.verdict == "converged"
        assert mean_score(result, "f", mean) < 4
    assert "mean of f does not settle" in run("1 / x").reasons[0]


def test_a_feature_too_narrow_for_any_grid_is_refused():
    model = fv.Diffusion(noise=1, absorbing="abs(x - 0.3) < 1e-8 or x < 0.05", axes=line(0, 1))
    with pytest.raises(fv.InputError, match=r"axes\.x: the model has a feature only about 1e-08"):
        fv.qsd(model)


@given(
    st.sampled_from(
        ["x > {}", "sign(x - {}) * 3", "floor(x - {})", "ceil(x + {})", "where(x < {}, 2, 7)"]
    ),
    st.floats(-1, 1),
    st.floats(0.01, 0.9),
)
def test_the_mean_of_a_step_over_a_cell_is_exact(text, place, width):
    formula = Scope("x", {}).formula(text.format(place), "")
    centres = np.linspace(-1.3, 1.3, 41)
    points = centres[:, None] + width * (np.arange(2000) + 0.5 - 1000) / 2000
    found = cell_mean(formula, {"x": width}).evaluate({"x": centres})
    assert found == pytest.approx(formula.evaluate({"x": points}).mean(axis=1), abs=4e-3)


@given(st.floats(0.6, 4), st.floats(-1, 1), st.floats(-3, 3))
def test_the_error_of_a_limit_covers_it_at_any_order(order, first, second):
    widths = 1 / np.ravel(GRIDS)
    found = limit(1 + first * widths**order + second * first * widths ** (order + 1), GRIDS)
    assert abs(found.value - 1) <= 3 * found.error


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 9))
def test_averaging_keeps_the_mass_to_the_left_of_shared_faces(old, new, across):
    density = np.random.default_rng(old).random((2 * old, across))
    found = averaged(density, (2 * new, across))
    assert found[:new].mean(axis=0) == pytest.approx(density[:old].mean(axis=0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "dimension"),
    [("plain", 1), ("ins", 1), ("stratified", 1), ("plain", 6)],
)
def test_particles_reach_the_continuum_from_a_coarse_grid(method, dimension):
    model = bowl(dimension, 4, observables={"square": "x^2"})
    result = fv.qsd(model, method=method, seed=1, effort=fv.Effort())
    assert result.verdict == "converged"
    assert score(result, dimension * VARIANCE) < 4
    assert result.decay_rate_se < 0.01 * result.decay_rate
    assert mean_score(result, "square", VARIANCE) < 4
    law, errors = (getattr(result, name).reshape(4, -1).sum(axis=1) for name in ("qsd", "qsd_se"))
    assert np.all(np.abs(law - np.diff(GAUSSIAN.cdf([-4, -2, 0, 2, 4]))) < 4 * errors)
    assert score(result, dimension * fv.qsd(fixed(bowl(1, 4))).decay_rate) > 20


@pytest.mark.slow
def test_the_correction_between_two_grids_is_made():
    """It is larger than this run's noise, so the finer grid's own answer would fail."""
    effort = fv.Effort(rtol=0.05, time=4000, particles=1024)
    result = fv.qsd(bowl(1, 28), method="plain", seed=1, effort=effort)
    assert result.grids == [[14], [28]]
    assert score(result, VARIANCE) < 2 < score(result, fv.qsd(fixed(bowl(1, 28))).decay_rate)


def test_grids_that_the_lines_misjudge_are_refined(monkeypatch, tmp_path):
    monkeypatch.setattr(planning._Well, "cells_needed", lambda well: [4])
    monkeypatch.setattr(planning._Well, "remainders", lambda *_: np.zeros((1, 2)))
    effort = fv.Effort()
    result = fv.qsd(bowl(1, 8), method="plain", seed=1, effort=effort, out=tmp_path / "run")
    assert result.verdict == "converged"
    assert result.grids[-1][0] > 8
    assert score(result, VARIANCE) < 4
    assert_same(fv.load(tmp_path / "run"), result)


@pytest.mark.slow
@pytest.mark.parametrize("absorbing", [None, "x > 1.27"])
def test_gibbs_reaches_the_continuum_from_a_coarse_grid(absorbing):
    model = fv.Diffusion(
        potential="3 * (x^2 - 1)^2 + x / 3",
        noise=2,
        absorbing=absorbing,
        axes=line(-2, 2, 5),
        observables={"x": "x"},
    )

    def integral(power, low, high):
        weighted = lambda x: x**power * math.exp(-3 * (x**2 - 1) ** 2 - x / 3)  # noqa: E731
        return integrate.quad(weighted, low, min(high, 1.27 if absorbing else 2))[0]

    result, total = fv.gibbs(model, seed=1, sampling=fv.Sampling(0.01, 600)), integral(0, -2, 2)
    assert result.verdict == "converged"
    assert mean_score(result, "x", integral(1, -2, 2) / total) < 4
    law = np.array([integral(0, low, low + 0.8) for low in np.arange(5) * 0.8 - 2]) / total
    assert np.all(np.abs(result.law - law) < 4 * result.law_se)
    assert np.abs(result.law_exact - law).max() < 0.01
    assert np.any(np.abs(result.law - fv.qsd(fixed(model)).qsd) > 10 * result.law_se)


@pytest.mark.slow
@pytest.mark.parametrize("shards", [1, 2])
def test_a_run_on_two_grids_resumes_to_the_same_result(shards, tmp_path, monkeypatch):
    options = {"method": "plain", "seed": 1, "effort": fv.Effort(0.03, 1e4, shards=shards)}
    whole = fv.qsd(bowl(), **options)
    with monkeypatch.context() as patch:
        fail_in_round(patch, 20)
        with pytest.raises(Crash):
            fv.qsd(bowl(), **options, out=tmp_path / "run", resources=EVERY_ROUND)
    assert fv.load(tmp_path / "run").verdict == "not converged"
    assert_same(fv.resume(tmp_path / "run"), whole)
    longer = fv.resume(tmp_path / "run", rtol=0.002)
    assert longer.options["effort"]["rtol"] == 0.002
    assert score(longer, VARIANCE) < 4
    assert longer.decay_rate_se < whole.decay_rate_se


@pytest.mark.slow
def test_the_command_prints_no_digit_without_its_error(command, tmp_path):
    (tmp_path / "drift.toml").write_text(
        'kind = "diffusion"\nnoise = 0.001\ndrift = { x = 1 }\n'
        'axes = { x = { from = 0, to = 1, boundary = "absorbing" } }\n'
    )
    printed = command("qsd", "drift.toml", "--plot", "drift.png", "--out", "drift.zarr")
    assert printed.returncode == 0
    assert "decay rate   500.00" in printed.stdout
    assert "the error falls as h^2" in printed.stdout
    assert 0 < json.loads(command("show", "drift.zarr", "--json").stdout)["decay_rate_se"] < 0.05
