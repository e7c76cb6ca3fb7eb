"""A short look at a model that is not listed: its wells, and how hot its ladder should be.

Energies are known only along paths, so every start is the end of a walk from one state. The hottest
rung is the hottest at which walkers from those starts soon meet. If the states are unbounded, a
hotter one would lose its walkers in the distance.
"""

import math

import numpy as np

from flemingviot.equilibrium.terrain import Channels, Site, Walkers
from flemingviot.equilibrium.unlisted import Stepper, Walk
from flemingviot.models.description import Histogram
from flemingviot.models.measures import histogram_cells
from flemingviot.models.pairs.balance import audit, check_around
from flemingviot.models.space import Space
from flemingviot.quasistationary.assessment import LARGEST_RHAT, diagnose
from flemingviot.quasistationary.problem import Given
from mcmc.tempering.sweeps import ALONE, STEPS_IN_A_SWEEP, Ladder

_WALKERS, _LOOKS, _PROJECTIONS, _CHECKED_STARTS = 16, 48, 4, 4
_COOLING, _FLATTEST = 4.0, 1e-5
# The work of one part of the survey, as in `Terrain.cost`: the usual, and the most.
_WORK, _MOST_WORK = 2e8, 2e9


def _walk(
    stepper: Stepper, walkers: Walkers, beta: float, steps: float, stream: np.random.Generator
) -> Walk:
    count, sweeps = len(walkers.rows), math.ceil(steps / STEPS_IN_A_SWEEP)
    ladder = Ladder.of(np.full(count, beta), ALONE)
    return stepper.walk(walkers, np.zeros(count), ladder, sweeps, stream)


def _dispersed(space: Space, twins: bool, stream: np.random.Generator) -> tuple[Walkers, Channels]:
    """Walks that ignore the energy. Each favours some channels, so that they drift apart."""
    known = np.concatenate([space.starts(_WALKERS, replica, stream) for replica in range(2)])
    energies = space.energies(known[:1])
    home = Walkers(known[:1], np.zeros(1) if energies is None else energies)
    stepper = Stepper.of(space, Channels(np.arange(space.channels), twins))
    distance = np.abs(known - known[0].astype(float)).sum(axis=1).max()
    reach = min(64 + 8 * space.channels + 4 * distance, _MOST_WORK / _WALKERS / stepper.cost)
    ends = [home]
    for _ in range(_WALKERS - 1):
        favours = np.exp(stream.uniform(0, 3) * stream.standard_normal(space.channels))
        menu = stream.choice(space.channels, 64 + space.channels, p=favours / favours.sum())
        walk = _walk(stepper._replace(menu=menu), home, 0.0, stream.uniform(1, reach + 1), stream)
        stepper = stepper._replace(channels=walk.channels._replace(twins=twins))
        ends.append(walk.walkers)
    return Walkers(*map(np.concatenate, zip(*ends, strict=True))), stepper.channels


def _has_twins(space: Space, starts: Walkers, stream: np.random.Generator) -> bool:
    """Whether a search of all channels finds two that make one jump, near these states."""
    probe = Stepper.of(space, Channels(np.arange(space.channels), True))
    sweeps = int(min(_WORK / (probe.cost * STEPS_IN_A_SWEEP * _WALKERS), 64))
    return _walk(probe, starts, 0.0, sweeps * STEPS_IN_A_SWEEP, stream).channels.twins


def _trial(stepper: Stepper, walkers: Walkers, beta: float, stream: np.random.Generator) -> Walkers:
    """The second half of a short run, as (look × walker)."""
    wanted = max(_WORK / stepper.cost, 40 * _WALKERS * stepper.space.channels)
    steps, looks = min(wanted, _MOST_WORK / stepper.cost) / (2 * _LOOKS * _WALKERS), []
    for _ in range(2 * _LOOKS):
        walk = _walk(stepper, walkers, beta, steps, stream)
        stepper = stepper._replace(channels=walk.channels._replace(twins=stepper.channels.twins))
        looks.append(walkers := walk.walkers)
    seen = Walkers(*map(np.concatenate, zip(*looks[_LOOKS:], strict=True)))
    some = seen.taken(stream.permutation(len(seen.rows)))
    audit(stepper.space, some.rows, -some.energies)
    return seen


def _disagreement(space: Space, seen: Walkers) -> float:
    """The largest R-hat of the energy, the observables and some sums of the components."""
    components = space.decode(seen.rows)
    mixtures = np.random.default_rng(0).standard_normal((components.shape[1], _PROJECTIONS))
    observables = space.observables(seen.rows).values()
    series = np.array([seen.energies.round(6), *observables, *(components @ mixtures).T])
    series = series[np.isfinite(series).all(axis=1)].reshape(-1, _LOOKS, _WALKERS)
    return float(np.nan_to_num(diagnose(series.transpose(0, 2, 1))[0], nan=1.0).max())


def _hottest(
    stepper: Stepper, starts: Walkers, stream: np.random.Generator
) -> tuple[float, Walkers]:
    """That β, or else the one at which they come closest to meeting; and the walkers there."""
    beta = max(1 / max(float(np.ptp(starts.energies)), _COOLING), _FLATTEST)
    trials: list[tuple[float, float, Walkers]] = []
    while beta < 1 and not (trials and trials[-1][0] <= LARGEST_RHAT):
        seen = _trial(stepper, starts, beta, stream)
        trials.append((_disagreement(stepper.space, seen), beta, seen))
        beta *= _COOLING
    _, beta, seen = min(trials, key=lambda trial: trial[0])
    return min(beta, 0.5), seen.taken(np.arange(-_WALKERS, 0))


def unlisted_site(
    space: Space, histograms: dict[str, Histogram], stream: np.random.Generator
) -> Site:
    """Refuses a model that is seen not to be reversible."""
    starts, channels = _dispersed(space, False, stream)
    if _has_twins(space, starts, stream):  # The energies so far are then wrong.
        starts, channels = _dispersed(space, True, stream)
    stepper = Stepper.of(space, channels)
    # A check follows every channel from over three times as many states as there are channels.
    affordable = _MOST_WORK / (3 * space.channels**2 * stepper.cost)
    for row in starts.rows[: int(min(affordable, _CHECKED_STARTS))]:
        check_around(space, row)
    hottest, molten = _hottest(stepper, starts, stream)
    starts.rows[1::2], starts.energies[1::2] = molten.rows[1::2], molten.energies[1::2]
    quenched = _trial(stepper, starts, 1.0, stream)
    starts = quenched.taken(np.arange(-_WALKERS, 0))
    # Frozen walkers alone would not show the spacing of an observable's values.
    nearby = _walk(stepper, starts, 0.0, 1, stream).walkers.rows
    cells = histogram_cells(space, histograms, np.concatenate([quenched.rows, nearby]), 0.75)
    # The scale is for particles, and nothing here reads it.
    given = Given(description=space.description, histograms=cells, scale=(1.0, 1.0))
    return Site(given, hottest, starts=starts, channels=channels)
