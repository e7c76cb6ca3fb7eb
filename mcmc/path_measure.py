"""Transition paths as a measure: on the strongly connected part of each draw, in frames."""

import numpy as np
from scipy import sparse

from mcmc.problem import Problem
from mcmc.samplers.protocol import Draws
from mcmc.solving.paths import PathSolver
from mcmc.solving.pathways import Pathway, dominant_pathways

PER_STATE = "stationary", "free_energy", "backward_committor"
OVERALL = "flux", "rate", "passage_forward", "passage_backward"
# Paths take this many eliminations and solves for each one that a committor takes.
_RELATIVE_COST = 8


class TransitionPaths:
    """`connected` masks the strongly connected set; other states get NaN. A step is `lag` long."""

    needs_stays = True

    def __init__(
        self,
        pattern: sparse.csr_array,
        problem: Problem,
        connected: np.ndarray,
        lag: int,
        committor_seconds: float,
    ) -> None:
        self.widths = dict.fromkeys(PER_STATE, len(connected)) | dict.fromkeys(OVERALL, 1)
        self.seconds = _RELATIVE_COST * committor_seconds
        self._connected, self._lag = connected, lag
        rows, columns = pattern.tocoo().coords
        self._entries = np.flatnonzero(connected[rows] & connected[columns])
        self._part = problem._replace(weights=pattern).within(connected)
        self._solver = PathSolver(self._part.weights, self._part.source, self._part.target)

    def __call__(self, draws: Draws) -> np.ndarray:
        paths, lag = self._solver.solve(self._restricted(draws)), self._lag
        per_state = np.full((len(PER_STATE), len(draws.moves), len(self._connected)), np.nan)
        per_state[..., self._connected] = [getattr(paths, name) for name in PER_STATE]
        with np.errstate(over="ignore"):
            times = paths.passage_forward * lag, paths.passage_backward * lag
        return np.column_stack([*per_state, paths.flux / lag, paths.rate / lag, *times])

    def routes(self, draw: Draws) -> tuple[sparse.coo_array, list[Pathway]]:
        """One matrix's net flux and dominant pathways. States are positions in the whole input."""
        part = self._part
        flux = self._solver.net_flux(self._restricted(draw)) / self._lag
        pathways = dominant_pathways(flux, part.source, part.target)
        links = flux.tocoo()
        whole = sparse.coo_array(
            (links.data, (part.kept[links.row], part.kept[links.col])), (part.kept[-1] + 1,) * 2
        )
        return whole, [pathway._replace(states=part.kept[pathway.states]) for pathway in pathways]

    def _restricted(self, draws: Draws) -> Draws:
        if self._connected.all():
            return draws
        log_stays = None if draws.log_stays is None else draws.log_stays[:, self._connected]
        return Draws(draws.moves.take(self._entries, axis=1), log_stays)
