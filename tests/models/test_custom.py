"""`fv.Custom`: its answers, its messages, its cache, and what stores and workers get of it."""

import enum
import pickle
import re
import runpy
import types
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import cloudpickle
from typer.testing import CliRunner

import flemingviot as fv
from cluster.archive import pack, unpack
from cluster.store import Store
from flemingviot.cli import app
from flemingviot.models.custom import functions
from flemingviot.models.custom.functions import Copier
from flemingviot.models.custom.loading import from_file
from flemingviot.models.jumps import FEATURES, HAZARD
from flemingviot.models.kinds import restored
from flemingviot.runs.migrations import reader
from tests.support import ROOT
from tests.support.crashes import EVERY_ROUND, Crash, assert_same, fail_in_round
from tests.support.own_model import populations, truth

pytestmark = pytest.mark.slow

ONE_THREAD = fv.Resources(threads=1)
CASE = {"birth": 0.3, "floor": 0, "hunting": 0.05, "cap": 8, "kinds": 4}
SHORT = fv.Effort(particles=16, time=20, replicas=2, check=False)


def plain(model, effort=SHORT, **options):
    return fv.qsd(model, method="plain", seed=1, effort=effort, resources=ONE_THREAD, **options)


@pytest.mark.parametrize("case", [{"kinds": 1, "birth": 0.3}, CASE | {"kinds": 2}])
def test_exact_lists_or_truncates_the_states(case):
    result, (decay, means) = fv.qsd(populations(**case), method="exact"), truth(**case)
    assert result.summary["decay_rate"] == pytest.approx(decay, rel=1e-7)
    assert result.to_xarray()["mean"].values == pytest.approx(means, rel=1e-6)


@pytest.mark.parametrize("way", ["every rate", "bound", "bound, counting absorptions"])
def test_particles_find_the_answer(way, monkeypatch):
    description = populations(rate_bound=None if way == "every rate" else 8.0, **CASE)
    if "counting" in way:  # As without near_absorbing, but with nothing more to compile.
        kind, usual = type(description.build()), type(description.build()).process
        monkeypatch.setattr(kind, "process", lambda model: usual(model)._replace(always_near=True))
    result = plain(description, fv.Effort(particles=512, time=24, replicas=4, check=False))
    found, arrays = result.summary, result.to_xarray()
    (decay, means), wrong = truth(**CASE), truth(**CASE | {"floor": -1})[0]
    assert found["decay_rate_se"] < 0.015 * decay
    assert abs(found["decay_rate"] - decay) < 4 * found["decay_rate_se"]
    assert abs(found["decay_rate"] - wrong) > 8 * found["decay_rate_se"]
    assert (abs(arrays["mean"].values - means) < 4 * arrays["mean_se"].values).all()


@given(st.integers(1, 40), st.integers(0, 40), st.sampled_from([None, 50.0]))
def test_channels_and_hazard_are_those_of_the_functions(first, second, bound):
    model = populations(floor=0, rate_bound=bound).build()
    vars(model)["_is_tried"] = True
    rates = model.rates(np.array([[first, second]]), True)[0]
    assert rates[HAZARD] == pytest.approx(0.25 * (first + second) + (first == 1))
    assert list(rates[FEATURES]) == [
        *np.concatenate([*model.observables(np.array([[first, second]])).values()])
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"odd_at": 2, "odd_rate": -1.0}, r"^rate is -1 for move [25] at the state \[.*2.*\]"),
        ({"odd_at": 300, "odd_rate": np.nan, "arrival": 400.0}, r"^rate is nan for move .*300"),
        ({"hunting": -1.0}, r"^killing is -\d+ at the state"),
        ({"rate_bound": 4.0}, r"^rate is \d+ for move . at .*, above rate_bound"),
        (
            {"reach": 1},
            r"^jump fails for move [345] .* Line \d+ of .*own_model.py raises IndexError",
        ),
        ({"floor": 0, "slack": 0}, r"^near_absorbing was false one move before the state \[0, "),
        ({"floor": 3}, "^initial is absorbing"),
        ({"cap": 0, "hunting": 0.0}, r"^nothing can happen at the state \[0, 0\]"),
        ({"arrival": 0.0, "hunting": 0.0, "start": 0}, "^nothing can happen"),
        ({"arival": 1.0}, "^parameters.arival is taken by no function. Did you mean arrival"),
        ({"birth": "high"}, "^parameters.birth is 'high'. Give a number"),
        ({"start": 0.5}, "^initial is .*whole numbers"),
    ],
)
def test_a_fault_is_named(changes, message):
    with pytest.raises(fv.InputError, match=message):
        plain(populations(**changes))


def tiny(**changes):
    def step(state, move):
        state[0] += 1

    return fv.Custom(**{"initial": 0, "moves": 1, "rate": lambda s, m: 1.0, "jump": step} | changes)


TABLE = [1.0, 2.0]


