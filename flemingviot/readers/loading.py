"""What a file holds: a table, an array or a sparse matrix."""

from pathlib import Path
from typing import Any

from scipy import sparse

from cluster.errors import InputError, require
from flemingviot.readers import files
from flemingviot.readers.market import read_market
from flemingviot.readers.text import text_of
from flemingviot.readers.text_tables import read_table


def load(source: Any, name: str, columns: object = None, pairs: bool = True) -> tuple[Any, str]:
    """The content of a path, or anything else as it is; and its name. `columns` needs a table."""
    if files.is_path(source):
        source, name = _content(Path(source), pairs), str(source)
    require(
        columns is None or not sparse.issparse(source),
        f"--columns is for a table, and {name} is a sparse matrix. Leave it out.",
    )
    return source, name


def _content(path: Path, pairs: bool) -> Any:
    if (kind := files.format_of(path)) in files.TABLES:
        return read_table(text_of(path), pairs=pairs)
    if kind == "Matrix Market":
        return read_market(path)
    if not files.is_sparse(arrays := files.load_arrays(path)):
        require(
            len(arrays) == 1,
            f"{path} holds {len(arrays)} arrays ({', '.join(list(arrays)[:5])}) where one is "
            "needed. Save that one by itself.",
        )
        return arrays.popitem()[1]
    del arrays
    with files.open_bytes(path) as stream:
        try:
            matrix = sparse.load_npz(stream)
            if hasattr(matrix, "check_format"):  # SciPy's kernels trust the indices.
                matrix.check_format(full_check=True)
        except (ValueError, KeyError, TypeError, NotImplementedError) as error:
            cause = f"{path} is not a valid sparse matrix ({error})"
            raise InputError(f"{cause}. Save it again with scipy.sparse.save_npz.") from None
    return matrix
