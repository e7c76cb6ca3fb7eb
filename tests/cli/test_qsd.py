"""`flemingviot qsd` and `show` as a user meets them: output, exit codes, store and figure."""

import json
import os
import pty
import select
import signal
import subprocess
import sys

import numpy as np
import pytest
import xarray

import flemingviot as fv

KEYS = {"verdict", "warnings", "seed", "method", "decay_rate", "decay_rate_se", "eigenvalue"}
QUICK = "--method", "ins", "--particles", 500, "--time", 200, "--seed", 1


def test_a_run_goes_from_file_to_store_to_figure(command, tmp_path):
    (tmp_path / "chain.csv").write_text("from,to,rate\n$a^,b,1\nb,$a^,2\nb,[red]gone,3\n")
    ran = command("qsd", "chain.csv", *QUICK, "--json", "--out", "run.zarr")
    assert (ran.returncode, ran.stderr) == (0, "")
    summary = json.loads(ran.stdout)
    assert KEYS | {"events", "observables"} <= set(summary)
    assert abs(summary["decay_rate"] - (3 - np.sqrt(6))) < 4 * summary["decay_rate_se"] < 0.02

    data = xarray.open_zarr(tmp_path / "run.zarr", consolidated=False)
    assert data.attrs["summary"] == summary
    assert data.qsd.sel(state="[red]gone") == data.psi.sel(state="[red]gone") == 0
    assert abs(data.qsd.sel(state="$a^") - np.sqrt(2 / 3)) < 4 * data.qsd_se.sel(state="$a^")
    assert data.attrs["options"]["effort"]["particles"] == 500
    loaded = fv.load(tmp_path / "run.zarr")
    assert np.array_equal(loaded.to_xarray().qsd, data.qsd)

    shown = command("show", "run.zarr", "--plot", "run.png")
    assert (shown.returncode, shown.stdout) == (0, f"{loaded}\n")
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
    law, running = loaded.plot(tmp_path / "run.svg").axes
    assert {tick.get_text() for tick in law.get_xticklabels()} == {"$a^", "b", "[red]gone"}
    assert len(running.lines) == loaded.replicas + 1


def test_auto_solves_a_small_chain_exactly(command):
    summary = json.loads(command("qsd", "sis", "--json", "--plot", "sis.pdf").stdout)
    assert (summary["method"], summary["verdict"]) == ("exact", "converged")
    assert summary["decay_rate"] == pytest.approx(0.0101223853, rel=1e-8)
    assert summary["decay_rate_se"] == 0


@pytest.mark.slow
def test_a_run_that_did_not_converge_exits_3_and_leads_with_that(command):
    ran = command("qsd", "three-wells", "--particles", 100, "--time", 10, "--seed", 1)
    assert ran.returncode == 3
    assert ran.stdout.startswith("not converged\n  - ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["qsd", "nothing"], "The examples are"),
        (["qsd", "nothing.mtx"], "nothing.mtx"),
        (["qsd", "sis", "--method", "quick"], "Choose one of"),
        (["qsd", "sis", "--particles", "1"], "nobody to copy"),
        (["qsd", "sis", "--seed", "-1"], "--seed"),
        (["qsd", "sis", "--plot", "figure.doc"], "picture format"),
        (["qsd", "sis", "--absorbing", "1", "--absorbing", "2"], "more than once"),
        (["show", "."], "not a flemingviot store"),
    ],
)
def test_bad_input_exits_2_with_one_message(command, arguments, message):
    ran = command(*arguments)
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (2, "", 1)
    assert message in ran.stderr


