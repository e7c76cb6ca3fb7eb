"""A table as columns, whether it came from text, a workbook, an array or a data frame."""

import sys
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from cluster.errors import InputError, require
from flemingviot.readers.cells import label_of, plain_number
from flemingviot.readers.columns import Column
from flemingviot.wording import shortened


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    columns: list[Column]
    place: Callable[[int], str]
    """Where a row is, for a message."""
    has_header: bool = False
    """Without one, the columns may still have names, from a comment."""
    comments: tuple[str, ...] = ()
    titles: tuple[str, ...] = ()
    """The lines above the table that were skipped, though they are no comments."""
    overhang: tuple[np.ndarray, ...] = ()
    """If some rows are longer than most: the row of each further cell, and the cell."""

    def __len__(self) -> int:
        return len(self.columns[0].cells)

    @property
    def width(self) -> int:
        return len(self.columns)

    def refuse(self, rows: np.ndarray, cause: str) -> None:
        """Name the first row that the mask marks, if there is one."""
        for row in np.flatnonzero(rows)[:1]:
            raise InputError(f"{self.place(row)}: {cause}")

    def numbers(self, column: Column) -> np.ndarray:
        values = column.cells
        if not column.is_numeric:
            values = np.array([float(plain_number(str(cell)) or "nan") for cell in values])
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            cell = shortened(column.cells[row])
            raise InputError(
                f"{self.place(row)}, column {self.columns.index(column) + 1}: "
                + (f"{cell!r} is not a finite number." if cell else "the cell is empty.")
                + " Write a plain number there, such as 0 or 2.5e-3."
            )
        return values

    def row(self, row: int) -> list[str]:
        return [str(label_of(column.cells[row])) for column in self.columns]

    def named(self, names: Any) -> "Table":
        return replace(self, columns=list(map(Column, (c.cells for c in self.columns), names)))

    def below(self, row: int) -> "Table":
        """With this row as the header."""
        require(len(self) > row + 1, f"{self.name} has a header but no data. Add the rows.")
        cells = (array_of(column.cells[row + 1 :]) for column in self.columns)
        columns = list(map(Column, cells, self.row(row)))
        titles = (*self.titles, *(" ".join(self.row(k)) for k in range(row)))
        overhang = self.overhang and (self.overhang[0] - row - 1, self.overhang[1])
        above = self.comments, titles, overhang
        return Table(self.name, columns, lambda k: self.place(k + row + 1), True, *above)

    def require_even_rows(self, or_else: str = "") -> None:
        for row in self.overhang[0][:1] if self.overhang else ():
            raise InputError(
                f"{self.place(row)}: {self.width + np.sum(self.overhang[0] == row)} cells, where "
                f"{self.width} are expected. Mend the line, or start it with #. {or_else}".strip()
            )


def array_of(cells: Any) -> np.ndarray:
    """Numbers if all are, and otherwise objects: NumPy would make text of the numbers."""
    is_numeric = all(isinstance(cell, Real) for cell in cells)
    return np.array(list(cells)) if is_numeric else np.fromiter(cells, object, len(cells))


def is_frame(source: object) -> bool:
    pandas = sys.modules.get("pandas")  # Nobody holds a frame without having imported it.
    return pandas is not None and isinstance(source, pandas.DataFrame | pandas.Series)


def table_in_memory(source: Any, name: str, index: bool = True) -> Table:
    """A frame, an array, a list of rows or a dictionary of them. `index` keeps a frame's labels."""
    if has_header := is_frame(source):
        frame = source.to_frame() if source.ndim == 1 else source
        has_ids = not index and frame.index.name is not None and frame.index.has_duplicates
        frame = (
            frame.reset_index(allow_duplicates=True)
            if frame.index.nlevels > 1 or has_ids
            else frame
        )
        down, across = (np.array_equal(axis, np.arange(len(axis))) for axis in frame.axes)
        index &= not down or (not across and set(frame.columns) == set(frame.index))
        has_header = index or not across
        columns = [Column(frame.index.to_numpy())] * index
        for key, part in frame.items():
            cells = part if all(isinstance(x, Hashable) for x in part.iloc[:1]) else part.map(str)
            columns.append(Column(cells.to_numpy(), str(key) * has_header))
    elif isinstance(source, Mapping):
        columns = [Column(array_of(source)), *table_in_memory([*source.values()], name).columns]
    elif hasattr(source, "__array__") or not np.iterable(source):
        array = np.asarray(source)
        require(array.ndim in (1, 2), f"{name} has the shape {array.shape}. Give rows of cells.")
        columns = list(map(Column, np.atleast_2d(array.T)))
    else:
        rows: Any = [
            row if np.iterable(row) and not isinstance(row, str) else [row] for row in source
        ]
        for k in (k for k, row in enumerate(rows) if len(row) != len(rows[0])):
            raise InputError(f"{name}, row {k} is {rows[k]!r:.60}. Give rows of equal length.")
        columns = [Column(array_of(cells)) for cells in zip(*rows, strict=True)]
    require(columns and len(columns[0].cells), f"{name} is empty. Give it some rows.")
    return Table(name, columns, lambda row: f"{name}, row {row}", has_header)
