"""Both Langevin samplers against the Dirichlet posterior, which is known exactly."""

import numpy as np
import pytest
from scipy import sparse, special, stats

from cluster.errors import InputError
from cluster.streams import generator
from mcmc.samplers.langevin import LONGEST_PIECE, AdaptiveLangevin
from mcmc.samplers.langevin_boxed import BoxedLangevin
from mcmc.samplers.states import BoxedState
from tests.support.calibration import (
    SIGNIFICANCE,
    calibration_p_value,
    dirichlet_rows,
    draw_matrices,
    run_chain,
    standard_errors_off,
    worst_correlation,
)

CHANCES = np.array([[0.9, 0.09, 0.01], [0.2, 0.5, 0.3], [0.004, 0.096, 0.9]])


def dirichlet_moments(parameters):
    totals = parameters.sum(axis=-1, keepdims=True)
    mean = parameters / totals
    return mean, mean * (1 - mean) / (totals + 1)


def one_row(values):
    matrix = np.zeros((len(values), len(values)))
    matrix[0] = values
    return sparse.csr_array(matrix)


def printed_steps(weights, counts, step, temperature, width, count, stream):
    """Algorithm 9 as its source prints it: no Δt or β in the step, and r upside down."""
    path, totals = np.empty((count, *weights.shape)), counts.sum(axis=1).reshape(-1, 1)
    for draw in range(count):
        sums = weights.sum(axis=1).reshape(-1, 1)
        slope = totals / sums - counts / weights
        trial = weights - slope + np.sqrt(2 * step) * stream.standard_normal(weights.shape)
        new_sums = trial.sum(axis=1).reshape(-1, 1)
        if trial.min() > 0 and np.abs(new_sums - totals).max() < width:
            change, new_slope = trial - weights, totals / new_sums - counts / trial
            ratio = ((change + new_slope * step) ** 2 - (change + slope * step) ** 2).sum()
            gain = (counts * np.log(trial / new_sums * sums / weights)).sum()
            if np.log(stream.random()) < gain + ratio / (4 * step * temperature):
                weights = trial
        path[draw] = weights
    return path


class AsPrinted(BoxedLangevin):
    """For the flat prior."""

    def __init__(self, parameters, counts, *settings):
        super().__init__(parameters, counts, *settings)
        self.counts, self.settings = counts[counts.sum(axis=1) > 0].toarray(), settings

    def warm_up(self, state, stream):
        return self.draw(state, 100, False, stream)[0], True

    def draw(self, state, count, stays, stream):
        weights = state.weights.reshape(self.counts.shape)
        path = printed_steps(weights, self.counts, *self.settings, count, stream).reshape(count, -1)
        return BoxedState(path[-1], 0, 0, 0), self._entries.draws(np.log(path), stays)


def without_jacobian(parameters):
    return AdaptiveLangevin(sparse.csr_array(np.maximum(parameters.toarray() - 1, 0.05)))


@pytest.mark.parametrize(("make", "right"), [(AdaptiveLangevin, True), (without_jacobian, False)])
def test_self_tuning_sampler_is_calibrated(make, right):
    prior = np.array([[1.0, 0.3, 2.0], [0.2, 0.5, 1.0], [1.5, 0.4, 0.2]])
    assert (calibration_p_value(dirichlet_rows(prior, 15), make, thin=3) > SIGNIFICANCE) == right


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "right"), [(BoxedLangevin, True), (AsPrinted, False)])
def test_algorithm_9_is_calibrated_only_once_corrected(kind, right):
    def experiment(stream):
        truth = stream.dirichlet(np.ones(2), size=2)
        return truth, stream.multinomial(12, truth).astype(float)

    def make(counts):
        return kind(sparse.csr_array(counts + 1), sparse.csr_array(counts), 0.2, 2.0, 5.0)

    assert (calibration_p_value(experiment, make, 100, thin=100) > SIGNIFICANCE) == right


@pytest.mark.parametrize(("kind", "right"), [(BoxedLangevin, True), (AsPrinted, False)])
def test_counts_3_8_10_give_the_dirichlet_mean_only_once_corrected(kind, right):
    sampler = kind(one_row([4, 9, 11]), one_row([3, 8, 10]), 0.05, 10.0, 5.0)
    first = draw_matrices(sampler, 50_000, generator(1))[:, 0, 0]
    assert (abs(first.mean() - 1 / 6) < 0.01) == right
    assert not right or standard_errors_off(first, 1 / 6) < 4


