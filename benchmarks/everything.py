"""Every method on every kind of model, from Python and the command line, at two sizes.

Run as python -m benchmarks.everything [SEED]. The inputs are drawn from the seed, so nothing is
tuned to them. A run of particles or chains gets half a second on one thread: what the command takes
beyond that is start-up, reading, surveys and the result.
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numba.core import event
from scipy import sparse

import flemingviot as fv
from benchmarks.epidemics import random_graph
from benchmarks.harness import command, header, row

SECONDS = 0.5
QSD, GIBBS = (
    ("exact", "plain", "stratified", "swap", "ins"),
    ("metropolis", "tempering", "infinite"),
)
SAMPLERS = "dirichlet", "reversible", "langevin", "bootstrap"
URNS = """\
import numpy as np
import flemingviot as fv

def rate(counts, move, birth):
    return birth if move % 2 else 1.0 * counts[move // 2]

def jump(counts, move):
    counts[move // 2] += 2 * (move % 2) - 1

model = fv.Custom(
    initial=np.full({size}, 3), moves=2 * {size}, rate=rate, jump=jump,
    killing=lambda counts: 0.1 * counts[0], parameters={{"birth": {birth}}},
)
"""


def matrix(path: Path, scale: int, stream: np.random.Generator) -> str:
    """A rough landscape on a random graph that is nearly a ring."""
    size = 2000 * scale
    starts, energy = np.tile(np.arange(size), 3), stream.normal(size=size)
    ends = (starts + np.append(np.ones(size, int), stream.integers(2, 40, 2 * size))) % size
    links = sparse.coo_array((np.ones(len(starts)), (starts, ends)), (size, size))
    rates = (links + links.T).tocoo()
    rates.data *= np.exp((energy[rates.row] - energy[rates.col]) / 2)
    leaving = rates.sum(axis=1) + 0.05 * (stream.random(size) < 0.05)
    sparse.save_npz(path.with_suffix(".npz"), sparse.csr_array(rates - sparse.diags_array(leaving)))
    return f"{path}.npz"


def _toml(path: Path, *lines: str) -> str:
    path.with_suffix(".toml").write_text("\n".join(lines))
    return f"{path}.toml"


def diffusion(path: Path, scale: int, stream: np.random.Generator) -> str:
    """Three coupled axes, with 33,000 cells or ten times as many."""
    a, b = stream.uniform(0.3, 0.7, 2)
    cells = round(32 * scale ** (1 / 3))
    return _toml(
        path,
        f'kind = "diffusion"\npotential = "(x^2 - 1)^2 + (y - {a}*x)^2 + (z - {b}*y)^2"',
        'killing = "0.1 * (x + 1)^2"\nnoise = 1\n[axes]',
        *(f"{axis} = {{ from = -2.2, to = 2.2, cells = {cells} }}" for axis in "xyz"),
    )


def reactions(path: Path, scale: int, stream: np.random.Generator) -> str:
    """A reversible chain of conversions among 2 or 20 species, fed at one end."""
    names = [f"X{k}" for k in range(2 * scale)]
    steps = [("0", "X0", 12.0), ("X0", "0", 1.0)]
    for first, second in itertools.pairwise(names):
        speed = stream.uniform(0.5, 2)
        steps += [(first, second, speed), (second, first, speed)]
    return _toml(
        path,
        'kind = "reactions"\nabsorbing = "X0 <= 3"\nreactions = [',
        *(f'{{ equation = "{a} -> {b}", rate = {rate} }},' for a, b, rate in steps),
        "]\n[initial]",
        *(f"{name} = 12" for name in names),
    )


def epidemic(path: Path, scale: int, stream: np.random.Generator) -> str:
    graph = random_graph(200 * scale, "random")
    sparse.save_npz(path.with_suffix(".npz"), graph)
    infection = stream.uniform(1.05, 1.15) / graph.sum(axis=1).mean()
    return _toml(path, f'kind = "sis"\ngraph = "{path.name}.npz"\ninfection = {infection}')


def own(path: Path, scale: int, stream: np.random.Generator) -> str:
    """Independent urns, 2 or 20 of them."""
    path.with_suffix(".py").write_text(URNS.format(size=2 * scale, birth=stream.uniform(2, 4)))
    return f"{path}.py:model"


def measure(job: str, source: str, words: list[object], /, **options: object) -> str:
    """Seconds in Python, then seconds and peak MB of the command, then the cost of an event."""
    call = getattr(fv, job)
    for _ in range(2):
        start = time.perf_counter()
        try:
            with event.install_recorder("numba:compile") as compiled:
                result = call(source, seed=1, resources=fv.Resources(1, progress=False), **options)
        except fv.InputError:
            return "refused"
        seconds = time.perf_counter() - start
        if not compiled.buffer:
            break
    ran = command(job, source, *words, "--seed=1", "--threads=1", codes=(0, 3))
    cell = f"{seconds:.1f} s; {ran.seconds:.1f} s, {ran.megabytes:.0f} MB"
    work = result.summary.get("events") or result.summary.get("steps")
    return f"{cell}; {1e9 * SECONDS / work:,.0f} ns" if work and seconds < 2.6 * SECONDS else cell


def models(folder: Path, stream: np.random.Generator) -> None:
    header("model", *(f"`{method}`" for method in QSD + GIBBS))
    for kind in matrix, diffusion, reactions, epidemic, own:
        for scale in 1, 10:
            source, cells = kind(folder / f"{kind.__name__}{scale}", scale, stream), []
            for method in QSD + GIBBS:
                rtol = 0.01 if method == "exact" else 1e-9  # So that samplers use all their time.
                words = [f"--method={method}", f"--seconds={SECONDS}", f"--rtol={rtol}"]
                if method in QSD:
                    job, limit = "qsd", {"effort": fv.Effort(seconds=SECONDS, rtol=rtol)}
                else:
                    job, limit = "gibbs", {"sampling": fv.Sampling(seconds=SECONDS, rtol=rtol)}
                too_dear = method == "exact" and kind is diffusion and scale > 1
                cells.append(
                    "" if too_dear else measure(job, source, words, method=method, **limit)
                )
            row(f"{kind.__name__} × {scale}", *cells)


def committors(folder: Path, stream: np.random.Generator) -> None:
    header("400 draws", *(f"`{sampler}`" for sampler in SAMPLERS))
    for states in 100, 1000:
        path = folder / f"walk{states}.npy"
        np.save(
            path,
            stream.integers(-(states // 20), states // 20 + 1, 2000 * states).cumsum() % states,
        )
        sets = {"source": 0, "target": states // 2, "draws": 400}
        words = [f"--{name}={value}" for name, value in sets.items()]
        cells = [
            measure("committor", str(path), [*words, f"--sampler={name}"], sampler=name, **sets)
            for name in SAMPLERS
        ]
        row(f"{states:,} states", *cells)


def main(seed: int = 1) -> None:
    with tempfile.TemporaryDirectory() as folder:
        models(Path(folder), np.random.default_rng(seed))
        print()
        committors(Path(folder), np.random.default_rng(seed))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
