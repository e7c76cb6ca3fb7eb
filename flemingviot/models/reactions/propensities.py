"""Propensities in the form that is run: proof against rounding, and with no needless division.

At X = 100, 2*X - 0.02*X**2 is 0 but may round to ±1e-14, which would be a fault or a jump that
leads to one. So a sum that cancels to within its rounding is taken as 0.
"""

import itertools
import math
from collections.abc import Iterator, Mapping

from flemingviot.formulas.parsing import NAME
from flemingviot.formulas.tree import COMPARISONS, LOGIC, Formula, apply, fold, number, variable

_ROUNDING = 1e-14
# Guarding a sum triples its tree, so sums within so many others are left alone.
_DEEPEST_SUM = 3
_MULTIPLIERS = {number(n) for n in range(2, 13)}


def snapped(value: float) -> float:
    """The whole number that this is but for rounding, as 0.07 * 100 is; or else the value."""
    is_whole = math.isfinite(value) and abs(value - round(value)) <= _ROUNDING * abs(value)
    return float(round(value)) if is_whole else value


def mass_action(rate: Formula, used: Mapping[str, int]) -> Formula:
    """The rate times X (X − 1) … for each reactant, with as many factors as it is taken."""
    factors = [
        apply("+", variable(name), number(-taken)) if taken else variable(name)
        for name, amount in used.items()
        for taken in range(amount)
    ]
    return fold("*", [rate, *factors])


def never_negative(formula: Formula) -> bool:
    """Whether its form shows that, at counts from 0 up."""
    operation, sides = formula.operation, formula.arguments
    if operation == "number":
        return formula.value >= 0
    if operation in ("+", "*", "/", "min"):
        return all(map(never_negative, sides))
    if operation == "max":
        return any(map(never_negative, sides))
    if operation == "**":
        return never_negative(sides[0])
    if operation == "where":
        return all(map(never_negative, sides[1:]))
    return operation in ("variable", "abs", "exp", "sqrt", *COMPARISONS, *LOGIC)


def has_factor(formula: Formula, name: str) -> bool:
    """Whether its form shows that it cannot be positive where this count is 0."""
    if formula.operation in ("*", "/"):
        above = formula.arguments[: 2 if formula.operation == "*" else 1]
        return any(has_factor(side, name) for side in above)
    if formula.operation == "+":
        return all(has_factor(side, name) for side in formula.arguments)
    if formula.operation == "**" and (power := formula.arguments[1]).operation == "number":
        return power.value > 0 and has_factor(formula.arguments[0], name)
    return formula == variable(name)


def is_multiple(formula: Formula) -> bool:
    """Whether it is a count times a small whole number that was written out, as in 2 * X."""
    if formula.operation != "*" or formula.arguments[1].operation != "variable":
        return False
    return formula.arguments[0] in _MULTIPLIERS


def unshared(formula: Formula, prefix: str) -> Formula:
    """With each literal named by its place, so that the source is the same for any values.

    Those in a whole combination of counts, such as 2 * A - B, are part of its form.
    """
    places = itertools.count()

    def rename(part: Formula) -> Formula:
        if part.operation == "+" and _is_whole(part):
            return part
        if part.operation == "number" and not NAME.fullmatch(part.name):
            return number(part.value, f"{prefix}:{next(places)}")
        # An exponent stays as it is, to be multiplied out.
        kept = 1 if part.operation == "**" else len(part.arguments)
        return part._replace(
            arguments=(*map(rename, part.arguments[:kept]), *part.arguments[kept:])
        )

    return rename(formula)


def prepared(formula: Formula, prefix: str) -> Formula:
    """A user's propensity, as it is run. No other has the same `prefix`."""
    return _smoothed(unshared(formula, prefix))


def _smoothed(formula: Formula, depth: int = 0) -> Formula:
    """Only what is continuous is touched: floor(X / 3) has to keep its division."""
    operation, sides = formula.operation, formula.arguments
    if operation == "+" and depth < _DEEPEST_SUM:
        return _sum([_smoothed(term, depth + 1) for term in summands(formula)])
    if operation == "/" and sides[1].operation == "number":
        return apply("*", _smoothed(sides[0], depth), apply("/", number(1), sides[1]))
    if operation == "**":
        return apply(operation, _smoothed(sides[0], depth), sides[1])
    if operation in ("*", "/", "negative", "max", "min", "sqrt", "abs", "where"):
        kept = 1 if operation == "where" else 0
        return apply(operation, *sides[:kept], *(_smoothed(side, depth) for side in sides[kept:]))
    return formula


def summands(formula: Formula) -> Iterator[Formula]:
    if formula.operation == "+":
        for side in formula.arguments:
            yield from summands(side)
    else:
        yield formula


def _is_whole(formula: Formula) -> bool:
    return (
        formula.operation == "variable"
        or is_multiple(formula)
        or (formula.operation in ("+", "*", "negative") and all(map(_is_whole, formula.arguments)))
    )


def _sum(terms: list[Formula]) -> Formula:
    if all(map(never_negative, terms)):
        return fold("+", terms)
    numbers = [term for term in terms if term.operation == "number"]
    others = [term for term in terms if term.operation != "number"]
    if numbers:
        constant = fold("+", numbers)
        numbers = [constant._replace(value=snapped(constant.value))]
    terms = numbers + others
    total = fold("+", terms)
    if all(map(_is_whole, others)):
        return total
    # Where they cancel, the last term is no larger than the others together.
    size = fold("+", [apply("abs", term) for term in terms[:-1]])
    is_noise = apply("<", apply("abs", total), apply("*", number(_ROUNDING), size))
    return apply("where", is_noise, number(0), total)
