"""The one reader of text tables. A data frame becomes the same thing."""

import functools
import itertools
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cluster.errors import InputError, require
from mcmc.reading import cells
from mcmc.reading.files import open_text
from mcmc.reading.layout import (
    ONE_COLUMN,
    SEPARATORS,
    SPACES,
    Layout,
    content_lines,
    content_of,
    find_layout,
    numbered_lines,
    split,
)

MAX_CELLS = 200_000_000


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    columns: list[np.ndarray]
    """Numbers, or objects where some cell of the column is not a number."""
    header: tuple[str, ...] | None
    place: Callable[[int], str]
    """Where a row is, for a message."""
    commented: tuple[str, ...] = ()
    """The cells of the last comment above the data, which may or may not name the columns."""

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def names(self) -> tuple[str, ...]:
        """The header, or else a comment that could be one, or else empty names."""
        fitting = self.commented if len(self.commented) == self.width else ("",) * self.width
        return self.header or fitting

    def named(self, words: Collection[str]) -> list[int]:
        """The columns that have one of these words in their name."""
        return [k for k, name in enumerate(self.names) if set(cells.words_of(name)) & set(words)]

    def is_numeric(self, column: int) -> bool:
        return self.columns[column].dtype.kind in "biuf"

    def is_whole(self, column: int) -> bool:
        values = self.columns[column]
        return self.is_numeric(column) and bool(np.all(values == np.floor(values)))

    def is_row_number(self, column: int) -> bool:
        """Whether the column counts up from 0 or 1."""
        values = self.columns[column]
        return (
            self.is_numeric(column) and values[0] in (0, 1) and bool(np.all(np.diff(values) == 1))
        )

    def numbers(self, column: int) -> np.ndarray:
        """A column of finite numbers."""
        values = self.columns[column]
        if not self.is_numeric(column):
            values = np.array([_number_or_nan(value) for value in values])
        bad = np.flatnonzero(~np.isfinite(values))
        if len(bad):
            cell = str(self.columns[column][bad[0]])
            raise InputError(
                f"{self.place(bad[0])}, column {column + 1}: "
                + (f"{cell[:40]!r} is not a finite number." if cell else "the cell is empty.")
                + " Write a plain number there, such as 0 or 2.5e-3."
            )
        return values

    def with_first_row_as_header(self) -> "Table":
        require(len(self) > 1, f"{self.name} has a header but no data. Add the rows.")
        return replace(
            self,
            columns=[column[1:] for column in self.columns],
            header=tuple(str(cells.label_of(column[0])) for column in self.columns),
            place=lambda row: self.place(row + 1),
        )


def _number_or_nan(value: object) -> float:
    return float(cells.plain_number(str(value)) or "nan")


def is_frame(source: object) -> bool:
    pandas = sys.modules.get("pandas")  # Nobody holds a frame without having imported it.
    return pandas is not None and isinstance(source, pandas.DataFrame | pandas.Series)


