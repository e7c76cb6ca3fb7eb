"""`fv.gibbs` on matrices: exact laws, the rules of exchange, verdicts, stores and the command."""

import itertools
import json

import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special

import flemingviot as fv
from cluster.streams import generator, kernel_stream
from flemingviot.methods.tempering import ladders
from flemingviot.methods.tempering.enumerated import EnumeratedSampler
from mcmc.tempering import graph, spacing
from mcmc.tempering.acceptance import accepts
from mcmc.tempering.permutations import Block, permute
from mcmc.tempering.sweeps import Ladder
from tests.support.gibbs_runs import ONE_THREAD, run

ANGLE = 2 * np.pi * np.arange(48) / 48
THREE_WELLS = special.softmax(-(1 + np.cos(3 * ANGLE)) / 0.1 - np.sin(ANGLE) / 2)


def generator_of(energies, links):
    rates = links * np.exp(np.subtract.outer(energies, energies) / 2)
    return rates - np.diag(rates.sum(axis=1))


def path(energies):
    return generator_of(np.array(energies, float), sum(np.eye(len(energies), k=k) for k in (1, -1)))


def uneven():
    """A path with a hub and some short cuts, so that degrees differ; and its law."""
    stream = np.random.default_rng(5)
    links = np.triu(stream.random((12, 12)) < 0.15, 1) + np.eye(12, k=1)
    links[0, 1:] = 1
    energies, links = stream.uniform(0, 5, 12), links * stream.uniform(0.1, 10, (12, 12))
    return generator_of(energies, links + links.T), special.softmax(-energies)


def worst_score(result, law):
    return np.max(np.abs(result.law - law) / result.law_se)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "rungs"), [("metropolis", None), ("tempering", 5), ("infinite", 3), ("infinite", 7)]
)
def test_each_method_finds_the_law_on_a_graph_of_uneven_degrees(method, rungs):
    matrix, law = uneven()
    results = [run(matrix, method, seed=seed, draws=200_000, rungs=rungs) for seed in (1, 2)]
    scores = [(result.law - law) / result.law_se for result in results]
    assert np.abs(np.sum(scores, axis=0)).max() < 4 * np.sqrt(len(results))
    for result in results:
        assert result.verdict == "converged"
        assert result.law_se.max() < 0.003
        assert result.law_exact == pytest.approx(law)


@pytest.mark.parametrize("method", ["tempering", "infinite"])
@pytest.mark.parametrize("factor", [0.0, -1.0, 0.8], ids=["always", "reversed", "slightly off"])
def test_a_wrong_swap_rule_is_far_off_and_does_not_converge(monkeypatch, method, factor):
    def wrong(betas, rule):
        return Ladder(betas, -factor * np.diff(betas), rule)

    monkeypatch.setattr(Ladder, "of", wrong)
    matrix, law = uneven()
    result = run(matrix, method, draws=200_000, rungs=3, hottest=0.1)
    assert worst_score(result, law) > 8
    assert "detailed balance" in result.reasons[0]


def test_the_defaults_weigh_three_cold_wells():
    result = fv.gibbs(fv.examples.three_wells(0.1), seed=1, resources=ONE_THREAD)
    assert result.verdict == "converged"
    assert result.largest_se <= 0.0025
    assert np.abs((result.law - THREE_WELLS).reshape(3, -1).sum(axis=1)).max() < 0.01
    assert result.swap_acceptance[:-1].min() > 0.5
    assert "Killing was ignored" in result.warnings[0]
    assert "well's weight\nlikeliest of 48 states\n  40 " in str(result)


@pytest.mark.slow
def test_metropolis_exits_3_on_three_cold_wells(command, tmp_path):
    sparse.save_npz(tmp_path / "wells.npz", fv.examples.three_wells(0.1))
    ran = command(
        "gibbs", "wells.npz", "--method", "metropolis", "--seed", 1, "--json", "--out", "z"
    )
    summary = json.loads(ran.stdout)
    assert (ran.returncode, ran.stderr, summary["verdict"]) == (3, "", "not converged")
    assert "--method tempering" in summary["reasons"][0]
    data = xarray.open_zarr(tmp_path / "z", consolidated=False)
    assert data.law.dims == data.law_se.dims == data.state.dims
    assert data.attrs["summary"] == summary


def test_chains_that_are_all_stuck_alike_do_not_converge(monkeypatch):
    def in_one_well(self, chain, rungs, stream):
        return self._walkers(np.full(rungs, 40))

    monkeypatch.setattr(EnumeratedSampler, "start", in_one_well)
    result = run(fv.examples.three_wells(0.05), "metropolis", draws=50_000)
    assert result.rhat_max < 1.1
    assert "wrong alike" in result.reasons[0]


def test_a_flat_ring_is_not_seen_at_every_other_site_only():
    result = run(
        generator_of(np.zeros(4), np.roll(np.eye(4), 1, 0) + np.roll(np.eye(4), 1, 1)),
        "metropolis",
        draws=20_000,
        chains=3,
    )
    assert result.verdict == "converged"
    assert worst_score(result, 0.25) < 4


