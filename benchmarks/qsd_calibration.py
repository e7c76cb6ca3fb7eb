"""Do the error bars hold the truth? python -m benchmarks.qsd_calibration [SEEDS] [FIRST]

Each run has one core and a few seconds. The truth comes from `exact`. The second group is beyond
its method's reach, or is given too few particles: there a run should refuse to converge.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import sparse

import flemingviot as fv
from benchmarks.harness import header, row
from benchmarks.rare_problems import problems
from flemingviot import examples


def random_chain(size: int) -> np.ndarray:
    """Not reversible, with rates over two decades and killing on a tenth of the states."""
    stream = np.random.default_rng(size)
    rates = 10 ** stream.uniform(-2, 0, (size, size)) * (stream.random((size, size)) < 3 / size)
    rates += 0.05 * np.roll(np.eye(size), 1, axis=1)
    np.fill_diagonal(rates, 0)
    return rates - np.diag(rates.sum(axis=1) + 0.5 * (stream.random(size) < 0.1))


def queue(size: int, arrival: float) -> np.ndarray:
    """A queue that drifts to its exit: the bias falls far more slowly than 1/N."""
    rates = np.eye(size + 1, k=-1) + arrival * np.eye(size + 1, k=1)
    rates[0] = 0
    return rates - np.diag(rates.sum(axis=1))


TWO_STATES = np.array([[-1.0, 1.0], [2.0, -5.0]])
STIFF = sparse.diags_array(1e4 ** (np.arange(21) % 3 == 1)) @ examples.single_well(2, 21)
RARE = problems()
CASES = {
    "two states, `plain`": (TWO_STATES, "plain", {}),
    "two states, `swap`": (TWO_STATES, "swap", {}),
    "3 × 3 general matrix, `plain`": (np.array([[1, 2, 0], [0.5, -3, 4], [1, 0, 2]]), "plain", {}),
    "`egg_crate(16)`, `plain`": (examples.egg_crate(16), "plain", {}),
    "`egg_crate(16)`, `ins`": (examples.egg_crate(16), "ins", {}),
    "`sis(50, 1.5)`, `plain`": (examples.sis(), "plain", {}),
    "`sis(50, 0.7)`, `plain`": (examples.sis(50, 0.7), "plain", {}),
    "`sis(100, 2)`, `ins`": (examples.sis(100, 2), "ins", {"rtol": 0.05}),
    "`single_well(10)`, `plain`": (examples.single_well(10), "plain", {"rtol": 0.1}),
    "`single_well(10)`, `ins`": (examples.single_well(10), "ins", {}),
    "`single_well(10)`, `swap`": (examples.single_well(10), "swap", {"rtol": 0.03}),
    "`single_well(20)`, `ins`": (examples.single_well(20), "ins", {"rtol": 0.03}),
    "`three_wells(0.5)`, `plain`": (examples.three_wells(), "plain", {}),
    "`three_wells(0.5)`, `ins`": (examples.three_wells(), "ins", {"rtol": 0.05}),
    "random chain of 200 states, `plain`": (random_chain(200), "plain", {}),
    "stiff well, `plain`": (STIFF, "plain", {}),
    "queue of 12 drifting to its exit, `plain`": (queue(12, 0.5), "plain", {}),
    "queue of 40 drifting to its exit, `plain`": (queue(40, 0.5), "plain", {}),
    **{
        f"{name}, `stratified`": (problem.model, "stratified", {"rtol": 0.05, "seconds": 20})
        for name, problem in RARE.items()
    },
    "`sis(50, 0.7)`, `stratified`": (examples.sis(50, 0.7), "stratified", {}),
    "random chain of 200 states, `stratified`": (random_chain(200), "stratified", {}),
    "`logistic`, `plain`": ("logistic", "plain", {"rtol": 0.03}),
    "`cosine-wells`, `plain`": ("cosine-wells", "plain", {}),
    "`single_well(20)`, `plain`": (examples.single_well(20), "plain", {"seconds": 1}),
    "`single_well(30)`, `ins`, 100 pairs": (
        examples.single_well(30),
        "ins",
        {"particles": 100, "seconds": 1},
    ),
    "`three_wells(0.1)`, `plain`": (examples.three_wells(0.1), "plain", {"seconds": 1}),
    "`three_wells(0.1)`, `ins`": (examples.three_wells(0.1), "ins", {"seconds": 2}),
    "`sis(50, 1.5)`, `plain`, 12 particles": (examples.sis(), "plain", {"particles": 12}),
}


def scores(name: str, seed: int) -> tuple[float, float]:
    """The rate's error in standard errors, and the share of likely states within two of theirs."""
    matrix, method, options = CASES[name]
    result = fv.qsd(matrix, method=method, seed=seed, effort=fv.Effort(**{"seconds": 4} | options))
    if result.verdict != "converged":
        return np.nan, np.nan
    problem = RARE.get(name.rpartition(",")[0])
    truth = fv.qsd(matrix if problem is None else problem.solvable)
    score = (result.decay_rate - truth.decay_rate) / result.decay_rate_se
    if "qsd" not in result.variables:
        return score, np.nan
    return score, np.mean((np.abs(result.qsd - truth.qsd) <= 2 * result.qsd_se)[truth.qsd > 1e-4])


def summary(name: str, runs: np.ndarray) -> None:
    errors, held = runs[~np.isnan(runs[:, 0])].T
    cells = ["", "", ""]
    if len(errors):
        cells = [
            f"{np.mean(abs(errors) <= 2):.0%}",
            f"{max(errors, key=abs):+.1f}",
            f"{np.nanmean(held):.0%}" if np.isfinite(held).any() else "",
        ]
    row(name, len(runs), len(errors), *cells)


def main(count: int = 10, first: int = 1) -> None:
    header("problem", "runs", "converged", "rate within 2 se", "worst, in se", "states within 2 se")
    everything = []
    with ProcessPoolExecutor() as pool:
        seeds = range(first, first + count)
        pending = {name: pool.map(scores, [name] * count, seeds) for name in CASES}
        for name, runs in pending.items():
            everything.append(np.array(list(runs)))
            summary(name, everything[-1])
    summary("**all**", np.concatenate(everything))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
