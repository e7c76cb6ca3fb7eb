"""The dynamics of SIS epidemics, against exact answers."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse

import flemingviot as fv
from cluster import archive
from cluster.compiling import tight_kernel
from cluster.streams import generator, kernel_stream
from flemingviot.methods.fleming_viot.flights import new_flight_log, run_flights
from flemingviot.methods.fleming_viot.population import Population
from flemingviot.models.epidemic import rows as packing
from flemingviot.models.jumps import HAZARD, RATE_BOUND
from flemingviot.models.kinds import restored
from flemingviot.runs.migrations import reader
from tests.support import epidemic_oracles as oracles

pytestmark = pytest.mark.slow

ONE_THREAD = fv.Resources(threads=1)


def uneven(directed):
    """Seven nodes, with a hub and unequal weights."""
    stream = np.random.default_rng(3)
    weights = stream.uniform(0.1, 1, (7, 7)) * (stream.random((7, 7)) < 0.3)
    weights += 0.3 * np.roll(np.eye(7), 1, axis=1)
    weights[2] = np.linspace(0.5, 2.5, 7)
    np.fill_diagonal(weights, 0)
    return weights if directed else np.maximum(weights, weights.T)


def with_strong_edges():
    weights = uneven(directed=True) / 2
    weights[0, 4], weights[4, 6], weights[5, 1] = 40.0, 25.0, 1e7
    return weights


def plain(model, time=100):
    effort = fv.Effort(particles=400, time=time, burn_in=40, replicas=8, check=False)
    return fv.qsd(model, method="plain", seed=1, effort=effort, resources=ONE_THREAD)


def misfit(found, truth):
    """The largest difference from an exact result, in standard errors."""
    nodes = (found.infection_probability - truth.infection_probability)[: len(truth.node)]
    rate = (found.decay_rate - truth.decay_rate) / found.decay_rate_se
    return max(abs(rate), *np.abs(nodes / found.infection_probability_se))


def assert_agrees(found, decay_rate, infected):
    mean = found.observables["infected"]
    assert abs(found.decay_rate - decay_rate) < 4 * found.decay_rate_se < 0.15 * decay_rate
    assert abs(mean["mean"] - infected) < 4 * mean["se"] < 0.05 * infected


def lumped_answer(lumped):
    exact = fv.qsd(lumped.generator, method="exact")
    return exact.decay_rate, exact.qsd @ lumped.infected


def test_the_listing_is_the_generator():
    weights = uneven(directed=True)
    model = fv.Epidemic(graph=weights, infection="2 * b", recovery=2, parameters={"b": 0.4}).build()
    chain, rows = model.enumerated(127)
    listed = chain.rates.toarray() - np.diag(chain.rates.sum(axis=1) + chain.killing)
    np.testing.assert_allclose(listed, 2 * oracles.full(0.4 * weights).toarray())
    np.testing.assert_array_equal(model.decode(rows) @ 2 ** np.arange(7), chain.labels[chain.live])
    assert model.enumerated(126) is None


@pytest.mark.parametrize(
    ("edges", "lumped"),
    [
        (oracles.star_edges(6), oracles.star(6, 0.9)),
        (oracles.ring_edges(8, 2), oracles.ring(0.9, 8, 2)),
    ],
)
def test_exact_agrees_with_the_lumped_chains(edges, lumped):
    exact = fv.qsd(fv.Epidemic(graph=edges, infection=0.9))
    found = exact.decay_rate, exact.observables["infected"]["mean"]
    assert exact.method == "exact"
    assert found == pytest.approx(lumped_answer(lumped), rel=1e-9)


@pytest.mark.parametrize("weights", [uneven(False), uneven(True), with_strong_edges()])
def test_particles_agree_with_exact_and_not_with_a_wrong_rule(weights):
    def model(graph):
        return fv.Epidemic(graph=graph, infection=0.75, recovery=1.25)

    found = plain(model(weights), time=200)
    assert found.decay_rate_se < 0.01 * found.decay_rate
    assert misfit(found, fv.qsd(model(weights))) < 4
    assert misfit(found, fv.qsd(model(1.05 * weights))) > 6
    if (weights != weights.T).any():
        assert misfit(found, fv.qsd(model(weights.T))) > 6


def test_a_star_whose_hub_holds_many_tokens():
    found = plain(fv.Epidemic(graph=oracles.star_edges(80), infection=0.2))
    assert_agrees(found, *lumped_answer(oracles.star(80, 0.2)))


def test_the_complete_graph_is_the_mixed_population():
    # It relaxes slowly, so a shorter run would know its own error only roughly.
    found = plain(fv.Epidemic(graph=np.ones((50, 50)), infection="1.5 / nodes"), time=300)
    assert_agrees(found, 0.0101223853, 14.477553)


def test_rows_that_pass_between_lists_and_masks():
    """Of 576 nodes, up to 18 are listed, which is about the mean."""
    found = plain(fv.Epidemic(graph=1 - np.eye(576), infection="1 / nodes"), time=75)
    exact = fv.qsd(fv.examples.sis(576, 1.0), absorbing=[0])
    assert_agrees(found, exact.decay_rate, exact.qsd @ exact.state)


def test_the_longest_lived_part_of_a_graph_prevails():
    """It has fewer nodes and fewer edges than the ring beside it."""
    parts = [uneven(False), 0.3 * np.roll(np.eye(40), 1, axis=1), np.zeros((30, 30))]
    found = plain(fv.Epidemic(graph=linalg.block_diag(*parts), infection=0.5))
    exact = fv.qsd(fv.Epidemic(graph=parts[0], infection=0.5))
    assert_agrees(found, exact.decay_rate, exact.observables["infected"]["mean"])
    assert found.infection_probability[7:].max() < 1e-4
    assert any("32 parts" in warning for warning in found.warnings)


@pytest.mark.parametrize("weights", [uneven(True), with_strong_edges()])
def test_thousands_of_infected_nodes_follow_the_master_equation(weights):
    """So many tokens are drawn in batches. The graph is many copies of a small one."""
    copies, time = 2000, 1.5
    graph = sparse.block_diag([weights] * copies)
    model = fv.Epidemic(graph=graph, infection=0.5).build()
    particles = packing.encode(np.ones((20, 7 * copies), bool))
    population = particles, np.zeros(1), Population.alone(None).others, new_flight_log(particles)
    model.call(run_flights, *population, time / 3, 3, 10**9, kernel_stream(generator(1)))
    infected = model.decode(particles).reshape(-1, 7)

    def errors(time):
        law = linalg.expm(time * oracles.full(0.5 * weights).toarray())[-1]
        truth = law @ (np.arange(1, 128)[:, None] >> np.arange(7) & 1)
        return np.abs(infected.mean(axis=0) - truth) / np.sqrt(truth * (1 - truth) / len(infected))

    assert errors(time).max() < 4 < 6 < errors(1.1 * time).max()


def test_an_enormous_weight_does_not_waste_steps():
    model = fv.Epidemic(graph=[(0, 1, 1e9), (1, 2, 1.0)], infection=1).build()
    rates = model.rates(packing.encode(np.array([[1, 0, 0], [1, 1, 0]], bool)))
    assert rates[0, RATE_BOUND] > 1e9 > 10 > rates[1, RATE_BOUND]
    assert rates[:, HAZARD].tolist() == [1, 0]


@tight_kernel
def _channel(process, row, number, target):
    return process.channel(row, number, target)


def test_channels_are_the_jumps_of_the_generator():
    model = fv.Epidemic(graph=uneven(True), infection=1).build()
    rows, truth = model.enumerated(127).rows, oracles.full(uneven(True))
    for mask in 1, 4, 37, 127:
        for node in range(7):
            target, end = np.zeros_like(rows[0]), mask ^ 1 << node
            rate = model.call(_channel, rows[mask - 1], node, target)
            assert rate == pytest.approx(truth[mask - 1, end - 1] if end else 0)
            assert not rate or (target == rows[end - 1]).all()


@given(st.sampled_from([1, 32, 64, 65, 512, 513, 900]), st.floats(0, 1), st.integers(0, 99))
def test_rows_keep_their_nodes(nodes, level, seed):
    stream = np.random.default_rng(seed)
    infected, weights = stream.random((5, nodes)) < level**4, stream.random(5)
    graph = sparse.diags_array([np.arange(1.0, nodes)], offsets=[1], shape=(nodes, nodes))
    observables = {"reach": "infected_degree / nodes"}
    model = fv.Epidemic(graph=graph, infection=1, directed=True, observables=observables).build()
    rows = packing.encode(infected)
    np.testing.assert_array_equal(model.decode(rows), infected)
    np.testing.assert_allclose(model.marginals(rows, weights)[0], weights @ infected)
    found = model.observables(rows)
    np.testing.assert_array_equal(found["infected"], infected.sum(axis=1))
    np.testing.assert_allclose(found["reach"], infected @ graph.sum(axis=1) / nodes)


def test_progress_is_the_users_formula_or_the_number_infected():
    keys = {"graph": oracles.star_edges(4), "infection": 1, "parameters": {"k": 3}}
    rows = packing.encode(np.array([[1, 0, 0, 0, 0], [0, 1, 1, 0, 0]], bool))
    assert fv.Epidemic(**keys).build().measure(rows)[:].tolist() == [[1], [2]]
    guided = fv.Epidemic(**keys, progress=["k * infected", "infected_degree"]).build()
    assert guided.measure(rows)[:].tolist() == [[3, 4], [6, 2]]
    assert pickle.loads(pickle.dumps(guided)).measure(rows)[0].tolist() == [3, 4]


def test_a_description_needs_no_file(tmp_path):
    path = tmp_path / "contacts.csv"
    path.write_text("from,to,weight\nAnn,Bob,2\nBob,Cy,1\nCy,Cy,1\n")
    histograms = {"infected": {"from": 0, "to": 4}}
    model = fv.Epidemic(graph=path, infection=0.5, directed=True, histograms=histograms).build()
    path.unlink()
    again = restored(archive.unpack(archive.pack(model.description), reader([])))
    assert (again.infections != model.infections).nnz == 0
    assert (again.components.tolist(), again.notes) == (["Ann", "Bob", "Cy"], model.notes)


def test_replicas_start_in_different_parts_of_a_graph():
    model = fv.Epidemic(graph=linalg.block_diag(uneven(False), uneven(True)), infection=1).build()
    first, second = (model.decode(model.starts(40, k, generator(1, k))) for k in range(2))
    assert not first[::2, 7:].any()
    assert not second[::2, :7].any()
    assert first.any(axis=1).all()
    assert first.all(axis=1).any()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"infection": -1}, "infection is -1"),
        ({"infection": "0.1 * infected"}, "infection depends on infected"),
        ({"infection": 1e200}, "infection, times the largest weight"),
        ({"recovery": 0}, "recovery is 0"),
        ({"recovry": 1}, "Did you mean recovery"),
        ({"directed": "perhaps"}, "directed is 'perhaps'"),
        ({"observables": {"share": "infectd / 2"}}, "observables.share.*Did you mean infected"),
        ({"observables": {"infected": "2"}}, "infected is built in"),
        ({"features": ["infected"] * 300}, "features has 300 entries"),
    ],
)
def test_bad_keys_are_named(keys, message):
    with pytest.raises(fv.InputError, match=message):
        fv.Epidemic(**{"graph": [(0, 1)], "infection": 1, **keys}).build()


@pytest.mark.parametrize(("name", "nodes"), [("epidemic", 1000), ("endemic", 100)])
def test_packaged_examples_are_connected_and_irregular(name, nodes):
    model = fv.examples.named(name).build()
    assert (model.nodes, model.notes) == (nodes, ())
    assert model.degrees.max() > 10 * model.degrees.min()
