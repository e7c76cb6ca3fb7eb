"""An SBML model as the keys of a `Reactions`. Amounts are counts, and rate laws are propensities.

Compartments, parameters and species that cannot change all become parameters, under their own ids.
Local parameters, functions and assignment rules are written out where they are used.
"""

import math
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cluster.errors import InputError, require
from flemingviot.formulas.parsing import NAME, Scope
from flemingviot.models.reactions.directions import directions
from flemingviot.models.reactions.mathml import Translator, literal
from flemingviot.models.reactions.propensities import snapped
from flemingviot.models.reactions.sbml_document import check_consistency, read_document
from flemingviot.models.sources import named
from flemingviot.wording import name_states, suggestion

_DEEPEST = 40
_FORMULAS = "absorbing", "features", "progress", "observables"


def with_sbml(path: Path, keys: dict[str, Any]) -> dict[str, Any]:
    """These keys, joined by the file's. The user's `parameters` and `initial` override its own."""
    with named(path):
        document = read_document(path)
        found = _Reader(document.getModel(), keys).read()
        check_consistency(document)  # Last, since the reader's own messages say more.
        return keys | found


class _Reader:
    def __init__(self, model: Any, given: dict[str, Any]) -> None:
        self.model, self.given = model, given
        self.rules = {rule.getVariable(): rule for rule in model.getListOfRules()}
        self.assigned = {part.getSymbol(): part for part in model.getListOfInitialAssignments()}
        self.species = {species.getId(): species for species in model.getListOfSpecies()}
        self.fixed = {
            p.getId(): p.getValue() if p.isSetValue() else math.nan for p in model.parameters
        }
        self.fixed |= {
            c.getId(): c.getSize() if c.isSetSize() else math.nan for c in model.compartments
        }
        self.reactions = {reaction.getId(): reaction for reaction in model.getListOfReactions()}
        self.references = {
            reference.getId(): reference
            for reaction in self.reactions.values()
            for reference in (*reaction.getListOfReactants(), *reaction.getListOfProducts())
            if reference.isSetId()
        }
        self.counted = {
            name: species
            for name, species in self.species.items()
            if not (species.getBoundaryCondition() or species.getConstant() or name in self.rules)
        }
        self.overrides = given["parameters"] | given["initial"]
        self.parameters: dict[str, float | str] = {}
        """In an order in which each needs only those before it."""
        self._open: list[str] = []
        self._texts: dict[tuple[str, bool], str] = {}

    def read(self) -> dict[str, Any]:
        self._check_overrides()
        laws = [self._law(name, False) for name in self.reactions]
        ruled = {name: self._ruled(name, False) for name in self.rules}
        observables = {
            name: text for name, text in ruled.items() if self.counted.keys() & NAME.findall(text)
        }
        own = {key: _written_out(self.given.get(key), observables) for key in _FORMULAS}
        unread = self._unread(laws, [*map(str, own.values()), *self.given["histograms"]])
        varying = set(observables)
        self.counted = {name: one for name, one in self.counted.items() if name not in unread}
        observables = {
            k: text for k, text in observables.items() if not unread & {*NAME.findall(text)}
        }
        initial = {name: self._amount(name) for name in self.counted}
        sides = [self._sides(reaction, unread) for reaction in self.reactions.values()]
        for name in *self.fixed, *self.species, *self.given["parameters"]:
            is_varying = name in self.counted or name in unread or name in varying
            if not is_varying and self._has_value(name):
                self._parameter(name)
        scope = Scope(self.counted, self.parameters)
        for name, text in initial.items():
            amount = snapped(scope.number(text, f"the initial amount of {name}"))
            require(
                amount.is_integer(),
                f"species {name} has the non-integer initial amount {amount:.15g}, but amounts are "
                f"taken as counts. Scale the model to counts, or set initial.{name}.",
            )
        reactions, split = [], []
        for (name, reaction), pair, law in zip(self.reactions.items(), sides, laws, strict=True):
            found = _directed(name, pair, law, _may_reverse(reaction, law), scope)
            reactions += found
            split += [name] * (len(found) > 1)
        require(reactions and initial, "it has no reactions on species that can change. Add some.")
        unlimited = sorted(unread)
        done = {"split into two directions": split, "unlimited, as no law reads them": unlimited}
        return own | {
            "initial": initial,
            "reactions": reactions,
            "parameters": self.parameters,
            "observables": observables | own["observables"],
            "sbml_account": "".join(
                f"; {k}: {name_states(names)}" for k, names in done.items() if names
            ),
        }

    def _unread(self, laws: list[str], formulas: list[str]) -> set[str]:
        """Species that may be used up though nothing reads them, as the empty set is written."""
        used = set()
        for reaction, law in zip(self.reactions.values(), laws, strict=True):
            back = reaction.products if reaction.getReversible() and "-" in law else ()
            used |= {reference.getSpecies() for reference in (*reaction.reactants, *back)}
        unread = (used & self.counted.keys()) - set(NAME.findall(" ".join(laws + formulas)))
        return set() if self.given["keep_unread"] or unread == self.counted.keys() else unread

    def _ruled(self, name: str, at_start: bool) -> str:
        """What a rule gives, which for a species is its amount."""
        text = self._symbol(name, at_start)
        if name not in self.species or self._is_amount(name):
            return text
        return f"({text} * {self._symbol(self.species[name].getCompartment(), at_start)})"

    def _check_overrides(self) -> None:
        for name in self.given["initial"]:
            if name not in self.species:
                raise InputError(f"initial.{name} is no species. {suggestion(name, self.species)}")
        own = [self.given.get(key) for key in ("absorbing", "features", "progress")]
        own += [*self.overrides.values(), *self.given["observables"].values()]
        in_use = set(NAME.findall(" ".join(map(str, filter(None, own)))))
        known = self.fixed | self.species
        for name in self.overrides:
            require(name not in self.rules, f"an assignment rule sets {name}. Do not override it.")
            if name not in known and name not in in_use:
                raise InputError(
                    f"parameters.{name} is no global parameter of the file, and no formula uses "
                    f"it. {suggestion(name, known)}"
                )
        for name in self.counted.keys() & self.given["parameters"].keys():
            raise InputError(f"parameters.{name} is a species. Set its count in initial.")

    def _has_value(self, name: str) -> bool:
        """What has none matters only if it is used."""
        if name in self.overrides or name in self.assigned or name in self.rules:
            return True
        if name in self.species:
            species = self.species[name]
            return species.isSetInitialAmount() or species.isSetInitialConcentration()
        return math.isfinite(self.fixed[name])

    def _translated(
        self, part: Any, place: str, at_start: bool, bound: dict[str, str] | None = None
    ) -> str:
        translator = Translator(self.model, place, lambda name: self._symbol(name, at_start))
        return translator.text(part.getMath(), bound or {})

    def _within(self, name: str, write: Callable[[], str]) -> str:
        require(name not in self._open, f"{name} is defined in terms of itself. Break the cycle.")
        require(
            len(self._open) < _DEEPEST,
            f"the definition of {name} lies over {_DEEPEST} others deep. Simplify the rules.",
        )
        self._open.append(name)
        text = write()
        self._open.pop()
        return text

    def _symbol(self, name: str, at_start: bool) -> str:
        """What an id stands for in mathematics, at any time or else at the start."""
        if (name, at_start) not in self._texts:
            self._texts[name, at_start] = self._meaning(name, at_start)
        return self._texts[name, at_start]

    def _meaning(self, name: str, at_start: bool) -> str:
        if name in self.rules:
            place = f"the assignment rule of {name}"
            return self._within(name, lambda: self._translated(self.rules[name], place, at_start))
        if name in self.reactions:
            return self._within(name, lambda: self._law(name, at_start))
        if name in self.references:
            return self._within(name, lambda: self._stoichiometry(self.references[name]))
        if name in self.counted:
            amount = f"({self._amount(name)})" if at_start else name
        else:
            amount = self._parameter(name)
        if name in self.species and not self._is_amount(name):
            return f"({amount} / {self._symbol(self.species[name].getCompartment(), at_start)})"
        return amount

    def _is_amount(self, name: str) -> bool:
        """Whether a species' id stands for its amount, and not its concentration."""
        species = self.species[name]
        home = self.model.getCompartment(species.getCompartment())
        is_point = home is not None and home.getSpatialDimensionsAsDouble() == 0
        return species.getHasOnlySubstanceUnits() or is_point

    def _parameter(self, name: str) -> str:
        if name not in self.parameters:
            require(
                name in self.fixed or name in self.species or name in self.overrides,
                f"{self._open[-1] if self._open else 'a kinetic law'} uses {name}, which the model "
                "does not define. Define it.",
            )
            value = self._ruled(name, True) if name in self.rules else self._amount(name)
            self.parameters[name] = value
        return name

    def _amount(self, name: str) -> str:
        """The value at the start, which for a species is its amount."""
        return self._within(name, lambda: self._starting_value(name))

    def _starting_value(self, name: str) -> str:
        require(
            self._has_value(name),
            f"{name} has no value. Set it in the file, or in "
            f"{'initial' if name in self.species else 'parameters'} beside sbml.",
        )
        if name in self.overrides:
            for other in NAME.findall(str(self.overrides[name])):
                if (
                    other not in self.counted
                    and other in self.fixed | self.species | self.overrides
                ):
                    self._parameter(other)
            return str(self.overrides[name])
        species = self.species.get(name)
        if name in self.assigned:
            value = self._translated(self.assigned[name], f"the initial assignment of {name}", True)
            is_amount = species is None or self._is_amount(name)
        elif species is None:
            return repr(self.fixed[name])
        else:
            is_amount = species.isSetInitialAmount()
            value = repr(species.initial_amount if is_amount else species.initial_concentration)
        if is_amount:
            return value
        return f"{value} * {self._symbol(self.species[name].getCompartment(), True)}"

    def _law(self, name: str, at_start: bool) -> str:
        law, place = self.reactions[name].getKineticLaw(), f"the kinetic law of {name}"
        local = {}
        for parameter in map(law.getParameter, range(law.getNumParameters())):
            require(parameter.isSetValue(), f"{place} gives {parameter.getId()} no value. Set it.")
            local[parameter.getId()] = literal(parameter.getValue())
        return self._translated(law, place, at_start, local)

    def _stoichiometry(self, reference: Any) -> str:
        name, place = reference.getId(), f"the stoichiometry of {reference.getSpecies()}"
        if reference.isSetStoichiometryMath():
            return self._translated(reference.getStoichiometryMath(), place, False)
        if name in self.rules or name in self.assigned:
            return self._translated(
                (self.assigned | self.rules)[name], place, name in self.assigned
            )
        value = reference.getStoichiometry() / reference.getDenominator()
        require(math.isfinite(value), f"line {reference.getLine()}: {place} is not set. Set it.")
        return f"({value!r})"

    def _sides(self, reaction: Any, unread: set[str]) -> list[list[tuple[str, str]]]:
        """Each side's species that can change, and their stoichiometries."""
        sides = reaction.getListOfReactants(), reaction.getListOfProducts()
        for name in (reference.getSpecies() for side in sides for reference in side):
            require(
                name in self.counted
                or name in unread
                or (name in self.species and self.species[name].boundary_condition),
                f"reaction {reaction.getId()} changes {name}, which is undefined, constant or set "
                'by a rule. Define it, or give it boundaryCondition="true".',
            )
        counted = ([r for r in side if r.getSpecies() in self.counted] for side in sides)
        return [[(r.getSpecies(), self._stoichiometry(r)) for r in side] for side in counted]


