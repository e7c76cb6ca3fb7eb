"""`fv.qsd`: from the user's input to a result, by the quickest method that is right."""

from typing import Any

from cluster.errors import require
from cluster.resources import Resources
from cluster.store import Location
from cluster.streams import checked_seed
from flemingviot.methods.answer import answer, noted
from flemingviot.methods.auto import Auto
from flemingviot.methods.method import METHODS, method_class
from flemingviot.models.sources import named, read_source
from flemingviot.readers.roles import Columns
from flemingviot.runs.execution import check_destination
from flemingviot.runs.law_results import QsdResult
from flemingviot.runs.options import Effort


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
    bins: Any = None,
    features: Any = None,
    progress: Any = None,
    monitor: str | None = None,
    effort: Effort | None = None,
    resources: Resources | None = None,
    out: Location | None = None,
    overwrite: bool = False,
) -> QsdResult:
    """The quasi-stationary distribution and decay rate of a killed Markov process.

    Args:
        model: A square array, sparse matrix or data frame; a `Diffusion`, `Reactions`, `Epidemic`,
            `Custom` or `Simulator`; the path of a file that holds any of these; or a packaged
            example's name.
        method: `exact`, a particle method (`plain`, `swap`, `ins`, `stratified`), or `auto`, which
            is `exact` where that is cheap, and otherwise chooses by a short pilot run.
        seed: Fixes the random numbers. A fresh one is drawn, and reported, if none is given.
        absorbing: States that kill on entry: labels, or text such as "3,7,10-14" or "@file".
        killing: One killing rate per state, or a file of them. The diagonal is then ignored.
        kind: `rates`, `transition` or `general`, where the matrix could be read several ways.
        origins: `rows` or `columns`: which of them the jumps start from.
        columns: The role of each column of a matrix's or a graph's table, as in "from,to,rate".
        swap_rate: The rate A of `swap`; by default a quarter of the median state's total rate.
        bins: The most bins that `stratified` may use; by default, as many as the barriers need. Or
            the edges between them: a list, or one list for each of the `features`.
        features: What they lie along, in place of the model's own. For a model, a list of formulas
            or functions; for a matrix, a list of what `progress` takes.
        progress: The same. For a matrix: one number per state, a file of them, or a function of
            the states' labels.
        monitor: The observable that `rtol` and the verdict are about, in place of the decay rate.
        effort: When a particle run stops, and its sizes.
        resources: The threads, or Ray, and the progress bar.
        out: A path or URL at which to keep the run, with its checkpoints.
        overwrite: Whether `out` may replace an earlier store.

    Raises:
        InputError: With the cause and the remedy. A run that does not converge raises nothing:
            see its `verdict`. Ctrl-C during a particle run returns what there is.
    """
    own = {"swap_rate": swap_rate, "bins": bins, "features": features, "progress": progress}
    chosen = _chosen_method(str(method).lower(), [k for k, v in own.items() if v is not None])
    inputs = own | noted(model=model, absorbing=absorbing, killing=killing)
    inputs |= noted(features=features, progress=progress) | (
        {"monitor": monitor} if monitor else {}
    )
    require(
        features is None or progress is None, "--features and --progress mean the same. Drop one."
    )
    inputs |= {"kind": kind, "origins": origins, "columns": columns}
    own = {name: inputs[name] for name in chosen.own_options() if name in own}
    solver = chosen(checked_seed(seed), effort or Effort(), inputs, **own)
    check_destination(out, overwrite)
    source = read_source(
        model, absorbing=absorbing, killing=killing, kind=kind, origins=origins, columns=columns
    )
    with named(model):
        for key, given in ("features", features), ("progress", progress):
            source = source if given is None else source.with_features(key, given)
        return answer(source, solver, resources, out, overwrite)


def _chosen_method(name: str, given: list[str]) -> Any:
    """An option that belongs to one method chooses it, in place of `auto`."""
    chosen = method_class("qsd", name)
    for option in given:
        classes = (method_class("qsd", other) for other in METHODS["qsd"])
        owner = next(one for one in (chosen, *classes) if option in one.own_options())
        require(
            chosen in (owner, Auto),
            f"--{option.replace('_', '-')} is for --method {owner.name}. Drop it, or choose that "
            "method.",
        )
        chosen = owner
    return chosen
