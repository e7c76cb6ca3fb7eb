"""What a column is called, and what it does. A name settles its role; failing that, its cells."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from flemingviot.readers.cells import is_number, label_of, narrow
from flemingviot.readers.labels import factorized

FEW_ROWS = 8
"""In fewer rows a column may well show a pattern by chance."""
_NAMES = {
    "from": "from source src origin start i row initial reactant current u ego sender",
    "to": "to target tgt dst dest destination end j col column final product next v alter receiver "
    "recipient",
    "rate": "rate rates intensity",
    "probability": "probability probabilities prob p",
    "count": "count counts freq frequency",
    "weight": "weight weights w wt strength",
    "value": "value n k q x",
    "time": "time t frame step",
    "date": "timestamp ts unixts date day week month year",
    "tag": "id index key type label layer number no",
    "run": "traj trajectory run replica walker sim simulation id subject patient track molecule",
    "state": "state states label labels cluster clusters microstate macrostate dtraj assignment "
    "node",
}
NAMES = {role: set(words.split()) for role, words in _NAMES.items()}
STATE_NAMES = NAMES["state"] | {"traj", "trajectory"}
_PAIRED = re.compile(r"(.+?)[ _.]?(?:1\t\1[ _.]?2|a\t\1[ _.]?b|i\t\1[ _.]?j)", re.IGNORECASE)


def words_of(name: str) -> list[str]:
    """The words of a column's name: "fromState (id)" has from, state and id."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", narrow(name)).casefold())


class Column:
    """Its `cells` are numbers, or objects if some are not. One that a row lacks is empty text."""

    def __init__(self, cells: np.ndarray, name: str = "") -> None:
        self.cells, self.name, self.words = cells, name, words_of(name) if name else []
        self.is_numeric = cells.dtype.kind in "biuf"

    def is_called(self, *roles: str) -> bool:
        return any(NAMES[role].intersection(self.words) for role in roles)

    @cached_property
    def sample(self) -> set[object]:
        return set(self.cells[:20_000].tolist()) - {""}

    # These two go by most cells, so that a bad one is named later and does not hide the column.
    @cached_property
    def holds_numbers(self) -> bool:
        cells = [is_number(cell) for cell in self.cells[:100] if not self.is_numeric and cell != ""]
        return self.is_numeric or 2 * sum(cells) >= len(cells) > 0

    @cached_property
    def holds_labels(self) -> bool:
        cells = self.cells[:: 1 + len(self.cells) // 100]
        return 4 * sum(isinstance(label_of(cell), float) for cell in cells) < len(cells)

    @cached_property
    def codes(self) -> np.ndarray:
        """Numbers and ISO dates count in their order, and other words as they turn up."""
        distinct, codes = factorized(self.cells)
        if re.match(r"\d{4}-\d\d", str(distinct[0])):
            codes = np.argsort(np.argsort(distinct.astype(str)))[codes]
        return codes.astype(np.int64)

    @cached_property
    def distinct(self) -> int:
        return int(self.codes.max()) + 1

    @cached_property
    def steps(self) -> np.ndarray:
        return np.diff(self.cells.astype(float) if self.is_numeric else self.codes)

    @property
    def stretches(self) -> int:
        """Of equal cells. If there are no more than there are values, no value ever comes back."""
        return int(np.count_nonzero(self.steps)) + 1

    @property
    def never_falls(self) -> bool:
        return bool(np.all(self.steps >= 0) and self.steps.any())

    @property
    def numbers_rows(self) -> bool:
        return self.is_numeric and self.cells[0] in (0, 1) and bool(np.all(self.steps == 1))

    @property
    def is_unix_time(self) -> bool:
        return self.is_numeric and self.holds_labels and bool(self.cells.min() > 3e8)  # 1980

    @cached_property
    def ticks(self) -> bool:
        """Whether it mostly rises, as a clock does even if it starts again."""
        rises = self.steps[self.steps > 0]
        if 2 * len(rises) < max(len(self.steps), 1) or not self.steps.all():
            return False
        is_even = is_usual(rises).mean() >= 0.8
        return bool(is_even or len(rises) > max(0.75 * len(self.steps), 3 * FEW_ROWS))

    def overlap(self, other: "Column") -> float:
        """The share of their values that the two have in common."""
        return len(self.sample & other.sample) / max(len(self.sample | other.sample), 1)


def is_usual(steps: np.ndarray) -> np.ndarray:
    """Which steps are the median one, but for rounding or the lengths of months."""
    usual = np.partition(steps, len(steps) // 2)[len(steps) // 2]
    return np.abs(steps - usual) < 0.4 * usual


def joint_codes(columns: Sequence[Column]) -> np.ndarray:
    """The number of each row among the different ones that these columns have."""
    codes = columns[0].codes
    for column in columns[1:]:
        codes = factorized(codes * column.distinct + column.codes)[1].astype(np.int64)
    return codes


def called(columns: Sequence[Column], role: str) -> list[Column]:
    """Those with the shortest name for this role: beside `rate`, not `rate error`."""
    found = [column for column in columns if column.is_called(role)]
    return [column for column in found if all(len(column.words) <= len(c.words) for c in found)]


def named_ends(columns: Sequence[Column]) -> list[Column]:
    """The two called from and to, node1 and node2, or the like; or none."""
    plain = [c for c in columns if c.is_called("from") != c.is_called("to")]
    plain.sort(key=lambda c: c.words in (["start"], ["end"]))  # Beside other ends, these are times.
    ends = called(plain, "from")[:1] + called(plain, "to")[:1]
    pairs = ([a, b] for a, b in pairwise(columns) if _PAIRED.fullmatch(f"{a.name}\t{b.name}"))
    return ends if len(ends) == 2 else next(pairs, [])
