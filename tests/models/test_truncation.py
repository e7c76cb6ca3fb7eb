"""Listing states, and cutting off those of a model that has endlessly many."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import flemingviot as fv
from flemingviot.models import enumeration, truncation, well_search
from flemingviot.models.jumps import JumpModel
from tests.support.exit_cases import species
from tests.support.reaction_cases import cubic, cubic_truth, deep_well, dimers, network, poisson


def chain_rate(birth, death, size, iterations=4):
    """Of births and deaths on 1 … size, by inverse iteration in many digits."""
    with mpmath.workdps(60):
        weights = [mpmath.mpf(1)]
        for n in range(1, size):
            weights.append(weights[-1] * birth(n) / death(n + 1))
        psi = [mpmath.mpf(1)] * size
        for _ in range(iterations):
            tails = np.cumsum([w * p for w, p in zip(weights, psi, strict=True)][::-1])[::-1]
            earlier = psi
            psi = np.cumsum([tails[k] / (weights[k] * death(k + 1)) for k in range(size)])
        return float(earlier[-1] / psi[-1])


@pytest.mark.parametrize("birth", [0.0, 0.5, 0.98])
def test_births_and_deaths_decay_at_their_difference(birth):
    model = network({"X": 5}, "X == 0", ("X -> 2 X", birth), ("X -> 0", 1.0))
    result = fv.qsd(model, method="exact")
    assert result.decay_rate == pytest.approx(1 - birth, rel=1e-8)
    assert result.observables["X"]["mean"] == pytest.approx(1 / (1 - birth), rel=1e-7)
    assert ("truncated" in str(result)) == (birth > 0)
    assert result.state[0] == 1


def test_a_rare_exit_keeps_its_digits():
    model = network({"X": 1}, "X == 0", ("X -> 2 X", 1.2), ("X -> 0", 1.0), ("2 X -> X", 6e-4))
    truth = chain_rate(lambda n: 1.2 * n, lambda n: n + 6e-4 * n * (n - 1), 1500)
    assert truth < 1e-12
    assert model.build().solve(True)[1].decay_rate == pytest.approx(truth, rel=1e-8, abs=0)


def test_a_far_well_is_not_cut_off(monkeypatch):
    model = network({"X": 10}, "X == 0", ("-> X", "where(X > 2000, 2500, 10)"), ("X ->", 1.0))
    truth = chain_rate(lambda n: 2500 if n > 2000 else 10, lambda n: n, 4000)
    (chain, _), pair = model.build().solve(True)
    assert pair.decay_rate == pytest.approx(truth, rel=1e-8, abs=0)
    assert "another well" in chain.notes[0]
    monkeypatch.setattr(well_search.TrialPaths, "starts", lambda self: [])
    assert model.build().solve(True)[1].decay_rate > 1e6 * truth


@pytest.mark.slow
def test_wells_are_weighed_or_refused_where_nothing_kills(monkeypatch):
    monkeypatch.setattr(JumpModel, "most_cheap_states", 20_000)
    reactions = ("-> X", "2 + 8000 * X^4 / (X^4 + 1500^4)"), ("X ->", 1.0)
    x = np.arange(12_000.0)
    rises = np.log(2 + 8000 * x**4 / (x**4 + 1500.0**4)) - np.log(x + 1)
    truth = special.softmax(np.cumsum(rises)) @ (x + 1)
    result = fv.qsd(network({"X": 2}, None, *reactions), method="exact")
    assert result.observables["X"]["mean"] == pytest.approx(truth, rel=1e-7)
    monkeypatch.setattr(JumpModel, "most_exact_states", 20_000)
    wider = network({"X": 2, "Y": 1}, None, *reactions, ("-> Y", 1.0), ("Y ->", 1.0))
    with pytest.raises(fv.InputError, match=r"also settle near \(X = [78]\d{3}, "):
        fv.qsd(wider, method="exact")


def test_two_species_agree_with_a_box_that_is_far_too_large():
    def model(room):
        reactions = ("S -> 0", 0.2), ("S + I -> 2 I", 0.1), ("I -> 0", 1.0)
        return network({"S": 9, "I": 3}, "I == 0", ("-> S", f"5 * ({room})"), *reactions).build()

    (cut, _), cut_pair = model("1").solve(True)
    (box, _), box_pair = model("S + I < 130").solve(True)
    assert cut.notes and not box.notes  # noqa: PT018
    assert cut_pair.decay_rate == pytest.approx(box_pair.decay_rate, rel=1e-8)


def test_without_killing_the_law_is_stationary():
    result = fv.qsd(network({"X": 0}, None, ("-> X", 7.0), ("X ->", 1.0)), method="exact")
    assert result.decay_rate == 0
    assert result.qsd[0] == pytest.approx(np.exp(-7), rel=1e-8)


def test_endless_growth_is_refused():
    model = network({"X": 5}, "X == 0", ("X -> 2 X", 2.0), ("X -> 0", 1.0)).build()
    model.most_exact_states = 20_000
    with pytest.raises(fv.InputError, match="no quasi-stationary distribution"):
        model.solve(False)


def test_a_listing_stops_at_its_limit_and_spans_blocks(monkeypatch):
    model = dimers().build()
    whole = model.enumerated(10_000)
    assert model.enumerated(whole.chain.size - 1) is None
    monkeypatch.setattr(enumeration, "_WORDS_AT_ONCE", 80)
    again = model.enumerated(whole.chain.size)
    np.testing.assert_array_equal(again.rows, whole.rows)
    assert (again.chain.rates != whole.chain.rates).nnz == 0
    rate_bound = whole.chain.rates.sum(axis=1) + whole.chain.killing
    np.testing.assert_allclose(rate_bound, model.explorer().rates(whole.rows)[:, 0])


def assert_covered(pair, truth, share=1e-10):
    """Every entry is within its error, and that is small wherever the law is not."""
    assert np.all(np.abs(pair.qsd - truth) <= pair.qsd_se + 1e-9 * truth + 1e-300)
    assert pair.qsd_se.max() < share * truth.max()


@pytest.mark.slow
def test_every_entry_of_a_wide_stationary_law_is_right():
    (_, rows), pair = poisson().model.build().solve(True)
    assert_covered(pair, stats.poisson.pmf(rows[:, 0], 1e5))
    assert stats.poisson.pmf(rows[:, 0], 1e5).sum() == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("killing", [0.0, 0.01])
def test_errors_cover_a_truncation_that_could_not_grow(killing, monkeypatch):
    """Killing at k X turns Poisson(a) into Poisson(a / (1 + k)), and decays at a k / (1 + k)."""
    monkeypatch.setattr(truncation, "TOLERANCE", 1e-4)
    monkeypatch.setattr(truncation, "_is_precise", lambda *_: True)
    reactions = ("0 -> X", 4000.0), ("X -> 0", 1.0), ("X -> X + Dead", killing)
    model = network({"X": 4000, "Dead": 0}, "Dead > 0" if killing else None, *reactions)
    (_, rows), pair = model.build().solve(True)
    wrong = np.abs(pair.qsd - stats.poisson.pmf(rows[:, 0], 4000 / (1 + killing)))
    assert wrong.max() > 1e-10
    assert np.all(wrong <= pair.qsd_se)
    assert abs(pair.decay_rate - 4000 * killing / (1 + killing)) <= pair.decay_rate_se < 0.004


@pytest.mark.slow
@settings(max_examples=6)
@given(st.floats(1, 60), st.floats(0.2, 5), st.floats(0.2, 3))
def test_every_entry_is_right_where_the_flow_is_one_way(inflow, turning, leaving):
    reactions = ("0 -> A", inflow), ("A -> B", turning + 1), ("B -> 0", leaving + 1)
    (_, rows), pair = network({"A": 0, "B": 0}, None, *reactions).build().solve(True)
    means = inflow / (turning + 1), inflow / (leaving + 1)
    assert_covered(pair, stats.poisson.pmf(rows, means).prod(axis=1), 1e-4)


def test_an_observable_that_lives_beyond_the_first_cut_is_right():
    reactions = ("0 -> X", 1000.0), ("X -> 0", 1.0)
    model = network({"X": 1000}, None, *reactions, observables={"tail": "X > 1900"})
    found = fv.qsd(model, method="exact").observables["tail"]["mean"]
    assert found == pytest.approx(stats.poisson.sf(1900, 1000), rel=1e-6, abs=0)


def test_a_well_that_outlasts_the_first_is_kept_though_paths_leave_it():
    def births(n):
        return np.where(n > 760, 850.0, 1.0)

    model = network({"X": 1}, "X == 0", ("-> X", "where(X > 760, 850, 1)"), ("X ->", 1.0))
    truth = chain_rate(lambda n: float(births(n)), lambda n: n, 1500, iterations=30)
    assert 1e-3 < truth < 0.1
    assert model.build().solve(True)[1].decay_rate == pytest.approx(truth, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("upper", [6000, 8000])
def test_wells_whose_rates_underflow_are_still_compared(upper):
    births = f"where(X > 3500, {upper}, 900)"
    model = network({"X": 900}, "X == 0", ("-> X", births), ("X ->", 1.0))
    log_rate, mean = deep_well(lambda n: np.where(n > 3500, upper, 900.0), lambda n: n, 16_000)
    (_, rows), pair = model.build().solve(True)
    assert pair.qsd @ rows[:, 0] == pytest.approx(mean, rel=1e-9)
    assert (mean > 3500) == (upper == 8000)
    assert pair.decay_rate == 0 < pair.decay_rate_se
    assert f"not 0 but 10^{log_rate / np.log(10):.3f}" in pair.notes[0]


@pytest.mark.slow
def test_auto_finds_a_well_that_is_far_off_and_gives_the_logarithm_of_its_rate():
    model, _, means = cubic()
    result = fv.qsd(model)
    assert result.observables["X"]["mean"] == pytest.approx(means["X"], rel=1e-9)
    assert f"not 0 but 10^{cubic_truth()[0] / np.log(10):.3f}" in str(result)


def test_wells_whose_rates_tie_are_weighed_by_the_hops_between_them():
    """Disasters that strike everywhere alike leave the stationary law as it is."""
    counts = np.arange(1200.0)
    truth = special.softmax(np.cumsum(np.log(np.where(counts > 250, 600, 60) / (counts + 1))))
    reactions = ("-> X", "where(X > 250, 600, 60)"), ("X ->", 1.0), ("-> Dead", 0.1)
    for start in 60, 600:
        (_, rows), pair = (
            network({"X": start, "Dead": 0}, "Dead > 0", *reactions).build().solve(True)
        )
        assert pair.qsd @ rows[:, 0] == pytest.approx(truth @ (counts + 1), rel=1e-7)


def test_where_the_end_depends_on_the_start_it_is_that_of_the_initial_state():
    reactions = ("U -> A", 1.0), ("U -> B", 3.0), ("A -> a", 1.0), ("a -> A", 1.0)
    initial = {"U": 1, "A": 0, "a": 0, "B": 0, "b": 0}
    result = fv.qsd(network(initial, None, *reactions, ("B -> b", 1.0), ("b -> B", 1.0)))
    assert result.observables["A"]["mean"] == pytest.approx(1 / 8)


@pytest.mark.slow
def test_a_cheap_truncation_that_cannot_succeed_is_given_up_while_it_is_small(monkeypatch):
    pair, sizes = truncation._pair, []
    monkeypatch.setattr(
        truncation, "_pair", lambda chain, cheap: sizes.append(chain.size) or pair(chain, cheap)
    )
    assert species((2, 50), (2, 53), (2, 56)).model.build().solve(cheap_only=True) is None
    assert max(sizes) < 20_000
