"""How a text table is laid out: its comments, its separator, its titles and its header."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cluster.errors import InputError, require
from mcmc.reading.cells import is_missing, is_number, label_of
from mcmc.reading.files import open_text

SEPARATORS = "\t;|,"
SPACES, ONE_COLUMN = " ", "\n"
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 200_000
# Comments, GROMACS's @ lines, code fences and Excel's hint. #N/A is a cell, not a comment.
_SKIPPED = re.compile(r"#(?!(N/A|[A-Z/0]+[!?])(\W|$))|%|@[\s@]|@TYPE|```|sep=.$|\"#\s")
_REMARK = re.compile(r"\s#(\s.*)?$")
_SPLIT_WRONGLY = re.compile(r"[-+\d.,eE]*\d[ \t]+[-+]?\d[-+\d.,eE \t]*|[-+\d.eE]+[,;]")
_UNIT = re.compile(r"-?|\(.*\)|\[.*\]|1?/\w+|\w+\^?-1")


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    header: tuple[str, ...] | None
    comment: str
    """The last comment above the data, where numpy.savetxt puts the names of the columns."""
    first_line: int
    """Where the data start, counting from 1."""


def content_of(line: str, path: Path) -> str:
    """The line less any remark at its end; nothing if it is a comment or has no cells."""
    bare = line.strip()
    # A lone pair of quotes is how pandas writes a missing value in a single column.
    if not (bare.strip('\t;|," ') or bare == '""') or _SKIPPED.match(bare):
        return ""
    if "\0" in line:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, or as .npy.")
    return (_REMARK.sub("", line) if "#" in line else line).rstrip("\n")


def numbered_lines(path: Path, first_line: int = 1) -> Iterator[tuple[int, str]]:
    with open_text(path) as text:
        yield from enumerate(itertools.islice(text, first_line - 1, None), first_line)


def content_lines(path: Path, first_line: int = 1) -> Iterator[tuple[int, str]]:
    """The numbered lines that are neither comments nor empty."""
    for number, line in numbered_lines(path, first_line):
        if content := content_of(line, path):
            yield number, content


def split(line: str, separator: str) -> list[str]:
    """A line's cells, less the empty ones at its end."""
    if '"' not in line:
        cells = line.split(None if separator == SPACES else separator)
    elif separator == ONE_COLUMN:
        cells = [line.strip().strip('"')]
    else:
        line = line.replace("\t", " ").strip() if separator == SPACES else line
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:  # A quote that is never closed: the cell is refused where it is used.
            cells = [line]
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _separator(lines: list[str], separators: str) -> str:
    """The first separator that cuts most lines, and cuts them between the numbers."""
    for separator in separators:
        rows = [split(line, separator) for line in lines]
        cut = sum(
            len(row) > 1 or line.rstrip(" ").endswith(separator)
            for row, line in zip(rows, lines, strict=True)
        )
        miscut = sum(any(map(_SPLIT_WRONGLY.fullmatch, row)) for row in rows)
        if 2 * cut > len(lines) and 2 * miscut < len(lines):
            return separator
    rows = [split(line, SPACES) for line in lines]
    # Words in unequal numbers are labels with spaces in them.
    if len(set(map(len, rows))) > 1 and not any(is_number(row[-1]) for row in rows if row):
        return ONE_COLUMN
    return SPACES if 2 * sum(len(row) > 1 for row in rows) > len(rows) else ONE_COLUMN


def _is_title(row: list[str], below: list[list[str]], width: int, set_off: bool) -> bool:
    """Whether a row stands above the table. `set_off`: an empty line or a comment follows."""
    if not below or is_number(row[0]) or row in below:
        return False
    filled = sum(map(bool, row))
    numeric = any(map(is_number, below[-1]))
    above_words = numeric and not any(map(is_number, below[0]))
    if width == 1:
        return (above_words and below[0] not in below[1:]) or (
            set_off and not numeric and " " in row[0] and " " not in below[0][0]
        )
    if filled == 1:
        return bool(row[0]) or width > 2
    if any(map(is_number, row)):
        return len(row) != width and (set_off or above_words)
    return (above_words and (set_off or filled != width)) or len(row) not in (width - 1, width)


def _is_header(row: list[str], below: list[list[str]], width: int) -> bool:
    """Whether a row has an empty corner, or a word on top of a column of numbers."""
    if not below or (width == 1 and row in below):  # A label that comes again is a state.
        return False
    # Numbers may name the states, as they then do down the side, each once.
    side = {label_of(each[0]) for each in below}
    as_side = len(side) == len(below) and 2 * len(side & set(map(label_of, row))) > len(side)
    if len(row) == width - 1:  # R leaves out the corner.
        return not any(map(is_number, row)) or (as_side and len(below) > 1)
    if not row[0] and below[0][0]:
        return True
    if len(row) > 1 and any(map(is_number, row)):
        return as_side and not is_number(row[0]) and not is_missing(row[0]) and row[0] not in side
    return any(
        not is_number(cell) and not is_missing(cell) and _numbers_only(below, column)
        for column, cell in enumerate(row)
    )


def _holds_units(row: list[str]) -> bool:
    unnamed = row[0] in ("", "-")
    return not any(map(is_number, row)) and (unnamed or all(map(_UNIT.fullmatch, row)))


def _numbers_only(rows: list[list[str]], column: int) -> bool:
    """Nearly so: a bad cell is to be named later, and must not change the layout."""
    numbers = sum(len(row) > column and is_number(row[column]) for row in rows)
    return numbers > 0 and numbers >= 0.75 * len(rows) - 1


def _last_comment(path: Path, before: int) -> str:
    with open_text(path) as text:
        comments = [line for line in itertools.islice(text, before - 1) if line.startswith("#")]
    return comments[-1].lstrip("#").strip() if comments else ""


def find_layout(path: Path, separators: str = SEPARATORS) -> Layout:
    """Judge the layout from the first lines."""
    numbers, lines, characters = [], [], 0
    for number, line in itertools.islice(content_lines(path), _SAMPLE_LINES):
        numbers.append(number)
        lines.append(line)
        characters += len(line)
        if characters > _SAMPLE_CHARACTERS and len(lines) > 5:
            break
    require(lines, f"{path} holds no data. Check that it was written in full.")
    # Titles say nothing about the separator or the width, so go by the lower lines.
    lower = len(lines) // 3
    separator = _separator(lines[lower:], separators)
    rows = [split(line, separator) or [""] for line in lines]
    widths = Counter(map(len, rows[lower:]))
    width = max(widths, key=lambda size: (widths[size], size == len(rows[0]), size))
    top = 0
    while top + 1 < len(rows) and _is_title(
        rows[top], rows[top + 1 :], width, numbers[top + 1] > numbers[top] + 1
    ):
        top += 1
    header = None
    if _is_header(rows[top], rows[top + 1 :], width):
        header = ("",) * (len(rows[top]) == width - 1) + tuple(rows[top])
        width = max(width, len(header))
        top += 1
        if top + 1 < len(rows) and width > 1 and _holds_units(rows[top]):
            top += 1
    return Layout(separator, width, header, _last_comment(path, numbers[top]), numbers[top])
