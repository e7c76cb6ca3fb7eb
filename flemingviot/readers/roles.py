"""The one function that gives a table's columns their roles. It asks where the data cannot tell."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cluster.errors import InputError, require
from flemingviot.readers.columns import NAMES, Column
from flemingviot.readers.tables import Table
from flemingviot.wording import counted, name_states, shortened

Roles = dict[str, list[Column]]
"""A reading: the columns that serve for each role. Any others are ignored."""
Columns = str | Sequence[str] | None
"""The user's roles, as in "time,from,to"."""


class Use(NamedTuple):
    """What a table is to be read as."""

    readings: Callable[[Table], list[Roles]]
    """Those that the data allow."""
    needs: str
    roles: Sequence[str] = ()
    fits: Callable[[Roles], bool] = bool
    """Whether the user's roles are what it `needs`."""
    meaning: Callable[[Table, Roles], str] = lambda table, roles: ""
    hint: str = ""


def roles_of(table: Table, use: Use, columns: Columns = None) -> Roles:
    """As the user's `columns` say, or else by the one reading that fits the data."""
    if columns is not None:
        return _stated(
            table, use, columns if isinstance(columns, str) else ",".join(map(str, columns))
        )
    readings = {_spelt(table, roles): roles for roles in use.readings(table)}
    if len(readings) == 1:
        return {role: some for role, some in readings.popitem()[1].items() if some}
    offers = [f"  --columns {k}  for {use.meaning(table, r)}" for k, r in [*readings.items()][:6]]
    choice = "\n".join(["It can be read in several ways. Choose one:", *offers, use.hint])
    names = f" ({name_states(c.name for c in table.columns)})" * table.has_header
    raise InputError(
        f"{table.name} has {counted(len(table), 'row')} and {counted(table.width, 'column')}"
        f"{names}. {choice if offers else f'It needs {use.needs}. {use.hint}'}".strip()
    )


def _stated(table: Table, use: Use, text: str) -> Roles:
    words = re.findall(r"[^\s,;.…]+", text.casefold())
    rest = words[-1:] if text.rstrip().endswith(("...", "…")) else []
    require(
        len(words) <= table.width or table.overhang,
        f"--columns has {len(words)} roles, and {table.name} {counted(table.width, 'column')}.",
    )
    roles: Roles = {}
    for column, word in zip(table.columns, words + rest * table.width, strict=False):
        if word == "-":
            continue
        found = [word] if word in use.roles else [r for r in use.roles if word in NAMES.get(r, ())]
        require(
            found, f"--columns: {word!r} is no role here. Use {', '.join(use.roles)}, or - to skip."
        )
        roles.setdefault(found[0], []).append(column)
    require(use.fits(roles), f"--columns is {text!r}, but {table.name} needs {use.needs}.")
    return roles


def _spelt(table: Table, roles: Roles) -> str:
    role_of = {column: role for role, some in roles.items() for column in some}
    text = ",".join(role_of.get(column, "-") for column in table.columns)
    return re.sub(r"(?<![^,])([^,]+)(,\1){2,}$", r"\1,...", text)


def titles(table: Table, columns: list[Column]) -> str:
    """How a message calls these columns. A comment of plain words may name none of them."""
    named = table.has_header or any(c.is_called(*NAMES) and len(c.words) < 3 for c in table.columns)
    if named and all(column.name for column in columns):
        return name_states((repr(column.name) for column in columns), 4)
    number = {column: k for k, column in enumerate(table.columns, 1)}
    return f"column{'s' * (len(columns) > 1)} {name_states(map(number.get, columns), 4)}"


def account(table: Table, roles: Roles) -> str:
    """Which column served for what, and what was ignored, to follow the count of what was read."""
    used = {column for some in roles.values() for column in some}
    unused = [column for column in table.columns if column not in used]
    ignored = [titles(table, unused)] if unused else []
    ignored += [f"the line {shortened(line.strip())!r}" for line in table.titles[:3]]
    served = ", ".join(f"{titles(table, some)} as {role}" for role, some in roles.items() if some)
    return f"; {served}" + f"; ignored {' and '.join(ignored)}" * bool(ignored)
