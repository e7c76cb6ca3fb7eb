"""What a sampler of transition matrices provides, and what it hands to the solver."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse


class Draws(NamedTuple):
    """Sampled matrices on one pattern. Each row has a scale of its own, which is arbitrary."""

    moves: np.ndarray
    """(draws, non-zeros): the off-diagonal weights, in the order of the pattern's entries."""
    log_stays: np.ndarray | None
    """(draws, states): the logarithm of the diagonal weight, on the row's scale, if asked for."""


class Sampler(Protocol):
    """A posterior over the rows of a transition matrix. It holds no state of any chain."""

    pattern: sparse.csr_array
    """The off-diagonal entries that can be non-zero, holding the point estimate's weights."""
    stays: np.ndarray
    """The point estimate's diagonal, on the same scale."""

    def start(self, stream: np.random.Generator) -> Any:
        """A chain's first state, dispersed: a named tuple of arrays and numbers, or ()."""

    def warm_up(self, state: Any, stream: np.random.Generator) -> tuple[Any, bool]:
        """Tune for a short while. Returns the state and whether it is now ready to draw."""

    def draw(
        self, state: Any, count: int, stays: bool, stream: np.random.Generator
    ) -> tuple[Any, Draws]:
        """The next `count` draws. A committor needs no diagonal, so `stays` asks for it."""
