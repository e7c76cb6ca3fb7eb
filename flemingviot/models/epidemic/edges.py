"""A table as a list of edges: which columns hold the two ends, and which the weight."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cluster.errors import InputError, require
from mcmc.reading.cells import is_number, label_of, words_of
from mcmc.reading.labels import check_spellings, distinct_labels, label_array, sorted_labels
from mcmc.reading.matrix_tables import FROM_NAMES, TO_NAMES
from mcmc.reading.tables import Table

_TAILS, _HEADS = (
    FROM_NAMES | {"u", "ego", "sender"},
    TO_NAMES | {"v", "alter", "receiver", "recipient"},
)
_WEIGHTS = {"weight", "weights", "w", "wt", "strength"}
_NOT_WEIGHTS = {"t", "time", "timestamp", "ts", "unixts", "date", "day", "year"}
_NOT_WEIGHTS |= {"id", "index", "key", "type", "label", "layer"}
_PAIRED = re.compile(r"(.+?)[ _.]?(?:1\t\1[ _.]?2|a\t\1[ _.]?b|i\t\1[ _.]?j)", re.IGNORECASE)
_NAME_COLUMNS = "Name the columns in a first line, such as from,to,weight."
_UNIX_1980 = 3e8


class Edges(NamedTuple):
    """Edges as they were listed, by their ends' positions in `labels`."""

    name: str
    labels: np.ndarray
    tails: np.ndarray
    heads: np.ndarray
    weights: np.ndarray | None
    directed: bool | None
    """What the source says, if anything."""
    notes: tuple[str, ...]
    guess: str = ""
    """How `directed` was inferred, if it was not certain."""


def _named_ends(names: tuple[str, ...]) -> tuple[int, int] | None:
    """The columns called from and to, node1 and node2, or the like."""
    words = [set(words_of(name)) for name in names]
    tails = [k for k, found in enumerate(words) if found & _TAILS and not found & _HEADS]
    heads = [k for k, found in enumerate(words) if found & _HEADS and not found & _TAILS]
    if tails and heads:
        return min(tails, key=lambda k: len(words[k])), min(heads, key=lambda k: len(words[k]))
    pairs = (k for k in range(len(names) - 1) if _PAIRED.fullmatch("\t".join(names[k : k + 2])))
    return next(((k, k + 1) for k in pairs), None)


def is_adjacency(table: Table) -> bool:
    """Whether the table is a matrix, with or without labels, and no list of edges."""
    rows, width = len(table), table.width
    if table.header and width == rows + 1:
        across = set(map(label_of, table.header[1:]))
        if across == set(map(label_of, table.columns[0])):
            return True
    if abs(rows - width) > 1 or not all(map(table.is_numeric, range(1, width))):
        return False
    if _named_ends(table.names) and (width <= 4 or table.named(_WEIGHTS)):
        return False
    if width > 3:
        return width > 4 or not _holds_times(table, 3)
    if rows != width or not table.is_numeric(0):
        return False
    # As a list, these would end on an edge of weight 0, or join only the nodes 0 and 1.
    square = np.column_stack(table.columns)
    return bool(not square.diagonal().any() or square.max() <= 1 or not table.is_whole(1))


def _holds_times(table: Table, column: int) -> bool:
    return table.is_whole(column) and table.columns[column].min() > _UNIX_1980


def _with_header_as_row(table: Table) -> Table:
    """The first of very few edges can look like the labels above a matrix."""
    cells = zip(table.names, table.columns, strict=True)
    columns = [np.array([name, *column], object) for name, column in cells]
    first = f"{table.name}, first row"
    return Table(table.name, columns, None, lambda row: table.place(row - 1) if row else first)


def _with_header(table: Table) -> Table:
    """Above nodes that are words, a header is told by its names, which no later row is like."""
    if table.header and table.width == 3 and is_number(table.header[2]):
        return _with_header_as_row(table)
    if table.header or table.is_numeric(0):
        return table
    for row in range(min(len(table), 5)):
        names = tuple(str(column[row]) for column in table.columns)
        ends = _named_ends(names)
        if ends is None or any(map(is_number, names)):
            continue
        below = {str(cell) for k in ends for cell in table.columns[k][row + 1 :]}
        paired = _PAIRED.fullmatch("\t".join(names[k] for k in ends))
        alike = paired and any(re.fullmatch(f"{re.escape(paired[1])}.?\\w", x) for x in below)
        if not (alike or (paired and not below) or below & {names[k] for k in ends}):
            for _ in range(row + 1):
                table = table.with_first_row_as_header()
            break
    return table


