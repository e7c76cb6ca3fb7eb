"""Listing states, and cutting off those of a model that has endlessly many."""

import mpmath
import numpy as np
import pytest
from scipy import special

import flemingviot as fv
from flemingviot.models import listing, scouting
from flemingviot.models.space import Space
from tests.test_reactions import dimers, network


def chain_rate(birth, death, size):
    """Of births and deaths on 1 … size, by inverse iteration in many digits."""
    with mpmath.workdps(60):
        weights = [mpmath.mpf(1)]
        for n in range(1, size):
            weights.append(weights[-1] * birth(n) / death(n + 1))
        psi = [mpmath.mpf(1)] * size
        for _ in range(4):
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
    assert model.space().solve(True)[1].decay_rate == pytest.approx(truth, rel=1e-8, abs=0)


def test_a_far_well_is_not_cut_off(monkeypatch):
    model = network({"X": 10}, "X == 0", ("-> X", "where(X > 2000, 2500, 10)"), ("X ->", 1.0))
    truth = chain_rate(lambda n: 2500 if n > 2000 else 10, lambda n: n, 4000)
    (chain, _), pair = model.space().solve(True)
    assert pair.decay_rate == pytest.approx(truth, rel=1e-8, abs=0)
    assert "another well" in chain.notes[0]
    monkeypatch.setattr(scouting.Scouts, "starts", lambda self: [])
    assert model.space().solve(True)[1].decay_rate > 1e6 * truth


def test_wells_are_weighed_or_refused_where_nothing_kills(monkeypatch):
    monkeypatch.setattr(Space, "most_cheap_states", 20_000)
    reactions = ("-> X", "2 + 8000 * X^4 / (X^4 + 1500^4)"), ("X ->", 1.0)
    x = np.arange(12_000.0)
    rises = np.log(2 + 8000 * x**4 / (x**4 + 1500.0**4)) - np.log(x + 1)
    truth = special.softmax(np.cumsum(rises)) @ (x + 1)
    result = fv.qsd(network({"X": 2}, None, *reactions), method="exact")
    assert result.observables["X"]["mean"] == pytest.approx(truth, rel=1e-7)
    with pytest.raises(fv.InputError, match=r"wells near \(X = \d, .* and \(X = [78]\d{3}, "):
        fv.qsd(network({"X": 2, "Y": 1}, None, *reactions, ("-> Y", 1.0), ("Y ->", 1.0)))


def test_two_species_agree_with_a_box_that_is_far_too_large():
    def model(room):
        reactions = ("S -> 0", 0.2), ("S + I -> 2 I", 0.1), ("I -> 0", 1.0)
        return network({"S": 9, "I": 3}, "I == 0", ("-> S", f"5 * ({room})"), *reactions).space()

    (cut, _), cut_pair = model("1").solve(True)
    (box, _), box_pair = model("S + I < 130").solve(True)
    assert cut.notes and not box.notes  # noqa: PT018
    assert cut_pair.decay_rate == pytest.approx(box_pair.decay_rate, rel=1e-8)


def test_without_killing_the_law_is_stationary():
    result = fv.qsd(network({"X": 0}, None, ("-> X", 7.0), ("X ->", 1.0)), method="exact")
    assert result.decay_rate == 0
    assert result.qsd[0] == pytest.approx(np.exp(-7), rel=1e-8)


def test_endless_growth_is_refused():
    space = network({"X": 5}, "X == 0", ("X -> 2 X", 2.0), ("X -> 0", 1.0)).space()
    space.most_exact_states = 10_000
    with pytest.raises(fv.InputError, match="no quasi-stationary distribution"):
        space.solve(False)


def test_a_listing_stops_at_its_limit_and_spans_blocks(monkeypatch):
    space = dimers().space()
    whole = space.listing(10_000)
    assert space.listing(whole.chain.size - 1) is None
    monkeypatch.setattr(listing, "_WORDS_AT_ONCE", 80)
    again = space.listing(whole.chain.size)
    np.testing.assert_array_equal(again.rows, whole.rows)
    assert (again.chain.rates != whole.chain.rates).nnz == 0
    pace = whole.chain.rates.sum(axis=1) + whole.chain.killing
    np.testing.assert_allclose(pace, space.on_tables().rates(whole.rows)[:, 0])
