"""Which row sums are zero (or one) but for the rounding of their entries.

A row's loss is total − Σ_j a_ij, with total 0 for a generator and 1 for a transition matrix. Taken
at face value, rounding kills at 1e-16, or at 1e-6 in a file of six digits, and swamps a rare exit.
A loss is rounding if moving each entry by less than half its last digit could remove it. The
digits are inferred from the values, so a matrix reads the same from a file and from memory.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

MOST_ROUNDED = 1e-5
"""The largest share of a row that is ever put down to rounding."""
_EPSILON, _SINGLE_EPSILON = float(np.finfo(np.float64).eps), float(np.finfo(np.float32).eps)
_COARSEST = 0.05
_FULL = 17
_SAMPLE = 1000


class Losses(NamedTuple):
    loss: np.ndarray
    """What each row lacks of its total, with rounding set to 0. Negative for a gain."""
    share: np.ndarray
    """The loss as it stood, as a share of the row."""


class _Precision(NamedTuple):
    digits: int
    last_place: int
    """The power of ten of the finest digit in any value."""


def entry_rows(matrix: sparse.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=matrix.indices.dtype), np.diff(matrix.indptr))


def _row_sums(values: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(indptr) - 1, dtype=values.dtype)
    filled = indptr[:-1] < indptr[1:]
    sums[filled] = np.add.reduceat(values, indptr[:-1][filled])
    return sums


def row_losses(matrix: sparse.csr_array, total: float, single: bool, noise: float) -> Losses:
    """Each row's loss. If no row gains more than the share `noise`, the gains measure the noise."""
    loss = (total - _row_sums(matrix.data.astype(np.longdouble), matrix.indptr)).astype(np.float64)
    scale = (total + _row_sums(np.abs(matrix.data), matrix.indptr)) / 2
    share = loss / np.where(scale > 0, scale, 1.0)
    # What summing or normalising a row of this length leaves behind, in units of epsilon.
    arithmetic = 0.5 + np.sqrt(np.diff(matrix.indptr))
    allowed = _EPSILON * arithmetic
    doubtful = np.flatnonzero((np.abs(share) > allowed) & (np.abs(share) <= MOST_ROUNDED))
    if len(doubtful):
        printed, was_single = _printing_error(matrix, doubtful, loss[doubtful] > 0, total)
        allowed[doubtful] += printed / scale[doubtful]
        if single or was_single:
            allowed[doubtful] += _SINGLE_EPSILON * arithmetic[doubtful]
        # A chain cannot gain mass, and what gave some rows a gain gave others a loss.
        gain = -share[share < -allowed].min(initial=0.0)
        if gain <= noise:
            allowed = np.maximum(allowed, 4 * gain)
    return Losses(np.where(np.abs(share) <= np.minimum(allowed, MOST_ROUNDED), 0.0, loss), share)


def gains_could_be_printing(matrix: sparse.csr_array, losses: Losses, total: float) -> bool:
    """Whether printing too few digits could explain every gain, though it is too large to drop."""
    rows = np.flatnonzero(losses.loss < 0)
    if losses.share.min() < -_COARSEST:
        return False
    printed = _printing_error(matrix, rows, np.zeros(len(rows), bool), total)[0]
    return bool(np.all(-losses.loss[rows] <= printed))


def losses_within_digits(matrix: sparse.csr_array, losses: Losses, total: float) -> np.ndarray:
    """The rows whose loss is too large to drop, and yet could come from printing few digits."""
    rows = np.flatnonzero((losses.loss > 0) & (losses.share > MOST_ROUNDED))
    rows = rows[losses.share[rows] < _COARSEST]
    part = matrix[rows]
    size = np.abs(part.data)
    if not len(size):
        return rows[:0]
    digits, last_place = _precision_of_all(size, _spread(np.abs(matrix.data)))
    # People type whole numbers, and rates of two digits, and mean them.
    if digits == _FULL or last_place >= 0 or digits < (2 if total else 3):
        return rows[:0]
    leading = 10.0 ** np.floor(np.log10(size) + 1e-13)
    unit = np.maximum(leading * 10.0 ** (1 - digits), 10.0**last_place)
    is_short = _is_multiple(size, 100 * unit)
    is_short |= _is_multiple(size, 10 * unit) & _is_multiple(size, leading)
    # Long probabilities may have been cut off and not rounded, as 0.6666 is.
    reach = 1.0 if total and digits > 2 else 0.5
    bound = reach * _row_sums(np.where(is_short, 0.0, unit), part.indptr)
    return rows[losses.loss[rows] < bound * (1 - 1e-5)]


