"""Wells that the initial state does not lead to: every method weighs them, or names them."""

import re

import numpy as np
import pytest

import flemingviot as fv
from flemingviot.methods.particles.weighing import Weighing
from flemingviot.models.reactions.model import ReactionModel
from flemingviot.models.well_search import WellSearch
from tests.support.crashes import EVERY_ROUND, Crash, assert_same, fail_in_round
from tests.support.reaction_cases import cubic, network, refuge, seir, switch

pytestmark = pytest.mark.slow

BRIEF = fv.Effort(particles=64, time=80, replicas=4, check=False)


def named(result):
    """The count of X in each well that the reasons name."""
    return sorted(map(float, re.findall(r"\(X = ([\d.e+]+)", " ".join(result.reasons))))


def assert_right(result, case):
    assert not result.reasons
    assert (
        abs(result.decay_rate - case.decay_rate) < 4 * result.decay_rate_se < 0.2 * case.decay_rate
    )
    found = result.observables["X"]
    assert abs(found["mean"] - case.means["X"]) < 4 * found["se"] < 0.1 * case.means["X"]


@pytest.mark.parametrize(("near", "far"), [(2, 0.2), (0.2, 2), (2, 1), (1, 2)])
def test_rebirth_finds_the_well_that_lasts_longest(near, far):
    case = refuge(near, far)
    result = fv.qsd(case.model, method="plain", seed=1, effort=BRIEF)
    assert_right(result, case)
    assert ("not in that of initial" in str(result)) == (far < near)


def test_without_the_search_the_same_run_is_confidently_wrong(monkeypatch):
    monkeypatch.setattr(WellSearch, "wells", lambda *_: ())
    result = fv.qsd(refuge(2, 0.2).model, method="plain", seed=1, effort=fv.Effort(rtol=0.02))
    assert result.verdict == "converged"
    assert result.decay_rate == pytest.approx(2 / 1.2, rel=0.05)


@pytest.mark.parametrize("method", ["stratified", "swap", "ins"])
def test_the_other_methods_answer_the_same_question(method, monkeypatch):
    monkeypatch.setattr("flemingviot.methods.fleming_viot.method._MOST_PAIRED_STATES", 1000)
    case = refuge(2, 0.2)
    assert_right(fv.qsd(case.model, method=method, seed=1, effort=BRIEF), case)


@pytest.mark.parametrize("replicas", [1, 4])
@pytest.mark.parametrize(("high", "threshold"), [(3000, 1000), (300, 100)])
def test_a_well_that_cannot_be_weighed_is_named(high, threshold, replicas):
    effort = fv.Effort(particles=32, time=20, replicas=replicas, check=False)
    result = fv.qsd(switch(high, threshold).model, method="plain", seed=1, effort=effort)
    assert result.verdict == "not converged"
    assert named(result) == pytest.approx([10, high + 10], rel=0.03, abs=3)


def test_a_well_is_found_180_000_jumps_away():
    model, _, means = cubic()
    effort = fv.Effort(particles=8, time=0.05, replicas=2, check=False)
    result = fv.qsd(model, method="plain", seed=1, effort=effort)
    assert result.verdict == "not converged"
    assert named(result)[-1] == pytest.approx(means["X"], rel=0.02)


def test_own_models_are_searched_too_though_no_observable_shows_the_wells():
    def rate(state, move):
        return 1.0 * state[0] if move else 900.0 if state[0] > 400 else 10.0

    def jump(state, move):
        state[0] += 1 - 2 * move

    model = fv.Custom(initial=10, moves=2, rate=rate, jump=jump)
    result = fv.qsd(model, method="plain", seed=1, effort=BRIEF)
    assert result.rhat_max > 2
    assert re.search(r"wells near \[\d+\] and \[(89|90)\d\]", " ".join(result.reasons))


def test_bins_must_hold_a_well_unless_it_is_seen_to_die_sooner():
    model = switch(300, 100).model.build()
    wells = model.find_wells()

    def reasons(shares, rate):
        return Weighing(wells, np.array(shares), rate, model.state_name).reasons(True, False)

    assert "(X = 3" in reasons([1.0, 0.0], 4e-4)[0]
    assert "(X = 3" in reasons([1.0, 1e-200], 4e-4)[0]
    assert reasons([1e-42, 1.0], 1e-45) == []
    doomed = wells[0]._replace(kills=100), wells[1]
    assert Weighing(doomed, np.array([0.0, 1.0]), 1e-45, str).reasons(True, False) == []


