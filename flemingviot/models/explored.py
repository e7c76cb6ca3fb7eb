"""Jump models that give one state, and whose others are found by following jumps from it."""

import numpy as np

from flemingviot.matrices.exact import Eigenpair
from flemingviot.models import enumeration, truncation
from flemingviot.models.jumps import JumpModel
from flemingviot.models.model import Enumeration
from flemingviot.models.walks import wandered
from flemingviot.models.well_search import WellSearch
from flemingviot.models.wells import Well, start_in


class ExploredModel(JumpModel):
    has_rare_jumps = True

    def __init__(self, home: np.ndarray, reach: int) -> None:
        """Starts lie within so many jumps of `home`."""
        self.home, self.width, self._reach = home, len(home), reach
        self._sightings: list[np.ndarray] = []

    def starts(self, count: int, replica: int, stream: np.random.Generator) -> np.ndarray:
        rows = wandered(self.explorer(), self.home, self._reach, count, replica, stream)
        return start_in(self.wells or (), rows, replica, stream)

    def find_wells(self) -> tuple[Well, ...]:
        return WellSearch(self.explorer(), self.home).wells(self._sightings)

    def enumerated(self, most: int) -> Enumeration | None:
        return enumeration.reachable(self.explorer(), self.home, most)

    def solve(self, cheap_only: bool) -> tuple[Enumeration, Eigenpair] | None:
        return truncation.solve(self.explorer(), self.home, cheap_only, self._sightings)
