"""What is measured on each sampled matrix."""

from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from cluster.errors import require
from mcmc.problem import Problem
from mcmc.samplers.protocol import Draws
from mcmc.solving.committor import CommittorSolver


class Measure(Protocol):
    """Named quantities of a matrix, side by side in the columns of one array."""

    widths: dict[str, int]
    needs_stays: bool
    seconds: float
    """A guess at the cost of one draw, which sizes the rounds."""

    def __call__(self, draws: Draws) -> np.ndarray:
        """(draws, the sum of the widths)."""


def layout(measures: Iterable[Measure]) -> dict[str, slice]:
    """Each quantity's columns, with the measures side by side."""
    widths = {name: width for measure in measures for name, width in measure.widths.items()}
    ends = accumulate(widths.values())
    return {name: slice(end - widths[name], end) for name, end in zip(widths, ends, strict=True)}


def as_draw(pattern: sparse.csr_array, stays: np.ndarray | None) -> Draws:
    """The point estimate, in the form of one draw. Rates have no `stays`."""
    with np.errstate(divide="ignore"):
        return Draws(
            pattern.data[None].astype(float), None if stays is None else np.log(stays)[None]
        )


class Committor:
    """q on every state."""

    needs_stays = False

    def __init__(self, pattern: sparse.csr_array, problem: Problem) -> None:
        self.solver = CommittorSolver(pattern, problem.source, problem.target)
        self.widths = {"committor": pattern.shape[0]}
        cost = self.solver.cost
        self.seconds = 1e-10 * cost.operations + 5e-9 * (cost.entries + pattern.nnz)

    def __call__(self, draws: Draws) -> np.ndarray:
        return self.solver.solve(draws.moves)


class Functions:
    """The user's `functions` of the transition matrix. A state with no moves stays where it is."""

    needs_stays = True

    def __init__(
        self,
        pattern: sparse.csr_array,
        stays: np.ndarray,
        functions: Mapping[str, Callable[[sparse.csr_array], Any]],
    ) -> None:
        self._pattern, self._functions = pattern, functions
        self._rows = pattern.tocoo().coords[0]
        # The least that a call into Python and SciPy is likely to take.
        self.seconds = len(functions) * (1e-3 + 1e-7 * pattern.nnz)
        moves, log_stays = as_draw(pattern, stays)
        self.shapes = {name: value.shape for name, value in self._apply(moves[0], log_stays, 0)}
        self.widths = {name: int(np.prod(shape)) for name, shape in self.shapes.items()}

    def __call__(self, draws: Draws) -> np.ndarray:
        values = []
        for k, moves in enumerate(draws.moves):
            results = dict(self._apply(moves, draws.log_stays, k))
            for name, value in results.items():
                require(
                    value.shape == self.shapes[name],
                    f"The function {name!r} returned the shape {self.shapes[name]}, and then "
                    f"{value.shape}. Make it return the same shape for every matrix.",
                )
            values.append(np.concatenate([value.ravel() for value in results.values()]))
        return np.array(values)

    def _apply(self, moves: np.ndarray, log_stays: Any, draw: int) -> list[tuple[str, np.ndarray]]:
        matrix, results = self._matrix(moves, log_stays[draw]), []
        for name, function in self._functions.items():
            value = np.asarray(function(matrix.copy()))
            require(
                value.dtype.kind in "biuf" and value.size,
                f"The function {name!r} returned {value.size} {value.dtype} values. Make it return "
                "a real number, or a NumPy array of them.",
            )
            results.append((name, value.astype(float)))
        return results

    def _matrix(self, moves: np.ndarray, log_stays: np.ndarray) -> sparse.csr_array:
        pattern = self._pattern
        out = np.bincount(self._rows, moves, pattern.shape[0])
        with np.errstate(divide="ignore"):
            log_stays = np.where(out > 0, log_stays, 0.0)
            log_totals = np.logaddexp(np.log(out), log_stays)
            chances = np.exp(np.log(moves) - log_totals[self._rows])
        among = sparse.csr_array((chances, pattern.indices, pattern.indptr), pattern.shape)
        return sparse.csr_array(among + sparse.diags_array(np.exp(log_stays - log_totals)))
