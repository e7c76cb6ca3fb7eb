"""From the user's input to a committor problem, with the states that had to be dropped."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from cluster.errors import InputError, require
from flemingviot.committors.options import Reading
from flemingviot.matrices.generators import read_rates
from flemingviot.readers import files
from flemingviot.readers.matrices import LabelledMatrix, read_counts, read_matrix
from flemingviot.readers.states import select_states
from flemingviot.readers.trajectories import read_trajectories
from flemingviot.wording import name_states, shortened
from mcmc.counting import count_transitions
from mcmc.problem import Problem
from mcmc.samplers.rows import off_diagonal
from mcmc.trajectories import Trajectories

_LARGE_LOSS = 0.1


@dataclass(frozen=True, eq=False)
class Data:
    """A `problem` on some of the user's `labels`."""

    problem: Problem
    labels: np.ndarray
    kind: str
    name: str
    notes: tuple[str, ...]
    trajectories: Trajectories | None
    lost: np.ndarray | None = None
    """Each kept state's weight of moves into dropped states, if any were dropped."""
    read: str = ""
    """What was read, for the summary."""

    @property
    def kept_labels(self) -> np.ndarray:
        return self.labels[self.problem.kept]

    def spread(self, values: np.ndarray, fill: Any = np.nan) -> np.ndarray:
        """`values`, whose last axis runs along the kept states, at full length."""
        full = np.full((*values.shape[:-1], len(self.labels)), fill, values.dtype)
        full[..., self.problem.kept] = values
        return full

    def noting(self, note: str) -> "Data":
        return replace(self, notes=(*self.notes, note))

    def without(self, dropped: np.ndarray, why: str) -> "Data":
        """Drop the kept states of a mask, and say so."""
        if not dropped.any():
            return self
        names = name_states(self.kept_labels[dropped])
        noted = self.noting(f"Dropped states, and the moves into them: {names}. {why}.")
        moves = off_diagonal(self.problem.weights)
        lost, exits = moves @ (1.0 * dropped), moves.sum(axis=1)
        losers = np.flatnonzero(~dropped & (lost > _LARGE_LOSS * exits))
        if len(losers):
            shares = zip(lost[losers] / exits[losers], self.kept_labels[losers], strict=True)
            worst = [
                f"{shortened(k, 24)} ({share:.0%})" for share, k in sorted(shares, reverse=True)
            ]
            noted = noted.noting(
                "These states lose a large share of their exits to dropped states, and their "
                f"estimates are for paths that avoid those: {name_states(worst)}. Add data "
                "from the dropped states, or put them in the source or the target."
            )
        lost = lost if self.lost is None else lost + self.lost
        return replace(noted, problem=self.problem.within(~dropped), lost=lost[~dropped])

    def reaching(self) -> "Data":
        return self.without(
            ~self.problem.reaching(), "They reach neither the source nor the target"
        )

    def connected(self, option: str) -> np.ndarray:
        """The mask of the strongly connected set that `option` needs."""
        connected = self.problem.connected()
        if connected is None:
            raise InputError(
                f"{self.name}: {option} needs a way from the source to the target and a way back, "
                "and the data do not show both. Leave it out, or add data."
            )
        return connected


def read_data(given: Any, kind: str, ends: tuple[Any, Any], lag: int, reading: Reading) -> Data:
    """Read `kind`, which is trajectories, counts or rates. `ends` are the source and the target."""
    require(
        kind == "trajectories" or (reading.counting, reading.column) == ("sliding", None),
        f"--counting and --column are for trajectories. Leave them out with --{kind}.",
    )
    require(
        kind == "rates" or reading.origins is None,
        "--origins is for --rates. In counts, rows are always origins: transpose them if need be.",
    )
    found: Trajectories | LabelledMatrix
    if kind == "trajectories":
        found = read_trajectories(given, reading.column, reading.columns)
    else:
        found = _read_one(given, kind, reading)
    labels = found.labels
    sets = select_states(ends[0], labels, "--source"), select_states(ends[1], labels, "--target")
    source, target = (each.positions for each in sets)
    both = np.intersect1d(source, target)
    require(
        not len(both),
        f"--source and --target overlap: both hold {name_states(labels[both])}. "
        "Put each state in one set only.",
    )
    if isinstance(found, Trajectories):
        trajectories, weights = found, count_transitions(found, lag, reading.counting)
    else:
        trajectories, weights = None, found.values
    problem = Problem(weights, source, target, np.arange(len(labels)))
    notes = found.notes + sets[0].notes + sets[1].notes
    read = found.read + sets[0].account + sets[1].account
    return Data(problem, labels, kind, found.name, notes, trajectories, read=read).reaching()


def _read_one(given: Any, kind: str, reading: Reading) -> LabelledMatrix:
    if isinstance(given, list | tuple) and given and all(map(files.is_path, given)):
        require(
            len(given) == 1,
            f"--{kind} takes one matrix, and {len(given)} files were given. Combine them first.",
        )
        given = given[0]
    if kind == "counts":
        return read_counts(given, reading.columns)
    matrix = read_matrix(given, reading.columns)
    read = read_rates(matrix, origins=reading.origins, ignore_diagonal=True)
    notes, diagonal, out = read.notes, matrix.values.diagonal(), read.rates.sum(axis=1)
    total = float(np.all(diagonal >= 0))
    uneven = (diagonal != 0) & (abs(diagonal + out - total) > 1e-4 * (abs(diagonal) + out))
    if uneven.any():
        notes += (
            f"The rows of states {name_states(matrix.labels[uneven])} do not sum to {total:g}. "
            "The diagonal was ignored: nothing is killed on the way.",
        )
    return replace(matrix, values=sparse.csr_array(read.rates), notes=notes)
