"""The ways to cut a table of states into runs, and which of them its jumps bear out."""

from typing import NamedTuple

import numpy as np

from flemingviot.readers.columns import FEW_ROWS, Column, is_usual, joint_codes
from flemingviot.readers.roles import Roles
from flemingviot.readers.tables import Table


class Runs(NamedTuple):
    order: np.ndarray | slice
    """The rows, run after run."""
    ends: np.ndarray
    """Where, in that order, another run starts."""
    uneven: np.ndarray
    """The mask of the rows whose times are out of order, or are those of jumps."""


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
        steps = np.diff((table.numbers(time) / 1 if time.holds_numbers else time.times)[order])
        odd, falls = ~breaks, ~breaks & (steps < 0)
        odd[odd] = ~is_usual(steps[odd])
        is_even = np.sum(odd & ~falls) <= 1 + 0.2 * len(steps) and not np.all(odd | breaks)
        if not is_even:  # Such times give the order alone, unless they claim to count frames.
            counts_frames = time.holds_numbers and time.is_named_time
            is_unsorted = falls.sum() > (0.2 if roles.get("run") else 0.45) * np.sum(~breaks)
            uneven[np.arange(len(table))[order][1:]] = odd & counts_frames | falls & is_unsorted
            odd = falls & (not is_unsorted)
        breaks |= odd
    return Runs(order, np.flatnonzero(breaks) + 1, uneven)


def splittings(table: Table, state: Column, runs: list[Column], times: list[Column]) -> list[Roles]:
    """The ways to cut the states into runs, also by columns whose names say nothing."""
    free = [c for c in table.columns[:50] if c not in (state, *runs, *times) and not c.numbers_rows]
    dates = [column for column in free if column.holds_dates or column.is_called("date")][:1]
    plain = {"run": runs, "time": times or dates * bool(runs), "state": [state]}
    free = [c for c in free if len(table) > 3 and c not in plain["time"] and not _follows(c, state)]
    if not free:
        return [plain]
    clocks = [c for c in free if c.ticks and (c.is_numeric or not c.never_falls)]
    tags = [column for column in free if 1 < column.distinct < len(table)]

    # Runs may follow one another, each under its own tags or with its own clock.
    steady = [c for c in tags if c not in clocks and _is_steady(c, runs, plain["time"])]
    dated = [column for column in dates if steady and column not in steady]
    cut = plain | {"run": runs + steady, "time": plain["time"] or dated or clocks[:1]}
    # A tag that comes back may just go with the state, and then proves no jump to be made up.
    judges = [plain, cut] if not steady or _is_new(cut["run"]) else [plain]

    # Or they may take turns. They must, if the named time stands still or jumps about.
    stands_still = any(np.mean(time.steps == 0) > 0.3 for time in times)
    must_turn = stands_still or runs_of(table, plain).uneven.any()
    clock = times or dates or [column for column in steady if column.never_falls][:1]
    readings = [cut, plain]
    for tag in (c for c in tags if c.holds_labels and c not in steady):
        is_id = "id" in tag.words or tag.distinct > max(10, 2 * state.distinct)
        if must_turn or (not (runs or times) and (is_id or tag in clocks)):
            readings.append(plain | {"run": [*runs, tag], "time": clock})
    return _credible(table, readings, judges, bool(times))


def _is_steady(tag: Column, runs: list[Column], times: list[Column]) -> bool:
    """Whether it is constant in stretches. Beside named runs or times, its values must be new."""
    is_new = _is_new([tag] if times else [*runs, tag])
    stretch = len(tag.cells) / tag.stretches
    if is_new:
        return stretch >= (1.2 if tag.holds_labels else 3)
    return stretch >= 3 and not (runs or times)


def _is_new(columns: list[Column]) -> bool:
    """Whether their values hardly ever come back, once they have changed."""
    codes = joint_codes(columns)
    return bool(0.8 * (np.count_nonzero(np.diff(codes)) + 1) <= codes.max() + 1)


def _follows(column: Column, state: Column) -> bool:
    """Whether it is a coarser, a finer or another trajectory, or counts visits or their frames."""
    if any(np.array_equal(cut, state.steps != 0) for cut in (column.steps != 0, column.steps <= 0)):
        return state.stretches > 5 * FEW_ROWS  # A few short runs may each stay in one state.
    if column.ticks or column.distinct == len(column.cells) or _is_new([column]):
        return False
    is_regular = len(np.unique(np.diff(np.flatnonzero(column.steps)))) == 1
    is_nested = joint_codes([state, column]).max() < max(state.distinct, column.distinct)
    return bool(is_nested or (column.overlap(state) > 0.8 and not is_regular))


def _credible(table: Table, readings: list[Roles], judges: list[Roles], timed: bool) -> list[Roles]:
    """One reading for each set of transitions, less those whose jumps the `judges` never see."""
    state, found = readings[0]["state"][0], list[tuple[Roles, np.ndarray]]()
    splits = sorted(((r, runs_of(table, r)) for r in readings), key=lambda x: x[1].uneven.any())
    for roles, (order, ends, uneven) in splits:
        if timed and uneven.any() and found:
            break
        path = state.codes[order]
        pairs = np.delete(path[:-1] * state.distinct + path[1:], ends - 1)
        jumps = np.array(np.unique(pairs, return_counts=True))
        if not any(np.array_equal(jumps, other) for _, other in found):
            found.append((roles, jumps))
    seen = [jumps for roles, jumps in found if roles in judges]
    kept = [roles for roles, own in found if not any(_makes_up(own, other) for other in seen)]
    return kept or [roles for roles, _ in found]


def _makes_up(own: np.ndarray, other: np.ndarray) -> bool:
    """Whether a reading has far more jumps that another never sees than chance would give it.

    By Good and Turing, the chance of an unseen kind of jump is the share of those seen once.
    """
    (kinds, counts), seen = own, np.zeros(own.shape[1])
    seen[np.isin(kinds, other[0])] = other[1][np.isin(other[0], kinds)]
    chance = (np.sum(other[1] == 1) + 1) / (other[1].sum() + 1)
    return bool(counts[seen == 0].sum() > 3 + 3 * chance * np.maximum(counts - seen, 0).sum())
