"""A checked network as formulas, from which either kind of process is made."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cluster.errors import require
from flemingviot.formulas.tree import Formula, apply, fold, number, variable
from flemingviot.models.exit_features import exit_features
from flemingviot.models.model import Features
from flemingviot.models.reactions.boundary import Boundary, Weights, joined
from flemingviot.models.reactions.propensities import has_factor, never_negative, unshared

LARGEST_COUNT = 2**31 - 1
"""What a row holds for this count and any larger one. It is a fault."""

_MOST_EXIT_TERMS = 200_000
_NAN = number(math.nan)


class Rule(NamedTuple):
    """A reaction. Its propensity is as it was `written`, which is None for mass action."""

    title: str
    change: Weights
    propensity: Formula
    written: float | str | None

    def faults(self) -> list[Formula]:
        """The conditions of a negative rate and of a negative count that can arise."""
        if self.written is None:
            return []
        rate, zero = self.propensity, number(0)
        lacking = [
            apply("<", variable(name), number(-amount))
            for name, amount in self.change
            if amount < -1 or (amount == -1 and not has_factor(rate, name))
        ]
        faults = [apply("and", fold("or", lacking), apply(">", rate, zero))] if lacking else []
        return faults if never_negative(rate) else [*faults, apply("<", rate, zero)]


class Channel(NamedTuple):
    """All the reactions with one net change."""

    change: Weights
    propensity: Formula
    faults: list[Formula]

    @property
    def guarded(self) -> Formula:
        return guard(self.propensity, self.faults)


class Exit(NamedTuple):
    """Channels that kill where a `condition` on the gauges holds."""

    condition: Formula
    channels: list[int]


def guard(rate: Formula, faults: list[Formula]) -> Formula:
    """The rate, or NaN at any of these faults."""
    return apply("where", fold("or", faults), _NAN, rate) if faults else rate


class Network:
    def __init__(
        self,
        initial: Mapping[str, int],
        rules: list[Rule],
        absorbing: Formula,
        features: dict[str, Formula],
    ) -> None:
        self.species, self.absorbing = list(initial), absorbing
        self.initial = np.array(list(initial.values()), np.int32)
        self.rules = [rule for rule in rules if rule.change]
        require(self.rules, "reactions: none of them changes any count. Add one that does.")
        require(
            not absorbing.evaluate(self.counts(self.initial)),
            "absorbing already holds at the initial counts. Start from a state where it does not.",
        )
        merged: dict[Weights, list[Rule]] = {}
        for rule in self.rules:
            merged.setdefault(rule.change, []).append(rule)
        self.channels = [
            Channel(
                change,
                fold("+", [rule.propensity for rule in alike]),
                [fault for rule in alike for fault in rule.faults()],
            )
            for change, alike in merged.items()
        ]
        self.boundary = Boundary(unshared(absorbing, "absorbing"))
        self.shifts = [self.boundary.shift(channel.change) for channel in self.channels]
        self.exits = self._exits()
        self.measured = features or exit_features(joined(absorbing))
        """The formula of each of the `features`."""
        exits = 0 if features else len(self.measured)
        self.features = Features(tuple(self.measured), exits, bool(features))

    def counts(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The values of the variables."""
        return dict(zip(self.species, rows.T, strict=True))

    def _exits(self) -> list[Exit]:
        groups: dict[Weights, list[int]] = {}
        for channel, shift in enumerate(self.shifts):
            groups.setdefault(shift, []).append(channel)
        require(
            len(groups) * len(self.boundary.gauges) <= _MOST_EXIT_TERMS,
            f"absorbing tests {len(self.boundary.gauges):,} quantities, which the reactions change "
            f"in {len(groups):,} ways. Write it in terms of a few sums of counts.",
        )
        conditions = ((self.boundary.after(shift), members) for shift, members in groups.items())
        return [Exit(condition, members) for condition, members in conditions if condition]
