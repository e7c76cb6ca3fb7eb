"""Diffusions that no grid can hold, each with its true decay rate."""

import numpy as np
from scipy import special

import flemingviot as fv
from tests.support.exit_cases import Known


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