def _printing_error(
    matrix: sparse.csr_array, rows: np.ndarray, losing: np.ndarray, total: float
) -> tuple[np.ndarray, bool]:
    """How far printing can have moved the sums of `rows`, and whether they were once float32."""
    part = matrix[rows]
    row = entry_rows(part)
    size, moves = np.abs(part.data), part.indices != rows[row]
    sample = _spread(np.abs(matrix.data))
    precision = _precision_of_all(size, sample)
    moves_sample = _spread(np.abs(matrix.data[matrix.indices != entry_rows(matrix)]))
    of_moves = _precision_of_all(size[moves], moves_sample)
    was_single = of_moves.digits >= 7 and precision.digits >= 8 and _were_single(size, sample)
    if precision.digits == _FULL:
        return np.zeros(len(rows)), was_single
    # Just under a power of ten the digits are ten times finer: 0.999999 does not print as 1.
    shrinking = losing[row] == (part.data < 0)
    exponent = np.floor(np.log10(size) + np.where(shrinking, -1e-13, 1e-13))
    by_digits, by_decimals = 10.0 ** (exponent + 1 - precision.digits), 10.0**precision.last_place
    unit = np.maximum(by_digits, by_decimals)
    # Rates that stop well short of the diagonal's last digit were never rounded. Nor was one with
    # more trailing zeros than chance gives any entry of a matrix of this size.
    moves_unit = np.maximum(
        by_digits * (of_moves.digits > precision.digits - 2),
        by_decimals * (of_moves.last_place < precision.last_place + 2),
    )
    moves_unit[_is_multiple(size, unit * 10.0 ** np.ceil(2 + np.log10(matrix.nnz)))] = 0.0
    # A probability just under 1 prints as 1, and so with many zeros; that leaves a gain.
    unit = np.where(moves & (losing[row] | (total == 0)), moves_unit, unit)
    # A loss of exactly the bound needs every entry to be a tie, and is far likelier to be meant.
    bound = _row_sums(unit, part.indptr) / 2
    return bound * np.where(losing, 1 - 1e-5, 1.0), was_single


def _spread(values: np.ndarray) -> np.ndarray:
    """At most some thousand distinct values, from all over."""
    return np.unique(values[:: 1 + len(values) // _SAMPLE])


def _is_multiple(values: np.ndarray, unit: np.ndarray | float) -> np.ndarray:
    with np.errstate(all="ignore"):
        steps = values / unit
        return np.abs(steps - np.rint(steps)) <= 4 * _EPSILON * steps


def _precision_of(value: float) -> _Precision:
    text = f"{value:.14e}"
    mantissa, exponent = text.split("e")
    digits = len(mantissa.replace(".", "").rstrip("0"))
    # A short decimal is still one after a change of unit has moved its last bit.
    if abs(float(text) - value) > (2 * _EPSILON * value if digits < 14 else 0.0):
        digits = _FULL
    return _Precision(digits, int(exponent) + 1 - digits)


def _precision_of_all(values: np.ndarray, sample: np.ndarray) -> _Precision:
    """The digits that `sample` and every one of `values` need, printing only a few of them."""
    digits, last_place = 1, 308
    while True:
        found = [_precision_of(value) for value in {*sample.tolist(), *_spread(values).tolist()}]
        before = digits, last_place
        digits = max([digits] + [each.digits for each in found])
        last_place = min([last_place] + [each.last_place for each in found])
        if digits == _FULL or before == (digits, last_place):
            return _Precision(digits, last_place)
        place = np.maximum(np.floor(np.log10(values)) + 1 - digits, last_place)
        values, sample = values[~_is_multiple(values, 10.0**place)], sample[:0]


def _were_single(values: np.ndarray, sample: np.ndarray) -> bool:
    """Whether each value is a float32, to as many digits as it has."""
    with np.errstate(over="ignore"):
        for value in (*sample.tolist(), *_spread(values).tolist()):
            single, digits = float(np.float32(value)), _precision_of(value).digits
            if value not in (single, float(f"{single:.{digits - 1}e}")):
                return False
    return True
