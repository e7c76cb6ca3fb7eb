"""The source of a model's subclass of `Walk`. Each formula is written once, so that it is short."""

from typing import NamedTuple

import numpy as np

from flemingviot.formulas.generated import Body
from flemingviot.formulas.tree import Formula, fold, number
from flemingviot.models.diffusion.chain import GridChain

# An axis may be tracked if its rates depend on more axes than this, and the code stays so short.
_FEW_AXES, _MOST_DRIFT_LINES = 3, 600

_HEAD = """\
from flemingviot.models.diffusion.walk import Walk


class Generated(Walk):
    __slots__ = ()

    def axis_count(self):
        return {}
"""


class Source(NamedTuple):
    """The text, and what goes with it."""

    text: str
    constants: np.ndarray
    acts: np.ndarray
    trackable: list[int]
    """The axes whose drifts it can track."""


def _groups(chain: GridChain) -> dict[tuple[int, ...], list[Formula]]:
    """The terms of the fields, by the axes in whose fields they are."""
    if chain.potential is None:
        return {(k,): [field] for k, field in enumerate(chain.fields)}
    groups: dict[tuple[int, ...], list[Formula]] = {}
    for term in chain.potential.terms():
        groups.setdefault(tuple(chain.axes_of(term)), []).append(term)
    return groups


def _trackable(chain: GridChain, names: dict[str, str]) -> dict[int, Formula]:
    body, drifts = Body([]), {}
    for k, field in enumerate(chain.fields):
        if len(field.variables) > _FEW_AXES:
            drifts[k] = chain.drift(k)
            body.value(drifts[k], names)
            if len(body.lines) > _MOST_DRIFT_LINES:
                return {}
    return drifts


def write(chain: GridChain, features: list[Formula]) -> Source:
    constants: list[Formula] = []
    names = {axis.name: f"x{k}" for k, axis in enumerate(chain.axes)}

    def head(signature: str, formulas: list[Formula]) -> str:
        used = sorted({k for formula in formulas for k in chain.axes_of(formula)})
        points = "".join(f"        x{k} = places[{k}].point\n" for k in used)
        arrays = "constants, places = self.constants, self.places"
        return f"\n    def {signature}:\n        {arrays}\n{points}"

    def method(signature: str, *formulas: Formula) -> str:
        body = Body(constants)
        values = ", ".join([body.value(formula, names) for formula in formulas])
        return f"{head(signature, list(formulas))}{body.text(2)}        return {values}\n"

    groups = _groups(chain)
    acts = np.zeros((len(chain.axes), len(groups)), bool)
    text = _HEAD.format(len(chain.axes)) + head("field_here(self, k)", list(chain.fields))
    text += "        total, acts = 0.0, self.acts[k]\n"
    for group, (axes, terms) in enumerate(groups.items()):
        acts[list(axes), group], body = True, Body(constants)
        value = body.value(fold("+", terms), names)
        text += f"        if acts[{group}]:\n{body.text(3)}            total += {value}\n"
    text += "        return total\n"

    drifts, body = _trackable(chain, names), Body(constants)
    for k, drift in drifts.items():
        value = body.value(drift, names)
        body.lines.append(f"places[{k}].drift = {value}")
    text += head("track_drifts(self)", list(drifts.values())) + body.text(2)

    region = chain.absorbing
    text += method("killing_here(self)", chain.killing)
    text += method("absorbed_here(self)", region or number(0))
    text += method("margin_here(self)", region.margin() if region else number(np.inf))
    body = Body(constants)
    body.fill(features, names)
    text += head("features(self, walker, values)", features) + body.text(2)
    return Source(text, np.array([constant.value for constant in constants]), acts, list(drifts))
