"""What a truncation leaves unknown, found by truncating it further.

Peeling off an outer layer spoils the law in the way that the cut itself has, but more. So the
change bounds each entry's error. An entry that changes much is known only to be small.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse import csgraph

from flemingviot.matrices.chain import KilledChain
from flemingviot.matrices.exact import Eigenpair

# The layer ends where the law is so many times that on the cut.
_LAYER_RISE = 1e3
_MUCH, _ROUNDING = 0.1, 1e-12


def _layer(chain: KilledChain, at_cut: np.ndarray, qsd: np.ndarray) -> np.ndarray:
    edge = np.flatnonzero(at_cut)
    nearest = csgraph.dijkstra(chain.rates, False, edge, True, unweighted=True, min_only=True)[2]
    light = np.flatnonzero(at_cut | ((nearest >= 0) & (qsd < _LAYER_RISE * qsd[nearest.clip(0)])))
    # A way out, or a pass between wells, is light too, but does not touch the cut.
    pieces = csgraph.connected_components(chain.rates[light][:, light], directed=False)[1]
    layer = np.zeros(chain.size, bool)
    layer[light] = np.isin(pieces, pieces[at_cut[light]])
    return layer


def law_errors(
    chain: KilledChain, cut: np.ndarray, qsd: np.ndarray, solve: Callable[[KilledChain], Eigenpair]
) -> np.ndarray:
    """Of the `qsd` of a chain that is also killed at its `cut` rates."""
    layer, peeled = _layer(chain, cut > 0, qsd), np.zeros(chain.size)
    if len(inner := np.flatnonzero(~layer)):
        rates, order = chain.rates[inner], np.arange(len(inner))
        killing = chain.killing[inner] + rates @ layer.astype(float)
        peeled[inner] = solve(KilledChain(rates[:, inner], killing, order, order)).qsd
    change = np.abs(qsd - peeled)
    unknown = layer | (change > _MUCH * qsd)
    # A change may vanish by chance, so no entry is taken to have more digits than a larger one.
    order, shares = np.argsort(-qsd), change / np.maximum(qsd, change + math.ulp(0.0))
    shares[order] = np.maximum.accumulate(shares[order])
    errors = np.maximum(change, qsd * (shares + change.sum() + _ROUNDING))
    return np.where(unknown, np.maximum(errors, qsd[unknown].max()), errors)


def bracketed(reflected: Eigenpair, killed: Eigenpair, kills: bool) -> Eigenpair:
    """The rate and ψ of reflecting at the cut, with the distance to those of killing as errors."""
    if not kills:
        return reflected
    heart = (killed.qsd * killed.psi).argmax()
    gap = abs(killed.decay_rate - reflected.decay_rate) + _ROUNDING * reflected.decay_rate
    pair = replace(
        reflected,
        decay_rate_se=max(gap, math.ulp(0.0)),
        psi_se=np.abs(reflected.psi - killed.psi * (reflected.psi[heart] / killed.psi[heart])),
    )
    if killed.log_decay_rate is None:
        return pair
    # Floats hold neither rate, so their logarithms are the bracket.
    upper = killed.log_decay_rate / math.log(10)
    lower = -math.inf if pair.log_decay_rate is None else pair.log_decay_rate / math.log(10)
    is_known = upper - lower < 1e-4
    size = f"10^{lower:.3f}" if is_known else f"at most 10^{math.ceil(upper)}"
    note = f"The decay rate is not 0 but {size}, which is below the range of floats."
    return replace(pair, notes=(note,), log_decay_rate=pair.log_decay_rate if is_known else None)
