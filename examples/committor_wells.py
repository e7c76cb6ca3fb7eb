"""Makes committor_wells.txt and committor_wells.csv, beside this file.

A particle diffuses in V = 3 (x² − 1)² + 3 (y − (1 − x²) / 2)², two wells joined by a bent valley.
Each frame names the cell of a 9 × 5 grid that it is in. The wells are in cells 6 and 36.
"""

from pathlib import Path

import numpy as np

STEP, STEPS_A_FRAME, FRAMES = 0.004, 10, 30_000
XS, YS = np.linspace(-4 / 3, 4 / 3, 9), np.linspace(-0.4, 1.2, 5)

x, y, cells = -1.0, 0.0, []
for kicks in np.random.default_rng(1).normal(0, np.sqrt(2 * STEP), (FRAMES, STEPS_A_FRAME, 2)):
    for along, across in kicks:
        pull = 6 * (y - (1 - x * x) / 2)
        x, y = x - STEP * (12 * x * (x * x - 1) + pull * x) + along, y - STEP * pull + across
    cells.append(len(YS) * abs(XS - x).argmin() + abs(YS - y).argmin())

here = Path(__file__)
np.savetxt(here.with_suffix(".txt"), cells, "%d", header="The cell of a particle, frame by frame.")
rows = [(k, XS[k // len(YS)], YS[k % len(YS)]) for k in range(len(XS) * len(YS))]
np.savetxt(here.with_suffix(".csv"), rows, "%d,%.3f,%.1f", header="state,x,y", comments="")
