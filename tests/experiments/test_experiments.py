"""The experiments: their parts against exact answers, and each whole at its tiny size."""

import functools
import json
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import linalg, stats
from typer.testing import CliRunner

import flemingviot as fv
from cluster.streams import generator
from cluster.threads import Threads
from flemingviot.cli import app
from flemingviot.experiments import angles, hops, three_hole
from flemingviot.experiments.catalogue import TOPICS
from flemingviot.experiments.consistency import DRIFTING_WALK
from flemingviot.experiments.fits import fit_power_law
from flemingviot.experiments.generator_fit import fit_generator
from flemingviot.experiments.run import ExperimentRun, class_of
from flemingviot.experiments.solved import TIMES, solve
from flemingviot.experiments.watching import Watched, system_of
from flemingviot.matrices.reading import read_chain

ONE_THREAD = fv.Resources(threads=1)
ANGLES = np.round(angles.simulate_angles(3000, generator(1)) / 3, 1)


@functools.cache
def tiny(name):
    return fv.experiment(name, size="tiny", seed=1, resources=ONE_THREAD)


def rows_of(name, **where):
    return [row for row in tiny(name).table if where.items() <= row.items()]


@pytest.mark.slow
@pytest.mark.parametrize("name", TOPICS)
def test_each_gives_a_table_a_dataset_and_a_figure(name):
    result, figure = tiny(name), Figure()
    assert result.verdict == "converged"
    assert result.to_xarray().sizes["row"] == len(result.table) == len(result.to_pandas()) > 0
    assert all(column in str(result) for column in result.table[0])
    result.draw(figure)
    assert sum(axes.has_data() for axes in figure.axes) >= 3


@pytest.mark.parametrize(
    ("name", "size", "field", "largest"),
    [
        ("consistency", "default", "particles", 10**7),
        ("consistency", "full", "particles", 10**8),
        ("swap-rate", "default", "pairs", 1024),
        ("swap-rate", "full", "pairs", 4096),
    ],
)
def test_the_usual_models_reach_the_stated_sizes(name, size, field, largest):
    study = class_of(name)(class_of(name).prepare(size, generator(1), {}), size)
    assert max(getattr(point, field) for point in study.points()) == largest


def test_full_torsion_makes_seven_million_draws():
    points = class_of("torsion")({}, "full").points()
    assert sum(point.draws for point in points if point.task == "exact") == 7 * 10**6


@given(st.floats(0.01, 100), st.floats(-1, 2), st.integers(0, 1000))
def test_a_fit_without_errors_is_least_squares(constant, exponent, seed):
    sizes = 10.0 ** np.arange(1, 7)
    values = constant / sizes**exponent * np.exp(0.1 * generator(seed).normal(size=6))
    fit, line = fit_power_law(sizes, values), stats.linregress(np.log(sizes), np.log(values))
    assert fit.exponent == pytest.approx(-line.slope, abs=1e-9)
    assert fit.exponent_upper - fit.exponent == pytest.approx(stats.t.ppf(0.975, 4) * line.stderr)


@pytest.mark.parametrize("understated", [1, 5])
def test_a_fits_interval_holds_the_truth_even_if_errors_are_understated(understated):
    sizes, stream, trials = 10.0 ** np.arange(1, 7), generator(1), 300
    held = []
    for _ in range(trials):
        values = sizes**-0.5 * np.exp(0.05 * stream.normal(size=6))
        fit = fit_power_law(sizes, values, 0.05 * values / understated)
        held.append(fit.exponent_lower < 0.5 < fit.exponent_upper)
    assert np.mean(held) > 0.95 - 4 * np.sqrt(0.05 * 0.95 / trials)
    assert fit.exponent_upper - fit.exponent_lower < 0.1


def test_points_that_follow_no_power_law_are_flagged():
    sizes, kinked = 10.0 ** np.arange(3, 7), np.array([0.05, 0.027, 0.023, 0.005])
    assert "no power law" in str(fit_power_law(sizes, kinked, 0.03 * kinked))
    assert not fit_power_law(sizes, sizes**-0.5, 0.03 * sizes**-0.5).refuted


