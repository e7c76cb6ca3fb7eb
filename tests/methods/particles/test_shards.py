"""A system in shards must behave as the whole system, and never as one shard alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import flemingviot as fv
from cluster.program import Held
from cluster.streams import generator
from cluster.threads import Threads
from flemingviot import examples
from flemingviot.experiments.watching import system_of
from flemingviot.matrices.reading import read_chain
from flemingviot.methods.fleming_viot import exchange
from flemingviot.methods.particles import shards
from flemingviot.methods.particles.system import Order

TWO_STATES = np.array([[-1.0, 1.0], [2.0, -5.0]])
RATE = 3 - np.sqrt(6)


def run(matrix, method, particles, count, time, threads=1):
    effort = fv.Effort(particles=particles, time=time, shards=count, replicas=1, check=False)
    return fv.qsd(matrix, method=method, seed=1, effort=effort, resources=fv.Resources(threads))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["plain", "swap", "ins"])
@pytest.mark.parametrize(
    ("count", "particles", "time"), [(2, 2000, 100), (8, 512, 200), (64, 256, 300)]
)
def test_shards_find_the_exact_answer(method, count, particles, time):
    result = run(TWO_STATES, method, particles, count, time)
    assert abs(result.decay_rate - RATE) < 4 * result.decay_rate_se < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("method", ["plain", "ins"])
def test_the_bias_is_that_of_the_total_and_not_of_one_shard(method, monkeypatch):
    together = run(TWO_STATES, method, 128, 64, 300)
    assert abs(together.decay_rate - RATE) < 4 * together.decay_rate_se

    def keep_apart(outboxes, stream):
        return [None] * len(outboxes)

    monkeypatch.setattr("flemingviot.methods.fleming_viot.system.exchange", keep_apart)
    apart = run(TWO_STATES, method, 128, 64, 300)
    assert abs(apart.decay_rate - RATE) > 4 * apart.decay_rate_se


def test_cloning_across_shards_carries_a_rare_exit():
    """Shards of 16 pairs would collapse onto the rim if their clones stayed at home."""
    result = run(examples.single_well(10), "ins", 512, 32, 2500)
    assert abs(result.decay_rate - 2.39228152e-6) < 4 * result.decay_rate_se < 0.2 * 2.39e-6


def test_a_stiff_chain_in_shards():
    matrix = sparse.diags_array([1.0, 1e4, 1.0]) @ examples.single_well(1, 3)
    result = run(matrix, "plain", 256, 16, 400)
    assert abs(result.decay_rate - fv.qsd(matrix).decay_rate) < 4 * result.decay_rate_se < 0.02


@pytest.mark.parametrize("killing", [0.0, 1e-3, 1.0])
@pytest.mark.parametrize("rows", [500, 20_000])
def test_shards_that_start_in_different_wells_end_with_the_same_mix(killing, rows):
    wells = np.kron(np.eye(2), [[0, 1.0], [1.0, 0]])
    system = system_of(read_chain(wells, killing=[0, killing, 0, killing]), "plain")
    workers = Threads(system.sharded(1), 1)
    workers.restore(((0, k), Held(np.full((rows, 1), 2 * k, np.int32))) for k in range(2))
    orders = shards.shard_orders(Order((0,), 0, 2 * rows, 1.0), 2, shards.Load(2, killing / 2))
    for number in range(40):
        workers.start({(0, k): order for k, order in enumerate(orders)}, number)
        workers.finish(60)
    first, second = (np.mean(held.state < 2) for _, held in workers.held())
    assert abs(first - second) < 4 * np.sqrt(2 / rows)
    assert 0.2 < first < 0.8


def test_a_check_draws_on_the_pool_as_little_as_the_run_that_it_checks():
    def first(rows, like):
        return shards.shard_orders(Order((0,), 0, rows, 64.0), 16, shards.Load(2, 1), like)[0]

    main, check = first(16_384, 0), first(4096, 16_384)
    assert (check.share, check.order.span) == (main.share, main.order.span)
    assert first(4096, 0).share > 4 * main.share


def test_threads_do_not_change_the_numbers():
    one, two = (run(examples.sis(), "ins", 600, 3, 5, threads) for threads in (1, 2))
    assert one.summary == two.summary
    assert np.array_equal(one.qsd, two.qsd)


@pytest.mark.slow
def test_traffic_does_not_grow_with_the_particles():
    shard = system_of(read_chain(examples.sis()), "ins").sharded(1)

    def traffic(rows):
        order = shards.shard_orders(Order((0,), 0, rows, 1e-3), 2, shards.Load(1, 1))[0]
        outbox = shard.advance(None, order, generator(1), None)[2]
        return sum(part.nbytes for part in exchange.exchange([outbox, outbox], generator(2))[0])

    assert traffic(10**5) == traffic(4 * 10**6)


@given(st.integers(2, 300), st.integers(1, 40), st.integers(0, 2**32))
def test_an_exchange_neither_loses_nor_copies_a_row(rows, count, seed):
    stream, sizes = generator(seed), shards.shard_sizes(rows, count)
    assert sum(sizes) == rows
    assert min(sizes) >= 2
    parts = np.split(np.arange(2 * rows).reshape(rows, 2), np.cumsum(sizes)[:-1])
    moving, nobody = int(stream.integers(1, min(sizes) + 1)), np.empty(0, int)
    for part in parts:
        exchange.bring_sample_to_front(part, moving, stream)
    outboxes = [exchange.Outbox(part[:moving].copy(), len(part), nobody, 0) for part in parts]
    for part, inbox in zip(parts, exchange.exchange(outboxes, stream), strict=True):
        part[:moving] = inbox.travellers
    assert sorted(map(tuple, np.concatenate(parts))) == [(2 * k, 2 * k + 1) for k in range(rows)]
