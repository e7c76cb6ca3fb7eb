"""What the text of one cell means: a number, a state's label or a column's name."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eEdD][+-]?\d+)?", re.ASCII)
_SPACED = re.compile(r"(?<=\d)[\u00a0\u202f\u2009](?=\d{3})")
_MISSING = re.compile(r"|[+-]?(nan|inf|infinity)|n/a|<na>|null|#.*[!?a]", re.IGNORECASE)

STATE_WORDS = frozenset(
    {"state", "states", "label", "labels", "cluster", "clusters", "microstate", "macrostate"}
    | {"dtraj", "traj", "trajectory", "assignment", "node"}
)
"""What people call a column of states."""


def _ascii(cell: str) -> str:
    if cell.isascii():
        return cell
    return unicodedata.normalize("NFKC", _SPACED.sub("", cell)).replace("\u2212", "-")


def plain_number(cell: str, mark: str = ".") -> str | None:
    """The cell as Python writes a number, if it is one under this decimal mark."""
    text = _ascii(cell)
    if _GROUPED[mark].fullmatch(text):
        text = text.replace("," if mark == "." else ".", "")
    elif mark == "," and ("." in text or text.strip(",") != text):
        return None
    text = text.replace(mark, ".")
    if not _PLAIN.fullmatch(text):
        return None
    if "d" in text.lower():  # Fortran's exponent, unless it is a name such as 3d5.
        return text.lower().replace("d", "e") if "." in text else None
    return text


def is_number(cell: str) -> bool:
    return plain_number(cell) is not None or plain_number(cell, ",") is not None


def is_missing(cell: str) -> bool:
    """Whether the cell is how some program writes that it has no value."""
    return cell == "NA" or _MISSING.fullmatch(cell) is not None


def decimal_mark(cells: Iterable[str]) -> tuple[str, str | None]:
    """The decimal mark that most cells prove; and, if none does, a cell like 1,234 in doubt."""
    votes, doubtful = {".": 0, ",": 0}, None
    for cell in cells:
        if "," in cell or "." in cell:
            marks = [mark for mark in votes if plain_number(cell, mark) is not None]
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks and "," in cell:
                doubtful = doubtful or cell
    return max(votes, key=votes.__getitem__), None if any(votes.values()) else doubtful


def label_of(value: object) -> int | float | str:
    """A label in its one spelling: 3, 3.0 and "3.000e+00" are all the integer 3."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = unicodedata.normalize("NFC", text.strip())
    number = None if "," in text else plain_number(text)
    if number is None or abs(float(number)) >= 2.0**63:
        return text
    if not float(number).is_integer():
        return float(number)
    return int(Decimal(number)) if float(number) else 0


def folded(word: str) -> str:
    """The word without what people vary in typing it: case, width and a full stop."""
    return _ascii(word).casefold().rstrip(".")


def words_of(name: str) -> list[str]:
    """The words of a column's name: "fromState (id)" has from, state and id."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _ascii(name)).casefold())
