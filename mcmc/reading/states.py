"""Sets of states, and values given state by state."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from cluster.errors import InputError, require
from mcmc.reading import files, tables
from mcmc.reading.cells import STATE_WORDS, is_number, label_of, words_of
from mcmc.reading.labels import labels_of
from mcmc.reading.layout import SEPARATORS, content_lines, split

_RANGE = re.compile(r"(-?\d+)\s*[-\u2013]\s*(-?\d+)")
_SET_WORDS = STATE_WORDS | {"source", "target", "absorbing", "id", "index", "name"}


def name_states(labels: Iterable[Any], most: int = 8) -> str:
    """A short list for a message: "3, 7, 10" or "3, 7, ... (40 in all)"."""
    listed = labels if isinstance(labels, np.ndarray) else list(labels)
    text = ", ".join(str(label)[:40] for label in listed[:most])
    return text if len(listed) <= most else f"{text}, ... ({len(listed):,} in all)"


class _Finder:
    """Looks up positions by label."""

    def __init__(self, labels: np.ndarray) -> None:
        self.labels = labels
        if labels.dtype.kind == "U":
            self.words = {label: k for k, label in enumerate(labels.tolist())}
            numbered = [(label_of(label), k) for label, k in self.words.items()]
            pairs = [pair for pair in numbered if isinstance(pair[0], int)]
            numbers, positions = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        else:
            self.words, numbers, positions = {}, labels, np.arange(len(labels))
        order = np.argsort(numbers, kind="stable")
        self.numbers, self.positions = numbers[order], positions[order]

    def find(self, value: object) -> int | None:
        label = label_of(value)
        if not isinstance(label, int):
            return self.words.get(str(label))
        at = self.numbers.searchsorted(label)
        found = at < len(self.numbers) and self.numbers[at] == label
        return int(self.positions[at]) if found else None

    def one(self, value: object, where: str) -> int:
        position = self.find(value)
        if position is not None:
            return position
        typed = str(value).strip()
        alike = [k for word, k in self.words.items() if word.casefold() == typed.casefold()]
        if len(alike) == 1:
            return alike[0]
        known = f"The states are {name_states(self.labels)}"
        if not self.words and len(self.numbers) > 8:
            known = f"The {len(self.numbers):,} states run from {self.numbers[0]} to "
            known += str(self.numbers[-1])
        if re.search(r"[/\\]|\.[a-z]{3}$", typed):
            known += f"; to read them from a file, write @{typed}"
        raise InputError(f"{where}: there is no state {typed[:60]!r} in the data. {known}.")

    def typed(self, text: str, where: str) -> list[int]:
        """The states of a list such as 3,7,10-14. A label is never cut up."""
        text = text.strip()
        position = self.find(text)
        if position is not None:
            return [position]
        if ends := _RANGE.fullmatch(text):
            for end in ends.groups():
                self.one(end, where)
            low, high = map(int, ends.groups())
            require(low <= high, f"{where}: the range {text} runs backwards. Write {high}-{low}.")
            first, last = self.numbers.searchsorted([low, high])
            return self.positions[first : last + 1].tolist()
        for separator in SEPARATORS + " ":
            parts = [part for part in split(text, separator) if part]
            if parts != [text]:
                return [state for part in parts for state in self.typed(part, where)]
        return [self.one(text, where)]

    def listed(self, values: Any, where: str) -> list[int]:
        if isinstance(values, range):
            values = values[: len(self.labels) + 1]  # Any more, and one is sure to be refused.
        items = values.ravel().tolist() if isinstance(values, np.ndarray) else list(values)
        if items and all(isinstance(item, bool | np.bool_) for item in items):
            require(
                len(items) == len(self.labels),
                f"{where}: a mask needs one value for each of the {len(self.labels)} states.",
            )
            return np.flatnonzero(items).tolist()
        return [self.one(item, where) for item in items]

    def in_file(self, path: Path, option: str) -> list[int]:
        if files.format_of(path) in ("npy", "npz"):
            return self.listed(files.load_array(path), f"{option}, {path}")
        found: list[int] = []
        for number, line in content_lines(path):
            try:
                found += self.typed(line, f"{option}, {path}, line {number}")
            except InputError:
                if found or not self._is_heading(line):
                    raise
        return found

    def _is_heading(self, line: str) -> bool:
        words = words_of(line)
        if self.words:
            return set(words) <= _SET_WORDS
        return bool(words) and not any(map(is_number, words))


def select_states(spec: Any, labels: np.ndarray, option: str) -> np.ndarray:
    """The ascending positions in `labels` of "3,7,10-14", "@file", a path, a label or several."""
    finder = _Finder(labels)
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

    def aligned(table: tables.Table) -> np.ndarray:
        if table.width > columns + 1 and len(table) == 1 and columns == 1:
            row = np.concatenate([table.numbers(k) for k in range(table.width)])
            table = tables.Table(table.name, [row], None, lambda _: table.name)
        require(
            table.width in (columns, columns + 1),
            f"{option}: {table.name} has {table.width} columns. Give each state a row of "
            f"{columns} number{'s' * (columns > 1)}, after its label if you like.",
        )
        if table.width > columns:
            return _by_label(table, labels, option, default)
        require(
            ordered,
            f"{option}: the states have no order to match {table.name} to. "
            "Start each row with the state's label.",
        )
        return _in_order(table, labels, option)

    if not files.is_path(source):
        values = aligned(_table_in_memory(source, option, len(labels)))
    elif files.format_of(path := Path(str(source).removeprefix("@"))) != "text":
        values = aligned(_table_in_memory(_array_in(path), str(path), len(labels)))
    else:
        try:
            values = aligned(_unfolded(tables.read_table(path), len(labels), columns))
        except InputError as refusal:
            try:  # One column with decimal commas looks like two.
                values = aligned(tables.read_table(path, SEPARATORS.replace(",", "")))
            except InputError:
                raise refusal from None
    return values[:, 0] if columns == 1 else values


def _array_in(path: Path) -> np.ndarray:
    if files.format_of(path) == "matrix market":
        from mcmc.reading.market import read_market

        matrix = read_market(path)
        require(min(matrix.shape) <= 3, f"{path} is a matrix. Give one row for each state.")
        return matrix.toarray()
    return files.load_array(path)


def _unfolded(table: tables.Table, states: int, columns: int) -> tables.Table:
    """Two numbers on one line are the values of two states, not a label and its value."""
    if (len(table), table.width, states, columns) == (1, 2, 2, 1) and table.is_numeric(0):
        return tables.Table(table.name, [np.concatenate(table.columns)], None, lambda _: table.name)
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
    last = table.width - 1
    labels_last = table.named(STATE_WORDS) == [last] and 0 not in table.named(_SET_WORDS)
    key = last if table.names[0] and labels_last and table.is_numeric(0) else 0
    values = _values(table, [k for k in range(table.width) if k != key])
    finder = _Finder(labels)
    result = np.full((len(labels), last), np.nan if default is None else default)
    for row, label in enumerate(labels_of(table.columns[key], table.place)):
        position = finder.find(label)
        if position is not None:
            result[position] = values[row]
        elif default is not None:  # Otherwise a misspelt label shows as a state that is missing.
            result[finder.one(label, f"{option}, {table.place(row)}")] = values[row]
    missing = np.isnan(result[:, 0])
    require(
        not missing.any(),
        f"{option}: {table.name} has no row for these states: {name_states(labels[missing])}. "
        "Add them.",
    )
    return result
