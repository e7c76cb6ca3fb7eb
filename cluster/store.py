"""The Zarr store: one v3 group per run, on a local path or at an fsspec URL.

Arrays are written first, and only then named in the root's attributes. That one atomic write is the
commit, so a store that is cut off at any moment still opens as it was at the last.

A store may be someone else's, and may hold the user's own files. So no name that it gives is used
unchecked, and nothing is removed but the files that make up an array of ours.
"""

import contextlib
import json
import math
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cluster.errors import InputError, require
from cluster.places import DAMAGE, Folder, Unreachable, place_of

FORMAT_KEY = "flemingviot_format"
FORMAT_VERSION = 1
PRIVATE = "resume"
"""The subgroup for what only `resume` needs."""
_METADATA = "zarr.json"
_CHUNK_VALUES = 1 << 18
_NAME = re.compile(rf"(?!\.|{PRIVATE}\Z|zarr\.json\Z)[^/\\\x00-\x1f]+")
# An array's metadata and chunks, and Zarr's drafts of them.
_ARRAY_FILE = r"/(zarr\.json|c(/\d+)*|(zarr|c(/\d+)*)\.[0-9a-f]+\.partial)"
# Those that we write. Zarr would load any that an array names, and one of them unpickles.
_CODECS = {"bytes", "vlen-utf8", "zstd", "blosc"}
_CHECK_URL = "Check the URL, the network and your credentials, and try again."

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


def plain_array(values: Any) -> np.ndarray:
    """With any text as strings of fixed length."""
    values = np.asarray(values)
    return np.array(values.tolist(), dtype=str) if values.dtype.kind in "OT" else values


def holds_run(attributes: Mapping[str, Any] | None) -> bool:
    """A new store at a URL at first holds only its writer's lease."""
    return "running" in (attributes or ())


