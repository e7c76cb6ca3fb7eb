"""Matrix Market files. SciPy parses them, but would read 1,5 or 1.0D-3 as 1, so look first."""

import io
import re
from pathlib import Path

from scipy import sparse

from cluster.errors import InputError, require
from mcmc.reading.files import open_bytes

MAX_STATES = 50_000_000

_HEAD = re.compile(rb"[^\n]*?%+matrixmarket([^\n]*)\n(?:[ \t]*(?:[%#][^\n]*)?\n)*([^\n]*)", re.I)
_OF_NUMBERS = b"0123456789+-.eE \t\n"


def check_states(count: int, name: str) -> None:
    require(
        count <= MAX_STATES,
        f"{name} has {count:,} states, and the limit is {MAX_STATES:,}. Check its size. "
        "Labels that are far apart belong in a from,to,rate list.",
    )


def read_market(path: Path) -> sparse.coo_array:
    from scipy.io import mmread

    with open_bytes(path) as stream:
        data = stream.read().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    head = _HEAD.match(data)
    sizes = head[2].split() if head else []
    if not head or len(sizes) not in (2, 3) or not all(map(bytes.isdigit, sizes)):
        raise InputError(
            f"{path}: after its %%MatrixMarket line and comments, a line must give the numbers "
            "of rows, columns and entries, with spaces between. Add it."
        )
    rows, columns, *listed = map(int, sizes)
    check_states(max(rows, columns), str(path))
    require(
        (listed[0] if listed else rows * (columns - 1) // 2) <= len(data),
        f"{path} is cut short: it has fewer entries than its first lines promise. Save it again.",
    )
    body = data[head.end() :]
    lines_above = head[0].count(b"\n")
    if strange := body.translate(None, _OF_NUMBERS)[:1]:
        line = body.count(b"\n", 0, body.index(strange))
        text = body.split(b"\n", line + 1)[line].decode(errors="replace").strip()
        raise InputError(
            f"{path}, line {lines_above + line + 1}: {text[:60]!r} is not made of finite numbers. "
            "Matrix Market takes numbers like 2.5e-3, with spaces between."
        )
    # Declared as integers, 2.5 would be read as 2. The blank lines keep SciPy's line numbers right.
    banner = b"%%MatrixMarket" + head[1].lower().replace(b"integer", b"real")
    clean = banner + b"\n%" * (lines_above - 1) + b"\n" + b" ".join(sizes) + body + b"\n"
    del data, body, head
    try:
        matrix = sparse.coo_array(mmread(io.BytesIO(clean), spmatrix=False))
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{path} is not valid Matrix Market: {str(error).rstrip('.')}. Its indices count "
            "from 1, and the line of sizes must match the entries."
        ) from None
    require(
        b"general" in banner or matrix.tocsr().nnz == matrix.nnz,
        f"{path} is declared symmetric, but lists both triangles. Declare it general.",
    )
    return matrix
