"""What all kinds of model share: files, results, rare exits, shards and resuming."""

import json

import numpy as np
import pytest
import xarray

import flemingviot as fv
from benchmarks.rare_problems import problems
from tests.support import epidemic_oracles
from tests.support.crashes import EVERY_ROUND, Crash, assert_same, fail_in_round

pytestmark = pytest.mark.slow

WELL = """\
kind = "diffusion"
potential = "x**2 / 2"
killing = "x**2"
noise = 1
[axes]
x = { from = -4, to = 4, cells = 40 }
[observables]
spread = "x**2"
"""
RING = fv.Epidemic(graph=epidemic_oracles.ring_edges(8), infection=1.5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("killing", "kiling", "well.toml: kiling is not a known key. Did you mean killing"),
        ("cells", "cels", "axes.x.cels is not a known key. Did you mean cells"),
        ('"diffusion"', '"difusion"', "Did you mean diffusion"),
        ('kind = "diffusion"', "", "kind is missing"),
        ("noise = 1", "noise = true", "noise is True: give a number"),
        ("noise = 1", "noise = 1\nnoise = 2", "not valid TOML.*line 5"),
        ("= 40 }", "= 40 }\nprogress = 'x'", "progress"),
        ("x**2 / 2", "k * x**2", "potential, at character 1 .*k is not a known name"),
        ("x**2 / 2", "open('made', 'w')", "potential.*open is not a listed function"),
        ("spread =", 'absorbing = "x > 2"\nspread =', "observables.absorbing: .*Move it above"),
        ("spread =", '"a/b" =', "cannot be a name"),
        (
            "[observables]",
            "[histograms]\ny = {from = 0, to = 1}\n[observables]",
            "not an observable",
        ),
    ],
)
def test_a_fault_in_a_file_is_named_with_its_place(old, new, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "well.toml").write_text(WELL.replace(old, new, 1))
    with pytest.raises(fv.InputError, match=message):
        fv.qsd("well.toml")
    assert [path.name for path in tmp_path.iterdir()] == ["well.toml"]


def test_a_file_saved_on_windows_means_the_same(tmp_path):
    (tmp_path / "a.toml").write_text(WELL)
    (tmp_path / "B.TOML").write_text(WELL, encoding="utf-8-sig", newline="\r\n")
    assert fv.qsd(tmp_path / "a.toml").decay_rate == fv.qsd(tmp_path / "B.TOML").decay_rate


def test_pairs_refuse_an_epidemic_at_once_and_name_a_jump_with_no_reverse():
    ring = fv.Epidemic(graph=epidemic_oracles.ring_edges(5000), infection=2)
    with pytest.raises(fv.InputError, match="only 0 and 2 infected, 2 can recover"):
        fv.qsd(ring, method="ins")
    complete = fv.Epidemic(graph=1 - np.eye(4), infection=1)
    paired = fv.qsd(complete, method="ins", seed=1)
    assert abs(paired.decay_rate - fv.qsd(complete).decay_rate) < 4 * paired.decay_rate_se


def test_options_for_matrices_are_not_ignored():
    with pytest.raises(fv.InputError, match="--absorbing is for a matrix"):
        fv.qsd(RING, absorbing=[3])


@pytest.mark.parametrize("method", ["plain", "stratified"])
def test_observables_histograms_marginals_and_samples_follow_the_exact_law(method):
    truth = fv.qsd(RING, method="exact")
    result = fv.qsd(RING, method=method, seed=1, effort=fv.Effort(rtol=0.02, replicas=4))
    assert result.verdict == "converged"
    assert "qsd" not in result.variables
    assert abs(result.decay_rate - truth.decay_rate) < 4 * result.decay_rate_se
    found, mean = result.observables["infected"], truth.observables["infected"]["mean"]
    assert abs(found["mean"] - mean) < 4 * found["se"] < 0.02 * mean
    for name in "infected_histogram", "infection_probability":
        errors = getattr(result, f"{name}_se")
        assert np.all(np.abs(getattr(result, name) - getattr(truth, name)) < 4 * errors)
        assert errors.max() < 0.01
    counts = result.samples.sum(axis=1)
    assert counts.min() >= 1
    assert abs(counts.mean() - mean) < 4 * 2 * counts.std() / np.sqrt(len(counts))  # Relatives.
    nearby = fv.qsd(fv.Epidemic(graph=epidemic_oracles.ring_edges(8), infection=1.55))
    assert abs(found["mean"] - nearby.observables["infected"]["mean"]) > 4 * found["se"]


def test_a_histogram_can_be_given_and_what_it_misses_is_reported(tmp_path):
    (tmp_path / "well.toml").write_text(
        WELL + "[histograms]\nspread = {from = 0, to = 1, bins = 4}"
    )
    result = fv.qsd(tmp_path / "well.toml")
    inside = result.qsd[result.configuration[:, 0] ** 2 < 1].sum()
    assert result.spread_bin.tolist() == [0.125, 0.375, 0.625, 0.875]
    assert result.spread_histogram.sum() == pytest.approx(inside)
    assert f"{1 - inside:.0%} of the law lies outside" in " ".join(result.warnings)


