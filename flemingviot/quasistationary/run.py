"""`fv.qsd`: from the user's input to a result, by the quickest method that is right."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Any, cast

import numpy as np

from cluster.errors import require
from cluster.resources import Resources
from cluster.store import Location, Store
from cluster.streams import checked_seed
from flemingviot import examples
from flemingviot.matrices.chain import KilledChain
from flemingviot.matrices.reading import read_chain
from flemingviot.quasistationary.effort import Effort
from flemingviot.quasistationary.result import QsdResult, qsd_result
from flemingviot.result import CONVERGED
from flemingviot.runs import execute, kept

METHODS = "auto", "exact", "plain", "swap", "ins"


def qsd(
    model: Any,
    *,
    method: str = "auto",
    seed: int | None = None,
    absorbing: Any = None,
    killing: Any = None,
    kind: str | None = None,
    origins: str | None = None,
    swap_rate: float | None = None,
    effort: Effort | None = None,
    resources: Resources | None = None,
    out: Location | None = None,
    overwrite: bool = False,
) -> QsdResult:
    """The quasi-stationary distribution and decay rate of a killed Markov chain.

    Args:
        model: A square array, sparse matrix or data frame, a path, or a packaged example's name.
        method: `exact`, a particle method (`plain`, `swap`, `ins`), or `auto`, which is `exact`
            where that is cheap and no size is given for the particles.
        seed: Fixes the random numbers. A fresh one is drawn, and reported, if none is given.
        absorbing: States that kill on entry: labels, or text such as "3,7,10-14" or "@file".
        killing: One killing rate per state, or a file of them. The diagonal is then ignored.
        kind: `rates`, `transition` or `general`, where the matrix could be read several ways.
        origins: `rows` or `columns`: which of them the jumps start from.
        swap_rate: The rate A of `swap`; by default a quarter of the median state's total rate.
        effort: When a particle run stops, and its sizes.
        resources: The threads, or Ray, and the progress bar.
        out: A path or URL at which to keep the run, with its checkpoints.
        overwrite: Whether `out` may replace an earlier store.

    Raises:
        InputError: With the cause and the remedy. A run that does not converge raises nothing:
            see its `verdict`. Ctrl-C during a particle run returns what there is.
    """
    effort, method = effort or Effort(), str(method).lower()
    require(method in METHODS, f"--method is {method!r}. Choose one of {', '.join(METHODS)}.")
    if swap_rate is not None:
        require(method in ("auto", "swap"), "--swap-rate is for --method swap. Drop one of them.")
        require(0 <= swap_rate < math.inf, f"--swap-rate is {swap_rate}. Give a finite rate ≥ 0.")
        method = "swap"
    if method == "auto" and (effort.particles or effort.time or effort.shards > 1):
        method = "plain"
    options = {
        "model": model if isinstance(model, str | os.PathLike) else None,
        "method": method,
        "seed": checked_seed(seed),
        "absorbing": absorbing if isinstance(absorbing, str | os.PathLike) else None,
        "killing": killing if isinstance(killing, str | os.PathLike) else None,
        "kind": kind,
        "origins": origins,
        "swap_rate": swap_rate,
        "effort": dataclasses.asdict(effort),
    }
    if out is not None:
        Store(out).check_destination(overwrite)
    chain = read_chain(
        _example_or_source(model), absorbing=absorbing, killing=killing, kind=kind, origins=origins
    )
    if method in ("auto", "exact"):
        solved = _solve_exactly(chain, options)
        if solved is not None:
            return kept(solved, out, overwrite)
        options["method"] = "plain"
    from flemingviot.quasistationary.particle_run import ParticleRun

    run, resources = ParticleRun(chain, options), resources or Resources()
    if resources.ray in (None, "local"):
        run.check_memory()
    return cast(QsdResult, execute(run, resources, out, overwrite))


def _example_or_source(model: Any) -> Any:
    if not isinstance(model, str) or Path(model).exists():
        return model
    name = model.lower().replace("_", "-")
    require(
        name in examples.BY_NAME or Path(model).suffix or Path(model).name != model,
        f"{model} is neither a file nor a packaged example. The examples are "
        f"{', '.join(examples.BY_NAME)}.",
    )
    return examples.BY_NAME[name]() if name in examples.BY_NAME else model


def _solve_exactly(chain: KilledChain, options: dict[str, Any]) -> QsdResult | None:
    from flemingviot.matrices import exact

    pair = exact.solve(chain, cheap_only=options["method"] == "auto")
    if pair is None:
        return None
    notes = list(pair.notes)
    summary = {
        "verdict": CONVERGED,
        "reasons": [],
        "warnings": notes,
        "interrupted": False,
        "decay_rate": pair.decay_rate,
        "decay_rate_se": 0.0,
        "events": 0,
    }
    if any(
        options["effort"][size] is not None for size in ("particles", "time", "burn_in", "replicas")
    ):
        notes.append("Solved exactly, so the sizes given for a particle run had no effect.")
    laws = np.array([pair.qsd, pair.psi])
    return qsd_result(chain, summary, laws, 0 * laws, {}, options | {"method": "exact"})