def table_of_frame(frame: Any, name: str, index: bool) -> Table:
    """A pandas frame or series. With `index`, its index is the first column."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    require(frame.size, f"{name} is empty. Give it some rows.")
    columns = [frame.index.to_numpy()] * index + [part.to_numpy() for _, part in frame.items()]
    header = ("",) * index + tuple(map(str, frame.columns))
    return Table(name, columns, header, lambda row: f"{name}, row {row}")


def _clean_numbers(path: Path, layout: Layout) -> list[np.ndarray] | None:
    """The columns, at the speed of NumPy's parser, if they hold nothing but plain numbers."""
    _, first = next(content_lines(path, layout.first_line))
    if not all(map(cells.plain_number, split(first, layout.separator))):
        return None
    delimiter = None if layout.separator in (SPACES, ONE_COLUMN) else layout.separator
    with open_text(path) as text:
        try:
            values = np.loadtxt(
                itertools.islice(text, layout.first_line - 1, MAX_CELLS // layout.width + 1),
                delimiter=delimiter,
                comments=None,  # NumPy would take #N/A for one.
                ndmin=2,
            )
        except ValueError:
            return None
        _check_size(path, values.size if text.read(1) == "" else MAX_CELLS + 1)
    # A label above 2^53 would have been rounded.
    exact = not (values.max() >= 2.0**53 or values.min() <= -(2.0**53))
    return list(values.T) if values.shape[1] == layout.width and exact else None


def _check_size(path: Path, count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"{path} has more than {MAX_CELLS:,} cells. Save it as .npy or .npz.")


def _any_cells(path: Path, layout: Layout) -> list[list[str]]:
    width = layout.width

    @functools.lru_cache(maxsize=1 + 100_000 // width)  # A trajectory repeats a few lines.
    def cells_of(line: str) -> list[str]:
        content = content_of(line, path)
        row = [sys.intern(cell) for cell in split(content, layout.separator)]
        return row + [""] * (width - len(row)) if content else []

    flat: list[str] = []
    last = 0
    for number, line in numbered_lines(path, layout.first_line):
        if row := cells_of(line):
            if len(row) > width:
                raise InputError(
                    f"{path}, line {number}: {len(row)} cells, where other rows have {width}. "
                    "Give every row the same columns, and start any other line with #."
                )
            flat += row
            last = number
            _check_size(path, len(flat))
    require(
        width == 1
        or not flat
        or flat[-width].casefold().rstrip(":s") not in ("total", "sum", "grand total"),
        f"{path}, line {last}: a row of totals is not data. Delete it.",
    )
    return [flat[column::width] for column in range(width)]


def _typed(column: list[str], mark: str) -> np.ndarray:
    """Numbers if every cell is one; otherwise text, with the numbers in it spelt plainly."""
    plain = {cell: cells.plain_number(cell, mark) for cell in set(column)}
    meaning: dict[str, Any] = {cell: text or cell for cell, text in plain.items()}
    # Whole numbers too long for int64 can only be labels, and need every digit.
    if None in plain.values() or any(x.isdigit() and float(x) >= 2.0**63 for x in plain):
        return np.array([meaning[cell] for cell in column], dtype=object)
    numbers: dict[str, Any] = {cell: float(text) for cell, text in meaning.items()}
    if 2.0**53 <= max(map(abs, numbers.values())) < 2.0**63:
        numbers = {cell: cells.label_of(text) for cell, text in meaning.items()}
    return np.array([numbers[cell] for cell in column])


def read_table(path: Path, separators: str = SEPARATORS) -> Table:
    """Read delimited text, cut at one of `separators` or at spaces."""
    layout = find_layout(path, separators)

    def place(row: int) -> str:
        lines = content_lines(path, layout.first_line)
        return f"{path}, line {next(itertools.islice(lines, row, None))[0]}"

    header, columns = layout.header, _clean_numbers(path, layout)
    if columns is None:
        texts = _any_cells(path, layout)
        names = header or ("",) * layout.width
        require(len(names) == layout.width, f"{path}: the header does not match the columns.")
        used = [k for k, text in enumerate(texts) if names[k] or any(text)]
        require(used, f"{path} holds no data. Check that it was written in full.")
        header = header and tuple(names[k] for k in used)
        mark, doubtful = cells.decimal_mark(set(itertools.chain(*texts)))
        if doubtful:
            row = min(text.index(doubtful) for text in texts if doubtful in text)
            raise InputError(
                f"{place(row)}: the comma in {doubtful!r} could mark decimals or thousands. "
                "Write numbers with a decimal point, and no thousands separator."
            )
        columns = [_typed(texts[k], mark) for k in used]
    commented = split(layout.comment, layout.separator)
    if len(commented) != len(columns):
        commented = layout.comment.replace(",", " ").split()
    return Table(str(path), columns, header, place, tuple(commented))
