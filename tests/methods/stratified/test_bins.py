"""Learning bins: the mapper, the wells and arms, the directions, and runs with many ways out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse

import flemingviot as fv
from cluster.streams import generator
from flemingviot.methods.particles import assessment
from flemingviot.methods.stratified import bins, stars, stratifier
from flemingviot.methods.stratified.barriers import Sample
from flemingviot.methods.stratified.directions import Directions, directions
from flemingviot.methods.stratified.stars import Basin
from flemingviot.methods.stratified.strata import Strata
from flemingviot.methods.stratified.survey import BinLayout, BinSurvey
from flemingviot.methods.stratified.system import StratifiedSystem
from flemingviot.models.epidemic.communities import communities
from tests.support import exit_cases


def score(result, rate):
    return abs(result.decay_rate - rate) / result.decay_rate_se


@given(st.integers(0, 2**32), st.integers(1, 3))
def test_a_grid_numbers_its_cells_as_numpy_does(seed, count):
    stream = generator(seed)
    edges = [np.sort(stream.normal(size=stream.integers(1, 9))) for _ in range(count)]
    matrix, values = stream.normal(size=(count, 4)), stream.normal(size=(50, 4))
    cells = [np.digitize(along, own) for along, own in zip(matrix @ values.T, edges, strict=True)]
    wanted = np.ravel_multi_index(cells, [len(own) + 1 for own in edges])
    assert np.array_equal(bins.grid(matrix, edges).flattened()[0].at(values), wanted)


def walk(stream, energy, count):
    """Pairs of steps on independent axes, spread evenly and weighted by an energy on the first."""
    before = stream.uniform(-3, 3, (40_000, count))
    after = before + 0.1 * stream.normal(size=before.shape)
    weights = np.exp(-energy(after[:, 0]) - 2 * (after[:, 1:] ** 2).sum(axis=1))
    matters, numbers = np.ones((*after.shape, 2), bool), np.arange(len(after))
    return Sample(before, after, weights / weights.sum(), matters, numbers)


def axes(*relaxations):
    return Directions(np.eye(2), ["x", "y"], 0.0, np.array(relaxations, float))


def staying(sample, direction):
    return sample.after[:, direction]


def dying(sample, direction):
    return np.full(32, np.nan)


def test_a_state_belongs_to_the_arm_on_which_it_is_most_surprising():
    well = Basin.of(walk(generator(0), lambda x: x**2 / 2, 2), 0.0, staying)
    mapper, labels = well.laid_out(axes(1, 1), 0.8, 0).flattened()
    found = mapper.at(np.array([[0, 0], [2.5, 0.5], [2, -2], [-2.8, 1]]))
    assert [labels[k].arm for k in found] == [None, (0, 1), (1, -1), (0, -1)]


@pytest.mark.parametrize(("relaxation", "arm"), [(1, (1, 1)), (30, (0, 1))])
def test_a_slow_arm_outranks_a_more_surprising_one(relaxation, arm):
    well = Basin.of(walk(generator(0), lambda x: x**2 / 2, 2), 0.0, staying)
    mapper, labels = well.laid_out(axes(relaxation, 1), 0.8, 0).flattened()
    assert labels[mapper.at(np.array([[1.5, 1.2]]))[0]].arm == arm


@pytest.mark.parametrize(
    ("barrier", "trial", "wells"), [(1, staying, 1), (6, staying, 2), (6, dying, 1)]
)
def test_only_a_real_barrier_parts_two_wells(barrier, trial, wells):
    well = Basin.of(walk(generator(0), lambda x: barrier * (x**2 / 4 - 1) ** 2, 2), 0.0, trial)
    assert len(list(well.stars())) == wells
    assert wells == 1 or (well.direction == 0 and abs(well.edge) < 0.5)


def test_a_staircase_of_wells_is_parted_to_its_last_step(monkeypatch):
    def nearest(sample, *_):
        return (9.0, sample.after.min() + 0.5, 0) if np.ptp(sample.after) else None

    monkeypatch.setattr(stars, "parting", nearest)
    steps = np.arange(20)
    for room, wells in (48, 20), (12, 12):
        assert len(list(Basin.of(pile(steps, 0.1**steps), 0.0, None, room).stars())) == wells


def test_an_arm_grows_until_it_gets_no_further():
    sample = walk(generator(0), lambda x: x**2 / 2, 1)
    short = Basin.of(sample.part(sample.after[:, 0] < 2), 0.0, staying)
    long = Basin.of(sample, 0.0, staying)
    assert list(long.growing([])) == [(0, -1), (0, 1)]
    assert list(long.growing([short])) == [(0, 1)]
    assert not list(short.growing([long]))


@pytest.mark.slow
def test_a_fast_count_gives_way_to_the_slow_total():
    steps = {"0 -> X": 40, "X -> 0": 1, "X -> Y": 200, "Y -> X": 100}
    reactions = [{"equation": text, "rate": rate} for text, rate in steps.items()]
    model = fv.Reactions(
        initial={"X": 40, "Y": 80}, reactions=reactions, absorbing="X == 0"
    ).build()
    alone = stratifier.Stratifier(model, bins.one_bin(), 1.0)
    rows = alone.settled(np.tile(model.home, (64, 1)), stream := generator(0))[0].rows
    found = directions(model, rows, stream)
    exit_, slow = found.matrix[:2]
    assert found.names[0] == "X"
    assert "X + " in found.names[1]
    assert exit_.tolist() == [1, 0, 0]
    np.testing.assert_allclose([slow[0] + slow[1], slow[2]], 1, atol=0.25)


def test_towns_and_hubs_are_communities_and_a_mixed_graph_has_none():
    town, spokes = np.full((20, 20), 0.15), np.zeros((41, 41))
    spokes[0, 1:] = spokes[1:, 0] = 0.5
    graph = linalg.block_diag(town, town, spokes) + 1e-4
    np.fill_diagonal(graph, 0)
    found = communities(sparse.csr_array(graph))
    assert [len(set(part)) for part in np.split(found, [20, 40])] == [1, 1, 1]
    assert set(found) == {1, 2, 3}
    mixed = np.triu(generator(0).random((200, 200)) < 0.04, 1) * 0.4
    assert not communities(sparse.csr_array(mixed + mixed.T)).any()


def test_edges_make_the_bins():
    well = fv.examples.single_well(10)
    effort = fv.Effort(rtol=0.05, replicas=4)
    result = fv.qsd(well, progress=np.arange(41), bins=np.arange(1.5, 40, 2), seed=1, effort=effort)
    assert result.bins == 21
    assert (np.abs(result.bin_progress[:, 0] - np.arange(0.5, 41, 2))[1:-1] <= 0.5).all()
    assert score(result, fv.qsd(well).decay_rate) < 4


@pytest.mark.slow
def test_edges_along_two_features_make_a_grid():
    known = exit_cases.species((3, 8), (3, 9))
    edges, effort = [[2.5, 4.5, 7.5, 11.5], [2.5, 5.5, 9.5]], fv.Effort(rtol=0.05, replicas=4)
    result = fv.qsd(known.model, features=["N0", "N1"], bins=edges, seed=1, effort=effort)
    cells = [np.digitize(*pair) for pair in zip(result.bin_progress.T, edges, strict=True)]
    assert np.ravel_multi_index(cells, (5, 4)).tolist() == list(range(20))
    assert score(result, known.rate) < 4


@pytest.mark.slow
def test_killing_that_is_the_same_everywhere_has_its_share_among_the_routes():
    known = exit_cases.walls((0.6, 1, -1.7, 0.5), killing=1e-2)
    options = {"method": "stratified", "seed": 1, "effort": fv.Effort(particles=64, time=20)}
    result = fv.qsd(known.model, **options)
    assert known.rates[0] < known.rate / 100
    for name, share in result.routes.items():
        assert share["mean"] == pytest.approx(
            result.bin_weight[result.bin_route == name].sum(), abs=0.05
        )


@pytest.mark.slow
def test_edges_are_in_the_units_of_the_axis():
    axes = {"x": {"from": -2, "to": 2, "cells": 40}}
    model = fv.Diffusion(axes=axes, potential="x^2", noise=1, absorbing="x > 1", fixed_grid=True)
    effort = fv.Effort(particles=64, time=20, replicas=2, check=False)
    result = fv.qsd(model, bins=[-0.5, 0, 0.5], seed=1, effort=effort)
    assert np.digitize(result.bin_progress[:, 0], [-0.5, 0, 0.5]).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([3, 2], "feature 1 go from 3 to 2.*ascending"),
        ([[1], [2, 7, 7]], "feature 2 go from 7 to 7"),
        ([], "ascending"),
        (["a"], "ascending"),
        ([range(50), range(50)], "2,601 bins"),
        ([[1], [2]], "2 lists of edges, for these features: progress"),
    ],
)
def test_bad_edges_are_refused(edges, message):
    with pytest.raises(fv.InputError, match=message):
        fv.qsd(fv.examples.single_well(10), progress=np.arange(41), bins=edges)


def test_layouts_that_disagree_are_noticed():
    system, rates = object.__new__(StratifiedSystem), generator(0).normal(1, 0.1, (8, 36))
    system.layouts = 2
    assert not assessment._compare_layouts(system, rates)
    rates[1::2] *= 0.9
    assert "learned apart" in assessment._compare_layouts(system, rates)[0]


@pytest.mark.slow
@pytest.mark.parametrize("make", [exit_cases.species, exit_cases.mixed_species])
def test_every_way_out_gets_its_share(make):
    known = make((3, 12), (2, 33), (3, 11), (2.5, 17))
    result = fv.qsd(known.model, method="stratified", seed=1, effort=fv.Effort(rtol=0.05))
    assert result.verdict == "converged"
    assert score(result, known.rate) < 4
    found = sorted((one["mean"], one["se"]) for one in result.routes.values())[-4:]
    for (mean, error), rate in zip(found, sorted(known.rates), strict=True):
        assert abs(mean - rate / known.rate) < 4 * error < 0.1
    assert "routes" in str(result)
    panel = next(one for one in result.plot().axes if "route" in one.get_xlabel())
    shares = [share["mean"] for share in result.routes.values()]
    assert [bar.get_width() for bar in panel.patches[:4]] == shares[:4]


@pytest.mark.slow
def test_wells_on_the_way_are_right_in_shards_and_wrong_if_children_are_too_light(
    monkeypatch, one_survey
):
    known = exit_cases.towns([14, 14], [0.25, 0.25], 2e-4)
    effort = fv.Effort(particles=64, time=40, replicas=4, shards=2, check=False)
    result = fv.qsd(known.model, method="stratified", seed=1, effort=effort)
    assert score(result, known.rate) < 4
    assert result.decay_rate_se < 0.05 * known.rate
    assert all("then" in name for name in list(result.routes)[:2])
    right = stratifier.Iterations._plan_shedding
    monkeypatch.setattr(
        stratifier.Iterations, "_plan_shedding", lambda *given: right(*given)._replace(channels=7)
    )
    assert score(fv.qsd(known.model, method="stratified", seed=1, effort=effort), known.rate) > 4


@pytest.mark.slow
def test_a_survey_that_is_cut_short_fails_the_run_of_a_table_too(monkeypatch):
    matrix, options = fv.examples.single_well(8), {"method": "stratified", "seed": 1}
    options |= {"progress": np.arange(41.0), "effort": fv.Effort(particles=64, time=2000)}
    assert fv.qsd(matrix, **options).verdict == "converged"
    explore = BinSurvey._explore

    def cut_short(self):
        self.unfinished = "x rises"
        return explore(self)

    monkeypatch.setattr(BinSurvey, "_explore", cut_short)
    assert "ran out of time where x rises" in fv.qsd(matrix, **options).reasons[0]


def pile(values, weights, way=1):
    """A sample along one direction that stays where it is, and that matters only this way."""
    places, matters = (
        np.repeat(values, 100)[:, None] * 1.0,
        np.zeros((100 * len(values), 1, 2), bool),
    )
    matters[:, 0, way] = True
    return Sample(places, places, np.repeat(weights, 100) / 100, matters, np.arange(len(places)))


def test_a_well_is_cut_up_to_its_barrier_though_the_bins_before_led_the_other_way(monkeypatch):
    barriers = iter([(9.0, 1.5, 0), None, None])
    monkeypatch.setattr(stars, "parting", lambda *_: next(barriers))
    well = stars.Basin.of(pile([0, 1, 2, 3], [1, 1e-6, 1e-5, 0.1], way=0), 1e-12, None)
    star = well.laid_out(Directions(np.eye(1), ["x"], 0.0, np.ones(1)), 0.8, 0)
    assert len(set(star.flattened()[0].at(np.arange(4.0)[:, None]))) == 4


def test_an_arm_that_is_still_on_the_move_is_followed_past_a_stray_start():
    stray, before, now = (
        stars.Basin.of(pile([0, front], [1, 1e-4]), 1e-12, None, room=1) for front in (8, 4, 7)
    )
    assert not list(now.growing([stray, before]))
    assert now.is_restless(before, 1)
    assert not now.is_restless(now, 1)


def test_particles_that_are_stranded_in_one_layout_of_two_fail_the_run():
    system = object.__new__(StratifiedSystem)
    system.model, system.layouts, system._audit, system._duration = None, 2, None, 1.0
    system.strata = Strata([BinLayout(None, 1.0, 1.0)], None, (), 1.0, 1.0, 1)
    assert not system.blind_spots(np.array([1e-6, 1, 0.1]), 1e-8, 64)
    assert "no particle ever reached" in system.blind_spots(np.array([1e-6, 1, 0.5]), 1e-8, 64)[0]
