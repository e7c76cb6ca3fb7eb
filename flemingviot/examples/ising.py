"""A kinetic Ising model on a torus, from all spins up until the magnetisation is lost."""

import numpy as np

import flemingviot as fv

SIDE = 8
SITES = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
NEIGHBOURS = np.stack([np.roll(SITES, k, axis).ravel() for k in (1, -1) for axis in (0, 1)], 1)


def pull(spins, site):
    total = 0
    for k in range(4):
        total += spins[NEIGHBOURS[site, k]]
    return total


def rate(spins, site, beta, field):
    return 1 / (1 + np.exp(2 * beta * spins[site] * (pull(spins, site) + field)))


def flip(spins, site):
    spins[site] = -spins[site]


ising = fv.Custom(
    initial=np.ones(SIDE * SIDE, int),
    moves=SIDE * SIDE,
    rate=rate,
    jump=flip,
    absorbing=lambda spins: spins.sum() <= 0,
    observables={"magnetisation": lambda spins: spins.mean()},
    parameters={"beta": 0.4, "field": -0.05},
    rate_bound=1.0,
    near_absorbing=lambda spins: spins.sum() <= 2,
)
