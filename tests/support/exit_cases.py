"""Models on which a particle run can be confidently wrong, each with its true decay rate.

They are too large to list, but they separate or lump, and so reduce to small chains. A run of any
of the `CASES` must be right within its error, or else not converge.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import flemingviot as fv


class Known(NamedTuple):
    model: Any
    rates: list[float]
    """By each way out."""

    @property
    def rate(self) -> float:
        return sum(self.rates)


def decay_rate(rates, killing):
    """By inverse iteration, with an inverse whose every step adds, so that tiny rates survive."""
    rates, leaks, size = np.array(rates, float), np.array(killing, float), len(killing)
    pivots = np.empty(size)
    for k in range(size):
        pivots[k] = leaks[k] + rates[k, k + 1 :].sum()
        later = k + 1 + np.flatnonzero(rates[k + 1 :, k])
        shares = rates[later, k] / pivots[k]
        rates[later, k + 1 :] += np.outer(shares, rates[k, k + 1 :])
        leaks[later] += shares * leaks[k]
    life, rate = np.ones(size), 0.0
    for _ in range(2000):
        for k in range(size):
            life[k + 1 :] += rates[k + 1 :, k] / pivots[k] * life[k]
        for k in reversed(range(size)):
            life[k] = (life[k] + rates[k, k + 1 :] @ life[k + 1 :]) / pivots[k]
        before, rate = rate, 1 / life.max()
        life *= rate
        if abs(rate / (before or np.inf) - 1) < 1e-9:
            break
    return rate


def line_rate(ups, downs):
    """Of a walk that is killed by a step off either end."""
    killing = np.zeros(len(ups))
    killing[[0, -1]] = downs[0], ups[-1]
    return decay_rate(np.diag(ups[:-1], 1) + np.diag(downs[1:], -1), killing)


def _logistic_rate(birth, crowding):
    counts = np.arange(1.0, 3 * crowding * (birth - 1) + 50)
    return line_rate(np.append(birth * counts[:-1], 0), counts + counts**2 / crowding)


def species(*kinds, **keys):
    """Logistic populations, each (birth, crowding), that never meet, until one dies out."""
    initial, reactions = {}, []
    for k, (birth, crowding) in enumerate(kinds):
        initial[f"N{k}"] = round(crowding * (birth - 1))
        reactions += [
            {"equation": f"N{k} -> 2 N{k}", "rate": birth},
            {"equation": f"N{k} -> 0", "propensity": f"N{k} + N{k}^2 / {crowding}"},
        ]
    absorbing = " or ".join(f"{name} == 0" for name in initial)
    model = fv.Reactions(initial=initial, reactions=reactions, absorbing=absorbing, **keys)
    return Known(model, [_logistic_rate(*kind) for kind in kinds])


def mixed_species(*kinds):
    """The same in other counts, A = N + M and B = N + 2 M for each pair: no exit is on an axis."""
    initial, reactions, exits = {}, [], []
    for k, (birth, crowding) in enumerate(kinds):
        a, b = f"A{k // 2}", f"B{k // 2}"
        count, made = (
            (f"({b} - {a})", {a: 1, b: 2}) if k % 2 else (f"(2 * {a} - {b})", {a: 1, b: 1})
        )
        if k == len(kinds) - 1 and k % 2 == 0:
            count, made = a, {a: 1}
        for name, amount in made.items():
            initial[name] = initial.get(name, 0) + amount * round(crowding * (birth - 1))
        side = " + ".join(f"{amount} {name}" for name, amount in made.items())
        reactions += [
            {"equation": f"0 -> {side}", "propensity": f"{birth} * {count}"},
            {"equation": f"{side} -> 0", "propensity": f"{count} + {count}^2 / {crowding}"},
        ]
        exits.append(f"{count} <= 0")
    model = fv.Reactions(initial=initial, reactions=reactions, absorbing=" or ".join(exits))
    return Known(model, [_logistic_rate(*kind) for kind in kinds])


def _rate(counts, move, births, crowdings):
    count = counts[move // 2]
    return count + count**2 / crowdings[move // 2] if move % 2 else births[move // 2] * count


def _jump(counts, move):
    counts[move // 2] += 1 - 2 * (move % 2)


def own_species(*kinds):
    """The same, as the user's own functions."""
    births, crowdings = np.array(kinds, float).T.copy()
    model = fv.Custom(
        initial=np.round(crowdings * (births - 1)).astype(int),
        moves=2 * len(kinds),
        rate=_rate,
        jump=_jump,
        absorbing=lambda counts: counts.min() == 0,
        parameters={"births": births, "crowdings": crowdings},
    )
    return Known(model, [_logistic_rate(*kind) for kind in kinds])


