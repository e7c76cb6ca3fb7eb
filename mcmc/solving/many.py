"""The committors of many draws of a small chain, in one compiled loop that stays in the cache.

It works in floats alone, and applies the test of `resolvent` to say where they sufficed.
"""

from typing import Any

import numpy as np

from cluster.compiling import tight_kernel
from mcmc.solving.arithmetic import LANES, add, numbers
from mcmc.solving.background import interruptible
from mcmc.solving.elimination import allocate, factor, substitute
from mcmc.solving.fronts import Fronts, Plan
from mcmc.solving.lanes import aligned, interleave
from mcmc.solving.resolvent import FLOOR, UNDERFLOW

_LONGEST = FLOOR / UNDERFLOW


def eliminate_many(
    plan: Plan, exits: np.ndarray, moves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """q on the plan's states, and whether underflow moved a draw's by less than 1e-12 of FLOOR.

    `exits` has a row (entry, whether it leads to the target, state) for each way into either set.
    """
    room = allocate(plan, 1, (LANES,), moves.dtype)
    rates, vectors = aligned((1, moves.shape[1], LANES)), aligned((3, plan.size, LANES))
    q, proven = np.empty((len(moves), plan.size)), np.empty(len(moves), bool)
    arguments = plan.fronts, exits, moves, (*room, rates, vectors), q, proven
    interruptible(_eliminate, *arguments, long=plan.cost.operations * len(moves) > 1e9)
    return q, proven


@tight_kernel
def _eliminate(fronts: Fronts, exits: Any, moves: Any, room: Any, q: Any, proven: Any) -> None:
    factors, scratch, rates, vectors = room
    lower, diagonal, upper = factors
    size = q.shape[1]
    for first in range(0, len(moves), LANES):
        interleave(moves, first, rates)
        # The vectors are the weight into the source, that into the target, and all ones.
        for state in range(size):
            for lane in range(LANES):
                vectors[0, state, lane] = vectors[1, state, lane] = 0.0
                vectors[2, state, lane] = 1.0
        for row in range(len(exits)):
            into, state = numbers(vectors, exits[row, 1]), exits[row, 2]
            into[state] = add(into[state], numbers(rates, 0)[exits[row, 0]])
        for state in range(size):
            numbers(diagonal, 0)[state] = add(
                numbers(vectors, 0)[state], numbers(vectors, 1)[state]
            )

        factor(fronts, rates, np.bool_(False), factors, scratch)
        for vector in range(3):
            substitute(fronts, lower, diagonal, upper, vectors[vector : vector + 1])

        for lane in range(min(LANES, len(moves) - first)):
            times, pivots = 0.0, 1.0
            for state in range(size):
                away, toward = vectors[0, state, lane], vectors[1, state, lane]
                q[first + lane, state] = toward / (away + toward)
                times += vectors[2, state, lane]
                pivots += diagonal[0, state, lane]
            proven[first + lane] = times * pivots < _LONGEST
