"""The posterior of a reversible chain whose stationary law π is known: p_ij = x_ij / π_i.

    density Π_{i≤j} x_ij^(a_ij − 1)   on   Σ_j x_ij = π_i

with a_ij = c_ij + c_ji, and a_ii = c_ii, or 1 where that is 0. X moves along one circuit at a time.
On that line it lies between two ends, at each of which an entry vanishes, and the logit of its
position is slice-sampled. Entries are kept as logarithms, since shapes far below 1 underflow.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cluster.compiling import inline, kernel
from cluster.errors import InputError, require
from cluster.streams import Stream, generator, kernel_stream
from mcmc.samplers.protocol import Draws
from mcmc.samplers.reversible_circuits import Variables, find_circuits, incidence
from mcmc.samplers.reversible_factor import Factoriser
from mcmc.samplers.reversible_graph import both_ways, find_edges
from mcmc.samplers.reversible_scales import soft_maximum
from mcmc.samplers.reversible_slices import slice_sampler
from mcmc.samplers.rows import balanced_draws
from mcmc.samplers.states import FlowState

NEWTON_STEPS = 1000
# The count that stands in for 0 in the point estimate, as a share of the row's count.
VANISHING = 1e-14
WIDEST_LAW = 1e100
VISITS, MOST_VISITS = 1.4, 100
FORESTS = 8
WARM_UP_DRAWS = 12
# Entries of circuits in one call of `warm_up`.
WORK_PER_CALL = 5e5


class _Moves(NamedTuple):
    schedule: np.ndarray
    """The circuits to visit between two draws."""
    starts: np.ndarray
    variables: np.ndarray
    sides: np.ndarray
    """0 where the variable rises along the circuit, and 1 where it falls."""
    log_speeds: np.ndarray


def _maximise(
    variables: Variables, factoriser: Factoriser, weights: np.ndarray, law: np.ndarray
) -> np.ndarray:
    """The X with row sums π that maximises Σ w log x, by primal-dual Newton steps on

    x_ij (λ_i + λ_j) = w_ij        x_ii λ_i = w_ii        Σ_j x_ij = π_i
    """
    ends, edges = incidence(variables), len(factoriser.first)
    totals = ends.T @ weights
    final = np.where(weights > 0, weights, VANISHING * totals[variables.first])
    prices = ends @ (totals / law)
    flows = np.where(weights > 0, weights, totals[variables.first] / 2) / prices
    for _ in range(NEWTON_STEPS):
        targets = np.where(weights > 0, weights, np.maximum(flows * prices / 10, final))
        wanted, stiffness = targets / prices, flows / prices
        factor = factoriser.factorise(ends.T @ stiffness, stiffness[:edges])
        price_step = ends @ factor.solve(ends.T @ wanted - law)
        flow_step = wanted - flows - stiffness * price_step
        # No flow or price may fall by more than nine tenths at once.
        fall = -min((price_step / prices).min(), (flow_step / flows).min())
        share = 0.9 / max(fall, 0.9)
        prices, flows = prices + share * price_step, flows + share * flow_step
        balanced = np.abs(ends.T @ flows / law - 1).max() < 1e-12
        if balanced and np.abs(flows * prices / final - 1).max() < 1e-12:
            return flows
    raise InputError(
        "--stationary: the law and the counts differ by too many orders of magnitude for an "
        "estimate in double precision. Check that the law belongs to these states."
    )


@inline
def _line_energy(line: tuple, logit: float) -> float:
    """−log density of the logit: a beta density from the two ends, times the other entries."""
    rising, falling, others, sides, slacks, exponents = line
    log_rest = -soft_maximum(0.0, logit)
    log_share = logit + log_rest
    total = rising * log_share + falling * log_rest
    for k in range(others):
        total += exponents[k] * soft_maximum(slacks[k], log_rest if sides[k] else log_share)
    return -total


_slice = slice_sampler(_line_energy)


@inline
def _move(
    moves: _Moves,
    circuit: int,
    shapes: np.ndarray,
    logs: np.ndarray,
    work: np.ndarray,
    stream: Stream,
) -> Stream:
    """Resample X along one circuit."""
    entries = range(moves.starts[circuit], moves.starts[circuit + 1])
    sides, slacks, exponents = work[0], work[1], work[2]
    # How far X can go back and forth, and the entries that vanish there.
    back = forth = math.inf
    rising = falling = 0
    for entry in entries:
        room = logs[moves.variables[entry]] - moves.log_speeds[entry]
        if moves.sides[entry] and room < forth:
            forth, falling = room, entry
        elif not moves.sides[entry] and room < back:
            back, rising = room, entry
    length, others = soft_maximum(back, forth), 0
    for entry in entries:
        if entry != rising and entry != falling:
            room = logs[moves.variables[entry]] - moves.log_speeds[entry]
            end = forth if moves.sides[entry] else back
            slacks[others] = room + math.log(-math.expm1(end - room)) - length
            sides[others] = moves.sides[entry]
            exponents[others] = shapes[moves.variables[entry]] - 1
            others += 1
    a, b = shapes[moves.variables[rising]], shapes[moves.variables[falling]]
    width = 3 * (1 / a + 1 / b + math.sqrt(1 / a + 1 / b))
    logit, stream = _slice((a, b, others, sides, slacks, exponents), back - forth, width, stream)

    log_share, log_rest, others = -soft_maximum(0.0, -logit), -soft_maximum(0.0, logit), 0
    for entry in entries:
        room = log_rest if moves.sides[entry] else log_share
        if entry != rising and entry != falling:
            room, others = soft_maximum(slacks[others], room), others + 1
        logs[moves.variables[entry]] = room + length + moves.log_speeds[entry]
    return stream


@kernel
def _advance(
    moves: _Moves, shapes: np.ndarray, logs: np.ndarray, count: int, stream: Stream
) -> np.ndarray:
    """The next `count` values of log X."""
    path, current, work = np.empty((count, len(logs))), logs.copy(), np.empty((3, len(logs)))
    for draw in range(count):
        for circuit in moves.schedule:
            stream = _move(moves, circuit, shapes, current, work, stream)
        for k in range(len(logs)):
            path[draw, k] = current[k]
    return path


def _visits(circuits: sparse.csr_array, variances: np.ndarray) -> np.ndarray:
    """A circuit takes as many visits to mix as its other entries stiffen its stiffest one."""
    stiffness, starts = circuits.data**2 / variances[circuits.indices], circuits.indptr[:-1]
    stretch = np.add.reduceat(stiffness, starts) / np.maximum.reduceat(stiffness, starts)
    return np.minimum(np.ceil(VISITS * stretch), MOST_VISITS).astype(np.int64)


def _plan_moves(variables: Variables, shapes: np.ndarray, centre: np.ndarray) -> _Moves:
    variances = centre**2 / shapes
    # An entry whose shape is below 1 is mostly near 0, where it blocks the other such entries of
    # its circuits. Those get other routes, through other forests. The plan is the same in any run.
    small, choices, shuffler = shapes < 1, [find_circuits(variables, variances)], generator(0)
    while len(choices) < FORESTS and (abs(choices[0]).sign() @ small).max() > 1:
        shaken = variances * np.exp(small * shuffler.normal(size=len(shapes)))
        circuits = find_circuits(variables, shaken)
        choices.append(circuits[abs(circuits).sign() @ small > 1])
    circuits = sparse.vstack(choices, format="csr")
    visits = np.ones(circuits.shape[0], np.int64)
    visits[: choices[0].shape[0]] = _visits(choices[0], variances)
    repeated = np.repeat(np.arange(len(visits)), visits)
    turn = np.arange(len(repeated)) - (np.cumsum(visits) - visits)[repeated]
    schedule = repeated[np.argsort((turn + 0.5) / visits[repeated], kind="stable")]
    starts, members = circuits.indptr.astype(np.int64), circuits.indices.astype(np.int64)
    return _Moves(schedule, starts, members, circuits.data < 0, np.log(np.abs(circuits.data)))


class FixedLawReversible:
    """Reversible matrices with the stationary `law`, given connected `counts` with their diagonal.

    `pattern` and `stays` hold the maximum-likelihood transition probabilities.
    """

    def __init__(self, counts: sparse.csr_array, law: np.ndarray) -> None:
        size, law = counts.shape[0], np.asarray(law, float)
        require(
            law.shape == (size,) and 0 < law.max() / WIDEST_LAW < law.min(),
            f"--stationary must give each of the {size:,} connected states a finite probability "
            f"above 0, and no less than {1 / WIDEST_LAW:g} of the largest.",
        )
        law = law / law.max()
        edges, states = find_edges(counts, "weak"), np.arange(size)
        variables = Variables(np.r_[edges.first, states], np.r_[edges.second, states], size)
        factoriser = Factoriser(edges.first, edges.second, size)
        weights = np.r_[edges.forward + edges.backward, counts.diagonal()]
        estimate = _maximise(variables, factoriser, weights, law)
        self._shapes = np.where(weights > 0, weights, 1.0)
        self._centre = _maximise(variables, factoriser, self._shapes, law)
        self._moves = _plan_moves(variables, self._shapes, self._centre)

        numbered = both_ways(edges, size)
        self._edge_of_entry = numbered.data
        chances = estimate[numbered.data] / law[numbered.tocoo().row]
        self.pattern = sparse.csr_array((chances, numbered.indices, numbered.indptr), counts.shape)
        self.stays = estimate[-size:] / law

    def start(self, stream: np.random.Generator) -> FlowState:
        wider = np.maximum(self._shapes / 3, np.minimum(self._shapes, 1))
        return FlowState(
            _advance(self._moves, wider, np.log(self._centre), 2, kernel_stream(stream))[-1], 0
        )

    def warm_up(self, state: FlowState, stream: np.random.Generator) -> tuple[FlowState, bool]:
        work = np.diff(self._moves.starts)[self._moves.schedule].sum()
        count = min(math.ceil(WORK_PER_CALL / work), WARM_UP_DRAWS)
        path = _advance(self._moves, self._shapes, state.logs, count, kernel_stream(stream))
        state = FlowState(path[-1].copy(), state.warmed + count)
        return state, state.warmed >= WARM_UP_DRAWS

    def draw(
        self, state: FlowState, count: int, stays: bool, stream: np.random.Generator
    ) -> tuple[FlowState, Draws]:
        path = _advance(self._moves, self._shapes, state.logs, count, kernel_stream(stream))
        log_stays = path[:, -len(self.stays) :].copy()
        draws = balanced_draws(
            self.pattern, path.take(self._edge_of_entry, axis=1), log_stays, stays
        )
        return state._replace(logs=path[-1].copy()), draws
