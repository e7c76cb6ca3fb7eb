"""The source of an `Equation`'s subclass of a scheme: its `SchemeFormulas`."""

import math
from collections.abc import Mapping

import numpy as np

from flemingviot.formulas.derivatives import derivative
from flemingviot.formulas.tree import COMPARISONS, Formula, apply, fold, number, variable
from flemingviot.formulas.vector_code import IMPORTS, VectorMethods
from flemingviot.models.diffusion.chain import Axis
from flemingviot.models.diffusion.edges import ROUNDING
from flemingviot.models.diffusion.equation import Equation
from flemingviot.models.process import FEWEST_VECTORS

_HEAD = """
from flemingviot.models.diffusion import schemes


class Generated(schemes.{scheme}):
    __slots__, size = (), {size}

    def dimension(self):
        return {dimension}

    def normal_count(self):
        return {normals}

    def tableau(self):
        return schemes.{tableau}

    def has_killing(self):
        return {kills}
"""
_ZERO, _ROOT = number(0), variable("the root")


def _sum(*parts: Formula) -> Formula:
    return fold("+", list(parts))


def _product(*parts: Formula | float) -> Formula:
    return fold("*", [one if isinstance(one, Formula) else number(one) for one in parts])


def _less(left: Formula, right: Formula) -> Formula:
    return apply("+", left, apply("negative", right))


def _entry(array: str, k: int) -> Formula:
    return variable(f"{array}[{k}]")


def _moved(formula: Formula, places: Mapping[str, Formula]) -> Formula:
    return formula.with_parts({variable(name): place for name, place in places.items()})


def _gap(
    equation: Equation, condition: Formula, holds: bool = True, is_way: bool = True
) -> Formula:
    """2 d(x) d(y), for the distances in units of the noise to where a condition `holds`, or fails.

    Each comparison is taken as a plane, so that a step right across a strip is seen to enter it.
    One that `is_way` out by itself does not hold at x, and its gap is negative if it does at y.
    """
    operation, sides = condition.operation, condition.arguments
    if operation == "not":
        return _gap(equation, sides[0], not holds, is_way)
    if operation in ("and", "or"):
        either = (operation == "or") == holds
        left, right = (_gap(equation, one, holds, is_way and either) for one in sides)
        return apply("where", apply("<" if either else ">", left, right), left, right)
    end = {name: _entry("y", k) for k, name in enumerate(equation.names)}
    middle = {name: _product(0.5, _sum(variable(name), end[name])) for name in end}
    margin = (condition if holds else apply("not", condition)).margin()
    terms = [
        _product(noise, apply("**", slope, number(2)))
        for name, noise in zip(equation.names, equation.noises, strict=True)
        if noise != _ZERO and (slope := derivative(margin, name)) != _ZERO
    ]
    noise, both = _moved(_sum(*terms or [_ZERO]), middle), (margin, _moved(margin, end))
    if terms and not noise.variables and noise.value > 0 and operation in COMPARISONS:
        clear = (apply("where", apply("<", one, _ZERO), _ZERO, one) for one in both)
        return _product(*(both if is_way else clear), apply("/", number(2), noise))
    is_met = apply("or" if holds else "and", condition, _moved(condition, end))
    bridge = apply("/", _sum(_product(2, *both), number(1e-300)), apply("abs", noise))
    return apply("where", is_met, *((_ZERO, bridge) if holds else (bridge, _ZERO)))


def _kick(equation: Equation, j: int) -> Formula:
    """Platen's noise of weak order two along axis j, which takes no derivatives.

    Products of further normals stand for the areas that two axes' noises enclose.
    """
    names, noises, count = equation.names, equation.noises, len(equation.names)
    spreads = [apply("sqrt", apply("max", noise, _ZERO)) for noise in noises]
    own, read = spreads[j], [r for r in range(count) if names[r] in noises[j].variables]
    ahead = {
        names[r]: _sum(variable(names[r]), _product(_ROOT, _ROOT, _entry("b", r))) for r in read
    }
    level, slopes = [_product(4, _spread(noises[j]))], []
    for r in sorted({j, *read}):
        start = ahead if r == j else {}
        centre, reach = start.get(names[r], variable(names[r])), _product(_ROOT, spreads[r])
        up, down = (_moved(own, start | {names[r]: side(centre, reach)}) for side in (_sum, _less))
        area = _product(np.sign(r - j), _entry("xi", count + r), _entry("xi", count + j))
        both = _sum(_product(_entry("xi", r), _entry("xi", j)), number(-1) if r == j else area)
        level.append(_less(_sum(up, down), _product(2, own)))
        slopes.append(_product(_less(up, down), both))
    return _product(0.25, _ROOT, _sum(_product(_sum(*level), _entry("xi", j)), *slopes))


def _spread(noise: Formula) -> Formula:
    is_sound = apply(">", noise, number(-ROUNDING))
    return apply("sqrt", apply("where", is_sound, apply("abs", noise), number(math.nan)))


def _around(axis: Axis) -> Formula:
    """The place on a circle."""
    low = number(axis.low, f"{axis.name} from")
    period = number(axis.high - axis.low, f"{axis.name} period")
    return _sum(low, apply("%", _less(variable(axis.name), low), period))


def write(equation: Equation) -> tuple[str, np.ndarray]:
    """With its constants."""
    axes, count = equation.axes, len(equation.axes)
    names = {axis.name: f"x[{k}]" for k, axis in enumerate(axes)} | {_ROOT.name: "root"}
    names |= {f"{one}[{k}]": f"{one}[{k}]" for one in ("y", "b", "xi") for k in range(2 * count)}

    methods = VectorMethods(names)
    circles = {axis.name: _around(axis) for axis in axes if axis.periodic}
    varying = [k for k, noise in enumerate(equation.noises) if noise.variables]
    is_crossed = any(equation.noises[k].variables - {axes[k].name} for k in varying)
    text = IMPORTS + _HEAD.format(
        scheme="Overdamped" if equation.friction is None else "Inertial",
        size=max(2 * count + 1, FEWEST_VECTORS, len(equation.features)),
        dimension=count,
        normals=len(equation.forces) * (1 + is_crossed),
        tableau="HEUN" if varying else "CLIMBING",
        kills=bool(equation.killing.variables or equation.killing.value),
    )
    way_out = equation.exit
    for signature, values in {
        "write_forces(self, x, values)": {
            k: _moved(one, circles) for k, one in enumerate(equation.forces)
        },
        "write_spreads(self, x, values)": dict(enumerate(map(_spread, equation.noises))),
        "write_kicks(self, x, b, xi, root, values)": {k: _kick(equation, k) for k in varying},
        "write_features(self, x, values)": dict(enumerate(equation.features.values())),
    }.items():
        text += methods.write(signature, values)
    for signature, result in {
        "killing_at(self, x)": equation.killing,
        "wall_at(self, x)": fold("or", equation.walls(absorbing=False) or [_ZERO]),
        "exit_at(self, x)": way_out or _ZERO,
        "gap_between(self, x, y)": _gap(equation, way_out) if way_out else number(math.inf),
    }.items():
        text += methods.write(signature, {}, result)
    return text + methods.functions, methods.numbers
