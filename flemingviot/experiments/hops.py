"""Hops around a ring of three wells: forward particles found in another well than last time.

It makes no difference whether they walked, swapped or were reborn there. The sites near a barrier's
top belong to no well, so that dithering there does not count.
"""

import numpy as np
from scipy import sparse

from flemingviot.experiments.interface import Measurement, seed_from
from flemingviot.experiments.watching import Watched, listed_system
from flemingviot.matrices.chain import KilledChain
from flemingviot.matrices.model import MatrixModel
from flemingviot.particles.rounds import Order
from flemingviot.quasistationary.preparation import chain_problem
from flemingviot.stratified.ensemble import Crowd
from flemingviot.stratified.subject import StratifiedModel
from flemingviot.stratified.system import StratifiedSystem
from flemingviot.stratified.terrain import TableTerrain

WELLS, SITES = 3, 48
_NOWHERE, _TOP_REACH = WELLS, 1
_THIRD, _ALONG = np.divmod(np.arange(SITES), SITES // WELLS)
_WELL_OF = np.where(np.minimum(_ALONG, SITES // WELLS - _ALONG) > _TOP_REACH, _THIRD, _NOWHERE)
# Where this share of the sightings are hops, others are missed between the looks.
_CROWDED = 0.1
_FEWEST_FLIGHTS, _FLIGHTS_PER_BIN = 100, 5000


def _sight(sites: np.ndarray, last: np.ndarray) -> tuple[int, np.ndarray]:
    """The hops since the wells where particles were `last` found, and those wells now."""
    now = np.where(_WELL_OF[sites] == _NOWHERE, last, _WELL_OF[sites])
    return int(np.count_nonzero((now != last) & (last != _NOWHERE))), now


def count_hops(
    chain: KilledChain, method: str, rows: int, spans: np.ndarray, stream: np.random.Generator
) -> Measurement:
    """With a look after each of the `spans` of time, of which the first is the burn-in."""
    system = listed_system(chain, method)
    watched = Watched(system, [np.ones(SITES)] * system.method.members(), rows, stream)
    last, total = np.full(rows, _NOWHERE), 0
    for span in spans:
        watched.run(span)
        hops, last = _sight(watched.forward_members()[0], last)
        total += hops
    return {"hops": total, "hops_missed": total > _CROWDED * len(spans) * rows}


def stratified_hops(
    chain: KilledChain, per_bin: int, events: float, stream: np.random.Generator
) -> Measurement:
    """Counted, whatever their weight, after each of some flights, and scaled to so many `events`.

    Resampling reorders these particles. So they run on copies of the ring, one for each well, and
    the copy that a particle is on says where it was last found.
    """
    options = {"method": "stratified", "bins": None, "seed": seed_from(stream)}
    problem, copies = chain_problem(chain, None, options), WELLS + 1
    inner, strata = problem.subject(paired=False), problem.given.strata
    assert strata is not None
    assert strata.positions is not None
    ring = TableTerrain(inner, strata.positions)
    system = StratifiedSystem(StratifiedModel(inner, ring, strata))
    ensemble = system.start(Order((), 0, per_bin, 0.0), stream)[0].ensemble
    rates, states = sparse.block_diag([chain.rates] * copies, "csr"), np.arange(copies * SITES)
    copied = KilledChain(sparse.csr_array(rates), np.tile(chain.killing, copies), states, states)
    rings = TableTerrain(MatrixModel(copied, False), np.tile(strata.positions, (copies, 1)))
    course = system.course._replace(terrain=rings)
    crowd = ensemble.crowd._replace(rows=ensemble.crowd.rows + _NOWHERE * SITES)
    counts = []

    def look(now: Crowd) -> None:
        last, sites = np.divmod(now.rows[:, 0], SITES)
        hops, wells = _sight(sites, last)
        now.rows[:, 0] = wells * SITES + sites
        counts.append(hops)

    wanted = ensemble.quotas(ring.can_be_killed, per_bin)
    legs = [1] * max(_FEWEST_FLIGHTS, _FLIGHTS_PER_BIN // per_bin)
    flown = course.fly(crowd, wanted, ensemble.solution.rate, legs, stream, look)[2]
    return {"hops": round(sum(counts) * events / flown), "hops_missed": False}
