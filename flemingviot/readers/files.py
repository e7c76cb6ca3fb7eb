"""Opening a user's file, whatever its name: its first bytes tell its format."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from cluster.errors import InputError, require

TABLES, ARRAYS, GRAPHS = ("text", "a workbook"), ("npy", "npz"), ("GraphML", "GML", "Pajek")
_UNPACKERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_FORMATS = {
    "npy": rb"\A\x93NUMPY",
    "npz": rb"\APK\x03\x04.{26}[^\0]*?\.npy",
    "a workbook": rb"\APK\x03\x04.{26}(\[Content_|_rels/|docProps/|xl/|mimetype)|\A\xd0\xcf\x11",
    "a zip archive": rb"\APK\x03\x04",
    "a pickle, which could run code and is never loaded": rb"\A\x80",
    "an HDF5 file": rb"\A\x89HDF",
    "a MATLAB file": rb"\AMATLAB",
    "a Parquet file": rb"\APAR1",
    "packed with Zstandard": rb"\A\x28\xb5\x2f\xfd",
    "Matrix Market": rb"\A[^\n]*%matrixmarket",
    "SBML": rb"<sbml\b",
    "GraphML": rb"<graphml\b",
    "GML": rb"^[ \t]*graph\s*\[",
    "Pajek": rb"^[ \t]*\*vertices\s",
    "markup, such as XML, JSON or DOT": rb'\A\s*(<\?xml|\{\s*"|(strict )?(di)?graph\b[^\n]*\{)',
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def sheet_of(path: Path) -> tuple[Path, str]:
    """The file and the sheet of `book.xlsx:Sheet`. Any other path has no sheet."""
    file, _, sheet = str(path).rpartition(":")
    return (Path(file), sheet) if Path(file).is_file() and not path.exists() else (path, "")


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked. Whatever goes wrong in reading them names the file."""
    try:
        require(path.exists(), f"{path} does not exist. Check the name and the current folder.")
        require(not path.is_dir(), f"{path} is a folder. Name the files in it, as in {path}/*.")
        require(path.is_file(), f"{path} is a pipe or a device. Save its output to a file first.")
        with path.open("rb") as raw:
            unpack = next((f for mark, f in _UNPACKERS.items() if re.match(mark, raw.peek())), None)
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


def format_of(path: Path) -> str:
    with open_bytes(sheet_of(path)[0]) as stream:
        start = stream.read(1 << 14).removeprefix(codecs.BOM_UTF8)
    found = (name for name, mark in _FORMATS.items() if re.search(b"(?ims)" + mark, start))
    return next(found, "text")


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz file by name, or that of an .npy file, mapped if it is not packed."""
    kind = format_of(path)
    require(kind in ARRAYS, f"{path} is {kind}. Give a table as text, a workbook, .npy or .npz.")
    with open_bytes(path) as stream:
        try:
            if isinstance(stream, io.BufferedReader) and kind == "npy":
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
    is_pure = all(isinstance(array, np.ndarray) for array in arrays.values())
    require(is_pure, f"{path} is an archive of more than NumPy arrays. Unpack it first.")
    return arrays


def is_sparse(arrays: dict[str, np.ndarray]) -> bool:
    """Whether scipy.sparse.save_npz wrote these."""
    return {"format", "shape", "data"} <= arrays.keys()
