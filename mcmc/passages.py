"""The data's own record of which set came next, as a test of a committor q.

Follow every lag-th frame. A passage is a run of frames outside both sets. Its outcome Y is q where
it ends: 0 or 1 in a set, and the committor of its last state if the data stop first. If the frames
are a Markov chain, q(X_t) is a martingale. So for any group of states, summing over passages k,

    M = Σ_k R_k        R_k = Σ (Y_k − q(X_t)) over the passage's visits to the group

is a martingale too, whose terms are passages and not frames. Its observed variation is
[M] = Σ R_k². Its expected one is <M> = Σ_t N_t² v(X_t), where N_t counts the visits so far and v
is the variance of one step of q. For V = ([M] + 2 <M>) / 3, exp(θM − θ²V / 2) has a mean of at most
1 however skewed the terms (Delyon's inequality). So M / √V has tails no heavier than about a normal
law's, even for one passage. That q was fitted to the same data only shrinks M.

Sliding windows hold `lag` such chains, one for each offset. Their sums are averaged, which makes
the tails no heavier however alike the chains are.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from cluster.compiling import inline, tight_kernel
from mcmc.counting import stretches
from mcmc.problem import Problem
from mcmc.trajectories import Trajectories

# States are also pooled in these bands of q, since among many states each has few visits.
BANDS = np.array([0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1])
_INNER, _SOURCE, _TARGET, _DROPPED = 0, 1, 2, 3
_BLOCKS = 32
# A rare outcome that never came adds little to V, so V gains this many passages that had it.
_UNSEEN = 4
# The solver's own error is below this.
_ACCURACY = 1e-7


class Passages(NamedTuple):
    """Sums by group: each kept state, each band, then the first frames out of source and target."""

    visits: np.ndarray
    passages: np.ndarray
    predicted: np.ndarray
    """Σ q(X_t)."""
    recorded: np.ndarray
    """Σ Y."""
    observed_variation: np.ndarray
    expected_variation: np.ndarray

    def scores(self) -> np.ndarray:
        """|M| / √V, which is 0 for a group with no visits."""
        variance = (self.observed_variation + 2 * np.maximum(self.expected_variation, 0)) / 3
        typical = np.divide(
            self.visits, self.passages, np.ones(len(variance)), where=self.passages > 0
        )
        return abs(self.recorded - self.predicted) / np.sqrt(variance + _UNSEEN * typical**2)


class Steps(NamedTuple):
    """Sums of the steps of q and of their squares, weighted as counts are: (blocks, states)."""

    sums: np.ndarray
    squares: np.ndarray

    def scatter(self, leverage: np.ndarray) -> tuple[float, float]:
        """The variance of Σ q between blocks over the posterior's, and its degrees of freedom."""
        moved, expected = self.sums @ leverage, self.squares @ leverage**2
        total = expected.sum()
        if not total > _ACCURACY**2:
            return 0.0, 1.0
        shares = expected / total
        return np.sum((moved - shares * moved.sum()) ** 2) / total, 1 / np.sum(shares**2)


@inline
def _visit(
    group: int, q: float, clock: float, held: np.ndarray, met: np.ndarray, count: int
) -> int:
    """`held` has a passage's n, Σ q and Σ (2n − 1) clock, for the `count` groups that it `met`."""
    if held[group, 0] == 0:
        met[count] = group
        count += 1
    held[group, 2] += (2 * held[group, 0] + 1) * clock
    held[group, 0] += 1
    held[group, 1] += q
    return count


@inline
def _follow(
    frames: np.ndarray, times: tuple[int, int, int], chain: tuple, scratch: tuple, results: tuple
) -> None:
    """Tally the passages among the frames at `times`, which is a range with no gap in it."""
    (role, place, band, q, step_variance), (held, met), (totals, steps) = chain, scratch, results
    (first, end, lag), per_block = times, len(frames) // len(steps) + 1
    count, clock, outcome, block = 0, 0.0, 0.0, first // per_block
    for t in range(first, end - lag, lag):
        here, there = frames[t], frames[t + lag]
        if role[here] == _INNER and role[there] != _DROPPED:
            if count == 0 and t > first and _SOURCE <= role[frames[t - lag]] <= _TARGET:
                way_out = len(held) - 3 + role[frames[t - lag]]
                count = _visit(way_out, q[here], clock, held, met, count)
            count = _visit(place[here], q[here], clock, held, met, count)
            count = _visit(band[here], q[here], clock, held, met, count)
            clock += step_variance[here]
            outcome = q[there]
            while t >= (block + 1) * per_block:
                block += 1
            steps[block, place[here], 0] += outcome - q[here]
            steps[block, place[here], 1] += (outcome - q[here]) ** 2
            if role[there] == _INNER and t + 2 * lag < end:
                continue
        for k in range(count):
            group = met[k]
            visits, predicted = held[group, 0], held[group, 1]
            totals[group, 0] += visits
            totals[group, 1] += 1
            totals[group, 2] += predicted
            totals[group, 3] += visits * outcome
            totals[group, 4] += (visits * outcome - predicted) ** 2
            totals[group, 5] += visits**2 * clock - held[group, 2]
            held[group, 0] = held[group, 1] = held[group, 2] = 0.0
        count, clock = 0, 0.0


@tight_kernel
def _follow_all(
    frames: np.ndarray,
    spans: np.ndarray,
    lag: int,
    offsets: int,
    chain: tuple,
    scratch: tuple,
    results: tuple,
) -> None:
    for span in range(len(spans)):
        first, end = spans[span, 0], spans[span, 1]
        for start in range(first, min(first + offsets, end - lag)):
            _follow(frames, (start, end, lag), chain, scratch, results)


def follow_passages(
    trajectories: Trajectories, lag: int, counting: str, problem: Problem, q: np.ndarray
) -> tuple[Passages, Steps]:
    """Set `q`, which runs along the kept states of `problem`, against the frames."""
    size, counts = len(q), sparse.coo_array(problem.weights)
    squares = np.bincount(counts.row, counts.data * (q[counts.col] - q[counts.row]) ** 2, size)
    role = np.full(size, _INNER, np.int8)
    role[problem.source], role[problem.target] = _SOURCE, _TARGET

    def by_label(values: np.ndarray, fill: int = 0) -> np.ndarray:
        full = np.full(len(trajectories.labels), fill, values.dtype)
        full[problem.kept] = values
        return full

    chain = (
        by_label(role, _DROPPED),
        by_label(np.arange(size)),
        by_label(size + np.digitize(q, BANDS[1:-1])),
        by_label(q),
        by_label(squares / np.maximum(counts.sum(axis=1), np.finfo(float).tiny)),
    )
    groups = size + len(BANDS) + 1
    totals, steps = np.zeros((groups, len(Passages._fields))), np.zeros((_BLOCKS, size, 2))
    scratch = np.zeros((groups, 3)), np.zeros(groups, np.int64)
    firsts, lengths = stretches(trajectories)
    spans = np.column_stack([firsts, firsts + lengths])
    offsets = 1 if counting == "strided" else int(lag)
    _follow_all(trajectories.frames, spans, int(lag), offsets, chain, scratch, (totals, steps))
    worth = counts.sum(axis=1) / np.maximum(totals[:size, 0], 1)
    return Passages(*totals.T / offsets), Steps(steps[..., 0] * worth, steps[..., 1] * worth)
