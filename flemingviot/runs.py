"""What every kind of run goes through: its store, its rounds, and being read or carried on."""

import contextlib
import importlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import Any, ClassVar, Protocol, Self

from cluster.errors import InputError, require
from cluster.journal import Journal
from cluster.program import Program
from cluster.resources import Resources
from cluster.rounds import Job, Stop, deferred_interrupt, drive
from cluster.store import Location, Store, WriteError
from flemingviot.result import NOT_CONVERGED, Result, store_attributes

# For each kind of run: where its result's class is, and where its `Run` is.
_KINDS = {
    "qsd": ("quasistationary.result.QsdResult", "quasistationary.particle_run.ParticleRun"),
    "committor": ("committors.result.CommittorResult", "committors.sampling_run.SamplingRun"),
    "gibbs": ("equilibrium.result.GibbsResult", "equilibrium.gibbs_run.GibbsRun"),
    "experiment": ("experiments.result.ExperimentResult", "experiments.run.ExperimentRun"),
}
_ON_TWO_GRIDS = {
    "qsd": "quasistationary.two_grids.TwoGridParticleRun",
    "gibbs": "equilibrium.two_grids.TwoGridGibbsRun",
}
_ON_TWO_GRIDS = {
    "qsd": "quasistationary.two_grids.TwoGridParticleRun",
    "gibbs": "equilibrium.two_grids.TwoGridGibbsRun",
}
_UNFINISHED = "The run is still going, or was cut off. `flemingviot resume` carries it on."
_READ_ATTEMPTS = 5


class Run(Protocol):
    """A run of rounds, which can be made again from what it was `given` and its `options`."""

    kind: ClassVar[str]
    records: ClassVar[Sequence[type]]
    """The classes that its input and its checkpoints hold."""
    given: Any
    options: dict[str, Any]
    job: Any
    program: Program
    time_limit: float | None

    def __init__(self, given: Any, options: dict[str, Any]) -> None: ...

    @classmethod
    def resumed(cls, given: Any, options: dict[str, Any], changes: dict[str, Any]) -> Self:
        """The stored run, with the user's `changes` to its length."""

    def result(self, stop: Stop) -> Result: ...


def _class_of(store: Store, attributes: dict[str, Any], which: int) -> Any:
    require(
        attributes["run"] in _KINDS,
        f"{store.name} holds a {attributes['run']!r} run, which this flemingviot does not know. "
        "Upgrade flemingviot.",
    )
    place = _KINDS[attributes["run"]][which]
    if which and "two_grids" in attributes["options"]:
        place = _ON_TWO_GRIDS.get(attributes["run"], place)
    module, _, name = place.rpartition(".")
    return getattr(importlib.import_module(f"flemingviot.{module}"), name)


def _live_attributes(run: Run) -> dict[str, Any]:
    summary = {"verdict": NOT_CONVERGED, "reasons": [_UNFINISHED], "warnings": []}
    return store_attributes(run.kind, summary | {"seed": run.options["seed"]}, run.options)


def execute(run: Run, resources: Resources, out: Location | None, overwrite: bool) -> Result:
    """Carry out a new run, and any that must take its place."""
    started = monotonic()
    return _followed_up(run, _execute(run, resources, out, overwrite), started, resources, out)


def _followed_up(
    run: Run, result: Result, started: float, resources: Resources, out: Location | None
) -> Result:
    """A run that finds its grids too coarse has a successor, which gets the time that is left."""
    spent = monotonic() - started
    left = None if run.time_limit is None else run.time_limit - spent
    # A successor takes about four times as long, and one that is cut short is worth less.
    if (
        result.interrupted
        or not hasattr(run, "successor")
        or (left is not None and left < 4 * spent)
    ):
        return result
    if (successor := run.successor(result)) is None:
        return result
    successor.time_limit = left
    return execute(successor, resources, out, overwrite=True)


