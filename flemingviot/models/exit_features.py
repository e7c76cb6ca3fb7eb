"""The features that lead to a model's exits, from the condition that absorbs it."""

import numpy as np

from flemingviot.formulas.tree import COMPARISONS, Formula, apply, variable
from flemingviot.wording import combination

_MOST = 64


def _name(formula: Formula) -> str | None:
    """That of a formula that is linear, less any constant."""
    names = sorted(formula.variables)
    points = np.vstack([np.zeros(len(names)), np.eye(len(names)), 2 + np.arange(len(names)) ** 0.5])
    first, *units, last = formula.evaluate(dict(zip(names, points.T, strict=True)))
    weights = np.array(units) - first
    is_linear = np.isclose(first + weights @ points[-1], last, rtol=1e-9)
    return combination(dict(zip(names, weights.round(12), strict=True))) if is_linear else None


def _compared(comparison: Formula) -> Formula:
    varying = [side for side in comparison.arguments if side.variables]
    if len(comparison.variables) == 1:
        return variable(*comparison.variables)
    return apply("+", varying[0], apply("negative", varying[1])) if varying[1:] else varying[0]


def exit_features(absorbing: Formula) -> dict[str, Formula]:
    """By name: what each comparison reads, and the margin of each way that is more than that."""
    found: dict[str, Formula] = {}
    for number, way in enumerate(absorbing.alternatives(), 1):
        tests = [_compared(part) for part in way.parts() if part.operation in COMPARISONS]
        found |= {name: test for test in tests if (name := _name(test))}
        if way.variables and not (len(tests) == 1 and tests[0] in found.values()):
            found[f"the distance to exit {number}"] = way.margin()
    return found if len(found) <= _MOST else {"the distance to an exit": absorbing.margin()}
