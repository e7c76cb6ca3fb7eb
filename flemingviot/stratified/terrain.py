"""What stratified particles move on: a `models.space.Space`, or a table of rates."""

from collections.abc import Callable
from typing import Any, NoReturn, Protocol

import numpy as np

from flemingviot.matrices.model import MatrixModel


class Terrain(Protocol):
    """The part of a `Space` that the method needs."""

    can_be_killed: bool

    @property
    def step_cost(self) -> float: ...

    def call(self, kernel: Callable[..., Any], *arguments: Any) -> Any: ...

    def starts(self, count: int, replica: int, stream: np.random.Generator) -> np.ndarray: ...

    def positions(self, rows: np.ndarray) -> np.ndarray: ...

    def flight_overhead(self, rows: np.ndarray) -> float: ...

    def refuse(self, row: np.ndarray) -> NoReturn: ...


class TableTerrain:
    """A matrix, with two progress coordinates for each of its states."""

    step_cost = 1.0

    def __init__(self, model: MatrixModel, positions: np.ndarray) -> None:
        self._model, self._positions = model, np.array(positions, float, order="C")
        self.can_be_killed = bool(model.killing.any())

    def call(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        positions = np.require(self._positions, requirements="W")
        return kernel(self._model.process._replace(positions=positions), *arguments)

    def starts(self, count: int, replica: int, stream: np.random.Generator) -> np.ndarray:
        return self._model.start(count, replica, stream)

    def positions(self, rows: np.ndarray) -> np.ndarray:
        return self._positions[rows[:, 0]]

    def flight_overhead(self, rows: np.ndarray) -> float:
        return 3.0

    def refuse(self, row: np.ndarray) -> NoReturn:
        raise AssertionError("a validated matrix has no faulty state")
