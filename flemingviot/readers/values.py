"""Values given state by state."""

import contextlib
import itertools
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from cluster.errors import InputError, require
from flemingviot.readers import files
from flemingviot.readers.columns import STATE_NAMES
from flemingviot.readers.labels import labels_of
from flemingviot.readers.loading import load
from flemingviot.readers.roles import Roles, Use, account, roles_of
from flemingviot.readers.states import StateFinder
from flemingviot.readers.tables import Table, table_in_memory
from flemingviot.readers.text import SEPARATORS, text_of
from flemingviot.readers.text_tables import read_table
from flemingviot.wording import counted, name_states


def read_per_state(
    source: Any,
    labels: np.ndarray,
    option: str,
    width: int = 1,
    *,
    default: float | None = None,
    ordered: bool = True,
) -> tuple[np.ndarray, str]:
    """Finite values aligned with `labels`, as (states, width) if width > 1; and what was read.

    They come in the order of the states, or each row starts with a label. States that are not
    listed get `default`, if there is one. `ordered` is false if the user gave the states no order.
    """
    table = _table(source, option, width)
    if len(table) == 1 == width and not table.has_header:  # Typed on one line.
        cells = np.concatenate([*(column.cells for column in table.columns), *table.overhang[1:]])
        is_row = len(cells) == len(labels) and cells.dtype != object
        table = table_in_memory(cells, table.name) if is_row else table
    table.require_even_rows()
    needs = f"{counted(width, 'number')} for each state, after its label if you like, for {option}"
    roles = roles_of(table, Use(partial(_readings, width=width), needs))
    values = np.column_stack([table.numbers(column) for column in roles["value"]]).astype(float)
    where = f"{option}: {table.name}"
    if "state" in roles:
        listed, finder = labels_of(roles["state"][0].cells, table.place), StateFinder(labels)
        positions = finder.find_all(listed)
        # With no default, a misspelt label shows as a state that is missing.
        for row in np.flatnonzero(positions < 0).tolist() if default is not None else ():
            positions[row] = finder.one(listed[row], f"{option}, {table.place(row)}")
        full = np.full((len(labels), width), np.nan if default is None else default)
        full[positions[positions >= 0]] = values[positions >= 0]
        values, missing = full, name_states(labels[np.isnan(full[:, 0])])
        require(not missing, f"{where} has no row for these states: {missing}. Add them.")
    else:
        require(ordered, f"{where} has no labels, and the states have no order. Label each row.")
        # Some numbered states may never occur in the data.
        spans = labels.dtype.kind == "i" and (labels.min(), labels.max()) == (0, len(values) - 1)
        require(
            len(values) == len(labels) or spans,
            f"{where} has {len(values):,} rows, but there are {len(labels):,} states. "
            "Give one row for each state, absorbing ones too, or start each row with a label.",
        )
        values = values if len(values) == len(labels) else values[labels]
    read = f"; {option.lstrip('-')}: {counted(len(table), 'row')} ({account(table, roles)[2:]})"
    return values[:, 0] if width == 1 else values, read


def _readings(table: Table, width: int) -> list[Roles]:
    keys = [c for c in table.columns if table.has_header and STATE_NAMES.intersection(c.words[-1:])]
    if table.width == width and not keys:
        return [{"value": table.columns}]
    key = keys if len(keys) == 1 else table.columns[:1]
    used = [column for column in table.columns if column not in key]
    if len(used) > width and table.has_header:  # Without a frame's index, and without remarks.
        used = [column for column in used if column.is_numeric and column.name]
    return [{"state": key, "value": used}] * (len(used) == width)


def _table(source: Any, option: str, width: int) -> Table:
    source = Path(str(source).removeprefix("@")) if files.is_path(source) else source
    if width == 1 and files.is_path(source) and files.format_of(source) == "text":
        # One column with decimal commas looks like two, but labels would not repeat as units do.
        text = text_of(source)
        units = [line.split(",")[0] for _, line in itertools.islice(text.contents(), 1000)]
        with contextlib.suppress(InputError):
            if len(set(units)) < len(units):
                first, *rest = (table := read_table(text, SEPARATORS.replace(",", ""))).columns
                if first.is_numeric and not rest and "," not in first.name:
                    return table
    found, name = load(source, option)
    if sparse.issparse(found):
        require(min(found.shape) <= 3, f"{name} is a matrix. Give one row for each state.")
        found = found.toarray()
    return found if isinstance(found, Table) else table_in_memory(found, name)
