"""Diffusions that no grid can hold, each with its true decay rate."""

from itertools import combinations

import numpy as np
from scipy import special

import flemingviot as fv
from tests.support.exit_cases import Known, decay_rate


def wright_fisher():
    """Its law is uniform."""
    axes = {"x": {"from": 0, "to": 1, "boundary": "absorbing"}}
    model = fv.Diffusion(drift={"x": 0}, noise="x * (1 - x)", axes=axes, observables={"p": "x"})
    return Known(model, [1.0])


def cox_ingersoll_ross(inflow):
    axes = {"x": {"from": 0, "boundary": "absorbing"}}
    keys = {"drift": {"x": "inflow - x"}, "noise": "x", "parameters": {"inflow": inflow}}
    return Known(fv.Diffusion(**keys, axes=axes), [1 - 2 * inflow])


def disc():
    model = fv.Diffusion(noise=1, absorbing="x^2 + y^2 > 1", axes={"x": {}, "y": {}})
    return Known(model, [special.jn_zeros(0, 1)[0] ** 2 / 2])


def kramers():
    """The rate is from the spectrum of Kramers' equation."""
    keys = {"potential": "(x^2 - 1)^2", "friction": 2, "temperature": 1 / 12, "absorbing": "x > 1"}
    return Known(fv.Diffusion(**keys, axes={"x": {}}), [1.6746e-6])


def _slide(x, rng, dt, kT):
    return x - 4 * dt * x * (x * x - 1) + np.sqrt(2 * kT * dt) * rng.standard_normal(x.shape)


def double_well(kT=1 / 15, dt=0.002):
    """Euler's steps as a `Simulator`. The rate is that of those steps, by quadrature."""
    x = np.linspace(-1.9, 0.6, 1001)[:-1] + 0.00125
    means, spread = (x - 4 * dt * x * (x * x - 1))[:, None], np.sqrt(2 * kT * dt)
    moves = np.exp(-(((x - means) / spread) ** 2) / 2) * 0.0025 / (spread * np.sqrt(2 * np.pi))
    moves[moves < 1e-18] = 0
    rate = decay_rate(moves, special.ndtr((means[:, 0] - 0.6) / spread)) / dt
    keys = {"dt": dt, "absorbing": lambda x: x[:, 0] > 0.6, "parameters": {"dt": dt, "kT": kT}}
    return Known(fv.Simulator(initial=[-1.0], step=_slide, **keys), [rate])


def cluster(kT=0.15):
    """Seven Lennard-Jones atoms in a plane, until the one at the hexagon's centre has left it."""
    names = [(f"x{k}", f"y{k}") for k in range(7)]
    squares = [f"(({a} - {c})^2 + ({b} - {d})^2)" for (a, b), (c, d) in combinations(names, 2)]
    pairs = " + ".join(f"4 * ({square}^-6 - {square}^-3)" for square in squares)
    centre = [f"({' + '.join(axis)}) / 7" for axis in zip(*names, strict=True)]
    tether = " + ".join(f"({one})^2" for one in centre)
    away = f"(x0 - {centre[0]})^2 + (y0 - {centre[1]})^2"
    places = np.append(0, 1.12 * np.exp(2j * np.pi * np.arange(6) / 6))
    initial = dict(zip(np.ravel(names).tolist(), places.view(float).tolist(), strict=True))
    keys = {"noise": 2 * kT, "absorbing": f"{away} > 0.8^2", "initial": initial}
    return fv.Diffusion(
        potential=f"{pairs} + 20 * ({tether})", axes={k: {} for k in initial}, **keys
    )