def expected_acceptance(counts, step, temperature):
    """Of one step of Algorithm 9 from its stationary law, in plain NumPy."""
    stream, total, size = generator(2), sum(counts), 50_000
    sums = np.cbrt(stream.uniform((total - 5) ** 3, (total + 5) ** 3, (size, 1)))
    old = sums * stream.dirichlet(np.add(counts, 1), size)

    def centre(k):
        return k - step * (total / k.sum(axis=1, keepdims=True) - counts / k)

    def log_flow(k, to):
        density = np.log(abs(k / k.sum(axis=1, keepdims=True))) @ counts
        return density - ((to - centre(k)) ** 2).sum(axis=1) / (4 * step * temperature)

    new = centre(old) + np.sqrt(2 * step * temperature) * stream.normal(size=old.shape)
    inside = (new > 0).all(axis=1) & (abs(new.sum(axis=1) - total) < 5)
    return np.mean(inside * np.exp(np.minimum(log_flow(new, old) - log_flow(old, new), 0)))


def test_dirichlet_accepts_as_the_algorithm_should():
    for row in rows_of("dirichlet", sampler="Algorithm 9"):
        counts = np.array(row["counts"].split(), float)
        # Acceptance varies by less than its own shortfall, over some 25 independent stretches.
        tolerance = 4 * (1 - row["acceptance"]) / np.sqrt(25)
        assert abs(row["acceptance"] - expected_acceptance(counts, row["step"], 10)) < tolerance
        assert abs(row["acceptance"] - expected_acceptance(counts, row["step"], 1)) > tolerance


def test_dirichlet_pairs_the_draws_of_one_chain():
    result = tiny("dirichlet")
    exact, sampled = result.exact_density[1], result.density[1, 1]
    expected = exact / exact.sum() * result.steps
    independent = np.outer(expected.sum(axis=1), expected.sum(axis=0)) / result.steps
    seen, ample = sampled / sampled.sum() * result.steps, expected > 10
    scores = [((seen - law)[ample] ** 2 / law[ample]).sum() for law in (expected, independent)]
    assert scores[0] < ample.sum() + 4 * np.sqrt(2 * ample.sum()) < scores[1]


def test_three_hole_agrees_with_dense_algebra():
    result, (chain, potential) = tiny("three-hole"), three_hole.three_hole_chain()
    assert np.exp(-potential) @ chain == pytest.approx(np.exp(-potential))
    inner = np.setdiff1d(np.arange(25), result.ends)
    assert result.exact_condition == pytest.approx(
        np.linalg.cond((np.eye(25) - chain)[np.ix_(inner, inner)]), rel=1e-4
    )
    by_length = three_hole.ThreeHoleStudy.prepare("tiny", generator(1), {})
    assert [counts.sum() for counts in by_length.values()] == result.steps.tolist()
    counts = by_length[10**5]
    expected = counts.sum(axis=1, keepdims=True) * chain
    assert (abs(counts - expected) / np.sqrt(expected + 1)).max() < 5

    draws = generator(2).gamma(counts + 1, size=(2000, 25, 25))
    draws = (draws / draws.sum(axis=2, keepdims=True))[:, inner]
    solved = np.linalg.solve(np.eye(23) - draws[:, :, inner], draws[:, :, result.ends[1:]])
    ratios = result.variance[-1].ravel()[inner] / solved[..., 0].var(axis=0)
    error = np.sqrt(2 / 2000 + 2 / result.draws)
    assert abs(ratios - 1).max() < 4.5 * error < abs(result.alg9_share[-1] - 1)


def test_the_fitted_generator_is_the_true_one_and_not_the_jump_counts():
    rates = np.array([[0, 1.0, 0, 0.1], [0.5, 0, 0.7, 0], [0, 0.2, 0, 0.9], [0.3, 0, 0.4, 0]])
    counts = 1e6 * linalg.expm(rates - np.diag(rates.sum(axis=1)))
    fit = fit_generator(counts, 200)
    assert fit.settled
    assert fit.rates == pytest.approx(rates, abs=1e-3)
    assert not fit_generator(counts, 1).settled