@pytest.mark.parametrize(
    ("name", "time"),
    [("SIS, star of 101", 20), ("`toggle-switch`", 10), ("`double-well`, 5 dimensions", 1)],
)
def test_stratified_finds_its_own_bins_for_a_rare_exit(name, time):
    model, solvable, _ = problems()[name]
    effort = fv.Effort(time=time, replicas=4, particles=64, check=False)
    result, truth = fv.qsd(model, method="stratified", seed=1, effort=effort), fv.qsd(solvable)
    assert truth.decay_rate < 1e-7
    assert abs(result.decay_rate - truth.decay_rate) < 4 * result.decay_rate_se
    assert result.decay_rate_se < 0.15 * truth.decay_rate


def test_an_exit_behind_a_rare_mutation_is_never_passed_over():
    reactions = [
        {"equation": "X -> 2 X", "propensity": "max(0, 2 * X * (1 - X / 100))"},
        {"equation": "X -> 0", "rate": 1},
        {"equation": "X -> X + Y", "rate": 1e-9},
        {"equation": "Y -> 2 Y", "rate": 2},
        {"equation": "Y -> 0", "rate": 1},
    ]
    model = fv.Reactions(
        initial={"X": 50, "Y": 0}, absorbing="X == 0 or Y >= 5", reactions=reactions
    )
    effort = fv.Effort(particles=128, time=60, replicas=4, check=False)
    result = fv.qsd(model, method="stratified", seed=1, effort=effort)
    truth = fv.qsd(model).decay_rate
    assert not result.reasons
    assert abs(result.decay_rate - truth) < 4 * result.decay_rate_se < 0.2 * truth
    hidden = fv.qsd(model, progress="X", seed=1, effort=effort)
    assert hidden.decay_rate < truth / 2
    assert "too rare to have been sampled" in " ".join(hidden.reasons)


def test_a_population_that_grows_for_ever_ends_in_time_and_is_told_so(clock):
    clock.tick = 0.05
    reactions = [{"equation": "X -> 2 X", "rate": 1.3}, {"equation": "X -> 0", "rate": 1}]
    model = fv.Reactions(initial={"X": 5}, absorbing="X == 0", reactions=reactions)
    result = fv.qsd(model, seed=1, effort=fv.Effort(seconds=0.5))
    assert result.verdict == "not converged"
    assert "grows for ever" in " ".join(result.reasons)


def test_a_progress_that_is_undefined_is_refused(tmp_path):
    (tmp_path / "well.toml").write_text(WELL)
    with pytest.raises(fv.InputError, match="progress is infinite or undefined"):
        fv.qsd(tmp_path / "well.toml", progress="log(x)")


@pytest.mark.parametrize(("method", "shards"), [("plain", 1), ("plain", 3), ("stratified", 2)])
def test_a_model_resumes_without_its_files_to_the_same_numbers(
    method, shards, tmp_path, monkeypatch
):
    graph, model, store = tmp_path / "graph.txt", tmp_path / "sis.toml", tmp_path / "run.zarr"
    graph.write_text("a b\nb c\nc a\nc d\n")
    model.write_text('kind = "sis"\ngraph = "graph.txt"\ninfection = 2')
    effort = fv.Effort(particles=300, time=20, replicas=2, shards=shards, check=False)
    options = {"method": method, "seed": 1, "effort": effort}
    unbroken, truth = fv.qsd(model, resources=fv.Resources(1), **options), fv.qsd(model)
    assert abs(unbroken.decay_rate - truth.decay_rate) < 4 * unbroken.decay_rate_se < 0.02
    fail_in_round(monkeypatch, 4)
    with pytest.raises(Crash):
        fv.qsd(model, out=store, resources=EVERY_ROUND, **options)
    graph.unlink()
    model.unlink()
    assert fv.load(store).interrupted
    assert_same(fv.resume(store), unbroken)


def test_one_command_gives_each_nodes_probability_with_a_store_and_a_plot(command, tmp_path):
    options = "--rtol", 0.05, "--seed", 1, "--out", "run.zarr", "--plot", "run.png", "--json"
    ran = command("qsd", "epidemic", *options)
    assert ran.returncode == 0, ran.stderr
    summary, data = (
        json.loads(ran.stdout),
        xarray.open_zarr(tmp_path / "run.zarr", consolidated=False),
    )
    assert data.infection_probability.sizes == {"node": 1000}
    assert float(data.infection_probability.sum()) == pytest.approx(
        summary["observables"]["infected"]["mean"]
    )
    assert float(data.infection_probability_se.min()) > 0
    assert (tmp_path / "run.png").stat().st_size > 10_000


def test_a_notebook_shows_labels_as_text():
    shown = fv.qsd(fv.Epidemic(graph=[("<b>", "$x$")], infection=1))._repr_html_()
    assert "&lt;b&gt;" in shown
    assert "<b>" not in shown
