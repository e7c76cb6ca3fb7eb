"""Diffusions as listed chains: known answers, the order of the error, and bad input."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from scipy.sparse import linalg

import flemingviot as fv
from cluster import archive
from cluster.streams import generator
from flemingviot.matrices.reversibility import log_stationary_law
from flemingviot.models.kinds import restored
from flemingviot.runs.migrations import reader
from tests.support.diffusion_cases import axis


def decay_rate(**keys):
    """By SciPy, so that only the chain is under test."""
    chain = fv.Diffusion(**keys).build().enumerated(10**6).chain
    leaving = -chain.rates.tolil()
    leaving.setdiag(chain.rates.sum(axis=1) + chain.killing)
    return linalg.eigs(leaving.tocsc(), 1, sigma=0, v0=np.ones(chain.size))[0][0].real


def example(name, cells):
    keys = fv.examples.named(name).model_dump(by_alias=True)
    return keys | {"axes": {x: table | {"cells": cells} for x, table in keys["axes"].items()}}


def bowl(dimension, cells=30, boundary="reflecting", **keys):
    names = [f"x{k}" for k in range(dimension)]
    squares = " + ".join(f"{x}**2" for x in names)
    keys = {"potential": "({squares}) / 2", "noise": "1"} | keys
    keys = {key: text.format(squares=squares) for key, text in keys.items()}
    return fv.Diffusion(axes={x: axis(-4, 4, cells, boundary) for x in names}, **keys).build()


WALLS = {"noise": 0.7, "axes": {"x": axis(0, 2, "n", "absorbing")}}
DISC = {"noise": 2, "absorbing": "x**2 + y**2 > 1"}
SECOND_ORDER = {
    "walls": (WALLS, 0.7 * math.pi**2 / 8),
    "one wall": (
        WALLS | {"axes": {"x": axis(0, 2, "n", ["reflecting", "Absorbing"])}},
        0.7 * math.pi**2 / 32,
    ),
    "a region that begins at the wall": (
        WALLS | {"axes": {"x": axis(0, 2, "n")}, "absorbing": "x >= 2"},
        0.7 * math.pi**2 / 32,
    ),
    "a slope between walls": (WALLS | {"potential": "x"}, 0.7 * math.pi**2 / 8 + 1 / 1.4),
    "a drift between walls": (WALLS | {"drift": {"x": 1}}, 0.7 * math.pi**2 / 8 + 1 / 1.4),
    "a linear drift": (
        {"drift": {"x": "-2*x"}, "killing": "3*x**2", "noise": 1, "axes": {"x": axis(-3, 3, "n")}},
        (math.sqrt(4 + 6) - 2) / 2,
    ),
    "a disc": (
        DISC | {"axes": {"x": axis(-1.13, 1.07, "n"), "y": axis(-1.05, 1.21, "n")}},
        special.jn_zeros(0, 1)[0] ** 2,
    ),
    # A rotation leaves a round eigenfunction as it is.
    "a whirl in a disc": (
        DISC
        | {"drift": {"x": "-3*y", "y": "3*x"}}
        | {"axes": {"x": axis(-1.13, 1.07, "n"), "y": axis(-1.05, 1.21, "n")}},
        special.jn_zeros(0, 1)[0] ** 2,
    ),
}


@pytest.mark.parametrize("name", SECOND_ORDER)
def test_the_error_falls_as_the_square_of_the_cell(name):
    keys, truth = SECOND_ORDER[name]
    coarse, fine = (decay_rate(**keys, parameters={"n": n}) / truth - 1 for n in (24, 96))
    assert 12 < coarse / fine < 20
    assert abs(fine) < 1e-3


def test_testing_centres_alone_would_be_first_order():
    keys, truth = SECOND_ORDER["a disc"]
    keys = keys | {"absorbing": None, "killing": "1e12 * (x**2 + y**2 > 1)"}
    coarse, fine = (decay_rate(**keys, parameters={"n": n}) / truth - 1 for n in (24, 96))
    assert coarse / fine < 6


@pytest.mark.parametrize("edge", [0.0, 0.0125, 0.025, 0.0333, 0.99])
def test_a_region_may_lie_anywhere_on_a_circle(edge):
    """Also through a centre, on a face, and within the edge that closes the circle."""
    region = f"(x - {edge}) % 1 > 0.7"
    found = decay_rate(noise=1, absorbing=region, axes={"x": axis(0, 1, 40, "periodic")})
    assert found == pytest.approx(math.pi**2 / (2 * 0.7**2), rel=2e-3)


@pytest.mark.parametrize(
    ("name", "cells", "truth"),
    [
        ("cosine-wells", 300, 0.142168),
        ("narrow-gaussians", 64, 2.14224),
        ("wide-gaussians", 32, 2.67102),
    ],
)
def test_published_problems_extrapolate_to_their_answers(name, cells, truth):
    coarse, fine = (decay_rate(**example(name, n)) for n in (cells, 2 * cells))
    assert (4 * fine - coarse) / 3 == pytest.approx(truth, rel=1e-4)


def test_exact_gives_densities_and_observables():
    axes = {"x": axis(0, 1, 66, "absorbing"), "y": axis(0, 2, 5)}
    result = fv.qsd(fv.Diffusion(noise=1, axes=axes, observables={"x": "x"}), method="exact")
    data = result.to_xarray()
    assert result.decay_rate == pytest.approx(math.pi**2 / 2, rel=1e-3)
    assert data.density_x.values == pytest.approx(np.pi / 2 * np.sin(np.pi * data.x_cell), rel=1e-3)
    assert data.density_y.values == pytest.approx(0.5)
    assert data.density_x_y.dims == ("x_block", "y_cell")
    joint = np.pi / 4 * np.sin(np.pi * data.x_block.values)
    assert data.density_x_y.values[:, 2] == pytest.approx(joint, rel=1e-3)


@given(st.integers(2, 700), st.integers(2, 140))
def test_an_even_law_has_flat_densities_on_any_grid(first, second):
    model = fv.Diffusion(noise=1, axes={"x": axis(0, 2, first), "y": axis(1, 4, second)}).build()
    rows = np.indices((first, second)).reshape(2, -1).T
    sums = model.marginals(rows, np.full(len(rows), 1 / len(rows)))
    for found, marginal, flat in zip(
        sums, model.marginal_layout, (1 / 2, 1 / 3, 1 / 6), strict=True
    ):
        np.testing.assert_allclose(found / marginal.cell_volume, flat)
        assert found.size <= (256, 64 * 64)[found.ndim - 1]


def test_energies_are_minus_log_pi_even_where_rates_are_capped():
    axes = {"x": axis(-3, 3, 40), "y": axis(0, "2*pi", 9, "periodic")}
    model = fv.Diffusion(potential="x**4 + x * sin(y)", noise=0.2, axes=axes).build()
    chain, rows = model.enumerated(1000)
    assert chain.rates.max() == pytest.approx(model.chain.flat_rate(0) * math.exp(6))
    assert np.ptp(log_stationary_law(chain) + model.energies(rows)) < 1e-8


@pytest.mark.slow
def test_a_hard_core_changes_nothing_and_stalls_no_particles():
    def bond(shortest):
        axes = {"r": axis(shortest, 3, round(20 * (3 - shortest)), ["reflecting", "absorbing"])}
        return fv.Diffusion(potential="4 * (r**-12 - r**-6)", noise=1, axes=axes)

    truth = fv.qsd(bond(0.8), method="exact").decay_rate
    assert fv.qsd(bond(0), method="exact").decay_rate == pytest.approx(truth, rel=1e-9)
    found = fv.qsd(bond(0), method="plain", seed=1)
    assert found.verdict == "converged"
    assert abs(found.decay_rate - truth) < 4 * found.decay_rate_se < 0.05 * truth


def test_a_potential_need_not_be_defined_where_particles_are_absorbed():
    """This is the radius of a Brownian motion in three dimensions, killed outside a shell."""
    axes = {"x": axis(-1, 2, 301, ["reflecting", "absorbing"])}
    found = decay_rate(potential="-log(x)", noise=1, absorbing="x <= 1", axes=axes)
    assert found == pytest.approx(math.pi**2 / 2, rel=1e-3)


def test_labels_count_every_cell_in_c_order():
    axes = {"x": axis(0, 3, 3), "y": axis(0, 2, 2)}
    model = fv.Diffusion(noise=1, absorbing="x > 2 and y < 1", axes=axes).build()
    chain, rows = model.enumerated(6)
    assert (chain.labels.tolist(), chain.live.tolist()) == ([0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 5])
    assert model.decode(rows)[-1].tolist() == [2.5, 1.5]
    assert model.enumerated(5) is None


def test_a_space_survives_its_store_and_a_pickle():
    model = fv.examples.named("double-well").build()
    stored = restored(archive.unpack(bytes(archive.pack(model.description)), reader([])))
    rows = model.starts(9, 1, generator(0))
    for replica in stored, pickle.loads(pickle.dumps(model)):
        assert np.array_equal(replica.starts(9, 1, generator(0)), rows)
        assert np.array_equal(replica.energies(rows), model.energies(rows))


def test_starts_are_live_gentle_and_in_every_well():
    ball = bowl(20, absorbing="{squares} > 9", potential="0")
    assert (ball.decode(ball.starts(100, 0, generator(0))) ** 2).sum(axis=1).max() <= 9

    wells = bowl(6, 200, potential="20 * (x0**2 - 1)**2 + 15 * x0 + 3 * ({squares} - x0**2)**2")
    rows = wells.starts(400, 0, generator(0))
    assert 0.2 < (wells.decode(rows[1::2])[:, 0] > 0).mean() < 0.8
    assert wells.energies(rows).max() < 80
    assert not np.array_equal(rows[0], wells.starts(2, 1, generator(0))[0])


DOUBLE_WELL = "10 * (x0**2 - 1)**2 + 2 * ({squares} - x0**2)"


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ({"potential": DOUBLE_WELL, "absorbing": "x0 > 0.5"}, {"x0": "x0"}),
        (
            {"absorbing": "x0 + 2 * x1 > 3 or x2 < x3 - 4"},
            {"x0 + 2 x1": "x0 + 2 * x1", "x2 - x3": "x2 - x3 + 4"},
        ),
        ({"absorbing": "{squares} > 9"}, {"the distance to exit 1": "9 - ({squares})"}),
        ({"killing": "2 * ({squares})"}, {"the killing": "2 * ({squares})"}),
        ({"boundary": "absorbing"}, {f"x{k}": f"x{k}" for k in range(4)}),
        ({"killing": "1", "features": "x1 - x2"}, {"x1 - x2": "x1 - x2"}),
    ],
)
def test_features_follow_the_exits(keys, wanted):
    model = bowl(4, 80, **keys)
    rows = model.starts(50, 0, generator(0))
    assert model.features.names == tuple(wanted)
    values = [bowl(4, 80, progress=text).measure(rows)[:, 0] for text in wanted.values()]
    np.testing.assert_allclose(model.measure(rows).T, values, atol=1e-12)


LINE = {"x": axis(0, 1, 10)}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"potental": "x"}, "potental is not a known key. Did you mean potential"),
        ({"potential": "y"}, "potential, at character 1 .* y is not a known name"),
        ({"killing": "open(x)"}, "killing, at character 1 .* open is not a listed function"),
        ({"potential": "x", "drift": {"x": 1}}, "potential and drift are both given"),
        ({"drift": {}}, "drift.x is missing"),
        ({"drift": {"x": 1, "X": 1}}, "drift.X: X is not an axis. Did you mean x"),
        ({"drift": {"x": 1, "killing": 1}}, "drift.killing.* Move it above every"),
        ({"drift": {"x": "sqrt(x - 0.5)"}}, "drift.x is undefined within a cell of x = 0"),
        ({"noise": 0}, "noise is 0"),
        ({"noise": "x"}, "has noise that varies, and so no grid"),
        ({"axes": {}}, "axes has 0 entries"),
        ({"axes": {"x y": axis(0, 1, 5)}}, "axes.x y: 'x y' cannot be a name"),
        ({"axes": {"x": axis(1, 0, 5)}}, "axes.x runs from 1 to 0"),
        ({"axes": {"x": axis(0, 1, 2.5)}}, "axes.x.cells is 2.5"),
        ({"axes": {"x": axis(0, 1, 1e12)}}, "axes.x.cells is 1e\\+12"),
        ({"axes": {"x": axis(0, math.inf, 5)}}, "has an open axis, and so no grid"),
        ({"axes": {"x": axis(1e15, 1e15 + 1, 5)}}, "axes.x has cells 0.2 wide"),
        ({"axes": {"x": {"from": 0, "to": 1, "cell": 5}}}, "axes.x.cell .* Did you mean cells"),
        ({"axes": {"x": axis(0, 1, 5, "absorb")}}, "axes.x.boundary.* Did you mean absorbing"),
        ({"axes": {"x": axis(0, 1, 5, ["absorbing"])}}, "axes.x.boundary .* one for each end"),
        ({"axes": {"x": axis(0, 1, 5, ["periodic", "absorbing"])}}, "periodic at one end only"),
        ({"potential": "x", "axes": {"x": axis(0, 1, 5, "periodic")}}, "give a \\[drift\\]"),
        ({"potential": "log(x - 0.5)"}, "potential is nan at x = 0"),
        ({"killing": "x - 0.1"}, "killing is -0.05 at x = 0.05"),
        (
            {"killing": "-(x < 1e-4)", "axes": {"x": axis(0, 1, 10**4)}},
            "killing is -1 at x = .*e-0",
        ),
        ({"absorbing": "x == 0.5"}, "absorbing uses =="),
        ({"absorbing": "x > 2"}, "absorbing holds at no cell"),
        ({"absorbing": "abs(x - 0.5) < 0.01", "fixed_grid": True}, "absorbing holds at no cell"),
        ({"absorbing": "x < 2"}, "absorbing holds in every cell"),
        ({"features": []}, "features has 0 entries"),
        ({"density_pairs": [["x", "z"]]}, "density_pairs\\[1\\]: z is not an axis"),
        ({"density_pairs": [["x", "x"]]}, "Give two different axes"),
    ],
)
def test_bad_input_is_refused_with_its_place(keys, message):
    with pytest.raises(fv.InputError, match=message):
        fv.qsd(fv.Diffusion(**{"noise": 1, "axes": LINE} | keys), method="exact")
