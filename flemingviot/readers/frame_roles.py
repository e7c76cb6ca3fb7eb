"""The readings of a table as trajectories: which columns hold states, and where one run ends."""

from functools import partial

import numpy as np

from cluster.errors import InputError
from flemingviot.readers.columns import FEW_ROWS, NAMES, STATE_NAMES, Column, words_of
from flemingviot.readers.roles import Roles, Use, titles
from flemingviot.readers.splitting import runs_of, splittings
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
    if "trajectory" in roles:
        return "a trajectory in each column"
    if lies_along_rows(table, roles):
        return f"a trajectory in each row, from {titles(table, roles['state'][:1])} on"
    runs = counted(len(runs_of(table, roles).ends) + 1, "trajectory", "trajectories")
    return f"{runs} of the states in {titles(table, roles['state'])}"


def _readings(table: Table, column: str | int | None) -> list[Roles]:
    if column is None and (along_rows := (_wide if table.has_header else _journeys)(table)):
        return along_rows
    table.require_even_rows("If each line is a trajectory, give --columns state,...")
    run_words = NAMES["run"] | {"number", "index", "no"}
    runs = [c for c in table.columns if c.is_called("run") and run_words.issuperset(c.words)]
    times = [column for column in table.columns if column.is_named_time]
    states = _states(table, runs + times) if column is None else [_chosen(table, column)]
    runs = [c for c in runs if c not in states and c.distinct < len(table)]
    times = [column for column in times if column not in states][:1]
    likeliest = sorted(states[:50], key=lambda column: column.distinct)[:3]
    readings = [roles for state in likeliest for roles in splittings(table, state, runs, times)]
    if len(states) < 2:
        return readings
    alike = [c for c in table.columns if c not in runs + times and _is_like(c, states[-1])]
    along_rows = [{"state": alike}] if table.has_header else _by_line(table)
    along_columns = {"run": runs, "time": times, "trajectory": alike}
    return [*along_rows, along_columns] * (len(alike) > 1) + readings


def _is_like(column: Column, state: Column) -> bool:
    """Whether it has the same labels, or the same name but for a number."""
    return column.overlap(state) > 0.3 or (column.stem == state.stem and bool(state.name))


def _wide(table: Table) -> list[Roles]:
    """Columns named for times, as in time1 and time2; or just numbered, beside each row's id."""
    ids = [c for c in table.columns if c.is_called("run") and c.distinct == len(table)][:1]
    series: dict[str, dict[int, Column]] = {}
    for column in table.columns:
        stem = column.stem
        if stem != column.name and (ids or Column(column.cells, stem).is_called("time", "date")):
            series.setdefault(stem, {})[int(column.name[len(stem) :])] = column
    found = [[timed[k] for k in sorted(timed)] for timed in series.values() if len(timed) > 1]
    readings = [{"run": ids, "state": timed} for timed in found if timed[0].holds_labels]
    others = [c for c in table.columns if c.is_called("state") and not c.name[-1].isdigit()]
    return readings + [{"state": others[:1]}] * bool(readings and others)


def _journeys(table: Table) -> list[Roles]:
    """One line, or lines of many lengths."""
    uneven = np.asarray(table.columns[-1].cells == "")
    uneven[table.overhang[0] if table.overhang else []] = True
    is_ragged = (table.width > 2 or table.overhang) and uneven.mean() > 0.1
    are_mostly_single = table.overhang and table.width == 1 and uneven.sum() > 1
    return _by_line(table) if is_ragged or are_mostly_single or len(table) == 1 else []


def _by_line(table: Table) -> list[Roles]:
    """A trajectory in each row. If the first cells all differ, they may name the rows."""
    first, *rest = table.columns
    plain, named = {"state": table.columns}, {"run": [first], "state": rest}
    if not rest or first.distinct < max(len(table), 3):
        return [plain]
    others = set().union(*(column.sample for column in rest))
    stems, of_others = ({str(x).rstrip("0123456789.") for x in s} for s in (first.sample, others))
    if len(stems) == 1 and not first.holds_numbers and stems.isdisjoint(of_others):  # As u1, u2.
        return [named]
    is_foreign = 2 * len(first.sample - others) > len(first.sample)
    return [named, plain] if is_foreign or first.numbers_rows else [plain]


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


def _states(table: Table, taken: list[Column]) -> list[Column]:
    """The one that is named so; or else those whose labels come back, as no clock's or run's do."""
    named = [c for c in table.columns if c.is_called("state") and c not in taken]
    if table.width == 1 or len(named) == 1:
        return named or table.columns
    possible = [column for column in table.columns if column.holds_labels]
    if len(table) <= table.width and not table.has_header:  # Too few rows to show what they do.
        return possible
    possible = [column for column in possible if not np.all(column.steps > 0)]
    plain = [c for c in possible if c not in taken and c.words[-1:] != ["id"]]
    lively = [c for c in plain if c.stretches > c.distinct and not c.ticks]
    last = [c for c in possible if c not in taken or STATE_NAMES.intersection(c.words)]
    named = [column for column in possible if column in named]
    return named or lively * (len(table) >= FEW_ROWS) or plain or last
