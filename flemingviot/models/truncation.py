"""The exact answer for a model with too many states, or endlessly many: a checked truncation.

Killing whatever crosses the cut gives a rate that is too high. Reflecting it, to the state from
which survival is likeliest, gives one that is too low. To first order they differ by

    Σ φ(x) cut(x) · max ψ / Σ φ ψ,

and the truncation grows where the terms of that sum are large, until the two rates agree.

Without killing both rates are near 0, and say nothing of how several wells share the weight. Then
the truncation grows until the law is the same to whichever well the cut reflects.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cluster.errors import InputError
from flemingviot.matrices import exact
from flemingviot.matrices.chain import KilledChain
from flemingviot.matrices.exact import Eigenpair
from flemingviot.models import listing
from flemingviot.models.scouting import FARTHEST, Scouts
from flemingviot.models.space import Listing, Space

TOLERANCE = 1e-8
_FIRST_SIZE = 500
_MOST_WELLS, _SAME_LAW = 8, 1e-6
# The cut is about as wide as the widest front of an elimination, whose cost is the cube of that.
_WIDEST_CHEAP_CUT, _WIDEST_CUT = 5_000, 40_000
_TINY = np.finfo(float).tiny


class _TooLarge(Exception):
    """No truncation within the limits will do."""


class _Checked(NamedTuple):
    """A truncation that reflects at its cut, with its answer and that of killing there."""

    listing: Listing
    reflected: Eigenpair
    killed: Eigenpair
    weight_at_cut: float

    def accounted_for(self) -> np.ndarray:
        """The states that hold the weight, and those from which paths hardly ever meet the cut."""
        qsd, psi = self.reflected.qsd, self.reflected.psi
        heart = (qsd * psi).argmax()
        with np.errstate(all="ignore"):
            ratio = (self.killed.psi / self.killed.psi[heart]) / (psi / psi[heart])
        heavy = qsd > 1e-4 * qsd.max()
        if not self.listing.chain.killing.any():  # A well that leaks is weighed wrongly.
            heavy &= np.abs(ratio - 1) < 1e-3
        return self.listing.rows[heavy | (np.abs(ratio - 1) < 1e-6)]


def solve(space: Space, home_row: np.ndarray, cheap_only: bool) -> tuple[Listing, Eigenpair] | None:
    """`Space.solve`, for the states that can be reached from this one."""
    whole = listing.reachable(space, home_row, space.most_cheap_states)
    if whole and (pair := exact.solve(whole.chain, cheap_only=True)):
        return whole, pair
    try:
        return _truncated(space, home_row, cheap_only)
    except _TooLarge as reason:
        if cheap_only:
            return None
        whole = whole or listing.reachable(space, home_row, space.most_exact_states)
        if whole and (pair := exact.solve(whole.chain)):
            return whole, pair
        if reason.args:
            raise InputError(f"--method exact cannot solve this model: {reason}") from None
        return None


def _most_states(space: Space, cheap_only: bool) -> int:
    return listing.room(space, space.most_cheap_states if cheap_only else space.most_exact_states)


def _truncated(space: Space, home: np.ndarray, cheap_only: bool) -> tuple[Listing, Eigenpair]:
    if _most_states(space, cheap_only) < 4 * _FIRST_SIZE:
        raise _TooLarge
    scouts = Scouts(space, home)

    def around(trail: np.ndarray) -> _Checked:
        if scouts.heading(trail) > 0 and np.ptp(trail.astype(float), axis=0).max() > FARTHEST:
            raise _TooLarge(
                "a path ran off, and was still growing after millions of jumps. If it grows for "
                "ever there is no quasi-stationary distribution: bound the growth, or absorb it. "
                "If not, use --method plain."
            )
        well = _grow(space, np.unique(trail, axis=0), cheap_only)
        scouts.learn(well.accounted_for())
        return well

    found = around(first_trail := scouts.settle())
    first_rate, hearts = found.reflected.decay_rate, [first_trail[-1]]
    for start in scouts.starts():
        trail = scouts.stray(start, found.reflected.decay_rate)
        if trail is not None:
            hearts.append(trail[-1])
            try:
                if len(hearts) > _MOST_WELLS:
                    raise _TooLarge
                both = np.concatenate([found.listing.rows, around(trail).listing.rows])
                if space.can_be_killed:
                    found = _grow(space, np.unique(both, axis=0), cheap_only, spread_first=False)
                else:
                    found = _weighed(space, np.unique(both, axis=0), hearts, cheap_only)
            except _TooLarge as reason:
                if space.can_be_killed or reason.args:
                    raise
                raise _unweighed(space, hearts, cheap_only) from None
            scouts.learn(np.concatenate([found.accounted_for(), trail]))
    return _with_note(found, first_rate)


def _grow(space: Space, rows: np.ndarray, cheap_only: bool, spread_first: bool = True) -> _Checked:
    """The first truncation that holds these rows and passes the check."""
    most = _most_states(space, cheap_only)
    sprouts, size = np.full(len(rows), spread_first), len(rows) + _FIRST_SIZE
    earlier_rate = np.inf
    while len(rows) < most:
        part = listing.patch(space, listing.spread(space, rows, sprouts, min(size, most)))
        rows, chain = part.rows, listing.listed(space, part).chain
        at_cut = part.cut > 0
        if at_cut.sum() > (_WIDEST_CHEAP_CUT if cheap_only else _WIDEST_CUT):
            break
        killed = _pair(replace(chain, killing=chain.killing + part.cut), cheap_only)
        rate, flux, overlap = killed.decay_rate, killed.qsd * part.cut, killed.qsd @ killed.psi
        # What the flux is to be small beside: the true killing, or else the jumps themselves.
        scale = killed.qsd @ (chain.killing if space.can_be_killed else chain.rates.sum(axis=1))
        allowed = TOLERANCE * scale * overlap / killed.psi.max()
        steady = abs(earlier_rate - rate) <= 10 * TOLERANCE * rate
        if flux.sum() <= allowed and (chain.killing.any() or not space.can_be_killed):
            chain = _reflecting(chain, part.cut, int(killed.psi.argmax()))
            reflected = _pair(chain, cheap_only) if at_cut.any() else killed
            weight = float(reflected.qsd[at_cut].sum())
            agree = rate - reflected.decay_rate <= TOLERANCE * rate + _TINY
            # If long survivors, whose law is φψ, fill every truncation, then both rates creep.
            survivors = reflected.qsd * reflected.psi
            confined = survivors[at_cut].sum() * len(rows) < 100 * TOLERANCE * survivors.sum()
            if weight < TOLERANCE and (not space.can_be_killed or (agree and (confined or steady))):
                return _Checked(Listing(chain, rows), reflected, killed, weight)
        if not at_cut.any():
            return _Checked(Listing(chain, rows), killed, killed, 0.0)
        # With most states on the cut there are so many dimensions that growth gains little.
        if cheap_only and at_cut.sum() > max(len(rows) / 2, 1500) and flux.sum() > 1e4 * allowed:
            break
        least = max(allowed / at_cut.sum() / 10, 1e-12 * flux.max())
        sprouts = at_cut & (flux >= least) if flux.max() > least else at_cut
        size, earlier_rate = 2 * len(rows), rate
    raise _TooLarge


def _weighed(
    space: Space, rows: np.ndarray, hearts: list[np.ndarray], cheap_only: bool
) -> _Checked:
    """The first truncation whose law is the same to whichever of the `hearts` its cut reflects."""
    most = _most_states(space, cheap_only)
    while True:
        part = listing.patch(space, rows)
        (chain, rows), at_cut = listing.listed(space, part), part.cut > 0
        havens = [int((rows == heart).all(axis=1).argmax()) for heart in hearts]
        pieces = csgraph.connected_components(chain.rates, directed=False)[1]
        if at_cut.sum() > (_WIDEST_CHEAP_CUT if cheap_only else _WIDEST_CUT):
            break
        if np.ptp(pieces[havens]) == 0 or not at_cut.any():
            chains = [_reflecting(chain, part.cut, haven) for haven in havens]
            first, *others = (_pair(each, cheap_only) for each in chains)
            if max(np.abs(first.qsd - other.qsd).sum() for other in others) < _SAME_LAW:
                killed = _pair(replace(chain, killing=part.cut), cheap_only)
                weight = float(first.qsd[at_cut].sum())
                return _Checked(Listing(chains[0], rows), first, killed, weight)
        if len(rows) >= most:
            break
        rows = listing.spread(space, rows, at_cut, min(2 * len(rows), most))
    raise _TooLarge


def _unweighed(space: Space, hearts: list[np.ndarray], cheap_only: bool) -> InputError:
    """Particles would stay in the well where they start, so `auto` does not turn to them."""
    return InputError(
        f"this model has wells near {' and '.join(map(space.state_name, hearts))}, and no "
        "truncation within the limits shows how they share the weight. Use `gibbs` if it is "
        f"reversible, {'--method exact for more states, ' * cheap_only}or --method stratified with "
        "a --progress that leads from one to the other."
    )


def _pair(chain: KilledChain, cheap_only: bool) -> Eigenpair:
    pair = exact.solve(chain, cheap_only)
    if pair is None:
        raise _TooLarge
    return pair


def _reflecting(chain: KilledChain, cut: np.ndarray, haven: int) -> KilledChain:
    """Merely forbidding the jumps across the cut could make traps of the states along it."""
    origins = np.setdiff1d(np.flatnonzero(cut), [haven]).astype(np.int32)
    back = sparse.csr_array(
        (cut[origins], (origins, np.full_like(origins, haven))), chain.rates.shape
    )
    return replace(chain, rates=chain.rates + back)


def _with_note(found: _Checked, first_rate: float) -> tuple[Listing, Eigenpair]:
    chain, pair = found.listing.chain, found.reflected
    if pair is found.killed:
        note = f"Only the {chain.size:,} states that the process ends up in were listed."
    else:
        note = f"The states were truncated to {chain.size:,}, with a weight of "
        note += f"{found.weight_at_cut:.1g} along the cut."
        if pair.decay_rate > _TINY:
            gap = abs(found.killed.decay_rate / pair.decay_rate - 1)
            note += f" Killing and reflecting there give rates that differ by {gap:.1g} of either."
    if first_rate > 1.01 * pair.decay_rate:
        note += (
            " The survivors settle in another well than that of the initial state, which by "
            f"itself decays at the rate {first_rate:.6g}."
        )
    else:
        note += " Paths from far outside found no well that it lacks."
    return found.listing._replace(chain=replace(chain, notes=(note,))), pair