def _ends(table: Table) -> tuple[int, int]:
    if ends := _named_ends(table.names):
        return ends
    first = int(table.header is not None and not table.header[0] and table.width > 2)
    require(
        not first or table.is_numeric(0),
        f"{table.name}: the first row, {' '.join(table.names).strip()}, is shorter than the "
        f"others. Give every edge a weight, or none. {_NAME_COLUMNS}",
    )
    if table.header is None and table.width > 2:
        zeroth, second, third = ({str(x) for x in column[:5000]} for column in table.columns[:3])
        # Records of contacts are often time, node, node.
        shifted = len(second & third) > max(len(second | third) / 2, 2 * len(second & zeroth), 10)
        require(
            not shifted and (table.width == 3 or (table.width == 4 and _holds_times(table, 3))),
            f"{table.name} has {len(table):,} rows and {table.width} columns, and it is unclear "
            f"which hold the nodes. {_NAME_COLUMNS} A matrix must be square.",
        )
    return first, first + 1


def _weight_column(table: Table, others: list[int]) -> int | None:
    if table.header:
        if named := [k for k in table.named(_WEIGHTS) if k in others]:
            return named[0]
        others = [k for k in others if table.header[k] and k not in table.named(_NOT_WEIGHTS)]
    else:
        others = others[:1]
    # One bad cell among numbers is to be named, and not to hide the column.
    others = [k for k in others if any(is_number(str(x)) for x in table.columns[k][:100])]
    require(
        len(others) < 2,
        f"{table.name}: the weight could be any of {', '.join(table.names[k] for k in others)}. "
        "Call its column weight, or set weighted to false.",
    )
    require(
        not (others and _holds_times(table, others[0])),
        f"{table.name}: the numbers beside the nodes look like times, not weights. "
        "Set weighted to false, or name their column weight in a first line.",
    )
    return others[0] if others else None


def checked_weights(table: Table, column: int) -> np.ndarray:
    weights = table.numbers(column)
    for row in np.flatnonzero(weights < 0)[:1]:
        raise InputError(
            f"{table.place(row)}: the weight {weights[row]:g} is negative. "
            "Correct it, or set weighted to false."
        )
    return weights


def _nodes(table: Table, ends: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labels, and the position in them of each tail and of each head."""
    sides = [distinct_labels(table.columns[k], table.place, "Name both nodes.") for k in ends]
    for seen, codes in sides:
        for code in (code for code, label in enumerate(seen) if isinstance(label, float)):
            raise InputError(
                f"{table.place(int(np.argmax(codes == code)))}: {seen[code]} is not a node. "
                f"Labels are whole numbers or words. {_NAME_COLUMNS}"
            )
    labels = sorted_labels(sides[0][0] + sides[1][0])
    position = {label: k for k, label in enumerate(labels)}
    tails, heads = (np.array([position[label] for label in seen])[codes] for seen, codes in sides)
    return label_array(labels), tails, heads


def edges_of_table(table: Table, weighted: bool) -> Edges:
    require(
        table.width > 1,
        f"{table.name} has one column. Give each edge a line, with its two nodes and any weight.",
    )
    table = _with_header(table)
    if table.header is None and _named_ends(table.names):
        table = replace(table, header=table.names)
    ends = _ends(table)
    others = [k for k in range(table.width) if k not in ends]
    column = _weight_column(table, others) if weighted else None
    labels, tails, heads = _nodes(table, ends)
    notes = check_spellings(labels, table.name)
    if table.header and column is not None and column not in table.named(_WEIGHTS):
        notes += (f"The graph's column {table.header[column]} was taken as the weight.",)
    is_bare_csv = table.header is None and table.name.lower().endswith(".csv") and len(table) > 2
    if (
        is_bare_csv
        and [*labels[[tails[0], heads[0]]]] == [0, 1]
        and tails[1:].all()
        and heads[1:].all()
    ):
        notes += (
            "The graph's first row, 0 and 1, was read as the only edge of node 0. If it is the "
            "header that pandas writes, delete it.",
        )
    if table.header is None and not table.is_numeric(0) and len(table) > 2:
        first = [tails[0], heads[0]]
        if not (np.isin(tails[1:], first).any() or np.isin(heads[1:], first).any()):
            pair = " and ".join(map(str, labels[first]))
            notes += (f"{pair} were taken as nodes. If they are a header, write from,to.",)
    weights = None if column is None else checked_weights(table, column)
    return Edges(table.name, labels, tails, heads, weights, None, notes)
