"""The one reader of tables in text files and workbooks."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from operator import itemgetter

import numpy as np

from cluster.errors import InputError, require
from flemingviot.readers.cells import decimal_mark, is_number, value_of
from flemingviot.readers.columns import NAMES, STATE_NAMES, Column, named_ends, words_of
from flemingviot.readers.layout import Layout, find_layout
from flemingviot.readers.tables import Table, array_of
from flemingviot.readers.text import SEPARATORS, Text, contents_of, floats, split, split_all

MAX_CELLS = 200_000_000
_WIDEST = 15_000
"""No square table is wider. Longer rows are sequences, and get no column for each cell."""
_TOTALS = "total", "sum", "grand total"
_PLUMED = "#! FIELDS"


def read_table(text: Text, separators: str = SEPARATORS, pairs: bool = False) -> Table:
    """Text cut at one of `separators` or at spaces. With `pairs`, it is a matrix or a graph."""
    layout = find_layout(text, separators, pairs)
    table = read_rows(text, layout)
    table = table if table.has_header else _with_names(table, layout.separator, pairs)
    if sizes := re.fullmatch(r"[\W\d]*?(\d+)\W*", "".join(table.titles[:1])):
        require(
            int(sizes[1]) == len(table) or table.has_header,
            f"{text.name}: the first line, {sizes[0]!r}, is short of a cell; or it promises "
            f"{sizes[1]} rows, but {len(table)} follow. Check that the file is whole.",
        )
    first = table.columns[0]
    if not first.is_numeric:
        if table.width > 1 and str(first.cells[-1]).casefold().rstrip(":s") in _TOTALS:
            raise InputError(f"{table.place(len(table) - 1)}: totals are not data. Delete them.")
        again = np.all([column.cells == column.name for column in table.columns[:5]], axis=0)
        table.refuse(again & table.has_header, "the header comes again. Split the file there.")
    if any(line.startswith(_PLUMED) for line in table.comments):
        fields = {" ".join(line.split()) for line in text.lines() if line.startswith(_PLUMED)}
        require(len(fields) == 1, f"{text.name}: its FIELDS change on the way. Split it there.")
    return table


def read_rows(text: Text, layout: Layout) -> Table:
    def place(row: int) -> str:
        line = next(itertools.islice(text.contents(layout.first_line), row, None))[0]
        return f"{text.name}, line {line}"

    blocks = list(_blocks(text, layout, place)) or [[np.zeros(0)] * 2]
    *arrays, rows, further = map(np.concatenate, zip(*blocks, strict=True))
    columns = map(Column, arrays, layout.header or itertools.repeat(""))
    # A spreadsheet saves the empty columns beside its table.
    used = [c for c in columns if c.name or c.is_numeric or np.any(c.cells != "")]
    require(used, f"{text.name} holds no data. Check that it was written in full.")
    above = bool(layout.header), layout.comments, layout.titles
    return Table(text.name, used, place, *above, (rows, further) if len(rows) else ())


def _blocks(text: Text, layout: Layout, place: Callable[[int], str]) -> Iterator[list[np.ndarray]]:
    """The columns and then the overhang, a block at a time, so that little text is in memory."""
    width, done, size, mark = len(layout.header), 0, 0, None
    for lines in text.blocks(layout.first_line):
        values = floats(lines, layout.separator, mark)
        if values is not None and width in (0, len(values.T)) and len(values.T) <= _WIDEST:
            width, done, size = len(values.T), done + len(values), size + values.size
            yield [*values.T, np.zeros(0, int), np.zeros(0)]
        elif lines := contents_of(lines):
            cells, lengths = split_all(lines, layout.separator)
            if len(lengths) != len(lines):
                row = next((k for k, line in enumerate(lines) if line.count('"') % 2), 0)
                raise InputError(f"{place(done + row)}: a quote is left open. Close it there.")
            rows = np.repeat(np.arange(len(lines)), lengths)
            if mark is None and "," in "".join(cells.tolist()):
                mark = decimal_mark(cells, lambda k: place(done + rows[k]))  # noqa: B023
            commonest = int(np.bincount(lengths).argmax())
            width = width or (commonest if commonest <= _WIDEST else 1)
            places = np.arange(len(cells)) - (np.cumsum(lengths) - lengths)[rows]
            grid, inside = np.full((width, len(lines)), "", object), places < width
            grid[places[inside], rows[inside]] = cells[inside]
            *columns, further = (_typed(part.tolist(), mark) for part in (*grid, cells[~inside]))
            kept = slice(None if np.any(further != "") else 0)
            yield [*columns, done + rows[~inside][kept], further[kept]]
            done, size = done + len(lines), size + len(cells)
        require(size <= MAX_CELLS, f"{text.name} has over {MAX_CELLS:,} cells. Save it as .npy.")


def _typed(cells: list[str], mark: str | None) -> np.ndarray:
    values = floats(cells, "\t", mark)
    if values is not None and values.shape == (len(cells), 1):
        return values[:, 0]
    are_words = all(cells) and "".join(map(itemgetter(0), cells)).isalpha()
    if are_words and len(set(cells[:1000])) > 300:  # Too many to share, or to look at one by one.
        return np.array(list(map(str.rstrip, cells)), object)
    meaning = {cell: value_of(cell, mark or ".") for cell in set(cells)}
    return array_of(list(map(meaning.__getitem__, cells)))


def _with_names(table: Table, separator: str, pairs: bool) -> Table:
    """Names that the first lines alone do not show: a header above words, or a comment."""
    for row in range(min(len(table), 5)):
        if any(map(is_number, table.row(row))) or (table.overhang and row in table.overhang[0]):
            break
        if _is_header(table, row):
            return table.below(row)
    # numpy.savetxt names the columns in its last comment, and PLUMED in its first.
    fields = [line.removeprefix(_PLUMED) for line in table.comments if line.startswith(_PLUMED)]
    last = ["", *(line for line in table.comments if line[0] == "#"), *fields][-1].lstrip("# ")
    for names in *split([last], separator), last.replace(",", " ").split():
        # A comment may be prose of as many words as there are columns.
        if len(names) == table.width and (not pairs or named_ends(table.named(names).columns)):
            return table.named(names)
    return table


def _is_header(table: Table, row: int) -> bool:
    """Whether no cell of the row comes again, and they are known names or stand out by that."""
    names, rest = table.row(row), [column.cells[row + 1 :] for column in table.columns]
    seen = Counter(itertools.chain(*(cells[:2000].tolist() for cells in rest)))
    if ends := named_ends(table.named(names).columns):  # But n1 and n2 are nodes beside an n3.
        alike = any(re.fullmatch(rf"{re.escape(ends[0].name[:-1])}\w", str(x)) for x in seen)
        known = ends[0].is_called("from") or (not alike and bool(seen or len(names) > 2))
    else:
        known = any(STATE_NAMES.intersection(words_of(name)[-1:]) for name in names)
        known |= table.width > 1 and names[0].casefold() in NAMES["run"]
        known &= len(table) > 1 or table.width < 5
    if not known and row == 0 and table.width > 1 and len(table) > 20:
        rows = zip(*(cells[:200] for cells in rest), strict=True)
        known = all(any(seen[cell] > 1 for cell in each if cell != "") for each in rows)
    is_apart = (set(filter(None, names)).isdisjoint(cells.tolist()) for cells in rest)
    return known and (all(is_apart) or not {"state", "from"}.isdisjoint(names))
