"""Exact, independent draws: row i is Dirichlet(a_i), from weights w_ij ~ Gamma(a_ij).

For a < 1, propose x = −log(1 − v) with v = U^(1/a), and accept with probability (v / x)^(1 − a),
which happens Γ(1 + a) > 0.88 of the time. The proposals have no branches, so they vectorise.
A weight too small for a float is held as its logarithm, which its sign gives away.
"""

import math

import numpy as np
from scipy import sparse

from cluster.compiling import inline, tight_kernel
from cluster.streams import Stream, kernel_stream, next_bits, uniform
from cluster.variates import cubed_normal, log_gamma
from mcmc.samplers.elementary import exp, log
from mcmc.samplers.protocol import Draws
from mcmc.samplers.rows import LOG_FLOOR, exponentiate_rows, off_diagonal

_BLOCK = 512


@tight_kernel
def _draw_stays(shapes: np.ndarray, log_stays: np.ndarray, stream: Stream) -> None:
    for draw in range(len(log_stays)):
        for state in range(len(shapes)):
            log_stays[draw, state], stream = log_gamma(shapes[state], stream)


@inline
def _draw_small(
    entries: np.ndarray,
    shapes: np.ndarray,
    weights: np.ndarray,
    scratch: np.ndarray,
    stream: Stream,
) -> Stream:
    """One block of the weights whose shapes are below 1."""
    values, tests, ratios = scratch[0], scratch[1], scratch[2]
    for k in range(len(shapes)):
        bits, stream = next_bits(stream)
        values[k] = uniform(bits)
        bits, stream = next_bits(stream)
        tests[k] = uniform(bits)
    for k in range(len(shapes)):
        values[k] = log(values[k]) / shapes[k]
    for k in range(len(shapes)):
        ratios[k] = exp(max(values[k], LOG_FLOOR))
    for k in range(len(shapes)):
        v = ratios[k]
        rest = min(max(1 - v, 2.0**-53), 1 - 2.0**-53)
        ratios[k] = log(rest) / (rest - 1)  # x / v. The rounding of 1 − v cancels.
        values[k] = v * ratios[k] if values[k] > LOG_FLOOR else values[k]
    for k in range(len(shapes)):
        shape, value = shapes[k], values[k]
        # An arithmetic mean bounds the geometric one, which spares most powers.
        if tests[k] * (shape + (1 - shape) * ratios[k]) > 1 and (
            log(tests[k]) > (shape - 1) * log(ratios[k])
        ):
            value, stream = log_gamma(shape, stream)
            value = exp(value) if value > LOG_FLOOR else value
        weights[entries[k]] = value
    return stream


@inline
def _scale_rows(weights: np.ndarray, starts: np.ndarray, log_stays: np.ndarray) -> None:
    """Bring every row to a size near 1."""
    logarithms = 0
    for entry in range(len(weights)):
        logarithms += weights[entry] < 0
    if logarithms:
        for entry in range(len(weights)):
            weights[entry] = weights[entry] if weights[entry] < 0 else log(weights[entry])
        exponentiate_rows(weights, starts, log_stays)
        return
    for state in range(len(starts) - 1):
        row = weights[starts[state] : starts[state + 1]]
        largest = 0.0
        for entry in range(len(row)):
            largest = max(largest, row[entry])
            if largest > 1e-3:
                break
        if 0 < largest <= 1e-3:
            for entry in range(len(row)):
                row[entry] /= largest
            if len(log_stays):
                log_stays[state] -= math.log(largest)


@tight_kernel
def _draw_moves(
    tables: tuple, scratch: np.ndarray, moves: np.ndarray, log_stays: np.ndarray, stream: Stream
) -> None:
    starts, small, shapes, large, centres, spreads = tables
    for draw in range(len(moves)):
        weights = moves[draw]
        for k in range(len(large)):
            weights[large[k]], stream = cubed_normal(centres[k], spreads[k], stream)
        for first in range(0, len(small), _BLOCK):
            block = slice(first, first + _BLOCK)
            stream = _draw_small(small[block], shapes[block], weights, scratch, stream)
        if len(small):
            _scale_rows(weights, starts, log_stays[draw])


class Independent:
    """A sampler of independent draws, which carries no state and needs no warm-up."""

    def start(self, stream: np.random.Generator) -> tuple:
        return ()

    def warm_up(self, state: tuple, stream: np.random.Generator) -> tuple[tuple, bool]:
        return state, True


class Dirichlet(Independent):
    """Independent rows with the Dirichlet `parameters`, diagonal included."""

    def __init__(self, parameters: sparse.csr_array) -> None:
        self.pattern = off_diagonal(parameters)
        self.stays = parameters.diagonal().astype(float)
        shapes = np.maximum(self.pattern.data, 1e-290)
        small, large = (np.flatnonzero(k).astype(np.uint32) for k in (shapes < 1, shapes >= 1))
        centres = shapes[large] - 1 / 3
        starts = self.pattern.indptr.astype(np.int64)
        self._tables = starts, small, shapes[small], large, centres, 1 / (3 * np.sqrt(centres))

    def draw(
        self, state: tuple, count: int, stays: bool, stream: np.random.Generator
    ) -> tuple[tuple, Draws]:
        moves = np.empty((count, self.pattern.nnz))
        log_stays = np.empty((count, len(self.stays) if stays else 0))
        # Taken either way, so that asking for the diagonal does not change the moves.
        for_stays = kernel_stream(stream)
        if stays:
            _draw_stays(self.stays, log_stays, for_stays)
        scratch = np.empty((3, _BLOCK))
        _draw_moves(self._tables, scratch, moves, log_stays, kernel_stream(stream))
        return state, Draws(moves, log_stays if stays else None)
