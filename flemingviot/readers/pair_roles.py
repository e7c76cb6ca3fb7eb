"""The readings of a table as a square matrix, or as a list of pairs: jumps, counts or edges."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from flemingviot.readers.cells import label_of
from flemingviot.readers.columns import FEW_ROWS, Column, joint_codes, named_ends, words_of
from flemingviot.readers.roles import Roles, Use, account
from flemingviot.readers.tables import Table

QUANTITIES = "rate", "probability", "count", "weight", "value"
_BY_PREFERENCE = {
    "rate": ("rate", "probability", "value", "weight", "count"),
    "count": ("count", "value", "weight"),
    "weight": ("weight", "count", "value"),
}


def pairs_of(quantity: str) -> Use:
    """Pairs with a `rate`, a `count` or a `weight`. Rows can be counted for all but a rate."""

    def fits(roles: Roles) -> bool:
        if "from" not in roles:
            return roles.keys() - {"state"} == {"value"} and len(roles.get("state", ())) < 2
        values = len(roles.keys() & QUANTITIES)
        is_whole = "to" in roles and (quantity == "rate") <= values <= 1
        return is_whole and "state" not in roles and max(map(len, roles.values())) == 1

    def meaning(table: Table, roles: Roles) -> str:
        counted = "; each row counts once" * roles.keys().isdisjoint(QUANTITIES)
        return f"a list with{account(table, roles)[1:]}{counted}" if "from" in roles else "a matrix"

    needs = f"a column each of from, to and {quantity}, named so in its first line or by --columns"
    roles = "from", "to", *QUANTITIES, "time", "state"
    return Use(partial(_readings, quantity=quantity), needs, roles, fits, meaning)


def has_numbers_for_header(table: Table) -> bool:
    """Whether the first row counts the columns, as pandas writes them above a square."""
    counting = [*map(str, range(table.width + 1))]
    is_above = not table.has_header and len(table) == table.width + 1
    return is_above and table.row(0) in (counting[:-1], counting[1:])


def _readings(table: Table, quantity: str) -> list[Roles]:
    columns, rows, width = table.columns, len(table), table.width
    first, *rest = columns
    has_side = (table.has_header and not first.name) or not first.holds_numbers
    has_side |= width == rows + 1 and (table.has_header or first.numbers_rows)
    matrix: list[Roles] = [{"state": [first], "value": rest} if has_side else {"value": columns}]
    # Labels on both sides make a matrix, wherever their column is and whatever remarks are beside.
    for side in [first, *[c for c in rest if not c.holds_numbers][:2]] * table.has_header:
        values = [column for column in columns if column is not side and column.holds_numbers]
        down = {str(label_of(cell)).casefold() for cell in side.cells[: 2 * width]}
        across = {str(label_of(column.name)).casefold() for column in values}
        if len(down) == rows and 2 * len(down & across) > len(across):
            return [{"state": [side], "value": values}]
    if width > 100 or ["matrix"] in map(words_of, table.comments):
        return matrix
    lists, named = list(_lists(columns, quantity)), named_ends(columns)
    is_square = rows in (width, width - has_side) or has_numbers_for_header(table)
    if not (is_square and all(column.holds_numbers for column in rest)):
        return lists if lists or named or width < 3 or rows > 2 * width else matrix
    # States too may be called source and target. PRISM announces its states and jumps.
    is_sure = named and (width == 2 or any(c.is_called(*QUANTITIES, "time") for c in columns))
    is_sure = is_sure or (quantity == "rate" and "".join(table.titles).split()[1:] == ["3"])
    if lists and (is_sure or (quantity == "weight" and named and width < 5)):
        return lists
    if not (lists and all(column.is_numeric for column in columns)):
        return matrix
    cells = np.column_stack([column.cells for column in columns])
    if quantity == "weight":  # As a list, these would end on a weight of 0, or join only 0 and 1.
        is_matrix = not cells.diagonal().any() or cells.max() <= 1 or not rest[0].holds_labels
        is_matrix = is_matrix and rows == width
        if is_matrix or (width > 3 and (rows != width or np.array_equal(cells, cells.T))):
            return matrix
        return lists + matrix * (width > 3)
    if rows == 2 or width > 3:
        return lists if width == 3 else matrix
    return lists * _could_be_jumps(cells, quantity == "count") + matrix


def _could_be_jumps(cells: np.ndarray, counts: bool) -> bool:
    """Whether a few rows of numbers are distinct jumps that hang together."""
    ends, values = cells[:, :2], cells[:, 2] if cells.shape[1] > 2 else 1
    states, moves = np.unique(ends), ends[:, 0] != ends[:, 1]
    is_numbered = not counts or (states[0] <= 1 and np.all(np.diff(states) == 1))
    are_jumps = np.all(np.where(moves, values > 0, values != 0)) and len(states) <= moves.sum() + 1
    return bool(is_numbered and are_jumps and len(np.unique(ends, axis=0)) == len(cells))


def _lists(columns: list[Column], quantity: str) -> Iterator[Roles]:
    named, first = named_ends(columns), columns[0]
    is_index = any(c.name for c in columns) and (not first.name or (named and first.numbers_rows))
    others = [c for c in columns[bool(is_index and len(columns) > 2) :] if c not in named]
    # Letters such as k and x count as names only beside named ends.
    kinds = [role for role in _BY_PREFERENCE[quantity] if named or role != "value"]
    role = next((role for role in kinds if any(c.is_called(role) for c in others)), "")
    values = [column for column in others if role and column.is_called(role)]
    values = sorted(values, key=lambda c: len(c.words))[:1] if role == "weight" else values
    times = [c for c in others if c.is_called("time", "date") and c not in values]
    # T is also a matrix of transitions.
    times = [c for c in times if "per" not in c.words and (c.name != "T" or quantity == "weight")]
    free = [column for column in others if column not in values + times]
    for origin, end in [named] if named else _ends(free, quantity):
        reading = {"from": [origin], "to": [end]}
        numbers = [c for c in free if c not in (origin, end) and c.holds_numbers]
        numbers = values or [column for column in numbers if not column.is_called("tag")]
        if quantity != "rate" and not values:
            clocks = [c for c in numbers if not times and _is_clock(c, origin, end)]
            # Where pairs repeat, a column of unknown name may just describe each row.
            repeat = numbers and joint_codes([origin, end]).max() + 1 <= 0.8 * len(end.cells)
            if all(column in clocks or (repeat and column.name) for column in numbers):
                yield reading | {"time": (times or clocks)[:1]}
            numbers = [c for c in numbers if c not in clocks] or clocks
        # With more unnamed numbers than two, it is a matrix that is not square.
        for value in numbers * (len(numbers) < 3 or any(c.name for c in numbers)):
            if value is not first or value.name:
                yield reading | {role or quantity.replace("rate", "value"): [value]}


def _ends(free: list[Column], quantity: str) -> list[list[Column]]:
    """The first two columns, unless others behave more like the two ends of a pair."""
    if len(free) < 2:
        return []
    first, second, *rest = free
    shared, usual = first.overlap(second), [[first, second]]
    for third in rest[:1]:
        later = second.overlap(third)
        # A word between the ends, as in 1 -- 2. But one between words and numbers is a hub.
        is_link = not (shared or later or second.holds_numbers)
        if is_link and first.holds_numbers == third.holds_numbers:
            return [[first, third]] if second.distinct == 1 or first.overlap(third) else usual
        if not (first.holds_numbers and second.holds_labels and third.holds_labels):
            break
        if first.name and later > shared and not (first.holds_labels and second.is_numeric):
            return [[second, third]]
        is_apart = 5 * shared < later and first.distinct > 1
        if quantity != "rate" and (later > shared or shared < 0.05):
            is_clock = (first.never_falls or is_apart) and _is_clock(first, second, third)
            if (is_apart or is_clock) and np.mean(second.cells == third.cells) < 0.01:
                is_clear = not first.holds_labels or (is_apart and len(third.sample) > 10)
                return [[second, third], *usual * (not (is_clock and is_clear))]
    if quantity == "weight":
        return usual * bool(shared or first.name or len(free) < 4 or free[3].is_unix_time)
    is_chain = shared or first.name or not second.holds_numbers or len(first.cells) in (1, 3)
    are_labels = all(c.holds_labels and (not c.is_numeric or c.cells.min() >= 0) for c in free[:2])
    return usual * bool(is_chain and are_labels)


def _is_clock(column: Column, origin: Column, end: Column) -> bool:
    """Whether numbers beside pairs could be the times of contacts."""
    if not column.is_numeric or column.is_unix_time:
        return column.is_numeric
    if not (column.never_falls or column.holds_labels):
        return False
    rows = len(column.cells)
    pairs, meetings = (joint_codes([origin, end, *time]).max() + 1 for time in ([], [column]))
    if column.never_falls:
        return column.distinct >= FEW_ROWS or (rows > 3 and meetings > pairs)
    # Pairs meet again and again, but hardly ever twice at one time.
    return meetings >= max(pairs + max(2, rows / 5), 0.95 * rows)
