"""Where pairs start, and the greatest heat at which their two roles still meet."""

import math

import numpy as np

from cluster.streams import generator
from flemingviot.models.flying import survey
from flemingviot.models.pairs import members
from flemingviot.models.pairs.balance import audit, check_around
from flemingviot.models.pairs.couples import Couples, Tempering, packed
from flemingviot.models.space import Space
from flemingviot.particles.abroad import alone
from flemingviot.particles.interface import Method
from flemingviot.particles.rounds import Flock

# The share 1 − h of log π that backward members still feel. With less, they would drift uphill.
_LEAST_FELT = 0.5
_COOLING, _MOST_TRIALS = 0.6, 8
_TRIAL_PAIRS, _TRIAL_WORK = 32, 1_500_000
_WANTED_OVERLAP = 0.04
_CHECKED_STARTS = 4


def first_pairs(space: Space, rows: int, replica: int, stream: np.random.Generator) -> np.ndarray:
    """With no energy, log π is known only along a path. All of a replica then share one start."""
    states = space.starts(rows, replica, stream)
    energies = space.energies(states)
    if energies is None:
        states[:], energies = space.starts(1, replica, generator(replica)), np.zeros(rows)
    return np.tile(packed(states, -energies), 2)


def _overlap(couples: Couples, stream: np.random.Generator) -> float:
    """The mean of ν (1 − ν), in the second half of a short run."""
    for _ in range(2):
        couples.tally[:] = 0
        time = sum(part.time for part in couples.run(math.inf, _TRIAL_WORK, stream))
    return couples.tally[members.OVERLAP] / (time * len(couples.states))


def choose_tempering(space: Space, method: Method) -> Tempering:
    """Cool until the roles meet. A model that is seen not to be reversible is refused."""
    stream, felt, twins = generator(0), _LEAST_FELT, False
    for replica in range(_CHECKED_STARTS):
        check_around(space, space.starts(1, replica, stream)[0])
    visited = survey(space, stream)
    visited = visited[stream.integers(len(visited), size=8 * _TRIAL_PAIRS)]
    energies = space.energies(visited)
    if energies is None:
        pairs = np.tile(packed(visited[:1], np.zeros(1)), (_TRIAL_PAIRS, 2))
    else:
        # On a fine grid the trials are too short to settle. But two temperatures overlap only if
        # the logarithm of their ratio is within about 2 over the spread of the energy.
        pairs = np.tile(packed(visited, -energies)[:_TRIAL_PAIRS], 2)
        spread = np.diff(np.quantile(energies, [0.16, 0.84]))[0] / 2
        felt = max(felt, math.exp(-2 / max(spread, 0.1)))
    for _ in range(_MOST_TRIALS):
        tempering = Tempering(1 - felt, twins)
        couples = Couples(space, method, tempering, Flock(pairs, np.zeros(0), alone()))
        overlap = _overlap(couples, stream)
        audit(space, couples.states, couples.log_laws)
        felt, twins = felt**_COOLING, bool(couples.slots.twins[0])
        if overlap >= _WANTED_OVERLAP:
            break
    return tempering._replace(twins=twins)
