"""Opening an SBML file, and refusing by name whatever in it would otherwise be ignored."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import libsbml

from cluster.errors import InputError, require
from mcmc.reading.files import open_text

_MOST_NAMED = 6


def read_document(path: Path) -> Any:
    """libSBML's document, which owns the model and so has to outlive it."""
    with open_text(path) as file:
        document = libsbml.readSBMLFromString(file.read())
    for package in _required_packages(document):
        raise InputError(
            f"it requires the SBML package {package}, which is not supported. Export the model "
            "without it, flattened if it is hierarchical."
        )
    for k in range(document.getNumErrors()):
        error = document.getError(k)
        if error.isError() or error.isFatal():
            raise InputError(
                f"line {error.getLine()} is not valid SBML: {error.getShortMessage().rstrip('.')}. "
                "Mend it, or export the model again."
            )
    require(document.getModel() is not None, "it holds no model. Export the model again.")
    found: dict[tuple[str, str], list[str]] = {}
    for feature, remedy, name in _unsupported(document.getModel()):
        found.setdefault((feature, remedy), []).append(name)
    causes = [f"{feature} ({_some(names)}): {remedy}" for (feature, remedy), names in found.items()]
    require(not causes, f"it uses SBML that is not supported. {' '.join(causes)}")
    return document


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + ", …" * (len(names) > _MOST_NAMED)


def _required_packages(document: Any) -> Iterator[str]:
    if document.getLevel() < 3:
        return
    spaces = document.getNamespaces()
    for k in range(spaces.getLength()):
        address = spaces.getURI(k)
        is_core = libsbml.SBMLNamespaces.isSBMLNamespace(address)
        if not is_core and document.getPackageRequired(address):
            yield spaces.getPrefix(k)


def _title(part: Any) -> str:
    return part.getId() or f"line {part.getLine()}"


def _unsupported(model: Any) -> Iterator[tuple[str, str, str]]:
    """Each use of a feature, with the remedy, and where it is."""
    for event in model.getListOfEvents():
        yield "Events", "remove each event, or write it as a reaction.", _title(event)
    for limit in model.getListOfConstraints():
        yield "Constraints", "remove each constraint, and say it in absorbing.", _title(limit)
    for rule in model.getListOfRules():
        if rule.isRate():
            yield "Rate rules", "write each rateRule as reactions.", rule.getVariable()
        elif rule.isAlgebraic():
            yield (
                "Algebraic rules",
                "solve each algebraicRule, as an assignment rule.",
                _title(rule),
            )
    for part in model, *model.getListOfSpecies():
        if part.isSetConversionFactor():
            yield "Conversion factors", "put each conversionFactor in the rates.", _title(part)
    for species in model.getListOfSpecies():
        if species.isSetSpatialSizeUnits():
            yield "Units of size", "remove spatialSizeUnits.", _title(species)
    for reaction in model.getListOfReactions():
        name = _title(reaction)
        if reaction.getFast():
            yield "Fast reactions", 'give each a true rate, and fast="false".', name
        if reaction.getReversible():
            remedy = 'split each into its two directions, or set reversible="false" if it has one.'
            yield "Reversible reactions", remedy, name
        law = reaction.getKineticLaw()
        if law is None or not law.isSetMath():
            yield "Reactions with no kinetic law", "give each a kineticLaw.", name
        elif law.isSetTimeUnits() or law.isSetSubstanceUnits():
            yield "Kinetic laws with units of their own", "use the model's units.", name
