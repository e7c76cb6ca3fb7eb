"""Seconds and errors of the exact solver, on one core: python -m benchmarks.exact [SIDE].

Grids are SIDE by SIDE (300) and lines have (SIDE / 0.3)² states. Errors are the largest relative
ones in λ, φ and ψ, where a closed form gives them.
"""

import sys
import time

import numpy as np
from scipy import sparse

from flemingviot import examples
from flemingviot.matrices.exact import solve
from flemingviot.matrices.reading import read_chain

Answer = tuple[float, np.ndarray, np.ndarray]


def walk(size: int, down: float = 1.0) -> tuple[sparse.csr_array, Answer]:
    """Steps up at rate 1 and down at rate `down`, absorbed beyond both ends."""
    generator = sparse.diags_array([down, -1 - down, 1], offsets=[-1, 0, 1], shape=(size, size))
    site, angle = np.arange(size), np.pi / (size + 1)
    qsd = np.sin(angle * np.minimum(site + 1, size - site)) * down ** (-site / 2)
    qsd /= qsd.sum()
    decay_rate = (down**0.5 - 1) ** 2 + 4 * down**0.5 * np.sin(angle / 2) ** 2
    return generator.tocsr(), (decay_rate, qsd, qsd[::-1])


def grid(side: int) -> tuple[sparse.csr_array, Answer]:
    axis, (decay_rate, qsd, _) = walk(side)
    product = np.outer(qsd, qsd).ravel()
    return sparse.kronsum(axis, axis, format="csr"), (2 * decay_rate, product, product)


def random_graph(size: int) -> sparse.csr_array:
    rates = sparse.random_array((size, size), density=6 / size, rng=0, format="csr")
    return rates - sparse.diags_array(rates.sum(axis=1) + 1)


def row(name: str, generator: sparse.csr_array, answer: Answer | None = None) -> None:
    chain = read_chain(generator, kind="rates")
    start = time.perf_counter()
    found = solve(chain, cheap_only=True)
    seconds = time.perf_counter() - start
    rate, error = "not cheap" if found is None else f"{found.decay_rate:.10e}", ""
    if found and answer:
        pairs = zip((found.decay_rate, found.qsd, found.psi), answer, strict=True)
        error = f"{max(np.max(abs(a - b) / np.maximum(b, 1e-300)) for a, b in pairs):.0e}"
    print(f"| {name} | {chain.size:,} | {seconds:.2f} | {rate} | {error} |", flush=True)


def main(side: int = 300) -> None:
    # Compile for floats and for numbers of unlimited range.
    solve(read_chain(examples.sis(10_000, 2)))
    length = round(side / 0.3) ** 2
    print("| chain | states | seconds | decay rate | error |\n|---|---|---|---|---|")
    row("grid, killed at its edge", *grid(side))
    row("egg crate", examples.egg_crate(side))
    row("line", *walk(length))
    row("line with a drift", *walk(length // 10, down=2.0))
    row("random graph", random_graph(length))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
