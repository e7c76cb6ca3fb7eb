"""The particles with which a replica, or the survey, begins.

A start far from any well carries weight to the exit as it slides down, which can outweigh the true
flux by many powers of ten long afterwards. So the weight goes to starts that have already settled.
The others stay as scouts, which find wells and exits, and give way to any weight that arrives.
"""

import numpy as np

from flemingviot.particles.hops import Grid
from flemingviot.stratified.ensemble import Course, Crowd
from flemingviot.stratified.terrain import Terrain

_SETTLERS, _SETTLING_FLIGHTS, _SETTLING_STEPS = 32, 16, 1000.0
_SCOUT_WEIGHT = 1e-40


def first_crowd(
    terrain: Terrain, grid: Grid, rows: np.ndarray, stream: np.random.Generator
) -> tuple[Crowd, int]:
    """From the starts in these `rows`. Returns the events too."""
    one_bin = grid._replace(bins=np.zeros((1, 1), np.uint32))
    chosen = rows[stream.choice(len(rows), _SETTLERS)]
    crowd = Crowd.placed(terrain, one_bin, chosen, np.ones(_SETTLERS))
    course = Course(terrain, one_bin, _SETTLING_STEPS)
    settled, _, events = course.fly(crowd, np.array([_SETTLERS]), 0.0, [_SETTLING_FLIGHTS], stream)
    # Scouts beyond the grid would linger in its open bins, and make them look like traps.
    cells = (terrain.positions(rows) - grid.lows) / grid.widths
    is_open = np.array(grid.bins.shape) > 1
    scouts = rows[~(((cells < 0) | (cells > grid.bins.shape)) & is_open).any(axis=1)]
    weights = np.append(settled.weights, np.full(len(scouts), _SCOUT_WEIGHT))
    return Crowd.placed(terrain, grid, np.concatenate([settled.rows, scouts]), weights), events
