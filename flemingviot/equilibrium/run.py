"""`fv.gibbs`: from the user's input to the law of a reversible model without its killing."""

import dataclasses
import os
from typing import Any, cast

from cluster.errors import require
from cluster.resources import Resources
from cluster.store import Location, Store
from cluster.streams import checked_seed
from flemingviot.equilibrium.gibbs_run import RULES, GibbsRun
from flemingviot.equilibrium.listed import listed_site
from flemingviot.equilibrium.result import GibbsResult
from flemingviot.equilibrium.sampling import Sampling
from flemingviot.matrices.reading import NOTHING_KILLED
from flemingviot.matrices.reversibility import NotReversible
from flemingviot.models.sources import is_described, named, read_source
from flemingviot.quasistationary.problem import Given
from flemingviot.readers.roles import Columns
from flemingviot.runs import Run, execute

_WITHOUT_ENERGY = "It has no energy. Use `qsd`, which gives the stationary law if nothing kills."


def gibbs(
    model: Any,
    *,
    method: str = "tempering",
    seed: int | None = None,
    absorbing: Any = None,
    kind: str | None = None,
    origins: str | None = None,
    columns: Columns = None,
    sampling: Sampling | None = None,
    resources: Resources | None = None,
    out: Location | None = None,
    overwrite: bool = False,
) -> GibbsResult:
    """The Gibbs law π of a reversible Markov process, whose energy is −log π. Killing is ignored.

    Args:
        model: Whatever `qsd` takes: a matrix, a described model, a file, or an example's name.
        method: `tempering`; its infinite-swapping limit, `infinite`; or `metropolis`.
        seed: Fixes the random numbers. A fresh one is drawn, and reported, if none is given.
        absorbing: States to leave out: labels, or text such as "3,7,10-14" or "@file".
        kind: `rates`, `transition` or `general`, where the matrix could be read several ways.
        origins: `rows` or `columns`: which of them the jumps start from.
        columns: The role of each column of a matrix's or a graph's table, as in "from,to,rate".
        sampling: When the run stops, and its sizes.
        resources: The threads, or Ray, and the progress bar.
        out: A path or URL at which to keep the run, with its checkpoints.
        overwrite: Whether `out` may replace an earlier store.

    Raises:
        InputError: With the cause and the remedy, as for a model that is not reversible. A run that
            does not converge raises nothing: see its `verdict`. Ctrl-C returns what there is.
    """
    method, sampling = str(method).lower(), sampling or Sampling()
    require(method in RULES, f"--method is {method!r}. Choose one of {', '.join(RULES)}.")
    require(
        method != "metropolis" or (sampling.rungs is None and sampling.hottest is None),
        "--rungs and --hottest are for a ladder. Drop them, or use --method tempering.",
    )
    options = {
        "model": model if isinstance(model, str | os.PathLike) else None,
        "method": method,
        "seed": checked_seed(seed),
        "absorbing": absorbing if isinstance(absorbing, str | os.PathLike) else None,
        "kind": kind,
        "origins": origins,
        "columns": columns,
        "sampling": dataclasses.asdict(sampling),
    }
    if out is not None:
        Store(out).check_destination(overwrite)
    source = read_source(model, absorbing=absorbing, kind=kind, origins=origins, columns=columns)
    with named(model):
        try:
            run = _run_of(source, options)
            return cast(GibbsResult, execute(run, resources or Resources(), out, overwrite))
        except NotReversible as error:
            raise NotReversible(error.cause, _WITHOUT_ENERGY) from None


def _run_of(source: Any, options: dict[str, Any]) -> Run:
    if not is_described(source):
        notes = tuple(note for note in source.notes if note != NOTHING_KILLED)
        return GibbsRun(listed_site(Given(dataclasses.replace(source, notes=notes))), options)
    if not source.is_continuous:
        return GibbsRun.of_model(source, options)
    from flemingviot.continuum.lines import Goal
    from flemingviot.continuum.planning import plan_grids
    from flemingviot.equilibrium.two_grids import TwoGridGibbsRun

    plan = plan_grids(source, Goal(options["sampling"]["rtol"], kills=False))
    return TwoGridGibbsRun.new(source, plan, options)
