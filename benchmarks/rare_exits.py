"""`stratified` on rare exits and hops, with no tuning: python -m benchmarks.rare_exits [SEED]

Each run has both cores and a minute, and is asked for a quarter of the error that it may have.
"""

import sys
import time

import numpy as np

import flemingviot as fv
from benchmarks.harness import header, network, row
from benchmarks.rare_problems import Rare, problems


def report(name: str, problem: Rare, seed: int, reading: dict, **options: object) -> None:
    truth = fv.qsd(problem.solvable, method="exact", **reading)
    options = {"method": "stratified", "seed": seed, **reading, **options}
    fv.qsd(problem.model, effort=fv.Effort(seconds=0.01), **options)  # Compiles.
    start = time.perf_counter()
    result = fv.qsd(problem.model, effort=fv.Effort(rtol=problem.target / 4), **options)
    seconds, error = time.perf_counter() - start, result.decay_rate - truth.decay_rate
    distance = (
        f"{np.abs(result.qsd - truth.qsd).sum() / 2:.4f}" if "qsd" in result.variables else ""
    )
    row(
        name,
        f"{truth.decay_rate:.4e}",
        f"{error / truth.decay_rate:+.2%} ± {result.decay_rate_se / truth.decay_rate:.2%}",
        f"{problem.target / 4:g}",
        distance,
        result.bins,
        f"{seconds:.0f}",
        result.verdict,
    )


def main(seed: int = 1) -> None:
    header("problem", "λ", "error", "`--rtol`", "total variation", "bins", "seconds", "verdict")
    for name, problem in problems().items():
        if "complete" in name:
            report(f"{name}, by `auto`", problem, seed, {}, method="auto")
        else:
            report(name, problem, seed, {})
    if cold := network("cold.mtx"):
        path = cold.pop("model")
        report("cold network", Rare(path, path, 0.1), seed, cold)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
