"""The bins of stores up to version 0.4: a grid along one or two coordinates.

A store has the grid, but unless its states are enumerated, not what the grid lies along. So the
model is given those coordinates as its features, by the rules that chose them.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from flemingviot.formulas.tree import Formula, fold, variable
from flemingviot.methods.stratified import bins as mapping
from flemingviot.models import kinds
from flemingviot.models.custom.program import QUANTITIES
from flemingviot.models.diffusion.earlier_coordinates import earlier_coordinates
from flemingviot.models.jumps import HAZARD
from flemingviot.models.matrix.model import MatrixModel
from flemingviot.models.model import Features
from flemingviot.models.reactions.boundary import Boundary
from flemingviot.models.reactions.directions import formula_text
from flemingviot.models.reactions.network import Network

_CLEARLY_BETTER = 0.15


def _of_network(network: Network) -> list[Formula]:
    """The counts that fix all the others; or else what `absorbing` reads, and what drives that."""
    changes = {k: [dict(one.change).get(k, 0) for one in network.channels] for k in network.species}
    watched, chosen = network.absorbing.variables, list[str]()
    for name in sorted(changes, key=lambda name: name not in watched):
        if len(chosen) < 3 and np.linalg.matrix_rank([changes[k] for k in (*chosen, name)]) > len(
            chosen
        ):
            chosen.append(name)
    if len(chosen) < 3:
        return list(map(variable, chosen))
    boundary = Boundary(network.absorbing, multiples=False)
    gauges = list(map(boundary.formula, boundary.gauges))
    if len(gauges) > 2:
        return [network.absorbing.margin()]
    shifting = [one for one in network.channels if boundary.shift(one.change)]
    drivers = {k for one in shifting for k in one.propensity.variables if any(changes[k])} - watched
    others = sorted(drivers) if gauges else network.species
    return [*gauges, fold("+", list(map(variable, others)))][:2] if others else gauges


def _along_own_coordinate(model: Any) -> Any:
    """With one feature: the observable, energy or sum that best told where killing is."""
    trial = copy.copy(model)
    trial.wells = None
    rows = trial.dispersed(32, np.random.default_rng(0))
    choices = [(slot,) for slot in range(QUANTITIES, len(model.code.roles))]
    values = np.vstack([trial.evaluate(np.array(choices, int).ravel(), rows), rows.sum(axis=1)])
    hazards = trial.rates(rows)[:, HAZARD]
    with np.errstate(all="ignore"):
        scores = np.abs(np.corrcoef(hazards > hazards.mean(), values)[0, 1:])
        varies = np.isfinite(values).all(axis=1) & (np.ptp(values, axis=1) > 0)
    scores = np.where(varies, np.nan_to_num(scores), -1.0)
    best = int(np.argmax(scores >= scores.max() - _CLEARLY_BETTER))
    code = replace(model.code, features=[*choices, ()][best])
    along = type(model)(model.description, lambda: code)
    along.wells, along.features = model.wells, Features(("progress",), are_given=True)
    return along


def earlier_bins(model: Any, grid: dict[str, Any]) -> tuple[Any, mapping.Bins]:
    """The model to run, and its bins."""
    count = 1 + (grid["bins"].shape[1] > 1)
    lows, widths = grid["lows"][:count], grid["widths"][:count]
    edges = [lows[k] + widths[k] * np.arange(1, grid["bins"].shape[k]) for k in range(count)]
    if not isinstance(model, MatrixModel) and not model.features.are_given:
        kind = model.description["kind"]
        if kind == "custom":
            model = _along_own_coordinate(model)
        elif kind != "sis":
            old = (
                _of_network(model.network)
                if kind == "reactions"
                else earlier_coordinates(model.chain)
            )
            texts = [formula_text(one) for one in old] + ["0", "0.0"]
            wells, model = (
                model.wells,
                kinds.restored(model.description | {"features": texts[:count]}, None),
            )
            model.wells = wells
    bins = mapping.grid(np.eye(count), edges).flattened()[0]
    if isinstance(model, MatrixModel):
        bins = bins._replace(by_state=bins.at(grid["positions"]))
    return model, bins
