"""Real events a second beside the baseline, on one core: python -m benchmarks.particles.

Our time is that of the whole `fv.qsd` call, with its set-up, estimator and checks of mixing.
"""

import time

import numpy as np
from scipy import sparse

import flemingviot as fv
from benchmarks import baseline
from benchmarks.harness import header, network, row
from flemingviot.matrices.reading import read_chain


def stiff(speeds: np.ndarray) -> dict[str, object]:
    """The egg crate with each state's jumps sped up, which keeps it reversible."""
    chain = read_chain(fv.examples.egg_crate())
    return {"model": sparse.diags_array(speeds) @ chain.rates, "killing": chain.killing}


def seconds_per_event(
    problem: dict, method: str, particles: int, threads: int = 1, replicas: int = 1
) -> float:
    """From a run that is lengthened until it lasts over a second."""
    span, spent = 100 / particles, 0.0
    for attempt in range(12):
        effort = fv.Effort(particles=particles, time=span, replicas=replicas, check=False)
        start = time.perf_counter()
        result = fv.qsd(
            **problem, method=method, seed=1, effort=effort, resources=fv.Resources(threads, False)
        )
        spent = time.perf_counter() - start
        if attempt and spent > 1.2:
            break
        span *= min(1.6 / spent, 30) if attempt else 1  # The first run may have compiled.
    return spent / result.events


def main() -> None:
    egg, warm = {"model": fv.examples.egg_crate()}, network("warm.mtx")
    scatter = np.random.default_rng(0).random(48 * 48)
    cases = [("egg crate", egg, particles) for particles in (10**3, 10**4, 10**6)]
    cases += [("warm network", warm, particles) for particles in (10**3, 10**4) if warm]
    cases += [
        ("stiff: 1% of states 1e4 times faster", stiff(np.where(scatter < 0.01, 1e4, 1)), 10**4),
        ("stiff: speeds spread from 1 to 1e4", stiff(1e4**scatter), 10**4),
    ]
    methods = "plain", "swap", "ins"
    header("problem", "N", "baseline, ns", *(f"`{method}`, ns (ratio)" for method in methods))
    for name, problem, particles in cases:
        reading = {key: value for key, value in problem.items() if key != "model"}
        slow = baseline.seconds_per_event(read_chain(problem["model"], **reading), particles)
        ours = [seconds_per_event(problem, method, particles) for method in methods]
        cells = [f"{1e9 * quick:.1f} ({slow / quick:.1f}×)" for quick in ours]
        row(name, f"{particles:,}", f"{1e9 * slow:.0f}", *cells)

    print()
    header("method, egg crate, 8 × 10,000", "two threads against one")
    for method in "plain", "ins":
        one, two = (seconds_per_event(egg, method, 10**4, threads, 8) for threads in (1, 2))
        row(f"`{method}`", f"{one / two:.2f}")


if __name__ == "__main__":
    main()
