"""The user's own stepper: its answers, its faults, its stores and its worker processes."""

import json
import os
import pickle
import threading
import time

import numpy as np
import pytest

import flemingviot as fv
from cluster import processes
from cluster.streams import generator
from flemingviot.models.simulator import trial
from tests.support.continuous_cases import double_well
from tests.support.exit_cases import line_rate
from tests.support.toy_model import Autoregression

ALONE = fv.Resources(threads=1)
SHORT = {"method": "plain", "seed": 1, "effort": fv.Effort(particles=512, time=400, replicas=2)}


def relax(x, rng, memory=0.8):
    return memory * x + np.sqrt(1 - memory**2) * rng.standard_normal(x.shape)


def exits(left, right):
    return {"left": lambda x: x[:, 0] < left, "right": lambda x: x[:, 0] > right}


def simulator(**changes):
    keys = {"initial": np.zeros(2), "step": relax, "dt": 0.5, "absorbing": exits(-2, 2.5)}
    return fv.Simulator(**keys | changes)


def test_plain_particles_find_the_rate_of_the_steps_and_not_of_a_continuum():
    rate, mean, _ = Autoregression(left=-1, right=2.5).truth()
    effort, model = fv.Effort(particles=2048, time=150), simulator(absorbing=exits(-1, 2.5))
    result = fv.qsd(model, seed=1, effort=effort, resources=ALONE)
    assert (result.verdict, result.method) == ("converged", "plain")
    in_continuous_time = -np.log1p(-rate * 0.5) / 0.5
    assert abs(result.decay_rate - rate) < 4 * result.decay_rate_se < in_continuous_time - rate
    assert abs(result.observables["x0"]["mean"] - mean) < 4 * result.observables["x0"]["se"] < 0.02


@pytest.mark.slow
def test_a_rare_exit_needs_no_tuning_and_every_step_is_counted():
    known, calls = double_well(), []

    def step(x, rng, dt, kT):
        calls.append(len(x))
        return known.model.step(x, rng, dt, kT)

    model = known.model.model_copy(update={"step": step})
    result = fv.qsd(model, seed=1, effort=fv.Effort(0.05), resources=ALONE)
    assert (result.verdict, result.method) == ("converged", "stratified")
    assert abs(result.decay_rate - known.rate) < 4 * result.decay_rate_se < 0.22 * known.rate
    assert result.events == pytest.approx(sum(calls), rel=1e-3)


@pytest.mark.slow
def test_killing_too_weak_to_be_seen_is_weighed_in_bins():
    model = simulator(absorbing=None, killing=lambda x: 1e-9 * x[:, 0] ** 2)
    result = fv.qsd(model, seed=1, effort=fv.Effort(0.02, replicas=2), resources=ALONE)
    assert (result.verdict, result.method) == ("converged", "stratified")
    assert abs(result.decay_rate - 1e-9) < 4 * result.decay_rate_se < 1e-10


@pytest.mark.parametrize(
    ("initial", "read", "write"),
    [
        (np.int8(3), lambda x: x, lambda n: n),
        (
            np.array([["d"]]),
            lambda x: x.view("u4")[:, 0, 0] - 97,
            lambda n: (n + 97).astype("u4").view("U1")[:, None, None],
        ),
        (np.array(3j), lambda x: x.imag, lambda n: 1j * n),
        (np.array((3, [0.5, 1]), [("n", "i2"), ("rest", "f4", 2)]), lambda x: x["n"], None),
    ],
    ids=["a bare integer", "text", "complex", "a record"],
)
def test_states_may_have_any_shape_and_dtype(initial, read, write, tmp_path):
    def step(x, rng):
        moved = read(x) + rng.choice([-1, 1], len(x))
        if write:
            return write(moved)
        x["n"] = moved
        return x

    model = fv.Simulator(initial=initial, step=step, absorbing=lambda x: read(x) % 7 == 0)
    result = fv.qsd(model, **SHORT, resources=ALONE, out=tmp_path / "run")
    truth = line_rate(np.full(6, 0.5), np.full(6, 0.5))
    assert abs(result.decay_rate - truth) < 4 * result.decay_rate_se < 0.04 * truth
    longer = fv.resume(tmp_path / "run", time=420, model=model, resources=ALONE)
    assert longer.events > result.events


def scribble(x):
    x[:] = 1
    return x[:, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"step": lambda x, rng: x[:, 5]}, r"step raises IndexError at line \d+ of .*test_simul"),
        ({"step": lambda x, rng: None}, r"step returns None for states of shape \(37, 2\)"),
        ({"step": lambda x, rng: relax(x, rng)[:, 0]}, r"step returns float64 of shape \(37,\)"),
        ({"step": lambda x, rng: np.where(x > 2, np.nan, relax(x, rng))}, "step returns NaN"),
        ({"step": lambda x, rng: x / 2}, "step gives all copies of a state the same path"),
        ({"step": lambda x, rng: x + rng.normal()}, "step gives all copies"),
        ({"step": lambda x, rng: relax(x, generator(0))}, "step draws the same noise"),
        ({"step": lambda x: x}, r"step takes \(x\): too many .* a function of \(states, rng\)"),
        ({"step": lambda x, rng, kT: x}, "step takes .*missing a required argument: 'kT'"),
        ({"initial": [0, 0]}, "step returns float64, which the int64 of initial cannot hold"),
        ({"initial": [3.0, 0]}, "initial is absorbing"),
        ({"initial": [np.nan, 0]}, "initial is not finite"),
        ({"initial": [{}]}, "cannot hold Python objects"),
        ({"absorbing": lambda x: x > 2}, r"absorbing returns bool of shape \(37, 2\) for 37"),
        ({"absorbing": {"far": lambda x: x[0] > 2}}, "absorbing.far returns bool of shape"),
        ({"absorbing": lambda x: x[:, 0] - 5}, "absorbing is -5 at .* Return True or False"),
        ({"killing": 0.1}, "killing is of type float"),
        ({"absorbing": "x > 2"}, "absorbing is of type str"),
        ({"killing": lambda x: x[:, 1]}, "killing is -.* at the state .* a rate from 0 up"),
        ({"observables": {"one": scribble}}, "observables.one changes the states"),
        (
            {"observables": {"all": lambda x: x.sum()}},
            r"observables.all returns float64 of shape \(\)",
        ),
        ({"parameters": {"memry": 0.5, "memory": 0.5}}, "parameters.memry is taken by no function"),
        ({"dt": 0}, "dt is 0"),
    ],
)
def test_a_fault_names_the_function(changes, message):
    with pytest.raises(fv.InputError, match=message):
        fv.qsd(simulator(**changes), **SHORT, resources=ALONE)