def meddling(state, move):
    state[0] += 1
    return 1.0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"absorbing": lambda s: s.nothing},
            r"^absorbing does not compile at line \d+ of .*nothing",
        ),
        ({"absorbing": lambda s: s}, r"^absorbing returns array.* Return True or False"),
        ({"rate": lambda s, m: TABLE[m]}, "^rate uses TABLE, which is of type list"),
        ({"rate": lambda s, m: np.random.random()}, "^rate uses np, which draws random"),  # noqa: NPY002
        (
            {"rate": lambda s: 1.0},
            r"^rate takes \(s\)\. Define it as a function of \(state, move\)",
        ),
        ({"rate": lambda s, m, beta: beta}, "^rate takes beta, which is not in parameters"),
        ({"rate": meddling}, "^rate changes the state"),
        ({"rate": 1.0}, "^rate is 1.0"),
        ({"kiling": meddling}, "Did you mean killing"),
    ],
)
def test_a_function_that_cannot_serve_is_named(changes, message):
    with pytest.raises(fv.InputError, match=message):
        plain(tiny(**changes))


CELL = """
class Kind(enum.IntEnum):
    UP = 1
WEIGHTS = np.array([1.0, 2.0])
PAIR = (3, np.arange(4))
tools = types.ModuleType("tools")
tools.shift = lambda x: x + 0.5

@numba.njit
def inner(x, scale=7):
    return np.sin(x) * scale

def outer(depth):
    return outer(depth - 1) if depth else inner(WEIGHTS[0]) + PAIR[1][0] + Kind.UP.value

def closed(offset):
    return lambda state: tools.shift(outer(2)) + offset + sum([PAIR[0] * k for k in range(2)])

function = closed(11)
"""


def typed(cell):
    """As in a notebook, where a function has no file."""
    names = {"np": np, "numba": numba, "enum": enum, "types": types, "__name__": "__main__"}
    exec(cell, names)
    copier = Copier()
    return copier.copy(names["function"], "function"), copier.digest, names


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[("UP = 1", "UP = 2"), ("2.0]", "2.5]"), ("(3,", "(4,"), ("(3,", "(3.0,")],
        *[("arange(4)", "arange(5)"), ("0.5", "0.6"), ("=7", "=8"), ("sin", "cos")],
        *[("* scale", "+ scale"), ("(11)", "(12)"), ("range(2)", "range(3)")],
    ],
)
def test_any_edit_changes_the_digest(old, new):
    assert typed(CELL.replace(old, new))[1] != typed(CELL)[1]


def test_a_copy_ignores_layout_and_later_changes_and_can_be_pickled():
    function, digest, names = typed(CELL)
    assert typed(f"# moved down\nunused = [1]\n{CELL}")[1] == digest
    names["WEIGHTS"][0] = 99
    sent = pickle.loads(cloudpickle.dumps(function))
    assert sent(None) == function(None) == pytest.approx(7 * np.sin(1) + 15.5)


def test_other_parameters_share_the_code_but_not_the_digest():
    first, second = populations().build(), populations(arrival=4.0).build()
    assert type(first.process()) is type(second.process())
    assert first.description["digest"] != second.description["digest"]


def test_a_space_reaches_a_worker():
    model, rows = populations().build(), np.array([[2, 5]], np.int32)
    assert (pickle.loads(cloudpickle.dumps(model)).rates(rows) == model.rates(rows)).all()


@pytest.fixture
def model_file(tmp_path):
    path = tmp_path / "mine.py"
    text = (ROOT / "tests/support/own_model.py").read_text(encoding="utf-8")
    path.write_text(f"{text}\nopen({str(tmp_path / 'ran')!r}, 'w').close()\n", encoding="utf-8")
    return path


def test_a_stored_model_has_its_code_only_from_the_file_that_the_user_names(model_file):
    named, mark = f"{model_file}:populations", model_file.with_name("ran")
    description = unpack(pack(from_file(named).build().description), reader([]))
    mark.unlink()
    model, rows = restored(description), np.array([[2, 5]], np.int32)
    assert list(model.observables(rows[:0])) == ["total"]
    with pytest.raises(fv.InputError, match=re.escape(f"--model {named}")):
        model.observables(rows)
    assert not mark.exists()

    moved = model_file.rename(model_file.with_name("moved.py"))
    assert restored(description, f"{moved}:populations").observables(rows)["total"] == [7]
    moved.write_text(moved.read_text(encoding="utf-8").replace("3.0", "4.0"))
    with pytest.raises(fv.InputError, match="not the one"):
        restored(description, f"{moved}:populations")


