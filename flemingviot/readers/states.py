"""Sets of states, as users type and save them."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cluster.errors import InputError, require
from flemingviot.readers import files
from flemingviot.readers.cells import is_number, label_of
from flemingviot.readers.columns import STATE_NAMES, words_of
from flemingviot.readers.loading import load
from flemingviot.readers.text import SEPARATORS, SPACES, split, text_of
from flemingviot.wording import name_states, shortened

_RANGE = re.compile(r"(-?\d+)\s*[-\u2013]\s*(-?\d+)")
_HEADING_WORDS = STATE_NAMES | {"source", "target", "absorbing", "id", "index", "name"}


class Selection(NamedTuple):
    positions: np.ndarray
    """Ascending."""
    account: str
    notes: tuple[str, ...]


def select_states(spec: Any, labels: np.ndarray, option: str) -> Selection:
    """The states of "3,7,10-14", "@file", a path, a label or several."""
    finder = StateFinder(labels)
    if isinstance(spec, str) and spec.startswith("@") and finder.find(spec) is None:
        found = finder.in_file(Path(spec[1:]).expanduser(), option)
    elif isinstance(spec, str):
        found = finder.typed(spec, option)
    elif files.is_path(spec):
        found = finder.in_file(Path(spec), option)
    else:
        found = finder.listed(spec if isinstance(spec, Iterable) else [spec], option)
    require(found, f"{option} names no state. List some, as in 3,7,10-14 or @file.")
    taken = name_states(labels[list(dict.fromkeys(found))], 12)
    return Selection(np.unique(found), f"; {option.lstrip('-')}: {taken}", finder.notes)


class StateFinder:
    """Looks up positions by label."""

    def __init__(self, labels: np.ndarray) -> None:
        self.labels = labels
        self.notes: tuple[str, ...] = ()
        if labels.dtype.kind == "U":
            self.words = {label: k for k, label in enumerate(labels.tolist())}
            numbered = [(label_of(label), k) for label, k in self.words.items()]
            pairs = [pair for pair in numbered if isinstance(pair[0], int)]
            numbers, positions = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        else:
            self.words, numbers, positions = {}, labels, np.arange(len(labels))
        order = np.argsort(numbers, kind="stable")
        self.numbers, self.positions = numbers[order], positions[order]

    def find(self, value: object) -> int | None:
        label = label_of(value)
        if not isinstance(label, int):
            return self.words.get(str(label))
        at = self.numbers.searchsorted(label)
        found = at < len(self.numbers) and self.numbers[at] == label
        return int(self.positions[at]) if found else None

    def find_all(self, values: list[Any]) -> np.ndarray:
        """The position of each, or -1."""
        whole = all(type(value) is int and abs(value) < 2**63 for value in values)
        if not whole or not len(self.numbers):
            return np.array([-1 if k is None else k for k in map(self.find, values)], np.int64)
        wanted = np.array(values, dtype=np.int64)
        at = np.minimum(self.numbers.searchsorted(wanted), len(self.numbers) - 1)
        return np.where(self.numbers[at] == wanted, self.positions[at], -1)

    def one(self, value: object, where: str) -> int:
        position = self.find(value)
        if position is not None:
            return position
        typed = str(value).strip()
        alike = [k for word, k in self.words.items() if word.casefold() == typed.casefold()]
        if len(alike) == 1:
            return alike[0]
        known = f"The states are {name_states(self.labels)}"
        if not self.words and len(self.numbers) > 8:
            known = f"The {len(self.numbers):,} states run from {self.numbers[0]} to "
            known += str(self.numbers[-1])
        if re.search(r"[/\\]|\.[a-z]{3}$", typed):
            known += f"; to read them from a file, write @{typed}"
        raise InputError(f"{where}: there is no state {shortened(typed)!r} in the data. {known}.")

    def typed(self, text: str, where: str) -> list[int]:
        """The states of a list such as 3,7,10-14. A label is never cut up."""
        text = text.strip()
        position = self.find(text)
        if position is not None:
            return [position]
        if ends := _RANGE.fullmatch(text):
            for end in ends.groups():
                self.one(end, where)
            low, high = map(int, ends.groups())
            require(low <= high, f"{where}: the range {text} runs backwards. Write {high}-{low}.")
            first, last = self.numbers.searchsorted([low, high])
            return self.positions[first : last + 1].tolist()
        for separator in filter(text.__contains__, SEPARATORS + SPACES + '"'):
            separator = separator.replace('"', SPACES)
            parts = [part for part in split([text], separator)[0] if part]
            if parts != [text]:
                return [state for part in parts for state in self.typed(part, where)]
        return [self.one(text, where)] if text else []

    def listed(self, values: Any, where: str) -> list[int]:
        if isinstance(values, range):
            values = values[: len(self.labels) + 1]  # Any more, and one is sure to be refused.
        items = values.ravel().tolist() if isinstance(values, np.ndarray) else list(values)
        if items and all(isinstance(item, bool | np.bool_) for item in items):
            require(
                len(items) == len(self.labels),
                f"{where}: a mask needs one value for each of the {len(self.labels)} states.",
            )
            return np.flatnonzero(items).tolist()
        found = self.find_all(items).tolist()
        return [self.one(items[n], where) if k < 0 else k for n, k in enumerate(found)]

    def in_file(self, path: Path, option: str) -> list[int]:
        if files.format_of(path) not in files.TABLES:
            return self.listed(load(path, option)[0], f"{option}, {path}")
        lines, found = list(text_of(path).contents()), list[int]()
        if lines and re.fullmatch(
            r'("")?[,;\t]("?[^\W\d].*|0)', lines[0][1]
        ):  # R and pandas number the rows.
            lines = [(k, re.sub(r"^[^,;\t]*.", "", line)) for k, line in lines[1:]]
        # Some programs, such as PATHSAMPLE, first write how many states follow.
        count = sum(len(re.findall(r"[^\s,;]+", line)) for _, line in lines[1:])
        is_count = count > 0 and label_of(lines[0][1]) == count
        if is_count and self.find(count) is not None:
            self.notes = (
                f"The first line of {path}, {count}, was taken as a state. If it is the number of "
                "states that follow, start it with #.",
            )
        for number, line in lines[is_count and not self.notes :]:
            try:
                found += self.typed(line, f"{option}, {path}, line {number}")
            except InputError:
                if found or not self._is_heading(line):
                    raise
        require(found, f"{option}: {path} names no state. List some, one a line.")
        return found

    def _is_heading(self, line: str) -> bool:
        words = words_of(line)
        if self.words:
            return set(words) <= _HEADING_WORDS
        return bool(words) and not any(map(is_number, words))
