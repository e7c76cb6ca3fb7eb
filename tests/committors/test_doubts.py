"""Runs that stop early, input that misleads, and data that cannot bear what is asked of them."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import flemingviot as fv
from tests.support.committor_cases import EXAMPLE, LINE, run
from tests.support.crashes import EVERY_ROUND, Crash, fail_in_round


def test_a_stopped_run_has_good_intervals_and_can_finish_early(tmp_path, monkeypatch):
    store = tmp_path / "run.zarr"
    fail_in_round(monkeypatch, 8)
    with pytest.raises(Crash):
        run(LINE, 0, 2, counts=True, draws=10**10, out=store, resources=EVERY_ROUND)
    stopped = fv.load(store)
    levels = stats.beta(3, 1).cdf([stopped.committor_lower[1], stopped.committor_upper[1]])
    assert np.all(abs(levels - [0.025, 0.975]) < 4 * np.sqrt(0.025 * 0.975 / stopped.draws))
    finished = fv.resume(store, draws=2)
    assert (finished.draws, finished.verdict) == (stopped.draws, "converged")
    assert fv.resume(store, draws=5001).draws == 5001


@pytest.mark.parametrize("form", [list, np.array, lambda rows: list(np.array(rows))])
def test_a_square_is_not_taken_for_trajectories(form):
    with pytest.raises(fv.InputError, match=r"counts=True.*dict\(enumerate"):
        run(form(LINE), 0, 2)
    assert len(run(dict(enumerate(form(LINE))), 0, 2, draws=50).state) == 7


def test_blocks_of_under_five_lags_are_refused():
    with pytest.raises(fv.InputError, match="Give 50 or more"):
        run(EXAMPLE, 6, 36, lag=10, sampler=fv.Bootstrap(49))


def test_counts_that_contradict_the_sampler_do_not_converge():
    ring, big = [[0, 1000, 1], [1, 0, 1000], [1000, 1, 0]], 1000 * np.array(LINE)
    for counts, law in (ring, None), (big, [0.9, 0.09, 0.01]):
        result = run(counts, 0, 2, counts=True, sampler=fv.Reversible(law))
        assert result.verdict == "not converged"
        assert "contradict detailed balance" in result.reasons[0]
        assert ("--stationary" in result.reasons[0]) == (law is not None)
    for law in None, [0.35, 1, 1.35]:
        assert run(big, 0, 2, counts=True, sampler=fv.Reversible(law)).verdict == "converged"


def test_a_state_that_loses_its_exits_is_named_and_the_figure_owns_up():
    counts = [[0, 100, 0, 1], [10, 0, 10, 1000], [0, 100, 0, 0], [0, 0, 0, 50]]
    result, figure = run(counts, 0, 2, counts=True, draws=50), Figure()
    assert any("those: 1 (98%)." in warning for warning in result.warnings)
    result.draw(figure)
    assert figure.axes[0].get_title("right") == "not shown: 1 dropped state"


@pytest.mark.parametrize("crossed", [1, 5])
def test_a_rate_that_rests_on_few_crossings_is_noted(crossed):
    counts = np.diag([500, 500, crossed, 500, 500], 1)
    warnings = run(counts + counts.T, [0, 1], 5, counts=True, paths=True, draws=50).warnings
    assert any("1 to the target and 1 back" in warning for warning in warnings) == (crossed == 1)
    assert any("few crossings" in warning for warning in warnings) == (crossed == 1)


@pytest.mark.slow
def test_equilibrium_data_do_not_contradict_detailed_balance(shared_data):
    path = shared_data / "hp35" / "microstates.txt"
    result = run(path, 6, 1, lag=50, sampler="reversible", draws=40)
    assert not any("contradict" in reason for reason in result.reasons)
