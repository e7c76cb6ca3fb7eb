"""A table as trajectories: which column holds the states, and where one trajectory ends."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cluster.errors import InputError, require
from mcmc.reading.cells import STATE_WORDS, label_of, words_of
from mcmc.reading.labels import distinct_labels
from mcmc.reading.states import name_states
from mcmc.reading.tables import Table

_RUN_WORDS = {"traj", "trajectory", "run", "replica", "walker", "sim", "simulation", "id"}
_RUN_WORDS |= {"subject", "patient", "track", "molecule"}
_TIME_WORDS = {"time", "t", "frame", "step"}


class Series(NamedTuple):
    """Labels as the user gave them, in the order of time."""

    values: np.ndarray
    place: Callable[[int], str]
    ends: tuple[int, ...] = ()
    """Where, inside `values`, another trajectory starts."""


def series_of_table(table: Table, column: str | int | None) -> Series:
    if not table.header and _starts_with_header(table, column):
        table = table.with_first_row_as_header()
    if len(table) == 1 and not table.header and column is None:  # Typed on one line.
        return Series(np.concatenate(table.columns), lambda k: f"{table.place(0)}, cell {k + 1}")
    states = _state_column(table) if column is None else _chosen_column(table, column)
    values, order = table.columns[states], None
    ends = np.zeros(0, dtype=np.int64)
    for k in table.named(_RUN_WORDS) if table.width > 1 else ():
        if k != states and set(words_of(table.names[k])) <= _RUN_WORDS | {"number", "index", "no"}:
            runs, codes = distinct_labels(table.columns[k], table.place, "Name the trajectory.")
            if len(runs) < len(table):  # Otherwise it numbers the rows.
                if order is not None:
                    codes = np.searchsorted(ends, np.argsort(order), "right") * len(runs) + codes
                order = np.argsort(codes, kind="stable")
                ends = np.flatnonzero(np.diff(codes[order])) + 1

    def place(row: int) -> str:
        return table.place(row if order is None else int(order[row]))

    times = [k for k in table.named(_TIME_WORDS) if k != states and table.is_numeric(k)]
    times = [k for k in times if words_of(table.names[k])[0] in _TIME_WORDS]
    if times:
        time = table.numbers(times[0]).astype(np.float64)
        ends = _breaks_in_time(time if order is None else time[order], ends, place)
    return Series(values if order is None else values[order], place, tuple(ends.tolist()))


def _starts_with_header(table: Table, column: str | int | None) -> bool:
    """Above words, a header shows only by a name such as "state" that never comes again."""
    for values in table.columns[:100]:
        words = words_of(str(values[0]))
        named = isinstance(values[0], str) and column is not None and words == words_of(str(column))
        usual = words and words[-1] in STATE_WORDS and (len(table) > 1 or table.width < 5)
        if (named or usual) and np.count_nonzero(values == values[0]) == 1:
            return True
    return False


def _listing(table: Table) -> str:
    return name_states(name or k + 1 for k, name in enumerate(table.names))


def _chosen_column(table: Table, column: str | int) -> int:
    wanted = str(column).strip()
    for matches in (wanted.__eq__, lambda name: words_of(name) == words_of(wanted)):
        found = [k for k, name in enumerate(table.names) if name and matches(name)]
        if found:
            return found[0]
    number = label_of(wanted)
    if isinstance(number, int) and 1 <= number <= table.width:
        return number - 1
    raise InputError(
        f"{table.name} has no column {wanted!r}. Its columns are {_listing(table)}. "
        "Give --column a name, or a number counted from 1."
    )


def _state_column(table: Table) -> int:
    if table.width == 1:
        return 0
    possible = [k for k in range(table.width) if _could_be_states(table, k)]
    named = [k for k in table.named(STATE_WORDS - _RUN_WORDS) if k not in table.named(_TIME_WORDS)]
    plain = [k for k in possible if k not in table.named(_RUN_WORDS | _TIME_WORDS)]
    for found in (named, [k for k in named if k in possible], plain, possible):
        if len(found) == 1:
            return found[0]
    raise InputError(
        f"{table.name} has {table.width} columns ({_listing(table)}). Choose the one with the "
        "states by --column; give each trajectory a file of its own; or, if this is a matrix, "
        "add --counts or --rates."
    )


def _could_be_states(table: Table, column: int) -> bool:
    values = table.columns[column]
    if table.is_numeric(column):
        return table.is_whole(column) and not np.all(values[1:] > values[:-1])
    return len(set(values[:1000].tolist())) < len(values[:1000])


def _breaks_in_time(time: np.ndarray, ends: np.ndarray, place: Callable[[int], str]) -> np.ndarray:
    """`ends`, with the places where the clock starts again or frames are missing."""
    steps = np.diff(time)
    inside = np.ones(len(steps), dtype=bool)
    inside[ends - 1] = False
    if not inside.any():
        return ends
    usual = np.sort(steps[inside])[inside.sum() // 2]
    broken = inside & ~((steps > 0.6 * usual) & (steps < 1.4 * usual))
    # Many odd steps forward are the jump times of a process, not frames.
    odd = broken & ((steps >= 0) | (usual <= 0))
    require(
        usual > 0 and odd.sum() <= 1 + 0.2 * len(steps),
        f"{place(int(np.argmax(odd)) + 1)}: the time does not rise in equal steps, but a "
        "trajectory has one frame a step. Sort or resample it, or delete the column of times.",
    )
    return np.union1d(ends, np.flatnonzero(broken) + 1)