def test_out_replaces_only_a_store_of_ours_and_only_when_told(tmp_path):
    first, second = fv.qsd("sis"), fv.qsd("single-well")
    first.save(tmp_path / "run.zarr")
    with pytest.raises(fv.InputError, match="--overwrite"):
        second.save(tmp_path / "run.zarr")
    assert fv.load(tmp_path / "run.zarr").summary == first.summary
    second.save(tmp_path / "run.zarr", overwrite=True)
    assert fv.load(tmp_path / "run.zarr").summary == second.summary

    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "thesis.txt").write_text("mine")
    with pytest.raises(fv.InputError, match="never replaced"):
        first.save(tmp_path / "notes", overwrite=True)
    assert (tmp_path / "notes" / "thesis.txt").read_text() == "mine"


def test_a_store_that_lost_a_chunk_is_not_read_as_zeros(tmp_path):
    fv.qsd("sis").save(tmp_path / "run.zarr")
    (tmp_path / "run.zarr" / "qsd" / "c" / "0").unlink()
    with pytest.raises(fv.InputError, match="damaged"):
        fv.load(tmp_path / "run.zarr")


@pytest.mark.slow
def test_on_a_terminal_a_bar_shows_and_ctrl_c_keeps_what_there_is(tmp_path):
    screen, terminal = pty.openpty()
    words = "qsd egg-crate --method plain --rtol 1e-9 --seconds 250 --json --out run.zarr"
    with subprocess.Popen(
        [sys.executable, "-m", "flemingviot", *words.split()],
        cwd=tmp_path,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "120"},
        stdout=subprocess.PIPE,
        stderr=terminal,
    ) as process:
        shown = b""
        while "±".encode() not in shown and select.select([screen], [], [], 120)[0]:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        summary = json.loads(process.communicate(timeout=60)[0])
    assert b"particles" in shown
    assert (process.returncode, summary["interrupted"]) == (130, True)
    assert fv.load(tmp_path / "run.zarr").decay_rate == summary["decay_rate"] > 0


def test_importing_and_help_load_nothing_heavy():
    script = (
        "import sys, flemingviot, flemingviot.cli\n"
        "flemingviot.cli.app(['qsd', '--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'numba', 'matplotlib', 'ray'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


@pytest.mark.slow
def test_the_kinetic_network(command, shared_data, tmp_path):
    network = shared_data / "network"
    absorbing = "--absorbing", f"@{network / 'b.txt'}", "--json", "--seed", 1
    warm = command("qsd", network / "warm.mtx", *absorbing, "--method", "plain")
    summary = json.loads(warm.stdout)
    assert warm.returncode == 0
    assert abs(summary["decay_rate"] - 2.2779943719e-4) < 4 * summary["decay_rate_se"] < 1e-5
    cold = command("qsd", network / "cold.mtx", *absorbing)
    assert json.loads(cold.stdout)["decay_rate"] == pytest.approx(
        4.3251276472e-12, rel=1e-10, abs=0
    )
    stuck = command("qsd", network / "cold.mtx", *absorbing, "--method", "plain", "--seconds", 3)
    assert stuck.returncode == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.333,0.333,0.333\n0.167,0.667,0.167\n0,0,1", "few digits"),
        ("-0.333,0.167,0.167\n0.167,-0.334,0.167\n0,0,0", "few digits"),
        ("90,10,0\n20.5,69.5,10\n0,0,100", "percentages"),
        ("from,to,probability\nwell,ill,.1\nill,well,.2\nill,dead,.1", "staying or killing"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(text, message, tmp_path):
    (tmp_path / "chain.csv").write_text(text)
    with pytest.raises(fv.InputError, match=message):
        fv.qsd(tmp_path / "chain.csv")


def test_a_state_that_a_list_of_probabilities_never_leaves_absorbs(tmp_path):
    lines = "from,to,probability", "well,well,.9", "well,ill,.1", "ill,well,.2", "ill,ill,.7"
    (tmp_path / "chain.csv").write_text("\n".join([*lines, "ill,dead,.1"]))
    law = fv.qsd(tmp_path / "chain.csv").to_xarray().qsd
    assert law.sel(state="dead") == 0
    assert float(law.sel(state="well")) == pytest.approx(np.sqrt(3) - 1)
