"""`fv.committor` against exact answers, deeptime and the truth of simulated chains."""

import numpy as np
import pytest
from deeptime.markov.tools import analysis, estimation, flux
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, sparse, stats

import flemingviot as fv
from benchmarks.committor_chains import double_well, random_chain
from benchmarks.committor_coverage import CHAINS, coverage
from mcmc.samplers.dirichlet import Dirichlet
from tests.support import calibration
from tests.support.committor_cases import ONE_THREAD, QUICK

LINE = [[5, 2, 0], [1, 6, 3], [0, 2, 7]]
ONE_ROW = [[0, 0, 0], [3, 5, 1], [0, 0, 0]]


def from_counts(counts, source, target, **options):
    options = {"seed": 1, "resources": ONE_THREAD} | options
    return fv.committor(counts, source, target, counts=True, **options)


def errors_from(law, result, prefix="committor", state=1):
    """The worst distance, in standard errors, of mean, sd and interval from those of `law`."""
    found = {
        key: getattr(result, f"{prefix}_{key}")[state]
        for key in ("mean", "sd", "lower", "upper", "ess")
    }
    tail, root = (1 - result.level) / 2, np.sqrt(found["ess"])
    assert root > 50
    return root * max(
        abs(found["mean"] - law.mean()) / law.std(),
        abs(found["sd"] / law.std() - 1) * 2 / np.sqrt(law.stats("k") + 2),
        abs(law.cdf(found["lower"]) - tail) / np.sqrt(tail),
        abs(law.sf(found["upper"]) - tail) / np.sqrt(tail),
    )


@pytest.mark.parametrize(
    ("counts", "sampler", "prior", "shapes"),
    [
        (LINE, "dirichlet", "sparse", (3, 1)),
        (LINE, "dirichlet", "support", (4, 2)),
        (LINE, "langevin", "sparse", (3, 1)),
        (LINE, "langevin", "support", (4, 2)),
        (LINE, "reversible", "sparse", (3, 1)),
        (ONE_ROW, "dirichlet", "sparse", (1, 3)),
        (ONE_ROW, "dirichlet", "flat", (2, 4)),
        (ONE_ROW, "langevin", "sparse", (1, 3)),
    ],
)
def test_beta_posteriors(counts, sampler, prior, shapes):
    result = from_counts(counts, 0, 2, sampler=sampler, prior=prior, draws=20_000, level=0.9)
    assert result.verdict == "converged"
    assert result.committor_mle[1] == pytest.approx(0.75 if counts is LINE else 0.25)
    assert errors_from(stats.beta(*shapes), result) < 4
    assert errors_from(stats.beta(shapes[0] + 0.5, shapes[1] + 0.5), result) > 4
    assert any("flat prior" in note for note in result.warnings) == (prior == "flat")


def test_fixed_step_langevin_through_the_public_call():
    method = fv.Langevin(step=0.5, temperature=1.0)
    result = from_counts(ONE_ROW, 0, 2, sampler=method, prior="support", draws=200_000)
    assert errors_from(stats.beta(2, 4), result) < 4 < errors_from(stats.beta(1, 3), result)


@pytest.mark.parametrize("observations", [1e3, 1e8])
def test_langevin_at_its_defaults_has_the_exact_variance(observations):
    counts = np.multiply(ONE_ROW, observations / 9)
    result = from_counts(counts, 0, 2, sampler="langevin")
    assert result.verdict == "converged"
    exact = stats.beta(counts[1, 2], counts[1, 0]).var()
    assert result.committor_sd[1] ** 2 == pytest.approx(exact, rel=0.1)


def test_dirichlet_is_calibrated():
    experiment = calibration.dirichlet_rows(np.full((3, 3), 0.6), 12)

    def overconfident(parameters):
        return Dirichlet(3 * parameters)

    assert calibration.calibration_p_value(experiment, Dirichlet) > calibration.SIGNIFICANCE
    assert calibration.calibration_p_value(experiment, overconfident) < calibration.SIGNIFICANCE


@pytest.mark.slow
@given(st.integers(3, 9), st.integers(0, 1000))
def test_point_estimates_agree_with_deeptime(size, seed):
    counts = np.random.default_rng(seed).poisson(3, (size, size)) + np.roll(np.eye(size), 1, 1)
    for reversible, sampler in enumerate(["dirichlet", "reversible"]):
        options = {"reversible": True, "maxerr": 1e-15} if reversible else {}
        matrix = estimation.transition_matrix(counts, **options)
        result = from_counts(counts, 0, size - 1, sampler=sampler, draws=8, chains=1)
        expected = analysis.committor(matrix, [0], [size - 1])
        np.testing.assert_allclose(result.committor_mle, expected, rtol=0, atol=1e-10)


