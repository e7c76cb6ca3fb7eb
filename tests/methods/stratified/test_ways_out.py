"""A particle run is right within its error, or says which way out it may have missed."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import flemingviot as fv
from cluster.streams import generator
from flemingviot import examples
from flemingviot.matrices.reading import read_chain
from flemingviot.methods.fleming_viot.windows import visited_states
from flemingviot.methods.particles import blind_spots
from flemingviot.methods.particles.system import Order
from flemingviot.methods.stratified.exit_audit import ExitAudit, side_flux
from flemingviot.methods.stratified.method import Stratified
from flemingviot.methods.stratified.ways_out import ways_out, ways_to_brinks
from flemingviot.models.diffusion.brinks import brinks
from flemingviot.models.diffusion.model import DiffusionModel
from flemingviot.models.diffusion.starts import chain_in
from flemingviot.models.diffusion.survey import survey
from flemingviot.models.epidemic.weak_edges import longest_life, weakly_joined
from tests.support import exit_cases
from tests.support.exit_cases import CASES


def run(known, method, **effort):
    return fv.qsd(known.model, method=method, seed=1, effort=fv.Effort(**effort))


def score(result, known):
    return abs(result.decay_rate - known.rate) / (result.decay_rate_se or 1e-300)


@pytest.mark.slow
def test_the_oracle_agrees_with_the_exact_method():
    known = exit_cases.species((3, 18), (2, 20))
    assert known.rate == pytest.approx(fv.qsd(known.model, method="exact").decay_rate, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["four exits", "the weakest species is the largest"])
def test_every_way_out_is_found_and_weighed(name):
    known = CASES[name].make()
    model = known.model.build()
    rows = visited_states(model, stream := generator(0))
    rows = rows[len(rows) // 2 :]
    ways = ways_out(model, rows, np.ones(len(rows)), known.rate, stream)
    axes = np.abs(ways.directions).argmax(axis=1)
    assert sorted(axes) == [0, 1, 2, 3]
    for way, axis in enumerate(axes):
        flux = side_flux(model, ways, way, 32, generator(1, way))
        assert abs(flux.mean - known.rates[axis]) < 4 * flux.se < known.rates[axis]


@pytest.mark.slow
@pytest.mark.parametrize("angle", [0, 0.7])
def test_starts_find_the_one_well_among_many_exits(angle):
    """Along each of 24 axes, a third of all points slide into the exit."""
    known = exit_cases.continuous_walls(*[(1, 1, -1.7, 0.9)] * 24, angle=angle)
    equation = known.model.equation()
    chain = chain_in(equation, equation.axes)
    energies = chain.potential.evaluate(chain.points(bottoms := survey(chain).bottoms))
    margins = equation.exit.margin().evaluate(chain.points(bottoms))
    assert np.mean((energies < 0.5) & (margins > 1)) > 0.15


@pytest.mark.slow
def test_a_replica_whose_starts_all_die_begins_from_the_survey(monkeypatch):
    """They lie in the well along the only feature, and past the barrier along the other axis."""
    known = exit_cases.walls((0.9, 1, -1.7, 0.5), (3, 1, -1.7, 0.9), cells=40)
    monkeypatch.setattr(DiffusionModel, "most_tabulated_states", 0)
    method = Stratified(1, fv.Effort())
    prepared = method.prepare(known.model.with_features("features", ["x0"]).build())
    prepared.model.starts = lambda count, *_: np.int32([[10, 39], [12, 39]] * (count // 2))
    replica, _ = method.system(prepared).start(Order((0,), 0, 64, 1.0), generator(0))
    assert replica.ensemble.particles.rows[:, 1].max() < 26


def test_each_small_region_of_a_diffusion_is_a_way_out():
    axis = {"from": -2, "to": 2, "cells": 40}
    description = fv.Diffusion(
        potential="4 * (x^2 + y^2 + z^2)",
        noise=1,
        absorbing="(x-1)^2 + (y-1)^2 + (z-1)^2 < 0.02 or (x+1)^2 + (y-1)^2 + (z+1)^2 < 0.02",
        axes=dict.fromkeys("xyz", axis),
    )
    model = description.build()
    ends = model.decode(model.beside_exits(np.array([20, 20, 20], np.int32)))
    np.testing.assert_allclose(ends, [[1, 1, 1], [-1, 1, -1]], atol=0.2)


@pytest.mark.slow
def test_bins_along_one_of_two_ways_out_do_not_pass(monkeypatch, one_survey):
    known = CASES["bins along one of two ways out"].make()
    sizes = {"replicas": 4, "particles": 128, "time": 200}
    result = run(known, "stratified", **sizes)
    assert result.verdict == "not converged"
    assert len(result.reasons) == 1
    assert "missed the way out" in result.reasons[0]
    assert "N1 = 1)" in result.reasons[0]
    monkeypatch.setattr(ExitAudit, "missed_way", lambda *_: None)
    unaudited = run(known, "stratified", **sizes)
    assert unaudited.verdict == "converged"
    assert score(unaudited, known) > 4


@pytest.mark.slow
def test_a_way_out_behind_a_fast_gate_is_found_or_else_named():
    """Z is made only while the fast Y is very high, and then leads to the exit."""
    steps = {"0 -> X": 16, "X -> 0": 1, "0 -> Y": 300, "Y -> 0": 30, "Z -> W": 1}
    reactions = [{"equation": equation, "rate": rate} for equation, rate in steps.items()]
    reactions += [{"equation": "0 -> Z", "propensity": "10 * (Y >= 29) * (Z == 0)"}]
    initial = {"X": 16, "Y": 10, "Z": 0, "W": 0}
    model = fv.Reactions(initial=initial, reactions=reactions, absorbing="X == 0 or W > 0")
    known = exit_cases.Known(model, [fv.qsd(model, method="exact").decay_rate])
    result = run(known, "stratified", rtol=0.08)
    assert result.verdict == "converged"
    assert score(result, known) < 4
    blind = known._replace(model=model.with_features("progress", "X"))
    missed = run(blind, "stratified", particles=64, time=100, replicas=4)
    assert missed.decay_rate < known.rate / 2
    assert "could not begin it" in " ".join(missed.reasons)


def open_axes(count, potential, **keys):
    axes = {f"x{k}": {} for k in range(count)}
    start = dict.fromkeys(axes, 0)
    return fv.Diffusion(potential=potential, noise=1, axes=axes, initial=start, **keys)


@pytest.mark.parametrize(
    ("keys", "ends"),
    [
        ({"absorbing": "x0 + 2 * x1 > 5 or x2 < -3"}, [[1, 2, 0], [0, 0, -3]]),
        ({"absorbing": "x0 > 2 and x1 > 2"}, [[2, 2, 0]]),
        ({"absorbing": "abs(x1) > 3"}, [[0, 3, 0], [0, -3, 0]]),
        ({"absorbing": "(x0 - 2)^2 + (x1 + 2)^2 + (x2 - 2)^2 < 0.01"}, [[2, -2, 2]]),
        ({"killing": "where(x2 > 3, 5, 0)"}, [[0, 0, 3]]),
        ({"killing": "1e-7 * exp(10 * (x0 - 3))"}, [[3, 0, 0]]),
    ],
)
def test_time_steps_find_each_way_out_from_the_formulas(keys, ends):
    equation = open_axes(3, "x0^2 + x1^2 + x2^2", **keys).equation()
    model = SimpleNamespace(brinks=partial(brinks, equation))
    well = (stream := generator(0)).normal(0, 0.5, (4096, 3))
    ways = ways_to_brinks(model, well, np.ones(len(well)), 1e-9, 0.1, stream)
    assert len(ways.ends) == len(ends)
    progress = ways.progress(np.array(ends, float))
    assert sorted(progress.argmax(axis=1)) == list(range(len(ends)))
    np.testing.assert_allclose(progress.max(axis=1), 1, atol=0.1)


@pytest.mark.slow
def test_time_steps_with_bins_along_one_of_two_ways_out_do_not_pass(monkeypatch):
    """Each exit alone is that of an Ornstein–Uhlenbeck process, and the two add up."""
    places = np.append(np.arange(-3.995, 3, 0.01), 3)
    rises = np.diff(places**2)
    ups, downs = np.exp(-rises) * np.append(np.ones(699), 2), np.append(0, np.exp(rises[:-1]))
    each = exit_cases.line_rate(ups, downs) / (2 * 0.01**2)
    model = open_axes(2, "x0^2 + x1^2", absorbing="x0 > 3 or x1 > 3", features=["x0"])
    known, effort = exit_cases.Known(model, [each, each]), {"rtol": 0.1, "replicas": 4}
    audit, doubts = ExitAudit.missed_way, []
    monkeypatch.setattr(ExitAudit, "missed_way", lambda *given: doubts.append(audit(*given)))
    unaudited = run(known, "stratified", **effort)
    assert unaudited.time_step > 0
    assert "missed the way out" in doubts[-1]
    assert "x1 = 3)" in doubts[-1]
    assert unaudited.verdict == "converged"
    assert score(unaudited, known) > 4


@pytest.mark.slow
def test_a_way_out_that_is_missed_but_adds_nothing_passes():
    known = exit_cases.species((3, 18), (2, 90), progress="N0")
    result = run(known, "stratified", particles=128, time=200, replicas=4)
    assert result.verdict == "converged"
    assert score(result, known) < 4


@pytest.mark.slow
@pytest.mark.parametrize(("height", "verdict"), [(1.2, "not converged"), (3.0, "converged")])
def test_plain_with_soft_killing_fails_only_if_the_hidden_wall_matters(height, verdict):
    known = exit_cases.walls(*[(height, 1, -1.7, 0.5)] * 4, killing=1e-8)
    assert (known.rate > 1.000_000_1e-8) == (verdict == "not converged")
    result = run(known, "plain", particles=64, time=100, replicas=4)
    assert result.verdict == verdict, result.reasons
    assert result.decay_rate == pytest.approx(1e-8, rel=1e-9)
    assert all("missed the way out" in reason for reason in result.reasons)


@pytest.mark.slow
def test_weak_edges_are_doubted_only_if_the_features_hide_them():
    known = exit_cases.towns([30, 26], [0.1, 0.115], 3e-8)
    sizes = {"particles": 32, "time": 40, "replicas": 4}
    result = run(known, "stratified", **sizes)
    assert "weak edges" not in " ".join(result.reasons)
    assert score(result, known) < 4
    assert result.decay_rate_se < 0.1 * known.rate
    hidden = known._replace(model=known.model.with_features("progress", "infected"))
    assert "weak edges" in " ".join(run(hidden, "stratified", **sizes).reasons)


@given(st.integers(0, 2**32), st.integers(1, 6))
def test_no_outbreak_outlasts_its_bound(seed, size):
    weights = 10 ** generator(seed).uniform(-2, 1, (size, size)) * ~np.eye(size, dtype=bool)
    ill = np.arange(1, 2**size)[:, None] >> np.arange(size) & 1
    rates = np.zeros((2**size, 2**size))
    for mask, node in np.ndindex(ill.shape):
        rates[mask + 1, (mask + 1) ^ 1 << node] = ill[mask, node] or ill[mask] @ weights[:, node]
    lives = np.linalg.solve((np.diag(rates.sum(axis=1)) - rates)[1:, 1:], np.ones(len(ill)))
    bound = longest_life(sparse.csr_array(weights), 1.0)
    assert lives[ill.sum(axis=1) == 1].max() <= bound * (1 + 1e-6)


def test_a_graph_without_weak_edges_has_no_parts_to_doubt():
    ring = sparse.csr_array(np.roll(np.eye(6), 1, axis=1))
    assert not list(weakly_joined(ring, 1.0))
    assert not list(weakly_joined(ring + 1e-9 * ring.T, 1.0))


@pytest.mark.slow
def test_unseen_states_too_many_to_solve_are_still_searched_for_an_exit(monkeypatch):
    """A long dead end, which is easier to enter than the barrier, must not crowd out the exit."""
    rates = sparse.block_diag([examples.single_well(10), np.eye(2000, k=-1)]).tolil()
    rates[41:, 41:] += np.eye(2000, k=1) / 2
    rates[20, 41] = rates[41, 20] = 1.0
    rates.setdiag(0)
    chain = read_chain(rates.tocsr(), killing=np.isin(np.arange(2041), [0, 40]) * 1.0)
    truth = fv.qsd(chain.rates, killing=chain.killing)
    groups = (truth.qsd > 1e-2) - 1
    monkeypatch.setattr(blind_spots, "_MOST_UNEXPLORED", 500)

    def doubt(rate):
        claim = rate, 0.1 * truth.decay_rate
        return blind_spots.unexplored(chain, chain.killing, truth.qsd, groups, claim)

    assert doubt(truth.decay_rate) is None
    assert "shift the rate" in doubt(0.0)


def test_states_that_are_left_out_do_not_count_against_the_rate(monkeypatch):
    """Too few are kept to reach both exits."""
    chain = read_chain(examples.single_well(10))
    truth = fv.qsd(examples.single_well(10))
    groups, rate = np.where(truth.qsd > 1e-2, np.arange(41), -1), truth.decay_rate
    doubt = partial(blind_spots.unexplored, chain, chain.killing, truth.qsd, groups)
    assert "shift the rate by -" in doubt((2 * rate, 0.1 * rate))
    monkeypatch.setattr(blind_spots, "_MOST_UNEXPLORED", 10)
    assert doubt((rate, 0.1 * rate)) is None


@pytest.mark.slow
def test_a_second_route_through_the_same_bins_is_not_passed_over(monkeypatch):
    """Two passes lead round a hill, and the further one carries a fifth of the rate."""
    model = fv.Diffusion(
        potential="3*(x^2-1)^2 * (1 - 0.6*exp(-(y-2)^2)) + 2*(1 - exp(-y^2))"
        "+ 20*exp(-x^2/0.2 - (y-1)^2/0.1)",
        noise=0.4,
        absorbing="x > 0.8",
        axes={"x": {"from": -1.6, "to": 1, "cells": 64}, "y": {"from": -1, "to": 3, "cells": 64}},
        fixed_grid=True,
        progress="x",
    )
    known = exit_cases.Known(model, [fv.qsd(model).decay_rate])

    def sampled(seed):
        effort = fv.Effort(particles=64, time=300, replicas=4, check=False)
        return fv.qsd(model, bins=np.arange(-1.3, 0.8, 0.05), seed=seed, effort=effort)

    with monkeypatch.context() as patch:  # The wrong rule: all that was seen of a bin is one lump.
        patch.setattr("flemingviot.methods.stratified.system._LIGHT", 0.0)
        patch.setattr("flemingviot.methods.stratified.system._pieces", lambda bins, model: bins)
        runs = map(sampled, range(8))
        fooled = next(run for run in runs if not run.reasons and score(run, known) > 5)
    assert "missed the states" in sampled(fooled.seed).reasons[0]
