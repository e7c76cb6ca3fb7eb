"""SBML's mathematics, from libSBML's tree to the text of a formula. Only names are carried over."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import libsbml

from cluster.errors import InputError, require

_LONGEST, _DEEPEST = 60_000, 150


def _by_node(prefix: str, texts: Mapping[str, str]) -> dict[int, str]:
    return {getattr(libsbml, f"AST_{prefix}{name}"): text for name, text in texts.items()}


_OF_ONE = "abs arccos arcsin arctan cos cosh exp floor ln sin sinh tan tanh"
_TEMPLATES = {
    **_by_node("FUNCTION_", {name.upper(): f"{name}({{0}})" for name in _OF_ONE.split()}),
    **_by_node("FUNCTION_", {"SEC": "(1/cos({0}))", "CSC": "(1/sin({0}))", "COT": "(1/tan({0}))"}),
    **_by_node("FUNCTION_", {"CEILING": "ceil({0})", "POWER": "({0}**{1})"}),
    # libSBML puts in the default degree and base, as the first argument.
    **_by_node("FUNCTION_", {"ROOT": "({1}**(1/{0}))", "LOG": "(log10({1})/log10({0}))"}),
    **_by_node("FUNCTION_", {"REM": "(sign({0})*(abs({0})%abs({1})))"}),
    **_by_node("FUNCTION_", {"QUOTIENT": "(sign({0}/{1})*floor(abs({0}/{1})))"}),
    **_by_node("", {"DIVIDE": "({0}/{1})", "POWER": "({0}**{1})", "LOGICAL_NOT": "(not {0})"}),
    **_by_node("", {"LOGICAL_IMPLIES": "(not {0} or {1})"}),
    **_by_node("CONSTANT_", {"E": repr(math.e), "PI": repr(math.pi), "TRUE": "1", "FALSE": "0"}),
}
_JOINTS = {
    **_by_node("", {"PLUS": "+", "TIMES": "*", "LOGICAL_AND": "and", "LOGICAL_OR": "or"}),
    **_by_node("RELATIONAL_", {"LT": "<", "LEQ": "<=", "GT": ">", "GEQ": ">="}),
    **_by_node("RELATIONAL_", {"EQ": "==", "NEQ": "!="}),
}
_EXTREMES = _by_node("FUNCTION_", {"MAX": "max", "MIN": "min"})
_REFUSED = _by_node(
    "", {"NAME_TIME": "time", "FUNCTION_DELAY": "delay", "FUNCTION_RATE_OF": "rateOf"}
)


def literal(value: float) -> str:
    if not math.isfinite(value):
        return "(0/0)" if math.isnan(value) else f"({math.copysign(1, value)}/0)"
    return f"({value!r})" if value < 0 else repr(abs(value))


class Translator:
    """For the mathematics of one `place` in a model, whose names are looked up by `symbol`."""

    def __init__(self, model: Any, place: str, symbol: Callable[[str], str]) -> None:
        self.model, self.place, self.symbol = model, place, symbol
        self.depth = self.nodes = 0

    def refuse(self, cause: str) -> NoReturn:
        raise InputError(f"{self.place} {cause}")

    def text(self, node: Any, bound: Mapping[str, str]) -> str:
        """It needs no brackets. `bound` holds local parameters, or a function's arguments."""
        if node is None:
            self.refuse("has no mathematics. Add it.")
        self.depth, self.nodes = self.depth + 1, self.nodes + 1
        text = "" if self.depth > _DEEPEST or self.nodes > _LONGEST else self._text(node, bound)
        require(
            0 < len(text) < _LONGEST,
            f"{self.place} is too long or too deep once its functions and rules are written out. "
            "Simplify it.",
        )
        self.depth -= 1
        return text

    def _text(self, node: Any, bound: Mapping[str, str]) -> str:
        kind, name = node.getType(), node.getName()
        if node.isNumber() or kind == libsbml.AST_NAME_AVOGADRO:
            return literal(float(node.getValue()))
        if kind == libsbml.AST_NAME:
            return bound[name] if name in bound else self.symbol(name)
        if kind in _REFUSED:
            self.refuse(
                f"uses {_REFUSED[kind]}, which is not supported: a rate may depend on the present "
                "counts alone. Remove it."
            )
        parts = [self.text(child, bound) for child in _operands(node)]
        if kind == libsbml.AST_FUNCTION:
            return self._call(name, parts)
        if kind == libsbml.AST_MINUS:
            return f"({'-' * (len(parts) == 1)}{' - '.join(parts)})"
        if kind in _JOINTS:
            empty = "1" if _JOINTS[kind] in ("*", "and") else "0"
            return "(" + (f" {_JOINTS[kind]} ".join(parts) or empty) + ")"
        if kind in _EXTREMES:
            return f"{_EXTREMES[kind]}({', '.join(parts)})" if len(parts) != 1 else parts[0]
        if kind == libsbml.AST_FUNCTION_PIECEWISE:
            text = parts.pop() if len(parts) % 2 else literal(math.nan)
            while parts:
                text = f"where({parts.pop()}, {parts.pop()}, {text})"
            return text
        if kind not in _TEMPLATES:
            self.refuse(f"uses {name}, which is not supported. Write it with other functions.")
        if not node.hasCorrectNumberArguments():
            self.refuse(f"gives {name or node.getOperatorName()} {len(parts)} arguments. Mend it.")
        return _TEMPLATES[kind].format(*parts)

    def _call(self, name: str, arguments: list[str]) -> str:
        function = self.model.getFunctionDefinition(name)
        if function is None or function.getNumArguments() != len(arguments):
            self.refuse(
                f"calls {name} with {len(arguments)} arguments, but no such function is defined. "
                "Add its functionDefinition."
            )
        names = [function.getArgument(k).getName() for k in range(len(arguments))]
        return self.text(function.getBody(), dict(zip(names, arguments, strict=True)))


def _operands(node: Any) -> list[Any]:
    """libSBML reads a long sum or product as a deep tree, which is flattened here."""
    kind, found, waiting = node.getType(), [], [node]
    while waiting:
        part = waiting.pop()
        if part is node or (
            kind in (libsbml.AST_PLUS, libsbml.AST_TIMES) and part.getType() == kind
        ):
            waiting += [part.getChild(k) for k in reversed(range(part.getNumChildren()))]
        else:
            found.append(part)
    return found
