"""A weighted graph, from whatever holds it. Entry (u, v) is the weight of the edge from u to v."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from cluster.errors import InputError, require
from flemingviot.readers import files, graph_files
from flemingviot.readers.cells import is_number
from flemingviot.readers.columns import Column
from flemingviot.readers.graph_files import MAX_NODES
from flemingviot.readers.labels import label_array
from flemingviot.readers.loading import load
from flemingviot.readers.matrices import LabelledMatrix, checked_matrix, matrix_of
from flemingviot.readers.pair_roles import pairs_of
from flemingviot.readers.roles import Columns, Roles, roles_of
from flemingviot.readers.tables import Table, array_of, is_frame, table_in_memory
from flemingviot.wording import counted

MAX_EDGES = 100_000_000

_KINDS = "Give a file, a list of edges, an adjacency matrix, a data frame or a NetworkX graph."
_ENDS = "from", "to"
_HINT = 'In a model, write it as columns = "…". With weighted = false, no column is a weight.'


class Graph(NamedTuple):
    weights: sparse.csr_array
    """Positive, with none on the diagonal. An undirected edge is there in both directions."""
    labels: np.ndarray
    notes: tuple[str, ...]
    read: str = ""


def read_graph(
    source: Any, directed: bool | None = None, weighted: bool = True, columns: Columns = None
) -> Graph:
    """Read any source, or the fields of a `Graph` as a description keeps them."""
    if isinstance(source, dict):
        require(sparse.issparse(source.get("weights")), f"graph is a table of keys. {_KINDS}")
        return Graph(**source)
    name, nodes = str(source) if files.is_path(source) else "graph", None
    kind = files.format_of(Path(source)) if files.is_path(source) else ""
    if kind in files.GRAPHS:
        source, nodes = graph_files.read_markup(Path(source), kind)
    if hasattr(source, "is_directed") and hasattr(source, "nodes"):
        directed = source.is_directed() if directed is None else directed
        return _joined(*_of_networkx(source, nodes, name, weighted, columns), directed, weighted)
    found = graph_files.read_edges(source) if kind in files.TABLES else _table(source, columns)
    if not isinstance(found, Table):
        return _joined(checked_matrix(found, name), {}, directed, weighted)
    roles = _roles(found, weighted, columns)
    matrix = matrix_of(found, roles)
    if matrix.listed:
        matrix, directed = graph_files.as_declared(matrix, found, directed)
    return _joined(matrix, roles, directed, weighted)


def _table(source: Any, columns: Columns) -> Any:
    """The source as a table, unless it is a sparse matrix."""
    source, name = load(source, "graph", columns)
    if not isinstance(source, Iterable):
        raise InputError(f"graph is {source!r:.60}. {_KINDS}")
    if sparse.issparse(source):
        return source
    if is_frame(source) or isinstance(source, np.ndarray):
        return table_in_memory(source, name, columns is None)
    # An edge may lack its weight, or have NetworkX's dictionary in its place.
    rows = [[*row] if isinstance(row, list | tuple | np.ndarray) else [row] for row in source]
    for row in (row for row in rows if row and isinstance(row[-1], Mapping)):
        row[2:] = [row[-1]["weight"]] if "weight" in row[-1] else []
    is_mixed = set(map(len, rows)) == {2, 3}
    return table_in_memory([(*row, 1)[:3] for row in rows] if is_mixed else rows, name)


def _roles(table: Table, weighted: bool, columns: Columns) -> Roles:
    def heeded(roles: Roles) -> Roles:
        return roles if weighted or "to" not in roles else {k: roles[k] for k in _ENDS}

    use = pairs_of("weight")
    heeding = use._replace(readings=lambda _: [*map(heeded, use.readings(table))], hint=_HINT)
    return heeded(roles_of(table, heeding, columns))


def _of_networkx(
    graph: Any, nodes: list[Any] | None, name: str, weighted: bool, columns: Columns
) -> tuple[LabelledMatrix, Roles]:
    """Only a file's graph comes with `nodes`, and there any attribute may be the weight."""
    labels = label_array(int(x) if isinstance(x, Integral) else x for x in nodes or graph.nodes)
    require(len(labels), f"{name} has no nodes. Add some.")
    require(len(set(labels)) == len(labels), f"{name}: two nodes print alike. Rename one of them.")
    position, edges = {node: k for k, node in enumerate(graph.nodes)}, [*graph.edges(data=True)]
    values = sparse.csr_array((len(labels),) * 2)
    if not edges:
        return LabelledMatrix(values, labels, name), {}
    defaults = graph.graph.get("edge_default", {})
    keys = sorted(set(defaults).union(*(data for *_, data in edges))) if nodes else ["weight"]
    ends = [Column(np.array([position[e[k]] for e in edges]), end) for k, end in enumerate(_ENDS)]
    cells = ([data.get(key, defaults.get(key, 1)) for *_, data in edges] for key in keys)
    parts = list(map(Column, map(array_of, cells), keys))
    parts = [c for c in parts if c.is_numeric or c.name == "weight" or all(map(is_number, c.cells))]
    table = Table(name, ends + parts, lambda row: f"{name}, edge {edges[row][:2]}", True)
    roles = _roles(table, weighted, columns)
    require(
        ends == [*roles.get("from", ()), *roles.get("to", ())],
        f"{name} has its own ends. Start columns with from,to.",
    )
    matrix = matrix_of(table, roles)
    listed = matrix.values.tocoo()
    values = sparse.csr_array((listed.data, matrix.labels[np.array(listed.coords)]), values.shape)
    return replace(matrix, values=values, labels=labels), roles


