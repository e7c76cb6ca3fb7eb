"""Sets of states, and values given state by state."""

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cluster.errors import InputError, require
from mcmc.reading import files, tables
from mcmc.reading.cells import STATE_WORDS, words_of
from mcmc.reading.labels import labels_of
from mcmc.reading.layout import SEPARATORS, content_lines
from mcmc.reading.lookup import StateFinder, name_states
from mcmc.reading.market import read_market

__all__ = ["name_states", "read_per_state", "select_states"]


def select_states(spec: Any, labels: np.ndarray, option: str) -> np.ndarray:
    """The ascending positions in `labels` of "3,7,10-14", "@file", a path, a label or several."""
    finder = StateFinder(labels)
    if isinstance(spec, str) and spec.startswith("@") and finder.find(spec) is None:
        found = finder.in_file(Path(spec[1:]).expanduser(), option)
    elif isinstance(spec, str):
        found = finder.typed(spec, option)
    elif files.is_path(spec):
        found = finder.in_file(Path(spec), option)
    else:
        found = finder.listed(spec if isinstance(spec, Iterable) else [spec], option)
    require(found, f"{option} names no state. List some, as in 3,7,10-14 or @file.")
    return np.unique(np.array(found, dtype=np.int64))


def read_per_state(
    source: Any,
    labels: np.ndarray,
    option: str,
    columns: int = 1,
    *,
    default: float | None = None,
    ordered: bool = True,
) -> np.ndarray:
    """Finite values aligned with `labels`: a vector, or (states, columns) if columns > 1.

    They come in the order of the states, or each row starts with a label. States that are not
    listed get `default`, if there is one. `ordered` is false if the user gave the states no order.
    """
    if not files.is_path(source):
        table = _table_in_memory(source, option, len(labels))
    elif files.format_of(path := Path(str(source).removeprefix("@"))) == "text":
        table = _table_in_text(path, len(labels), columns)
    else:
        table = _table_in_memory(_array_in(path), str(path), len(labels))
    table = _labels_then_values(table, option, columns)
    if table.width > columns:
        values = _by_label(table, labels, option, default)
    else:
        require(
            ordered,
            f"{option}: the states have no order to match {table.name} to. "
            "Start each row with the state's label.",
        )
        values = _in_order(table, labels, option)
    return values[:, 0] if columns == 1 else values


def _labels_then_values(table: tables.Table, option: str, columns: int) -> tables.Table:
    """The table with its labels first, if it has any, and with no column of remarks."""
    used = list(range(table.width))
    keys = [k for k in used if table.header and set(words_of(table.names[k])[-1:]) & STATE_WORDS]
    if len(keys) == 1:
        used = keys + [k for k in used if k not in keys]
    if len(used) > columns + 1 and table.header:
        used = used[:1] + [k for k in used[1:] if table.is_numeric(k) and table.names[k]]
    require(
        len(used) == columns + 1 or (table.width == columns and not keys),
        f"{option}: {table.name} has {table.width} column{'s' * (table.width > 1)}. Give each "
        f"state a row of {columns} number{'s' * (columns > 1)}, after its label if you like.",
    )
    return replace(table, columns=[table.columns[k] for k in used], header=None)


def _array_in(path: Path) -> np.ndarray:
    if files.format_of(path) == "matrix market":
        matrix = read_market(path)
        require(min(matrix.shape) <= 3, f"{path} is a matrix. Give one row for each state.")
        return matrix.toarray()
    return files.load_array(path)


def _table_in_text(path: Path, states: int, columns: int) -> tables.Table:
    # One column with decimal commas looks like two, but labels would not repeat as its units do.
    units = [line.split(",")[0] for _, line in itertools.islice(content_lines(path), 1000)]
    if columns == 1 and len(set(units)) < len(units):
        with contextlib.suppress(InputError):
            table = tables.read_table(path, SEPARATORS.replace(",", ""))
            if table.width == 1 and table.is_numeric(0) and "," not in table.names[0]:
                return table
    table = tables.read_table(path)
    if (
        len(table) == 1 == columns
        and table.width == states
        and not table.header
        and table.is_numeric(0)
    ):
        return replace(table, columns=[np.concatenate(table.columns)], place=lambda _: table.name)
    return table


def _table_in_memory(source: Any, name: str, states: int) -> tables.Table:
    if tables.is_frame(source):
        labelled = type(source.index).__name__ != "RangeIndex" or source.index.start != 0
        return tables.table_of_frame(source, name, index=labelled)
    if isinstance(source, dict):
        keys = np.fromiter(source, dtype=object)
        columns = [keys, *_table_in_memory(list(source.values()), name, 0).columns]
    else:
        try:
            array = np.asarray(source)
        except ValueError:
            raise InputError(f"{name} has rows of unequal length. Give each the same.") from None
        require(array.size and 1 <= array.ndim <= 2, f"{name} must hold one value for each state.")
        flat = array.ndim == 1 or (array.shape == (1, states) and states > 1)
        columns = [array.ravel()] if flat else list(array.T)
    return tables.Table(name, columns, None, lambda row: f"{name}, row {row}")


def _values(table: tables.Table, columns: Iterable[int]) -> np.ndarray:
    return np.column_stack([table.numbers(k) for k in columns]).astype(np.float64)


def _in_order(table: tables.Table, labels: np.ndarray, option: str) -> np.ndarray:
    values = _values(table, range(table.width))
    if len(values) == len(labels):
        return values
    # Some numbered states never occur in the data.
    if labels.dtype.kind == "i" and labels.min() == 0 and labels.max() == len(values) - 1:
        return values[labels]
    raise InputError(
        f"{option}: {table.name} has {len(values):,} rows, but there are {len(labels):,} states. "
        "Give one row for each state, absorbing ones too, or start each row with a label."
    )


def _by_label(
    table: tables.Table, labels: np.ndarray, option: str, default: float | None
) -> np.ndarray:
    values = _values(table, range(1, table.width))
    finder = StateFinder(labels)
    result = np.full((len(labels), table.width - 1), np.nan if default is None else default)
    listed = labels_of(table.columns[0], table.place)
    positions = finder.find_all(listed)
    if default is not None:  # Otherwise a misspelt label shows as a state that is missing.
        for row in np.flatnonzero(positions < 0).tolist():
            positions[row] = finder.one(listed[row], f"{option}, {table.place(row)}")
    result[positions[positions >= 0]] = values[positions >= 0]
    missing = np.isnan(result[:, 0])
    require(
        not missing.any(),
        f"{option}: {table.name} has no row for these states: {name_states(labels[missing])}. "
        "Add them.",
    )
    return result
