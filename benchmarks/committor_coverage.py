"""How often 90% intervals hold the true committor: python -m benchmarks.committor_coverage."""

import numpy as np

import flemingviot as fv
from benchmarks.committor_chains import Chain, double_well, random_chain

# Each chain, and the length of its trajectories.
CHAINS = {
    "random, 8 states": (random_chain(8, np.random.default_rng(0)), 5_000),
    "two shallow wells, 25 states": (double_well((5, 5), 1.5), 20_000),
    "metastable, 21 states": (double_well((21, 1), 5.0), 200_000),
}


def coverage(chain: Chain, steps: int, lag: int, repeats: int, **options) -> tuple[float, float]:
    """The share of intervals that hold the truth, and its standard error over trajectories."""
    truth, shares = chain.committor(lag), []
    for repeat in range(repeats):
        path = chain.trajectory(steps, np.random.default_rng(repeat))
        ends = chain.source, chain.target
        result = fv.committor(path, *ends, lag, level=0.9, seed=repeat, **options)
        true = truth[result.state]
        held = (result.committor_lower <= true) & (true <= result.committor_upper)
        shares.append(held[np.isin(result.role, ["inner", "dropped"])].mean())
    return float(np.mean(shares)), float(np.std(shares, ddof=1) / np.sqrt(repeats))


def main(repeats: int = 150) -> None:
    one_thread = fv.Resources(1, progress=False)
    print("| chain | frames | lag 1 (wanted: 85–95%) | lag 10 (wanted: 85% or more) |")
    print("|---|---|---|---|")
    for name, (chain, steps) in CHAINS.items():
        found = [coverage(chain, steps, lag, repeats, resources=one_thread) for lag in (1, 10)]
        cells = " | ".join(f"{share:.1%} ± {error:.1%}" for share, error in found)
        print(f"| {name} | {steps:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
