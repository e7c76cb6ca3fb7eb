"""A net rate of a reversible reaction, as the propensities of its two directions."""

from collections.abc import Collection

import numpy as np

from flemingviot.formulas.tree import FUNCTIONS, Formula, apply, fold, number, variable
from flemingviot.models.reactions.mathml import literal
from flemingviot.models.reactions.propensities import never_negative, summands

_COUNTS, _TRIALS = (0, 1, 2, 3, 10, 100, 1e3, 1e4, 1e6), 500
_NEXT_TO_NONE = 1e-60


def directions(law: Formula, used: Collection[str], made: Collection[str]) -> list[str]:
    """The texts of F and B, if the law is F − B with neither negative, and B is the way back.

    The reaction lowers the counts in `used`, and raises those in `made`. The way back needs all
    that is made, and nothing that is used: otherwise B is a term of crowding or of inhibition.
    """
    parts = None if _is_size(law) else _difference(law)
    if parts is None or any(_needs(parts[1], name) != (name in made) for name in (*used, *made)):
        return []
    forward, backward = parts
    # In Haldane's form, A (1 − B / (K A)), the reactant cancels only while it is not 0.
    floors = {variable(name): apply("max", variable(name), number(_NEXT_TO_NONE)) for name in used}
    is_defined = not np.isnan(_tried(backward)).any()
    return [
        formula_text(forward),
        formula_text(backward if is_defined else backward.with_parts(floors)),
    ]


def _tried(formula: Formula) -> np.ndarray:
    """Its values at many counts, small and large."""
    stream = np.random.default_rng(0)
    return formula.evaluate({k: stream.choice(_COUNTS, _TRIALS) for k in sorted(formula.variables)})


def _is_size(part: Formula) -> bool:
    return never_negative(part) or not np.any(_tried(part) < -1e-12 * np.abs(_at(part)))


def _at(formula: Formula, scarce: str = "") -> np.ndarray:
    """Its value at moderate counts, with next to none of one species."""
    counts = {k: np.array(_NEXT_TO_NONE if k == scarce else 7.0) for k in formula.variables}
    return formula.evaluate(counts)


def _needs(rate: Formula, name: str) -> bool:
    return bool(np.abs(_at(rate, name)) <= 1e-12 * np.abs(_at(rate)))


def _difference(part: Formula) -> tuple[Formula, Formula] | None:
    operation, sides = part.operation, part.arguments
    if operation == "+":
        signed = [_signed(term) for term in summands(part)]
        plus, minus = ([size for sign, size in signed if sign == wanted] for wanted in (1, -1))
        is_plain = plus and minus and all(_is_size(size) for _, size in signed)
        return (fold("+", plus), fold("+", minus)) if is_plain else None
    if operation == "negative":
        inner = _difference(sides[0])
        return inner and (inner[1], inner[0])
    for k in {"*": (0, 1), "/": (0,)}.get(operation, ()):
        sign, factor = _signed(sides[1 - k])
        if _is_size(factor) and (inner := _difference(sides[k])):
            forward, backward = (apply(operation, side, factor) for side in inner[::sign])
            return forward, backward
    return None


def _signed(term: Formula) -> tuple[int, Formula]:
    """The sign that a term is written with, and the term without it."""
    if term.operation == "number" and term.value < 0:
        return -1, number(-term.value)
    if term.operation == "negative":
        sign, size = _signed(term.arguments[0])
        return -sign, size
    if term.operation in ("*", "/"):
        (left, first), (right, second) = map(_signed, term.arguments)
        return left * right, apply(term.operation, first, second)
    return 1, term


def formula_text(formula: Formula) -> str:
    operation, sides = formula.operation, [formula_text(side) for side in formula.arguments]
    if not sides:
        return formula.name if operation == "variable" else literal(formula.value)
    if operation in FUNCTIONS:
        return f"{operation}({', '.join(sides)})"
    if len(sides) == 1:
        return f"({operation.replace('negative', '-')} {sides[0]})"
    return f"({sides[0]} {operation} {sides[1]})"
