"""What the benchmarks share: the real inputs, a measured command, and rows of a table."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

DATA = Path(__file__).parents[2] / "shared" / "data"

# getrusage would report this process's peak, which a child inherits. Linux only.
PEAK_AT_EXIT = """
import atexit, pathlib, re, sys
status = pathlib.Path("/proc/self/status")
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]
atexit.register(lambda: print(peak(), file=sys.stderr))
"""
_MEASURED = f"{PEAK_AT_EXIT}from flemingviot.cli import main; main()"


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    code: int
    output: str


def command(*arguments: object, codes: tuple[int, ...] = (0,)) -> Measured:
    """Run the command line in a process of its own, start-up included."""
    start = time.perf_counter()
    words = [sys.executable, "-c", _MEASURED, *map(str, arguments)]
    ran = subprocess.run(words, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if ran.returncode not in codes:
        raise RuntimeError(f"exit {ran.returncode}: {ran.stdout}{ran.stderr}")
    return Measured(seconds, int(ran.stderr.split()[-1]) / 1024, ran.returncode, ran.stdout)


def header(*titles: str) -> None:
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def network(name: str) -> dict[str, str] | None:
    """A kinetic network with its absorbing states, as arguments of `qsd`, if it is at hand."""
    folder = DATA / "network"
    if not folder.is_dir():
        print(f"{name} is left out: it is not beside the checkout.", file=sys.stderr)
        return None
    return {"model": str(folder / name), "absorbing": f"@{folder / 'b.txt'}"}
