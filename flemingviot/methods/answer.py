"""From the user's model and method to a result, for `qsd` and `gibbs` alike."""

import os
from typing import Any

from cluster.resources import Resources
from cluster.store import Location
from cluster.streams import generator
from flemingviot.methods.exact import solved_model
from flemingviot.methods.method import Method, SamplingMethod
from flemingviot.methods.run import MethodRun
from flemingviot.models.model import Model
from flemingviot.runs.execution import Run, execute, kept
from flemingviot.runs.prepared import Prepared, check_monitor
from flemingviot.runs.result import Result


class Direct:
    """The `Route` of a model whose own answer is wanted."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def solve(self, method: Method, cheap_only: bool) -> Result | None:
        return solved_model(self._model, method.options, cheap_only)

    def prepare(self, method: SamplingMethod) -> Prepared:
        prepared = method.prepare(self._model)
        self._model = prepared.model  # A second method need not enumerate it again.
        return prepared

    def run(self, method: SamplingMethod, prepared: Prepared) -> Run:
        return MethodRun(method, prepared)


def noted(**inputs: Any) -> dict[str, Any]:
    """For `Method.inputs`: text and paths, but no data."""
    return {k: v if isinstance(v, str | os.PathLike) else None for k, v in inputs.items()}


def answer(
    source: Any, method: Method, resources: Resources | None, out: Location | None, overwrite: bool
) -> Any:
    """`source` is what `read_source` gives."""
    resources = resources or Resources()
    if source.is_continuous:
        from flemingviot.continuum.route import Continuum

        started = method.start(Continuum(source, method), resources)
    else:
        model = source.build()
        if monitor := method.inputs.get("monitor"):  # Before a long solve or survey.
            check_monitor(monitor, list(model.observables(model.starts(1, 0, generator(0)))))
        started = method.start(Direct(model), resources)
    if isinstance(started, Result):
        return kept(started, out, overwrite)
    return execute(started, resources, out, overwrite)