def _execute(run: Run, resources: Resources, out: Location | None, overwrite: bool) -> Result:
    """With checkpoints, if it has a store or may lose workers."""
    if out is None and resources.ray is None:
        return run.result(drive(run.job, run.program, resources, run.time_limit))
    with contextlib.ExitStack() as stack:
        scratch = out is None
        if out is None:
            out = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="flemingviot-")), "run"
            )
        creation = Journal.create(
            Store(out), overwrite, _live_attributes(run), run.given, run.records
        )
        journal = stack.enter_context(creation)
        journal.is_scratch = scratch
        return _carry_out(run, resources, journal)


def _carry_out(run: Run, resources: Resources, journal: Journal) -> Result:
    journal.interval = resources.checkpoint_seconds
    result = None
    try:
        job: Job = run.job
        result = run.result(drive(job, run.program, resources, run.time_limit, journal))
        if not journal.is_scratch:
            with deferred_interrupt():
                journal.finish(result.attributes(), result.variables)
    except WriteError as error:
        error.result = result or run.result(Stop.INTERRUPTED)
        raise
    return result


def kept(result: Result, out: Location | None, overwrite: bool) -> Any:
    """A result that took no rounds, after it has been stored if that was asked."""
    try:
        if out is not None:
            result.save(out, overwrite)
    except WriteError as error:
        error.result = result
        raise
    return result


def load(path: Location) -> Result:
    """Read a run from its store. One that is unfinished is read at its last checkpoint."""
    store = Store(path)
    attributes = store.attributes()
    for _ in range(_READ_ATTEMPTS):
        try:
            result = _read(store, attributes)
        except InputError:
            if attributes == store.attributes():
                raise
        else:
            if attributes["running"] or attributes == store.attributes():
                return result
        attributes = store.attributes()  # A writer moved on while we read.
    raise InputError(f"{store.name} changes faster than it can be read. Try again.")


def _read(store: Store, attributes: dict[str, Any]) -> Result:
    if not attributes["running"]:
        kind = _class_of(store, attributes, 0)
        with store.reading():
            variables = {name: store.read_variable(name) for name in attributes["arrays"]}
        return kind(attributes["summary"], variables, attributes["options"])
    kind = _class_of(store, attributes, 1)
    journal = Journal(store, attributes, kind.records)
    given, snapshot = journal.given(), None if journal.number is None else journal.load()[0]
    run = kind(given, attributes["options"])
    if snapshot is not None:
        run.job.restore(snapshot)
    if not run.job.plan():
        return run.result(Stop.FINISHED)
    result = run.result(Stop.INTERRUPTED)
    result.summary["warnings"].append(_UNFINISHED)
    return result


def resume(
    path: Location,
    *,
    rtol: float | None = None,
    seconds: float | None = None,
    time: float | None = None,
    draws: int | None = None,
    functions: Mapping[str, Callable[[Any], Any]] | None = None,
    model: Any = None,
    resources: Resources | None = None,
) -> Result:
    """Carry on a stopped run from its last checkpoint, or lengthen a finished one.

    A `qsd` run takes a new `rtol` or total `time`, and `seconds` for this stretch; it needs again a
    `model` that was made of functions in no file. A `committor` run takes a new total of `draws`,
    and needs again any `functions` that it was started with.
    The result does not depend on where the run was stopped, nor on the `resources`.
    """
    store = Store(path)
    attributes = store.attributes()
    asked = {"rtol": rtol, "seconds": seconds, "time": time, "draws": draws, "functions": functions}
    changes = {
        name: value for name, value in (asked | {"model": model}).items() if value is not None
    }
    if "checkpoint" not in attributes:
        require(
            not changes,
            f"{store.name} holds a result alone, so it cannot be lengthened. Only a run of "
            "particles or draws that was given --out can.",
        )
        return load(path)
    kind = _class_of(store, attributes, 1)
    with Journal.reopen(store, kind.records) as journal:
        run = kind.resumed(journal.given(), journal.attributes["options"], changes)
        journal.attributes |= _live_attributes(run)
        started, resources = monotonic(), resources or Resources()
        result = _carry_out(run, resources, journal)
    return _followed_up(run, result, started, resources, path)
