"""What files of graphs add to tables: the formats that NetworkX reads, and published habits."""

import itertools
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from cluster.errors import InputError, require
from flemingviot.readers import files
from flemingviot.readers.cells import label_of
from flemingviot.readers.matrices import LabelledMatrix
from flemingviot.readers.tables import Table
from flemingviot.readers.text import Text, text_of
from flemingviot.readers.text_tables import read_table

MAX_NODES = 5_000_000

_DICTIONARY = re.compile(r"([\s,;])\{(.*)\}\s*$")
_WEIGHT = re.compile(r"""['"]weight['"]:\s*(?:np\.\w+\()?([^,)]*)""")
_MALFORMED = ValueError, LookupError, AttributeError, TypeError
_KONECT = re.compile(r"%\s*(a?sym|bip)\b")
_ROLES = "from", "to", "weight", "time"
_DIRECTED = re.compile(r"%\s*asym\b|#\s*directed\b", re.IGNORECASE)


def read_edges(path: str | Path) -> Table:
    text = text_of(Path(path))
    if _DICTIONARY.search(next(text.contents(), (0, ""))[1]):  # As in 0 1 {'weight': 2.5}.
        lines = (_DICTIONARY.sub(_weight_in, line) for line in text.lines())
        return read_table(Text(text.name, "\n".join(lines)), pairs=True).named(_ROLES)
    table = read_table(text, pairs=True)
    if len(table) == 1 and table.width > 2 and not any(c.is_numeric for c in table.columns):
        return table.below(0)
    if any(map(_KONECT.match, table.comments)) and table.width <= 4 and not table.has_header:
        return table.named(_ROLES)
    if table.width == 2 and len(table) > 5 and all(column.is_numeric for column in table.columns):
        cells = np.column_stack([column.cells for column in table.columns])
        (nodes, count), edges = cells[0], cells[1:]
        require(
            count != len(edges) or not len(np.unique(edges)) <= nodes <= edges.max() + 1,
            f"{table.place(0)} could be an edge, or the numbers of nodes and edges. Delete it if "
            "it holds the numbers, and otherwise move it further down.",
        )
    return table


def _weight_in(found: re.Match[str]) -> str:
    weight = _WEIGHT.search(found[2])
    return found[1] + (weight[1].strip() if weight else "1")


def as_declared(
    matrix: LabelledMatrix, table: Table, directed: bool | None
) -> tuple[LabelledMatrix, bool | None]:
    """Heed arrows, Gephi's column of types, and the comments of SNAP and KONECT."""
    values, labels, notes = matrix.values, matrix.labels, matrix.notes
    has_arrows = any(c.sample in ({"->"}, {"Directed"}) for c in table.columns if not c.is_numeric)
    if directed is None and (has_arrows or any(map(_DIRECTED.match, table.comments))):
        directed, notes = True, (*notes, "The graph was taken as directed, as its file says.")
    if any(re.match(r"%\s*bip\b", line) for line in table.comments):  # Each side counts from 1.
        left, right = (np.unique(end) for end in values.nonzero())
        labels = np.append("left " + labels[left].astype(str), "right " + labels[right].astype(str))
        values = sparse.hstack([sparse.csr_array((len(left),) * 2), values[left][:, right]], "csr")
        values.resize(len(labels), len(labels))
    if not table.has_header and len(table) > 2:
        ends = [column.cells for column in table.columns[:2]]
        lone = [all(np.all(cells[1:] != end[0]) for cells in ends) for end in ends]
        from_pandas = lone[0] and table.row(0)[:2] == ["0", "1"] and table.name.endswith(".csv")
        if from_pandas or (all(lone) and not table.columns[0].is_numeric):
            notes += ("The first row is an edge. If it is a header, as from pandas, delete it.",)
    return replace(matrix, values=values, labels=labels, notes=notes), directed


def read_markup(path: Path, kind: str) -> tuple[Any, list[Any]]:
    """A NetworkX graph, and its nodes' labels if each has one of its own; or else their ids."""
    import networkx as nx

    try:
        if kind == "GraphML":  # XML states its own encoding.
            with files.open_bytes(path) as stream:
                graph = nx.read_graphml(stream, force_multigraph=True)
        else:
            with files.open_text(path) as stream:
                text = stream.read()
            graph = _pajek(text) if kind == "Pajek" else nx.parse_gml(_repeatable(text), "id")
    except InputError:
        raise
    except (nx.NetworkXError, SyntaxError, *_MALFORMED) as error:
        raise InputError(f"{path} is not valid {kind}: {error}. Export it again.") from None
    for key in "label", "name":
        labels = {node: label for node, label in graph.nodes(data=key) if label not in (None, "")}
        if len(set(map(str, labels.values()))) == len(graph):
            return graph, [*map(label_of, labels.values())]
    return graph, [*map(label_of, graph)]


def _repeatable(gml: str) -> str:
    """Published files repeat edges without saying so, which NetworkX would refuse."""
    return re.sub(r"(?i)\bgraph\s*\[", "graph [ multigraph 1", gml, count=1)


def _pajek(text: str) -> Any:
    """NetworkX reads only a file's first list of edges rightly, so it is given one at a time."""
    import networkx as nx

    sections = re.split(r"(?m)^\s*(?=\*)", re.sub(r"(?m)^\s*%.*", "", text))
    parts = [lines for part in sections if (lines := [*filter(str.strip, part.splitlines())])]
    head, *listed = next(part for part in parts if part[0].lower().startswith("*vertices"))
    count = int(head.split()[1])
    if count > MAX_NODES:
        raise ValueError(f"it has over {MAX_NODES:,} nodes, which is the limit")
    numbered = [f"*vertices {count}", *(f"{k} {k}" for k in range(1, count + 1))]
    edges, arcs = nx.MultiGraph(), nx.MultiDiGraph()
    for head, *lines in parts:
        kind = head.split()[0].lower()
        if kind in ("*edgeslist", "*arcslist"):
            lines = [f"{row[0]} {end}" for row in map(str.split, lines) for end in row[1:]]
        if kind == "*matrix":  # NetworkX would take whole numbers only.
            cells = np.ndenumerate(np.array([line.split() for line in lines], float))
            kind, lines = "*arcs", [f"{i + 1} {j + 1} {x}" for (i, j), x in cells if x]
        if kind.startswith(("*edges", "*arcs")):
            part = nx.parse_pajek([*numbered, kind, *lines])
            weights = sum(bool(re.match(r"\s*\S+\s+\S+\s+[-+.\d]", line)) for line in lines)
            found = len(part), part.size(), len(nx.get_edge_attributes(part, "weight"))
            if found != (count, len(lines), weights):
                raise ValueError(f"a line under {head.strip()} is not two vertices and a weight")
            (arcs if part.is_directed() else edges).add_edges_from(part.edges(data=True))
    graph = nx.MultiDiGraph() if arcs else nx.MultiGraph()
    graph.add_nodes_from(map(str, range(1, count + 1)))
    both_ways = edges.to_directed() if arcs else edges
    graph.add_edges_from(itertools.chain(both_ways.edges(data=True), arcs.edges(data=True)))
    listed = [line for line in listed if len(line.split()) > 1]
    named = nx.parse_pajek([f"*vertices {len(listed)}", *listed])
    nx.set_node_attributes(graph, {node: label for label, node in named.nodes(data="id")}, "label")
    return graph
