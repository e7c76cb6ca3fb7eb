"""Square matrices with labelled states, from files and from memory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from cluster.errors import InputError, require
from mcmc.reading import files, tables
from mcmc.reading.labels import check_spellings
from mcmc.reading.market import check_states, read_market
from mcmc.reading.matrix_tables import Entries, matrix_of_table


@dataclass(frozen=True, eq=False)
class LabelledMatrix:
    values: sparse.csr_array
    """float64, canonical and finite, with its diagonal and no stored zeros. A copy."""
    labels: np.ndarray
    """int64 or str."""
    name: str
    """The file, for messages."""
    listed: str | None = None
    """For a from,to,value list, what its header says it holds: rate, probability or value."""
    single_precision: bool = False
    notes: tuple[str, ...] = ()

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


def read_matrix(source: Any, counts: bool = False) -> LabelledMatrix:
    """Read a path, an array, a nested list, a sparse matrix or a data frame."""
    if isinstance(source, LabelledMatrix):
        return source
    name = str(source) if files.is_path(source) else "the matrix"
    values, labels, listed = _entries(source, name, counts)
    require(
        values.ndim == 2 and values.shape[0] == values.shape[1],
        f"{name} is not square: its shape is {values.shape}. "
        "Give a square matrix, or a list with the header from,to,rate.",
    )
    require(values.shape[0], f"{name} is empty. Give at least one state.")
    check_states(values.shape[0], name)
    require(
        values.dtype.kind in "biuf",
        f"{name} holds {values.dtype} values. Give real numbers.",
    )
    matrix = sparse.csr_array(values.astype(np.float64, copy=sparse.issparse(values)))
    matrix.sum_duplicates()
    labels = np.arange(matrix.shape[0], dtype=np.int64) if labels is None else labels
    notes = check_spellings(labels, name)
    if listed and values.size > matrix.nnz:
        notes += ("Jumps that are listed more than once were added up.",)
    matrix.eliminate_zeros()
    single = values.dtype.kind == "f" and values.dtype.itemsize <= 4
    result = LabelledMatrix(matrix, labels, name, listed, single, notes)
    result.refuse_entries(~np.isfinite(matrix.data), "Entries must be finite numbers. Correct it.")
    result.refuse_entries(np.abs(matrix.data) > 1e290, "Sums would overflow. Use a smaller unit.")
    return result


def read_counts(source: Any) -> LabelledMatrix:
    """Read a matrix of transition counts, which need not be whole. Rows are origins."""
    counts = read_matrix(source, counts=True)
    values = counts.values
    counts.refuse_entries(
        values.data < 0, "Counts cannot be negative. If these are rates, use --rates."
    )
    require(values.nnz, f"{counts.name} holds no counts: every entry is 0. Check the file.")
    for axis, side in ((1, "row"), (0, "column")):
        # Loose enough for probabilities printed to two decimals.
        require(
            np.any(np.abs(values.sum(axis=axis) - 1) > 0.0101),
            f"{counts.name}: every {side} sums to 1, so these are probabilities and not counts, "
            "and say nothing of how much data there was. Give the counts, or use --rates for the "
            "committor alone.",
        )
    return counts


def _entries(source: Any, name: str, counts: bool) -> Entries:
    if sparse.issparse(source):
        return Entries(source)
    if tables.is_frame(source):
        return matrix_of_table(tables.table_of_frame(source, name, index=True), counts)
    if not files.is_path(source):
        try:
            array = np.asarray(source)
            return Entries(array.astype(np.float64) if array.dtype == object else array)
        except (ValueError, TypeError):
            raise InputError(
                f"{name} is not a table of numbers with rows of equal length. "
                "Give an array, a sparse matrix, a data frame or a path."
            ) from None
    path = Path(source)
    match files.format_of(path):
        case "text":
            return matrix_of_table(tables.read_table(path), counts)
        case "matrix market":
            return Entries(read_market(path))
    arrays = files.load_arrays(path)
    if files.is_sparse(arrays):
        del arrays
        return Entries(_load_sparse(path))
    return Entries(files.only_array(arrays, path))


def _load_sparse(path: Path) -> sparse.sparray:
    with files.open_bytes(path) as stream:
        try:
            matrix = sparse.load_npz(stream)
            if hasattr(matrix, "check_format"):  # SciPy's kernels trust the indices.
                matrix.check_format(full_check=True)
        except (ValueError, KeyError, TypeError, NotImplementedError) as error:
            raise InputError(
                f"{path} is not a valid sparse matrix ({error}). "
                "Save it again with scipy.sparse.save_npz."
            ) from None
    return matrix
