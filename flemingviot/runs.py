"""What every kind of run goes through: its store, its rounds, and being read or carried on."""

import contextlib
import importlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import Any, ClassVar, Protocol, Self

from cluster.errors import InputError, require
from cluster.journal import Journal, Outcome, read_outcome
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
    kind = str(attributes.get("run"))
    require(
        kind in _KINDS,
        f"{store.name} holds a {kind!r} run, which this flemingviot does not know. "
        "Upgrade flemingviot.",
    )
    require(
        all(isinstance(attributes.get(key), dict) for key in ("summary", "options")),
        f"{store.name} is damaged (it has no summary or no options). Restore it from a copy.",
    )
    place = _KINDS[kind][which]
    if which and "two_grids" in attributes["options"]:
        place = _ON_TWO_GRIDS.get(kind, place)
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
        attributes, interval = _live_attributes(run), resources.checkpoint_seconds
        creation = Journal.create(
            Store(out), overwrite, attributes, run.given, run.records, interval
        )
        journal = stack.enter_context(creation)
        journal.is_scratch = scratch
        return _carry_out(run, resources, journal)


def _carry_out(run: Run, resources: Resources, journal: Journal) -> Result:
    problem = getattr(run, "problem", None)
    if problem and "digest" in (problem.given.description or ()) and not journal.is_scratch:
        # Working the result out can take the model's own code, which `show` does not have.
        journal.outcome = lambda: _outcome(_so_far(run))
    result = None
    try:
        job: Job = run.job
        result = run.result(drive(job, run.program, resources, run.time_limit, journal))
        if not journal.is_scratch:
            with deferred_interrupt():
                journal.finish(*_outcome(result))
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


def load(path: Location, *, model: Any = None) -> Result:
    """Read a run from its store. One that is unfinished is read at its last checkpoint.

    No code is run but that of a `model` given here, as to `resume`. It is needed only if asked for.
    """
    store = Store(path)
    attributes = store.attributes()
    for _ in range(_READ_ATTEMPTS):
        try:
            result = _read(store, attributes, model)
        except InputError:
            if attributes == store.attributes():
                raise
        else:
            if attributes["running"] or attributes == store.attributes():
                return result
        attributes = store.attributes()  # A writer moved on while we read.
    raise InputError(f"{store.name} changes faster than it can be read. Try again.")


def _read(store: Store, attributes: dict[str, Any], model: Any) -> Result:
    kind = _class_of(store, attributes, 0)
    if outcome := read_outcome(store, attributes):
        with store.reading():
            return kind(outcome[0]["summary"], outcome[1], outcome[0]["options"])
    kind = _class_of(store, attributes, 1)
    journal = Journal(store, attributes, kind.records)
    given, snapshot = _input_of(journal), None if journal.number is None else journal.load()[0]
    options = attributes["options"]
    run = kind(given, options) if model is None else kind.resumed(given, options, {"model": model})
    if snapshot is not None:
        run.job.restore(snapshot)
    return _so_far(run)


def _input_of(journal: Journal) -> Any:
    """A run is stored with its files read. Refuse text wherever it would be taken for a path."""
    given = journal.given()
    if isinstance(given, dict):  # An experiment's counts and states.
        arrays = [given[key] for key in given.keys() - {"name", "notes", "read"}]
    else:  # A committor's coordinates and known law.
        method = getattr(given, "method", None)
        arrays = [getattr(given, "coordinates", None), getattr(method, "stationary", None)]
    require(
        all(one is None or _is_numeric(one) for one in arrays),
        f"{journal.store.name} names a file where it should hold numbers. Run it afresh.",
    )
    return given


def _is_numeric(value: Any) -> bool:
    return value.dtype.kind in "biuf" if hasattr(value, "dtype") else isinstance(value, int | float)


def _so_far(run: Run) -> Result:
    if not run.job.plan():
        return run.result(Stop.FINISHED)
    result = run.result(Stop.INTERRUPTED)
    result.summary["warnings"].append(_UNFINISHED)
    return result


def _outcome(result: Result) -> Outcome:
    return result.attributes(), result.variables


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

    A `qsd` run takes a new `rtol` or total `time`, and `seconds` for this stretch. A `committor`
    run takes a new total of `draws`, and needs again any `functions` that it was started with.
    No code is run because a store names it, so an `fv.Custom` must be given again as `model`: the
    object, or "file.py:name".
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
            changes.keys() <= {"model"},
            f"{store.name} holds a result alone, so it cannot be lengthened. Only a run of "
            "particles or draws that was given --out can.",
        )
        return load(path)
    kind = _class_of(store, attributes, 1)
    resources = resources or Resources()
    with Journal.reopen(store, kind.records, resources.checkpoint_seconds) as journal:
        run = kind.resumed(_input_of(journal), journal.attributes["options"], changes)
        journal.attributes |= _live_attributes(run)
        started = monotonic()
        result = _carry_out(run, resources, journal)
    return _followed_up(run, result, started, resources, path)
