"""Whole `qsd` commands, start-up included: python -m benchmarks.qsd_commands."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scipy import sparse

from benchmarks.harness import command, header, network, row
from flemingviot import examples


def report(what: str, *arguments: object, repeats: int = 1) -> None:
    """Time a command; with `repeats`, the last time counts, as the first may compile."""
    for _ in range(repeats):
        ran = command("qsd", *arguments, "--seed", 1, "--json", codes=(0, 3))
    found = json.loads(ran.output)
    rate = f"{found['decay_rate']:.5g} ± {found['decay_rate_se'] or 0:.2g}, {found['verdict']}"
    row(what, f"{ran.seconds:.2f}", f"{ran.megabytes:,.0f}", rate)


def answer_to_interrupt(*arguments: object) -> float:
    words = [sys.executable, "-m", "flemingviot", "qsd", *map(str, arguments)]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, preexec_fn=restore) as process:
        time.sleep(4)
        process.send_signal(signal.SIGINT)
        start = time.perf_counter()
    return time.perf_counter() - start


def main(folder: Path) -> None:
    header("command", "seconds", "peak MB", "decay rate")
    helped = [command("--help") for _ in range(2)][1]
    row("`--help`", f"{helped.seconds:.2f}", f"{helped.megabytes:.0f}", "")
    store = "--out", folder / "run.zarr", "--overwrite"
    report(
        "`egg-crate`, `plain`, with a store", "egg-crate", "--method", "plain", *store, repeats=2
    )
    report("`sis`, `exact`", "sis", repeats=2)
    report("`single-well`, `ins`", "single-well", "--method", "ins", repeats=2)

    for side in 300, 1000:
        sparse.save_npz(folder / f"{side}.npz", examples.egg_crate(side), compressed=False)
    report("300 × 300 egg crate, `exact`", folder / "300.npz", "--method", "exact", repeats=2)
    brief = "--particles", 1000, "--time", 1, "--replicas", 1, "--no-check"
    report("1e6 states: read, set up and run a moment", folder / "1000.npz", *brief)
    report("1e8 particles, with the check", "egg-crate", "--particles", "1e8", "--time", 0.3)
    for span in "1e3", "3e4":
        report(
            f"2,000 particles for a time of {span}",
            "egg-crate",
            "--particles",
            2000,
            "--time",
            span,
        )
    endless = "egg-crate", "--particles", "1e6", "--rtol", 1e-9, *store
    row("from Ctrl-C to exit, store written", f"{answer_to_interrupt(*endless):.2f}", "", "")

    if warm := network("warm.mtx"):
        problem = warm["model"], "--absorbing", warm["absorbing"], *store
        report("warm network, `plain`", *problem, "--method", "plain")
        report("warm network, `ins --rtol 0.05`", *problem, "--method", "ins", "--rtol", 0.05)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
