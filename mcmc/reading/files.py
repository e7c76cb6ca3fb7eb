"""Opening a user's file, whatever its name: its first bytes tell its format."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from cluster.errors import InputError, require

Format = Literal["npy", "npz", "matrix market", "text"]

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_UNREAD = {
    b"\x80": "a pickle, which could run code and is never loaded",
    b"\x89HDF": "an HDF5 file",
    b"MATLAB": "a MATLAB file",
    b"PAR1": "a Parquet file",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked. Whatever goes wrong in reading them names the file."""
    try:
        require(path.exists(), f"{path} does not exist. Check the name and the current folder.")
        require(not path.is_dir(), f"{path} is a folder. Name the files in it, as in {path}/*.")
        require(path.is_file(), f"{path} is a pipe or a device. Save its output to a file first.")
        with path.open("rb") as raw:
            start = raw.peek(8)
            unpack = next((f for mark, f in _UNPACKERS.items() if start.startswith(mark)), None)
            yield raw if unpack is None else unpack(raw)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, or as .npy.") from None
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise InputError(f"{path} cannot be read: {cause}. Check the file.") from None


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    with open_bytes(path) as stream, io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
        yield text


def format_of(path: Path) -> Format:
    with open_bytes(path) as stream:
        start = stream.read(64)
    for mark, what in _UNREAD.items():
        require(not start.startswith(mark), f"{path} is {what}. Save it as .npy, .npz or CSV.")
    if start.startswith(b"\x93NUMPY"):
        return "npy"
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "npz"
    return "matrix market" if b"%matrixmarket" in start.lower() else "text"


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz file by name, or that of an .npy file, mapped if it is not packed."""
    with open_bytes(path) as stream:
        try:
            if isinstance(stream, io.BufferedReader) and format_of(path) == "npy":
                return {"": np.load(path, mmap_mode="r", allow_pickle=False)}
            loaded = np.load(stream, allow_pickle=False)
            arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except (ValueError, MemoryError) as error:
            if "object" in str(error).lower():
                raise InputError(
                    f"{path} holds Python objects, and is never unpickled since that could run "
                    "code. Save plain arrays; for several, use numpy.savez(file, *arrays)."
                ) from None
            raise InputError(f"{path} is damaged or cut short ({error}). Save it again.") from None
    require(
        arrays and all(isinstance(array, np.ndarray) for array in arrays.values()),
        f"{path} is a spreadsheet or an archive with no NumPy arrays. Save it as CSV or .npz.",
    )
    return arrays


def is_sparse(arrays: dict[str, np.ndarray]) -> bool:
    """Whether scipy.sparse.save_npz wrote these."""
    return {"format", "shape", "data"} <= arrays.keys()


def load_array(path: Path) -> np.ndarray:
    """The one array of an .npy or .npz file."""
    return only_array(load_arrays(path), path)


def only_array(arrays: dict[str, np.ndarray], path: Path) -> np.ndarray:
    require(
        len(arrays) == 1,
        f"{path} holds {len(arrays)} arrays ({', '.join(list(arrays)[:5])}) where one is needed. "
        "Save that one by itself.",
    )
    return next(iter(arrays.values()))
