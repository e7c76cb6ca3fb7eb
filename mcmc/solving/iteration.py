"""Committors by iteration, each with a proof of its accuracy.

Let P be the jump chain. If some v ≥ 0 has v − P v > 0 on all inner states, then I − P has an
inverse there that is nowhere negative, and the error of any x is bounded by its residual:

    |x − q| ≤ v · max(|x − P x| / (v − P v))

BiCGSTAB, preconditioned by Gauss–Seidel sweeps, proposes x, and as v roughly the number of jumps
left. Nothing rests on its converging.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from cluster.compiling import inline, tight_kernel
from cluster.errors import require
from mcmc.solving.arithmetic import LANES, add, add_product, divide, numbers, subtract, zero_of
from mcmc.solving.background import interruptible
from mcmc.solving.lanes import aligned, from_lanes, to_lanes
from mcmc.solving.ordering import LIMIT
from mcmc.solving.wide import Wide, widen

TOLERANCE = 1e-8
"""The proven bound on the error of q, relative to the smaller of q and 1 − q."""
# A proof needs little more of v than the sign of v − P v.
_ROUGH = 0.2
# In a row lighter than this, underflow could outweigh rounding.
_SMALLEST_ROW = 1e-250
# The rows of the kernel's work space. The first five are its results.
_V, _X, _PV, _PX, _OUT, _ONES, _RESIDUAL, _SHADOW, _SEARCH, _IMAGE, _SECOND = range(11)


class Iteration(NamedTuple):
    """What the draws on one pattern share."""

    pattern: sparse.csr_array
    inner: np.ndarray
    varies: np.ndarray
    """Whether each inner state can reach both sets. The others keep their estimate."""
    jumps: np.ndarray
    """By state, the point estimate's expected number of jumps until it is in either set."""
    estimate: np.ndarray
    most_sweeps: int
    absolute: bool
    """Whether TOLERANCE bounds the error itself, however small q or 1 − q may be."""

    def only(self, kept: np.ndarray) -> "Iteration":
        """For draws with no moves into the inner states that are not `kept`."""
        return self._replace(inner=self.inner[kept], varies=self.varies[kept])

    def solve(self, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """q on the inner states, and whether each draw's is proven."""
        inner, size = self.inner, len(self.estimate)
        guess = self.estimate[inner]
        margins = self._scale(guess) / self.jumps[inner]
        goals = _ROUGH, 0.01 * TOLERANCE * margins.min(where=self.varies, initial=1.0)
        start = np.zeros((_SECOND + 1, size, LANES))
        start[_V], start[_X], start[_ONES] = self.jumps[:, None], self.estimate[:, None], 1.0
        work, norms = aligned(start.shape), aligned((1, 1, LANES))
        results = np.empty((_OUT + 1, -(-len(moves) // LANES), size, LANES))
        rows = inner, self.pattern.indptr, self.pattern.indices
        for group, first in enumerate(range(0, len(moves), LANES)):
            work[:] = start
            weights = to_lanes(moves[first : first + LANES])
            arguments = (*rows, weights), work, norms, goals, self.most_sweeps
            interruptible(_propose, *arguments, long=self.most_sweeps * self.pattern.nnz > 1e8)
            results[:, group] = work[: _OUT + 1]
        v, x, pv, px, out = (from_lanes(result, len(moves)) for result in results)

        # Each of P v and P x is a ratio of two sums, and each of those is split in four.
        rounding = (np.diff(self.pattern.indptr)[inner] / 4 + 8) * np.finfo(float).eps
        with np.errstate(all="ignore"):
            largest = np.abs(x).max(axis=1, keepdims=True)
            v, x, pv, px = (vector.take(inner, axis=1) for vector in (v, x, pv, px))
            descent = v - pv * (1 + rounding)
            error = v * ((np.abs(x - px) + rounding * largest) / descent).max(axis=1, keepdims=True)
            accurate = (error <= TOLERANCE * self._scale(x)) | ~self.varies
            proven = ((v > 0) & (descent > 0) & accurate).all(axis=1)
            proven &= (out[:, inner] > _SMALLEST_ROW).all(axis=1)
        return np.where(self.varies, x.clip(0, 1), guess), proven

    def _scale(self, q: np.ndarray) -> np.ndarray:
        return np.ones(q.shape) if self.absolute else np.minimum(q, 1 - q)


class IteratedInverse:
    """Stands in for a `Resolvent` where elimination is too costly: for guesses and diagnostics."""

    REFUSAL = (
        f"The chain is too widely connected to eliminate (over {LIMIT}), and mixes too slowly for "
        "iteration to prove its committor. Lump the states into fewer, or enlarge --source and "
        "--target."
    )

    def __init__(self, matrix: sparse.csr_array) -> None:
        self._out = matrix.diagonal()
        self._scaled = sparse.csr_array(sparse.diags_array(1 / self._out) @ matrix)

    def solve(self, vectors: Any, left: bool = False, floor: float = 0.0) -> Wide:
        vector = widen(vectors)[0] / (1.0 if left else self._out)
        unit = vector.exponent.max()
        # Unlike BiCGSTAB, this does not break down on a vector that is mostly zeros.
        solution, failure = linalg.gcrotmk(
            self._scaled.T if left else self._scaled, vector.floats(unit), rtol=1e-7, maxiter=100
        )
        require(not failure, self.REFUSAL)
        return Wide.of(solution[None], unit) / (self._out if left else 1.0)


@tight_kernel
def _propose(rows: Any, work: Any, norms: Any, goals: Any, most_sweeps: int) -> None:
    """Improve v and x from their guesses until the residuals reach `goals`, and apply P to both."""
    inner, size = rows[0], work.shape[1]
    ones, out, residual = numbers(work, _ONES), numbers(work, _OUT), numbers(work, _RESIDUAL)
    shadow, search = numbers(work, _SHADOW), numbers(work, _SEARCH)
    image, second = numbers(work, _IMAGE), numbers(work, _SECOND)
    zero = zero_of(ones)
    for state in inner:
        out[state] = _row_total(rows, state, ones)

    sweeps = 0
    for unknown in range(2):
        x, applied = numbers(work, _V + unknown), numbers(work, _PV + unknown)
        _sweep(rows, size, out, ones[0] if unknown == _V else zero, x, residual)
        for state in inner:
            residual[state] = shadow[state] = search[state] = subtract(zero, residual[state])
        alignment = _dot(inner, shadow, residual)
        while sweeps < most_sweeps:
            sweeps += 2
            _sweep(rows, size, out, zero, search, image)
            step = divide(alignment, _dot(inner, shadow, image))
            for state in inner:
                x[state] = add_product(x[state], step, search[state])
                residual[state] = add_product(residual[state], subtract(zero, step), image[state])
            _sweep(rows, size, out, zero, residual, second)
            weight = divide(_dot(inner, second, residual), _dot(inner, second, second))
            back = subtract(zero, weight)
            for state in inner:
                x[state] = add_product(x[state], weight, residual[state])
                residual[state] = add_product(residual[state], back, second[state])

            numbers(norms, 0)[0] = _dot(inner, residual, residual)
            unfinished = False
            for lane in range(LANES):
                unfinished |= norms[0, 0, lane] > goals[unknown] ** 2
            if not unfinished:
                break
            previous, alignment = alignment, _dot(inner, shadow, residual)
            memory = divide(add_product(zero, alignment, step), add_product(zero, previous, weight))
            for state in inner:
                direction = add_product(search[state], back, image[state])
                search[state] = add_product(residual[state], memory, direction)
        for state in inner:
            applied[state] = divide(_row_total(rows, state, x), out[state])


@inline
def _row_total(rows: Any, state: int, x: Any) -> Any:
    """Σ_j w_ij x_j, in four running sums so that each need not wait for the last."""
    starts, columns, weights = numbers(rows[1], 0), numbers(rows[2], 0), numbers(rows[3], 0)
    a = b = c = d = zero_of(weights)
    entry, end = starts[state], starts[state + 1]
    while entry + 4 <= end:
        a = add_product(a, weights[entry], x[columns[entry]])
        b = add_product(b, weights[entry + 1], x[columns[entry + 1]])
        c = add_product(c, weights[entry + 2], x[columns[entry + 2]])
        d = add_product(d, weights[entry + 3], x[columns[entry + 3]])
        entry += 4
    while entry < end:
        a = add_product(a, weights[entry], x[columns[entry]])
        entry += 1
    return add(add(a, b), add(c, d))


@inline
def _sweep(rows: Any, size: int, out: Any, gain: Any, x: Any, drop: Any) -> None:
    """How far x would drop in one Gauss–Seidel sweep of x = gain + P x."""
    for state in range(size):
        drop[state] = x[state]
    for state in rows[0]:
        drop[state] = add(gain, divide(_row_total(rows, state, drop), out[state]))
    for state in range(size):
        drop[state] = subtract(x[state], drop[state])


@inline
def _dot(inner: np.ndarray, a: Any, b: Any) -> Any:
    total = zero_of(a)
    for state in inner:
        total = add_product(total, a[state], b[state])
    return total
