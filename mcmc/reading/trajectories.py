"""Discrete trajectories, with any labels, from files and from memory."""

import re
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from cluster.errors import InputError, require
from mcmc.reading import files, tables
from mcmc.reading.labels import Label, check_spellings, distinct_labels, label_array, sorted_labels
from mcmc.reading.trajectory_tables import Series, series_of_table

GAP = -1
CHUNK = 1 << 21
"""Frames handled at a time, which bounds every temporary array."""
MAX_FRAMES = 2_000_000_000

_FILE_NAME = re.compile(r"[/\\]|\.[a-z]{2,5}$")
_AS_MATRIX = "is a matrix, not a trajectory. Add --counts or --rates."


@dataclass(frozen=True, eq=False)
class Trajectories:
    frames: np.ndarray
    """All trajectories end to end, as positions in `labels`. A gap follows each."""
    starts: np.ndarray
    """Where each trajectory starts in `frames`, and last the length of `frames`."""
    labels: np.ndarray
    """int64 or str, sorted."""
    name: str
    notes: tuple[str, ...] = ()

    @property
    def pieces(self) -> list[np.ndarray]:
        bounds = self.starts.tolist()
        return [self.frames[bounds[k] : bounds[k + 1] - 1] for k in range(len(bounds) - 1)]


def read_trajectories(sources: Any, column: str | int | None = None) -> Trajectories:
    """Read a path, an array, a list of labels, a data frame, or a list of any of these."""
    if isinstance(sources, Trajectories):
        return sources
    paths: list[Path] = []
    series = list(_series(sources, column, "the trajectory", paths))
    name = str(paths[0]) if paths else "the trajectory"
    if len(paths) > 1:
        name += f" (and {len(paths) - 1} more)"
    total = sum(len(each.values) + len(each.ends) + 1 for each in series)
    require(
        total <= MAX_FRAMES,
        f"{name}: {total:,} frames, and the limit is {MAX_FRAMES:,}. Keep every tenth frame.",
    )
    encoder = _Encoder(total)
    for each in series:
        encoder.add(each)
    labels = encoder.finish()
    require(len(labels), f"{name} has no frames, or only gaps (-1). Check the data.")
    notes = check_spellings(labels, name)
    if labels.dtype.kind == "i" and labels[0] < GAP:
        notes += (f"{labels[0]} was taken as a state, but -1 always marks a gap.",)
    return Trajectories(encoder.frames, np.array(encoder.starts), labels, name, notes)


class _Encoder:
    """Numbers the labels as they turn up, and renumbers them in order at the end."""

    def __init__(self, total: int) -> None:
        self.frames: np.ndarray = np.empty(total, dtype=np.int16)
        self.starts = [0]
        self.code_of: dict[Label, int] = {GAP: GAP}
        self.first_words: dict[str, tuple[Series, int]] = {}

    def add(self, series: Series) -> None:
        for start, stop in zip((0, *series.ends), (*series.ends, len(series.values)), strict=True):
            shift = self.starts[-1] - start
            for first in range(start, stop, CHUNK):
                codes = self._encode(series, first, min(first + CHUNK, stop))
                self.frames[first + shift : first + shift + len(codes)] = codes
            self.frames[stop + shift] = GAP
            self.starts.append(stop + shift + 1)

    def _encode(self, series: Series, first: int, stop: int) -> np.ndarray:
        labels, codes = distinct_labels(
            series.values[first:stop],
            lambda row: series.place(first + row),
            "Write -1 for a frame with no state.",
        )
        for code, label in enumerate(labels):
            if label not in self.code_of:
                self.code_of[label] = len(self.code_of) - 1
                if isinstance(label, float):
                    raise InputError(
                        f"{series.place(first + int(np.argmax(codes == code)))}: {label} is not a "
                        "state. Labels are whole numbers or words: cluster or bin the data first."
                    )
                if isinstance(label, str) and len(self.first_words) < 3:
                    self.first_words[label] = series, first + int(np.argmax(codes == code))
        if len(self.code_of) > np.iinfo(self.frames.dtype).max:
            self.frames = self.frames.astype(np.int32)
        return np.array([self.code_of[label] for label in labels], self.frames.dtype).take(codes)

    def finish(self) -> np.ndarray:
        self._refuse_stray_words()
        labels = sorted_labels(self.code_of.keys() - {GAP})
        position = np.full(len(labels) + 1, GAP, dtype=self.frames.dtype)
        position[[self.code_of[label] for label in labels]] = np.arange(len(labels))
        if np.any(position[:-1] != np.arange(len(labels))):
            for first in range(0, len(self.frames), CHUNK):
                part = self.frames[first : first + CHUNK]
                part[:] = position.take(part)
        return label_array(labels)

    def _refuse_stray_words(self) -> None:
        """One word, once, among many numbers is a slip or a footer, and not a state."""
        if len(self.first_words) != 1 or len(self.code_of) < 4:
            return
        ((word, (series, row)),) = self.first_words.items()
        require(
            not re.search(r"\d", word)
            and (len(self.frames) < 50 or np.count_nonzero(self.frames == self.code_of[word]) > 1),
            f"{series.place(row)}: {word[:40]!r} stands alone among numbered states. Give it a "
            "number, write -1 for a gap, or start the line with #.",
        )


