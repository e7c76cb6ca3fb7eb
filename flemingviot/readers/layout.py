"""How a table is laid out, judged from its first lines: separator, titles and header."""

import itertools
import re
from collections import Counter
from typing import NamedTuple

from cluster.errors import require
from flemingviot.readers.cells import is_missing, is_number, label_of
from flemingviot.readers.columns import NAMES, STATE_NAMES, words_of
from flemingviot.readers.text import ONE_COLUMN, SPACES, Text, split

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 5000
_SPLIT_WRONGLY = re.compile(r"[-+\d.,eE]*\d[ \t]+[-+]?\d[-+\d.,eE \t]*|[-+\d.eE]+[,;]")
_UNIT = re.compile(r"-?|\(.*\)|\[.*\]|1?/\w+|\w+\^?-1")


class Layout(NamedTuple):
    separator: str
    first_line: int
    """Where the data start, counting from 1."""
    header: tuple[str, ...] = ()
    titles: tuple[str, ...] = ()
    comments: tuple[str, ...] = ()


def find_layout(text: Text, separators: str, pairs: bool) -> Layout:
    sample = list(itertools.islice(text.contents(), _SAMPLE_LINES))
    require(sample, f"{text.name} holds no data. Check that it was written in full.")
    numbers, lines = zip(*sample, strict=True)
    # Titles say nothing about the separator or the width, so go by the lower lines.
    lower = len(lines) // 3
    separator = _separator([line[:_SAMPLE_CHARACTERS] for line in lines[lower:]], separators)
    enough = sum(total < 1e6 for total in itertools.accumulate(map(len, lines)))
    rows = [row or [""] for row in split(lines[: max(enough, 6)], separator)]
    widths = Counter(map(len, rows[len(rows) // 3 :]))
    width = max(widths, key=lambda size: (widths[size], size == len(rows[0]), size))
    # A short first line may give the numbers of states and of rows, as PRISM writes it.
    is_short = pairs and len(rows[0]) < min(width, 3) and all(map(str.isdecimal, rows[0]))
    top = int(is_short and not _is_header(rows[0], rows[1:], width))
    while top + 1 < len(rows) and _is_title(
        rows[top], rows[top + 1 :], width, numbers[top + 1] > numbers[top] + 1
    ):
        top += 1
    titles = lines[:top]
    header: tuple[str, ...] = ()
    if _is_header(rows[top], rows[top + 1 :], width):
        header = ("",) * (len(rows[top]) == width - 1) + tuple(rows[top])
        top += 1 + (top + 2 < len(rows) and width > 1 and _holds_units(rows[top + 1]))
    above = itertools.islice(text.lines(), numbers[top] - 1)
    comments = tuple(line.strip() for line in above if line.startswith(("#", "%")))
    return Layout(separator, numbers[top], header, titles, comments)


def _separator(lines: list[str], separators: str) -> str:
    """The first separator that cuts most lines, and cuts them between the numbers."""
    marked = {mark: [line for line in lines if mark in line] for mark in separators}
    cuts = {mark: split(some, mark) for mark, some in marked.items() if some}
    for mark, rows in cuts.items():
        miscut = sum(any(map(_SPLIT_WRONGLY.fullmatch, row)) for row in rows)
        if 2 * len(rows) > len(lines) > 2 * miscut:
            return mark
    rows = split(lines, SPACES)
    words = set(itertools.chain(*rows))
    # Words in unequal numbers are labels with spaces in them, if lines recur and words are many.
    spaced = len(set(map(len, rows))) > 1 and not any(is_number(row[-1]) for row in rows if row)
    kinds = len(set(lines))
    if spaced and (max(map(len, rows)) < 3 or kinds < min(0.8 * len(words), 0.9 * len(lines))):
        return ONE_COLUMN
    if spaced or 2 * sum(len(row) > 1 for row in rows) > len(rows):
        return SPACES
    # Most journeys may be one state long.
    cuts[SPACES] = [row for row in rows if len(row) > 1 and all(map(is_number, row))]
    found = (m for m in cuts if any(len(row) > 1 and {*row} <= {*lines} for row in cuts[m]))
    return next(found, ONE_COLUMN)


def _is_title(row: list[str], below: list[list[str]], width: int, set_off: bool) -> bool:
    """Whether a row stands above the table. `set_off`: an empty line or a comment follows."""
    if is_number(row[0]) or row in below:
        return False
    filled, numeric = sum(map(bool, row)), any(map(is_number, below[-1]))
    above_words = numeric and not any(map(is_number, below[0]))
    if width == 1:
        is_phrase = set_off and not numeric and " " in row[0] and " " not in below[0][0]
        return is_phrase or (above_words and below[0] not in below[1:])
    above_words |= (set_off or filled != width) and _is_header(below[0], below[1:], width)
    lengths = set(map(len, below))
    # Above rows of uneven lengths it is a journey. Further titles make a few lengths too.
    few = 1 if not _is_apart(row, below) else 2 if len(row) in lengths else 3
    if len(lengths) > few and not above_words:
        return False
    if filled == 1:
        return bool(row[0]) or width > 2
    if any(map(is_number, row)):
        return len(row) != width and (set_off or above_words)
    fits = len(row) in (width - 1, width, max(lengths)) or not STATE_NAMES.isdisjoint(row[-1:])
    return not fits or (above_words and (set_off or filled != width))


def _is_apart(row: list[str], below: list[list[str]]) -> bool:
    return set(filter(None, row)).isdisjoint(itertools.chain(*below))


def _is_header(row: list[str], below: list[list[str]], width: int) -> bool:
    """Whether a row has an empty corner, or a word on top of a column of numbers."""
    if not below or (width == 1 and row in below):  # A label that comes again is a state.
        return False
    # Numbers may name the states, as they then do down the side, each once.
    side, lengths = {label_of(each[0]) for each in below}, set(map(len, below))
    as_side = 2 * len(side & set(map(label_of, row))) > len(side) == len(below) >= width - 1
    words = [not is_number(cell) and not is_missing(cell) for cell in row]
    if len(row) == width - 1 and len(lengths) == 1:  # R leaves out the corner.
        is_apart = all(words) and any(map(is_number, below[0])) and _is_apart(row, below)
        counts = row == [*map(str, range(1, width))] and not is_number(below[0][0])
        return is_apart or counts or (as_side and len(below) > 1)
    if not row[0] and below[0][0]:
        return True
    if len(row) > 1 and any(map(is_number, row)):
        is_id = not NAMES["run"].isdisjoint(words_of(row[0]))
        return words[0] and row[0] not in side and (as_side or is_id)
    # Names for cells that rows leave empty: in all of them, or as a wide table does.
    is_longer = len(row) > max(lengths) == min(lengths)
    is_wide = len(row) >= max(lengths) > min(lengths) and row[-1][-1:].isdigit()
    if (is_longer or is_wide) and _is_apart(row, below):
        return True
    # Nearly all numbers: a bad cell is to be named later, and must not change the layout.
    numbers = (sum(map(is_number, (r[k] for r in below if k < len(r)))) for k in range(len(row)))
    return any(
        word and n >= max(0.75 * len(below) - 1, 1) for word, n in zip(words, numbers, strict=True)
    )


def _holds_units(row: list[str]) -> bool:
    unnamed = row[0] in ("", "-")
    return not any(map(is_number, row)) and (unnamed or all(map(_UNIT.fullmatch, row)))
