"""The Zarr store: one v3 group per run, with named dimensions and JSON attributes."""

import json
import math
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cluster.errors import InputError, require

FORMAT_KEY = "flemingviot_format"
FORMAT_VERSION = 1
_CHUNK_VALUES = 1 << 18


class Variable(NamedTuple):
    """An array and the names of its dimensions."""

    dimensions: tuple[str, ...]
    values: np.ndarray


def plain_json(value: Any) -> Any:
    """`value` in JSON's own types. What is not finite becomes null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _format_of(path: Path) -> int | None:
    try:
        return json.loads((path / "zarr.json").read_bytes())["attributes"][FORMAT_KEY]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def check_writable(path: Path) -> None:
    """Refuse a path whose nearest existing folder cannot take a new entry."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    require(
        folder.is_dir() and os.access(folder, os.W_OK),
        f"{path}: {folder} is not a folder that can be written to. Choose another path.",
    )


def check_destination(path: Path, overwrite: bool) -> None:
    """Refuse, before any work is done, a path where a store must not or cannot go."""
    if os.path.lexists(path):
        require(
            _format_of(path) is not None,
            f"{path} exists and is not a flemingviot store, so it is never replaced. "
            "Choose another path for --out.",
        )
        require(overwrite, f"{path} already holds a run. Choose another path, or give --overwrite.")
    check_writable(path)


def write(
    path: Path, attributes: Mapping[str, Any], variables: Mapping[str, Variable], overwrite: bool
) -> None:
    """Write a whole store beside `path`, then move it there: a failure replaces nothing."""
    import zarr

    check_destination(path, overwrite)
    target = path.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
        new, old = staging / "new", staging / "old"
        try:
            stamped = plain_json({FORMAT_KEY: FORMAT_VERSION, **attributes})
            group = zarr.create_group(new, zarr_format=3, attributes=stamped)
            for name, variable in variables.items():
                _write_array(group, name, variable)
            if target.exists():
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(staging)
    except OSError as error:
        raise InputError(
            f"{path}: the store could not be written ({error.strerror}). "
            "Free some space or choose another path."
        ) from error


def _write_array(group: Any, name: str, variable: Variable) -> None:
    values = np.asarray(variable.values)
    if values.dtype.kind in "UO":
        # Zarr v3 specifies strings of variable length only.
        values = values.astype(np.dtypes.StringDType())
    chunks: list[int] = []
    for length in reversed(values.shape):
        chunks.insert(0, max(1, min(length, _CHUNK_VALUES // math.prod(chunks))))
    # Chunks of zeros are written too, so that a missing chunk always means damage.
    array = group.create_array(
        name,
        shape=values.shape,
        dtype=values.dtype,
        chunks=tuple(chunks),
        dimension_names=variable.dimensions,
        config={"write_empty_chunks": True},
    )
    array[...] = values


def read(path: Path) -> tuple[dict[str, Any], dict[str, Variable]]:
    """The attributes and the root group's arrays."""
    import zarr

    require(path.exists(), f"{path} does not exist. Give the path that --out wrote.")
    version = _format_of(path)
    if version is None:
        raise InputError(f"{path} is not a flemingviot store. Give the path that --out wrote.")
    require(
        version <= FORMAT_VERSION,
        f"{path} has store format {version}, and this flemingviot reads up to {FORMAT_VERSION}. "
        "Upgrade flemingviot.",
    )
    try:
        group: Any = zarr.open_group(path, mode="r")
        variables = {name: _read_array(array) for name, array in sorted(group.arrays())}
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged ({error}). Restore it from a copy, or run again."
        ) from error
    return dict(group.attrs), variables


def _read_array(array: Any) -> Variable:
    if array.size and array.nchunks_initialized < array.nchunks:
        raise ValueError(f"part of the array {array.basename} is missing")
    values = np.asarray(array[...])
    if values.dtype.kind == "T":
        values = np.array(values.tolist(), dtype=str)
    return Variable(tuple(array.metadata.dimension_names or ()), values)
