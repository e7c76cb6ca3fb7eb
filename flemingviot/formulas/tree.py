"""Formulas as data: trees of arithmetic, comparisons and listed functions. None is run as Python.

A truth value is 1 or 0, and any number but 0 is true.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

# Each is NumPy's function of the same name, unless it is in `_NUMPY_NAMES`.
_OF_ONE = (
    "abs acos asin atan ceil cos cosh exp expm1 floor log log10 log1p sign sin sinh sqrt tan tanh"
)
FUNCTIONS = dict.fromkeys(_OF_ONE.split(), 1) | {"atan2": 2, "max": 2, "min": 2, "where": 3}
"""With their numbers of arguments. `max` and `min` also take more."""

COMPARISONS = {
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
    "==": "equal",
    "!=": "not_equal",
}
LOGIC = {"and": "logical_and", "or": "logical_or", "not": "logical_not"}
_NUMPY_NAMES = {
    **COMPARISONS,
    **LOGIC,
    **{"+": "add", "*": "multiply", "/": "divide", "%": "mod", "**": "power"},
    **{"acos": "arccos", "asin": "arcsin", "atan": "arctan", "atan2": "arctan2"},
    **{"max": "maximum", "min": "minimum"},
}


def numpy_name(operation: str) -> str:
    return _NUMPY_NAMES.get(operation, operation)


class Formula(NamedTuple):
    """An `operation` on `arguments`; or a "variable" or a "number", which has a `name`.

    A number's name says where it came from, so that two which happen to be equal stay distinct.
    """

    operation: str
    arguments: tuple["Formula", ...] = ()
    name: str = ""
    value: float = 0.0

    @property
    def variables(self) -> frozenset[str]:
        own = [self.name] if self.operation == "variable" else []
        return frozenset(own).union(*(argument.variables for argument in self.arguments))

    def parts(self) -> Iterator["Formula"]:
        """This, and every formula within it."""
        yield self
        for argument in self.arguments:
            yield from argument.parts()

    def with_parts(self, replacements: Mapping["Formula", "Formula"]) -> "Formula":
        """With other formulas in place of some parts."""
        if self in replacements or not self.arguments:
            return replacements.get(self, self)
        return apply(self.operation, *(side.with_parts(replacements) for side in self.arguments))

    def evaluate(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """As floats, broadcast against all the `values`. What is undefined is NaN."""
        shape = np.broadcast_shapes(*{getattr(one, "shape", ()) for one in values.values()})
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._evaluate(values), shape)

    def _evaluate(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        if not self.arguments:
            return np.asarray(
                values[self.name] if self.operation == "variable" else self.value, float
            )
        arguments = (argument._evaluate(values) for argument in self.arguments)
        return np.asarray(getattr(np, numpy_name(self.operation))(*arguments), float)

    def terms(self) -> Iterator["Formula"]:
        """The parts of which this is the sum, with constant factors multiplied out."""
        sides = self.arguments
        if self.operation == "+":
            for side in sides:
                yield from side.terms()
        elif self.operation == "negative":
            yield from (apply("negative", term) for term in sides[0].terms())
        elif self.operation in ("*", "/") and not sides[1].variables:
            yield from (apply(self.operation, term, sides[1]) for term in sides[0].terms())
        elif self.operation == "*" and not sides[0].variables:
            yield from (apply("*", sides[0], term) for term in sides[1].terms())
        else:
            yield self

    def alternatives(self) -> list["Formula"]:
        """For a condition: the parts that `or` joins."""
        if self.operation != "or":
            return [self]
        return [part for side in self.arguments for part in side.alternatives()]

    def margin(self) -> "Formula":
        """For a condition: how far it is from holding, which is 0 where it just does."""
        sides = self.arguments
        if self.operation in ("and", "or"):
            return apply("max" if self.operation == "and" else "min", *(s.margin() for s in sides))
        if self.operation == "not":
            return apply("negative", sides[0].margin())
        left, right = sides if self.operation in COMPARISONS else (self, number(0))
        excess = apply("+", left, apply("negative", right))
        if self.operation in ("<", "<="):
            return excess
        if self.operation == "==":
            return apply("abs", excess)
        return apply("negative", excess if self.operation in (">", ">=") else apply("abs", excess))


def number(value: float, name: str | None = None) -> Formula:
    """A literal, or else the number that goes by this `name`."""
    return Formula("number", name=name or repr(float(value)), value=float(value))


def variable(name: str) -> Formula:
    return Formula("variable", name=name)


def apply(operation: str, *arguments: Formula) -> Formula:
    """An operation, which is carried out at once if all its arguments are numbers."""
    formula = Formula(operation, arguments)
    if any(argument.operation != "number" for argument in arguments):
        return formula
    name = f"{operation}({','.join(argument.name for argument in arguments)})"
    return number(float(formula.evaluate({})), name)


def fold(operation: str, parts: list[Formula]) -> Formula:
    """An associative operation on one or more parts, as a shallow tree."""
    if len(parts) == 1:
        return parts[0]
    half = (len(parts) + 1) // 2
    return apply(operation, fold(operation, parts[:half]), fold(operation, parts[half:]))
