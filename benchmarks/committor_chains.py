"""Chains with known committors, for the benchmarks and the tests."""

from typing import NamedTuple

import numba
import numpy as np
from scipy import sparse
from scipy.sparse import linalg


class Chain(NamedTuple):
    """A transition matrix, its stationary law, and one source and one target state."""

    matrix: sparse.csr_array
    law: np.ndarray
    source: int
    target: int

    def committor(self, lag: int = 1) -> np.ndarray:
        """The true committor of the chain as seen every `lag` steps."""
        size = len(self.law)
        inner = sparse.diags_array(1.0 * ~np.isin(range(size), [self.source, self.target]))
        system = sparse.eye_array(size) - inner @ linalg.matrix_power(self.matrix, lag)
        solution = linalg.spsolve(sparse.csc_array(system), 1.0 * (np.arange(size) == self.target))
        return np.clip(solution, 0, 1)

    def trajectory(self, steps: int, stream: np.random.Generator) -> np.ndarray:
        """A path that starts from the stationary law."""
        start, matrix = stream.choice(len(self.law), p=self.law), self.matrix
        return _walk(matrix.indptr, matrix.indices, matrix.data, start, stream.random(steps))

    def trajectories(
        self, count: int, steps: int, stream: np.random.Generator, starts: np.ndarray | None = None
    ) -> np.ndarray:
        """Paths end to end, with a gap after each. They start evenly, or from the law `starts`."""
        arrays = self.matrix.indptr, self.matrix.indices, self.matrix.data
        paths = np.full((count, steps + 1), -1, np.int32)
        for path, start in zip(paths, stream.choice(len(self.law), count, p=starts), strict=True):
            path[:-1] = _walk(*arrays, start, stream.random(steps))
        return paths.ravel()

    def counts(self, steps: float, stream: np.random.Generator) -> sparse.csr_array:
        """Counts like those of a path of `steps` steps, at a cost that does not depend on it."""
        counts = sparse.csr_array(sparse.diags_array(steps * self.law) @ self.matrix)
        counts.data = 1.0 * stream.poisson(counts.data)
        counts.eliminate_zeros()
        return counts


@numba.njit
def _walk(starts, ends, chances, state, uniforms):
    path = np.empty(len(uniforms), np.int32)
    for time, left in enumerate(uniforms):
        path[time], entry = state, starts[state]
        while left > chances[entry] and entry + 1 < starts[state + 1]:
            left -= chances[entry]
            entry += 1
        state = ends[entry]
    return path


def double_well(shape: tuple[int, int], barrier: float, reach: float = 1.0) -> Chain:
    """Metropolis on a grid, with jumps of up to `reach` cells. The wells are source and target."""
    row, column = np.indices(shape).reshape(2, -1)
    x, y = 2.4 * row / (shape[0] - 1) - 1.2, (column - shape[1] // 2) / shape[1]
    energy = barrier * (x**2 - 1) ** 2 + 4 * y**2 + 0.3 * x
    span = range(-int(reach), int(reach) + 1)
    jumps = np.array([(a, b) for a in span for b in span if 0 < np.hypot(a, b) <= reach])
    jumps = jumps[abs(jumps[:, 1]) < shape[1]]
    to_row, to_column = row[:, None] + jumps[:, 0], column[:, None] + jumps[:, 1]
    inside = (to_row >= 0) & (to_row < shape[0]) & (to_column >= 0) & (to_column < shape[1])
    origins, ends = np.nonzero(inside)[0], (to_row * shape[1] + to_column)[inside]
    chances = np.exp(np.minimum(energy[origins] - energy[ends], 0)) / (len(jumps) + 1)
    moves = sparse.csr_array((chances, (origins, ends)), (len(x),) * 2)
    matrix = sparse.csr_array(moves + sparse.diags_array(1 - moves.sum(axis=1)))
    law = np.exp(-energy) / np.exp(-energy).sum()
    return Chain(matrix, law, int(np.argmax(law * (x < 0))), int(np.argmax(law * (x > 0))))


def random_chain(size: int, stream: np.random.Generator) -> Chain:
    """A dense chain with no detailed balance, which mostly stays where it is."""
    matrix = 0.9 * np.eye(size) + 0.1 * stream.dirichlet(np.ones(size), size)
    law = np.linalg.matrix_power(matrix, 2**12)[0]
    return Chain(sparse.csr_array(matrix), law / law.sum(), 0, size - 1)


def persistent_walk(size: int, keep: float) -> Chain:
    """A walk that keeps its direction with the chance `keep`, and turns back at the ends.

    State 2 x + 1 is at x and heads up, and 2 x heads down. The place alone is not Markov.
    """
    matrix = np.zeros((2 * size, 2 * size))
    for state in range(2 * size):
        place, heading = divmod(state, 2)
        for up, chance in (heading, keep), (1 - heading, 1 - keep):
            up = int(place == 0 or (up and place < size - 1))
            matrix[state, 2 * (place + 2 * up - 1) + up] += chance
    return Chain(sparse.csr_array(matrix), np.full(2 * size, 0.5 / size), 0, 2 * size - 1)
