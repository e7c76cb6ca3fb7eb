"""Whole commands on the packaged models, on both cores: python -m benchmarks.model_commands"""

import json
import os
import tempfile
from pathlib import Path

from benchmarks.harness import command, header, row

OU_RATE = 0.477226  # Of the continuum, as are the others.
RUNS = [
    ("narrow-gaussians", "--method=plain --rtol=0.0025", 2.14224),
    ("narrow-gaussians", "--method=ins --rtol=0.02", 2.14224),
    ("wide-gaussians", "--method=plain --rtol=0.0025", 2.67102),
    ("wide-gaussians", "--method=ins --rtol=0.02", 2.67102),
    ("ornstein-uhlenbeck", "--rtol=0.0025", OU_RATE),
    ("epidemic", "", None),
    ("endemic", "", None),
]
KINDS = "ornstein-uhlenbeck", "predator-prey", "epidemic", "ising"


def starts() -> None:
    """With nothing compiled, not even the kernels that all models share; and then again."""
    header("model", "first run, s", "second run, s")
    for name in KINDS:
        with tempfile.TemporaryDirectory() as cache:
            os.environ.update(FLEMINGVIOT_CACHE=cache, NUMBA_CACHE_DIR=cache)
            words = "qsd", name, "--method=plain", "--seconds=0.001"
            row(f"`{name}`", *(f"{command(*words, codes=(3,)).seconds:.1f}" for _ in range(2)))
        del os.environ["FLEMINGVIOT_CACHE"], os.environ["NUMBA_CACHE_DIR"]


def answers() -> None:
    header("command", "seconds", "method", "decay rate", "from the truth", "verdict")
    for name, options, truth in RUNS:
        words = "qsd", name, *options.split(), "--seed=1", "--json"
        command(*words, "--seconds=0.001", codes=(3,))  # Compiles.
        with tempfile.TemporaryDirectory() as folder:
            ran = command(*words, "--plot", Path(folder, "run.png"), codes=(0, 3))
        found = json.loads(ran.output)
        rate, error = found["decay_rate"], found["decay_rate_se"]
        gap = f"{rate / truth - 1:+.2%}" if truth else ""
        cells = f"{ran.seconds:.0f}", found["method"], f"{rate:.5g} ± {error / rate:.2%}", gap
        row(f"`{name} {options}`".replace(" `", "`"), *cells, found["verdict"])


if __name__ == "__main__":
    starts()
    print()
    answers()