def test_absorbing_states_hold_nothing_and_one_state_holds_all():
    result = run(fv.examples.sis(20), draws=50_000)
    assert (result.verdict, result.law[0], result.law_se[0]) == ("converged", 0, 0)
    assert run([[-1.0]], draws=5000).law.tolist() == [1]


def test_numbers_depend_on_the_seed_alone_and_survive_a_resume(tmp_path, monkeypatch):
    monkeypatch.setattr(ladders, "_BATCH_WORK", 5e4)
    matrix = uneven()[0]
    first = run(matrix, out=tmp_path / "run")
    sampling = fv.Sampling(rtol=0.8 * first.largest_se)
    whole = fv.gibbs(matrix, seed=1, sampling=sampling, resources=fv.Resources(2, False))
    assert first.draws < whole.draws
    assert repr(fv.load(tmp_path / "run")) == repr(first)
    resumed = fv.resume(tmp_path / "run", rtol=sampling.rtol, resources=ONE_THREAD)
    assert resumed.summary == whole.summary
    assert np.array_equal(resumed.law, whole.law)
    longer = fv.resume(tmp_path / "run", draws=2 * whole.draws, resources=ONE_THREAD)
    assert longer.draws >= 2 * whole.draws
    assert np.array_equal(longer.beta, first.beta)


def test_a_run_that_ends_in_its_warm_up_says_so_and_any_run_can_be_drawn(tmp_path, clock):
    clock.tick = 1e-6
    early = run(fv.examples.three_wells(0.1), seconds=1e-6)
    assert "too short" in early.reasons[0]
    assert str(early).startswith("not converged")
    result = run(uneven()[0], draws=10_000, rungs=4)
    law, ladder = result.plot(tmp_path / "run.svg").axes
    assert law.get_ylabel() == "probability"
    assert ladder.lines[0].get_ydata() == pytest.approx(result.swap_acceptance[:-1])


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[-1, 1, 0], [1, -2, 1], [1, 1, -2]], "jumps from 2 to 0, but never back.* Use `qsd`"),
        ([[-3, 2, 1], [1, -3, 2], [2, 1, -3]], "cycle through the edge from . to .*8 times"),
        (np.kron(np.eye(2), [[-1, 1], [1, -1]]), "no path leads from state 0 to state 2"),
    ],
)
def test_a_chain_without_one_reversible_law_is_refused(matrix, message):
    with pytest.raises(fv.InputError, match=message):
        run(matrix)


@pytest.mark.parametrize(
    "options",
    [{"chains": 1}, {"rungs": 1}, {"hottest": 1}, {"draws": 0.5}, {"rtol": 0}, {"method": "ins"}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(fv.InputError, match=f"--{next(iter(options))} (is|cannot be)"):
        run([[-1, 1], [1, -1]], **options)


@given(st.floats(-1, 30), st.integers(0, 2**52 - 1), st.floats(-1e-4, 1e-4))
def test_the_table_decides_as_the_logarithm_does(rise, level, nudge):
    threshold = -np.log((level + 0.5) / 2**52)
    for each in rise, threshold + nudge + np.copysign(1e-9, nudge), np.inf:
        assert accepts(each, np.uint64(level << 12)) == (each < threshold)


def permutation_law(betas, energies):
    orders = list(itertools.permutations(range(len(betas))))
    return np.array(orders), special.softmax([-betas @ energies[list(one)] for one in orders])


@given(st.lists(st.floats(-3, 3) | st.sampled_from([0.0, 1e4, -1e5]), min_size=2, max_size=4))
def test_a_block_is_summed_over_all_its_permutations(energies):
    energies, block = np.array(energies), Block.new()
    betas = 0.6 ** np.arange(len(energies))
    block.energies[: len(energies)] = energies
    permute(block, -np.diff(betas), kernel_stream(generator(0)))
    orders, chances = permutation_law(betas, energies)
    assert block.coldest[: len(betas)] == pytest.approx(
        np.bincount(orders[:, 0], chances), abs=1e-9
    )
    assert chances[(orders == block.drawn[: len(betas)]).all(axis=1)] > 1e-6


@given(st.lists(st.integers(0, 9), min_size=2, max_size=12))
def test_passes_and_basins_on_a_path(heights):
    links = sparse.csr_array(np.maximum(path(np.zeros(len(heights))), 0))
    landscape = graph.EnergyGraph.of(links, -np.array(heights, float))
    energies, lowest = landscape.energies, landscape.energies.argmin()
    ways = [energies[min(k, lowest) : max(k, lowest) + 1] for k in range(len(energies))]
    assert graph.passes(landscape).tolist() == [way.max() for way in ways]
    for bottom in graph.basins(landscape):
        assert energies[bottom] == energies[max(bottom - 1, 0) : bottom + 2].min()


def test_the_ladder_of_gaussian_energies_becomes_geometric():
    betas = np.linspace(1, 0.01, 6)
    for _ in range(6):  # With 40 quadratic degrees of freedom, the length is √20 log β.
        betas = spacing.respaced(betas, special.erfc(-(20**0.5) * np.diff(np.log(betas)) / 2), None)
    swaps = special.erfc(-(20**0.5) * np.diff(np.log(betas)) / 2)
    assert betas == pytest.approx(np.geomspace(1, 0.01, len(betas)))
    assert 0.6 <= swaps.min() < 0.63
