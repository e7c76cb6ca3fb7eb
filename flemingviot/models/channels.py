"""Every jump from some states, for any `Space`."""

import numpy as np

from cluster.compiling import tight_kernel
from flemingviot.models.space import Space
from flemingviot.particles.interface import Process


@tight_kernel
def _fill(process: Process, rows: np.ndarray, rates: np.ndarray, ends: np.ndarray) -> None:
    for row in range(len(rows)):
        for number in range(rates.shape[1]):
            rates[row, number] = process.channel(rows[row], number, ends[row, number])


def all_jumps(space: Space, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Space.jumps`."""
    rates = np.empty((len(rows), space.channels))
    ends = np.zeros((*rates.shape, space.width), np.int32)
    space.call(_fill, rows, rates, ends)
    return rates, ends
