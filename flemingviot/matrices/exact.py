"""The exact answer: φ A = −λ φ and A ψ = −λ ψ, accurate entry by entry.

`eigenvalues` gives λ and ψ within each strongly connected class. In an irreducible chain φψ is
then the stationary law of the Doob transform by ψ. In a reducible one λ is the least of the
classes' rates, and φ and ψ are the limits of 1 (η − λ − A)⁻¹ and (η − λ − A)⁻¹ 1 as η → 0: where
the survivors of a uniform start settle, and where they came from. If one class alone has that rate,
they are its own φ and ψ, carried on to the other classes.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cluster.errors import InputError
from flemingviot.matrices.chain import KilledChain
from flemingviot.matrices.eigenvalues import Classes, Exhausted, doob_rates, principal_pairs
from mcmc.solving.fronts import Plan, analyse, origins
from mcmc.solving.ordering import LIMIT, Cost
from mcmc.solving.resolvent import Resolvent, stationary_law
from mcmc.solving.wide import Wide

# Classes whose decay rates agree this closely are taken to tie.
_TIE = 1e-12
# 2 to minus this power stands for η: it is negligible beside every product of rates.
_VANISHING = 2**32
_MOST_CHEAP_STATES = 4_000_000


@dataclass(frozen=True, eq=False)
class Eigenpair:
    """λ, and φ and ψ on the live states, each summing to 1."""

    decay_rate: float
    qsd: np.ndarray
    psi: np.ndarray
    notes: tuple[str, ...] = ()
    decay_rate_se: float = 0.0
    """What is not known of λ, beyond rounding, as where the chain is a truncation."""
    qsd_se: np.ndarray | None = None
    """Likewise for φ, on the live states."""
    psi_se: np.ndarray | None = None
    log_decay_rate: float | None = None
    """log λ, where λ is positive but below the range of floats."""


@dataclass
class _Allowance:
    """Work is counted in multiply-adds, not timed, so every machine decides alike."""

    elimination: Cost
    """The most that one elimination may cost."""
    remaining: float
    """For all the eliminations and solves."""

    def plan(self, rates: sparse.csr_array) -> Plan:
        plan = analyse(rates, self.elimination)
        if plan is None:
            raise Exhausted(
                "its states are so widely connected that one elimination would take over "
                f"{self.elimination}"
            )
        return plan

    def charge(self, plan: Plan, resolvent: Resolvent, solves: int) -> None:
        # Moving numbers about costs as much as so many multiply-adds in a dense front.
        factoring = plan.cost.operations + 100 * plan.cost.entries
        solving = 20 * plan.cost.entries * solves
        bookkeeping = (600 * plan.size + 10**6) * (solves + 2)
        self.remaining -= (factoring + solving) * (8 if resolvent.widened else 1) + bookkeeping
        if self.remaining < 0:
            raise Exhausted("its bounds on the decay rate did not meet within the limit of work")


def solve(
    chain: KilledChain, cheap_only: bool = False, start: int | None = None
) -> Eigenpair | None:
    """The chain's principal eigenpair; None if `cheap_only` and it would take over some 20 s.

    Where it matters, survivors `start` at this state, which reaches all the others; or anywhere.
    """
    if cheap_only and chain.size > _MOST_CHEAP_STATES:
        return None
    if cheap_only:
        allowance = _Allowance(Cost(operations=2e10, entries=5e7), remaining=2e11)
    else:
        allowance = _Allowance(LIMIT, remaining=5e12)
    try:
        return _solve(chain, allowance, start)
    except Exhausted as reason:
        if cheap_only:
            return None
        raise InputError(
            f"--method exact cannot solve this chain of {chain.size:,} states: {reason}. "
            "Use --method plain, which needs no elimination."
        ) from None


def _solve(chain: KilledChain, allowance: _Allowance, start: int | None) -> Eigenpair:
    floor = chain.killing.min()
    killing = chain.killing - floor
    plan = allowance.plan(chain.rates)
    _, member = csgraph.connected_components(chain.rates, connection="strong")
    base, excess, scale = _class_pairs(chain.rates, killing, member, plan, allowance)

    if member.max() == 0:
        decay, psi, notes = excess[:1], scale, []
        qsd = _law_of_class(chain.rates, plan, scale)
    else:
        decays = excess + base
        decay = decays.extremes(np.minimum, np.zeros(1, int))
        slowest = ((decays - decay) - decay * _TIE).mantissa <= 0
        gaps = Wide.of(1.0, -_VANISHING).where(slowest, decays - decay)
        if np.ptp(member[slowest]) == 0:
            qsd, psi = _around(slowest, chain.rates, member, scale, gaps, allowance)
        else:
            ones = np.ones(chain.size)
            starts = ones if start is None else ones * (np.arange(chain.size) == start)
            qsd, psi = _limits(chain.rates, member, plan, scale, gaps, starts, ones)
        home = int(np.where(slowest, qsd.log(), -np.inf).argmax())
        notes = _notes_on_start(chain, home) if start is None else []

    rate = float(floor + decay.floats()[0])
    pair = Eigenpair(rate, qsd.shares(), psi.shares(), tuple(notes))
    if decay.mantissa[0] > 0 and abs(rate) < np.finfo(float).tiny and floor == 0:
        log_rate = float(decay.log()[0])
        note = (
            f"The decay rate is 10^{log_rate / np.log(10):.6f}, which is below the range "
            f"of floats, so it is given as {rate:.3g}."
        )
        return replace(
            pair, notes=(*notes, note), decay_rate_se=math.ulp(0.0), log_decay_rate=log_rate
        )
    return pair


def _class_pairs(
    rates: sparse.csr_array,
    killing: np.ndarray,
    member: np.ndarray,
    plan: Plan,
    allowance: _Allowance,
) -> tuple[np.ndarray, Wide, Wide]:
    """By state: its class's least leak, how far the class's decay rate exceeds that, and its ψ."""
    size, rows = len(killing), origins(rates)
    leaves = member[rows] != member[rates.indices]
    leak = killing + np.bincount(rows[leaves], rates.data[leaves], size)
    least = np.full(member.max() + 1, np.inf)
    np.minimum.at(least, member, leak)
    leak -= least[member]
    excess, psi = Wide.of(np.zeros(size)), Wide.of(np.ones(size))

    # A class that leaks at the same rate everywhere, as a single state does, needs no more.
    states = np.flatnonzero(np.bincount(member, leak)[member] > 0)
    if len(states):
        states = states[np.argsort(member[states], kind="stable")]
        if len(least) > 1:
            within = (rates.data[~leaves], (rows[~leaves], rates.indices[~leaves]))
            rates = sparse.csr_array(within, rates.shape)[states][:, states]
            plan = allowance.plan(rates)
        starts = np.flatnonzero(np.diff(member[states], prepend=-1))
        classes = Classes(rates, starts, plan, lambda *work: allowance.charge(plan, *work))
        excess[states], psi[states] = principal_pairs(classes, leak[states])
    return least[member], excess, psi


def _law_of_class(rates: sparse.csr_array, plan: Plan, psi: Wide) -> Wide:
    anchor = np.arange(plan.size)[None] == plan.fronts.states[-1]
    return stationary_law(plan, doob_rates(rates, psi), anchor)[0] / psi


def _around(
    slowest: np.ndarray,
    rates: sparse.csr_array,
    member: np.ndarray,
    psi: Wide,
    gaps: Wide,
    allowance: _Allowance,
) -> tuple[Wide, Wide]:
    """φ and ψ where one class is the `slowest`: its own, and what they carry to the other states.

    That class is often nearly the whole chain, and is spared the slow arithmetic of `_limits`.
    """
    own, rest = np.flatnonzero(slowest), np.flatnonzero(~slowest)
    within, beyond = rates[own][:, own], rates[rest][:, rest]
    qsd, psi = psi * 0.0, psi * 1.0
    qsd[own] = _law_of_class(within, allowance.plan(within), psi[own])
    fed = qsd[own].carried(rates[own][:, rest]), psi[own].carried(rates[rest][:, own].T)
    plan = allowance.plan(beyond)
    qsd[rest], psi[rest] = _limits(beyond, member[rest], plan, psi[rest], gaps[rest], *fed)
    return qsd, psi


def _limits(
    rates: sparse.csr_array,
    member: np.ndarray,
    plan: Plan,
    psi: Wide,
    gaps: Wide,
    starts: Wide | np.ndarray,
    ends: Wide | np.ndarray,
) -> tuple[Wide, Wide]:
    """`starts` G and G `ends`, for G = (η − λ − A)⁻¹, from each class's ψ and its λ less λ − η.

    After a Doob transform by ψ a class leaks at its gap, less its rates into other classes. Scaling
    each class far below those that lead to it makes these rates vanish, and the subtraction too.
    """
    # SciPy finishes, and so numbers, a class only after all those that it leads to.
    assert (member[origins(rates)] >= member[rates.indices]).all()
    scale = psi * Wide.of(1.0, 2 * _VANISHING * member.astype(np.int64))
    resolvent = Resolvent(plan, doob_rates(rates, scale), gaps[None])
    inverse = Wide.of(1.0) / scale
    return (
        resolvent.solve((scale * starts)[None], left=True)[0] * inverse,
        resolvent.solve((inverse * ends)[None])[0] * scale,
    )


def _notes_on_start(chain: KilledChain, home: int) -> list[str]:
    """Survivors settle alike from every start exactly if all can reach the `home` of φ."""
    reaches = np.zeros(chain.size, bool)
    reaches[csgraph.breadth_first_order(chain.rates.T, home, return_predecessors=False)] = True
    if reaches.all():
        return []
    return [
        "The chain is reducible, and where its survivors settle depends on the start: state "
        f"{chain.label(int(reaches.argmin()))} cannot reach state {chain.label(home)}. "
        "This is the distribution that they settle in from a uniform start."
    ]