def test_noise_that_is_rare_still_parts_copies_and_noise_from_elsewhere_is_noted():
    assert simulator(step=lambda x, rng: x + (rng.random(x.shape) < 1e-5)).build().notes == ()
    other = generator(1)
    model = simulator(step=lambda x, rng: relax(x, other)).build()
    assert "no seed can repeat" in model.notes[0]
    with pytest.raises(pickle.PicklingError, match="its copies might draw alike"):
        pickle.dumps(model)


def test_a_run_that_fails_midway_resumes_with_the_mended_step(tmp_path):
    whole, calls = fv.qsd(simulator(), **SHORT, resources=ALONE), []

    def fragile(x, rng):
        calls.append(1 / (len(calls) < 2000))
        return relax(x, rng)

    often, store = fv.Resources(threads=1, checkpoint_seconds=1e-9), tmp_path / "run"
    with pytest.raises(fv.InputError, match="step raises ZeroDivisionError"):
        fv.qsd(simulator(step=fragile), **SHORT, resources=often, out=store)
    assert 0 < fv.load(store).events < whole.events
    with pytest.raises(fv.InputError, match="a store holds no code"):
        fv.resume(store)
    others = [
        {"step": lambda x, rng: relax(x, rng, 0.7)},
        {"dt": 1},
        {"parameters": {"memory": 0.7}},
    ]
    for changes in [*others, {"absorbing": exits(-2, 2.6)}]:
        with pytest.raises(fv.InputError, match="not the one that this run was started with"):
            fv.resume(store, model=simulator(**changes))
    resumed = fv.resume(store, model=simulator(), resources=ALONE)
    assert (resumed.decay_rate, resumed.events) == (whole.decay_rate, whole.events)


def test_a_slow_step_gets_small_batches_that_the_clocks_noise_does_not_change(
    monkeypatch, tmp_path
):
    monkeypatch.setenv("FLEMINGVIOT_CACHE", str(tmp_path))

    def batch(seconds):
        monkeypatch.setattr(trial, "_seconds_for_each", lambda *_: seconds)
        return simulator().build().batch

    # The first two lie on either side of a class's border.
    assert [batch(2e-4), batch(2.1e-4), batch(1e-2), batch(5e-8)] == [1171, 1171, 18, 2048]


@pytest.mark.slow
@pytest.mark.parametrize("travels", [True, False])
def test_processes_give_the_same_numbers_and_one_thread_stands_in(
    travels, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(processes, "_PATIENCE_SECONDS", 0)
    held, here = travels or threading.Lock(), os.getpid()

    def step(x, rng):
        if held and os.getpid() != here:
            (tmp_path / "elsewhere").touch()
        return relax(x, rng)

    start = processes.Processes.start

    def start_when_ready(workers, *arguments):
        while workers._readiness and not workers._readiness.done():
            time.sleep(0.01)
        start(workers, *arguments)

    monkeypatch.setattr(processes.Processes, "start", start_when_ready)
    options = SHORT | {"effort": fv.Effort(particles=256, time=100, replicas=2, shards=2)}
    alone, spread = (
        fv.qsd(simulator(step=step), **options, resources=fv.Resources(n)) for n in (1, 2)
    )
    assert (spread.decay_rate, spread.events) == (alone.decay_rate, alone.events)
    assert (tmp_path / "elsewhere").exists() == travels
    assert ("Only one core is used" in caplog.text) != travels


@pytest.mark.slow
def test_the_command_line_loads_a_file_that_has_a_neighbour(command, tmp_path):
    (tmp_path / "rule.py").write_text("def step(x, rng): return x + rng.choice([-1, 1], x.shape)")
    (tmp_path / "walk.py").write_text(
        "import flemingviot as fv, rule\n"
        "model = fv.Simulator(initial=3, step=rule.step, absorbing=lambda x: x % 7 == 0)"
    )
    ran = command("qsd", "walk.py:model", "--seed=1", "--json", "--out=run", "--plot=law.png")
    found = json.loads(ran.stdout)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert abs(found["decay_rate"] - (1 - np.cos(np.pi / 7))) < 4 * found["decay_rate_se"]


def test_a_step_may_return_its_own_scratch_space():
    scratch = np.empty((4096, 2))

    def swap(x, rng):
        later = scratch[: len(x)]
        later[:, 0] = x[:, 1]
        later[:, 1] = x[:, 0] + 1e-9 * rng.random(len(x))
        return later

    steps = simulator(step=swap).build().propagator()
    made = steps.advance(np.array([[0.0, 1.0]]), 2.0, generator(1))
    assert made.ends[0] == pytest.approx([0, 1], abs=1e-8)
