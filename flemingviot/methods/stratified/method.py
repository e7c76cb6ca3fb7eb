"""The options of `stratified`, and the survey that lays its bins out."""

import itertools
import math
import reprlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from cluster.errors import InputError, require, whole_number
from flemingviot.methods.particles.method import ParticleMethod
from flemingviot.methods.stratified.bins import Bins
from flemingviot.methods.stratified.coarse import Solution
from flemingviot.methods.stratified.ensemble import Ensemble, Particles
from flemingviot.methods.stratified.kernels import Flows
from flemingviot.methods.stratified.rare_jumps import RareJump
from flemingviot.methods.stratified.strata import Strata, lay_out
from flemingviot.methods.stratified.survey import BinLayout
from flemingviot.methods.stratified.system import Migrants, Replica, StratifiedSystem
from flemingviot.models.model import Model
from flemingviot.runs.prepared import Prepared

MOST_BINS = 2048
MOST_BINNED_WORDS = 8192
"""The widest state that bins take."""


@dataclass(frozen=True)
class Stratified(ParticleMethod):
    name, needs_jumps = "stratified", False
    records = (
        *ParticleMethod.records,
        *(
            Strata,
            BinLayout,
            Bins,
            Replica,
            Ensemble,
            Particles,
            Flows,
            Solution,
            Migrants,
            RareJump,
        ),
    )

    bins: Any = None
    """The most; or for each feature, a list of the edges between them."""
    features: Any = None
    progress: Any = None
    """As the user named them. The model holds what they stand for."""
    chosen_because: str | None = None
    """What `auto` saw in its pilot run."""

    def __post_init__(self) -> None:
        is_listed = isinstance(self.bins, list | tuple) or np.ndim(self.bins)
        bins = _edges(self.bins) if is_listed else whole_number(self.bins, "--bins", 1, MOST_BINS)
        object.__setattr__(self, "bins", bins)

    def model_to_run(self, model: Model) -> Model:
        model = super().model_to_run(model)
        require(
            model.width <= MOST_BINNED_WORDS,
            f"a state of this model is {model.width:,} numbers, too many to keep particles in "
            f"every bin: stratified takes {MOST_BINNED_WORDS:,}. Use --method plain.",
        )
        return model

    def survey(self, model: Model, stream: np.random.Generator) -> tuple[Strata, np.ndarray]:
        return lay_out(model, self.bins, self.threads, stream)

    def system(self, prepared: Prepared) -> StratifiedSystem:
        system = StratifiedSystem(prepared, self.chosen_because)
        if self.bins is not None:
            system.alternative = f"leave --bins to the run, or {system.alternative}"
        return system


def _edges(given: Any) -> list[list[float]]:
    """From those along one feature, or a list of such."""
    remedy = "Give a number of bins, or for each feature a list of edges, strictly ascending."
    try:
        lists = given if len(given) and np.ndim(given[0]) else [given]
        edges = [np.asarray(one, float) for one in lists]
    except (TypeError, ValueError):
        raise InputError(f"bins is {reprlib.repr(given)}. {remedy}") from None
    for number, one in enumerate(edges, 1):
        place = f"The edges in bins along feature {number}"
        is_list = one.ndim == 1 and len(one) and not np.isnan(one).any()
        require(is_list, f"{place} are {reprlib.repr(one.tolist())}. {remedy}")
        for low, high in itertools.pairwise(one):
            require(low < high, f"{place} go from {low:g} to {high:g}. {remedy}")
    finite = [one[np.isfinite(one)].tolist() for one in edges]  # The outer bins are open anyway.
    count = math.prod(len(one) + 1 for one in finite)
    require(count <= MOST_BINS, f"these edges make {count:,} bins. Give at most {MOST_BINS:,}.")
    return finite
