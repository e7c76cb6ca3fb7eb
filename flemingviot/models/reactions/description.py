"""The keys of a reaction network's file, and what is checked before anything is compiled."""

import importlib.util
from pathlib import Path
from typing import Annotated, Any, ClassVar

import pydantic

from cluster.errors import require
from flemingviot.formulas.parsing import Scope
from flemingviot.formulas.tree import number
from flemingviot.models.description import Expression, FormulaDescription, KeyTable
from flemingviot.models.reactions import equations, propensities, unread
from flemingviot.models.reactions.model import ReactionModel
from flemingviot.models.reactions.network import LARGEST_COUNT, Network, Rule
from flemingviot.wording import counted, name_states

MOST_REACTIONS, MOST_SPECIES = 20_000, 10_000
_NAMED = 20


class Reaction(KeyTable):
    """An equation, with either a mass-action `rate` or a whole `propensity`."""

    equation: str
    rate: Expression | None = None
    propensity: Expression | None = None
    name: str | None = None
    """What messages call it."""


def _path(value: Any) -> Path:
    if not isinstance(value, str | Path):
        raise ValueError("give the path of an SBML file")
    return Path(value).expanduser()


class Reactions(FormulaDescription):
    """A reaction network, killed when its counts first meet the `absorbing` condition.

    Give `initial` and `reactions`; or `sbml`, whose counts and `parameters` these may override.
    """

    kind: ClassVar[str] = "reactions"
    path_keys: ClassVar[tuple[str, ...]] = ("sbml",)

    initial: dict[str, Expression] = {}  # noqa: RUF012
    absorbing: str | None = None
    reactions: list[Reaction] = []  # noqa: RUF012
    sbml: Annotated[Path, pydantic.BeforeValidator(_path)] | None = None
    keep_unread: bool = False
    """Whether a species that nothing reads, and that only piles up, is still part of the state."""
    sbml_account: str = ""
    """What was done to an SBML file's reactions and species on the way to these keys."""

    def build(self) -> ReactionModel:
        keys = self.model_dump(by_alias=True, exclude_none=True, exclude={"sbml"})
        if self.sbml is not None:
            require(not self.reactions, "sbml and reactions are both given. Keep one of them.")
            require(
                importlib.util.find_spec("libsbml"),
                "reading SBML needs libSBML. Run: pip install python-libsbml",
            )
            from flemingviot.models.reactions.sbml import with_sbml

            return Reactions(**with_sbml(self.sbml, keys)).build()
        self._check_sizes()
        scope = Scope(self.initial, self.parameters)
        for name in self.observables:
            require(
                name not in self.initial,
                f"observables.{name}: {name} is a species, and so an observable already. "
                "Rename it, or leave it out.",
            )
        counts = {name: _count(scope, name, given) for name, given in self.initial.items()}
        rules = [self._rule(scope, k) for k in range(len(self.reactions))]
        absorbing = (
            number(0) if self.absorbing is None else scope.formula(self.absorbing, "absorbing")
        )
        features, observables = self.feature_formulas(scope), self.observable_formulas(scope)
        watched = set(self.histograms).union(
            *(one.variables for one in (absorbing, *features.values(), *observables.values()))
        )
        left_out = [] if self.keep_unread else unread.piling_up(rules, watched)
        for name in left_out:
            del counts[name]
        network = Network(counts, unread.without(rules, set(left_out)), absorbing, features)
        require(
            self.absorbing is None or network.exits,
            f'absorbing: no reaction can bring about "{self.absorbing}". Give a condition on '
            'counts that the reactions change, such as "X == 0".',
        )
        model = ReactionModel({"kind": self.kind, **keys}, network, observables)
        model.read = f"{len(self.initial):,} species and {counted(len(rules), 'reaction')}"
        model.read += self.sbml_account
        if left_out:
            names = name_states(left_out, _NAMED)
            model.notes = (f"Left out, as nothing reads or bounds the count: {names}.",)
        return model

    def _check_sizes(self) -> None:
        require(self.reactions, "reactions is missing. List them, or give sbml, a file's path.")
        require(self.initial, "initial is missing. Give each species' count: initial = { X = 50 }.")
        for key, most in ("reactions", MOST_REACTIONS), ("initial", MOST_SPECIES):
            size = len(getattr(self, key))
            require(size <= most, f"{key} has {size:,} entries. Give at most {most:,}.")

    def _rule(self, scope: Scope, index: int) -> Rule:
        reaction, place = self.reactions[index], f"reactions[{index + 1}]"
        if reaction.name:
            place += f" ({reaction.name})"
        used, made = equations.sides(reaction.equation, f"{place}.equation", self.initial)
        if reaction.rate is None or reaction.propensity is not None:
            require(
                reaction.rate is None and reaction.propensity is not None,
                f"{place} needs exactly one of rate, for mass action, and propensity. Give one.",
            )
            formula = scope.formula(reaction.propensity or 0.0, f"{place}.propensity")
            propensity = propensities.prepared(formula, str(index))
        else:
            require(
                not scope.formula(reaction.rate, f"{place}.rate").variables,
                f"{place}.rate depends on counts, but is the constant of mass action, which "
                "multiplies it by the reactants' counts. Give the whole rate as propensity.",
            )
            rate = scope.number(reaction.rate, f"{place}.rate")
            require(rate >= 0, f"{place}.rate is {rate:g}. Give a rate from 0 up.")
            propensity = propensities.mass_action(number(rate, f"rate {index}"), used)
        change = {name: made.get(name, 0) - used.get(name, 0) for name in sorted(used | made)}
        return Rule(
            f'{place}, "{reaction.equation}"',
            tuple((name, amount) for name, amount in change.items() if amount),
            propensity,
            reaction.propensity,
        )


def _count(scope: Scope, name: str, given: float | str) -> int:
    count = propensities.snapped(scope.number(given, f"initial.{name}"))
    require(
        count == int(count) and 0 <= count < LARGEST_COUNT,
        f"initial.{name} is {count:.15g}. Give a whole count, from 0 to {LARGEST_COUNT - 1:,}.",
    )
    return int(count)
