"""Events a second of `plain` on reaction networks, against rebop, and the cost of compiling.

Run as python -m benchmarks.reactions. Our time is that of the whole `fv.qsd` call.

rebop runs one path that nothing kills, returns a thousand points of it, and is given the quicker of
its dense and sparse modes. Its events are the mean total rate at those points, times the time.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import rebop

import flemingviot as fv
from benchmarks import harness

EVENTS = 5e8


def ring(species):
    """Each species is made, decays, turns into the next, and preys on the one after that."""
    reactions = []
    for k in range(species):
        own, following, prey = (f"X{(k + step) % species}" for step in range(3))
        reactions += [
            (60.0, [], [own]),
            (1.0, [own], []),
            (0.5, [own], [following]),
            (0.01, [own, prey], [own]),
        ]
    return {f"X{k}": 40 for k in range(species)}, reactions, "X0 <= 25"


NETWORKS = {
    "immigration and death": ({"X": 100}, [(100.0, [], ["X"]), (1.0, ["X"], [])], "X >= 130"),
    "a gene whose protein pairs up": (
        {"M": 10, "P": 60, "D": 20},
        [
            (10.0, [], ["M"]),
            (1.0, ["M"], []),
            (4.0, ["M"], ["M", "P"]),
            (0.5, ["P"], []),
            (0.01, ["P", "P"], ["D"]),
            (1.5, ["D"], ["P", "P"]),
            (0.2, ["D"], []),
        ],
        "P <= 35",
    ),
    "a ring of 5 species": ring(5),
    "a ring of 100 species": ring(100),
}


def keys(initial, reactions, absorbing):
    listed = [
        {"equation": f"{' + '.join(used)} -> {' + '.join(made)}", "rate": rate}
        for rate, used, made in reactions
    ]
    return {"initial": initial, "reactions": listed, "absorbing": absorbing}


def total_rate(reactions, counts):
    return sum(
        rate * np.prod([counts[name] - used[:k].count(name) for k, name in enumerate(used)], axis=0)
        for rate, used, _ in reactions
    )


def theirs(initial, reactions, events):
    solver, speeds = rebop.Gillespie(), []
    for reaction in reactions:
        solver.add_reaction(*reaction)
    span = events / total_rate(reactions, initial)
    for sparse in False, True:
        solver.run(initial, span / 1000, 1, sparse=sparse)
        start = time.process_time()
        path = solver.run(initial, span, 1000, rng=1, sparse=sparse)
        seconds = time.process_time() - start
        counts = {name: path[name].values for name in initial}
        speeds.append(span * np.mean(total_rate(reactions, counts)) / seconds)
    return max(speeds)


def ours(network, events):
    model, particles = fv.Reactions(**keys(*network)), 500
    span = events / total_rate(network[1], network[0]) / (8 * particles)
    for share in 1e-3, 1.0:  # The first run compiles.
        effort = fv.Effort(particles=particles, time=share * span)
        start = time.process_time()
        result = fv.qsd(
            model, method="plain", effort=effort, seed=1, resources=fv.Resources(threads=1)
        )
    return result.events / (time.process_time() - start)


def starts(network):
    """Seconds for a very short run of a new network, and for the next with other rates."""
    with tempfile.TemporaryDirectory() as folder:
        path, seconds = Path(folder, "model.toml"), []
        for factor in 1.0, 1.1:
            model = keys(*network)
            lines = ['kind = "reactions"', f'absorbing = "{model["absorbing"]}"', "[initial]"]
            lines += [f"{name} = {count}" for name, count in model["initial"].items()]
            for reaction in model["reactions"]:
                lines += ["[[reactions]]", f'equation = "{reaction["equation"]}"']
                lines += [f"rate = {factor * reaction['rate']}"]
            path.write_text("\n".join(lines))
            options = "--method=plain", "--threads=1", "--particles=50", "--time=0.1"
            seconds.append(harness.command("qsd", path, *options, codes=(0, 3)).seconds)
    return seconds


def main():
    harness.header(
        "network", "reactions", "first run, s", "second, s", "ns an event", "rebop", "times as fast"
    )
    for name, network in NETWORKS.items():
        size = len(network[1])
        first, second = starts(network)
        events = EVENTS * min(1, 10 / size)  # About five seconds' worth.
        mine, other = ours(network, events), theirs(*network[:2], events / 30)
        times = (f"{value:.1f}" for value in (first, second, 1e9 / mine, 1e9 / other, mine / other))
        harness.row(name, size, *times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FLEMINGVIOT_CACHE"] = cache
        main()
