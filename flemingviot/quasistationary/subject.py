"""What tuning, checks and estimates need to know of a model under a method."""

from typing import Protocol

import numpy as np


class Subject(Protocol):
    """It reads tallies, which are arrays that add up over time, replicas and shards."""

    members: int
    is_plain: bool
    """Whether the particles are single, and of equal weight."""
    largest_rate: float
    """The most that the decay rate can be, without the shift."""
    shift: float
    """The part of the decay rate that the particles do not see, as it is the same everywhere."""
    level_rate: float
    """A first guess, on the high side, at the attempts of one row in unit time."""
    tally_size: int
    row_bytes: int
    first_rows: int
    """The size at which a run that tunes itself begins."""
    shortest_batch: float
    resolution: float
    """A relative difference between two sizes that is too small to count against the verdict."""
    alternative: str
    """What to try if running longer does not help, as a clause in the imperative."""

    def mass(self, tally: np.ndarray) -> float:
        """The tally's weight in an average."""

    def summarise(self, tally: np.ndarray) -> np.ndarray:
        """The mean killing rate, then the weights of a few regions, for the checks."""

    def estimates(self, tally: np.ndarray) -> np.ndarray:
        """All that the result reports with an error, in a row for each role."""

    def bounded(self, estimates: np.ndarray, extremes: np.ndarray | None) -> np.ndarray:
        """Within their possible ranges, given the `Tally.extremes` of the whole run."""

    def is_populous(self, tally: np.ndarray, rows: int) -> bool:
        """Whether there are enough rows for the estimator to mean anything."""

    def can_be_killed(self, tally: np.ndarray) -> bool:
        """Whether killing, beyond the shift, may lie within reach of the visited states."""

    def missed_ways(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        """Those `blind_spots` that would also explain why a run fails the other checks."""

    def blind_spots(self, tally: np.ndarray, error: float, rows: int) -> list[str]:
        """What the model shows to be wrong with a run whose rate has this `error`."""