@pytest.mark.parametrize("was_searched", [True, False])
def test_wells_are_known_after_a_resume(was_searched, tmp_path, monkeypatch):
    case, store = refuge(2, 0.2), tmp_path / "run.zarr"
    options = {"method": "plain", "seed": 1, "effort": BRIEF}
    with monkeypatch.context() as patch:
        if not was_searched:  # As in the stores of earlier versions.
            patch.setattr(ReactionModel, "find_wells", lambda _: None)
        fail_in_round(patch, 1)
        with pytest.raises(Crash):
            fv.qsd(case.model, out=store, resources=EVERY_ROUND, **options)
    resumed = fv.resume(store)
    if was_searched:
        assert_right(resumed, case)
        assert_same(resumed, fv.qsd(case.model, **options))
    else:
        assert resumed.verdict == "not converged"
        assert named(resumed) == pytest.approx([600], rel=0.03)


def test_ordinary_models_have_one_well_and_do_not_grow():
    gene = ("G -> H", 0.01), ("H -> G", 0.02), ("G -> G + M", 5.0), ("M -> M + P", 50.0)
    stiff = ("0 -> P", 30.0), ("2 P -> D", 10.0), ("D -> 2 P", 1000.0)
    models = [
        *map(fv.examples.named, ["logistic", "predator-prey", "toggle-switch"]),
        seir(),
        network({"P": 20, "D": 5}, "P + D == 0", *stiff, ("P ->", 1.0), ("D ->", 1.0)),
        network({"G": 1, "H": 0, "M": 5, "P": 9}, "P == 0", *gene, ("M ->", 1.0), ("P ->", 0.05)),
    ]
    assert [model.build().find_wells() for model in models] == [()] * len(models)


@pytest.mark.parametrize("births", [("X -> 2 X", 1.02), ("X -> 2 X", "where(X > 500, 2, 0.5) * X")])
def test_growth_is_caught_however_slow_and_wherever_it_begins(births):
    model = network({"X": 5}, "X == 0", births, ("X -> 0", 1.0))
    effort = fv.Effort(particles=16, time=3, replicas=2, check=False)
    result = fv.qsd(model, method="plain", seed=1, effort=effort)
    assert "grows for ever" in result.reasons[0]


@pytest.mark.parametrize(("absorbing", "is_reached"), [("", True), (" or X == 3000000", False)])
def test_a_well_is_found_millions_of_jumps_away_unless_it_is_walled_off(absorbing, is_reached):
    reactions = ("0 -> X", "where(X > 5e6, 2e7, 10)"), ("X -> 0", 1.0)
    model = network({"X": 10}, "X == 0" + absorbing, *reactions).build()
    counts = [well.row[0] for well in model.find_wells()]
    assert counts[1:] == pytest.approx([2e7] * is_reached, rel=1e-3)


FAR_BIRTHS, FAR_DEATHS = "1 + 0.5*X + X^2/1e6", ("X -> 0", "X + X^3/1e13")


def test_a_far_well_is_found_though_its_reaction_cannot_fire_at_first():
    reactions = ("0 -> X", f"G * ({FAR_BIRTHS})"), FAR_DEATHS, ("0 -> G", "G == 0")
    wells = network({"X": 2, "G": 0}, None, *reactions).build().find_wells()
    assert [well.row[0] for well in wells[1:]] == pytest.approx([9_472_132], rel=1e-3)


def test_a_far_well_is_found_among_800_other_reactions():
    others = [f"Y{k}" for k in range(400)]
    reactions = [(equation, 0.01) for y in others for equation in (f"0 -> {y}", f"{y} -> 0")]
    reactions += ("0 -> X", "10 + 3000*X^8/(X^8 + 1000^8)"), ("X -> 0", 1.0)
    model = network({"X": 10} | dict.fromkeys(others, 1), "X == 0", *reactions).build()
    assert model.find_wells()[1].row[0] == pytest.approx(3010, rel=0.1)


def test_gibbs_names_a_well_that_no_probe_could_reach(tmp_path):
    model = network({"X": 2}, None, ("0 -> X", FAR_BIRTHS), FAR_DEATHS)
    result = fv.gibbs(model, seed=1, out=tmp_path / "run")
    assert result.verdict == "not converged"
    assert named(result) == pytest.approx([9_472_132], rel=1e-3)
    assert fv.resume(tmp_path / "run").reasons == result.reasons
