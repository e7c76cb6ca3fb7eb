"""What a run measures on each draw, and the point estimate of each of those quantities."""

from typing import Any

import numpy as np
from scipy import sparse

from cluster.errors import require
from cluster.store import Variable
from flemingviot.committors.data import Data
from flemingviot.committors.options import Extras
from flemingviot.wording import name_states
from mcmc.evidence import FEW_CROSSINGS, crossings
from mcmc.measures import Committor, Functions, Measure, as_draw, layout
from mcmc.path_measure import OVERALL, PER_STATE, TransitionPaths
from mcmc.problem import Problem
from mcmc.samplers.protocol import Draws, Sampler
from mcmc.samplers.rows import off_diagonal

ALONG_STATES = "committor", *PER_STATE


class Study:
    """The point estimate has the off-diagonal `pattern` and the diagonal `stays`.

    They are the data's own, unless a sampler is `constrained`, as a reversible one is.
    """

    def __init__(
        self, data: Data, constrained: Sampler | None, lag: int, paths: bool, extras: Extras
    ) -> None:
        for name in extras.functions:
            require(
                name not in (*ALONG_STATES, *OVERALL, "history"),
                f"A function cannot be called {name!r}, which the result uses. Rename it.",
            )
        self.data, self._lag, self._functions = data, lag, extras.functions
        self._connected = data.connected("--paths") if paths else None
        weights = data.problem.weights
        self.pattern, self.stays = off_diagonal(weights), weights.diagonal()
        if constrained is not None:
            scale = weights.sum(axis=1) / (constrained.pattern.sum(axis=1) + constrained.stays)
            self.pattern, self.stays = constrained.pattern.copy(), constrained.stays * scale
            self.pattern.data *= np.repeat(scale, np.diff(self.pattern.indptr))
        self._point = as_draw(self.pattern, None if data.kind == "rates" else self.stays)
        self._committor = Committor(self.pattern, data.problem)
        self.solver = self._committor.solver
        self.variables: dict[str, Variable] = {}
        self.summary: dict[str, Any] = {}
        if extras.coordinates is not None:
            self._add_map(extras.coordinates)

        self._others = self._other_measures(self.pattern, self.stays)
        committor, complement = self.solver.exact(self.pattern.data)
        self.estimates = {"committor": committor}
        self.variables["committor_complement"] = Variable(("state",), data.spread(complement))
        for measure in self._others:
            self.estimates |= _by_name(measure, self._point)
            if isinstance(measure, TransitionPaths):
                self._add_routes(measure)
        if self._connected is not None and data.kind != "rates":
            self._note_few_crossings(data.problem.within(self._connected))

    def measures(self, sampler: Sampler) -> list[Measure]:
        """The measures for a sampler's draws, whose pattern a flat prior makes the wider one."""
        pattern = sampler.pattern
        if pattern.nnz == self.pattern.nnz:
            return [self._committor, *self._others]
        others = self._other_measures(pattern, sampler.stays)
        return [Committor(pattern, self.data.problem), *others]

    def _other_measures(self, pattern: sparse.csr_array, stays: np.ndarray) -> list[Measure]:
        measures: list[Measure] = []
        if self._connected is not None:
            measures.append(self._paths(pattern, self._connected))
        if self._functions:
            measures.append(Functions(pattern, stays, self._functions))
        return measures

    def _paths(self, pattern: sparse.csr_array, connected: np.ndarray) -> TransitionPaths:
        problem, seconds = self.data.problem, self._committor.seconds
        return TransitionPaths(pattern, problem, connected, self._lag, seconds)

    def _add_routes(self, paths: TransitionPaths) -> None:
        data, labels = self.data, self.data.labels
        flux, pathways = paths.routes(self._point)
        links = {"link_from": labels[flux.row], "link_to": labels[flux.col], "net_flux": flux.data}
        self.variables |= {name: Variable(("link",), values) for name, values in links.items()}
        self.summary["pathways"] = [
            pathway._replace(states=labels[pathway.states])._asdict() for pathway in pathways
        ]
        in_frames = data.kind == "trajectories" or self._lag > 1
        self.summary["time_unit"] = "frames" if in_frames else "the matrix's own unit"
        if self._connected is not None and not self._connected.all():
            self.data = data.noting(
                "The stationary law and the paths leave out the states with no way there and "
                f"back: {name_states(data.kept_labels[~self._connected])}."
            )

    def _note_few_crossings(self, problem: Problem) -> None:
        ends = problem.source, problem.target
        ways = {"to the target": ends, "back to the source": ends[::-1]}
        seen = {way: crossings(problem.weights, *sets) for way, sets in ways.items()}
        if few := [f"{count:.3g} {way}" for way, count in seen.items() if count < FEW_CROSSINGS]:
            self.data = self.data.noting(
                "The rate, the flux and the passage times rest on few crossings of a bottleneck: "
                f"{' and '.join(few)}. Read their intervals, not their estimates, or add data."
            )

    def _add_map(self, places: np.ndarray) -> None:
        data = self.data
        self.variables["coordinates"] = Variable(("state", "axis"), places)
        if self._connected is None:  # Otherwise the paths bring the free energy.
            energy = np.full(len(self.stays), np.nan)
            if (connected := data.problem.connected()) is not None:
                energy = _by_name(self._paths(self.pattern, connected), self._point)["free_energy"]
            self.variables["free_energy_mle"] = Variable(("state",), data.spread(energy))


def _by_name(measure: Measure, draw: Draws) -> dict[str, np.ndarray]:
    values = measure(draw)[0]
    return {name: values[columns] for name, columns in layout([measure]).items()}