def _series(
    source: Any, column: str | int | None, name: str, paths: list[Path]
) -> Iterator[Series]:
    require(not sparse.issparse(source), f"{name} {_AS_MATRIX}")
    if files.is_path(source):
        paths.append(Path(source))
        yield from _series_in_file(Path(source), column)
    elif tables.is_frame(source):
        yield series_of_table(tables.table_of_frame(source, name, index=False), column)
    elif hasattr(source, "__array__") and not _holds_sequences(source):
        yield from _series_in_array(np.asanyarray(source), column, name)
    else:
        require(
            isinstance(source, Iterable) and not isinstance(source, set),
            f"{name} must be a path, an array, a list of labels or a list of those.",
        )
        items = list(source.values() if isinstance(source, dict) else source)
        if column is None and not isinstance(source, dict) and _is_square(items):
            raise _square_error(name, len(items))
        if items and (_are_paths(items) or _is_sequence(items[0])):
            for number, item in enumerate(items):
                yield from _series(item, column, f"trajectory {number}", paths)
        else:  # As objects, NumPy makes neither text of the numbers nor floats of the integers.
            yield from _series_in_array(np.fromiter(items, object, len(items)), None, name)


def _is_square(items: list[Any]) -> bool:
    """Whether these are n rows of n numbers, as a matrix is."""
    return (
        len(items) > 1
        and all(_is_sequence(row) and isinstance(row, Sized) for row in items)
        and all(len(row) == len(items) for row in items)
        and all(isinstance(next(iter(row)), Real) and not tables.is_frame(row) for row in items)
    )


def _square_error(name: str, size: int) -> InputError:
    return InputError(
        f"{name} has the shape {size} × {size}, as a matrix does. If it is one, add --counts or "
        "--rates (counts=True or rates=True). If its rows are trajectories, give them as "
        "dict(enumerate(rows)) or with numpy.savez(file, *rows); if one column holds the states, "
        "give --column."
    )


def _is_sequence(item: object) -> bool:
    return isinstance(item, Iterable) and not isinstance(item, str | bytes)


def _holds_sequences(array: Any) -> bool:
    objects = isinstance(array, np.ndarray) and array.dtype == object and array.ndim == 1
    return objects and len(array) > 0 and _is_sequence(array[0])


def _are_paths(items: list[Any]) -> bool:
    """Strings are labels unless they are files, or are all different and look like files."""
    if not all(map(files.is_path, items)):
        return False
    if len(items) == 1 or not isinstance(items[0], str):
        return True
    distinct = set(map(str, items))
    named_as_files = any(map(_FILE_NAME.search, distinct))
    if len(distinct) == len(items) and named_as_files:
        return True
    found = all(len(item) < 250 and Path(item).is_file() for item in distinct)
    return found and (named_as_files or len(distinct) == len(items))


def _series_in_file(path: Path, column: str | int | None) -> Iterator[Series]:
    kind = files.format_of(path)
    require(kind != "matrix market", f"{path} {_AS_MATRIX}")
    if kind == "text":
        yield series_of_table(tables.read_table(path), column)
        return
    arrays = files.load_arrays(path)
    require(not files.is_sparse(arrays), f"{path} {_AS_MATRIX}")
    for key, array in arrays.items():
        # A mapped file stays open, and there may be thousands of small ones.
        array = np.array(array) if array.size < CHUNK else array
        yield from _series_in_array(array, column, f"{path}, array {key}" if key else str(path))


def _series_in_array(array: np.ndarray, column: str | int | None, name: str) -> Iterator[Series]:
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(object), GAP)
    array = np.asarray(array)
    require(
        array.ndim in (1, 2) and array.dtype.kind in "biufOSUT",
        f"{name} has the shape {array.shape} and the type {array.dtype}. "
        "A trajectory is one label for each frame.",
    )

    def place(row: int) -> str:
        return f"{name}, frame {row}"

    if array.ndim == 1 or array.shape[1] == 1 or not array.size:
        yield Series(array.reshape(-1), place)
    elif column is not None:
        yield series_of_table(tables.Table(name, list(array.T), None, place), column)
    else:
        rows, length = array.shape
        if rows == length:
            raise _square_error(name, rows)
        require(
            rows < length,
            f"{name} has the shape {rows} × {length}. If its rows are trajectories, give them as "
            "a list or with numpy.savez(file, *rows); if one column holds the states, give "
            "--column; if it is a matrix, add --counts or --rates.",
        )
        for number, row in enumerate(array):
            yield from _series_in_array(row, None, f"{name}, row {number}")
