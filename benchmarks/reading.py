"""Files of rates, graphs and frames, until they are ready to run: python -m benchmarks.reading."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import io, sparse

from benchmarks.harness import PEAK_AT_EXIT, header, row

READERS = {
    "chain": "from flemingviot.matrices.reading import read_chain\n"
    "read_chain(path, absorbing=end, kind='rates')",
    "graph": "from flemingviot.readers.graphs import read_graph; read_graph(path)",
    "frames": "from flemingviot.readers.trajectories import read_trajectories as f; f(path)",
    "pandas": "import pandas; pandas.read_csv(path, sep=end)",
}


def measured(reader: str, path: Path, end: str = "") -> tuple[float, float]:
    """Seconds and peak megabytes, in a process of its own."""
    script = f"{PEAK_AT_EXIT}\npath, end = sys.argv[1:]\n{READERS[reader]}"
    start = time.perf_counter()
    ran = subprocess.run([sys.executable, "-c", script, path, end], capture_output=True, check=True)
    return time.perf_counter() - start, int(ran.stderr.split()[-1]) / 1024


def report(what: str, reader: str, path: Path, end: str = "", separator: str = ",") -> None:
    seconds, megabytes = measured(reader, path, end)
    parsing = f"{measured('pandas', path, separator)[0]:.1f}" if path.suffix == ".csv" else ""
    row(what, f"{seconds:.1f}", f"{megabytes:,.0f}", parsing)


def jumps(count: int, stream: np.random.Generator) -> pd.DataFrame:
    """Three from each state, in no order, with rates of 16 digits."""
    origins = stream.permutation(count)
    ends = (origins // 3 + np.array([1, -1, 1000])[origins % 3]) % (count // 3)
    return pd.DataFrame({"from": origins // 3, "to": ends, "rate": stream.random(count)})


def main(folder: Path) -> None:
    stream, table = np.random.default_rng(1), folder / "table.csv"
    header("file", "seconds", "peak MB", "pandas, to parse it alone")
    for count in 3 * 10**7, 3 * 10**6:
        (listed := jumps(count, stream)).to_csv(table, index=False)
        report(f"a list of {count:.0e} rates".replace("e+0", "e"), "chain", table, "0")
    listed.to_csv(table, index=False, sep=";", decimal=",")
    report("the same with decimal commas", "chain", table, "0", ";")
    listed.assign(**{k: "s" + listed[k].astype(str) for k in ("from", "to")}).to_csv(
        table, index=False
    )
    report("the same with a million words as labels", "chain", table, "s0")
    io.mmwrite(folder / "m.mtx", sparse.coo_array((listed["rate"], (listed["from"], listed["to"]))))
    report("the same in Matrix Market", "chain", folder / "m.mtx", "0")
    contacts = np.column_stack([20 * (listed.index // 9), stream.integers(5000, size=(count, 2))])
    pd.DataFrame(contacts, columns=["t", "i", "j"]).to_csv(table, index=False)
    report("3e6 contacts", "graph", table)
    np.save(folder / "frames.npy", stream.integers(500, size=10**8, dtype=np.int16))
    report("1e8 frames in `.npy`", "frames", folder / "frames.npy")
    states = np.cumsum(stream.integers(-1, 2, (10**5, 100)), axis=1) % 500
    pd.DataFrame({"trial": np.arange(10**7) // 100, "state": states.ravel()}).to_csv(
        table, index=False
    )
    report("1e7 frames under `trial,state`", "frames", table)
    lengths = stream.integers(1, 100, len(states))
    with (folder / "journeys.txt").open("w") as file:
        file.writelines(
            ",".join(f"p{k}" for k in walk[:n]) + "\n"
            for walk, n in zip(states, lengths, strict=True)
        )
    report("1e5 journeys of 50 words on average", "frames", folder / "journeys.txt")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
