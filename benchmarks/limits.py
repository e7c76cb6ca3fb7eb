"""Inputs near and past the stated limits, under a cap on memory and time.

Run as python -m benchmarks.limits. Those within a limit get a moment's run, and need not
converge. Those past one must be refused, with exit code 2.
"""

import resource
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import command, header, row

MOST_BYTES, MOST_CPU_SECONDS = 8 << 30, 90
BRIEF = "--method=plain", "--seconds=1", "--threads=1", "--seed=1"


def network(reactions: int) -> str:
    """Species that are each made and lost."""
    names = [f"X{k}" for k in range(reactions // 2)]
    equations = [side for name in names for side in (f"0 -> {name}", f"{name} -> 0")]
    listed = "".join(f'{{ equation = "{one}", rate = 1 }},\n' for one in equations)
    initial = "".join(f"{name} = 1\n" for name in names)
    return f'kind = "reactions"\nabsorbing = "X0 > 3"\nreactions = [{listed}]\n[initial]\n{initial}'


def bowl(axes: int, cells: float) -> str:
    squares = " + ".join(f"x{k}^2" for k in range(axes))
    table = "".join(f"x{k} = {{ from = -3, to = 3, cells = {cells} }}\n" for k in range(axes))
    keys = f'kind = "diffusion"\npotential = "{squares}"\nkilling = "x0^2"\nnoise = 1'
    return f"{keys}\n[axes]\n{table}"


def epidemic(folder: Path, nodes: int) -> str:
    edges = np.random.default_rng(1).integers(nodes, size=(4 * nodes, 2))
    np.savetxt(folder / f"{nodes}.txt", edges, "%d")
    return f'kind = "sis"\ngraph = "{nodes}.txt"\ninfection = 0.1'


def cases(folder: Path) -> Iterator[tuple[str, str, str, tuple[str, ...]]]:
    """A title, the file's ending and text, and the options."""
    yield "a graph of 1e6 nodes and 4e6 edges", ".toml", epidemic(folder, 10**6), BRIEF
    yield "20,000 reactions", ".toml", network(20_000), BRIEF
    yield "200 axes", ".toml", bowl(200, 30), BRIEF
    yield "1e9 cells on an axis", ".toml", bowl(1, 1e9), BRIEF
    small = epidemic(folder, 1000)
    yield "past: 20,002 reactions", ".toml", network(20_002), ()
    yield "past: 201 axes", ".toml", bowl(201, 30), ()
    yield "past: 1e10 cells on an axis", ".toml", bowl(1, 1e10), ()
    endless = bowl(1, 30).replace("x0^2", "x0 + " * 500_000 + "1")
    yield "past: a formula of 1e6 symbols", ".toml", endless, ()
    yield "past: `exact` on 1,000 nodes", ".toml", small, ("--method=exact",)
    yield "past: 2e9 particles of 1,000 nodes", ".toml", small, ("--particles=2e9",)
    market = "%%MatrixMarket matrix coordinate real general\n10000000000 10000000000 1\n1 2 1\n"
    yield "past: a matrix of 1e10 states", ".mtx", market, ()


def main() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))
    header("input", "exit code", "seconds", "peak MB")
    with tempfile.TemporaryDirectory() as folder:
        for title, ending, text, options in cases(Path(folder)):
            path = Path(folder, f"model{ending}")
            path.write_text(text)
            try:
                ran = command("qsd", path, *options, codes=(2,) if "past" in title else (0, 3))
                row(title, ran.code, f"{ran.seconds:.1f}", f"{ran.megabytes:,.0f}")
            except RuntimeError as error:
                row(title, "failed", str(error)[:12], str(error).strip()[-200:])


if __name__ == "__main__":
    main()
