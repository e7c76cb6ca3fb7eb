"""Species that only pile up. Nothing depends on them, and with them no law would be steady."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy import sparse

from flemingviot.models.reactions.network import Rule


def without(rules: Sequence[Rule], species: Collection[str]) -> list[Rule]:
    """The rules, as they change the other species."""
    return [
        rule._replace(change=tuple(part for part in rule.change if part[0] not in species))
        for rule in rules
    ]


def piling_up(rules: Sequence[Rule], watched: Collection[str]) -> list[str]:
    """Those that are made but never used up or read, and that the other counts do not bound."""
    left_out: set[str] = set()
    while True:  # A species may be read only by reactions that have now lost their effect.
        live = [rule for rule in without(rules, left_out) if rule.change]
        read = set(watched).union(*(rule.propensity.variables for rule in live))
        read |= {name for rule in live for name, amount in rule.change if amount < 0}
        changed = sorted({name for rule in live for name, _ in rule.change})
        unread = np.array([name not in read for name in changed])
        if not 0 < unread.sum() < len(changed):
            return sorted(left_out)
        unbounded = np.array(changed)[unread][~_bounded(live, changed, unread)]
        if not len(unbounded):
            return sorted(left_out)
        left_out.update(unbounded.tolist())


def _bounded(rules: Sequence[Rule], species: list[str], unread: np.ndarray) -> np.ndarray:
    """Which `unread` species have weight in a sum of counts that no reaction raises.

    Their weights are not negative, so each is then at most a function of the counts that are read.
    """
    from scipy.optimize import linprog

    columns = {name: k for k, name in enumerate(species)}
    entries = [(k, columns[name], n) for k, rule in enumerate(rules) for name, n in rule.change]
    *places, amounts = np.transpose(entries)
    changes = sparse.csc_array((amounts, places), (len(rules), len(species)), float)
    # Such sums add and scale, so one of them has a weight of 1 or more wherever any has some.
    count = int(unread.sum())
    found = linprog(
        np.append(np.zeros(len(species)), -np.ones(count)),
        sparse.hstack([changes, changes[:, unread]]),
        np.zeros(len(rules)),
        bounds=[*((0 if own else None, None) for own in unread), *[(0, 1)] * count],
    )
    return found.x[-count:] > 0.5
