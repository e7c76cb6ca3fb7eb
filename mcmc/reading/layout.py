"""How a text table is laid out: its comments, its separator, its titles and its header."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cluster.errors import InputError, require
from mcmc.reading.cells import is_missing, is_number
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


def content_lines(path: Path, first_line: int = 1) -> Iterator[tuple[int, str]]:
    """The numbered lines that are neither comments nor empty."""
    with open_text(path) as text:
        for number, line in enumerate(itertools.islice(text, first_line - 1, None), first_line):
            bare = line.strip()
            # A lone pair of quotes is how pandas writes a missing value in a single column.
            if (bare.strip('\t;|," ') or bare == '""') and not _SKIPPED.match(bare):
                if "\0" in line:
                    raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, or as .npy.")
                yield number, (_REMARK.sub("", line) if "#" in line else line).rstrip("\n")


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
    if not below or not row or is_number(row[0]):
        return False
    filled = sum(map(bool, row))
    numeric = any(map(is_number, below[-1]))
    above_words = numeric and not any(map(is_number, below[0]))
    if width == 1:
        return above_words or (set_off and not numeric and " " in row[0] and " " not in below[0][0])
    if filled == 1:
        return bool(row[0]) or width > 2
    if any(map(is_number, row)):
        return len(row) != width and (set_off or above_words)
    return (above_words and (set_off or filled != width)) or len(row) not in (width - 1, width)


def _is_header(row: list[str], below: list[list[str]], width: int) -> bool:
    """Whether a row has an empty corner, or a word on top of a column of numbers."""
    if not below:
        return False
    if len(row) == width - 1:
        return not is_number(below[0][0]) or not any(map(is_number, row))
    if not row[0] and below[0][0]:
        return True
    if len(row) > 1 and any(map(is_number, row)):
        # Either numbers name the states, as they do down the side, or this is a row of data.
        return not is_number(row[0]) and _numbers_only(below, 0) and row[1] == below[0][0]
    return any(
        not is_number(cell) and not is_missing(cell) and _numbers_only(below, column)
        for column, cell in enumerate(row)
    )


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
    width = max(widths, key=lambda size: (widths[size], size))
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
        if top + 1 < len(rows) and width > 1 and all(map(_UNIT.fullmatch, rows[top])):
            top += 1
    return Layout(separator, width, header, _last_comment(path, numbers[top]), numbers[top])
