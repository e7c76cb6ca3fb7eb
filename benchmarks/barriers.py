"""Seconds to a converged 5% error on `single_well`, by barrier: python -m benchmarks.barriers

One core. Where `plain` would take too long, its time is extrapolated: it needs a fixed number of
kills, which is measured at the highest barrier that it does reach, and they come at a rate λ for
each particle.
"""

import time

import numpy as np

import flemingviot as fv
from benchmarks.harness import header, row

BARRIERS, HIGHEST_FOR_PLAIN = (5, 10, 20, 30, 40), 10
SEEDS, SECONDS = (1, 2, 3), 20


def timed(barrier: float, method: str, seed: int) -> tuple[float, fv.Result]:
    matrix, effort = fv.examples.single_well(barrier), fv.Effort(rtol=0.05, seconds=SECONDS)
    start = time.perf_counter()
    result = fv.qsd(matrix, method=method, seed=seed, effort=effort, resources=fv.Resources(1))
    return time.perf_counter() - start, result


def reached(result: fv.Result) -> bool:
    return result.verdict == "converged" and result.decay_rate_se <= 0.05 * result.decay_rate


def median_seconds(barrier: float, method: str) -> float:
    """Infinite if the first seed does not get there."""
    first, result = timed(barrier, method, SEEDS[0])
    if not reached(result):
        return np.inf
    others = (timed(barrier, method, seed) for seed in SEEDS[1:])
    return float(np.median([first, *(took if reached(one) else np.inf for took, one in others)]))


def kills_per_second(barrier: float) -> float:
    """Of `plain`: λ, times the model time that all its particles cover in a second."""
    matrix, effort = fv.examples.single_well(barrier), fv.Effort(particles=256, time=1e5)
    start = time.perf_counter()
    fv.qsd(matrix, method="plain", seed=1, effort=effort, resources=fv.Resources(1))
    return fv.qsd(matrix).decay_rate * 256 * 1e5 / (time.perf_counter() - start)


def main() -> None:
    for method in "plain", "ins", "stratified":
        timed(2, method, 1)  # Compiles.
    header("barrier, kT", "`plain`", "`ins`", "`stratified`", "`plain` over `stratified`")
    costs, needed = [], np.nan
    for barrier in BARRIERS:
        if barrier <= HIGHEST_FOR_PLAIN:
            plain, mark = median_seconds(barrier, "plain"), ""
            needed = plain * kills_per_second(barrier)
        else:
            plain, mark = needed / kills_per_second(barrier), ", extrapolated"
        pairs, strata = median_seconds(barrier, "ins"), median_seconds(barrier, "stratified")
        costs.append(strata)
        ins = f"{pairs:.2g}" if np.isfinite(pairs) else f"over {SECONDS}"
        row(barrier, f"{plain:.2g}{mark}", ins, f"{strata:.2g}", f"{plain / strata:.2g}")
    power = np.polyfit(np.log(BARRIERS[1:]), np.log(costs[1:]), 1)[0]
    print(
        f"\nFrom 10 kT on, the cost of `stratified` grows as the barrier to the power {power:.1f}."
    )


if __name__ == "__main__":
    main()
