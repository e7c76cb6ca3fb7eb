"""Matrix Market files. SciPy's reader cuts a bad number short, so they are read as tables."""

from pathlib import Path

import numpy as np
from scipy import sparse

from cluster.errors import require
from flemingviot.readers.layout import Layout
from flemingviot.readers.text import SPACES, Text
from flemingviot.readers.text_tables import read_rows

MAX_STATES = 50_000_000
_MIRRORED = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}


def check_states(count: int, name: str) -> None:
    require(
        count <= MAX_STATES,
        f"{name} has {count:,} states, and the limit is {MAX_STATES:,}. Check its size. "
        "Labels that are far apart belong in a from,to,rate list.",
    )


def read_market(path: Path) -> sparse.coo_array:
    text = Text(str(path), path)
    form, field, symmetry = ["", "", "", *next(text.lines()).lower().split()][-3:]
    number, line = next(text.contents(2), (0, ""))
    sizes, is_listed = line.split(), form == "coordinate"
    require(
        symmetry in _MIRRORED and field != "complex",
        f"{path}: its first line must be like %%MatrixMarket matrix coordinate real general.",
    )
    require(
        len(sizes) == 2 + is_listed and all(map(str.isdecimal, sizes)),
        f"{path}: after its %%MatrixMarket line and comments, a line must give the numbers "
        "of rows, columns and entries, with spaces between. Add it.",
    )
    rows, columns, *listed = map(int, sizes)
    check_states(max(rows, columns), str(path))
    mirror, width = _MIRRORED[symmetry], (2 if field == "pattern" else 3) if is_listed else 1
    require(not mirror or rows == columns, f"{path} is {symmetry}, but not square. Check it.")
    promised = listed[0] if listed else rows * (rows + mirror) // 2 if mirror else rows * columns
    if not promised and next(text.contents(number + 1), None) is None:
        return sparse.coo_array((rows, columns))
    table = read_rows(text, Layout(SPACES, number + 1, ("entry",) * width))
    table.require_even_rows()
    require(
        len(table) == promised,
        f"{path} has {len(table):,} entries, but its first lines promise {promised:,}. "
        "It may be cut short: save it again.",
    )
    if is_listed:
        i, j = (table.numbers(column) - 1 for column in table.columns[:2])
        outside = (i != i.round().clip(0, rows - 1)) | (j != j.round().clip(0, columns - 1))
        table.refuse(outside, f"give a row from 1 to {rows}, and a column from 1 to {columns}.")
    elif mirror:  # An array runs down its columns.
        j, i = np.triu_indices(rows, mirror < 0)
    else:
        j, i = np.divmod(np.arange(promised), rows)
    values = np.ones(promised) if field == "pattern" else table.numbers(table.columns[-1])
    matrix = sparse.coo_array((values, (i.astype(np.int32), j.astype(np.int32))), (rows, columns))
    if not mirror:
        return matrix
    moves = sparse.tril(matrix, -1) + sparse.triu(matrix, 1)
    require(
        not moves.multiply(moves.T).nnz,
        f"{path} is declared symmetric, but lists both triangles. Declare it general.",
    )
    return sparse.coo_array(matrix + mirror * moves.T)
