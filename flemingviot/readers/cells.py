"""What the text of one cell means: a number or a state's label."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal

from cluster.errors import InputError

Label = int | float | str

_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
# Fortran writes 1.0D-3, and leaves out the letter before an exponent of three digits.
_FORTRAN = re.compile(r"([+-]?\d*\.\d*)(?:[dD]|(?<=\d{3})(?=[+-]\d{3}$))([+-]?\d+)")
_SPACED = re.compile(r"(?<=\d)[\u00a0\u202f\u2009](?=\d{3})")
_MISSING = re.compile(r"|[+-]?(nan|inf|infinity)|n/a|<na>|null|#.*[!?a]", re.IGNORECASE)


def narrow(cell: str) -> str:
    """With full-width characters, minus signs and spaced thousands as ASCII has them."""
    if cell.isascii():
        return cell
    return unicodedata.normalize("NFKC", _SPACED.sub("", cell)).replace("\u2212", "-")


def plain_number(cell: str, mark: str = ".") -> str | None:
    """The cell as Python writes a number, if all of it is one under this decimal mark."""
    if cell[:1].isalpha():
        return None
    text = narrow(cell)
    if _GROUPED[mark].fullmatch(text):
        text = text.replace("," if mark == "." else ".", "")
    elif mark == "," and ("." in text or text.strip(",") != text):
        return None
    text = text.replace(mark, ".")
    if fortran := _FORTRAN.fullmatch(text):
        text = "e".join(fortran.groups())
    return text if _PLAIN.fullmatch(text) else None


def is_number(cell: object) -> bool:
    return any(plain_number(str(cell), mark) for mark in ".,")


def is_missing(cell: str) -> bool:
    """Whether the cell is how some program writes that it has no value."""
    return cell == "NA" or _MISSING.fullmatch(cell) is not None


def decimal_mark(cells: Iterable[str], place: Callable[[int], str]) -> str | None:
    """The decimal mark that most cells prove, if any do. Failing that, 1,234 is refused."""
    votes: list[str] = []
    doubtful = None
    for k, cell in enumerate(cells):
        if "," in cell or "." in cell:
            marks = [mark for mark in ".," if plain_number(cell.strip(), mark)]
            if len(marks) == 1:
                votes += marks
            elif marks and "," in cell:
                doubtful = doubtful or (k, cell.strip())
            if len(votes) == 1000:
                break
    if doubtful and not votes:
        raise InputError(
            f"{place(doubtful[0])}: the comma in {doubtful[1]!r} could mark decimals or thousands. "
            "Write numbers with a decimal point, and no thousands separator."
        )
    return max(".,", key=votes.count) if votes else None


def value_of(cell: str, mark: str) -> float | str:
    """A number or a word. What a float might round stays as text: it may be a label, or an id."""
    text = cell.strip()
    number = plain_number(text, mark)
    return float(number) if number and abs(float(number)) < 2.0**53 else number or text


def label_of(value: object) -> Label:
    """A label in its one spelling: 3, 3.0 and "3.000e+00" are all the integer 3."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = unicodedata.normalize("NFC", text.strip())
    number = None if "," in text else plain_number(text)
    if number is None or abs(float(number)) >= 2.0**63:
        return text
    if not float(number).is_integer():
        return float(number)
    return int(Decimal(number)) if float(number) else 0
