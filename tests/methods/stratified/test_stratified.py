"""Stratified Fleming–Viot against exact answers, and its verdict where it cannot know."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import flemingviot as fv
from cluster.streams import generator, kernel_stream
from flemingviot import examples
from flemingviot.examples import _catalogue
from flemingviot.matrices.reading import read_chain
from flemingviot.methods.particles import job
from flemingviot.methods.particles.blind_spots import unexplored
from flemingviot.methods.stratified import coarse, ensemble, kernels, survey, system
from flemingviot.runs.estimators import KILLING

SMALL = fv.Effort(rtol=0.05, replicas=4)


def stratified(model, effort=SMALL, **options):
    return fv.qsd(model, method="stratified", seed=1, effort=effort, **options)


def ratchet(sites=30, drift=0.4):
    """A rare exit against a drift, beside a one-way cycle that sets the speed: not reversible."""
    walk = sparse.diags_array([np.ones(sites - 1), np.full(sites - 1, drift)], offsets=[-1, 1])
    cycle = sparse.csr_array(np.roll(np.eye(3), 1, axis=1))
    rates = sparse.kron(walk, np.diag([0.3, 1, 3])) + sparse.kron(sparse.eye_array(sites), cycle)
    return _catalogue._generator(rates, np.repeat(np.arange(sites) == sites - 1, 3) * 1.0)


def valley(barrier=12):
    """A well in two dimensions, with the exit along the first. States are numbered 15 x + y."""
    x, y = np.meshgrid(np.linspace(-1.4, 0.4, 25), np.linspace(-1, 1, 15), indexing="ij")
    return _catalogue._landscape(barrier * (x**2 - 1) ** 2 + 6 * y**2, 1.0 * (x > 0.35), False)


def score(result, rate):
    return abs(result.decay_rate - rate) / result.decay_rate_se


@pytest.mark.parametrize(
    ("matrix", "options"),
    [
        pytest.param(examples.single_well(30), {}, id="barrier of 30"),
        pytest.param(examples.three_wells(0.1), {}, id="three wells"),
        pytest.param(ratchet(), {}, id="not reversible"),
        pytest.param(valley(), {}, id="two dimensions"),
        pytest.param(valley(), {"progress": lambda state: state // 15}, id="given progress"),
        pytest.param(examples.sis(30, 0.8), {"bins": 1}, id="one bin, and killing is common"),
        pytest.param(np.array([[1, 2, 0], [0.5, -3, 4], [1, 0, 2]]), {}, id="general matrix"),
    ],
)
def test_the_rate_and_the_law_are_exact_within_their_errors(matrix, options):
    result, truth = stratified(matrix, **options), fv.qsd(matrix)
    assert result.verdict == "converged"
    assert score(result, truth.decay_rate) < 4
    assert result.decay_rate_se < 0.05 * abs(truth.decay_rate)
    assert np.mean(np.abs(result.qsd - truth.qsd) <= 4 * result.qsd_se) > 0.97
    assert np.abs(result.qsd - truth.qsd).sum() < 2 * result.qsd_se.sum() < 0.2
    assert result.bin_weight.sum() == pytest.approx(1, abs=0.02)


def test_weights_are_those_of_where_time_is_spent_and_not_of_where_flights_begin():
    result = stratified([[-1, 1], [10, -10]])
    assert abs(result.qsd[0] - 10 / 11) < 4 * result.qsd_se[0] < 0.01
    assert abs(result.bin_weight.max() - 10 / 11) < 4 * result.bin_weight_se.max() < 0.01


@pytest.mark.slow
def test_every_short_run_keeps_all_three_wells_connected():
    """Slopes that few particles climb can break, and leave λ wrong by powers of ten."""
    effort = fv.Effort(particles=100, time=1000, replicas=1, check=False)
    for seed in range(8):
        result = fv.qsd(examples.three_wells(0.1), method="stratified", seed=seed, effort=effort)
        assert 0.7 < result.decay_rate / 1.56984772e-10 < 1.4


@pytest.mark.slow
def test_without_reweighting_the_wells_keep_the_weights_that_they_began_with(monkeypatch):
    solve = coarse.solve

    def unsolved(flows):
        time = flows.by_bin[kernels.TIME]
        return solve(flows)._replace(weights=time / time.sum(), factors=np.ones(len(time)))

    monkeypatch.setattr(ensemble, "solve", unsolved)
    matrix = examples.three_wells(0.1)
    result = stratified(matrix, fv.Effort(particles=64, time=3000, replicas=4))
    assert result.verdict == "not converged"
    assert np.abs(result.qsd - fv.qsd(matrix).qsd).sum() / 2 > 0.02


def test_without_making_up_for_killed_weight_the_rate_is_wrong(monkeypatch):
    matrix, effort = examples.sis(30, 0.8), fv.Effort(particles=256, time=2000, replicas=4)
    truth = fv.qsd(matrix).decay_rate
    assert score(stratified(matrix, effort, bins=1), truth) < 4
    plan = kernels.SegmentPlan
    monkeypatch.setattr(kernels, "SegmentPlan", lambda steps, rate, own: plan(steps, 0.0, own))
    assert score(stratified(matrix, effort, bins=1), truth) > 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"progress": lambda state: state % 15}, {"bins": 2}],
    ids=["across the way out", "too few bins"],
)
def test_poor_bins_are_not_converged(options):
    result = stratified(valley(25), fv.Effort(particles=64, replicas=4, time=4000), **options)
    assert result.verdict == "not converged"
    assert "--features" in " ".join(result.reasons)
    assert ("--bins" in " ".join(result.reasons)) == ("bins" in options)


@pytest.mark.slow
def test_a_jump_too_rare_to_wait_for_is_shed(monkeypatch):
    """It leads from the bottom of the well to a slide that ends in the exit."""
    rates = sparse.block_diag([examples.single_well(30), np.eye(3, k=1)]).toarray()
    np.fill_diagonal(rates, 0)
    rates[20, 41] = 1e-11
    killing = np.isin(np.arange(44), [0, 40, 43]) * 1.0
    effort, truth = fv.Effort(particles=64, replicas=4, time=3000), fv.qsd(rates, killing=killing)
    result = stratified(rates, effort, killing=killing)
    assert result.verdict == "converged"
    assert score(result, truth.decay_rate) < 4
    assert result.decay_rate_se < 0.02 * truth.decay_rate
    monkeypatch.setattr(survey, "rare_pairs", lambda stratifier, *_: stratifier.rare)
    waiting = stratified(rates, effort, killing=killing)
    assert truth.decay_rate > 100 * waiting.decay_rate
    assert "missed the states" in waiting.reasons[0]


def test_wells_of_the_wrong_weight_are_noticed_though_the_rate_is_right():
    chain = read_chain(examples.three_wells(0.2))
    truth, bins = fv.qsd(examples.three_wells(0.2)), np.arange(48) // 2
    wrong = truth.qsd * np.repeat([1, 1.4, 0.7], 16)
    claim = truth.decay_rate, 0.5 * truth.decay_rate
    assert unexplored(chain, chain.killing, truth.qsd, bins, claim) is None
    assert "more weight" in unexplored(chain, chain.killing, wrong / wrong.sum(), bins, claim)


def test_bias_in_the_particles_per_bin_is_noticed():
    effort = fv.Effort(particles=8, time=10_000, replicas=4)
    result = stratified(examples.sis(30, 0.8), effort, bins=1)
    assert "biased" in " ".join(result.reasons)


@pytest.mark.slow
@pytest.mark.parametrize(("wrong", "verdict"), [(16, "converged"), (64, "not converged")])
def test_a_size_that_a_smaller_one_spoke_against_stands_if_a_larger_agrees(
    wrong, verdict, monkeypatch, clock
):
    """The rates at the `wrong` size are made a tenth too low. The largest has no time to mix."""
    matrix, advance = examples.single_well(10), system.StratifiedSystem.advance

    def biased(self, replica, order, stream):
        replica, tallies = advance(self, replica, order, stream)
        tallies[order.system].occupation[KILLING] *= 0.9 if order.rows == wrong else 1
        return replica, tallies

    def add(self, level, statistics, add=job.ParticleJob._add):
        if level.rows == 256 and len(level.history.batches) == 36:
            clock.now += 1e6
        return add(self, level, statistics)

    monkeypatch.setattr(system.StratifiedSystem, "advance", biased)
    monkeypatch.setattr(job.ParticleJob, "_add", add)
    result = stratified(matrix, fv.Effort(rtol=1e-4, replicas=4))
    assert (result.verdict, result.particles) == (verdict, 64)
    assert score(result, fv.qsd(matrix).decay_rate) < 4


@pytest.mark.slow
def test_shards_pool_their_flows_and_threads_change_nothing():
    matrix = examples.three_wells(0.2)
    effort = fv.Effort(particles=96, time=3000, shards=3, replicas=2, check=False)
    one, two = (stratified(matrix, effort, resources=fv.Resources(count)) for count in (1, 2))
    assert one.summary == two.summary
    assert score(one, 2.10290294e-6) < 4
    assert one.decay_rate_se < 0.03 * 2.1e-6


@pytest.mark.parametrize(("barrier", "method"), [(2, "plain"), (20, "stratified")])
def test_auto_stratifies_where_exits_are_rare(barrier, method, monkeypatch):
    monkeypatch.setattr("flemingviot.matrices.exact._MOST_CHEAP_STATES", 40)
    matrix = examples.single_well(barrier)
    result = fv.qsd(matrix, seed=1, effort=fv.Effort(rtol=0.05, replicas=4))
    assert (result.method, result.verdict) == (method, "converged")
    assert score(result, fv.qsd(matrix, method="exact").decay_rate) < 4


@given(st.integers(0, 2**32), st.integers(2, 12))
def test_the_chain_of_bins_is_solved_to_its_smallest_rates(seed, size):
    stream = generator(seed)
    rates = 10 ** stream.uniform(-12, 0, (size, size))
    np.fill_diagonal(rates, 0)
    killing = np.eye(size)[0] * rates.min() / 10
    time = 10 ** stream.uniform(-9, 0, size)
    by_bin = np.array([time, time, killing * time, time / 1000])
    found = coarse.solve(kernels.Flows(sparse.csr_array(rates * time[:, None]), by_bin))
    truth = fv.qsd(rates, killing=killing)
    assert found.rate == pytest.approx(truth.decay_rate, rel=1e-6)
    np.testing.assert_allclose(found.weights, truth.qsd, rtol=1e-6)


@given(st.integers(0, 2**32), st.integers(1, 60))
def test_resampling_gives_each_parent_its_share_to_within_one(seed, count):
    stream = generator(seed)
    quotas, room = stream.integers(2, 20, 4), 150
    weights, bins = stream.random(room) ** 4, stream.integers(4, size=room, dtype=np.uint32)
    scratch = (
        np.empty(room),
        *np.empty((2, room), np.uint32),
        np.empty(4, np.int64),
        *np.empty((2, 4)),
    )
    workspace = kernels.Workspace(np.empty((2, room, 1), np.int32), weights, bins, *scratch)
    kernels.resample(workspace, count, quotas, kernel_stream(stream))
    weights, bins = weights[:count], bins[:count]
    masses = np.bincount(bins, weights, 4)
    offspring = np.bincount(workspace.parents[: workspace.ends[-1]], minlength=count)
    assert np.all(np.abs(offspring - quotas[bins] * weights / masses[bins]) < 1 + 1e-9)
    np.testing.assert_allclose(workspace.masses, masses / masses.sum())


@given(st.integers(0, 2**32), st.integers(1, 5))
def test_an_exchange_keeps_every_traveller_and_evens_out_the_bins(seed, shards):
    stream, flows = generator(seed), kernels.Flows(sparse.csr_array(np.eye(3)), np.ones((4, 3)))
    parts = [
        ensemble.Particles(np.zeros((n, 1), np.int32), stream.random(n), stream.integers(3, size=n))
        for n in stream.integers(0, 30, shards)
    ]
    inboxes = system.exchange([system.Migrants(flows, particles) for particles in parts], stream)
    dealt = [inbox.travellers for inbox in inboxes]
    before, after = (np.sort(np.concatenate([c.weights for c in side])) for side in (parts, dealt))
    assert np.array_equal(before, after)
    assert (
        np.ptp([np.bincount(particles.bins, minlength=3) for particles in dealt], axis=0).max() <= 1
    )