def test_torsion_labels_its_stand_in_and_finds_its_two_wells():
    result = tiny("torsion")
    assert "stand-in" in result.data
    assert "stand-in" in str(result)
    ends = np.array(sorted([result.source, result.target]))
    assert abs(ends - [[-80, 80], [80, -80]]).max() < 36
    assert result.committor.flat[angles.boxes_of(np.array(result.target))] == 1


@given(st.integers(-1800, 1800), st.integers(-1800, 1800), st.integers(-3, 3))
def test_boxes_are_periodic(phi, psi, turns):
    place = np.array([phi, psi]) / 4
    box = angles.boxes_of(place)
    assert box == angles.boxes_of(place + 360 * turns)
    assert abs((angles.centre_of(box) - place + 180) % 360 - 180).max() <= 9


@pytest.mark.parametrize(
    "write",
    [
        lambda path: np.savetxt(path, ANGLES),
        lambda path: np.savetxt(path, np.radians(ANGLES), header="phi psi"),
        lambda path: pd.DataFrame({"Psi": ANGLES[:, 1], "Phi (deg)": ANGLES[:, 0]}).to_csv(path),
        lambda path: pd.DataFrame(ANGLES, columns=["a", "b"]).to_csv(
            path, sep=";", decimal=",", index=False
        ),
    ],
)
def test_angles_are_read_as_people_save_them(write, tmp_path):
    write(tmp_path / "angles.txt")
    assert angles.read_angles(tmp_path / "angles.txt")[0] == pytest.approx(ANGLES)


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("@ title Ramachandran", "{1} {2} ALA-2"),
        ("#! FIELDS time phi psi", "{0} {1} {2}"),
        ("#! FIELDS time psi phi", "{0} {2} {1}"),
        ('@ s0 legend "phi"\n@ s1 legend "psi"', "{0} {1} {2}"),
    ],
)
def test_angles_are_found_beside_a_time_or_a_residue(head, line, tmp_path):
    rows = (line.format(frame / 2, *pair) for frame, pair in enumerate(ANGLES))
    (tmp_path / "angles.xvg").write_text("\n".join([head, *rows]))
    assert angles.read_angles(tmp_path / "angles.xvg")[0] == pytest.approx(ANGLES)


def test_torsion_takes_the_users_angles_and_ends():
    options = {"angles": ANGLES, "lag": 2, "target": ANGLES[0], "seed": 1}
    result = fv.experiment("torsion", size="tiny", resources=ONE_THREAD, **options)
    assert "stand-in" not in str(result)
    assert abs(result.target - ANGLES[0]).max() <= 9
    assert result.source != result.target


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("wells", {}, "well-test, consistency"),
        ("dirichlet", {"size": "huge"}, "tiny, default, full"),
        ("dirichlet", {"model": "sis"}, "takes no --model"),
        ("consistency", {"absorbing": "1"}, "describes a --model"),
        ("consistency", {"model": [[-1.0]]}, "no jumps"),
        ("swap-rate", {"model": [[-2, 1, 0], [0, -1, 1], [1, 0, -1]]}, "reversible"),
        ("torsion", {"angles": np.ones((9, 3))}, "3 columns"),
        ("torsion", {"angles": np.ones((9, 2))}, "fewer than 3 boxes"),
        ("torsion", {"angles": np.c_[np.arange(3000), ANGLES[:, 0]]}, "like a time"),
        ("torsion", {"angles": [[1, 2], [np.nan, 3]]}, "row 1, column 1"),
        ("torsion", {"angles": ANGLES, "lag": 3000}, "3000 frames"),
        ("torsion", {"angles": ANGLES, "source": "170,170"}, "does not go to that box"),
        ("torsion", {"angles": ANGLES, "source": "north"}, "two angles in degrees"),
    ],
)
def test_bad_input_is_refused(name, options, message):
    with pytest.raises(fv.InputError, match=message):
        fv.experiment(name, **{"size": "tiny"} | options)


