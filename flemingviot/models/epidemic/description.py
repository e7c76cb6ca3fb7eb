"""The keys of an epidemic."""

from typing import Any, ClassVar

from flemingviot.models.description import Expression, FormulaModel
from flemingviot.models.space import Space


class Epidemic(FormulaModel):
    """An SIS epidemic on a graph, killed when the last infected node recovers.

    An infected node recovers at rate `recovery`, and infects each neighbour at rate `infection`
    times the weight of the edge. Formulas may use `nodes`, the size of the graph. Observables and
    `progress` may also use `infected`, and `infected_degree`, the summed weight of their out-edges.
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

    def space(self) -> Space:
        from flemingviot.models.epidemic.space import EpidemicSpace

        return EpidemicSpace(self)
