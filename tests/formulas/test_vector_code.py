"""Code on vectors computes what the formula does."""

from pathlib import Path

import numpy as np
import pytest

from cluster.streams import generator
from flemingviot.formulas import generated, vector_code
from flemingviot.formulas.parsing import Scope
from flemingviot.formulas.tree import COMPARISONS, FUNCTIONS

TEXTS = [
    *(f"{name}({', '.join('xyx'[:count])})" for name, count in FUNCTIONS.items()),
    *(f"x {symbol} y" for symbol in [*COMPARISONS, *"+-*/%^", "and", "or"]),
    *(f"x ^ {exponent}" for exponent in (0, 1, 5, -6, 0.5, -1.5, 0.3, "n")),
    "not x",
]
SOURCE = """
from cluster.lanes.vectors import WIDTH, column_of, on_stack, set_column
from flemingviot.models.process import InLanes


class Formulas(NamedTuple):
    constants: np.ndarray
    size = {size}
{method}

@inline
def evaluate(formulas, points, found):
    x, values = on_stack(formulas), on_stack(formulas)
    for first in range(0, len(points), WIDTH):
        x[0], x[1] = column_of(points, first, 0), column_of(points, first, 1)
        formulas.write_features(x, values)
        for k in range(found.shape[1]):
            set_column(found, first, k, values[k])
"""


@pytest.mark.slow
def test_every_operation_agrees_with_numpy():
    formulas = [Scope("xy", {"n": 3}).formula(text, "") for text in TEXTS]
    methods = vector_code.VectorMethods({"x": "x[0]", "y": "x[1]"})
    method = methods.write("write_features(self, x, values)", dict(enumerate(formulas)))
    source = vector_code.IMPORTS + SOURCE.format(size=len(formulas), method=method)
    module = generated.load(source, Path(__file__).parent)
    special = [(x, y) for x in (0, 1, -2, np.nan) for y in (0, 1, -2, np.nan)]
    points = np.vstack([special, generator(1).uniform(-3, 3, (240, 2))])
    found = np.empty((len(points), len(formulas)))
    module.evaluate(module.Formulas(methods.numbers), points, found)
    for text, formula, values in zip(TEXTS, formulas, found.T, strict=True):
        expected = formula.evaluate(dict(zip("xy", points.T, strict=True)))
        np.testing.assert_allclose(values, expected, 1e-13, 1e-15, err_msg=text)
