"""The errors of particle runs are neither too narrow nor swamped, and all lies within its range."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

import flemingviot as fv
from cluster.streams import generator
from flemingviot.methods.particles import assessment, job
from flemingviot.methods.stratified.estimator import BinnedEstimator
from flemingviot.models.ranges import as_law, carried_within, cover
from flemingviot.runs.batch_means import BatchMeans
from tests.support.exit_cases import CASES, queue
from tests.support.reaction_cases import network, switch


@pytest.mark.slow
def test_the_start_of_the_check_does_not_swamp_an_observable(monkeypatch):
    """Some starts have all 10,000 infected, but a handful are in the long run."""
    edges = list(nx.barabasi_albert_graph(10_000, 3, seed=1).edges)
    model = fv.Epidemic(graph=edges, infection=0.05, observables={"square": "infected^2"})

    def square(seed):
        result = fv.qsd(model, seed=seed, effort=fv.Effort(rtol=0.02))
        return result.observables["square"]["mean"], result.observables["square"]["se"]

    means, errors = np.transpose([square(seed) for seed in range(3)])
    assert errors.max() < 0.05 * means.mean()
    assert np.all(np.abs(means - means.mean()) < 3 * errors)
    # The wrong rule: the check has batches of its own length, and keeps its start.
    monkeypatch.setattr(job.ParticleJob, "_batch_attempts", lambda *_: job._BATCH_ATTEMPTS)
    monkeypatch.setattr(BatchMeans, "has_burnt_in", True)
    assert square(0)[1] > 0.5 * means.mean()


def test_a_fixed_size_owns_up_to_a_bias_that_falls_slowly(monkeypatch):
    make, method, effort = CASES["a queue, with --particles"]
    known = make()

    def scores():
        options = {"method": method, "effort": fv.Effort(**dict(effort))}
        runs = [fv.qsd(known.model, seed=seed, **options) for seed in range(6)]
        return np.array([(run.decay_rate - known.rate) / run.decay_rate_se for run in runs])

    assert np.all(np.abs(scores()) < 3)
    monkeypatch.setattr(assessment, "_allow_for_hidden_bias", lambda *_: None)
    assert scores().mean() > 3


def test_a_run_that_ends_just_after_it_has_grown_keeps_its_last_estimate(monkeypatch, clock):
    known, grow, before = queue(60, 0.2), job.ParticleJob._grow, []

    def grow_too_late(self, found):
        before.append(found)
        grow(self, found)
        clock.now += 1e6

    monkeypatch.setattr(job.ParticleJob, "_grow", grow_too_late)
    result = fv.qsd(known.model, method="plain", seed=1)
    assert before[0].reasons
    assert result.verdict == "not converged"
    assert (result.decay_rate, result.decay_rate_se) == (before[0].rate, before[0].error)


@pytest.mark.slow
def test_an_event_that_no_particle_met_is_not_known_to_be_impossible():
    model = network({"X": 10}, None, ("0 -> X", 10.0), ("X -> 0", 1.0), observables={"a": "X > 34"})
    effort = fv.Effort(particles=64, time=100, check=False)
    found = fv.qsd(model, method="plain", seed=1, effort=effort).observables["a"]
    assert found["mean"] == 0
    assert stats.poisson.sf(34, 10) < found["se"] < 0.01


def two_wells():
    """Weight swings between the wells at 10 and at 310 while a short run tries to settle."""
    return switch(300, 100, observables={"low": "X < 100"}).model


def assert_within_ranges(result):
    for name in "X", "Y", "low":
        assert result.observables[name]["mean"] >= 0
        assert getattr(result, f"{name}_bin").min() >= 0
        histogram = getattr(result, f"{name}_histogram")
        assert histogram.min() >= 0
        assert histogram.sum() <= 1 + 1e-12
    assert result.observables["low"]["mean"] <= 1
    assert 0 <= result.bin_weight.min() <= result.bin_weight.sum() <= 1 + 1e-12
    assert result.batch_decay_rate.min() >= 0


@pytest.mark.slow
def test_a_run_that_has_not_settled_stays_within_its_ranges(monkeypatch, one_survey):
    def run():
        effort = fv.Effort(particles=32, time=20, burn_in=0, replicas=2, check=False)
        return fv.qsd(two_wells(), method="stratified", seed=1, effort=effort)

    assert_within_ranges(run())
    monkeypatch.setattr(BinnedEstimator, "bounded", lambda self, estimates, extremes: estimates)
    with pytest.raises(AssertionError):
        assert_within_ranges(run())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["matrix", "strata", "epidemic"])
def test_error_bands_stay_within_their_ranges(kind):
    ring = fv.Epidemic(graph=[(0, 1), (1, 2), (2, 0)], infection=1)
    model = ring if kind == "epidemic" else [[0.5, 0.5], [0.2, 0.3]]
    method = "stratified" if kind == "strata" else "plain"
    result = fv.qsd(model, method=method, seed=1, effort=fv.Effort(particles=16, time=100))
    result.summary["decay_rate_se"] = 5.0
    for name, variable in result.variables.items():
        if name.endswith("_se"):
            variable.values[:] = 5.0
    result.draw(figure := Figure())
    for axes in figure.axes:
        most = np.inf if kind == "epidemic" and "decay rate" in axes.get_ylabel() else 1 + 1e-12
        assert -1e-12 <= axes.dataLim.y0 <= axes.dataLim.y1 <= most, axes.get_ylabel()


@given(st.integers(0, 2**32), st.floats(0.1, 10))
def test_what_is_cut_off_a_series_is_carried_on(seed, most):
    series = generator(seed).normal(most / 2, most, 20)
    series = np.append(series, np.full(400, most / 2))
    kept = carried_within(series, most)
    assert 0 <= kept.min() <= kept.max() <= most
    assert kept.sum() == pytest.approx(series.sum())


@given(st.integers(0, 2**32))
def test_a_law_is_left_alone_and_anything_else_becomes_one(seed):
    stream = generator(seed)
    law, noise = stream.dirichlet(np.ones(5)), stream.normal(size=5)
    np.testing.assert_allclose(as_law(law), law)
    mended = as_law(law + noise - noise.mean())
    assert mended.min() >= 0
    assert mended.sum() == pytest.approx(1)


@given(st.integers(0, 5000), st.integers(0, 5000))
def test_the_cells_over_counts_cover_them_and_lie_at_no_negative_count(low, reach):
    cells = cover(np.arange(low, low + reach + 1.0), 256, 0.75)
    assert cells.low < low <= low + reach < cells.low + cells.width * cells.number
    assert cells.centres[0] >= 0
