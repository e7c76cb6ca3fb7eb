"""Where the runs of a table end under one reading, and which readings the jumps bear out."""

from typing import NamedTuple

import numpy as np

from flemingviot.readers.columns import is_usual, joint_codes
from flemingviot.readers.roles import Roles
from flemingviot.readers.tables import Table


class Runs(NamedTuple):
    order: np.ndarray | slice
    """The rows, run after run."""
    ends: np.ndarray
    """Where, in that order, another run starts."""
    uneven: np.ndarray
    """The mask of the rows whose times show that these are jumps, and not frames."""


def runs_of(table: Table, roles: Roles) -> Runs:
    """A run ends where a `run` column changes, and where time starts again or skips."""
    order: np.ndarray | slice = slice(None)
    breaks, uneven = np.zeros(len(table) - 1, bool), np.zeros(len(table), bool)
    if roles.get("run"):
        codes = joint_codes(roles["run"])
        changes = np.count_nonzero(np.diff(codes))
        # Runs that take turns are gathered. With no clock, an id that comes back late is a new run.
        if changes > codes.max() and (roles.get("time") or 3 * changes > len(table)):
            order = np.argsort(codes, kind="stable")
        breaks = np.diff(codes[order]) != 0
    for time in roles.get("time", ()) if not breaks.all() else ():
        steps = np.diff((table.numbers(time) * 1.0 if time.holds_numbers else time.codes)[order])
        odd = ~breaks
        odd[odd] = ~is_usual(steps[odd])
        is_falling = np.all(odd | breaks)
        if is_falling or np.sum(odd & (steps >= 0)) > 1 + 0.2 * len(steps):
            uneven[np.arange(len(table))[order][1:]] = odd & ((steps >= 0) | is_falling)
            odd &= steps < 0
        breaks |= odd
    return Runs(order, np.flatnonzero(breaks) + 1, uneven)


def credible(table: Table, readings: list[Roles], plain: Roles) -> list[Roles]:
    """One reading for each set of transitions, less those that make up jumps."""
    state, found = plain["state"][0], list[tuple[Roles, np.ndarray]]()
    splits = sorted(((r, runs_of(table, r)) for r in readings), key=lambda x: x[1].uneven.any())
    for roles, (order, ends, uneven) in splits:
        if plain["time"] and uneven.any() and found:
            break
        path = state.codes[order]
        pairs = np.delete(path[:-1] * state.distinct + path[1:], ends - 1)
        jumps = np.array(np.unique(pairs, return_counts=True))
        if not any(np.array_equal(jumps, other) for _, other in found):
            found.append((roles, jumps))
    kept = [roles for roles, own in found if not any(_makes_up(own, other) for _, other in found)]
    return kept or [roles for roles, _ in found]


def _makes_up(own: np.ndarray, other: np.ndarray) -> bool:
    """Whether a reading has far more jumps that another never sees than chance would give it.

    By Good and Turing, the chance of an unseen kind of jump is the share of those seen once.
    """
    (kinds, counts), seen = own, np.zeros(own.shape[1])
    seen[np.isin(kinds, other[0])] = other[1][np.isin(other[0], kinds)]
    chance = (np.sum(other[1] == 1) + 1) / (other[1].sum() + 1)
    return bool(counts[seen == 0].sum() > 3 + 3 * chance * np.maximum(counts - seen, 0).sum())
