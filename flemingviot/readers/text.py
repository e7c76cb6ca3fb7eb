"""The lines of a text file or of a workbook's sheet, and their cells. NumPy is the only parser."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np

from cluster.errors import InputError, require
from flemingviot.readers import files

SEPARATORS, SPACES, ONE_COLUMN = "\t;|,", " ", "\x02"
_END = "\x01"
BLOCK = 1 << 21
"""Characters parsed at a time."""
# Comments, GROMACS's @ lines, code fences and Excel's hint. #N/A is a cell, not a comment.
_SKIPPED = re.compile(r"#(?!(N/A|[A-Z/0]+[!?])(\W|$))|%|@[\s@]|@TYPE|```|sep=.$|\"#\s")
_REMARK = re.compile(r"\s#(\s.*)?$")
_LONG_INTEGER = re.compile(r"(?<![.,\d])\d{16}")
_R_INDEX = re.compile(r"\[(?=\d+,\]|,\d+\]),?(\d+),?\]")


@dataclass(frozen=True)
class Text:
    name: str
    source: Path | str
    """The file; or its text, if that had to be made or rewritten."""

    def blocks(self, first_line: int = 1, size: int = 0) -> Iterator[list[str]]:
        source = self.source
        with io.StringIO(source) if isinstance(source, str) else files.open_text(source) as stream:
            for _ in range(first_line - 1):
                stream.readline()
            while block := stream.read(size or BLOCK):
                yield (block + stream.readline()).removesuffix("\n").split("\n")

    def lines(self, first_line: int = 1) -> Iterator[str]:
        return itertools.chain.from_iterable(self.blocks(first_line, 1 << 12))

    def contents(self, first_line: int = 1) -> Iterator[tuple[int, str]]:
        """The numbered lines that are neither comments nor empty."""
        for number, line in enumerate(self.lines(first_line), first_line):
            if "\0" in line:
                raise InputError(f"{self.name} is not UTF-8 text. Save it as UTF-8, or as .npy.")
            if content := content_of(line):
                yield number, content


def text_of(path: Path) -> Text:
    if files.format_of(path) != "text":
        return Text(str(path), _sheet(*files.sheet_of(path)))
    text = Text(str(path), path)
    if not any(_R_INDEX.search(line) for _, line in itertools.islice(text.contents(), 3)):
        return text
    # As R prints a matrix, with the columns that do not fit in further blocks below.
    rows: dict[str, str] = {}
    for _, line in text.contents():
        side, _, rest = re.sub(r"^ +(?=\[\d)", "", line).partition(" ")
        rows[side] = f"{rows.get(side, side)} {rest}"
    return Text(text.name, _R_INDEX.sub(r"\1", "\n".join(rows.values())))


def _sheet(path: Path, wanted: str) -> str:
    from python_calamine import CalamineError, CalamineWorkbook

    with files.open_bytes(path) as stream:
        try:
            book = CalamineWorkbook.from_filelike(stream)
            sheet = partial(book.get_sheet_by_name, load_merged_cells=False)
            sheets = {name: sheet(name) for name in book.sheet_names}
        except CalamineError as error:
            raise InputError(f"{path} cannot be read as a workbook: {error}. Check it.") from None
    filled = [name for name, sheet in sheets.items() if sheet.height] or list(sheets)[:1]
    chosen = [name for name in filled if wanted.casefold() in ("", name.casefold())]
    require(
        len(chosen) == 1,
        f"{path} has the sheets {', '.join(filled)}. Name one, as in {path}:{filled[-1]}.",
    )
    rows, text = sheets[chosen[0]].to_python(False, preserve_errors=True), io.StringIO()
    flat = ([*(" ".join(str(getattr(x, "value", x)).split()) for x in row), ""] for row in rows)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(flat)
    return text.getvalue()


def content_of(line: str) -> str:
    """The line less any remark at its end; nothing if it is a comment or has no cells."""
    if not line[:1].isalnum():
        bare = line.strip()
        # A lone pair of quotes is how pandas writes a missing value in a single column.
        if not (bare.strip('\t;|," ') or bare == '""') or _SKIPPED.match(bare):
            return ""
    return _REMARK.sub("", line) if "#" in line else line


def contents_of(lines: list[str]) -> list[str]:
    if all(lines) and "".join(map(itemgetter(0), lines)).isalnum() and "#" not in "".join(lines):
        return lines
    return [*filter(None, map(content_of, lines))]


def _parsed(lines: list[str], separator: str, dtype: type) -> np.ndarray:
    delimiter = None if separator == SPACES else separator
    return np.loadtxt(lines, dtype, None, delimiter, ndmin=2, quotechar='"')


def floats(lines: list[str], separator: str, mark: str | None) -> np.ndarray | None:
    """The rows, if they hold nothing but plain numbers that a float does not round."""
    if mark == ",":  # A point then marks thousands, which takes a closer look.
        lines = "\n".join(lines).replace(".", "?").replace(",", ".").split("\n")
    with contextlib.suppress(ValueError):
        if any(map(str.strip, lines)):
            values = _parsed(lines, separator, float)
            is_small = values.min() > -(2.0**53) and values.max() < 2.0**53
            return values if is_small or not _LONG_INTEGER.search(" ".join(lines)) else None
    return None


def split_all(lines: Sequence[str], separator: str) -> tuple[np.ndarray, np.ndarray]:
    """The cells of lines of any lengths, end to end; and how many each line has."""
    if separator == ONE_COLUMN and '"' not in "".join(lines):
        return np.array(lines, object), np.ones(len(lines), int)
    row = f"{separator}{_END}{separator}".join([*lines, ""])[:-1]
    if ' "' in row:  # NumPy sees a quote only at the very start of a cell.
        row = re.sub(f'(^|{re.escape(separator)}) +"', r'\1"', row)
    cells = _parsed([row], separator, object)[0]
    is_end = cells == _END
    return cells[~is_end], np.diff(np.flatnonzero(is_end), prepend=-1) - 1


def split(lines: Sequence[str], separator: str) -> list[list[str]]:
    """Each line's cells, less the empty ones at its end."""
    cells, lengths = split_all(lines, separator)
    if len(lines) > 1 and len(lengths) != len(lines):  # A quote that is left open spoils one line.
        return [split([line], separator)[0] for line in lines]
    each = (cell.strip(_END + ONE_COLUMN).strip() for cell in cells)
    rows = [list(itertools.islice(each, length)) for length in lengths] or [list(each)]
    for row in rows:
        while row and not row[-1]:
            row.pop()
    return rows
