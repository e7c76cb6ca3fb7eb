"""Stores as each release wrote them. They must open, whole, and resume in every version."""

import tarfile

import numpy as np
import pytest
import xarray

import flemingviot as fv
from cluster.journal import Journal
from cluster.store import Store
from flemingviot.runs import migrations
from tests.support import ROOT
from tests.support.crashes import assert_same

RATE = 3 - np.sqrt(6)
NAMES = ["exact", "particles", "committor", "model", "strata", "gibbs", "experiment"]
NAMES += ["pairs-in-shards", "bins-in-shards", "enumerated-pairs", "sampled-gibbs"]


@pytest.fixture
def stores(tmp_path):
    for path in (ROOT / "tests/stores").glob("*.tar.gz"):
        with tarfile.open(path) as archive:
            archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("name", NAMES)
def test_every_array_and_the_summary_are_read(stores, name):
    name += ".zarr"
    result, raw = fv.load(stores / name), xarray.open_zarr(stores / name, consolidated=False)
    assert result.summary == raw.attrs["summary"]
    assert set(result.variables) == set(raw.variables)
    for array in raw.variables:
        np.testing.assert_equal(getattr(result, array).tolist(), raw[array].values.tolist())
    assert str(result).startswith(result.verdict)


def test_runs_can_be_lengthened(stores):
    assert fv.resume(stores / "exact.zarr").decay_rate == pytest.approx(RATE, rel=1e-12)
    particles = fv.resume(stores / "particles.zarr", time=60)
    assert particles.model_time >= 60 * (1 - 1e-9)
    assert abs(particles.decay_rate - RATE) < 4 * particles.decay_rate_se < 0.05
    committor = fv.resume(stores / "committor.zarr", draws=2000)
    error = committor.committor_sd[1] / np.sqrt(committor.committor_ess[1])
    assert committor.draws == 2000
    assert abs(committor.committor_mean[1] - 0.75) < 4 * error


@pytest.mark.slow
def test_runs_of_models_strata_and_ladders_can_be_lengthened(stores):
    truth = fv.qsd(fv.Epidemic(graph=[(0, 1), (1, 2), (2, 0)], infection=1)).decay_rate
    for name in "model.zarr", "strata.zarr":
        result = fv.resume(stores / name, time=120)
        assert result.model_time >= 120 * (1 - 1e-9)
        assert abs(result.decay_rate - truth) < 4 * result.decay_rate_se < 0.1 * truth
    gibbs = fv.resume(stores / "gibbs.zarr", draws=40_000)
    assert abs(gibbs.law[0] - 2 / 3) < 4 * gibbs.law_se[0] < 0.05


@pytest.mark.slow
def test_shards_pairs_and_ladders_that_are_not_enumerated_can_be_lengthened(stores):
    """All but the epidemic are five queues, each with 3 arrivals in a mean stay."""
    steps = [{"equation": "0 -> X", "rate": 3}, {"equation": "X -> 0", "rate": 1}]
    queue = fv.Reactions(initial={"X": 3}, reactions=steps, absorbing="X == 0")
    triangle = fv.Epidemic(graph=[(0, 1), (1, 2), (2, 0)], infection=1)
    for name, model in (
        ("pairs-in-shards", queue),
        ("bins-in-shards", queue),
        ("enumerated-pairs", triangle),
    ):
        result, truth = fv.resume(stores / f"{name}.zarr", time=120), fv.qsd(model).decay_rate
        assert abs(result.decay_rate - truth) < 4 * result.decay_rate_se < 0.3 * truth
    mean = fv.resume(stores / "sampled-gibbs.zarr", draws=40_000).observables["X4"]
    assert abs(mean["mean"] - 3) < 4 * mean["se"] < 0.3


def test_the_stores_need_every_migration(stores):
    seen = set()

    def note(name, fields):
        seen.update([name, *((name, key) for key in fields)])

    for name in NAMES[1:]:
        store = Store(stores / f"{name}.zarr")
        journal = Journal(store, store.attributes(), note)
        journal.given(), list(journal.load()[1])
    assert {*migrations._CLASSES, *migrations._RESHAPED} <= seen
    assert {(name, old) for name, fields in migrations._FIELDS.items() for old in fields} <= seen


def test_a_run_that_was_cut_off_while_it_wrote_its_result_resumes(stores):
    store = Store(stores / "particles.zarr")
    finished = fv.load(store.name)
    store.commit(store.attributes() | {"running": True, "arrays": []})
    assert fv.resume(store.name).decay_rate == finished.decay_rate


def test_a_store_is_replaced_without_a_trace(stores):
    store = stores / "particles.zarr"
    result = fv.committor([0, 1, 2, 1, 0, 1, 1, 2], 0, 2, draws=20, out=store, overwrite=True)
    assert_same(fv.resume(store), result)
    assert {path.name for path in store.iterdir()} == {*result.variables, "resume", "zarr.json"}
    assert not any((store / "resume" / name).exists() for name in ("input", "checkpoint-0"))
