"""Vectors in Numba: their elementary functions and their random numbers."""

import numpy as np
import pytest
from scipy import stats

from cluster.compiling import inline
from cluster.lanes import functions
from cluster.lanes.vectors import WIDTH, column_of, set_column
from cluster.streams import generator


@inline
def _elementary(arguments, found):
    for first in range(0, len(arguments), WIDTH):
        x = column_of(arguments, first, 0)
        set_column(found, first, 0, functions.exp(x))
        set_column(found, first, 1, functions.log(x))
        set_column(found, first, 2, functions.sin(x))
        set_column(found, first, 3, functions.cos(x))


@inline
def _normals(seeds, bits, found):
    """From these `bits`, or from its own stream if there are none."""
    stream, constants = functions.streams(seeds), functions.normal_constants()
    for first in range(0, len(found), WIDTH):
        if len(bits):
            _, b, c, _ = stream
            stream = column_of(bits, first, 0) - b, b, c, np.uint64(0)
        x, y, stream = functions.normals(stream, constants)
        set_column(found, first, 0, x)
        set_column(found, first, 1, y)


def test_elementary_functions_are_numpys():
    stream, special = generator(1), [0, -1, np.nan, np.inf, -np.inf, 1, 800, -800]
    x = stream.choice([-1, 1], 4088) * 10 ** stream.uniform(-12, 2.8, 4088)
    x, found = np.append(x, special), np.empty((4096, 4))
    _elementary(x, found)
    with np.errstate(all="ignore"):
        expected = np.transpose([np.exp(x), np.log(x), np.sin(x), np.cos(x)])
    np.testing.assert_allclose(found, expected, rtol=2e-15)


def test_normals_are_box_and_mullers_out_to_the_furthest_tail():
    stream, found = generator(2), np.empty((4096, 2))
    levels = (2 ** stream.uniform(0, 31, 4096)).astype(np.uint64) - np.uint64(1)
    halves, angles = stream.integers(2, size=4096, dtype="u8"), stream.integers(2**32, size=4096)
    bits = (2 * levels + halves) << np.uint64(32) | angles.astype(np.uint64)
    _normals(functions.seeds(stream), bits, found)
    radii = np.sqrt(-2 * np.log((levels + 1) / 2**31))
    turns = angles.astype(np.int32) * (np.pi / 2**32)
    expected = radii * np.array([np.sin(turns), np.cos(turns) * (1 - 2.0 * halves)])
    assert radii.max() > 6.5
    np.testing.assert_allclose(found.T, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("scale", "is_right"), [(1.0, True), (1.005, False)])
def test_normals_have_their_law_and_are_independent(scale, is_right):
    found = np.empty((1 << 21, 2))
    _normals(functions.seeds(generator(3)), np.empty(0, np.uint64), found)
    edges = np.array([-np.inf, *np.arange(-4.5, 4.6, 0.5), np.inf])
    counts = np.histogram(scale * found, edges)[0]
    fit = stats.chisquare(counts, np.diff(stats.norm.cdf(edges)) * found.size)
    assert (fit.pvalue > 1e-4) == is_right
    x, y = found.T
    for other in y, np.roll(x, 1), np.roll(x, WIDTH):
        for power in 1, 2:
            assert abs(np.corrcoef(x**power, other**power)[0, 1]) < 4 / np.sqrt(len(x))
