"""A diffusion's exits: the features that lead to them, and the cells beside them."""

from collections.abc import Sequence

import numpy as np

from flemingviot.formulas.tree import Formula, variable
from flemingviot.models.diffusion.chain import Axis, GridChain
from flemingviot.models.exit_features import exit_features

_POINTS = 257


def features_of(
    axes: Sequence[Axis], absorbing: Formula | None, killing: Formula
) -> dict[str, Formula]:
    """The axes that have an absorbing wall, what the absorbing region reads, and the killing."""
    found = {one.name: variable(one.name) for one in axes if "absorbing" in one.boundaries}
    found |= {} if absorbing is None else exit_features(absorbing)
    return found | ({"the killing": killing} if len(killing.variables) > 1 else {})


def beside_regions(chain: GridChain, row: np.ndarray) -> np.ndarray:
    """For each part of the absorbing region, the last live cell on a way down its margin."""
    found = []
    strides = 1 << np.arange(max(chain.shape).bit_length())
    moves = np.kron(np.append(strides, -strides)[:, None], np.eye(len(row), dtype=int))
    for part in chain.absorbing.alternatives() if chain.absorbing is not None else ():
        here, margin = row, part.margin()
        for _ in range(_POINTS):
            rows = np.vstack([here, np.clip(here + moves, 0, np.subtract(chain.shape, 1))])
            points = chain.points(rows)
            margins = np.nan_to_num(margin.evaluate(points), nan=np.inf)
            best = np.where(chain.absorbed(points), np.inf, margins).argmin()
            if best == 0:
                break
            here = rows[best]
        found.append(here)
    return np.array(found, np.int32).reshape(-1, len(row))
