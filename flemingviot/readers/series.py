"""Finding the series of labels in whatever holds them: files, tables, arrays and lists."""

import re
from collections.abc import Callable, Iterable, Iterator, Sized
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from cluster.errors import InputError, require
from flemingviot.readers import files, tables
from flemingviot.readers.cells import is_missing
from flemingviot.readers.columns import Column, words_of
from flemingviot.readers.frame_roles import frames_in, lies_along_rows
from flemingviot.readers.labels import distinct_labels, factorized
from flemingviot.readers.roles import Columns, account, roles_of
from flemingviot.readers.splitting import runs_of
from flemingviot.readers.text import text_of
from flemingviot.readers.text_tables import read_table
from mcmc.trajectories import CHUNK, GAP

_FILE_NAME = re.compile(r"[/\\]|\.[a-z]{2,5}$")
_AS_MATRIX = "is a matrix, not a trajectory. Add --counts or --rates."
_UNEVEN = (
    "the time does not rise in equal steps, but a trajectory has one frame a step. Sort the rows "
    "by time. If they are sorted, resample them; or skip the times by --columns, to count jumps."
)
_ARROWS = ">", "->", "→"


class Series(NamedTuple):
    """Labels as the user gave them, in the order of time."""

    values: np.ndarray
    place: Callable[[int], str]
    ends: np.ndarray = np.zeros(0, int)
    """Where, inside `values`, another trajectory starts."""
    account: str = ""


class SeriesFinder:
    def __init__(self, column: str | int | None, columns: Columns) -> None:
        self.column, self.columns = column, columns
        self.is_told = column is not None or columns is not None
        self.paths: list[Path] = []

    def series(self, source: Any, name: str) -> Iterator[Series]:
        require(not sparse.issparse(source), f"{name} {_AS_MATRIX}")
        if files.is_path(source):
            yield from self._in_file(Path(source))
        elif tables.is_frame(source) and not _holds_sequences(source):
            yield from self._in_table(tables.table_in_memory(source, name, index=False))
        elif hasattr(source, "__array__") and not _holds_sequences(source):
            yield from self._in_array(np.asanyarray(source), name)
        else:
            require(
                isinstance(source, Iterable) and not isinstance(source, set),
                f"{name} must be a path, an array, a list of labels or a list of those.",
            )
            items = list(source.values() if isinstance(source, dict) else source)
            if not self.is_told and not isinstance(source, dict) and _is_square(items):
                raise _shape_error(name, len(items), len(items))
            if items and (_are_paths(items) or _is_sequence(items[0])):
                for number, item in enumerate(items):
                    yield from self.series(item, f"trajectory {number}")
            else:  # As objects, NumPy makes neither text of the numbers nor floats of the integers.
                yield from self._in_array(np.fromiter(items, object, len(items)), name)

    def _in_file(self, path: Path) -> Iterator[Series]:
        self.paths.append(path)
        kind = files.format_of(path)
        require(kind != "Matrix Market", f"{path} {_AS_MATRIX}")
        if kind in files.TABLES:
            yield from self._in_table(read_table(text_of(path)))
            return
        arrays = files.load_arrays(path)
        require(not files.is_sparse(arrays), f"{path} {_AS_MATRIX}")
        for key, array in arrays.items():
            # A mapped file stays open, and there may be thousands of small ones.
            array = np.array(array) if array.size < CHUNK else array
            yield from self._in_array(array, f"{path}, array {key}" if key else str(path))

    def _in_array(self, array: np.ndarray, name: str) -> Iterator[Series]:
        if isinstance(array, np.ma.MaskedArray):
            array = np.ma.filled(array.astype(object), GAP)
        array = np.asarray(array)
        require(
            array.ndim in (1, 2) and array.dtype.kind in "biufOSUT",
            f"{name} has the shape {array.shape} and the type {array.dtype}. "
            "A trajectory is one label for each frame.",
        )
        if array.ndim == 1 or array.shape[1] == 1 or not array.size:
            yield Series(array.reshape(-1), lambda row: f"{name}, frame {row}")
        elif self.is_told:
            yield from self._in_table(tables.table_in_memory(array, name))
        elif len(array) >= array.shape[1]:
            raise _shape_error(name, *array.shape)
        else:
            for number, row in enumerate(array):
                yield from self._in_array(row, f"{name}, row {number}")

    def _in_table(self, table: tables.Table) -> Iterator[Series]:
        # Above words, only the user may know that the first row is a header.
        if isinstance(self.column, str) and not table.has_header:
            lone = [c.cells[0] for c in table.columns if np.sum(c.cells == c.cells[0]) == 1]
            if words_of(self.column) in (words_of(cell) for cell in lone if isinstance(cell, str)):
                table = table.below(0)
        roles = roles_of(table, frames_in(self.column), self.columns)
        said, states = account(table, roles), roles.get("state") or roles["trajectory"]
        if lies_along_rows(table, roles):
            yield _along_rows(table, states)._replace(account=f"; one in each row{said}")
            return
        table.require_even_rows()
        for run in roles.get("run", ()):
            distinct_labels(run.cells, table.place, "Name the trajectory.")
        order, ends, uneven = runs_of(table, roles)
        table.refuse(uneven, _UNEVEN)
        for column in states:
            yield Series(
                column.cells[order],
                lambda k: table.place(np.arange(len(table))[order][k]),
                ends,
                said,
            )


def _along_rows(table: tables.Table, states: list[Column]) -> Series:
    """Each row's cells, less the missing ones at its end and the arrows between them."""
    cells = np.stack([column.cells for column in states], axis=1).ravel()
    rows = np.repeat(np.arange(len(table)), len(states))
    if table.overhang:
        rows, cells = np.append(rows, table.overhang[0]), np.append(cells, table.overhang[1])
        order = np.argsort(rows, kind="stable")
        rows, cells = rows[order], cells[order]
    distinct, codes = factorized(cells)
    filled = np.array([not is_missing(str(cell)) and cell is not None for cell in distinct])[codes]
    last = np.full(len(table), -1)
    last[rows[filled]] = np.flatnonzero(filled)
    kept = (np.arange(len(cells)) <= last[rows]) & ~np.isin(distinct.astype(str), _ARROWS)[codes]
    rows = rows[kept]
    return Series(cells[kept], lambda k: table.place(rows[k]), np.flatnonzero(np.diff(rows)) + 1)


def _is_square(items: list[Any]) -> bool:
    """Whether these are n rows of n numbers, as a matrix is."""
    return (
        len(items) > 1
        and all(_is_sequence(row) and isinstance(row, Sized) for row in items)
        and all(len(row) == len(items) for row in items)
        and all(isinstance(next(iter(row)), Real) and not tables.is_frame(row) for row in items)
    )


def _shape_error(name: str, rows: int, length: int) -> InputError:
    return InputError(
        f"{name} has the shape {rows} × {length}. If it is a matrix, add --counts or --rates "
        "(counts=True or rates=True). If its rows are trajectories, give --columns state,... or "
        "dict(enumerate(rows)). If one column holds the states, give --column."
    )


def _is_sequence(item: object) -> bool:
    return isinstance(item, Iterable) and not isinstance(item, str | bytes)


def _holds_sequences(array: Any) -> bool:
    return (
        getattr(array, "dtype", None) == "O"
        and array.ndim == 1
        and any(map(_is_sequence, array[:1]))
    )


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
