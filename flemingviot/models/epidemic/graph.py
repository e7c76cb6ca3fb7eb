"""A weighted graph, from whatever holds it. Entry (u, v) is the weight of the edge from u to v."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from cluster.errors import InputError, require
from flemingviot.models.epidemic import edge_files
from flemingviot.models.epidemic.edges import Edges, checked_weights, edges_of_table, is_adjacency
from mcmc.reading import files, tables
from mcmc.reading.labels import label_array
from mcmc.reading.matrices import read_matrix

MAX_NODES, MAX_EDGES = 5_000_000, 100_000_000

_KINDS = "Give a file, a list of edges, an adjacency matrix, a data frame or a NetworkX graph."


class Graph(NamedTuple):
    weights: sparse.csr_array
    """Positive, with none on the diagonal. An undirected edge is there in both directions."""
    labels: np.ndarray
    notes: tuple[str, ...]


def read_graph(source: Any, directed: bool | None = None, weighted: bool = True) -> Graph:
    """Read any source, or the fields of a `Graph` as a description keeps them."""
    if isinstance(source, Mapping):
        require(sparse.issparse(source.get("weights")), f"graph is a table of keys. {_KINDS}")
        return Graph(**source)
    edges = _edges(source, weighted)
    nodes, entries = len(edges.labels), len(edges.tails)
    require(nodes, f"{edges.name} has no nodes. Add some.")
    require(
        nodes <= MAX_NODES and entries <= MAX_EDGES,
        f"{edges.name} has {nodes:,} nodes and {entries:,} edges, and the limits are "
        f"{MAX_NODES:,} and {MAX_EDGES:,}. Give a part of it.",
    )
    return _joined(edges, directed)


def _edges(source: Any, weighted: bool) -> Edges:
    if hasattr(source, "is_directed") and hasattr(source, "nodes"):
        return _of_networkx(source, weighted)
    table = _table(source)
    if table is None or is_adjacency(table):
        return _of_matrix(source, weighted)
    edges = edges_of_table(table, weighted)
    is_text = files.is_path(source) and files.format_of(Path(source)) == "text"
    return edge_files.as_declared(edges, Path(source)) if is_text else edges


def _table(source: Any) -> tables.Table | None:
    """The source as a table, unless it can only be a matrix."""
    name = "graph"
    if tables.is_frame(source):
        table = tables.table_of_frame(source, name, index=False)
        if table.names == tuple(map(str, range(table.width))):
            return replace(table, header=None)
        return None if set(map(str, source.index)) == set(table.names) else table
    if files.is_path(source):
        name, path = str(source), Path(source)
        match files.format_of(path):
            case "text":
                return edge_files.read_text(path)
            case "matrix market":
                return None
        arrays = files.load_arrays(path)
        if files.is_sparse(arrays):
            return None
        source = files.only_array(arrays, path)
    if sparse.issparse(source):
        return None
    require(isinstance(source, Iterable), f"graph is {source!r:.60}. {_KINDS}")
    if isinstance(source, np.ndarray):
        require(source.ndim == 2 and source.size, f"{name} has the shape {source.shape}. {_KINDS}")
        columns = list(np.asarray(source).T)
    else:
        columns = _columns(list(source))
    return tables.Table(name, columns, None, lambda row: f"{name}, row {row + 1}")


def _columns(rows: list[Any]) -> list[np.ndarray]:
    """An edge may lack its weight, or have NetworkX's dictionary in its place."""
    require(rows, "graph has no edges. Add some.")
    for k, row in enumerate(rows):
        if not isinstance(row, list | tuple | np.ndarray) or not len(row):
            raise InputError(f"graph, row {k + 1} is {row!r:.60}. Give two nodes, and any weight.")
        if isinstance(row[-1], Mapping):
            rows[k] = (*row[:2], row[-1]["weight"]) if "weight" in row[-1] else row[:2]
    width = max(map(len, rows))
    blanks = ["", "", 1] if width <= 3 else [""] * width
    columns = [[row[k] if k < len(row) else blanks[k] for row in rows] for k in range(width)]
    return [_column(cells) for cells in columns]


def _column(cells: list[Any]) -> np.ndarray:
    if all(issubclass(kind, Real) for kind in set(map(type, cells))):
        return np.array(cells)
    return np.fromiter(cells, object, len(cells))


def _of_networkx(graph: Any, weighted: bool) -> Edges:
    position = {node: k for k, node in enumerate(graph.nodes)}
    labels = label_array(int(node) if isinstance(node, Integral) else node for node in position)
    require(len(set(labels)) == len(labels), "graph: two nodes print alike. Rename one of them.")
    listed = list(graph.edges(data="weight", default=1))
    tails, heads = (np.array([position[edge[k]] for edge in listed], int) for k in (0, 1))
    columns = [tails, heads, _column([edge[2] for edge in listed])]
    table = tables.Table("graph", columns, None, lambda row: f"graph, edge {listed[row][:2]}")
    weights = checked_weights(table, 2) if weighted else None
    return Edges("graph", labels, tails, heads, weights, graph.is_directed(), ())


def _of_matrix(source: Any, weighted: bool) -> Edges:
    matrix = read_matrix(source)
    entries, notes = matrix.values.tocoo(), matrix.notes
    matrix.refuse_entries(
        (entries.data < 0) & (entries.row != entries.col) & weighted,
        "Weights cannot be negative. Correct it.",
    )
    one_triangle = np.all(entries.row <= entries.col) or np.all(entries.row >= entries.col)
    lopsided = _disagreeing(abs(matrix.values)).nnz > 0
    if lopsided and one_triangle:
        guess = "has one triangle only, so its edges were taken as undirected"
    else:
        guess = "is not symmetric, so it was taken as directed, with rows infecting columns"
    weights = entries.data if weighted else None
    edges = Edges(matrix.name, matrix.labels, entries.row, entries.col, weights, None, notes)
    return edges._replace(directed=not one_triangle, guess=guess) if lopsided else edges


def _disagreeing(weights: sparse.csr_array) -> sparse.csr_array:
    """Where the two directions differ by more than rounding."""
    return abs(weights - weights.T) > 1e-6 * (weights + weights.T)


def _joined(edges: Edges, directed: bool | None) -> Graph:
    notes = list(edges.notes)
    if directed is None and edges.guess:
        notes.append(f"The graph {edges.guess}. Set directed to true or false to decide.")
    directed = edges.directed if directed is None else directed
    values = np.ones(len(edges.tails)) if edges.weights is None else edges.weights
    loops = edges.tails == edges.heads
    kept = ~loops & (values > 0)
    entries = values[kept].astype(float), (edges.tails[kept], edges.heads[kept])
    weights = sparse.csr_array(entries, (len(edges.labels),) * 2)
    if loops.any():
        notes.append(f"Self-loops were left out ({loops.sum():,}), as no node infects itself.")
    if repeats := kept.sum() - weights.nnz:
        fate = "count once" if edges.weights is None else "had their weights added up"
        notes.append(f"Edges that are listed again ({repeats:,}) {fate}.")
    if edges.weights is None:
        weights.data[:] = 1
    if not directed:
        weights = _undirected(weights, edges, directed is not None, notes)
    return Graph(weights, edges.labels, tuple(notes))


def _undirected(
    weights: sparse.csr_array, edges: Edges, stated: bool, notes: list[str]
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