def test_paths_agree_with_deeptime_and_are_timed_in_frames():
    stream = np.random.default_rng(1)
    counts = random_chain(6, stream).counts(1e6, stream).toarray()
    matrix = counts / counts.sum(axis=1, keepdims=True)
    result = from_counts(counts, [0, 1], 5, lag=7, paths=True)
    law = analysis.stationary_distribution(matrix)
    forward, backward = (analysis.committor(matrix, [0, 1], [5], forward=f) for f in (True, False))
    net = flux.flux_matrix(matrix, law, backward, forward)
    total = flux.total_flux(net, [0, 1]) / 7
    np.testing.assert_allclose(result.stationary_mle, law, rtol=1e-10)
    np.testing.assert_allclose(result.free_energy_mle, -np.log(law), rtol=1e-10)
    np.testing.assert_allclose(result.backward_committor_mle, backward, atol=1e-10)
    np.testing.assert_allclose(result.net_flux, net[result.link_from, result.link_to] / 7, 1e-8)
    expected = {
        "flux": total,
        "rate": total / (law @ backward),
        "passage_forward": 7 * analysis.mfpt(matrix, [5], origin=[0, 1]),
        "passage_backward": 7 * analysis.mfpt(matrix, [0, 1], origin=[5]),
    }
    for name, value in expected.items():
        found = result.paths[name]
        assert found["mle"] == pytest.approx(value, rel=1e-9)
        assert 0.9 * value < found["lower"] < value < found["upper"] < 1.1 * value
    assert sum(pathway["flux"] for pathway in result.pathways) == pytest.approx(total, rel=0.02)


def test_paths_and_functions_come_from_the_same_draws():
    counts = [[5, 2, 0, 0], [1, 6, 3, 0], [0, 2, 7, 0], [1, 0, 1, 0]]  # Nothing enters state 3.
    functions = {"row": lambda p: p[[1]].toarray()[0], "back": lambda p: p[2, 1]}
    extras = fv.Extras(keep_draws=50, functions=functions)
    result = from_counts(counts, 0, 2, paths=True, draws=3000, extras=extras)
    down, _, up, _ = result.row_draws.T
    law = result.stationary_draws
    assert law.shape == (50, 4)
    assert np.isnan(law[:, 3]).all()
    np.testing.assert_allclose(result.committor_draws[:, 1], up / (up + down))
    np.testing.assert_allclose(law[:, 1] * up, law[:, 2] * result.back_draws)
    assert errors_from(stats.beta(6, 4), result, "row") < 4
    assert result.functions["back"]["mle"] == pytest.approx(2 / 9)


@pytest.mark.slow
def test_a_known_stationary_law_holds_in_every_draw():
    law = np.array([0.2, 0.3, 0.5])
    method, extras = fv.Reversible(10 * law), fv.Extras(keep_draws=20)
    result = from_counts(LINE, 0, 2, sampler=method, paths=True, extras=extras)
    assert result.verdict == "converged"
    np.testing.assert_allclose(result.stationary_draws, np.tile(law, (20, 1)), rtol=1e-8)
    assert result.committor_sd[1] > 0.1


@pytest.mark.parametrize("stay", [0, 50])
def test_a_known_law_holds_across_a_link_that_underflows(stay):
    counts = [[50, 20, 0, 0], [20, 50, 0.002, 0], [0, 0.002, 50, 20], [0, 0, 20, stay]]
    law, extras = [0.1, 0.1, 0.1, 0.7], fv.Extras(keep_draws=1000)
    options = {"sampler": fv.Reversible(law), "paths": True, "extras": extras, "draws": 1000}
    result = from_counts(counts, 0, 3, **options)
    assert result.flux_draws.min() < 1e-140
    np.testing.assert_allclose(result.stationary_draws, np.tile(law, (1000, 1)), rtol=1e-8)


def test_rates_give_tiny_committors_to_full_precision():
    up, down = np.full(11, 1e-9), np.ones(11)
    rates = sparse.diags_array([down, up], offsets=[-1, 1]).toarray()
    result = fv.committor(rates - np.diag(rates.sum(axis=1)), 0, 11, rates=True)
    expected = np.cumsum(np.r_[0, 1e9 ** np.arange(11)])
    np.testing.assert_allclose(result.committor_mle, expected / expected[-1], rtol=1e-12)
    assert (result.verdict, result.draws, result.warnings) == ("converged", 0, [])
    assert not result.committor_sd.any()


def test_committors_next_to_0_and_1_keep_their_digits():
    counts = sparse.diags_array([1e6, 1e4], offsets=[-1, 1], shape=(101, 101))
    tiny = from_counts(counts, 0, 100, draws=2000)
    assert tiny.committor_mle[1] == pytest.approx(0.99e-198, rel=1e-10, abs=0)
    # It is nearly a product of 99 independent ratios of gamma variates.
    relative = np.sqrt(np.expm1(99 * (1e-4 + 1e-6)))
    assert tiny.committor_sd[1] / tiny.committor_mean[1] == pytest.approx(relative, rel=0.07)
    complement = from_counts(counts, 100, 0, draws=40).committor_complement
    np.testing.assert_allclose(complement, tiny.committor_mle, rtol=1e-12)


