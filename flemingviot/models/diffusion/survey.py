"""A rough look at a grid of any size: where its wells are, and where particles can start."""

import math
from typing import NamedTuple

import numpy as np

from cluster.errors import InputError, require
from cluster.streams import generator
from flemingviot.models.diffusion.chain import NO_LIVE_CELL, GridChain

_TRIAL_POINTS, _SWEEPS = 512, 32
_FEWEST_CLEAR, _MOST_RETRIES = 0.25, 12
# A start is no more than so many kT above its well, and no jump from it is so many times too fast.
_HIGHEST, _STIFFEST = 30.0, 20.0
# A potential may differ by this much, in units of the noise, between the ends of a periodic axis.
_WIDEST_SEAM = 0.01


class Survey(NamedTuple):
    """Live cells: the `bottoms` of the wells that points fell into, and `starts` on their way."""

    bottoms: np.ndarray
    starts: np.ndarray


def _scattered(chain: GridChain) -> np.ndarray:
    # These belong to the model, not to a run, so their seed is fixed.
    return generator(0, 0).integers(
        chain.shape, size=(_TRIAL_POINTS, len(chain.axes)), dtype=np.int32
    )


def _live_sample(chain: GridChain) -> np.ndarray:
    rows = _scattered(chain)
    return rows[~chain.absorbed(chain.points(rows))]


def check(chain: GridChain) -> None:
    """Refuse the faults that a sample of the cells shows."""
    if fault := chain.fault(_live_sample(chain)):
        raise InputError(fault)
    check_seams(chain)


def check_seams(chain: GridChain) -> None:
    rows = _live_sample(chain)
    points = chain.points(rows)
    for axis, field in zip(chain.axes, chain.fields, strict=True):
        if axis.periodic and chain.potential is not None:
            ends = [points | {axis.name: np.full(len(rows), x)} for x in (axis.low, axis.high)]
            low, high = (np.where(chain.absorbed(end), np.nan, field.evaluate(end)) for end in ends)
            torn = ~np.isclose(low, high, 1e-9, _WIDEST_SEAM * chain.noise) & ~np.isnan(low + high)
            if torn.any():
                raise InputError(
                    f"potential changes by {(high - low)[torn][0]:.3g} around the periodic "
                    f"axis {axis.name}. Make it periodic too, or give a [drift] instead."
                )


def _descend(chain: GridChain, rows: np.ndarray) -> np.ndarray:
    """Leave the absorbing region and go down the potential, or to where the drift is weak."""
    stream, rows, points = generator(0, 1), rows.copy(), chain.points(rows)
    margin, region = chain.absorbing and chain.absorbing.margin(), chain.axes_of(chain.absorbing)
    absorbed = chain.absorbed(points)
    longest = np.maximum(np.divide(chain.shape, 8), 1)  # So that they stay in their wells.
    strides = stream.uniform(-1, 1, rows.shape) * longest
    for _, k in np.ndindex(_SWEEPS, len(chain.axes)):
        axis, field = chain.axes[k], chain.fields[k]
        leaps = stream.uniform(-1, 1, len(rows)) * axis.cells * 30.0 ** -stream.random(len(rows))
        moves = np.where(absorbed, leaps, strides[:, k])
        cells = np.clip(rows[:, k] + np.copysign(np.ceil(np.abs(moves)), moves), 0, axis.cells - 1)
        trial = points | {axis.name: axis.at(cells + 0.5)}
        old, new = field.evaluate(points), field.evaluate(trial)
        better = (np.abs(new) < np.abs(old) if chain.potential is None else new < old) & ~absorbed
        if margin and k in region:
            inside = chain.absorbed(trial)
            outward = ~inside | ~(margin.evaluate(trial) < margin.evaluate(points))
            better = np.where(absorbed, outward, better & ~inside)
            absorbed = np.where(better, inside, absorbed)
        strides[:, k] = (strides[:, k] * np.where(better, 1.5, -0.6)).clip(-longest[k], longest[k])
        rows[better, k] = cells[better]
        points[axis.name] = axis.at(rows[:, k] + 0.5)
    return rows


def _against_exits(chain: GridChain, rows: np.ndarray) -> np.ndarray:
    """As (row, axis): whether a short move along that axis would be absorbed."""
    points, found = chain.points(rows), np.zeros(rows.shape, bool)
    for k, side in np.ndindex(len(chain.axes), 2):
        axis = chain.axes[k]
        cells = rows[:, k] + (2 * side - 1) * math.ceil(axis.cells / 100)
        is_out = (cells < 0) | (cells >= axis.cells)
        inside = chain.absorbed(points | {axis.name: axis.at(cells.clip(0, axis.cells - 1) + 0.5)})
        found[:, k] |= inside | (is_out & (axis.boundaries[side] == "absorbing"))
    return found


def _descents(chain: GridChain) -> tuple[np.ndarray, np.ndarray]:
    """Scattered points, and where they come to rest.

    With many exits, nearly every point slides into one, though a well may lie between them all. So
    half try again along the axes that ended against an exit, for as long as that frees some.
    """
    paths, stream = _scattered(chain), generator(0, 2)
    bottoms = _descend(chain, paths)
    stuck = _against_exits(chain, bottoms)
    for _ in range(_MOST_RETRIES):
        if 1 - stuck.any(axis=1).mean() >= _FEWEST_CLEAR:
            break
        moved = bottoms.copy()
        for k in np.flatnonzero(stuck.any(axis=0)):
            trial = moved.copy()
            trial[::2, k] = stream.integers(chain.shape[k], size=len(trial[::2]))
            is_taken = stuck[:, k] & ~chain.absorbed(chain.points(trial))
            moved[is_taken] = trial[is_taken]
        left = _against_exits(chain, ends := _descend(chain, moved))
        if left[::2].sum() > 0.9 * stuck[::2].sum():
            break
        paths, bottoms, stuck = np.where(moved == bottoms, paths, moved), ends, left
    return paths, bottoms


def survey(chain: GridChain) -> Survey:
    paths, bottoms = _descents(chain)
    live = ~chain.absorbed(chain.points(bottoms))
    require(live.any(), NO_LIVE_CELL)
    paths, bottoms = paths[live], bottoms[live]
    floor, starts = chain.energies(chain.points(bottoms)), bottoms.copy()
    for share in 0.1, 0.2, 0.4, 0.6, 0.8, 1.0:
        rows = bottoms + np.rint(share * (paths - bottoms)).astype(np.int32)
        points = chain.points(rows)
        gentle, energies = ~chain.absorbed(points), chain.energies(points)
        if energies is not None and floor is not None:
            gentle &= energies < floor + _HIGHEST + len(chain.axes)
        for k, side in np.ndindex(len(chain.axes), 2):
            step = np.where(rows[:, k] == side * (chain.shape[k] - 1), 0.0, 2.0 * side - 1)
            rates = chain.rates(k, points, rows[:, k] + 0.5, step)
            gentle &= (step == 0) | (rates < _STIFFEST * chain.flat_rate(k))
        starts[gentle] = rows[gentle]
    return Survey(bottoms, starts)


def starts_from(
    pool: np.ndarray, count: int, replica: int, stream: np.random.Generator
) -> np.ndarray:
    """As `Model.starts`: every other one is the replica's own."""
    states = pool[stream.integers(len(pool), size=count)]
    states[::2] = pool[replica % len(pool)]
    return states