def _joined(matrix: LabelledMatrix, roles: Roles, directed: bool | None, weighted: bool) -> Graph:
    nodes, notes, loops = len(matrix.labels), list(matrix.notes), matrix.values.diagonal()
    require(
        nodes <= MAX_NODES and matrix.values.nnz <= MAX_EDGES,
        f"{matrix.name} has {nodes:,} nodes and {matrix.values.nnz:,} edges, and the limits are "
        f"{MAX_NODES:,} and {MAX_EDGES:,}. Give a part of it.",
    )
    weights = sparse.csr_array(matrix.values - sparse.diags_array(loops))
    is_negative = (weights.data < 0) & weighted
    replace(matrix, values=weights).refuse_entries(is_negative, "Weights cannot be negative.")
    if count := np.count_nonzero(loops):
        notes.append(f"Self-loops were left out ({count:,}), as no node infects itself.")
    if directed is None and not matrix.listed and _disagreeing(abs(weights)).nnz:
        directed = bool(sparse.tril(weights).nnz and sparse.triu(weights).nnz)
        guess = "is not symmetric, so it was taken as directed, with rows infecting columns"
        guess = guess if directed else "has one triangle only, so it was taken as undirected"
        notes.append(f"The graph {guess}. Set directed to true or false to decide.")
    are_contacts = matrix.listed == "pairs" and "time" in roles
    if not weighted or (matrix.listed == "pairs" and not are_contacts):
        if matrix.listed and (repeats := int(weights.sum()) - weights.nnz):
            notes.append(f"Edges that are listed again ({repeats:,}) count once.")
        weights.data[:] = 1
    if not directed and not are_contacts:
        weights = _undirected(weights, matrix, directed is not None, notes)
    elif not directed and (_disagreeing(weights).nnz or not _are_mirrored(roles)):
        weights = weights + weights.T
    ways, edge = (1, "directed edge") if directed else (2, "edge")
    read = f"{counted(nodes, 'node')} and {counted(weights.nnz // ways, edge)}"
    if are_contacts:
        read += f", weighted by {counted(int(weights.sum()) // ways, 'contact')}"
    return Graph(weights, matrix.labels, tuple(notes), read + matrix.account)


def _are_mirrored(roles: Roles) -> bool:
    """Whether each contact is listed from both sides, and so twice."""
    rows = {*zip(*(roles[role][0].cells.tolist() for role in ("time", "from", "to")), strict=True)}
    return all((time, head, tail) in rows for time, tail, head in rows)


def _disagreeing(weights: sparse.csr_array) -> sparse.csr_array:
    """Where the two directions differ by more than rounding."""
    return abs(weights - weights.T) > 1e-6 * (weights + weights.T)


def _undirected(
    weights: sparse.csr_array, edges: LabelledMatrix, stated: bool, notes: list[str]
) -> sparse.csr_array:
    """An edge that is listed in both directions is one edge."""
    mutual = weights * (weights.T > 0)
    tails, heads = _disagreeing(mutual).nonzero()
    if len(tails):
        tail, head = tails[0], heads[0]
        require(
            stated,
            f"{edges.name}: the edge from {edges.labels[tail]} to {edges.labels[head]} has the "
            f"weight {weights[tail, head]:g}, but the one back has {weights[head, tail]:g}. "
            "Set directed to true, or to false to add the two up.",
        )
        notes.append("The weights of an edge's two directions differ, and were added up.")
        return weights + weights.T
    if not stated and 0 < mutual.nnz < weights.nnz:
        notes.append(
            "Only some edges are listed in both directions. All were taken as undirected: "
            "set directed to true if they are not."
        )
    return weights.maximum(weights.T)
