"""States on the brink of each exit of an `Equation`, found from its formulas and not by chance."""

import numpy as np

from flemingviot.formulas.derivatives import derivative
from flemingviot.formulas.tree import COMPARISONS, Formula, apply, number
from flemingviot.models.diffusion.chain import ends_of
from flemingviot.models.diffusion.equation import Equation

_PROJECTIONS, _HALVINGS = 40, 30
# In widths of the well: how far a projection goes past the boundary, and at most in all.
_OVERSHOOT, _LONGEST = 1e-3, 30.0


def _projected(
    equation: Equation, condition: Formula, starts: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """To where the condition holds, by Newton's steps that are shortest in these `widths`."""
    margin, states = condition.margin(), starts.copy()
    columns = [k for k, name in enumerate(equation.names) if name in margin.variables]
    formulas = margin, *(derivative(margin, equation.names[k]) for k in columns)
    low, high = ends_of(equation.axes)
    for _ in range(_PROJECTIONS * bool(columns)):
        if not (short := condition.evaluate(equation.points(states)) == 0).any():
            break
        left, slopes = np.hsplit(equation.at(formulas, states[short]), [1])
        norms = np.linalg.norm(slopes * widths[columns], axis=1, keepdims=True)
        lengths = np.minimum(left / norms + _OVERSHOOT, _LONGEST)
        moves = lengths * slopes * widths[columns] ** 2 / norms
        states[np.ix_(short, columns)] -= np.nan_to_num(moves)
        states = states.clip(low, high)
    return states


def brinks(equation: Equation, well: np.ndarray, hazard: float) -> tuple[np.ndarray, np.ndarray]:
    """As `Model.brinks`. Each state of the well goes to each exit by a short way."""
    widths = well.std(axis=0) + 1e-12 * np.abs(well).max() + 1e-100
    kills = apply(">", equation.killing, number(hazard))
    tests = [part for part in equation.killing.parts() if part.operation in COMPARISONS]
    conditions = [kills, *tests, *(apply("not", test) for test in tests)]
    conditions += equation.exit.alternatives() if equation.exit else []

    def are_safe(states: np.ndarray) -> np.ndarray:
        return equation.are_live(states) & (kills.evaluate(equation.points(states)) == 0)

    starts = np.vstack([well.mean(axis=0), well])
    starts = starts[are_safe(starts)]
    with np.errstate(all="ignore"):
        outer = np.vstack([_projected(equation, one, starts, widths) for one in conditions])
        inner, arrived = np.tile(starts, (len(conditions), 1)), ~are_safe(outer)
        inner, outer = inner[arrived], outer[arrived]
        for _ in range(_HALVINGS):
            is_safe = are_safe(middle := (inner + outer) / 2)[:, None]
            inner, outer = np.where(is_safe, middle, inner), np.where(is_safe, outer, middle)
    return inner, widths
