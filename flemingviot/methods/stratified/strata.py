"""How a stratified run is laid out, by two surveys that learn their bins apart."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from cluster.errors import require
from flemingviot.methods.stratified import bins as mapping
from flemingviot.methods.stratified.directions import (
    Directions,
    directions,
    own_directions,
    value_names,
)
from flemingviot.methods.stratified.matrix_bins import bins_from_rates
from flemingviot.methods.stratified.rare_jumps import rare_jumps
from flemingviot.methods.stratified.stratifier import Stratifier, values_of
from flemingviot.methods.stratified.survey import BinLayout, BinSurvey
from flemingviot.methods.stratified.ways_out import ways_out, ways_to_brinks
from flemingviot.models.jumps import JumpModel
from flemingviot.models.matrix.model import MatrixModel
from flemingviot.models.model import Model
from flemingviot.wording import counted

SURVEYS, _STARTS = 2, 32


class Strata(NamedTuple):
    layouts: Sequence[BinLayout]
    """Replicas take them in turn. Results are in the bins of the first."""
    centres: np.ndarray
    """As (bin, coordinate)."""
    coordinates: Sequence[str]
    attempt_rate: float
    """The work for each particle of a full bin, in unit time."""
    full_bins: float
    """All the particles, over the most that a bin holds."""
    particles: int
    """Enough in a bin for a few to climb the steeper slopes at every segment."""
    rare_jumps: Sequence[Any] = ()
    """For a model, each `RareJump` that is not shed."""
    ways_out: tuple[Any, ...] | None = None
    """For a model, the fields of its `WaysOut`."""
    unfinished: str = ""
    """A route that a survey had not followed to its end."""
    relaxation: float = 0.0
    """As in `Directions`."""

    @property
    def routes(self) -> list[str]:
        return list(dict.fromkeys(route for layout in self.layouts for route in layout.routes))


def _settled(model: Model, survey: int, stream: np.random.Generator) -> np.ndarray:
    """From the starts of the replicas that will use this survey's bins."""
    replicas = range(survey, 4 * SURVEYS, SURVEYS)
    rows = np.concatenate([model.starts(_STARTS, replica, stream) for replica in replicas])
    return Stratifier(model, mapping.one_bin(), 1.0).settled(rows, stream)[0].rows


def _centres(model: Model, along: Directions, survey: BinSurvey) -> tuple[np.ndarray, list[str]]:
    """The mean in each bin of the values that the bins read, in the user's terms."""
    bins, origin, (rows, weights, places) = survey.stratifier.bins, model.origin, survey.everyone
    own, names = len(origin.features.names), value_names(model)
    columns = np.arange(own) if origin.features.are_given else np.unique(bins.columns)
    columns = columns if len(columns) else np.flatnonzero(along.matrix[0])
    values = values_of(model, rows, own)
    if columns.max() >= own:
        values = np.hstack([values, origin.decode(model.origin_states(rows))])
    sums = [np.bincount(places, weights * one, bins.number) for one in values[:, columns].T]
    masses = np.bincount(places, weights, bins.number)
    filled = np.flatnonzero(masses)
    nearest = filled[np.abs(filled - np.arange(bins.number)[:, None]).argmin(axis=1)]
    return np.transpose(sums)[nearest] / masses[nearest, None], [names[k] for k in columns]


def _given_bins(model: Model, along: Directions, bins: Any) -> tuple[Any, np.ndarray | None]:
    """Those that need no learning, or None; and for a matrix's, each one's cost of the exit."""
    if isinstance(bins, list):
        require(
            len(bins) == len(along.names),
            f"bins has {counted(len(bins), 'list')} of edges, for these features: "
            f"{', '.join(along.names) or 'none'}. Give one list for each of the `features`.",
        )
        return mapping.grid(along.matrix, bins), None
    if isinstance(model, MatrixModel) and not along.names:
        member, costs = bins_from_rates(model.chain.rates, model.tables.killing, bins)
        return mapping.of_states(member), costs[:, None]
    return None, None


def _with_ways_out(strata: Strata, survey: BinSurvey, stream: np.random.Generator) -> Strata:
    model, seen, origin = survey.stratifier.model, survey.seen, survey.stratifier.model.origin
    if not (isinstance(model, JumpModel) and isinstance(origin, JumpModel)):
        rough = survey.ensemble.solution.rate, strata.layouts[0].duration
        ways = ways_to_brinks(model, seen.rows, seen.weights, *rough, stream)
        return strata._replace(ways_out=ways and tuple(ways))
    rate = survey.ensemble.solution.rate + model.shift
    ways = ways_out(origin, model.origin_states(seen.rows), seen.weights, rate, stream)
    jumps = () if isinstance(model, MatrixModel) else rare_jumps(survey.stratifier, seen, stream)
    return strata._replace(rare_jumps=jumps, ways_out=ways and tuple(ways))


def lay_out(
    model: Model, bins: Any, threads: int, stream: np.random.Generator
) -> tuple[Strata, np.ndarray]:
    """And states that cover the law. `bins` is the most, or the edges along each feature."""
    features, streams = model.origin.features, stream.spawn(SURVEYS)
    starts = [_settled(model, k, streams[k]) for k in range(SURVEYS)]
    everyone = np.concatenate(starts)
    require(
        not features.are_given
        or np.isfinite(values_of(model, everyone, len(features.names))).all(),
        "a feature or progress is infinite or undefined at some states. Make it finite at all.",
    )
    along = own_directions(model) if isinstance(bins, list) else directions(model, everyone, stream)
    given, costs = _given_bins(model, along, bins)
    surveys = [BinSurvey(model, along, *own) for own in zip(starts, streams, strict=True)]
    pool = ThreadPoolExecutor(min(threads, SURVEYS))
    try:
        layouts = list(pool.map(lambda one: one.tune(given) if given else one.learn(bins), surveys))
    finally:  # So that Ctrl-C, or one's fault, does not wait for the rest.
        for survey in surveys:
            survey.abandon()
        pool.shutdown(wait=False, cancel_futures=True)
    sizes, rates = np.mean([survey.sizes for survey in surveys], axis=0).tolist()
    strata = Strata(
        layouts,
        *(_centres(model, along, surveys[0]) if costs is None else (costs, ["cost of the exit"])),
        attempt_rate=rates,
        full_bins=sizes,
        particles=max(survey.per_bin for survey in surveys),
        unfinished=max(survey.unfinished for survey in surveys),
        relaxation=along.relaxation,
    )
    return _with_ways_out(strata, surveys[0], stream), np.concatenate(
        [one.seen.rows for one in surveys]
    )