@pytest.mark.parametrize("matrix", [DRIFTING_WALK, [[1, 2, 0], [0.5, -3, 4], [1, 0, 2]]])
def test_the_exact_flow_is_that_of_the_matrix_exponential(matrix):
    solved = solve({"model": matrix}, ("", None), "tiny")
    times = solved.horizon * np.arange(1, TIMES + 1) / TIMES
    laws = np.array([linalg.expm(t * np.array(matrix))[solved.start] for t in times])
    laws /= laws.sum(axis=1, keepdims=True)
    assert solved.flow == pytest.approx(laws @ solved.tests.T, abs=1e-9)
    assert abs(laws[-1] - solved.qsd).sum() / 2 < 0.03


def test_no_test_function_repeats_another_or_is_constant():
    assert len(solve({"model": DRIFTING_WALK}, ("", None), "tiny").tests) == 2
    assert solve({"model": [[-2, 1], [1, -2]]}, ("", None), "tiny").tests.tolist() == [[-1, 1]]


def test_consistency_has_the_exact_bias_of_ten_particles():
    """With two states, the number of particles in the second is a birth-and-death chain."""
    options = {"model": [[-0.5, 0.5], [0.1, -1.6]], "size": "tiny", "seed": 1}
    result, k = fv.experiment("consistency", resources=ONE_THREAD, **options), np.arange(11)
    up, down = 0.5 * (10 - k), k * (0.1 + 1.5 * (10 - k) / 9)
    law = np.cumprod([1, *(up[:-1] / down[1:])])
    law, row = law / law.sum(), result.table[0]
    assert abs(row["bias"] - (law @ (1.5 * k / 10) - result.decay_rate)) < 4 * row["bias_se"]
    assert row["bias"] > 4 * row["bias_se"]


def test_consistency_finds_the_square_root_law_with_and_without_shards():
    fits = tiny("consistency").fits
    for fit in (*fits["stationary"].values(), *fits["noise"].values()):
        error = (fit["exponent_upper"] - fit["exponent"]) / 2
        assert abs(fit["exponent"] - 0.5) < 4 * error
    assert fits["noise"]["1"]["exponent_upper"] < 1
    # Particles that left the exact flow would keep an error of order 1.
    assert all(row["worst"] < 0.15 for row in rows_of("consistency", particles=1000))


def test_consistency_owns_up_to_a_model_that_it_cannot_relax():
    model = fv.examples.three_wells(0.2, 12)
    result = fv.experiment("consistency", size="tiny", model=model, seed=1, resources=ONE_THREAD)
    assert result.verdict == "not converged"
    assert np.isnan(result.stationary).all()
    assert np.isfinite(result.worst).all()


def test_consistency_takes_a_described_model():
    axes = {"x": {"from": 0, "to": 1, "cells": 20, "boundary": "absorbing"}}
    solved = solve({"model": fv.Diffusion(potential="0", noise=2, axes=axes)}, ("", None), "tiny")
    assert solved.settled
    assert solved.decay_rate == pytest.approx(np.pi**2, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "rate"), [("swap", 3.0), ("ins", None)])
def test_the_watched_members_of_pairs_are_the_forward_ones(method, rate):
    solved, pairs = solve({"model": DRIFTING_WALK}, ("", None), "tiny"), 5000
    system = system_of(solved.chain, method, rate)
    watched = Watched(system, [solved.qsd, solved.psi], pairs, generator(1))
    laws = watched.looks(np.eye(4), 30, solved.horizon / 2)
    errors = laws.std(axis=0, ddof=1) / np.sqrt(len(laws))
    assert np.all(abs(laws.mean(axis=0) - solved.qsd) < 4 * errors)
    assert np.any(abs(laws.mean(axis=0) - (solved.qsd + solved.psi) / 2) > 20 * errors)


def test_swap_rate_covers_its_grid():
    result = tiny("swap-rate")
    assert set(result.A) == {"0", "1", "sqrt(N)", "N", "infinite"}
    assert result.error[result.pairs == 16].max() < result.error[result.pairs == 4].max()


