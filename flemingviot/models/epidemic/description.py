"""The keys of an epidemic, and their checks."""

from typing import Any, ClassVar

from cluster.errors import require
from flemingviot.formulas.parsing import Scope
from flemingviot.formulas.tree import variable
from flemingviot.models.description import Expression, FormulaDescription
from flemingviot.models.epidemic.model import VARIABLES, EpidemicModel
from flemingviot.readers.graphs import Graph, read_graph

_RANGE = 1e100


class Epidemic(FormulaDescription):
    """An SIS epidemic on a graph, killed when the last infected node recovers.

    An infected node recovers at rate `recovery`, and infects each neighbour at rate `infection`
    times the weight of the edge. Formulas may use `nodes`, the size of the graph. Observables and
    `features` may also use `infected`, and `infected_degree`, the summed weight of their out-edges.
    """

    kind: ClassVar[str] = "sis"
    path_keys: ClassVar[tuple[str, ...]] = ("graph",)

    graph: Any
    """A file, a list of edges, an adjacency matrix, a data frame or a NetworkX graph."""
    infection: Expression
    recovery: Expression = 1.0
    directed: bool | None = None
    """Whether infection passes only from an edge's first node to its second, or row to column."""
    weighted: bool = True
    """If false, every edge has weight 1."""
    columns: str | list[str] | None = None
    """The role of each column of the graph's table, as in "time,from,to"."""

    def build(self) -> EpidemicModel:
        graph = read_graph(self.graph, self.directed, self.weighted, self.columns)
        keys = self.model_dump(by_alias=True, exclude={"graph"})
        keys |= {"kind": self.kind, "graph": graph._asdict()}
        scope = Scope(VARIABLES, {"nodes": float(len(graph.labels)), **self.parameters})
        rates, observables = self._rates(scope, graph), {"infected": variable("infected")}
        for name, formula in self.observable_formulas(scope).items():
            require(
                observables.setdefault(name, formula) == formula,
                f"observables.{name}: {name} is built in. Give yours another name.",
            )
        return EpidemicModel(keys, graph, rates, observables, self.feature_formulas(scope))

    def _rates(self, scope: Scope, graph: Graph) -> tuple[float, float]:
        infection = scope.number(self.infection, "infection")
        recovery = scope.number(self.recovery, "recovery")
        require(infection >= 0, f"infection is {infection:g}. Give a rate of 0 or more.")
        require(
            1 / _RANGE < recovery < _RANGE,
            f"recovery is {recovery:g}. Give a positive rate, from 1e-100 to 1e100.",
        )
        require(
            infection * float(graph.weights.max()) < _RANGE * recovery,
            "infection, times the largest weight, is over 1e100 times recovery. Check the units.",
        )
        return infection, recovery
