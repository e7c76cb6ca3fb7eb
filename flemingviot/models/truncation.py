"""The exact answer for a model with too many states, or endlessly many: a checked truncation.

Killing whatever crosses the cut gives a rate that is too high. Reflecting it, to the state from
which survival is likeliest, gives one that is too low. To first order they differ by

    Σ φ(x) cut(x) · max ψ / Σ φ ψ,

and the truncation grows where the terms of that sum are large, until the two rates agree.

Without killing, or where the wells' own rates tie, that says nothing of how several wells share the
weight. Then the truncation grows until the law is the same to whichever well the cut reflects.

Last, it grows until each entry of the law is known too. What is left is reported as errors.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cluster.errors import InputError
from flemingviot.matrices import exact
from flemingviot.matrices.chain import KilledChain
from flemingviot.matrices.exact import Eigenpair
from flemingviot.models import enumeration, truncation_errors
from flemingviot.models.jumps import JumpModel
from flemingviot.models.model import Enumeration
from flemingviot.models.well_search import FARTHEST, TrialPaths

TOLERANCE = 1e-8
# The largest errors that are wanted in an entry, beside the largest entry; and in a mean.
# Digits cost next to nothing while the cut is narrow, and then ever more.
_NARROW_CUT, _FINE_ERRORS, _COARSE_ERRORS = 200, (1e-10, 1e-6), (1e-4, 1e-3)
_FIRST_SIZE = 500
_MOST_WELLS, _SAME_LAW, _TIE = 8, 1e-6, 1e-6
# The cut is about as wide as the widest front of an elimination, whose cost is the cube of that.
_DEAR_CUT, _WIDEST_CHEAP_CUT, _WIDEST_CUT = 1_500, 5_000, 40_000
_TINY = np.finfo(float).tiny


class _TooLarge(Exception):
    """No truncation within the limits will do."""


class _Checked(NamedTuple):
    """A truncation that reflects at its cut, with its answer and that of killing there."""

    enumeration: Enumeration
    reflected: Eigenpair
    killed: Eigenpair
    cut: np.ndarray

    def accounted_for(self) -> np.ndarray:
        """The states that hold the weight, and those from which paths hardly ever meet the cut."""
        qsd, psi = self.reflected.qsd, self.reflected.psi
        heart = (qsd * psi).argmax()
        with np.errstate(all="ignore"):
            ratio = (self.killed.psi / self.killed.psi[heart]) / (psi / psi[heart])
        heavy = qsd > 1e-4 * qsd.max()
        if not self.enumeration.chain.killing.any():  # A well that leaks is weighed wrongly.
            heavy &= np.abs(ratio - 1) < 1e-3
        return self.enumeration.rows[heavy | (np.abs(ratio - 1) < 1e-6)]


def solve(
    model: JumpModel, home_row: np.ndarray, cheap_only: bool, sightings: list[np.ndarray]
) -> tuple[Enumeration, Eigenpair] | None:
    """`JumpModel.solve`, for the states that can be reached from this one.

    A state of each other well that is found joins the `sightings`, for particles to start from.
    """
    whole = enumeration.reachable(model, home_row, model.most_cheap_states)
    if whole and (pair := exact.solve(whole.chain, True, _place(whole.rows, home_row))):
        return whole, pair
    try:
        return _truncated(model, home_row, cheap_only, sightings)
    except _TooLarge as reason:
        if cheap_only:
            return None
        whole = whole or enumeration.reachable(model, home_row, model.most_exact_states)
        if whole and (pair := exact.solve(whole.chain, False, _place(whole.rows, home_row))):
            return whole, pair
        if reason.args:
            raise InputError(f"--method exact cannot solve this model: {reason}") from None
        if sightings:
            raise _unweighed(model, sightings) from None
        return None


def _place(rows: np.ndarray, row: np.ndarray) -> int:
    return int((rows == row).all(axis=1).argmax())


def _most_states(model: JumpModel, cheap_only: bool) -> int:
    most = model.most_cheap_states if cheap_only else model.most_exact_states
    return enumeration.room(model, most)


def _truncated(
    model: JumpModel, home: np.ndarray, cheap_only: bool, sightings: list[np.ndarray]
) -> tuple[Enumeration, Eigenpair]:
    if _most_states(model, cheap_only) < _FIRST_SIZE * (4 if cheap_only else 40):
        raise _TooLarge
    paths = TrialPaths(model, home)

    def around(trail: np.ndarray) -> _Checked:
        if paths.heading(trail) > 0 and np.ptp(trail.astype(float), axis=0).max() > FARTHEST:
            raise _TooLarge(
                "a path ran off, and was still growing after millions of jumps. If it grows for "
                "ever there is no quasi-stationary distribution: bound the growth, or absorb it. "
                "If not, use --method plain."
            )
        well = _grow(model, np.unique(trail, axis=0), cheap_only)
        paths.learn(well.accounted_for())
        return well

    found = around(first_trail := paths.settle())
    first_rate, hearts = found.reflected.decay_rate, [first_trail[-1]]
    starts = np.array(list(paths.starts()))
    for start in starts:
        trail = paths.stray(start, found.reflected.decay_rate)
        if trail is None:
            continue
        sightings.append(trail[-1])
        if len(hearts) >= _MOST_WELLS:
            raise _TooLarge
        rivals = [found, around(trail)]
        hearts.append(trail[-1])
        if model.can_be_killed and all(one.killed.decay_rate < _TINY for one in rivals):
            rivals = [_with_log_rate(model, one, starts, cheap_only) for one in rivals]
        both = np.unique(np.concatenate([one.enumeration.rows for one in rivals]), axis=0)
        logs = [_log_rate(one.killed) for one in rivals]
        if model.can_be_killed and abs(logs[0] - logs[1]) > _TIE:
            found = _grow(model, both, cheap_only, np.zeros(len(both), bool))
        else:
            found = _weighed(model, both, hearts, cheap_only)
        paths.learn(np.concatenate([found.accounted_for(), trail]))
    return _with_note(*_refined(model, found, starts, cheap_only), first_rate)


def _refined(
    model: JumpModel, found: _Checked, far: np.ndarray, cheap_only: bool
) -> tuple[_Checked, Eigenpair]:
    """Grown until its answer is precise, or as far as the limits allow; and that answer."""
    if not found.cut.any():
        return found, found.killed
    pair = _with_errors(model, found, cheap_only)
    while True:
        rows, flux = found.enumeration.rows, pair.qsd * found.cut
        lacks_rate = found.killed.log_decay_rate is not None and pair.log_decay_rate is None
        if not (lacks_rate and model.can_be_killed) and (
            flux.max() < _TINY or _is_precise(model, found, pair, far)
        ):
            return found, pair
        try:
            sprouts = (found.cut > 0) & (flux >= (0.0 if lacks_rate else 1e-12 * flux.max()))
            larger = _grow(model, rows, cheap_only, sprouts, found.killed.decay_rate)
            if not larger.cut.any():
                return larger, larger.killed
            found, pair = larger, _with_errors(model, larger, cheap_only)
        except _TooLarge:
            return found, pair


def _log_rate(pair: Eigenpair) -> float:
    return pair.log_decay_rate or math.log(max(pair.decay_rate, _TINY))


def _with_log_rate(model: JumpModel, well: _Checked, far: np.ndarray, cheap_only: bool) -> _Checked:
    """Wells whose rates are below the range of floats are compared by their logarithms."""
    well, pair = _refined(model, well, far, cheap_only)
    if pair.log_decay_rate is None and well.cut.any():
        raise _TooLarge
    return well


def _with_errors(model: JumpModel, found: _Checked, cheap_only: bool) -> Eigenpair:
    """The law is that of killing at the cut, since reflecting piles weight on one state."""
    qsd, solved = found.killed.qsd, partial(_pair, cheap_only=cheap_only)
    pair = truncation_errors.bracketed(found.reflected, found.killed, model.can_be_killed)
    errors = truncation_errors.law_errors(found.enumeration.chain, found.cut, qsd, solved)
    return replace(pair, qsd=qsd, qsd_se=errors)


def _is_precise(model: JumpModel, found: _Checked, pair: Eigenpair, far: np.ndarray) -> bool:
    """Also in the tails, if an observable lives there, or only in states as `far` as these."""
    assert pair.qsd_se is not None
    is_narrow, beyond = np.count_nonzero(found.cut) <= _NARROW_CUT, model.observables(far)
    in_entry, in_mean = _FINE_ERRORS if is_narrow else _COARSE_ERRORS
    for name, values in model.observables(found.enumeration.rows).items():
        sizes = np.abs(np.nan_to_num(values, posinf=0.0, neginf=0.0))
        if pair.qsd_se @ sizes > in_mean * (pair.qsd @ sizes):
            return False
        if not values.any() and beyond[name].any():
            return False
    return bool(pair.qsd_se.max() <= in_entry * pair.qsd.max())


def _grow(
    model: JumpModel,
    rows: np.ndarray,
    cheap_only: bool,
    sprouts: np.ndarray | None = None,
    earlier_rate: float = np.inf,
) -> _Checked:
    """The first truncation that passes the check, as these rows double from their `sprouts`."""
    most, size = _most_states(model, cheap_only), 2 * len(rows)
    if sprouts is None:
        sprouts, size = np.ones(len(rows), bool), len(rows) + _FIRST_SIZE
    cuts: list[tuple[int, float]] = []
    while len(rows) < most:
        rows = enumeration.spread(model, rows, sprouts, min(size, most))
        if sprouts.any() and len(rows) < min(size, most):  # They only filled a gap.
            rows = enumeration.spread(model, rows, np.ones(len(rows), bool), min(size, most))
        part = enumeration.patch(model, rows)
        rows, chain = part.rows, enumeration.chain_of(model, part).chain
        at_cut = part.cut > 0
        if at_cut.sum() > (_WIDEST_CHEAP_CUT if cheap_only else _WIDEST_CUT):
            break
        killed = _pair(replace(chain, killing=chain.killing + part.cut), cheap_only)
        rate, flux, overlap = killed.decay_rate, killed.qsd * part.cut, killed.qsd @ killed.psi
        # What the flux is to be small beside: the true killing, or else the jumps themselves.
        scale = killed.qsd @ (chain.killing if model.can_be_killed else chain.rates.sum(axis=1))
        allowed = TOLERANCE * scale * overlap / killed.psi.max()
        steady = abs(earlier_rate - rate) <= 10 * TOLERANCE * rate
        has_rate = chain.killing.any() or not model.can_be_killed or rate < _TINY
        if flux.sum() <= allowed and has_rate:
            chain = _reflecting(chain, part.cut, int(killed.psi.argmax()))
            reflected = _pair(chain, cheap_only) if at_cut.any() else killed
            weight = float(reflected.qsd[at_cut].sum())
            agree = rate - reflected.decay_rate <= TOLERANCE * rate + _TINY
            # If long survivors, whose law is φψ, fill every truncation, then both rates creep.
            survivors = reflected.qsd * reflected.psi
            confined = survivors[at_cut].sum() * len(rows) < 100 * TOLERANCE * survivors.sum()
            if weight < TOLERANCE and (not model.can_be_killed or (agree and (confined or steady))):
                return _Checked(Enumeration(chain, rows), reflected, killed, part.cut)
        if not at_cut.any():
            return _Checked(Enumeration(chain, rows), killed, killed, part.cut)
        cuts.append((int(at_cut.sum()), flux.sum()))
        if cheap_only and _is_hopeless(cuts, allowed or TOLERANCE * flux.sum()):
            break
        least = max(allowed / at_cut.sum() / 10, 1e-12 * flux.max())
        sprouts = at_cut & (flux >= least) if flux.max() > least else at_cut
        size, earlier_rate = 2 * len(rows), rate
    raise _TooLarge


def _is_hopeless(cuts: list[tuple[int, float]], allowed: float) -> bool:
    """Whether the cut will be too wide before its flux is `allowed`, from each width and flux.

    A wide cut means two dimensions or more, where a Gaussian tail falls at best twice as far with
    each doubling of the states.
    """
    if len(cuts) < 2 or not max(cuts[-2][0], _DEAR_CUT) < cuts[-1][0] or not allowed:
        return False
    (narrower, before), (width, flux) = cuts[-2:]
    doublings = math.ceil(math.log(_WIDEST_CHEAP_CUT / width) / math.log(width / narrower))
    fall = math.log((before + _TINY) / (flux + _TINY))
    return math.log(flux / allowed + 1) > max(fall, 0.5) * (2.0 ** min(doublings + 1, 64) - 2)


def _weighed(
    model: JumpModel, rows: np.ndarray, hearts: list[np.ndarray], cheap_only: bool
) -> _Checked:
    """The first truncation whose law is the same to whichever of the `hearts` its cut reflects."""
    most = _most_states(model, cheap_only)
    while True:
        part = enumeration.patch(model, rows)
        (chain, rows), at_cut = enumeration.chain_of(model, part), part.cut > 0
        havens = [_place(rows, heart) for heart in hearts]
        pieces = csgraph.connected_components(chain.rates, directed=False)[1]
        if at_cut.sum() > (_WIDEST_CHEAP_CUT if cheap_only else _WIDEST_CUT):
            break
        if np.ptp(pieces[havens]) == 0:
            chains = [_reflecting(chain, part.cut, haven) for haven in havens]
            first, *others = (_pair(each, cheap_only) for each in chains)
            if max(np.abs(first.qsd - other.qsd).sum() for other in others) < _SAME_LAW:
                killed = _pair(replace(chain, killing=chain.killing + part.cut), cheap_only)
                return _Checked(Enumeration(chains[0], rows), first, killed, part.cut)
        if len(rows) >= most or not at_cut.any():
            break
        rows = enumeration.spread(model, rows, at_cut, min(2 * len(rows), most))
    raise _TooLarge


def _unweighed(model: JumpModel, sightings: list[np.ndarray]) -> InputError:
    names = " and ".join(map(model.state_name, sightings))
    return InputError(
        f"--method exact cannot solve this model: paths also settle near {names}, and no "
        "truncation within the limits shows how its wells share the weight. Use --method "
        "stratified, or `gibbs` if nothing kills and it is reversible."
    )


def _pair(chain: KilledChain, cheap_only: bool) -> Eigenpair:
    pair = exact.solve(chain, cheap_only)
    if pair is None:
        raise _TooLarge
    return pair


def _reflecting(chain: KilledChain, cut: np.ndarray, haven: int) -> KilledChain:
    """Merely forbidding the jumps across the cut could make traps of the states along it."""
    origins = np.setdiff1d(np.flatnonzero(cut), [haven]).astype(np.int32)
    back = cut[origins], (origins, np.full_like(origins, haven))
    return replace(chain, rates=chain.rates + sparse.csr_array(back, chain.rates.shape))


def _with_note(
    found: _Checked, pair: Eigenpair, first_rate: float
) -> tuple[Enumeration, Eigenpair]:
    chain = found.enumeration.chain
    if not found.cut.any():
        note = f"Only the {chain.size:,} states that the process ends up in were listed."
    else:
        note = f"The states were truncated to {chain.size:,}, with a weight of "
        note += f"{pair.qsd[found.cut > 0].sum():.1g} along the cut. The errors allow for that."
    if first_rate > 1.01 * pair.decay_rate:
        note += (
            " The survivors settle in another well than that of the initial state, which by "
            f"itself decays at the rate {first_rate:.6g}."
        )
    return found.enumeration._replace(chain=replace(chain, notes=(note,))), pair
