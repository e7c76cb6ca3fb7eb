"""`fv.qsd`: from the user's input to a result, by the quickest method that is right."""

import dataclasses
import math
import os
from typing import Any, cast

from cluster.errors import require
from cluster.resources import Resources
from cluster.store import Location, Store
from cluster.streams import checked_seed
from flemingviot.models.sources import is_described, named, read_source
from flemingviot.quasistationary.effort import Effort, checked_bins
from flemingviot.quasistationary.result import QsdResult
from flemingviot.quasistationary.routes import ChainRoute, ContinuumRoute, ModelRoute, Route
from flemingviot.readers.roles import Columns
from flemingviot.runs import execute, kept

METHODS = "auto", "exact", "plain", "swap", "ins", "stratified"
_SIZES = "particles", "time", "burn_in", "replicas"


def qsd(
    model: Any,
    *,
    method: str = "auto",
    seed: int | None = None,
    absorbing: Any = None,
    killing: Any = None,
    kind: str | None = None,
    origins: str | None = None,
    columns: Columns = None,
    swap_rate: float | None = None,
    bins: int | None = None,
    progress: Any = None,
    effort: Effort | None = None,
    resources: Resources | None = None,
    out: Location | None = None,
    overwrite: bool = False,
) -> QsdResult:
    """The quasi-stationary distribution and decay rate of a killed Markov process.

    Args:
        model: A square array, sparse matrix or data frame; a `Diffusion`, `Reactions`, `Epidemic`
            or `Custom`; the path of a file that holds any of these; or a packaged example's name.
        method: `exact`, a particle method (`plain`, `swap`, `ins`, `stratified`), or `auto`, which
            is `exact` where that is cheap, and otherwise chooses by a short pilot run.
        seed: Fixes the random numbers. A fresh one is drawn, and reported, if none is given.
        absorbing: States that kill on entry: labels, or text such as "3,7,10-14" or "@file".
        killing: One killing rate per state, or a file of them. The diagonal is then ignored.
        kind: `rates`, `transition` or `general`, where the matrix could be read several ways.
        origins: `rows` or `columns`: which of them the jumps start from.
        columns: The role of each column of a matrix's or a graph's table, as in "from,to,rate".
        swap_rate: The rate A of `swap`; by default a quarter of the median state's total rate.
        bins: The most bins that `stratified` may use; by default, as many as the barrier needs.
        progress: The coordinate along which they lie. For a model, a formula or two; for a matrix,
            one number per state, a file of them, or a function of the states' labels.
        effort: When a particle run stops, and its sizes.
        resources: The threads, or Ray, and the progress bar.
        out: A path or URL at which to keep the run, with its checkpoints.
        overwrite: Whether `out` may replace an earlier store.

    Raises:
        InputError: With the cause and the remedy. A run that does not converge raises nothing:
            see its `verdict`. Ctrl-C during a particle run returns what there is.
    """
    effort, binned = effort or Effort(), bins is not None or progress is not None
    method = _chosen_method(str(method).lower(), effort, swap_rate, binned)
    options = {
        "model": model if isinstance(model, str | os.PathLike) else None,
        "method": method,
        "seed": checked_seed(seed),
        "absorbing": absorbing if isinstance(absorbing, str | os.PathLike) else None,
        "killing": killing if isinstance(killing, str | os.PathLike) else None,
        "kind": kind,
        "origins": origins,
        "columns": columns,
        "swap_rate": swap_rate,
        "bins": checked_bins(bins),
        "progress": progress if isinstance(progress, str | os.PathLike) else None,
        "effort": dataclasses.asdict(effort),
    }
    if out is not None:
        Store(out).check_destination(overwrite)
    source = read_source(
        model, absorbing=absorbing, killing=killing, kind=kind, origins=origins, columns=columns
    )
    resources = resources or Resources()
    if not is_described(source):
        return _run(ChainRoute(source, progress), options, resources, out, overwrite)
    with named(model):
        source = source if progress is None else source.with_progress(progress)
        route = ContinuumRoute(source, effort.rtol) if source.is_continuous else ModelRoute(source)
        return _run(route, options, resources, out, overwrite)


def _chosen_method(method: str, effort: Effort, swap_rate: float | None, binned: bool) -> str:
    """An option that belongs to one method chooses it."""
    require(method in METHODS, f"--method is {method!r}. Choose one of {', '.join(METHODS)}.")
    if swap_rate is not None:
        require(method in ("auto", "swap"), "--swap-rate is for --method swap. Drop one of them.")
        require(0 <= swap_rate < math.inf, f"--swap-rate is {swap_rate}. Give a finite rate ≥ 0.")
        method = "swap"
    if binned:
        require(
            method in ("auto", "stratified"),
            "--bins and --progress are for --method stratified. Drop them, or choose that method.",
        )
        method = "stratified"
    return "plain" if method == "auto" and (effort.particles or effort.time) else method


def _run(
    route: Route,
    options: dict[str, Any],
    resources: Resources,
    out: Location | None,
    overwrite: bool,
) -> QsdResult:
    method = options["method"]
    tries_exact = method == "exact" or (method == "auto" and options["effort"]["shards"] == 1)
    if tries_exact and (result := route.solve(options | {"method": "exact"}, method == "auto")):
        if any(options["effort"][size] is not None for size in _SIZES):
            note = "Solved exactly, so the sizes given for a particle run had no effect."
            result.warnings.append(note)
        return kept(result, out, overwrite)
    from flemingviot.quasistationary.pilot import why_stratify

    options = options | {"method": "plain" if method == "auto" else method}
    problem = route.prepare(options)
    if method == "auto" and (reason := why_stratify(problem, options, resources)):
        options |= {"method": "stratified", "chosen_because": reason}
        problem = route.prepare(options)
    run = route.run(problem, options)
    if resources.ray in (None, "local"):
        run.check_memory()
    return cast(QsdResult, execute(run, resources, out, overwrite))
