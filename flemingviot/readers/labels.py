"""From the labels that users give their states to positions 0, 1, 2, ..."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from cluster.errors import InputError, require
from flemingviot.readers.cells import Label, is_missing, label_of, narrow


def label_array(labels: Iterable[Label]) -> np.ndarray:
    """int64 if every label is a whole number, and text otherwise."""
    listed = list(labels)
    if all(isinstance(label, int) for label in listed):
        return np.array(listed, dtype=np.int64)
    return np.array([str(label) for label in listed], dtype=str)


def sorted_labels(labels: Iterable[Label]) -> list[Label]:
    """The distinct labels: numbers by value, then words."""
    return sorted(set(labels), key=lambda label: (isinstance(label, str), label))


def factorized(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and which each value is: numbers in order, others as they turn up."""
    is_numeric = values.dtype.kind in "biuf"
    low, high = (float(values.min()), float(values.max())) if is_numeric else (0, np.inf)
    if high - low <= len(values) + 1000 and max(-low, high) < 2.0**53:
        offsets = values.astype(np.intp)
        if values.dtype.kind != "f" or np.array_equal(offsets, values):
            offsets -= int(low)
            present = np.bincount(offsets) > 0
            numbers = np.cumsum(present, dtype=np.int32) - 1
            return np.flatnonzero(present) + int(low), numbers.take(offsets)
    if len(values) >= 2_000_000:  # Only then does pandas repay its import.
        import pandas as pd

        native = values.astype(values.dtype.newbyteorder("=") if is_numeric else object, copy=False)
        return pd.factorize(native, sort=is_numeric, use_na_sentinel=False)[::-1]
    if is_numeric:
        return np.unique(values, return_inverse=True)
    code_of: defaultdict[object, int] = defaultdict(lambda: len(code_of))
    codes = np.fromiter(map(code_of.__getitem__, values.tolist()), np.int32, len(values))
    return np.fromiter(code_of, object, len(code_of)), codes


def distinct_labels(
    values: np.ndarray, place: Callable[[int], str], remedy: str, whole: bool = False
) -> tuple[list[Label], np.ndarray]:
    """The label of each distinct value, and which each value is. `whole` refuses fractions."""
    try:
        distinct, codes = factorized(values)
    except TypeError:
        raise InputError(f"{place(0)}: labels are numbers or words, not lists.") from None
    is_small = distinct.dtype != object and np.all(np.abs(distinct / 1) < 2.0**63)
    if is_small and np.array_equal(distinct, np.floor(distinct)):
        return distinct.astype(np.int64).tolist(), codes
    labels = [label_of("" if value is None else value) for value in distinct.tolist()]
    for code, label in enumerate(labels):
        if is_missing(label) if isinstance(label, str) else whole and isinstance(label, float):
            cause = f"{label!r} is no whole number or word" if label else "the label is missing"
            raise InputError(f"{place(int(np.argmax(codes == code)))}: {cause}. {remedy}")
    return labels, codes


def numbered(cells: np.ndarray, place: Callable[[int], str]) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and the position in them of each cell."""
    seen, codes = distinct_labels(cells, place, "Correct it, or check --columns.", whole=True)
    if cells.dtype.kind in "biuf":
        return label_array(seen), codes
    if all(isinstance(label, str) for label in seen):
        labels, positions = np.unique(seen, return_inverse=True)
        return labels, positions[codes]
    position = {label: k for k, label in enumerate(sorted_labels(seen))}
    return label_array(position), np.array([position[label] for label in seen])[codes]


def labels_of(values: np.ndarray, place: Callable[[int], str]) -> list[Label]:
    """One label for each value, all different."""
    labels, codes = distinct_labels(values, place, "Name the state.")
    listed, seen = [labels[code] for code in codes.tolist()], set()
    for row, label in enumerate(listed):
        if label in seen:
            raise InputError(f"{place(row)}: state {label} comes twice. List each state once.")
        seen.add(label)
    return listed


def check_spellings(labels: np.ndarray, name: str) -> tuple[str, ...]:
    """Refuse two spellings of one word. Short codes such as Aa and AA only get a note."""
    first: dict[str, str] = {}
    pairs = []
    for label in labels.tolist() if labels.dtype.kind == "U" else ():
        other = first.setdefault(narrow(label).casefold().rstrip("."), label)
        if other != label:
            pairs.append((other, label))
    if not pairs:
        return ()
    both = " and ".join(map(repr, pairs[0]))
    require(
        not all(_is_plain_word(label) for pair in pairs for label in pair),
        f"{name}: the labels {both} look like one state spelt in two ways. "
        "Spell them alike, or rename one if they are different states.",
    )
    return (f"The labels {both} were taken as two different states.",)


def _is_plain_word(label: str) -> bool:
    letters = set(filter(str.isalpha, label.casefold()))
    return len(letters) >= 4 and (label[1:].islower() or label.isupper())
