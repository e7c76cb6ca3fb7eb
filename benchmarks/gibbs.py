"""Metropolis steps a second beside a baseline, on one core: python -m benchmarks.gibbs.

Our time is that of the whole `fv.gibbs` call, with its set-up, estimates and checks. The baseline
is parallel tempering as one would first write it in Numba, and is handed our ladder.
"""

import time

import numba
import numpy as np

import flemingviot as fv
from benchmarks.harness import header, network, row
from flemingviot.matrices.reading import read_chain
from flemingviot.matrices.reversibility import log_stationary_law
from mcmc.tempering.sweeps import STEPS_IN_A_SWEEP

ONE_CORE = fv.Resources(1, False)
STEPS, SEEDS = 100_000_000, 5


@numba.njit
def textbook(firsts, neighbours, energies, betas, sweeps, stream):
    states, counts = stream.integers(0, len(energies), len(betas)), np.zeros(len(energies))
    for sweep in range(sweeps):
        for rung, beta in enumerate(betas):
            for _ in range(STEPS_IN_A_SWEEP):
                x = states[rung]
                degree = firsts[x + 1] - firsts[x]
                z = neighbours[firsts[x] + int(stream.random() * degree)]
                hastings = degree / (firsts[z + 1] - firsts[z])
                if stream.random() < hastings * np.exp(beta * (energies[x] - energies[z])):
                    states[rung] = z
        for k in range(sweep % 2, len(betas) - 1, 2):
            gain = (betas[k] - betas[k + 1]) * (energies[states[k]] - energies[states[k + 1]])
            if stream.random() < np.exp(gain):
                states[k], states[k + 1] = states[k + 1], states[k]
        counts[states[0]] += 1
    return counts


def timed(model: object, method: str, seed: int = 1, **sizes: float) -> tuple[float, fv.Result]:
    sampling, start = fv.Sampling(**sizes), time.process_time()
    result = fv.gibbs(model, method=method, seed=seed, sampling=sampling, resources=ONE_CORE)
    return time.process_time() - start, result


def baseline_step(model: object, betas: np.ndarray) -> float:
    chain, sweeps = read_chain(model), STEPS // (4 * STEPS_IN_A_SWEEP * len(betas))
    landscape = chain.rates.indptr, chain.rates.indices, -log_stationary_law(chain), betas
    textbook(*landscape, 1, np.random.default_rng(0))
    start = time.process_time()
    textbook(*landscape, sweeps, np.random.default_rng(0))
    return (time.process_time() - start) / (sweeps * STEPS_IN_A_SWEEP * len(betas))


def main() -> None:
    wells = fv.examples.three_wells(0.1)
    cases = {"three wells": wells, "egg crate, 20 kT": fv.examples.egg_crate(96, 10)}
    if cold := network("cold.mtx"):
        cases["cold network"] = cold["model"]
    timed(wells, "tempering", draws=1)  # It may have to compile.
    header("landscape", "method", "rungs", "baseline, ns a step", "ours", "ratio")
    for name, model in cases.items():
        for method, rungs in ("metropolis", None), ("tempering", 8):
            draws = STEPS // (STEPS_IN_A_SWEEP * (rungs or 2))
            seconds, result = timed(model, method, draws=draws, rungs=rungs)
            slow, quick = 1e9 * baseline_step(model, result.beta), 1e9 * seconds / result.steps
            row(name, method, result.rungs, f"{slow:.1f}", f"{quick:.1f}", f"{slow / quick:.1f}×")

    print()
    header(
        f"three wells by default, {SEEDS} seeds", "seconds", "converged", "worst error in a well"
    )
    for method in "metropolis", "tempering", "infinite":
        seconds, results = zip(*(timed(wells, method, seed) for seed in range(SEEDS)), strict=True)
        errors = [(one.law - one.law_exact).reshape(3, -1).sum(axis=1) for one in results]
        converged = sum(one.verdict == "converged" for one in results)
        row(f"`{method}`", f"{np.mean(seconds):.1f}", converged, f"{np.abs(errors).max():.4f}")


if __name__ == "__main__":
    main()