def test_hops_are_as_many_as_free_particles_make():
    matrix = fv.examples.three_wells(1.0).toarray()
    matrix[0, 0] += 1  # Nothing is killed.
    count, looks, sites = 4000, 20, np.arange(48)
    wells = np.where((sites + 1) % 16 <= 2, 3, sites // 16)
    step, law, expected = linalg.expm(30 * matrix), np.outer([0, 0, 0, 1], np.ones(48) / 48), 0.0
    for _ in range(looks):
        law = law @ step
        for well in range(3):
            here = law[:, wells == well]
            expected += count * (here[:3].sum() - here[well].sum())
            law[:, wells == well] = np.outer(np.arange(4) == well, here.sum(axis=0))
    found = hops.count_hops(read_chain(matrix), "plain", count, np.full(looks, 30.0), generator(1))
    assert abs(found["hops"] - expected) < 4 * np.sqrt(expected) < expected / 10


def test_well_test_gives_every_method_the_same_cost():
    result = tiny("well-test")
    assert result.method.tolist() == ["plain", "swap", "ins", "stratified"]
    assert result.events == pytest.approx(result.budget, rel=0.1)
    right = (result.weight_error < 0.02) & (result.rate_error < 0.1)  # Of its one run.
    assert result.share_right.tolist() == right.tolist()
    assert result.hops[-1] > 100 * (result.hops[0] + 1)


def test_a_broken_run_shows_and_resumes_to_the_unbroken_one(tmp_path, monkeypatch):
    start, store = Threads.start, tmp_path / "run.zarr"

    def start_or_fail(self, plan, number):
        if number == 1 and threading.current_thread() is threading.main_thread():
            raise MemoryError
        start(self, plan, number)

    with monkeypatch.context() as patch:
        patch.setattr(Threads, "start", start_or_fail)
        resources = fv.Resources(threads=3, checkpoint_seconds=1e-9)
        with pytest.raises(MemoryError):
            fv.experiment("swap-rate", size="tiny", seed=1, resources=resources, out=store)
    partial = fv.load(store)
    assert (partial.verdict, partial.points_done, len(partial.table)) == ("not converged", 4, 4)
    partial.draw(Figure())
    with pytest.raises(fv.InputError, match="fixed size"):
        fv.resume(store, draws=10)
    assert fv.resume(store, resources=fv.Resources(threads=2)).table == tiny("swap-rate").table
    assert str(fv.load(store)) == str(tiny("swap-rate"))


@pytest.mark.parametrize("name", TOPICS)
def test_programs_and_their_orders_can_be_sent_to_workers(name):
    given = class_of(name).prepare("tiny", generator(1), {})
    run = ExperimentRun(given, {"experiment": name, "size": "tiny", "seed": 1})
    assert pickle.loads(pickle.dumps((run.program, run.job.plan())))[1] == run.job.plan()


@pytest.mark.slow
def test_the_command_lists_names_and_writes_three_files_without_replacing_any(command, tmp_path):
    enumeration = CliRunner().invoke(app, ["experiment"]).stdout
    assert [line.split()[0] for line in enumeration.splitlines()] == [*TOPICS]
    (tmp_path / "dirichlet-table.csv").write_text("mine")
    ran = command("experiment", "dirichlet", "--size", "tiny", "--seed", 1, "--json")
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout) == tiny("dirichlet").summary
    assert (tmp_path / "dirichlet-table.csv").read_text() == "mine"
    table = pd.read_csv(tmp_path / "dirichlet-2-table.csv")
    stored = xarray.open_zarr(tmp_path / "dirichlet-2.zarr", consolidated=False)
    assert table.mean_p1.to_numpy() == pytest.approx(stored.mean_p1.values)
    assert (tmp_path / "dirichlet-2-figure.png").read_bytes().startswith(b"\x89PNG")
    refused = command("experiment", "dirichlet", "--size", "tiny", "--out", "dirichlet.zarr")
    assert (refused.returncode, "--overwrite" in refused.stderr) == (2, True)
    assert (tmp_path / "dirichlet-table.csv").read_text() == "mine"
