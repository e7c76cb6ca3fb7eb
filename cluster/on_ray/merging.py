"""`merge_tree`, carried out piecemeal by workers that each have only some of its leaves."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from cluster.program import merge_tree

Span = tuple[int, int]
"""The leaves of a subtree: the first, and the one after the last."""


class _Outline(NamedTuple):
    """Stands in for statistics, to record the merges that `merge_tree` makes."""

    span: Span
    merges: list[tuple[Span, Span]]

    def merge(self, other: "_Outline") -> "_Outline":
        merges = [*self.merges, *other.merges, (self.span, other.span)]
        return _Outline((self.span[0], other.span[1]), merges)


@functools.lru_cache(maxsize=8)
def _merges(leaves: int) -> list[tuple[Span, Span]]:
    return merge_tree([_Outline((leaf, leaf + 1), []) for leaf in range(leaves)]).merges


def merge_subtrees(parts: Iterable[Mapping[Span, Any]], leaves: int) -> dict[Span, Any]:
    """Make every merge that these subtrees allow. Given all, that leaves only (0, `leaves`)."""
    known = {span: statistics for part in parts for span, statistics in part.items()}
    for left, right in _merges(leaves):
        if left in known and right in known:
            known[left[0], right[1]] = known.pop(left).merge(known.pop(right))
    return known
