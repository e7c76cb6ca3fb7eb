"""Checkpoints: whatever stops a run, its store opens and resumes to the unbroken result."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import flemingviot as fv
from cluster import archive
from cluster.journal import Journal
from cluster.program import Held, WorkerLost
from cluster.store import Store
from flemingviot.runs.migrations import reader
from tests.support import crashes
from tests.support.crashes import EVERY_ROUND, Crash, assert_same, fail_in_round
from tests.support.ray_runs import checkpointed_rounds

COUNTS = np.array([[5.0, 2, 0, 0], [1, 6, 3, 1], [0, 2, 7, 2], [0, 1, 3, 4]])
FRAMES = np.random.default_rng(0).integers(4, size=3000)


def particles(method="plain", **sizes):
    return lambda **more: fv.qsd("sis", method=method, seed=1, effort=fv.Effort(**sizes), **more)


def draws(data=COUNTS, **options):
    options = {"counts": data is COUNTS, "draws": 600, "seed": 1} | options
    return lambda **more: fv.committor(data, 0, 3, **options, **more)


RUNS = {
    "plain": particles(particles=200, time=20),
    "ins in shards": particles("ins", particles=200, time=5, shards=3, replicas=2),
    "self-tuned": particles("ins", rtol=0.1),
    "stratified": particles("stratified", particles=16, time=20, replicas=2),
    "stratified in shards": particles("stratified", particles=16, time=5, shards=2, replicas=1),
    "dirichlet": draws(paths=True, extras=fv.Extras(50, coordinates=np.eye(4)[:, :2])),
    "reversible": draws(sampler="reversible"),
    "known law": draws(sampler=fv.Reversible([0.2, 0.3, 0.3, 0.2])),
    "langevin": draws(sampler="langevin"),
    "boxed": draws(sampler=fv.Langevin(step=0.1), prior="flat"),
    "bootstrap": draws(FRAMES, sampler="bootstrap"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_resumed_run_equals_an_unbroken_one(name, tmp_path, monkeypatch):
    unbroken, store = RUNS[name](), tmp_path / "run.zarr"
    fail_in_round(monkeypatch, 4)
    with pytest.raises(Crash):
        RUNS[name](out=store, resources=EVERY_ROUND)
    assert Store(store).attributes()["checkpoint"]["rounds"] == 4
    assert fv.load(store).interrupted
    crashes.assert_recovers(store, unbroken)
    assert_same(fv.resume(store), unbroken)


@pytest.mark.parametrize("resources", [EVERY_ROUND, fv.Resources(checkpoint_seconds=1e9)])
def test_a_lost_worker_costs_only_the_work_since_the_checkpoint(resources, tmp_path, monkeypatch):
    unbroken = RUNS["dirichlet"]()
    fail_in_round(monkeypatch, 2, WorkerLost)
    assert_same(RUNS["dirichlet"](out=tmp_path / "run.zarr", resources=resources), unbroken)
    fail_in_round(monkeypatch, 2, WorkerLost, times=99)
    with pytest.raises(fv.InputError, match="keep dying"):
        RUNS["dirichlet"](out=tmp_path / "again.zarr", resources=resources)


@pytest.mark.slow
def test_a_finished_run_can_be_lengthened(tmp_path):
    short = RUNS["plain"](out=tmp_path / "a")
    longer = fv.resume(tmp_path / "a", time=200)
    assert longer.model_time == pytest.approx(200, rel=0.03)
    assert longer.decay_rate_se < short.decay_rate_se / 1.5
    tuned = fv.resume(tmp_path / "a", rtol=0.02)
    assert abs(tuned.decay_rate - 0.0101223853) < 4 * tuned.decay_rate_se <= 0.08 * tuned.decay_rate
    assert_same(fv.load(tmp_path / "a"), tuned)

    RUNS["reversible"](out=tmp_path / "b")
    assert fv.resume(tmp_path / "b", draws=5000).draws == 5000
    for changes in {"draws": 1}, {"rtol": 0.1}:
        with pytest.raises(fv.InputError, match="--draws"):
            fv.resume(tmp_path / "b", **changes)
    assert fv.load(tmp_path / "b").draws == 5000


def test_a_tighter_tolerance_gives_the_run_that_had_it_from_the_start(tmp_path):
    def run(rtol, **more):
        return fv.qsd("sis", method="plain", seed=2, effort=fv.Effort(rtol=rtol), **more)

    run(0.03, out=tmp_path / "run")
    resumed = fv.resume(tmp_path / "run", rtol=0.015)
    assert_same(resumed, run(0.015))
    assert resumed.options["effort"]["seconds"] is None


def test_functions_must_be_given_again(tmp_path, monkeypatch):
    functions = {"trace": lambda matrix: matrix.trace()}
    run = draws(extras=fv.Extras(functions=functions))
    unbroken = run()
    fail_in_round(monkeypatch, 2)
    with pytest.raises(Crash):
        run(out=tmp_path / "run", resources=EVERY_ROUND)
    assert fv.load(tmp_path / "run").functions["trace"]["mean"] > 0
    with pytest.raises(fv.InputError, match="trace"):
        fv.resume(tmp_path / "run")
    assert_same(fv.resume(tmp_path / "run", functions=functions), unbroken)


@pytest.mark.slow
@pytest.mark.parametrize("rounds", [0, 2, 12])
def test_a_driver_that_is_killed_leaves_a_store_that_resumes(rounds, tmp_path):
    store, effort = tmp_path / "run.zarr", fv.Effort(particles=2000, time=100, shards=2)
    words = "qsd sis --particles 2000 --time 100 --shards 2 --seed 1 --checkpoint-seconds 1e-9"
    process = crashes.start(*words.split(), "--out", store)
    crashes.wait_for(store.exists, process)
    crashes.wait_for(lambda: not rounds or checkpointed_rounds(store) >= rounds, process)
    assert crashes.kill_after(process, 0)
    crashes.assert_recovers(store, fv.qsd("sis", seed=1, effort=effort))


@pytest.mark.slow
def test_a_live_store_can_be_shown_but_not_written_by_another(command, tmp_path):
    store = tmp_path / "run.zarr"
    words = "qsd sis --method plain --rtol 1e-9 --seconds 250 --threads 1 --checkpoint-seconds 0.2"
    process = crashes.start(*words.split(), "--out", store)
    try:
        crashes.wait_for(lambda: store.exists() and fv.load(store).events > 1e8, process)
        summary = json.loads(command("show", store, "--json").stdout)
        assert summary["decay_rate"] == pytest.approx(0.0101, rel=0.1)
        assert "still going" in summary["warnings"][-1]
        for second in ["resume", store], ["qsd", "sis", "--out", store, "--overwrite"]:
            refused = command(*second)
            assert refused.returncode == 2
            assert "still going" in refused.stderr
    finally:
        assert crashes.kill_after(process, 0)


@pytest.mark.slow
def test_a_full_disk_gives_a_message_and_spares_the_checkpoint(tmp_path):
    private = ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    mount = "mkdir -p disk && mount -t tmpfs -o size=600k none disk"
    if not shutil.which("unshare") or subprocess.run([*private, mount], cwd=tmp_path).returncode:
        pytest.skip("a small disk cannot be mounted here")
    words = "qsd egg-crate --particles 300 --time 300 --replicas 4 --seed 1"
    script = f"{mount} && {sys.executable} -m flemingviot {words} --checkpoint-seconds 1e-9"
    script += " --out disk/run.zarr; code=$?; cp -r disk/run.zarr .; exit $code"
    ran = subprocess.run([*private, script], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert "No space left" in ran.stderr
    assert "decay rate" in ran.stdout
    assert Store(tmp_path / "run.zarr").attributes()["checkpoint"]["rounds"] > 1
    effort = fv.Effort(particles=300, time=300, replicas=4)
    crashes.assert_recovers(tmp_path / "run.zarr", fv.qsd("egg-crate", seed=1, effort=effort))


def test_a_damaged_checkpoint_is_refused(tmp_path):
    RUNS["plain"](out=tmp_path / "run")
    chunk = next((tmp_path / "run" / "resume").glob("checkpoint-*/c/0"))
    chunk.write_bytes(chunk.read_bytes()[:100] + bytes(400) + chunk.read_bytes()[500:])
    with pytest.raises(fv.InputError, match="damaged"):
        fv.resume(tmp_path / "run")


def test_a_checkpoint_of_many_chunks(tmp_path):
    states = [((k,), Held(np.arange(k * 700_001))) for k in range(4)]
    with Journal.create(Store(tmp_path / "run"), False, {}, "input", reader([])) as journal:
        journal.save(7, {"job": 1}, states)
        snapshot, held = journal.load()
        assert (journal.given(), snapshot, journal.number) == ("input", {"job": 1}, 7)
        for (unit, state), (name, found) in zip(states, held, strict=True):
            assert unit == name
            assert np.array_equal(state.state, found.state)


LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@given(
    st.recursive(
        LEAVES,
        lambda inner: (
            st.lists(inner)
            | st.tuples(inner, inner)
            | st.builds(Held, inner, inner)
            | st.dictionaries(st.text() | st.integers(), inner)
        ),
        max_leaves=8,
    )
)
def test_an_archive_gives_back_what_it_was_given(value):
    assert repr(archive.unpack(bytes(archive.pack(value)), reader([Held]))) == repr(value)


def test_an_archive_builds_only_the_classes_that_it_is_told_of():
    packed = bytes(archive.pack(Held(sparse.csr_array(COUNTS))))
    assert np.array_equal(archive.unpack(packed, reader([Held])).state.toarray(), COUNTS)
    with pytest.raises(KeyError):
        archive.unpack(packed, reader([]))


def test_an_archive_refuses_a_matrix_whose_indices_lie_outside_it():
    matrix = sparse.csr_array(COUNTS)
    matrix.indices[0] = 99
    with pytest.raises(ValueError, match="indices"):
        archive.unpack(bytes(archive.pack(matrix)), reader([]))
