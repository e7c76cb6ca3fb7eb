"""Square matrices with labelled states, from files and from memory."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from cluster.errors import InputError, require
from flemingviot.readers.cells import Label
from flemingviot.readers.labels import check_spellings, label_array, labels_of, numbered
from flemingviot.readers.loading import load
from flemingviot.readers.market import check_states
from flemingviot.readers.pair_roles import QUANTITIES, has_numbers_for_header, pairs_of
from flemingviot.readers.roles import Columns, Roles, account, roles_of
from flemingviot.readers.tables import Table, is_frame, table_in_memory
from flemingviot.wording import counted, name_states


@dataclass(frozen=True, eq=False)
class LabelledMatrix:
    values: sparse.csr_array
    """float64, canonical and finite, with its diagonal and no stored zeros. A copy."""
    labels: np.ndarray
    """int64 or str."""
    name: str
    """The file, for messages."""
    listed: str | None = None
    """For a from,to,value list, the role of its values, such as rate; "pairs" if it has none."""
    single_precision: bool = False
    notes: tuple[str, ...] = ()
    account: str = ""
    """Which column served for what."""

    @property
    def read(self) -> str:
        jumps = self.values.nnz - np.count_nonzero(self.values.diagonal())
        return f"{counted(len(self.labels), 'state')} and {counted(jumps, 'jump')}{self.account}"

    def refuse_entries(self, bad: np.ndarray, cause: str) -> None:
        """Name the first stored entry that the mask `bad` marks, if there is one."""
        if bad.any():
            entry = int(np.argmax(bad))
            row = np.searchsorted(self.values.indptr, entry, side="right") - 1
            origin, end = self.labels[row], self.labels[self.values.indices[entry]]
            others = f" (and {bad.sum() - 1:,} more)" if bad.sum() > 1 else ""
            raise InputError(
                f"{self.name}: the entry in row {origin}, column {end} is "
                f"{self.values.data[entry]:g}{others}. {cause}"
            )


def read_matrix(source: Any, columns: Columns = None, quantity: str = "rate") -> LabelledMatrix:
    """Read a path, an array, a nested list, a sparse matrix or a data frame."""
    if isinstance(source, LabelledMatrix):
        return source
    found, name = load(source, "the matrix", columns)
    if is_frame(found) or (columns is not None and not isinstance(found, Table)):
        found = table_in_memory(found, name, columns is None)
    if isinstance(found, Table):
        matrix = matrix_of(found, roles := roles_of(found, pairs_of(quantity), columns))
        # Counts have no --origins, but a cross table's corner may say that rows are destinations.
        if quantity == "count" and any(c.words[:1] == ["to"] for c in roles.get("state", ())):
            said = f"{matrix.account}; columns as origins"
            return replace(matrix, values=matrix.values.T.tocsr(), account=said)
        return matrix
    try:
        values = found if sparse.issparse(found) else np.asarray(found)
        values = values.astype(np.float64) if values.dtype == object else values
    except (ValueError, TypeError):
        raise InputError(
            f"{name} is not a table of numbers with rows of equal length. "
            "Give an array, a sparse matrix, a data frame or a path."
        ) from None
    return checked_matrix(values, name)


def checked_matrix(values: Any, name: str, labels: np.ndarray | None = None) -> LabelledMatrix:
    require(
        values.ndim == 2 and values.shape[0] == values.shape[1],
        f"{name} is not square: its shape is {values.shape}. "
        "Give a square matrix, or a list with the header from,to,rate.",
    )
    require(values.shape[0], f"{name} is empty. Give at least one state.")
    check_states(values.shape[0], name)
    require(values.dtype.kind in "biuf", f"{name} holds {values.dtype} values. Give real numbers.")
    matrix = sparse.csr_array(values.astype(np.float64, copy=sparse.issparse(values)))
    matrix.sum_duplicates()
    labels = np.arange(matrix.shape[0], dtype=np.int64) if labels is None else labels
    notes = check_spellings(labels, name)
    matrix.eliminate_zeros()
    single = values.dtype.kind == "f" and values.dtype.itemsize <= 4
    result = LabelledMatrix(matrix, labels, name, None, single, notes)
    result.refuse_entries(~np.isfinite(matrix.data), "Entries must be finite numbers. Correct it.")
    result.refuse_entries(np.abs(matrix.data) > 1e290, "Sums would overflow. Use a smaller unit.")
    return result


def read_counts(source: Any, columns: Columns = None) -> LabelledMatrix:
    """Read a matrix of transition counts, which need not be whole. Rows are origins."""
    counts = read_matrix(source, columns, "count")
    values = counts.values
    counts.refuse_entries(
        values.data < 0, "Counts cannot be negative. If these are rates, use --rates."
    )
    require(values.nnz, f"{counts.name} holds no counts: every entry is 0. Check the file.")
    for axis, side in ((1, "row"), (0, "column")):
        # Loose enough for probabilities printed to two decimals.
        require(
            counts.listed == "pairs" or np.any(np.abs(values.sum(axis=axis) - 1) > 0.0101),
            f"{counts.name}: every {side} sums to 1, so these are probabilities and not counts, "
            "and say nothing of how much data there was. Give the counts, or use --rates for the "
            "committor alone.",
        )
    return counts


def matrix_of(table: Table, roles: Roles) -> LabelledMatrix:
    table.require_even_rows()
    if "from" not in roles:
        return replace(_dense(table, roles), account=f"; a matrix with{account(table, roles)[1:]}")
    ends = np.concatenate([roles[role][0].cells for role in ("from", "to")])
    labels, codes = numbered(ends, lambda k: table.place(k % len(table)))
    (rows, columns), (listed, *_) = codes.reshape(2, -1), (*roles.keys() & QUANTITIES, "pairs")
    values = table.numbers(roles[listed][0]) if listed in roles else np.ones(len(table))
    # Checked here, since repeats are about to be added up.
    cause = f"the {listed} is negative. Correct it, or check --columns."
    table.refuse((values < 0) & (rows != columns), cause)
    entries = sparse.coo_array((values, (rows, columns)), shape=(len(labels),) * 2)
    matrix = checked_matrix(entries, table.name, labels)
    notes = matrix.notes
    if listed in roles and (repeats := np.count_nonzero(values) - matrix.values.nnz):
        notes += (f"Pairs that are listed again ({repeats:,}) had their values added up.",)
    return replace(matrix, listed=listed, notes=notes, account=account(table, roles))


def _dense(table: Table, roles: Roles) -> LabelledMatrix:
    require("value" in roles, f"{table.name} holds no numbers. Check its separator.")
    number = {column: k for k, column in enumerate(table.columns)}
    is_cornered = "state" in roles and not table.has_header and len(table) == table.width
    table = table.below(0) if is_cornered or has_numbers_for_header(table) else table
    used, side = ([table.columns[number[c]] for c in roles.get(r, ())] for r in ("value", "state"))
    values = np.column_stack([table.numbers(column) for column in used])
    if side and min(values.shape) > 2 and values.min() >= 0 and values[-1, -1] > 0:
        sums = values[:-1].sum(axis=0) - values[-1], values[:, :-1].sum(axis=1) - values[:, -1]
        is_total = np.allclose(np.concatenate(sums) / values[-1, -1], 0)
        require(not is_total, f"{table.name}: its last row and column are totals. Delete them.")
    down = labels_of(side[0].cells, table.place) if side else []
    names = np.array([column.name for column in used if table.has_header], object)
    across = labels_of(names, lambda _: f"{table.name}, header")
    spelling = {str(label).casefold(): label for label in down if set(across) != set(down)}
    column_of = {spelling.get(str(label).casefold(), label): k for k, label in enumerate(across)}
    if column_of.keys() == set(down) and len(down) == len(across) > 0:
        values = values[:, [column_of[label] for label in down]]
    elif down and across and not _are_made_up(across):
        require(
            side[0].numbers_rows and all(isinstance(label, str) for label in across),
            f"{table.name}: the rows and the columns name different states: "
            f"{name_states(sorted(map(str, column_of.keys() ^ set(down))))}. Give both the same.",
        )
        down = []
    labels = down or across
    return checked_matrix(values, table.name, label_array(labels) if labels else None)


def _are_made_up(labels: list[Label]) -> bool:
    """As R and pandas name columns that have no names."""
    counts = labels in ([*range(len(labels))], [*range(1, len(labels) + 1)])
    return counts or all(re.fullmatch(r"[VX]\d+", str(label)) for label in labels)
