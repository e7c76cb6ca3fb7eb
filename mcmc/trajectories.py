"""Discrete trajectories, end to end in one array."""

from dataclasses import dataclass

import numpy as np

GAP = -1
CHUNK = 1 << 21
"""Frames handled at a time, which bounds every temporary array."""


@dataclass(frozen=True, eq=False)
class Trajectories:
    frames: np.ndarray
    """All trajectories end to end, as positions in `labels`. A gap follows each."""
    starts: np.ndarray
    """Where each trajectory starts in `frames`, and last the length of `frames`."""
    labels: np.ndarray
    """int64 or str, sorted."""
    name: str
    notes: tuple[str, ...] = ()
    read: str = ""
    """What was read, for the summary."""

    @property
    def pieces(self) -> list[np.ndarray]:
        bounds = self.starts.tolist()
        return [self.frames[bounds[k] : bounds[k + 1] - 1] for k in range(len(bounds) - 1)]
