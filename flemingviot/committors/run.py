"""`committor`: read, count, estimate, sample and report."""

from numbers import Real
from typing import Any

from cluster.errors import require
from cluster.resources import Resources
from cluster.rounds import Stop, drive
from cluster.streams import fresh_seed
from flemingviot.committors.data import read_data
from flemingviot.committors.options import (
    Extras,
    Method,
    Reading,
    check_whole,
    recorded,
    resolve_sampler,
)
from flemingviot.committors.report import Report
from flemingviot.committors.result import CommittorResult
from flemingviot.committors.samplers import make_sampler
from flemingviot.committors.study import Study
from mcmc.sampling import Posterior, Sampling

_MOST_CHAINS, _MOST_DRAWS, _MOST_KEPT_VALUES = 1024, 10**12, 10**8


def committor(
    data: Any,
    source: Any,
    target: Any,
    lag: int = 1,
    *,
    counts: bool = False,
    rates: bool = False,
    sampler: str | Method = "dirichlet",
    prior: str = "sparse",
    draws: int | None = None,
    chains: int | None = None,
    level: float = 0.95,
    paths: bool = False,
    seed: int | None = None,
    reading: Reading | None = None,
    extras: Extras | None = None,
    resources: Resources | None = None,
) -> CommittorResult:
    """The chance of reaching `target` before `source` from each state, with its uncertainty.

    `data` is a trajectory of labels, a file of one, or a list of either. With `counts` it is a
    count matrix, and with `rates` a known generator or transition matrix, for which nothing is
    sampled. `source` and `target` are labels: one, several, "3,7,10-14" or "@file".

    `sampler` is dirichlet, reversible, langevin or bootstrap, or a `Reversible`, `Langevin` or
    `Bootstrap` with options. It makes `draws` draws in all, by default as many as it needs.
    Intervals hold probability `level`. `paths` adds the stationary law, the backward committor,
    the flux, the rate and the passage times. Ctrl-C returns what has been drawn so far.
    """
    reading, extras = reading or Reading(), extras or Extras()
    name, method = resolve_sampler(sampler)
    check_whole(lag, "--lag", 1)
    check_whole(draws, "--draws", 2, _MOST_DRAWS)
    check_whole(chains, "--chains", 1, _MOST_CHAINS)
    check_whole(seed, "--seed", 0)
    require(
        isinstance(level, Real) and 0 < level < 1,
        f"--level cannot be {level!r}. Give a probability between 0 and 1, such as 0.95.",
    )
    require(not (counts and rates), "--counts and --rates exclude each other. Give one of them.")
    require(
        not rates or ((name, prior) == ("dirichlet", "sparse") and not extras.functions),
        "With --rates the matrix is known, so nothing is sampled. Leave out --sampler, --prior "
        "and any functions.",
    )
    kind = "counts" if counts else "rates" if rates else "trajectories"
    seed = fresh_seed() if seed is None else int(seed)
    options = {"input": kind, "lag": lag, "sampler": name, "prior": prior, "draws": draws}
    options |= {"chains": chains, "level": level, "paths": paths, "seed": seed}
    options |= recorded(reading) | recorded(method)
    options |= {"keep_draws": extras.keep_draws, "functions": list(extras.functions)}

    read = read_data(data, kind, (source, target), lag, reading)
    if rates:
        return Report(Study(read, None, lag, paths, extras), options).result()
    drawer, read = make_sampler(read, method, prior, lag, reading.counting)
    study = Study(read, drawer if name == "reversible" else None, lag, paths, extras)
    posterior = Posterior(drawer, study.measures(drawer))
    keep = min(extras.keep_draws, draws or extras.keep_draws)
    require(
        keep * posterior.width <= _MOST_KEPT_VALUES,
        f"--keep-draws {keep:,} would store {keep * posterior.width:,} numbers, and the limit is "
        f"{_MOST_KEPT_VALUES:,}. Keep {_MOST_KEPT_VALUES // posterior.width:,} draws or fewer.",
    )
    report = Report(study, options)
    job = Sampling(posterior, draws, chains, keep)
    stop = drive(job, posterior.advance, seed, resources or Resources())
    report.add_draws(job, interrupted=stop is Stop.INTERRUPTED)
    return report.result()
