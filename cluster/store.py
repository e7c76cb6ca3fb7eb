"""The Zarr store: one v3 group per run, on a local path or at an fsspec URL.

Arrays are written first, and only then named in the root's attributes. That one atomic write is the
commit, so a store that is cut off at any moment still opens as it was at the last.
"""

import contextlib
import json
import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cluster.errors import InputError, require

FORMAT_KEY = "flemingviot_format"
FORMAT_VERSION = 1
PRIVATE = "resume"
"""The subgroup for what only `resume` needs."""
_METADATA = "zarr.json"
_CHUNK_VALUES = 1 << 18

Location = str | os.PathLike[str]


class Variable(NamedTuple):
    """An array and the names of its dimensions."""

    dimensions: tuple[str, ...]
    values: np.ndarray


def with_error(
    name: str, dimensions: tuple[str, ...], values: np.ndarray, errors: np.ndarray
) -> dict[str, Variable]:
    """An array and its standard errors, by name."""
    return {name: Variable(dimensions, values), f"{name}_se": Variable(dimensions, errors)}


class WriteError(InputError):
    """The store could not be written. `result` is what the run had found, if anything."""

    result: Any = None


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


def check_writable(path: Path) -> None:
    """Refuse a path whose nearest existing folder cannot take a new entry."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    require(
        folder.is_dir() and os.access(folder, os.W_OK),
        f"{path}: {folder} is not a folder that can be written to. Choose another path.",
    )


class Store:
    """A place that holds, or will hold, a run."""

    def __init__(self, location: Location) -> None:
        import fsspec
        from fsspec.implementations.local import LocalFileSystem

        self.name = os.fspath(location)
        require(self.name, "The store's path is empty. Give a path or a URL.")
        self._files, self._root = LocalFileSystem(), self.name
        if "://" in self.name:
            try:
                self._files, self._root = fsspec.url_to_fs(self.name)
            except (ImportError, ValueError) as error:
                raise InputError(
                    f"{self.name}: {error}. Install what fsspec needs for it, or give a path."
                ) from error
        self.is_local = isinstance(self._files, LocalFileSystem)
        if self.is_local:
            self._root = str(Path(self._root).expanduser().resolve())

    @property
    def path(self) -> Path:
        """The folder of a local store."""
        return Path(self._root)

    def _zarr_place(self, name: str) -> Path | str:
        return self.path / name if self.is_local else f"{self.name.rstrip('/')}/{name}"

    def own_attributes(self) -> dict[str, Any] | None:
        """The root's attributes, if this is a store of ours."""
        try:
            attributes = json.loads(self._files.cat_file(f"{self._root}/{_METADATA}"))["attributes"]
            return attributes if FORMAT_KEY in attributes else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def attributes(self) -> dict[str, Any]:
        """The root's attributes; refuses what is not a store that this version reads."""
        found = self.own_attributes()
        if found is None:
            fault = "is not a flemingviot store" if self.exists() else "does not exist"
            raise InputError(f"{self.name} {fault}. Give the path that --out wrote.")
        require(
            found[FORMAT_KEY] <= FORMAT_VERSION,
            f"{self.name} has store format {found[FORMAT_KEY]}, and this flemingviot reads up to "
            f"{FORMAT_VERSION}. Upgrade flemingviot.",
        )
        return found

    def exists(self) -> bool:
        return bool(self._files.exists(self._root))

    def check_destination(self, overwrite: bool) -> None:
        """Refuse, before any work is done, a place where a store must not or cannot go."""
        with self.writing():
            if self.exists():
                require(
                    self.own_attributes() is not None,
                    f"{self.name} exists and is not a flemingviot store, so it is never replaced. "
                    "Choose another path for --out.",
                )
                require(
                    overwrite,
                    f"{self.name} already holds a run. Choose another path, give --overwrite, or "
                    "carry it on with `flemingviot resume`.",
                )
            if self.is_local:
                check_writable(self.path)

    @contextlib.contextmanager
    def writing(self, advice: str = "") -> Iterator[None]:
        """Turn a failure to write into a message."""
        try:
            yield
        except OSError as error:
            raise WriteError(
                f"{self.name}: the store could not be written ({error.strerror or error}). "
                + (advice or "Free some space, or choose another path.")
            ) from error

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Turn a failure to read into a message."""
        from zipfile import BadZipFile

        try:
            yield
        except (OSError, ValueError, KeyError, RuntimeError, BadZipFile) as error:
            raise InputError(
                f"{self.name} is damaged ({error}). Restore it from a copy, or run again."
            ) from error

    @contextlib.contextmanager
    def replacement(self) -> Iterator["Store"]:
        """An empty store to fill. On a local disk it takes this one's place only when whole."""
        if not self.is_local:
            if self.exists():
                self._files.rm(self._root, recursive=True)
            yield self
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=f".{self.path.name}.", dir=self.path.parent))
        new, old = staging / "new", staging / "old"
        try:
            new.mkdir()
            yield Store(new)
            if self.exists():
                self.path.rename(old)
            new.rename(self.path)
        finally:
            if old.exists() and not self.exists():
                old.rename(self.path)
            shutil.rmtree(staging)

    def commit(self, attributes: Mapping[str, Any]) -> None:
        """Replace the root's attributes, atomically and durably."""
        group: dict[str, Any] = {"zarr_format": 3, "node_type": "group", "attributes": {}}
        private = f"{self._root}/{PRIVATE}"
        if not self._files.exists(f"{private}/{_METADATA}"):
            self._files.makedirs(private, exist_ok=True)
            self._files.pipe_file(f"{private}/{_METADATA}", json.dumps(group).encode())
        group["attributes"] = plain_json({FORMAT_KEY: FORMAT_VERSION, **attributes})
        text = json.dumps(group, indent=1).encode()
        if not self.is_local:
            self._files.pipe_file(f"{self._root}/{_METADATA}", text)
            return
        draft = Path(private, "draft.json")
        draft.write_bytes(text)
        _flush(draft)
        draft.replace(self.path / _METADATA)

    def flush(self, name: str) -> None:
        """Have a local array reach the disk before a commit names it, in case power is lost."""
        if self.is_local:
            for file in (self.path / name).rglob("*"):
                _flush(file)

    def children(self, group: str) -> list[str]:
        """The names of what lies in a subgroup, less its own metadata."""
        paths = self._files.ls(f"{self._root}/{group}", detail=False, refresh=True)
        return sorted({path.rstrip("/").rpartition("/")[2] for path in paths} - {_METADATA})

    def remove(self, name: str) -> None:
        """Remove an array, if it is there. Its metadata goes first, so none is left half gone."""
        path = f"{self._root}/{name}"
        if self._files.exists(f"{path}/{_METADATA}"):
            self._files.rm_file(f"{path}/{_METADATA}")
        if self._files.exists(path):
            # fsspec's local `rm` fails once the working folder is gone, as a job's can be.
            shutil.rmtree(path) if self.is_local else self._files.rm(path, recursive=True)

    def create_array(self, name: str, dimensions: tuple[str, ...], **layout: Any) -> Any:
        import zarr

        self.remove(name)
        # Chunks of zeros are written too, so that a missing chunk always means damage.
        config: Any = {"write_empty_chunks": True}
        place = self._zarr_place(name)
        return zarr.create_array(place, dimension_names=dimensions, config=config, **layout)

    def open_array(self, name: str) -> Any:
        import zarr

        array = zarr.open_array(self._zarr_place(name), mode="r")
        if array.size and array.nchunks_initialized < array.nchunks:
            raise ValueError(f"part of the array {name} is missing")
        return array

    def write_variable(self, name: str, variable: Variable) -> None:
        values = np.asarray(variable.values)
        if values.dtype.kind in "UO":
            # Zarr v3 specifies strings of variable length only.
            values = values.astype(np.dtypes.StringDType())
        chunks: list[int] = []
        for length in reversed(values.shape):
            chunks.insert(0, max(1, min(length, _CHUNK_VALUES // math.prod(chunks))))
        layout = {"shape": values.shape, "dtype": values.dtype, "chunks": tuple(chunks)}
        self.create_array(name, variable.dimensions, **layout)[...] = values

    def read_variable(self, name: str) -> Variable:
        array = self.open_array(name)
        values = np.asarray(array[...])
        if values.dtype.kind == "T":
            values = np.array(values.tolist(), dtype=str)
        return Variable(tuple(array.metadata.dimension_names or ()), values)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
