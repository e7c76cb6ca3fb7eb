"""What text files of graphs add to plain tables: the habits of NetworkX, SNAP and KONECT."""

import itertools
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from cluster.errors import InputError, require
from flemingviot.models.epidemic.edges import Edges
from mcmc.reading.layout import content_lines, numbered_lines
from mcmc.reading.tables import Table, read_table

_WITH_DICTIONARY = re.compile(r"\s*([^\s,;]+)[\s,;]+([^\s,;]+)[\s,;]+\{(.*)\}\s*")
_WEIGHT = re.compile(r"""['"]weight['"]:\s*(?:np\.\w+\()?([^,)]*)""")
_MARKUP = re.compile(
    r"\s*(<\?xml|<graphml|<gexf|\*vertices|\*network|[{\[]|creator \""
    r"|(strict )?(di)?graph\b.*[{\[])",
    re.IGNORECASE,
)
_DIRECTED = re.compile(r"%\s*asym\b|#\s*directed\b", re.IGNORECASE)
_KONECT = re.compile(r"%\s*(a?sym|bip)\b")
_COLUMNS = "from", "to", "weight", "time"
_BIPARTITE = re.compile(r"%\s*bip\b")


def read_text(path: Path) -> Table:
    _, first = next(content_lines(path), (0, ""))
    require(
        not _MARKUP.match(first),
        f"{path} is markup, such as GraphML, GML, Pajek or JSON. Save it as an edge list, or read "
        "it with NetworkX and pass that graph in Python.",
    )
    if _WITH_DICTIONARY.fullmatch(first):
        return _read_networkx(path)
    table = _without_links(read_table(path))
    _refuse_counts(table)
    if _declares(path, _KONECT) and table.width <= len(_COLUMNS) and not table.header:
        return replace(table, header=_COLUMNS[: table.width])
    return table


def _without_links(table: Table) -> Table:
    """Drop the same word between the nodes of every line, as in 1 -- 2 or Cytoscape's a pp b."""
    if table.header or table.width < 3 or table.is_numeric(1) or len(set(table.columns[1])) > 1:
        return table
    # Words, one hub and numbers are a star with weights.
    if any(map(str.isalnum, table.columns[1][0])) and table.is_numeric(2) != table.is_numeric(0):
        return table
    return replace(table, columns=[table.columns[0], *table.columns[2:]])


def _refuse_counts(table: Table) -> None:
    if table.header or table.width != 2 or len(table) < 6:
        return
    if table.is_whole(0) and table.is_whole(1):
        edges = np.column_stack(table.columns)
        (nodes, count), named = edges[0], len(np.unique(edges[1:]))
        require(
            count != len(table) - 1 or not named <= nodes <= edges[1:].max() + 1,
            f"{table.place(0)} could be an edge, or the numbers of nodes and edges. Delete it if "
            "it holds the numbers, and otherwise move it further down.",
        )


def _declares(path: Path, comment: re.Pattern[str]) -> bool:
    return any(comment.match(line) for _, line in itertools.islice(numbered_lines(path), 5))


def _read_networkx(path: Path) -> Table:
    """Lines such as 0 1 {'weight': 2.5}."""
    numbers, cells = [], []
    for number, line in content_lines(path):
        edge = _WITH_DICTIONARY.fullmatch(line)
        if edge is None:
            raise InputError(f"{path}, line {number}: give two nodes and {{…}}, as other lines do.")
        weight = _WEIGHT.search(edge[3])
        numbers.append(number)
        cells.append((edge[1], edge[2], weight[1].strip() if weight else "1"))
    columns = list(np.array(cells, object).T)
    return Table(str(path), columns, _COLUMNS[:3], lambda k: f"{path}, line {numbers[k]}")


def as_declared(edges: Edges, path: Path) -> Edges:
    """Heed arrows, and the first comments, in which SNAP and KONECT say what follows."""
    if _declares(path, _DIRECTED) or "->" in next(content_lines(path))[1].split():
        return edges._replace(directed=True, guess="was taken as directed, as its file says")
    if not _declares(path, _BIPARTITE):
        return edges
    # KONECT numbers each side from 1.
    left, tails = np.unique(edges.tails, return_inverse=True)
    right, heads = np.unique(edges.heads, return_inverse=True)
    names = edges.labels.astype(str)
    labels = np.concatenate(["left " + names[left], "right " + names[right]])
    return edges._replace(labels=labels, tails=tails, heads=heads + len(left))
