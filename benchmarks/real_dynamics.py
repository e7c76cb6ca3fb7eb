"""Diffusions in time steps, and a simulator: python -m benchmarks.real_dynamics [rates | steps]

`rates` gives no option but the seed and an `rtol` of 1.5%. A simulator's cost is the squared
relative error times the time that all its particles simulate. `steps` is on one core, beside
Euler's method in scalar Numba, and our time is that of the whole `fv.qsd` call.
"""

import sys
import time

import numba
import numpy as np

import flemingviot as fv
from benchmarks.hard_exits import timed
from benchmarks.harness import header, row
from tests.support import continuous_cases as cases
from tests.support.exit_cases import Known


def rates() -> None:
    header("problem", "λ", "error", "method", "time step", "seconds", "verdict")
    for name, known in {
        "Wright–Fisher": cases.wright_fisher(),
        "Cox–Ingersoll–Ross, inflow 0.2": cases.cox_ingersoll_ross(0.2),
        "the same, inflow 0.45": cases.cox_ingersoll_ross(0.45),
        "Brownian motion in a disc": cases.disc(),
        "Langevin over 12 kT": cases.kramers(),
        "`double-well`": Known("double-well", [3.6387e-8]),
        "a NumPy `Simulator` over 15 kT": cases.double_well(),
    }.items():
        result, seconds = timed(known.model, effort=fv.Effort(0.015))
        error, step = result.decay_rate_se / known.rate, result.summary.get("time_step")
        found = f"{result.decay_rate / known.rate - 1:+.1%} ± {error:.1%}", result.method
        step = f"{step:.2g}" if step else f"cost {error**2 * result.events * known.model.dt:.0f}"
        row(name, f"{known.rate:.5g}", *found, step, f"{seconds:.0f}", result.verdict)


@numba.njit(fastmath=True)
def euler(states: np.ndarray, steps: int, h: float, stream: np.random.Generator) -> int:
    """A double well on each axis, and an exit on the first."""
    made, kick = 0, np.sqrt(0.3 * h)
    for x in states:
        for _ in range(steps):
            made += 1
            for k in range(len(x)):
                x[k] += kick * stream.standard_normal() - 4 * h * x[k] * (x[k] * x[k] - 1)
            if x[0] > 0.6:
                break
    return made


def steps() -> None:
    header("axes", "ours, ns a step", "scalar Euler", "share")
    for count in 2, 10:
        names = [f"x{k}" for k in range(count)]
        potential, initial = " + ".join(f"({x}^2 - 1)^2" for x in names), dict.fromkeys(names, -1)
        keys = {"noise": 0.3, "absorbing": "x0 > 0.6", "initial": initial}
        model = fv.Diffusion(potential=potential, axes={x: {} for x in names}, **keys)
        stream, ours, theirs = np.random.Generator(np.random.SFC64(1)), [], []
        for span in 1, *[2400 / count] * 3:  # The first compiles.
            effort, began = (
                fv.Effort(particles=8192, time=span, replicas=1, check=False),
                time.time(),
            )
            result = fv.qsd(model, seed=1, effort=effort, resources=fv.Resources(1, False))
            ours.append((time.time() - began) / result.events * 1e9)
            began = time.time()
            made = euler(-np.ones((256, count)), int(span * 200), 0.004, stream)
            theirs.append((time.time() - began) / made * 1e9)
        quick, slow = np.median(ours[1:]), np.median(theirs[1:])
        row(count, f"{quick:.1f}", f"{slow:.1f}", f"{quick / slow:.2f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["rates", "steps"]:
        {"rates": rates, "steps": steps}[part]()
