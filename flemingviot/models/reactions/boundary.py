"""The absorbing condition, in terms of gauges: the counts, and the sums of counts, that it reads.

Jumps that shift the gauges alike are all fatal or all safe, so one test serves for them together.
"""

from collections.abc import Mapping

from flemingviot.formulas.tree import COMPARISONS, Formula, apply, fold, number, variable
from flemingviot.models.reactions.propensities import is_multiple

Weights = tuple[tuple[str, int], ...]
"""A whole number for each of some species, in order of name."""


class Boundary:
    def __init__(self, absorbing: Formula, multiples: bool = True) -> None:
        """Without `multiples`, no gauge holds such a term as 2 * X."""
        self._multiples = multiples
        self._names: dict[Weights, str] = {}
        self.condition = self._gauged(joined(absorbing))
        self._ways = self.condition.alternatives()
        self.gauges = {name: dict(weights) for weights, name in self._names.items()}
        """The weights of the counts in each gauge, whose name is that of no species."""

    def _gauged(self, formula: Formula) -> Formula:
        weights = _weights(formula, self._multiples)
        if weights is None:
            return formula._replace(arguments=tuple(map(self._gauged, formula.arguments)))
        key = tuple(sorted(weights.items()))
        return variable(self._names.setdefault(key, f"gauge {len(self._names)}"))

    def formula(self, gauge: str) -> Formula:
        """A gauge in terms of the counts."""
        terms = [
            variable(name) if weight == 1 else apply("*", number(weight), variable(name))
            for name, weight in self.gauges[gauge].items()
        ]
        return fold("+", terms)

    def shift(self, change: Weights) -> Weights:
        """What a change of the counts does to the gauges."""
        shifts = (
            (gauge, sum(weights.get(name, 0) * amount for name, amount in change))
            for gauge, weights in self.gauges.items()
        )
        return tuple(shift for shift in shifts if shift[1])

    def after(self, shift: Weights) -> Formula | None:
        """The condition that this shift is fatal to a live state, or None if it never is."""
        shifts = dict(shift)
        ways = [way for way in self._ways if self._may_turn(way, shifts)]
        return _shifted(fold("or", ways), shifts) if ways else None

    def _may_turn(self, formula: Formula, shifts: Mapping[str, int]) -> bool:
        """Whether a false condition can become true."""
        operation, sides = formula.operation, formula.arguments
        if operation in ("and", "or"):
            return any(self._may_turn(side, shifts) for side in sides)
        if operation in COMPARISONS and sides[0].name in shifts and not sides[1].variables:
            falls = shifts[sides[0].name] < 0
            at_floor = sides[1].value == 0 and min(self.gauges[sides[0].name].values()) > 0
            if operation in ("<", "<=") or (operation == "==" and at_floor):
                return falls
            if operation in (">", ">="):
                return not falls
        return not formula.variables.isdisjoint(shifts)


def _weights(formula: Formula, multiples: bool = False) -> dict[str, int] | None:
    """Those of a sum or difference of counts, or of any `multiples`; None for anything else."""
    if formula.operation == "variable":
        return {formula.name: 1}
    if multiples and is_multiple(formula):
        return {formula.arguments[1].name: int(formula.arguments[0].value)}
    if formula.operation not in ("+", "negative"):
        return None
    weights: dict[str, int] = {}
    for side in (_weights(one, multiples) for one in formula.arguments):
        if side is None:
            return None
        for name, weight in side.items():
            weights[name] = weights.get(name, 0) + (weight if formula.operation == "+" else -weight)
    return weights


def joined(formula: Formula) -> Formula:
    """With "A == 0 and B == 0" as "A + B == 0", which has one gauge however many there are."""
    if formula.operation not in ("and", "or"):
        return formula
    left, right = map(joined, formula.arguments)
    if formula.operation == "and" and _is_extinction(left) and _is_extinction(right):
        return apply("==", apply("+", left.arguments[0], right.arguments[0]), number(0))
    return apply(formula.operation, left, right)


def _is_extinction(formula: Formula) -> bool:
    if formula.operation not in ("==", "<="):
        return False
    weights, level = _weights(formula.arguments[0]), formula.arguments[1]
    is_zero = level.operation == "number" and level.value == 0
    return is_zero and weights is not None and min(weights.values()) > 0


def _shifted(formula: Formula, shifts: Mapping[str, int]) -> Formula:
    if formula.operation == "variable" and formula.name in shifts:
        return apply("+", formula, number(shifts[formula.name]))
    return formula._replace(arguments=tuple(_shifted(side, shifts) for side in formula.arguments))
