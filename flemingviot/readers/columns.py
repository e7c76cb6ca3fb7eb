"""What a column is called, and what it does. A name settles its role; failing that, its cells."""

import contextlib
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from flemingviot.readers.cells import is_missing, is_number, label_of, narrow
from flemingviot.readers.labels import factorized

FEW_ROWS = 8
"""In fewer rows a column may well show a pattern by chance."""
_NAMES = {
    "from": "from source src origin start i row initial reactant current u ego sender tail",
    "to": "to target tgt dst dest destination end j col column final product next v alter receiver "
    "recipient head",
    "rate": "rate rates intensity",
    "probability": "probability probabilities prob p",
    "count": "count counts freq frequency",
    "weight": "weight weights w wt strength",
    "value": "value n k q x",
    "time": "time t frame step",
    "date": "timestamp ts unixts date day week month year onset terminus",
    "tag": "id index key type label layer",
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

    @property
    def stem(self) -> str:
        """The name less any number at its end."""
        return self.name.rstrip("0123456789")

    @property
    def is_named_time(self) -> bool:
        """By its first word, so `time (ps)` is, and `dwell time` is not."""
        return not NAMES["time"].isdisjoint(self.words[:1])

    @cached_property
    def sample(self) -> set[object]:
        return set(self.cells[:20_000].tolist()) - {""}

    # These two go by most cells, so that a bad one is named later and does not hide the column.
    @cached_property
    def holds_numbers(self) -> bool:
        cells = () if self.is_numeric else [x for x in self.cells[:100] if not is_missing(str(x))]
        return self.is_numeric or 2 * sum(map(is_number, cells)) >= len(cells) > 0

    @cached_property
    def holds_labels(self) -> bool:
        cells = self.cells[:: 1 + len(self.cells) // 100]
        return 4 * sum(isinstance(label_of(cell), float) for cell in cells) < len(cells)

    @cached_property
    def codes(self) -> np.ndarray:
        return factorized(self.cells)[1].astype(np.int64)

    @cached_property
    def distinct(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def holds_dates(self) -> bool:
        return re.match(r"\d{4}-\d\d(-|$)", str(self.cells[0])) is not None

    @cached_property
    def times(self) -> np.ndarray:
        """Numbers as they are, ISO dates in seconds, and other words as they turn up."""
        with contextlib.suppress(ValueError):
            if self.holds_dates:
                import pandas as pd

                dates = pd.to_datetime(self.cells.astype(str), format="ISO8601", utc=True)
                return (dates - dates[0]).total_seconds().to_numpy()
        return np.nan_to_num(self.cells / 1, posinf=0, neginf=0) if self.is_numeric else self.codes

    @cached_property
    def steps(self) -> np.ndarray:
        return np.diff(self.times)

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
        rises, count = self.steps[self.steps > 0], max(len(self.steps), 1)
        if 3 * len(rises) >= count and np.all(self.times[1:][self.steps <= 0] == self.times.min()):
            return True  # It always starts again from the same time.
        if 2 * len(rises) < max(count, FEW_ROWS) or not self.steps.all():
            return False
        enough = max((0.6 if self.holds_labels else 0.75) * count, count / 2 + count**0.5, 20)
        return bool(is_usual(rises).mean() >= 0.8 or len(rises) > enough)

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


def named_ends(columns: Sequence[Column]) -> list[Column]:
    """The two called from and to, node1 and node2, or the like; or none."""
    plain = [c for c in columns if c.is_called("from") != c.is_called("to")]
    # Beside other ends, `source type` is a remark, and `start` a time.
    plain.sort(key=lambda c: (len(c.words), c.words in (["start"], ["end"])))
    ends = [c for role in ("from", "to") for c in [c for c in plain if c.is_called(role)][:1]]
    pairs = ([a, b] for a, b in pairwise(columns) if _PAIRED.fullmatch(f"{a.name}\t{b.name}"))
    return ends if len(ends) == 2 else next(pairs, [])
