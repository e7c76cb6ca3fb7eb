"""The map of a density along two axes."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import flemingviot as fv
from flemingviot.plots import qsd


def test_a_map_has_a_log_scale_true_aspect_and_the_absorbing_region():
    axes = {
        "x": {"from": -2, "to": 1},
        "y": {"from": -1, "to": 1, "boundary": ["reflecting", "absorbing"]},
    }
    keys = {
        "potential": "4 * (x^2 + y^2)",
        "noise": 1,
        "absorbing": "x + y < -1.5",
        "fixed_grid": True,
    }
    result = fv.qsd(fv.Diffusion(**keys, axes={k: one | {"cells": 20} for k, one in axes.items()}))
    x, y = np.meshgrid(result.x_map, result.y_map, indexing="ij")
    np.testing.assert_array_equal(result.absorbing_map, (x + y < -1.5) | (y == 1))
    qsd.draw(result, figure := Figure())
    plane = figure.axes[0]
    assert isinstance(plane.collections[0].norm, LogNorm)
    assert plane.get_aspect() == 1
    assert [text.get_text() for text in plane.get_legend().texts] == ["absorbing"]
