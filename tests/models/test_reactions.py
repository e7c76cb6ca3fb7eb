"""Reaction networks: their two processes, their answers, and their messages."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flemingviot as fv
from cluster import archive
from flemingviot.formulas.tree import FUNCTIONS
from flemingviot.methods.fleming_viot.method import Plain
from flemingviot.methods.fleming_viot.pilot import why_stratify
from flemingviot.models.jumps import FEATURES, HAZARD, RATE_BOUND
from flemingviot.models.kinds import restored
from flemingviot.models.reactions import equations
from flemingviot.runs.migrations import reader
from flemingviot.runs.prepared import RECORDS
from tests.support.reaction_cases import conveyor, dimers, network, sink


def sis(size, reproduction):
    reactions = ("S + I -> 2 I", reproduction / size), ("I -> S", 1.0)
    return network({"S": size - 5, "I": 5}, "I == 0", *reactions)


def plain(model):
    effort = fv.Effort(particles=1500, time=60, check=False)
    return fv.qsd(model, method="plain", effort=effort, seed=1, resources=fv.Resources(threads=1))


def errors_off(run, truth):
    """The distance of the rate and of each mean from the truth, in standard errors."""
    assert run.decay_rate_se < 0.01 * truth.decay_rate
    found = [
        (mean["mean"] - truth.observables[name]["mean"]) / mean["se"]
        for name, mean in run.observables.items()
    ]
    return np.abs([(run.decay_rate - truth.decay_rate) / run.decay_rate_se, *found])


def test_sis_has_the_known_rates():
    for size, reproduction, rate, mean in (
        (50, 1.5, 0.0101223853, 14.477553),
        (100, 2.0, 7.80658588e-9, 48.930452),
    ):
        result = fv.qsd(sis(size, reproduction), method="exact")
        assert result.decay_rate == pytest.approx(rate, rel=1e-8, abs=0)
        assert result.observables["I"]["mean"] == pytest.approx(mean, rel=1e-7)


@pytest.mark.slow
def test_plain_agrees_with_exact_and_not_with_a_wrong_rule_of_mass_action():
    run = plain(dimers())
    assert errors_off(run, fv.qsd(dimers(), method="exact")).max() < 4
    for wrong in "0.06 * P * P * (P >= 2)", "0.06 * P * (P - 1) / 2":
        assert errors_off(run, fv.qsd(dimers(wrong), method="exact")).max() > 8


def test_particles_find_the_rate_of_births_and_deaths():
    run = plain(network({"X": 5}, "X == 0", ("X -> 2 X", 0.2), ("X -> 0", 1.0)))
    assert abs(run.decay_rate - 0.8) < 4 * run.decay_rate_se < 0.01


@pytest.mark.slow
def test_a_large_network_agrees_with_the_small_one_that_it_lumps_to():
    """Whatever stage a patient is in, it recovers at the same rate."""
    stages = [f"I{k}" for k in range(35)]
    reactions = [(f"S + {stage} -> {stage} + I0", 1.5 / 20) for stage in stages]
    reactions += [(f"{stage} -> S", 1.0) for stage in stages]
    reactions += [(f"I{k} -> I{(k + 17) % 35}", 0.5) for k in range(35)]
    initial = dict.fromkeys(stages, 0) | {"S": 15, "I0": 5}
    model = network(initial, " and ".join(f"{stage} == 0" for stage in stages), *reactions)
    assert model.build().process()._fields != ("constants",)
    effort = fv.Effort(particles=600, time=60, check=False)
    run = fv.qsd(model, method="plain", effort=effort, seed=1)
    truth, wrong = (fv.qsd(sis(20, value), method="exact") for value in (1.5, 1.55))
    assert abs(run.decay_rate - truth.decay_rate) < 4 * run.decay_rate_se
    assert abs(run.decay_rate - wrong.decay_rate) > 8 * run.decay_rate_se
    left = run.observables["S"]
    assert abs(left["mean"] - truth.observables["S"]["mean"]) < 4 * left["se"] < 0.2


def test_both_processes_give_the_rates_that_are_worked_by_hand():
    model, rows = dimers().build(), np.array([[2, 0], [1, 1], [3, 0], [10, 20]])
    p, d = rows.T
    rate_bound = 1.4 * p * np.maximum(0, 1 - (p + 2 * d) / 40) + 0.7 * p + 0.02 * p * d + 0.8 * d
    rate_bound += 0.06 * p * (p - 1) + 0.002 * p * (p - 1) * (p - 2)
    for found in model.rates(rows, True), model.explorer().rates(rows, True):
        np.testing.assert_allclose(found[:, RATE_BOUND], rate_bound)
        np.testing.assert_allclose(found[:, HAZARD], [1.4 + 0.12, 0.7 + 0.02 + 0.3, 0.012, 0])
        np.testing.assert_array_equal(found[:, FEATURES][:, 0], p + d)
    assert model.channels == 6


def test_the_tables_know_every_function():
    calls = [f"{name}({', '.join(['X / 9', '0.4', 'X'][:n])})" for name, n in FUNCTIONS.items()]
    rows = np.arange(1, 9)[:, None]
    for text in *calls, "X % 3 - X**2.5", "-X * X * 3 * X", "(X < 3 or X >= 7) and not X == 1":
        description = network(
            {"X": 1}, None, ("-> X", 1.0), progress=text, observables={"value": text}
        )
        model = description.build().explorer()
        np.testing.assert_allclose(model.measure(rows)[:, 0], model.observables(rows)["value"])


def test_other_rates_and_counts_need_no_other_code():
    def logistic(start, birth, death):
        births = "X -> 2 X", f"{birth} * X * (1 - X / {start})"
        return network({"X": start}, "X == 0", births, ("X -> 0", death)).build().process()

    assert type(logistic(100, 2, 1.0)) is type(logistic(7, 1, 7.0))


def test_a_space_survives_a_pickle_and_its_description():
    model = dimers().build()
    again = restored(archive.unpack(bytes(archive.pack(model.description)), reader([])))
    for replica in again, pickle.loads(pickle.dumps(model)):
        assert replica.process() == model.process()


@given(st.integers(2, 400), st.floats(0.1, 10))
def test_rounding_neither_passes_nor_breaks_the_capacity(capacity, birth):
    for law in "b * X * (1 - X / K)", "b * X - b / K * X**2", "X * (K / b * b - X)":
        model = network(
            {"X": 1},
            "X == 0",
            ("X -> 2 X", law),
            ("X -> 0", 1.0),
            parameters={"b": birth, "K": capacity},
        )
        assert model.build().enumerated(1000).chain.labels.tolist() == list(range(1, capacity + 1))


def test_features_are_what_the_exits_read():
    def features(description):
        model = description.build().explorer()
        values = model.measure(model.network.initial[None])[0]
        return dict(zip(model.features.names, values, strict=True))

    initial = {"S": 40, "E": 3, "I": 2, "R": 7}
    cycle = ("S + I -> E + I", 0.1), ("E -> I", 1.0), ("I -> R", 1.0), ("R -> S", 1.0)
    assert features(network(initial, "E == 0 and I == 0", *cycle)) == {"E + I": 5}
    assert features(network(initial, "2 * R > S or I == 0", *cycle)) == {"2 R - S": -26, "I": 2}
    assert features(network(initial, "E + I == 0", *cycle, progress="R / 2")) == {"R / 2": 3.5}


@pytest.mark.parametrize(
    "text", ["2A + B -> 0", "A+A+B-->", " 2 * A + 1 B → ∅ ", "B + 2.0 A => null", "2×A + B ⟶ 0"]
)
def test_equations_as_people_type_them(text):
    assert equations.sides(text, "here", ["A", "B"]) == ({"A": 2, "B": 1}, {})


GOOD = {"initial": {"X": 5}, "absorbing": "X == 0"}
DEATH = {"equation": "X -> 0", "rate": 1}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"reactions": []}, "reactions is missing"),
        ({"reactions": [DEATH | {"rat": 1}]}, r"reactions\[1\].rat .* Did you mean rate"),
        ({"reactions": [DEATH, {"equation": "X -> 2 X"}]}, r"reactions\[2\] needs exactly one"),
        ({"reactions": [DEATH | {"propensity": "X"}]}, "exactly one"),
        ({"reactions": [DEATH | {"rate": -1}]}, r"reactions\[1\].rate is -1"),
        ({"reactions": [DEATH | {"rate": "2 * X"}]}, "as propensity"),
        ({"reactions": [DEATH | {"rate": "__import__('os')"}]}, r"\[1\].rate, at character 1"),
        ({"reactions": [DEATH | {"equation": "x -> 0"}]}, "x is not a species.*mean X"),
        ({"reactions": [DEATH | {"equation": "X <-> 0"}]}, "two reactions"),
        ({"reactions": [DEATH | {"equation": "X = 0"}]}, "0 arrows"),
        ({"reactions": [DEATH | {"equation": "X -> 0.5 X"}]}, "whole number"),
        ({"reactions": [DEATH | {"equation": "X + -> 0"}]}, "is not a species"),
        ({"reactions": [DEATH | {"equation": "X -> X"}]}, "none of them changes"),
        ({"reactions": [DEATH | {"equation": "-> X"}]}, "absorbing: no reaction can"),
        ({"initial": {"X": 2.5}}, "initial.X is 2.5"),
        ({"initial": {"X": 3e9}}, "initial.X is 3000000000"),
        ({"initial": {"X": 0}}, "absorbing already holds"),
        ({"absorbing": "X = 0"}, "absorbing, at character 3.*=="),
        ({"observables": {"X": "2 * X"}}, "observables.X"),
        ({"progress": "X", "features": ["X"]}, "both given"),
        ({"sbml": "model.xml"}, "both given"),
    ],
)
def test_bad_input_names_its_place(keys, message):
    with pytest.raises(fv.InputError, match=message):
        fv.Reactions(**GOOD | {"reactions": [DEATH]} | keys).build()


@pytest.mark.parametrize(
    ("reaction", "message"),
    [
        (("X -> 2 X", "2 * X * (1 - X / 10.5)"), r"\[2\].* at X = 11: .*negative.*max\(0, 2 \* X"),
        (("X -> 0", "1 / (X - 3)**2"), "at X = 3: its propensity is inf"),
        (("X -> 0", "sqrt(X - 2)"), "at X = 1: its propensity is nan"),
        (("2 X -> 0", "X"), r"at X = 1: .* take X below 0.*X >= 2"),
        (("X -> 1000000 X", "X >= 5"), "count of X grew"),
    ],
)
def test_a_fault_names_the_reaction_and_the_state(reaction, message):
    model = network({"X": 5}, "X == 0", ("X -> 0", "X <= 5"), reaction).build()
    with pytest.raises(fv.InputError, match=message):
        model.enumerated(10_000)


def test_particles_report_faults_too():
    """These share the code of births and deaths."""
    for birth, death, message in (
        (5.0, 1.0, "count of X grew"),
        (0.0, 0.0, "nothing can happen at X = 2147472000"),
    ):
        model = network({"X": 2_147_472_000}, "X == 0", ("X -> 2 X", birth), ("X -> 0", death))
        with pytest.raises(fv.InputError, match=message):
            plain(model)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["exact", "plain", "stratified"])
def test_a_species_that_nothing_reads_is_no_part_of_the_state(method):
    model, rate, means = sink()
    effort = fv.Effort(particles=512, time=4000, replicas=4, check=False)
    if method == "stratified":
        effort = fv.Effort(particles=64, time=4000, replicas=4, check=False)
    result = fv.qsd(model, method=method, seed=1, effort=effort)
    (name, found), *others = result.observables.items()
    assert (name, others) == ("X", [])
    assert abs(result.decay_rate - rate) < 4 * result.decay_rate_se + 1e-14 < 0.3 * rate
    assert abs(found["mean"] - means["X"]) < 4 * found["se"] + 1e-9 < 3
    assert "Left out, as nothing reads or bounds the count: Sink." in result.warnings


SIR = ("S + I -> 2 I", 0.1), ("I -> R", 1.0)
LOOP = ("S -> I", 1.0), ("I -> S + R", 1.0)


@pytest.mark.parametrize(
    ("reactions", "keys", "kept"),
    [
        (SIR, {}, "SIRD"),
        ((*SIR, ("I -> 3 D", 1.0), ("I -> 0", 1.0)), {}, "SIRD"),
        ((*SIR, ("0 -> S", 1.0)), {}, "SID"),
        (LOOP, {}, "SID"),
        (LOOP, {"observables": {"laps": "R / 2"}}, "SIRD"),
        (LOOP, {"progress": "R"}, "SIRD"),
        (LOOP, {"histograms": {"R": {"from": 0, "to": 9}}}, "SIRD"),
        (LOOP, {"keep_unread": True}, "SIRD"),
        ((*LOOP, ("R -> R + D", 1.0)), {}, "SI"),
        ((*LOOP, ("R -> D", 1.0)), {}, "SIR"),
    ],
)
def test_only_what_is_unread_and_unbounded_is_left_out(reactions, keys, kept):
    description = network({"S": 9, "I": 1, "R": 0, "D": 0}, "I == 0", *reactions, **keys)
    model = description.build()
    assert "".join(model.components) == kept
    assert bool(model.notes) == (len(kept) < 4)
    assert restored(model.description).width == len(kept)


def test_a_store_from_before_species_were_left_out_keeps_its_rows():
    keys = {key: v for key, v in sink().model.build().description.items() if key != "keep_unread"}
    assert restored(reader(RECORDS)("Given", {"description": keys}).description).width == 2


def test_wide_tables_list_the_same_jumps_without_reading_every_count():
    model = conveyor(40).model.build().explorer()
    rows = np.random.default_rng(0).poisson(0.7, (20, 40)).astype(np.int32)
    rates, ends = model.jumps(rows)
    np.testing.assert_array_equal(rates, np.column_stack([np.ones(20), rows]))
    moves = np.eye(41, 40) - np.eye(41, 40, k=-1)
    np.testing.assert_array_equal(ends[rates > 0], (rows[:, None] + moves)[rates > 0])


@pytest.mark.slow
def test_a_chain_of_2000_species_runs_or_is_refused(monkeypatch):
    monkeypatch.setattr("flemingviot.methods.stratified.method.MOST_BINNED_WORDS", 1999)
    names = [f"X{k}" for k in range(2000)]
    steps = [(f"{a} -> {b}", 1.0) for a, b in itertools.pairwise(["0", *names])]
    model = network(dict.fromkeys(names, 0), "X1999 >= 3", *steps)
    for method, message in ("stratified", "2,000 numbers, too many"), ("exact", "cannot enumerate"):
        with pytest.raises(fv.InputError, match=message):
            fv.qsd(model, method=method)
    plain = Plain(1, fv.Effort())
    assert why_stratify(plain, plain.prepare(model.build()), fv.Resources()) is None
    effort = fv.Effort(particles=16, time=30, replicas=4, check=False)
    first = fv.qsd(model, seed=1, effort=effort).observables["X0"]
    assert abs(first["mean"] - 1) < 4 * first["se"] < 0.5


@pytest.mark.parametrize(
    ("propensity", "is_guarded"), [("X + X^2 / 5", False), ("X + 1", True), ("X^0", True)]
)
def test_only_a_loss_that_could_happen_at_zero_is_guarded(propensity, is_guarded):
    steps = [{"equation": "0 -> X", "rate": 1}, {"equation": "X -> 0", "propensity": propensity}]
    model = fv.Reactions(initial={"X": 3}, reactions=steps, absorbing="X > 9").build()
    assert any(channel.faults for channel in model.network.channels) == is_guarded
