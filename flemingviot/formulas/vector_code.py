"""Formulas as code on vectors, which holds several particles in each variable."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from flemingviot.formulas.generated import Body
from flemingviot.formulas.tree import COMPARISONS, FUNCTIONS, Formula

IMPORTS = """\
import math

from cluster.compiling import cold
from cluster.lanes.functions import cos, exp, log, sin
from cluster.lanes.vectors import by_lane, ceil, fabs, filled, floor, sqrt, where
"""
_LARGEST_EXPONENT = 32
# Longer code would be slow to compile at each place where it is used, and gains nothing by that.
_MOST_INLINED_LINES = 120


class VectorBody(Body):
    templates: ClassVar = {
        **{name: f"by_lane(math.{name}, ({{}},))" for name in FUNCTIONS},
        **{name: f"{name}({{}})" for name in ("ceil", "cos", "exp", "floor", "log", "sin", "sqrt")},
        **{symbol: f"where({{}} {symbol} {{}}, 1.0, 0.0)" for symbol in COMPARISONS},
        **{symbol: f"{{}} {symbol} {{}}" for symbol in "+*/"},
        "%": "{0} - {1} * floor({0} / {1})",
        "**": "by_lane(math.pow, ({}, {}))",
        "abs": "fabs({})",
        "and": "where(({} != 0) & ({} != 0), 1.0, 0.0)",
        "atan2": "by_lane(math.atan2, ({}, {}))",
        "max": "where(({0} > {1}) | ({0} != {0}), {0}, {1})",
        "min": "where(({0} < {1}) | ({0} != {0}), {0}, {1})",
        "negative": "-{}",
        "not": "where({} == 0, 1.0, 0.0)",
        "number": "filled(constants[{}])",
        "or": "where(({} != 0) | ({} != 0), 1.0, 0.0)",
        "sign": "where({0} > 0, 1.0, where({0} < 0, -1.0, {0}))",
        "where": "where({} != 0, {}, {})",
    }

    def value(self, formula: Formula, names: Mapping[str, str]) -> str:
        """A power costs fifty products, so whole and half exponents are written into the code."""
        if formula.operation == "**" and formula.arguments[1].operation == "number":
            base, (*_, exponent) = formula.arguments
            if 0 < abs(exponent) <= _LARGEST_EXPONENT and (2 * exponent).is_integer():
                factor, count = self.value(base, names), abs(exponent)
                if not count.is_integer():
                    factor, count = self._keep(f"sqrt({factor})"), 2 * count
                return self._power(
                    self._keep(f"1 / {factor}") if exponent < 0 else factor, int(count)
                )
        return super().value(formula, names)


class VectorMethods:
    """Writes the methods of one class, whose field `constants` is to hold the `numbers`."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names, self._constants = names, list[Formula]()
        self.functions = ""
        """What is to follow the class."""

    @property
    def numbers(self) -> np.ndarray:
        return np.array([constant.value for constant in self._constants])

    def write(
        self, signature: str, values: Mapping[int, Formula], result: Formula | None = None
    ) -> str:
        """One that fills these places of its argument `values`, and returns any `result`."""
        body = VectorBody(self._constants)
        last = [f"values[{k}] = {body.value(one, self._names)}" for k, one in values.items()]
        last.append("return" if result is None else f"return {body.value(result, self._names)}")
        body.lines += last
        if len(body.lines) > _MOST_INLINED_LINES:
            call = signature.replace("self", "constants")
            self.functions += f"\n\n@cold\ndef {call}:\n{body.text(1)}"
            body.lines = [f"return {call}"]
        return f"\n    def {signature}:\n        constants = self.constants\n{body.text(2)}"