@pytest.mark.parametrize(
    "run",
    [
        lambda *model, **more: fv.qsd(*model, method="plain", effort=SHORT, seed=1, **more),
        lambda *model, **more: fv.gibbs(*model, sampling=fv.Sampling(draws=4000), seed=1, **more),
    ],
    ids=["qsd", "gibbs"],
)
def test_show_and_resume_run_no_file_that_the_user_has_not_named(run, model_file, monkeypatch):
    with model_file.open("a", encoding="utf-8") as file:
        file.write("small = populations(cap=8)\n")
    named, (mark, store) = f"{model_file}:small", map(model_file.with_name, ["ran", "run.zarr"])
    unbroken = run(named, out=store)
    fail_in_round(monkeypatch, Store(store).attributes()["checkpoint"]["rounds"] - 1)
    with pytest.raises(Crash):
        run(named, out=store, overwrite=True, resources=EVERY_ROUND)
    mark.unlink()
    shown = fv.load(store)
    assert shown.interrupted
    with pytest.raises(fv.InputError, match="only if you name it"):
        fv.resume(store)
    assert not mark.exists()

    # As version 0.2 left it, with no result beside the checkpoint.
    Store(store).commit(Store(store).attributes() | {"result": None})
    with pytest.raises(fv.InputError, match="only if you name it"):
        fv.load(store)
    assert not mark.exists()
    assert_same(fv.load(store, model=named), shown)
    ran = CliRunner().invoke(app, ["resume", str(store), "--model", named], catch_exceptions=False)
    assert ran.stdout == f"{unbroken}\n"
    assert_same(fv.load(store), unbroken)


def test_under_another_python_a_run_resumes_only_on_the_users_word(tmp_path, monkeypatch):
    store = tmp_path / "run.zarr"
    with monkeypatch.context() as other_python:
        other_python.setattr(functions, "_meaning", lambda code: ("other bytecode", code.co_code))
        first = plain(populations(), out=store)
    with pytest.raises(fv.InputError, match="add --unchanged"):
        fv.resume(store, time=40, model=populations())
    with pytest.raises(fv.InputError, match="not the one"):
        fv.resume(store, time=40, model=fv.examples.named("ising"), unchanged=True)
    assert fv.resume(store, time=40, model=populations(), unchanged=True).events > first.events


def test_a_packaged_model_needs_no_naming_wherever_it_was_installed(monkeypatch):
    description = fv.examples.named("ising").build().description
    description["origin"]["file"] = "/elsewhere/flemingviot/examples/ising.py"
    ran, run_path = [], runpy.run_path
    monkeypatch.setattr(runpy, "run_path", lambda *a, **k: ran.append(a[0]) or run_path(*a, **k))
    assert restored(description).code.roles
    with pytest.raises(fv.InputError, match="--model /elsewhere"):
        restored(description | {"digest": "of another model called ising"}).load_code()
    assert {Path(file).parent for file in ran} == {Path(fv.examples.__file__).resolve().parent}


def test_an_object_is_given_again_to_resume(tmp_path):
    store = tmp_path / "run.zarr"
    first = plain(populations(), out=store)
    with pytest.raises(fv.InputError, match=r"fv\.resume\(store, model="):
        fv.resume(store, time=40)
    with pytest.raises(fv.InputError, match="not the one"):
        fv.resume(store, time=40, model=populations(arrival=4.0))
    longer = fv.resume(store, time=40, model=populations(), resources=ONE_THREAD)
    assert longer.summary["events"] > 1.5 * first.summary["events"]


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("x = 1\ny = (\n", ":x", r"f\.py, line 2: .*never closed"),
        ("def make():\n    return 1 / 0\n", ":make", r"f\.py, line 2: ZeroDivisionError"),
        ("import flemingviot as fv\n\nm = fv.Custom(moves=1)", ":m", "line 3: initial is missing"),
        ("raise SystemExit(0)", ":m", "line 1: it exits"),
        ("matrix = [[-1]]", ":matrx", "nothing called matrx. Did you mean matrix"),
        ("matrix = [[-1]]", "", r"needs a name, as in .*f\.py:name"),
        ("def make(size): pass", ":make", "make takes arguments"),
        ("m = 3", ":m", "m is of type int"),
    ],
)
def test_a_fault_in_a_file_is_placed(text, name, message, tmp_path):
    (tmp_path / "f.py").write_text(text)
    with pytest.raises(fv.InputError, match=message):
        from_file(f"{tmp_path / 'f.py'}{name}")


def test_a_file_may_give_a_matrix_import_its_neighbour_and_print(tmp_path, capsys):
    (tmp_path / "own_neighbour.py").write_text("ROWS = [[-1, 1], [2, -5]]")
    (tmp_path / "f.py").write_text("from own_neighbour import ROWS\nprint(1)\nmake = lambda: ROWS")
    result = fv.qsd(f"{tmp_path / 'f.py'}:make")
    assert result.summary["decay_rate"] == pytest.approx(3 - 6**0.5)
    assert capsys.readouterr().out == ""


def test_the_manual_builds_the_packaged_model():
    page = (ROOT / "docs/own-models.md").read_text(encoding="utf-8")
    block = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0]
    assert block in (ROOT / "examples/ising.py").read_text(encoding="utf-8")
    assert fv.examples.named("ising").build().channels == 64
