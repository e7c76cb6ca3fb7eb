"""The exact quasi-stationary distribution, against closed forms and arbitrary precision."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, sparse

from cluster.errors import InputError
from flemingviot import examples
from flemingviot.matrices import eigenvalues, exact
from flemingviot.matrices.chain import KilledChain
from flemingviot.matrices.exact import solve
from tests.support import oracles

seeds = st.integers(0, 2**32)


def chain_of(rates, killing):
    states = np.arange(len(killing))
    return KilledChain(oracles.off_diagonal(rates), np.array(killing, float), states, states)


def line(up, down):
    return sparse.diags_array([up, down], offsets=[1, -1], dtype=float)


def killed_at(generator, states):
    return chain_of(generator, np.isin(np.arange(generator.shape[0]), states))


def epidemic(population, reproduction):
    return killed_at(examples.sis(population, reproduction)[1:, 1:], [0])


def assert_pair(found, decay_rate, qsd, psi):
    np.testing.assert_allclose(found.decay_rate, decay_rate, rtol=1e-10)
    np.testing.assert_allclose(found.qsd, qsd, rtol=1e-10, atol=1e-300)
    np.testing.assert_allclose(found.psi, psi, rtol=1e-10, atol=1e-300)


@pytest.mark.parametrize(
    ("chain", "decay_rate"),
    [
        (chain_of([[0, 1], [2, 0]], [0, 3]), 3 - 6**0.5),
        (chain_of([[1, 2, 0], [0.5, -3, 4], [1, 0, 2]], [-3, -1.5, -3]), -(8**0.5)),
        (killed_at(examples.single_well(10), [0, 40]), 2.39228152e-6),
        (killed_at(examples.single_well(20), [0, 40]), 1.98731593e-10),
        (killed_at(examples.single_well(30), [0, 40]), 1.25858560e-14),
        (killed_at(examples.three_wells(0.5), [0]), 3.98813037e-4),
        (killed_at(examples.three_wells(0.2), [0]), 2.10290294e-6),
        (killed_at(examples.three_wells(0.1), [0]), 1.56984772e-10),
        (epidemic(50, 1.5), 0.0101223853),
        (epidemic(100, 2), 7.80658588e-9),
    ],
)
def test_known_rates_and_every_entry(chain, decay_rate):
    found = solve(chain, cheap_only=True)
    np.testing.assert_allclose(found.decay_rate, decay_rate, rtol=1e-8)
    assert found.notes == ()
    if chain.size <= 50:
        assert_pair(found, *oracles.eigenpair(chain.rates, chain.killing))


def test_the_cold_network(shared_data):
    rates = oracles.off_diagonal(io.mmread(shared_data / "network" / "cold.mtx", spmatrix=False))
    absorbing = np.isin(np.arange(994), np.loadtxt(shared_data / "network" / "b.txt"))
    live = rates[~absorbing]
    found = solve(chain_of(live[:, ~absorbing], live[:, absorbing].sum(axis=1)))
    np.testing.assert_allclose(found.decay_rate, 4.3251276472e-12, rtol=1e-10)


@given(seeds, st.integers(2, 8), st.sampled_from([1, 10, 40]))
def test_irreducible_chains_whose_rates_span_many_decades(seed, size, decades):
    stream = np.random.default_rng(seed)
    links = (stream.random((size, size)) < 0.3) | np.roll(np.eye(size, dtype=bool), 1, axis=1)
    rates = links * 10 ** -stream.uniform(0, decades, (size, size))
    killing = 10 ** -stream.uniform(0, decades, size) * (np.arange(size) <= stream.integers(size))
    assert_pair(solve(chain_of(rates, killing)), *oracles.eigenpair(rates, killing, digits=700))


@given(seeds, st.integers(1, 7))
def test_reducible_chains_settle_where_their_survivors_do(seed, size):
    stream = np.random.default_rng(seed)
    rates = (stream.random((size, size)) < 0.25) * stream.integers(1, 3, (size, size))
    killing = stream.integers(0, 3, size)
    found, (qsd, psi) = solve(chain_of(rates, killing)), oracles.survivors(rates, killing)
    np.testing.assert_allclose([found.qsd, found.psi], [qsd, psi], rtol=1e-10, atol=1e-25)
    np.testing.assert_allclose(found.decay_rate, qsd @ killing, rtol=1e-10, atol=1e-25)


@pytest.mark.parametrize("factor", [1e-290, 1e-12, 1e12, 1e290])
def test_the_unit_of_time_scales_the_rate_alone(factor):
    chain = killed_at(examples.three_wells(0.2), [0])
    plain = solve(chain)
    scaled = solve(chain_of(chain.rates * factor, chain.killing * factor))
    assert_pair(scaled, plain.decay_rate * factor, plain.qsd, plain.psi)


@pytest.mark.parametrize("killing", [0.0, 2.5])
def test_even_killing_or_none_gives_the_stationary_law(killing):
    found = solve(chain_of(line([1, 1e-30], [2, 1]), [killing] * 3))
    assert_pair(found, killing, np.array([2, 1, 1e-30]) / 3, [1 / 3] * 3)


@pytest.mark.parametrize(("size", "down"), [(3000, 2.0), (3000, 1.01), (100_000, 1.0)])
def test_a_long_walk_with_or_without_drift(size, down):
    killing = np.zeros(size)
    killing[[0, -1]] = down, 1.0
    found = solve(chain_of(line(np.ones(size - 1), np.full(size - 1, down)), killing))
    site, angle = np.arange(size), np.pi / (size + 1)
    qsd = np.sin(angle * np.minimum(site + 1, size - site)) * down ** (-site / 2)
    decay_rate = (down**0.5 - 1) ** 2 + 4 * down**0.5 * np.sin(angle / 2) ** 2
    assert_pair(found, decay_rate, qsd / qsd.sum(), qsd[::-1] / qsd.sum())


def test_a_large_grid_is_the_product_of_its_axes():
    size, stream = 200, np.random.default_rng(2)
    rates, killing = line(*stream.uniform(0.9, 1.1, (2, size - 1))), stream.random(size) / 100
    axis = solve(chain_of(rates, killing))
    grid = chain_of(sparse.kronsum(rates, rates), np.add.outer(killing, killing).ravel())
    products = (np.outer(vector, vector).ravel() for vector in (axis.qsd, axis.psi))
    assert_pair(solve(grid, cheap_only=True), 2 * axis.decay_rate, *products)


def test_a_rate_below_the_range_of_floats():
    chain = epidemic(10_000, 2)
    found = solve(chain)
    # So rare an exit leaves the law of the chain that cannot exit.
    steps = np.log(chain.rates.diagonal(1) / chain.rates.diagonal(-1)).astype(np.longdouble)
    log_law = np.append(0, np.cumsum(steps))
    log_law -= np.logaddexp.reduce(log_law)
    np.testing.assert_allclose(found.qsd, np.exp(log_law).astype(float), rtol=1e-9, atol=1e-300)
    assert found.decay_rate == 0
    assert "10^-837.5" in found.notes[0]


def test_mirror_wells_that_almost_never_exchange_stay_equal():
    # Each half has a second slow mode, which calls for shifts.
    steps = [0.3, 1e-3, 1e-30, 2e-3, 0.7]
    chain = chain_of(line(steps, steps[::-1]), [0, 3.0, 0.25, 0.25, 3.0, 0])
    assert_pair(solve(chain), *oracles.eigenpair(chain.rates, chain.killing))


def test_pure_death_with_many_classes():
    size = 100_000
    first, count = 1.0 * (np.arange(size) == 0), np.arange(1.0, size + 1)
    linear = solve(chain_of(line(np.zeros(size - 1), count[1:]), first))
    assert_pair(linear, 1, first, count / count.sum())
    tied = solve(chain_of(line(np.zeros(size - 1), np.ones(size - 1)), first))
    assert_pair(tied, 1, first, first[::-1])
    assert linear.notes == tied.notes == ()


def test_the_slowest_class_feeds_and_is_fed_by_others_without_their_arithmetic(monkeypatch):
    """State 0 leads into a well of 30 states, whose far end leads out to state 31."""
    rates = sparse.block_diag([[[0]], line(np.full(29, 0.01), np.ones(29)), [[0]]]).tolil()
    rates[0, 5], rates[30, 31] = 2.0, 0.5
    chain, limits, sizes = chain_of(rates, np.arange(32) == 31), exact._limits, []
    monkeypatch.setattr(exact, "_limits", lambda *given: sizes.append(given[1]) or limits(*given))
    found, well = solve(chain), solve(chain_of(rates[1:31, 1:31], 0.5 * (np.arange(30) == 29)))
    qsd, psi = np.r_[0, well.qsd, well.qsd[-1] / 2], np.r_[well.psi[4], well.psi, 0]
    assert_pair(found, well.decay_rate, qsd / qsd.sum(), psi / psi.sum())
    assert list(map(len, sizes)) == [2]


def test_dependence_on_the_start_is_noted():
    found = solve(chain_of([[0, 1], [0, 0]], [0, 3]))
    assert_pair(found, 1, [2 / 3, 1 / 3], [1, 0])
    assert "state 1 cannot reach state 0" in found.notes[0]


@pytest.mark.parametrize("cheap_only", [True, False])
def test_a_large_random_graph_is_refused(cheap_only):
    size = 100_000
    rates = sparse.random_array((size, size), density=8 / size, rng=0)
    chain = chain_of(rates, np.ones(size))
    if cheap_only:
        assert solve(chain, cheap_only) is None
    else:
        with pytest.raises(InputError, match="--method plain"):
            solve(chain)


def test_an_answer_that_has_not_converged_is_never_given(monkeypatch):
    monkeypatch.setattr(eigenvalues, "_MOST_SHIFTS", 1)
    chain = epidemic(500, 0.5)
    assert solve(chain, cheap_only=True) is None
    with pytest.raises(InputError, match="did not meet"):
        solve(chain)