def walls(*axes, noise=0.12, cells=60, killing=0.0):
    """A double well on each axis, each (height, half-width, from, to), with a wall at `to`.

    The rates are those of the chain on these cells. A constant `killing` is the last of them.
    """
    terms, grid, rates = [], {}, []
    for k, (height, width, start, end) in enumerate(axes):
        terms.append(f"{height} * ((x{k} / {width})^2 - 1)^2")
        boundary = ["reflecting", "absorbing"]
        grid[f"x{k}"] = {"from": start, "to": end, "cells": cells, "boundary": boundary}
        step = (end - start) / cells
        places = np.append(start + step * (np.arange(cells) + 0.5), end)
        rises = np.diff(height * ((places / width) ** 2 - 1) ** 2) / noise
        ups, downs = np.exp(-rises), np.append(0, np.exp(rises[:-1]))
        ups[-1] *= 2
        rates.append(line_rate(ups, downs) * noise / (2 * step**2))
    keys = {"fixed_grid": True} | ({"killing": killing} if killing else {})
    model = fv.Diffusion(potential=" + ".join(terms), noise=noise, axes=grid, **keys)
    return Known(model, rates + [killing] * bool(killing))


def continuous_walls(*axes, noise=0.12, angle=0.0):
    """The continuum's rates. With an `angle`, each pair of axes is turned by it."""
    coarse, fine = (walls(*axes, noise=noise, cells=cells) for cells in (200, 400))
    rates = ((4 * np.array(fine.rates) - coarse.rates) / 3).tolist()
    keys = walls(*axes, noise=noise).model.model_dump(by_alias=True) | {"fixed_grid": False}
    if angle:
        cos, sin, terms, exits = np.cos(angle), np.sin(angle), [], []
        for k, (height, width, _, end) in enumerate(axes):
            other = min(k ^ 1, len(axes) - 1)
            along = f"({cos} * x{k} + {sin * (-1) ** k} * x{other})" if other != k else f"x{k}"
            reach = 1.7 * np.hypot(width, axes[other][1])
            terms.append(f"{height} * (({along} / {width})^2 - 1)^2")
            exits.append(f"{along} > {end}")
            keys["axes"][f"x{k}"] = {"from": -reach, "to": reach}
        keys |= {"potential": " + ".join(terms), "absorbing": " or ".join(exits)}
    return Known(fv.Diffusion(**keys), rates)


def towns(sizes, within, between):
    """SIS on cliques, whose edges weigh `within[k]` inside town k and `between` across."""
    town_of = np.repeat(np.arange(len(sizes)), sizes)
    weights = np.where(town_of[:, None] == town_of, np.take(within, town_of), between)
    np.fill_diagonal(weights, 0)
    states = {ill: k for k, ill in enumerate(itertools.product(*(range(n + 1) for n in sizes)))}
    rates = np.zeros((len(states), len(states)))
    for ill, town in itertools.product(states, range(len(sizes))):
        pressure = within[town] * ill[town] + between * (sum(ill) - ill[town])
        for change, rate in (1, (sizes[town] - ill[town]) * pressure), (-1, ill[town]):
            if rate:
                after = (*ill[:town], ill[town] + change, *ill[town + 1 :])
                rates[states[ill], states[after]] = rate
    model = fv.Epidemic(graph=weights, infection=1.0)
    return Known(model, [decay_rate(rates[1:, 1:], rates[1:, 0])])


def queue(size, arrival):
    """It drifts to its exit, so the bias of plain particles falls far more slowly than 1/N."""
    ups = np.append(np.full(size - 1, arrival), 0)
    rates = np.diag(np.append(0, ups[:-1]), 1) + np.eye(size + 1, k=-1)
    return Known(rates - np.diag(rates.sum(axis=1)), [line_rate(ups, np.ones(size))])


class Case(NamedTuple):
    make: Callable[[], Known]
    method: str = "auto"
    effort: tuple[tuple[str, float], ...] = ()
    """The keywords of `fv.Effort` that are part of the case."""


_NEAR, _SLOW = (1, -1.7, 0.5), (3, -5, 1.5)
_UNEQUAL = (3, 18), (3, 19), (3, 20), (1.25, 420)
CASES = {
    "four exits": Case(lambda: walls((1, *_NEAR), (1.05, *_NEAR), (0.95, *_SLOW), (1.1, *_NEAR))),
    "four species": Case(lambda: species((2, 55), (1.5, 160), (3, 18), (1.3, 400))),
    "the weakest species is the largest": Case(lambda: species(*_UNEQUAL)),
    "the same, as own functions": Case(lambda: own_species(*_UNEQUAL)),
    "bins along one of two ways out": Case(
        lambda: species((3, 18), (2, 55), progress="N0"), "stratified"
    ),
    "soft killing beside a rare wall": Case(
        lambda: walls(*[(1.2, *_NEAR)] * 4, killing=1e-8), "plain"
    ),
    "two far towns": Case(lambda: towns([30, 30], [0.1, 0.1], 1e-7 / 30)),
    "a town and a far village": Case(lambda: towns([30, 26], [0.1, 0.115], 3e-8), "stratified"),
    "a queue, with --particles": Case(
        lambda: queue(20, 0.2), "plain", (("particles", 256), ("time", 400))
    ),
}
