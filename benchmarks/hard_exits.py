"""Many ways out, with no option but the seed: python -m benchmarks.hard_exits PART [FIRST LAST]

`eleven` runs the fixed problems, and `drawn` those drawn from the seeds FIRST to LAST. `features`
times a run that is given ever more of them. The times are of whole calls, compiling included.
"""

import sys
import time
from collections.abc import Callable

import numpy as np

import flemingviot as fv
from benchmarks.harness import header, row
from tests.support import exit_cases as cases
from tests.support.exit_cases import Known

SIDE = 32
SITES = np.arange(SIDE**2).reshape(SIDE, SIDE)
NEIGHBOURS = np.stack([np.roll(SITES, k, axis).ravel() for k in (1, -1) for axis in (0, 1)], 1)


def _flip_rate(spins: np.ndarray, site: int) -> float:
    pull = 0
    for k in range(4):
        pull += spins[NEIGHBOURS[site, k]]
    return min(1.0, np.exp(-2 * spins[site] * (0.65 * pull + 0.08)))


def _flip(spins: np.ndarray, site: int) -> None:
    spins[site] = -spins[site]


def _up(spins: np.ndarray) -> int:
    return (spins.sum() + SIDE**2) // 2


def nucleation() -> Known:
    """Its rate is from forward flux sampling, to 5%."""
    model = fv.Custom(
        initial=np.full(SIDE**2, -1),
        moves=SIDE**2,
        rate=_flip_rate,
        jump=_flip,
        absorbing=lambda spins: _up(spins) >= 400,
        near_absorbing=lambda spins: _up(spins) >= 399,
        observables={"up": _up},
        rate_bound=1.0,
    )
    return Known(model, [9.2e-7])


def switch() -> Known:
    """The exclusive switch of Allen, Warren and ten Wolde (2005), whose rate is known to 10%."""
    reactions = []
    for x in "AB":
        steps = {f"{x}2 -> 2 {x}": 5, f"O + {x}2 -> O{x}2": 5, f"O{x}2 -> O + {x}2": 1}
        steps |= {f"O -> O + {x}": 1, f"O{x}2 -> O{x}2 + {x}": 1, f"{x} -> 0": 0.25}
        reactions += [{"equation": equation, "rate": rate} for equation, rate in steps.items()]
        reactions += [{"equation": f"2 {x} -> {x}2", "propensity": f"5 * {x} * ({x} - 1)"}]
    initial = {"A": 2, "A2": 4, "B": 0, "B2": 0, "O": 0, "OA2": 1, "OB2": 0}
    flipped = "B + 2 * B2 + 2 * OB2 - A - 2 * A2 - 2 * OA2 >= 25"
    return Known(fv.Reactions(initial=initial, reactions=reactions, absorbing=flipped), [9.4e-7])


_NEAR, _NEARER = (1, -1.7, 0.5), (1, -1.7, 0.3)
ELEVEN: dict[str, Callable[[], Known]] = {
    "four species": cases.CASES["four species"].make,
    "the weakest is the largest": cases.CASES["the weakest species is the largest"].make,
    "ten species": lambda: cases.species(*((2, 55 + 2 * k) for k in range(10))),
    "four exits": lambda: cases.continuous_walls(
        (1, *_NEAR), (1.05, *_NEAR), (0.95, 3, -5, 1.5), (1.1, *_NEAR)
    ),
    "a far exit": lambda: cases.continuous_walls(
        (1.2, *_NEARER), (1.25, *_NEARER), (0.8, 4, -6.8, 5), (1.3, *_NEARER)
    ),
    "two towns": lambda: cases.towns([30, 30], [0.1, 0.1], 1e-4 / 30),
    "two far towns": cases.CASES["two far towns"].make,
    "a town and a village": lambda: cases.towns([50, 16], [1.8 / 50, 5 / 16], 1e-4 / 30),
    "three towns": lambda: cases.towns([11, 11, 11], [0.5, 0.45, 0.55], 2e-4),
    "Ising nucleation": nucleation,
    "a genetic switch": switch,
}