def test_cold_network(shared_data):
    folder = shared_data / "network"
    source, target = (np.loadtxt(folder / name, dtype=int) for name in ("a.txt", "b.txt"))
    result = fv.committor(folder / "cold.mtx", folder / "a.txt", folder / "b.txt", rates=True)
    # Dense elimination without subtraction, one state at a time, then back again.
    weights, eliminated = io.mmread(folder / "cold.mtx").toarray(), []
    weights[source] = weights[target] = 0
    for state in np.setdiff1d(range(len(weights)), np.r_[source, target]):
        weights[state, state] = 0
        row, into = weights[state] / weights[state].sum(), np.flatnonzero(weights[:, state])
        weights[into] += np.outer(weights[into, state], row)
        weights[state] = weights[:, state] = 0
        eliminated.append((state, row))
    expected = 1.0 * np.isin(range(len(weights)), target)
    for state, row in reversed(eliminated):
        expected[state] = row @ expected
    np.testing.assert_allclose(result.committor_mle, expected, rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("name", CHAINS)
def test_intervals_cover_the_truth(name):
    chain, steps = CHAINS[name]
    share, error = coverage(chain, steps, 1, 150, **QUICK)
    assert 0.85 < share < 0.95
    assert error < 0.02
    assert coverage(chain, steps, 10, 40, **QUICK)[0] > 0.85
    assert coverage(chain, steps, 10, 40, reading=fv.Reading("effective"), **QUICK)[0] > 0.85


@pytest.mark.slow
def test_wrong_rules_do_not_cover():
    chain, steps = CHAINS["metastable, 21 states"]
    assert coverage(chain, steps, 1, 20, prior="flat", **QUICK)[0] < 0.5
    # Overlapping windows, taken as independent.
    truth, held = chain.committor(10)[10], []
    for seed in range(40):
        path = chain.trajectory(steps, np.random.default_rng(seed))
        counts = sparse.csr_array((np.ones(steps - 10), (path[:-10], path[10:])))
        result = from_counts(counts, chain.source, chain.target, level=0.9, **QUICK)
        held.append(result.committor_lower[10] < truth < result.committor_upper[10])
    assert np.mean(held) < 0.75


def test_bootstrap_sees_memory_that_the_posterior_cannot():
    # State 1 sends each of 400 runs of 25 visits the same way: 400 tries, not 10,000.
    ways = np.repeat(2 * np.random.default_rng(0).integers(2, size=400), 25)
    path = np.column_stack([np.ones_like(ways), ways]).ravel()
    options = {"seed": 1, "resources": ONE_THREAD}
    posterior = fv.committor(path, 0, 2, **options).committor_sd[1]
    blocks = fv.committor(path, 0, 2, sampler="bootstrap", **options).committor_sd[1]
    assert posterior == pytest.approx(0.5 / np.sqrt(10_000), rel=4 / np.sqrt(2 * 10_000))
    assert blocks == pytest.approx(0.5 / np.sqrt(400), rel=4 / np.sqrt(2 * 50))


def test_bootstrap_is_not_certain_of_a_state_that_leaves_in_one_block():
    path = [0] * 500 + [1, 1, 0, 1, 2] * 10 + [2] * 5000
    extras = fv.Extras(functions={"row": lambda p: p[[1]].toarray()[0]})
    method, options = fv.Bootstrap(1000), {"seed": 1, "resources": ONE_THREAD, "draws": 3000}
    result = fv.committor(path, 0, 2, sampler=method, extras=extras, **options)
    assert errors_from(stats.beta(10, 10), result) < 4
    assert errors_from(stats.beta(10, 20), result, "row") < 4
    assert result.short_of_data == [1]
    assert "fewer than 5 blocks" in result.warnings[-1]


def test_following_the_ranking_beats_sampling_evenly():
    chain, stream = double_well((9, 3), 4.0), np.random.default_rng(2)
    counts, matrix = chain.counts(2e5, stream).toarray(), chain.matrix.toarray()

    def variance_after(transitions):
        more = counts + stream.multinomial(np.rint(transitions).astype(int), matrix)
        return np.sum(from_counts(more, chain.source, chain.target, draws=8000).committor_sd ** 2)

    result = from_counts(counts, chain.source, chain.target)
    ranked, plan = np.argsort(-result.variance_cut), result.next_transitions
    assert [row["state"] for row in result.simulate_next[:9]] == ranked[:9].tolist()
    assert plan.sum() == pytest.approx(0.1 * counts.sum())
    following, evenly = variance_after(plan), variance_after(np.full(27, plan.mean()))
    assert following < 0.8 * evenly
    assert 1 - following / variance_after(0 * plan) == pytest.approx(
        result.variance_cut.sum(), abs=0.05
    )
    first, last = (
        variance_after(plan.sum() / 9 * np.isin(range(27), some))
        for some in (ranked[:9], ranked[-9:])
    )
    assert first < evenly < last