def _written_out(formulas: Any, rules: dict[str, str]) -> Any:
    """The user's formulas, with what the rules set in place of its name."""
    if isinstance(formulas, dict):
        return {name: _written_out(text, rules) for name, text in formulas.items()}
    if isinstance(formulas, list):
        return [_written_out(text, rules) for text in formulas]
    if not isinstance(formulas, str):
        return formulas
    return re.sub(rf"\b{NAME.pattern}", lambda name: rules.get(name[0], name[0]), formulas)


def _may_reverse(reaction: Any, law: str) -> bool:
    """Published files mark some net rates irreversible. Births that slow with crowding are not."""
    used, made = (
        {r.getSpecies() for r in side} for side in (reaction.reactants, reaction.products)
    )
    turns = used - made and made - used and used <= set(NAME.findall(law))
    return bool(reaction.getReversible() or turns)


def _directed(
    name: str, sides: list[list[tuple[str, str]]], law: str, may_reverse: bool, scope: Scope
) -> list[dict[str, str]]:
    """The reaction, or its two directions if its law is their net rate."""
    used, made = (_amounts(name, side, scope) for side in sides)
    formula = scope.formula(law, f"the kinetic law of {name}")
    laws = directions(formula, used - made, made - used) if may_reverse else []
    left, right = (
        " + ".join(f"{n} {species}" if n != 1 else species for species, n in side.items()) or "0"
        for side in (used, made)
    )
    if not laws:
        return [{"name": name, "equation": f"{left} -> {right}", "propensity": law}]
    return [
        {"name": name, "equation": f"{left} -> {right}", "propensity": laws[0]},
        {"name": f"{name}, backward", "equation": f"{right} -> {left}", "propensity": laws[1]},
    ]


def _amounts(reaction: str, side: list[tuple[str, str]], scope: Scope) -> Counter[str]:
    amounts: Counter[str] = Counter()
    for species, text in side:
        place = f"the stoichiometry of {species} in {reaction}"
        amount = snapped(scope.number(text, place))
        require(
            amount.is_integer() and amount >= 0,
            f"{place} is {amount:g}. Non-integer or negative stoichiometry is not supported: "
            "give a whole number.",
        )
        amounts[species] += int(amount)
    return amounts
