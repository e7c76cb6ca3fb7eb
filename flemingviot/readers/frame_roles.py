"""The readings of a table as trajectories: which columns hold states, and where one run ends."""

from functools import partial

import numpy as np

from cluster.errors import InputError
from flemingviot.readers.columns import FEW_ROWS, NAMES, STATE_NAMES, Column, joint_codes, words_of
from flemingviot.readers.roles import Roles, Use, titles
from flemingviot.readers.splitting import credible, runs_of
from flemingviot.readers.tables import Table
from flemingviot.wording import counted, name_states


def frames_in(column: str | int | None) -> Use:
    """Trajectories, whose states are in this column if one is given."""

    def fits(roles: Roles) -> bool:
        one_way = ("state" in roles) != ("trajectory" in roles)
        return one_way and len(roles.get("time", ())) <= (len(roles.get("state", ())) < 2)

    needs = "a column of states: give --column, or all the roles, as in --columns run,time,state"
    hint = "If it is a matrix, or a list of jumps, add --counts or --rates."
    roles = "state", "time", "run", "trajectory"
    return Use(partial(_readings, column=column), needs, roles, fits, _meaning, hint)


def lies_along_rows(table: Table, roles: Roles) -> bool:
    states = roles.get("state", [])
    return len(states) > 1 or (bool(table.overhang) and table.columns[-1] in states)


def _meaning(table: Table, roles: Roles) -> str:
    if "trajectory" in roles or lies_along_rows(table, roles):
        return f"a trajectory in each {'column' if 'trajectory' in roles else 'row'}"
    runs = counted(len(runs_of(table, roles).ends) + 1, "trajectory", "trajectories")
    return f"{runs} of the states in {titles(table, roles['state'])}"


def _readings(table: Table, column: str | int | None) -> list[Roles]:
    if column is None and (along_rows := (_wide if table.has_header else _journeys)(table)):
        return along_rows
    table.require_even_rows("If each line is a trajectory, give --columns state,...")
    run_words = NAMES["run"] | {"number", "index", "no"}
    runs = [c for c in table.columns if c.is_called("run") and run_words.issuperset(c.words)]
    times = [c for c in table.columns if NAMES["time"].intersection(c.words[:1])]
    states = _states(table, runs, times) if column is None else [_chosen(table, column)]
    runs = [c for c in runs if c not in states and c.distinct < len(table)]
    times = [c for c in times if c not in states and (c.holds_numbers or not runs)][:1]
    readings = [{"run": runs, "time": times, "state": [state]} for state in states]
    if len(states) == 1:
        return _splittings(table, readings[0], column is None)
    if states and states[0].overlap(states[-1]):
        return [{"state": states}, {"run": runs, "time": times, "trajectory": states}, *readings]
    return readings


def _wide(table: Table) -> list[Roles]:
    """Columns named for times, as in time1 and time2; or just numbered, beside each row's id."""
    ids = [c for c in table.columns if c.is_called("run") and c.distinct == len(table)][:1]
    timed = []
    for column in table.columns:
        stem = Column(column.cells, column.name.rstrip("0123456789"))
        is_numbered = ids and (stem.is_called("state") or not stem.words)
        if stem.name != column.name and (is_numbered or stem.is_called("time", "date")):
            timed += [(int(column.name[len(stem.name) :]), column)] * column.holds_labels
        elif column.is_called("state"):
            return []
    states = [column for _, column in sorted(timed, key=lambda pair: pair[0])]
    return [{"run": ids, "state": states}] * (len(dict(timed)) == len(timed) > 1)


def _journeys(table: Table) -> list[Roles]:
    """One line, or lines of many lengths. Their first cells may name them."""
    first, *rest = table.columns
    uneven = np.asarray(table.columns[-1].cells == "")
    uneven[table.overhang[0] if table.overhang else []] = True
    is_ragged = (table.width > 2 or table.overhang) and uneven.mean() > 0.1
    if not (is_ragged or len(table) == 1 or (uneven.sum() > 1 == table.width and table.overhang)):
        return []
    plain: list[Roles] = [{"state": table.columns}]
    if not rest or first.distinct < max(len(table), 3):
        return plain
    named = [{"run": [first], "state": rest}]
    if 2 * len(first.sample.difference(*(column.sample for column in rest))) > len(first.sample):
        return named + plain * first.is_numeric
    return named * first.numbers_rows + plain


def _chosen(table: Table, column: str | int) -> Column:
    wanted, numbered = str(column).strip(), {str(k): c for k, c in enumerate(table.columns, 1)}
    alike = [c for c in table.columns if c.name and c.words == words_of(wanted)]
    for found in *(c for c in alike if c.name == wanted), *alike, numbered.get(wanted):
        if found:
            return found
    raise InputError(
        f"{table.name} has no column {wanted!r}. Give --column a name, or a number counted from 1. "
        f"Its columns are {name_states(c.name or k for k, c in numbered.items())}."
    )


def _states(table: Table, runs: list[Column], times: list[Column]) -> list[Column]:
    """The one that is named so; or else those whose labels come back, as no clock's or run's do."""
    named = [
        column for column in table.columns if column.is_called("state") and column not in times
    ]
    if table.width == 1 or len(named) == 1:
        return named or table.columns
    possible = [c for c in table.columns if c.holds_labels and not np.all(c.steps > 0)]
    plain = [column for column in possible if column not in runs + times]
    lively = [
        c for c in plain if len(table) >= FEW_ROWS and c.stretches > c.distinct and not c.ticks
    ]
    last = [column for column in possible if STATE_NAMES.intersection(column.words)]
    return [column for column in possible if column in named] or lively or plain or last


def _splittings(table: Table, named: Roles, all_columns: bool) -> list[Roles]:
    """The ways to cut the states into runs, by columns whose names do not say what they are."""
    runs, times, (state,) = named.values()
    free = [c for c in table.columns[:50] if c not in (state, *runs, *times) and not c.numbers_rows]
    # Some columns count the visits to states, or the frames of each visit.
    free = [
        c
        for c in free
        if all(np.any(cut != (state.steps != 0)) for cut in (c.steps != 0, c.steps <= 0))
    ]
    if len(table) < 4 or not free:
        return [named]
    clocks = [c for c in free if c.ticks and (c.is_numeric or not c.never_falls)]
    tags = [c for c in free if c.holds_labels or c.stretches == c.distinct]
    # A column that the state decides is a coarser state.
    tags = [
        c
        for c in tags
        if 1 < c.distinct < len(table) and joint_codes([state, c]).max() >= state.distinct
    ]
    steady = [column for column in tags if 0.8 * column.stretches <= column.distinct]
    if all_columns and not (steady or runs or times or clocks):
        steady = [column for column in tags if 3 * column.stretches <= len(table)]
    readings = [named | {"run": runs + steady, "time": times or clocks[:1]}, named]
    is_stuck = runs_of(table, named).uneven.any()
    if is_stuck or not (runs or times):  # Runs may take turns.
        rising = times or [column for column in steady if column.never_falls][:1]
        turns = [c for c in tags if c not in steady and (is_stuck or c in clocks)]
        readings += [named | {"run": [*runs, column], "time": rising} for column in turns]
    return credible(table, readings, named)