def drawn(seed: int) -> tuple[str, Known]:
    stream = np.random.default_rng(seed)
    count, family = int(stream.integers(2, 13)), seed % 5
    if family < 2:
        births = stream.uniform(1.4, 3, count).round(2)
        sizes = stream.uniform(15, 20, count) / (births - 1 - np.log(births))
        kinds = zip(births.tolist(), sizes.round().tolist(), strict=True)
        make = cases.mixed_species if family else cases.species
        return f"{count} {'mixed ' * family}species", make(*kinds)
    if family < 4:
        heights, widths = stream.uniform([0.9, 1], [1.3, 2.5], (count, 2)).round(2).T.tolist()
        axes = [(h, w, -1.7 * w, 0.5 * w) for h, w in zip(heights, widths, strict=True)]
        angle = stream.uniform(0.3, 1.2) * (family == 3)
        return f"{count} {'turned ' * bool(angle)}walls", cases.continuous_walls(*axes, angle=angle)
    sizes = stream.integers(*((18, 32, 2) if count % 2 else (8, 12, 3)))
    within = stream.uniform(2.6, 3.2, len(sizes)) * (1 if count % 2 else 1.8) / sizes
    return f"{len(sizes)} towns", cases.towns(sizes, within, 10 ** stream.uniform(-8, -4))


def timed(model: object, **options: object) -> tuple[fv.QsdResult, float]:
    options |= {"seed": 1, "resources": fv.Resources(progress=False)}
    start = time.perf_counter()
    return fv.qsd(model, **options), time.perf_counter() - start


def report(name: str, known: Known) -> float:
    """Returns how many standard errors it is off, or NaN if it has not converged."""
    result, seconds = timed(known.model)
    ratio, error = (
        (one or np.nan) / known.rate for one in (result.decay_rate, result.decay_rate_se)
    )
    found = f"{ratio - 1:+.1%} ± {error:.1%}", f"{(score := (ratio - 1) / error):+.2f}"
    bins = result.summary.get("bins", result.method)
    row(name, f"{known.rate:.4e}", *found, bins, f"{seconds:.0f}", result.verdict)
    print(*result.reasons, file=sys.stderr, end="\n" * bool(result.reasons))
    return np.nan if result.reasons else abs(score)


def features() -> None:
    """Only the first tenth of them lead to an exit. The cost is seconds times relative variance."""
    header("model", "features", "bins", "seconds", "error", "cost", "verdict")
    for name, prefix, most, known in (
        ("ten species", "N", 10, cases.species((2, 55), *[(3, 40)] * 9)),
        ("twenty walls", "x", 20, cases.continuous_walls(*[(1, *_NEAR)] * 2, *[(3, *_NEAR)] * 18)),
    ):
        for count in most // 10, most:
            options = {"features": [f"{prefix}{k}" for k in range(count)]}
            timed(known.model, effort=fv.Effort(seconds=0.01, replicas=1), **options)
            result, seconds = timed(known.model, effort=fv.Effort(0.02, seconds=30), **options)
            error = (result.decay_rate_se or np.nan) / known.rate
            found = f"{result.decay_rate / known.rate - 1:+.1%} ± {error:.1%}"
            cost = f"{seconds * error**2:.3f}"
            row(name, count, result.bins, f"{seconds:.0f}", found, cost, result.verdict)


def main(part: str, first: int = 0, last: int = 99) -> None:
    if part == "features":
        features()
        return
    header("problem", "λ", "error", "in se", "bins", "seconds", "verdict")
    if part == "eleven":
        problems = ((name, make()) for name, make in list(ELEVEN.items())[first : last + 1])
    else:
        problems = map(drawn, range(first, last + 1))
    scores = np.array([report(*problem) for problem in problems])
    passed = scores[np.isfinite(scores)]
    print(
        f"\n{len(passed)} of {len(scores)} converged, {np.sum(passed < 2)} of them within 2 se. "
        f"The worst is off by {passed.max(initial=0):.1f}."
    )


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
