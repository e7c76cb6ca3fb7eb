"""Hops around a ring of three wells: forward particles found in another well than last time.

It makes no difference whether they walked, swapped or were reborn there. The sites near a barrier's
top belong to no well, so that dithering there does not count.
"""

import numpy as np
from scipy import sparse

from flemingviot.experiments.interface import Measurement, seed_from
from flemingviot.experiments.watching import Watched, system_of
from flemingviot.matrices.chain import KilledChain
from flemingviot.methods.particles.system import Order
from flemingviot.methods.stratified.ensemble import Particles
from flemingviot.methods.stratified.method import Stratified
from flemingviot.models.matrix.model import MatrixModel
from flemingviot.runs.options import Effort

WELLS, SITES = 3, 48
_NOWHERE, _TOP_REACH = WELLS, 1
_THIRD, _ALONG = np.divmod(np.arange(SITES), SITES // WELLS)
_WELL_OF = np.where(np.minimum(_ALONG, SITES // WELLS - _ALONG) > _TOP_REACH, _THIRD, _NOWHERE)
# Where this share of the sightings are hops, others are missed between the looks.
_CROWDED = 0.1
_FEWEST_SEGMENTS, _SEGMENTS_PER_BIN = 100, 5000


def _sight(sites: np.ndarray, last: np.ndarray) -> tuple[int, np.ndarray]:
    """The hops since the wells where particles were `last` found, and those wells now."""
    now = np.where(_WELL_OF[sites] == _NOWHERE, last, _WELL_OF[sites])
    return int(np.count_nonzero((now != last) & (last != _NOWHERE))), now


def count_hops(
    chain: KilledChain, method: str, rows: int, spans: np.ndarray, stream: np.random.Generator
) -> Measurement:
    """With a look after each of the `spans` of time, of which the first is the burn-in."""
    system = system_of(chain, method)
    watched = Watched(system, [np.ones(SITES)] * system.members, rows, stream)
    last, total = np.full(rows, _NOWHERE), 0
    for span in spans:
        watched.run(span)
        hops, last = _sight(watched.forward_members()[0], last)
        total += hops
    return {"hops": total, "hops_missed": total > _CROWDED * len(spans) * rows}


def stratified_hops(
    chain: KilledChain, per_bin: int, events: float, stream: np.random.Generator
) -> Measurement:
    """Counted, whatever their weight, after each of some segments, and scaled to so many `events`.

    Resampling reorders these particles. So they run on copies of the ring, one for each well, and
    the copy that a particle is on says where it was last found.
    """
    method, copies = Stratified(seed_from(stream), Effort()), WELLS + 1
    system = method.system(method.prepare(MatrixModel(chain)))
    ensemble = system.start(Order((), 0, per_bin, 0.0), stream)[0].ensemble
    rates, states = sparse.block_diag([chain.rates] * copies, "csr"), np.arange(copies * SITES)
    copied = KilledChain(sparse.csr_array(rates), np.tile(chain.killing, copies), states, states)
    stratifier = system.stratifiers[0]
    bins = stratifier.bins._replace(by_state=np.tile(stratifier.bins.by_state, copies))
    stratifier = stratifier._replace(model=MatrixModel(copied), bins=bins)
    particles = ensemble.particles._replace(rows=ensemble.particles.rows + _NOWHERE * SITES)
    counts = []

    def look(now: Particles) -> None:
        last, sites = np.divmod(now.rows[:, 0], SITES)
        hops, wells = _sight(sites, last)
        now.rows[:, 0] = wells * SITES + sites
        counts.append(hops)

    wanted = ensemble.quotas(system.model.can_be_killed, per_bin)
    legs = [1] * max(_FEWEST_SEGMENTS, _SEGMENTS_PER_BIN // per_bin)
    flown = stratifier.run(particles, wanted, ensemble.solution.rate, legs, stream, look)[2]
    return {"hops": round(sum(counts) * events / flown), "hops_missed": False}
