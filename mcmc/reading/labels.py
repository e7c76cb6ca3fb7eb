"""From the labels that users give their states to positions 0, 1, 2, ..."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from cluster.errors import InputError, require
from mcmc.reading.cells import folded, is_missing, label_of

Label = int | float | str


def label_array(labels: Iterable[Label]) -> np.ndarray:
    """int64 if every label is a whole number, and text otherwise."""
    listed = list(labels)
    if all(isinstance(label, int) for label in listed):
        return np.array(listed, dtype=np.int64)
    return np.array([str(label) for label in listed], dtype=str)


def sorted_labels(labels: Iterable[Label]) -> list[Label]:
    """The distinct labels: numbers by value, then words."""
    return sorted(set(labels), key=lambda label: (isinstance(label, str), label))


def _distinct_numbers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As numpy.unique with the inverse, but in any order, and without sorting where it is slow."""
    low, high = float(values.min()), float(values.max())
    if high - low <= len(values) + 1000 and max(-low, high) < 2.0**53:
        offsets = values.astype(np.intp)
        if values.dtype.kind != "f" or np.array_equal(offsets, values):
            offsets -= int(low)
            present = np.bincount(offsets) > 0
            codes = np.cumsum(present, dtype=np.int32) - 1
            return np.flatnonzero(present) + int(low), codes.take(offsets)
    if len(values) < 2_000_000:
        return np.unique(values, return_inverse=True)
    import pandas as pd

    native = values.astype(values.dtype.newbyteorder("="), copy=False)
    codes, distinct = pd.factorize(native, use_na_sentinel=False)
    return distinct, codes


def distinct_labels(
    values: np.ndarray, place: Callable[[int], str], remedy: str
) -> tuple[list[Label], np.ndarray]:
    """The label of each distinct value, and which of them each value is."""
    if values.dtype.kind in "biuf":
        distinct, codes = _distinct_numbers(values)
        if np.all((distinct == np.floor(distinct)) & (np.abs(distinct) < 2.0**63)):
            return distinct.astype(np.int64).tolist(), codes
        seen = distinct.tolist()
    else:
        code_of: defaultdict[object, int] = defaultdict(lambda: len(code_of))
        try:
            codes = np.fromiter(map(code_of.__getitem__, values.tolist()), np.int32, len(values))
        except TypeError:
            raise InputError(f"{place(0)}: labels are numbers or words, not lists.") from None
        seen = list(code_of)
    labels = [label_of(value) for value in seen]
    for code, label in enumerate(labels):
        if seen[code] is None or (isinstance(label, str) and is_missing(label)):
            cause = f"{label!r} is not a label" if label else "the label is missing"
            raise InputError(f"{place(int(np.argmax(codes == code)))}: {cause}. {remedy}")
    return labels, codes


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
        other = first.setdefault(folded(label), label)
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
