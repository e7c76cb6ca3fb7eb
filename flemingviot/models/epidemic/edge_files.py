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
    table = read_table(path)
    if _declares(path, _KONECT) and table.width <= len(_COLUMNS) and not table.header:
        return replace(table, header=_COLUMNS[: table.width])
    return table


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
    """Heed the first comments, in which SNAP and KONECT say what kind of graph follows."""
    if _declares(path, _DIRECTED):
        return edges._replace(directed=True, guess="was taken as directed, as its file says")
    if not _declares(path, _BIPARTITE):
        return edges
    # KONECT numbers each side from 1.
    left, tails = np.unique(edges.tails, return_inverse=True)
    right, heads = np.unique(edges.heads, return_inverse=True)
    names = edges.labels.astype(str)
    labels = np.concatenate(["left " + names[left], "right " + names[right]])
    return edges._replace(labels=labels, tails=tails, heads=heads + len(left))
