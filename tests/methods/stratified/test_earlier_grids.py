"""A store of version 0.4 has a grid, and it must be laid along what that version chose."""

import numpy as np
import pytest

import flemingviot as fv
from flemingviot.methods.stratified.earlier_grids import earlier_bins
from flemingviot.methods.stratified.stratifier import Stratifier

GRID = {"bins": np.zeros((10, 1)), "lows": [0.0, 0.0], "widths": [2.0, 1.0]}
ROWS = np.array([[1, 7, 3], [5, 0, 9], [12, 3, 4]], np.int32)


def bins_of(description):
    model, bins = earlier_bins(description.build(), GRID)
    return Stratifier(model, bins, 1.0).bins_of(ROWS).tolist()


def _rate(counts, move):
    return counts[move // 2] * 1.0 if move % 2 else 5.0


def _jump(counts, move):
    counts[move // 2] += 1 - 2 * (move % 2)


@pytest.mark.slow
def test_an_own_model_follows_its_energy_if_that_tells_best_where_killing_is():
    model = fv.Custom(
        initial=[5, 5, 5],
        moves=6,
        rate=_rate,
        jump=_jump,
        killing=lambda counts: counts[1] * 0.01,
        energy=lambda counts: counts[1] * 1.0,
        observables={"first": lambda counts: counts[0]},
    )
    assert bins_of(model) == (ROWS[:, 1] // 2).tolist()


@pytest.mark.slow
def test_a_network_follows_the_margin_of_its_three_exits():
    steps = [{"equation": text, "rate": 1} for x in "XYZ" for text in (f"0 -> {x}", f"{x} -> 0")]
    absorbing = "X > 19 or Y > 19 or Z > 19"
    model = fv.Reactions(initial=dict.fromkeys("XYZ", 1), reactions=steps, absorbing=absorbing)
    assert bins_of(model) == ((19 - ROWS.max(axis=1)) // 2).tolist()
