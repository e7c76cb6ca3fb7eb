"""Metropolis's test: accept a rise r with probability min(1, exp(−r)), that is, if r < −log u.

The first ten bits of u bracket −log u in a table, which settles all but one test in 1,024.
"""

import math

import numpy as np

from cluster.compiling import inline
from cluster.streams import uniform

_BITS = 10
_THRESHOLDS = np.append(np.inf, -np.log(np.arange(1, 2**_BITS + 1) / 2**_BITS))


@inline
def accepts(rise: float, bits: np.uint64) -> bool:
    """An infinite or undefined rise is never accepted."""
    cell = bits >> np.uint64(64 - _BITS)
    surely = rise < _THRESHOLDS[cell + np.uint64(1)]
    if (rise < _THRESHOLDS[cell]) != surely:
        return rise < -math.log(uniform(bits))
    return surely
