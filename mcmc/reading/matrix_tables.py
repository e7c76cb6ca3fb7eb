"""A table as a matrix: dense, with or without labels, or a list of from, to and value."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cluster.errors import InputError, require
from mcmc.reading.cells import is_number, label_of, words_of
from mcmc.reading.labels import distinct_labels, label_array, labels_of, sorted_labels
from mcmc.reading.states import name_states
from mcmc.reading.tables import Table

FROM_NAMES = {
    "from",
    "source",
    "src",
    "origin",
    "start",
    "i",
    "row",
    "initial",
    "reactant",
    "current",
}
TO_NAMES = {"to", "target", "dst", "dest", "destination", "end", "j", "col", "column", "final"}
TO_NAMES |= {"product", "next", "tgt"}
_QUANTITIES = {
    "probability": {"probability", "probabilities", "prob", "p"},
    "rate": {"rate", "rates", "intensity"},
    "value": {"value", "weight", "count", "counts", "n", "k", "q", "freq", "frequency", "x"},
}


class Entries(NamedTuple):
    values: sparse.coo_array | np.ndarray
    labels: np.ndarray | None = None
    listed: str | None = None
    """For a list, what its header says that it holds: rate, probability or value."""


def matrix_of_table(table: Table, counts: bool) -> Entries:
    first_words = set(words_of(" ".join(x[0] for x in table.columns if isinstance(x[0], str))))
    if (
        not table.header
        and first_words & FROM_NAMES
        and first_words & TO_NAMES
        and not any(is_number(str(x[0])) for x in table.columns)
    ):
        table = table.with_first_row_as_header()
    labelled_sides = table.header and table.width == len(table) + 1
    if labelled_sides and set(map(label_of, table.names[1:])) == set(
        map(label_of, table.columns[0])
    ):
        return _dense(table)
    if roles := _named_roles(table):
        return _listed(table, *roles)
    rest = table
    if table.header and not table.names[0] and len(table) != table.width - 1:  # A frame's index.
        rest = replace(table, columns=table.columns[1:], header=table.header[1:])
    if rest.width == 3 and (roles := _unnamed_roles(rest, counts)):
        return _listed(rest, *roles)
    return _dense(table)


def _named_roles(table: Table) -> tuple[int, int, int] | None:
    """The columns of origins, destinations and values, if the header names the first two."""
    origins, ends = set(table.named(FROM_NAMES)), set(table.named(TO_NAMES))
    origins, ends = origins - ends, ends - origins
    if len(origins) != 1 or len(ends) != 1:
        return None
    others = [k for k in range(table.width) if k not in origins | ends]
    named = [[k for k in table.named(words) if k in others] for words in _QUANTITIES.values()]
    if table.width == len(table) and not any(named) and all(map(table.is_numeric, origins | ends)):
        return None  # These may be states, called source, middle and target.
    numeric = [k for k in others if table.is_numeric(k) and table.names[k]]
    values = named[1] or named[0] or named[2] or numeric or others
    require(
        len(values) == 1,
        f"{table.name} has the columns {name_states(table.names)}. "
        "A list needs one each of from, to and rate (or count). Name them so.",
    )
    return origins.pop(), ends.pop(), values[0]


def _unnamed_roles(table: Table, counts: bool) -> tuple[int, int, int] | None:
    """The same for three columns that can only be a list."""
    words = [_holds_words(table, k) for k in range(3)]
    labels = [words[k] or (table.is_whole(k) and table.columns[k].min() >= 0) for k in range(3)]
    if table.header and labels[1] and labels[2] and (not labels[0] or words == [False, True, True]):
        origin, end, value = 1, 2, 0
    elif labels[0] and labels[1]:
        origin, end, value = 0, 1, 2
    else:
        return None
    if origin in table.named(TO_NAMES) or end in table.named(FROM_NAMES):
        origin, end = end, origin
    if words[origin] or words[end]:
        row_labels = len(table) == 2 and not words[1]
        return None if row_labels else (origin, end, value)
    if words_of(" ".join(table.commented)) == ["matrix"]:
        return None
    under_numbers = len(table) == 4 and [column[0] for column in table.columns] == [0, 1, 2]
    if len(table) == 3 or (under_numbers and not table.header):
        require(
            not _could_be_list(table, counts),
            f"{table.name} could be a 3 × 3 matrix or a list of jumps. Make its first line "
            "'from,to,rate' if it is a list, or '# matrix' if it is a matrix.",
        )
        return None
    chained = np.intersect1d(table.columns[origin], table.columns[end]).size > 0
    return (origin, end, value) if chained or table.header or len(table) == 1 else None


def _holds_words(table: Table, column: int) -> bool:
    """Whether a column is of text labels, rather than of numbers with one bad cell."""
    if table.is_numeric(column):
        return False
    labels = [label_of(value) for value in table.columns[column][:1000]]
    words = sum(isinstance(label, str) for label in labels)
    whole = all(
        isinstance(label, str) or (isinstance(label, int) and label >= 0) for label in labels
    )
    return 2 * words > len(labels) or (whole and len(table) != 3)


def _could_be_list(table: Table, counts: bool) -> bool:
    """Whether a few rows of numbers are distinct jumps that hang together."""
    origins, ends, values = (table.numbers(k) for k in range(3))
    states = np.union1d(origins, ends)
    jumps = origins != ends
    return bool(
        len(set(zip(origins, ends, strict=True))) == len(table)
        and np.all(np.where(jumps, values > 0, values != 0))
        and len(states) <= jumps.sum() + 1
        and (not counts or (states[0] <= 1 and np.all(np.diff(states) == 1)))
    )


def _listed(table: Table, origin: int, end: int, value: int) -> Entries:
    sides = [
        distinct_labels(table.columns[k], table.place, "Name the state.") for k in (origin, end)
    ]
    labels = sorted_labels(sides[0][0] + sides[1][0])
    position = {label: k for k, label in enumerate(labels)}
    rows, columns = (np.array([position[label] for label in seen])[codes] for seen, codes in sides)
    values = table.numbers(value)
    negative = np.flatnonzero((values < 0) & (rows != columns))
    if len(negative):  # Checked here, since repeated jumps are about to be added up.
        raise InputError(
            f"{table.place(negative[0])}: the jump from {labels[rows[negative[0]]]} to "
            f"{labels[columns[negative[0]]]} has the negative value {values[negative[0]]:g}. "
            "Only a state's own entry can be negative. Correct it."
        )
    listed = next(
        (name for name, words in _QUANTITIES.items() if value in table.named(words)), None
    )
    matrix = sparse.coo_array((values, (rows, columns)), shape=(len(labels),) * 2)
    return Entries(matrix, label_array(labels), listed or "value")


def _dense(table: Table) -> Entries:
    counted = [label_of(column[0]) for column in table.columns]
    if (
        not table.header
        and len(table) == table.width + 1
        and counted in (list(range(table.width)), list(range(1, table.width + 1)))
    ):
        table = table.with_first_row_as_header()
    corner = bool(table.header) and not table.names[0]
    words_down_the_side = sum(isinstance(label_of(x), str) for x in table.columns[0][:9]) > 1
    if words_down_the_side and not table.header and len(table) == table.width:
        table = table.with_first_row_as_header()
    one_more = table.width == len(table) + 1
    side = corner or words_down_the_side or (one_more and (table.header or table.is_row_number(0)))
    first = 1 if side else 0
    require(table.width > first, f"{table.name} holds no numbers. Check its separator.")
    values = np.column_stack([table.numbers(k) for k in range(first, table.width)])
    if values.shape[0] != values.shape[1]:
        return Entries(values)  # Refused with every other matrix that is not square.
    down = labels_of(table.columns[0], table.place) if side else None
    if not table.header:
        return Entries(values, None if down is None else label_array(down))
    names = np.array(table.header[first:], dtype=object)
    across = labels_of(names, lambda _: f"{table.name}, header")
    if down is None:
        return Entries(values, label_array(across))
    column_of = {label: k for k, label in enumerate(across)}
    if set(down) == set(across):
        return Entries(values[:, [column_of[label] for label in down]], label_array(down))
    # One side has the names that R or pandas make up.
    if across == list(range(len(across))) or all(re.fullmatch(r"[VX]\d+", str(x)) for x in across):
        return Entries(values, label_array(down))
    if table.is_row_number(0) and all(isinstance(label, str) for label in across):
        return Entries(values, label_array(across))
    raise InputError(
        f"{table.name}: the rows and the columns name different states: "
        f"{name_states(sorted_labels(set(down) ^ set(across)))}. Give both the same labels."
    )