def is_name(name: Any) -> bool:
    """Whether an array may be called so: one step down from its group, and no more."""
    return isinstance(name, str) and bool(_NAME.fullmatch(name))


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
        self.name = os.fspath(location)
        require(self.name, "The store's path is empty. Give a path or a URL.")
        self.place = place_of(self.name)

    @property
    def is_local(self) -> bool:
        return isinstance(self.place, Folder)

    def path(self, key: str = "") -> Path:
        """The folder of a local store, or a file in it."""
        assert isinstance(self.place, Folder)
        return self.place.path(key)

    def exists(self) -> bool:
        return self.place.exists()

    def own_attributes(self) -> dict[str, Any] | None:
        """The root's attributes, if this is a store of ours in a format that this version reads."""
        found = self._read_attributes()
        # Some clients report a failed request as a missing object.
        return found if found or self.is_local else self._read_attributes()

    def _read_attributes(self) -> dict[str, Any] | None:
        text = self.place.read(_METADATA)
        try:
            attributes = json.loads(text or "")["attributes"]
            version = int(attributes[FORMAT_KEY])
        except DAMAGE:
            return None
        require(
            version <= FORMAT_VERSION,
            f"{self.name} has store format {version}, and this flemingviot reads up to "
            f"{FORMAT_VERSION}. Upgrade flemingviot.",
        )
        return attributes

    def attributes(self) -> dict[str, Any]:
        """The root's attributes; refuses what is not a store that holds a run."""
        with self.reading():
            found = self.own_attributes()
            if found is None:
                fault = "is not a flemingviot store" if self.exists() else "does not exist"
                raise InputError(f"{self.name} {fault}. Give the path that --out wrote.")
            require(
                holds_run(found),
                f"{self.name} holds nothing yet: its run is starting, or was cut off as it "
                "started. Wait, or start it again.",
            )
            for name in found["arrays"]:
                if not is_name(name):
                    raise ValueError(f"{name!r} is not the name of an array in it")
        return found

    def check_destination(self, overwrite: bool) -> None:
        """Refuse, before any work is done, a place where a store must not or cannot go."""
        with self.writing():
            if self.exists():
                found = self.own_attributes()
                require(
                    found is not None,
                    f"{self.name} exists and is not a flemingviot store, so it is never replaced. "
                    "Choose another path for --out.",
                )
                require(
                    overwrite or not holds_run(found),
                    f"{self.name} already holds a run. Choose another path, give --overwrite, or "
                    "carry it on with `flemingviot resume`.",
                )
            if self.is_local:
                check_writable(self.path(_METADATA if self.exists() else ""))

    @contextlib.contextmanager
    def writing(self, note: str = "") -> Iterator[None]:
        """Turn a failure or refusal to write into a `WriteError`. The `note` says what is safe."""
        try:
            yield
        except OSError as error:
            remedy = "Free some space, or choose another path." if self.is_local else _CHECK_URL
            raise WriteError(
                f"{self.name}: the store could not be written ({error.strerror or error}). "
                f"{remedy} {note}".rstrip()
            ) from error
        except WriteError:
            raise
        except InputError as error:
            raise WriteError(str(error)) from error

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Turn a failure to read into a message."""
        try:
            yield
        except InputError:
            raise
        except (FileNotFoundError, *DAMAGE) as error:
            raise InputError(
                f"{self.name} is damaged ({error}). Restore it from a copy, or run again."
            ) from error
        except OSError as error:
            remedy = _CHECK_URL if isinstance(error, Unreachable) else "Check its permissions."
            raise InputError(
                f"{self.name} could not be read ({error.strerror or error}). {remedy}"
            ) from error

    @contextlib.contextmanager
    def staged(self) -> Iterator["Store"]:
        """An empty store to fill, which appears in this new local one's place only when whole."""
        path = self.path()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".flemingviot-", dir=path.parent) as staging:
            new = Path(staging, "new")
            new.mkdir()
            yield Store(new)
            self.check_destination(False)  # Another run may have got there meanwhile.
            new.rename(path)

    def commit(self, attributes: Mapping[str, Any]) -> None:
        """Replace the root's attributes, atomically and durably."""
        group: dict[str, Any] = {"zarr_format": 3, "node_type": "group", "attributes": {}}
        draft, private = f"{PRIVATE}/draft.json", f"{PRIVATE}/{_METADATA}"
        root = group | {"attributes": plain_json({FORMAT_KEY: FORMAT_VERSION, **attributes})}
        self.place.write(_METADATA, json.dumps(root, indent=1).encode(), draft)
        if self.place.read(private) is None:
            self.place.write(private, json.dumps(group).encode(), draft)

    def files(self, name: str) -> list[str]:
        """What lies where an array of this name keeps its files, with its metadata first."""
        pattern = re.compile(f"{re.escape(name)}({_ARRAY_FILE})?")
        found = self.place.keys(name, pattern.fullmatch)
        return sorted(found, key=lambda key: key != f"{name}/{_METADATA}")

    def private_arrays(self, pattern: str) -> set[str]:
        """The names in the private subgroup that match, of arrays that may be half written."""
        wanted = re.compile(f"{PRIVATE}/({pattern}){_ARRAY_FILE}")
        return {key.split("/")[1] for key in self.place.keys(PRIVATE, wanted.fullmatch)}

    def is_array(self, name: str) -> bool:
        """Whether this is an array or what is left of one, and not a file or a group."""
        text = self.place.read(f"{name}/{_METADATA}")
        try:
            return (
                json.loads(text)["node_type"] == "array" if text else name not in self.files(name)
            )
        except DAMAGE:
            return False

    def flush(self, name: str) -> None:
        """Have an array reach the disk before a commit names it, in case power is lost."""
        if isinstance(self.place, Folder):
            self.place.flush(self.files(name))

    def remove(self, name: str) -> None:
        """Remove an array's own files. Its metadata goes first, so none is left half gone."""
        if self.is_array(name):
            self.place.delete(self.files(name))

    def create_array(self, name: str, dimensions: tuple[str, ...], **layout: Any) -> Any:
        """An empty array, under a name that the caller knows to be free."""
        import zarr

        # Chunks of zeros are written too, so that a missing chunk always means damage.
        layout |= {"config": {"write_empty_chunks": True}, "dimension_names": dimensions}
        place = self.place.for_zarr(name)

        def create() -> Any:
            # An attempt that seemed to fail may have left this. Zarr's `overwrite` takes all.
            self.place.delete([f"{name}/{_METADATA}"])
            return zarr.create_array(place, zarr_format=3, **layout)

        return self.place.request(create)

    def open_array(self, name: str) -> Any:
        import zarr

        files = set(self.files(name))
        text = self.place.read(f"{name}/{_METADATA}")
        if text is None:
            raise ValueError(f"the array {name} is missing")
        metadata = json.loads(text)
        if metadata["zarr_format"] != 3 or {one["name"] for one in metadata["codecs"]} - _CODECS:
            raise ValueError(f"the array {name} is not encoded as flemingviot writes")
        place = self.place.for_zarr(name)
        array = self.place.request(lambda: zarr.open_array(place, mode="r", zarr_format=3))
        chunks = map(array.metadata.encode_chunk_key, np.ndindex(array.cdata_shape))
        if array.size and not all(f"{name}/{chunk}" in files for chunk in chunks):
            raise ValueError(f"part of the array {name} is missing")
        return array

    def write_variable(self, name: str, variable: Variable) -> None:
        from zarr.codecs import ZstdCodec

        values = np.asarray(variable.values)
        if values.dtype.kind in "UO":
            # Zarr v3 specifies strings of variable length only.
            values = values.astype(np.dtypes.StringDType())
        chunks: list[int] = []
        for length in reversed(values.shape):
            chunks.insert(0, max(1, min(length, _CHUNK_VALUES // math.prod(chunks))))
        layout = {"shape": values.shape, "dtype": values.dtype, "chunks": tuple(chunks)}
        array = self.create_array(name, variable.dimensions, compressors=ZstdCodec(), **layout)
        self.place.request(lambda: array.set_basic_selection(..., values))

    def read_variable(self, name: str) -> Variable:
        array = self.open_array(name)
        values = plain_array(self.place.request(lambda: array[...]))
        return Variable(tuple(array.metadata.dimension_names or ()), values)
