"""How the inputs and checkpoints of earlier releases are read.

A store names each record's class and fields. Whoever renames or reshapes one adds a line here, and
`tests/stores/` holds stores of each release to show that nothing was forgotten. An old name is
never given to another class.
"""

from collections.abc import Callable, Iterable
from typing import Any

from cluster.archive import RecordReader
from flemingviot.matrices.chain import KilledChain

_CLASSES = {"Crowd": "Particles", "Pace": "Load", "Parcel": "Migrants", "Record": "BatchMeans"}
"""Old name: new name."""

_FIELDS = {
    "Channels": {"twins": "parallel"},
    "Ensemble": {"crowd": "particles"},
    "Ladders": {"record": "history"},
    "Level": {"record": "history", "pace": "load"},
    "Replica": {"flights": "segments"},
}
"""By a class's present name: the old names of its fields, and their new ones."""

Build = Callable[..., Any]
"""Makes the record of a name, from its fields as keywords."""


def _given(build: Build, **old: Any) -> Any:
    """The input of any run, up to version 0.3."""
    if "data" in old:
        return build("CommittorInput", **old)
    keys, chain = old.get("description"), old.get("chain")
    if keys is not None and keys["kind"] == "reactions":
        keys = {"keep_unread": True} | keys  # Without this key, it holds every species.
    if chain is not None:
        keys = {"kind": "matrix", "chain": chain, "origin": keys, "states": old.get("rows")}
    layout = old.get("strata") or old.get("scale")
    histograms, wells = old.get("histograms") or {}, old.get("wells")
    return build("Setup", description=keys, histograms=histograms, wells=wells, layout=layout)


def _site(build: Build, given: Any, **plan: Any) -> Any:
    """The input of a `gibbs` run, up to version 0.3."""
    return given._replace(layout=build("LadderPlan", **plan))


def _strata(build: Build, grid: dict[str, Any], **old: Any) -> Any:
    """The layout of a `stratified` run, up to version 0.4. Its one grid stands in for its bins."""
    grid, duration = grid | {"positions": old.pop("positions", None)}, old.pop("duration")
    layout = build("BinLayout", bins=grid, steps=old.pop("steps"), duration=duration)
    rate = old["full_bins"] * old.pop("flight_cost" if "flight_cost" in old else "segment_cost")
    names = ["progress", "second progress"][: old["centres"].shape[1]]
    return build("Strata", layouts=[layout], coordinates=names, attempt_rate=rate / duration, **old)


_RESHAPED: dict[str, Callable[..., Any]] = {
    "Given": _given,
    "Grid": lambda build, **fields: fields,
    "Site": _site,
}


def reader(records: Iterable[type]) -> RecordReader:
    """It makes no class but these."""
    classes = {record.__name__: record for record in records}

    def build(name: str, /, **fields: Any) -> Any:
        if name in _RESHAPED:
            return _RESHAPED[name](build, **fields)
        if name == "Strata" and "grid" in fields:
            return _strata(build, **fields)
        name = _CLASSES.get(name, name)
        renamed = _FIELDS.get(name, {})
        return classes[name](**{renamed.get(key, key): value for key, value in fields.items()})

    return lambda name, fields: build(name, **fields)


def upgraded_input(given: Any, records: Iterable[type]) -> Any:
    """Version 0.1 stored a bare chain."""
    return reader(records)("Given", {"chain": given}) if isinstance(given, KilledChain) else given