@pytest.mark.parametrize("temperature", [0.3, 1.0, 10.0])
def test_temperature_shapes_only_the_proposal(temperature):
    sampler = BoxedLangevin(one_row([4, 9, 11]), one_row([3, 8, 10]), 0.3, temperature, 5.0)
    mean, variance = dirichlet_moments(np.array([4.0, 9, 11]))
    rows = draw_matrices(sampler, 200_000, generator(2))[:, 0]
    assert standard_errors_off((rows - mean) ** 2, variance).max() < 4
    np.testing.assert_allclose(rows.var(axis=0), variance, rtol=0.1)


def test_boxed_rows_fill_their_box_and_the_tally_counts_real_moves():
    sampler, stream = (
        BoxedLangevin(one_row([4, 9, 11]), one_row([3, 8, 10]), 0.1, 2, 1.5),
        generator(3),
    )
    state, _ = run_chain(sampler, 1, stream)
    before, path = sampler.acceptance(state)[0], [state.weights]
    for _ in range(2000):
        state, _ = sampler.draw(state, 1, False, stream)
        path.append(state.weights)
    assert 1.4 < np.abs(np.sum(path, axis=1) - 21).max() < 1.5
    moves = np.diff(path, axis=0).any(axis=1).sum()
    assert sampler.acceptance(state) == (before + moves, 2001)
    assert 0 < moves < 2000


def test_a_fixed_step_loses_the_variance_at_a_healthy_acceptance():
    counts = sparse.csr_array(CHANCES * 1e8)
    sampler = BoxedLangevin(counts, counts, 1e-3, 1.0, 15.0)
    found = draw_matrices(sampler, 20_000, generator(4)).var(axis=0)
    accepted, proposed = sampler.acceptance(run_chain(sampler, 1000, generator(4))[0])
    assert accepted > 0.9 * proposed
    assert (found < 0.01 * dirichlet_moments(CHANCES * 1e8)[1]).all()


@pytest.mark.parametrize("observations", [1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e12])
def test_self_tuning_gives_the_exact_variance_at_any_count(observations):
    parameters = CHANCES * observations / 3
    mean, variance = dirichlet_moments(parameters)
    matrices = draw_matrices(AdaptiveLangevin(sparse.csr_array(parameters)), 20_000, generator(5))
    np.testing.assert_allclose(matrices.var(axis=0), variance, rtol=0.1)
    assert standard_errors_off(matrices, mean).max() < 4.5


def test_a_long_row_of_tiny_shapes_is_exact_and_nearly_independent():
    shapes = np.r_[3.0, np.geomspace(0.02, 20, 3 * LONGEST_PIECE)]
    _, draws = run_chain(AdaptiveLangevin(one_row(shapes)), 4000, generator(6))
    ratios = np.log(draws.moves) - draws.log_stays[:, :1]
    # Every fifth draw is as good as independent. k / (k + k_0) is a beta variate.
    ranks = stats.beta.cdf(special.expit(ratios[::5]), shapes[1:], shapes[0])
    assert stats.kstest(ranks, "uniform").pvalue.min() > SIGNIFICANCE / len(shapes)
    assert worst_correlation(ratios) < 0.4


def test_steps_adapt_in_warm_up_only():
    sampler, stream = AdaptiveLangevin(sparse.csr_array(CHANCES * 10)), generator(7)
    tuned, _ = run_chain(sampler, 1, stream)
    later, _ = sampler.draw(tuned, 500, False, stream)
    assert (tuned.step != sampler.start(stream).step).all()
    assert (later.step == tuned.step).all()
    accepted, proposed = sampler.acceptance(later)
    assert 0.45 < accepted / proposed < 0.75


@pytest.mark.parametrize("value", [0.0, -1.0, np.nan, np.inf])
@pytest.mark.parametrize("option", ["step", "temperature", "width"])
def test_boxed_settings_must_be_positive_and_finite(option, value):
    settings = {"step": 0.1, "temperature": 1.0, "width": 5.0} | {option: value}
    with pytest.raises(InputError, match=f"--{option}"):
        BoxedLangevin(one_row([1, 2]), one_row([1, 2]), **settings)
