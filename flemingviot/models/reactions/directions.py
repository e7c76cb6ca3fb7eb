"""A net rate of a reversible reaction, as the propensities of its two directions."""

from collections.abc import Collection

from flemingviot.models.formulas import FUNCTIONS, Formula, apply, fold, number
from flemingviot.models.reactions.mathml import literal
from flemingviot.models.reactions.propensities import has_factor, never_negative, summands


def directions(
    law: Formula, used: Collection[str], made: Collection[str], is_reversible: bool
) -> tuple[str, str] | None:
    """The texts of F and B, if the law is F − B with neither negative and B is a way back.

    The reaction lowers the counts in `used`, and raises those in `made`. Unless it is marked
    reversible, a difference may be a crowding term, so both parts must look like mass action.
    """
    parts = _difference(law, law)
    if parts is None:
        return None
    forward, backward = parts
    needs_reactant = any(has_factor(backward, name) for name in used)
    if is_reversible:
        fits = not (needs_reactant and backward.variables.isdisjoint(made))
    else:
        fits = bool(used and made and not needs_reactant)
        fits = fits and all(has_factor(forward, name) for name in used)
        fits = fits and all(has_factor(backward, name) for name in made)
    return (_text(forward), _text(backward)) if fits else None


def _difference(part: Formula, law: Formula) -> tuple[Formula, Formula] | None:
    operation, sides = part.operation, part.arguments
    if operation == "+":
        signed = [_signed(term) for term in summands(part)]
        plus, minus = ([size for sign, size in signed if sign == wanted] for wanted in (1, -1))
        if not (plus and minus and all(_is_size(size, law) for _, size in signed)):
            return None
        return None if _counts_pairs(part, law) else (fold("+", plus), fold("+", minus))
    if operation == "negative":
        inner = _difference(sides[0], law)
        return inner and (inner[1], inner[0])
    for k in {"*": (0, 1), "/": (0,)}.get(operation, ()):
        sign, factor = _signed(sides[1 - k])
        if _is_size(factor, law) and (inner := _difference(sides[k], law)):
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


def _counts_pairs(part: Formula, law: Formula) -> bool:
    """Whether this is the X − 1 of X (X − 1), which is negative only where the product is 0."""
    if part.operation != "+" or part.arguments[1].operation != "number":
        return False
    count, less = part.arguments
    products = (each for each in law.parts() if each.operation == "*" and part in each.parts())
    is_factor = any(has_factor(product, name) for product in products for name in count.variables)
    return less.value % 1 == 0 and len(count.variables) == 1 and is_factor


def _is_size(part: Formula, law: Formula) -> bool:
    if part.operation in ("*", "/"):
        return all(_is_size(side, law) for side in part.arguments)
    return never_negative(part) or _counts_pairs(part, law)


def _text(formula: Formula) -> str:
    operation, sides = formula.operation, [_text(side) for side in formula.arguments]
    if not sides:
        return formula.name if operation == "variable" else literal(formula.value)
    if operation in FUNCTIONS:
        return f"{operation}({', '.join(sides)})"
    if len(sides) == 1:
        return f"({operation.replace('negative', '-')} {sides[0]})"
    return f"({sides[0]} {operation} {sides[1]})"
