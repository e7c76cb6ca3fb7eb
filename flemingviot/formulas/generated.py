"""Source code for a model's `Process`, as a module whose name keys its compiled code.

The source is written from formulas' trees. It holds no text of the user's, and no number but small
whole exponents: the others are passed at run time, so new parameters need no new compilation.
"""

import functools
import hashlib
import linecache
import sys
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from cluster.fingerprints import fingerprint
from flemingviot.formulas.tree import COMPARISONS, Formula, numpy_name

_PREAMBLE = """\
from typing import NamedTuple

import numpy as np

from cluster.compiling import inline
from cluster.streams import next_bits, pick, uniform
from flemingviot.models.process import IDLE, KILLED, MOVED


@inline
def power(x, n):
    # A Hill coefficient is a parameter, but mostly one of these.
    return x * x if n == 2 else x if n == 1 else x * x * x if n == 3 else (
        (x * x) * (x * x) if n == 4 else x**n
    )


"""
_TEMPLATES = {
    **{symbol: f"np.float64({{}} {symbol} {{}})" for symbol in COMPARISONS},
    **{symbol: f"{{}} {symbol} {{}}" for symbol in "+*/%"},
    "**": "power({}, {})",
    "negative": "-{}",
    "number": "constants[{}]",
    "and": "np.float64(({} != 0) & ({} != 0))",
    "or": "np.float64(({} != 0) | ({} != 0))",
    "not": "np.float64({} == 0)",
    "where": "{1} if {0} != 0 else {2}",
}
_WHOLE_EXPONENTS = {repr(float(n)): n for n in range(1, 17)}


class Body:
    """The lines of one function, in which the model's numbers are the float array `constants`."""

    templates: ClassVar[Mapping[str, str]] = _TEMPLATES
    """The code for each operation that is not NumPy's function."""

    def __init__(self, constants: list[Formula]) -> None:
        """All the bodies of a module share one list of `constants`, to which they add."""
        self.lines: list[str] = []
        self._constants = constants
        self._known: dict[str, str] = {}

    def value(self, formula: Formula, names: Mapping[str, str]) -> str:
        """Add the lines that compute a formula, and return the expression that then holds it.

        `names` gives each variable's float. Nothing is computed twice, so none may be reassigned.
        """
        if formula.operation == "variable":
            return names[formula.name]
        if formula.operation == "number":
            if formula not in self._constants:
                self._constants.append(formula)
            return self._keep(self.templates["number"].format(self._constants.index(formula)))
        if formula.operation == "**" and formula.arguments[1].operation == "number":
            base, exponent = formula.arguments
            if exponent.name in _WHOLE_EXPONENTS:
                return self._power(self.value(base, names), _WHOLE_EXPONENTS[exponent.name])
        arguments = [self.value(argument, names) for argument in formula.arguments]
        call = f"np.{numpy_name(formula.operation)}({', '.join(['{}'] * len(arguments))})"
        return self._keep(self.templates.get(formula.operation, call).format(*arguments))

    def fill(self, formulas: Iterable[Formula], names: Mapping[str, str]) -> None:
        """Add the lines that write these formulas to the array `values`."""
        for k, formula in enumerate(formulas):
            self.lines.append(f"values[{k}] = {self.value(formula, names)}")
        self.lines.append("return")

    def _power(self, base: str, exponent: int) -> str:
        if exponent == 1:
            return base
        half = exponent // 2
        return self._keep(f"{self._power(base, half)} * {self._power(base, exponent - half)}")

    def _keep(self, expression: str) -> str:
        if expression not in self._known:
            self._known[expression] = f"t{len(self._known)}"
            self.lines.append(f"{self._known[expression]} = {expression}")
        return self._known[expression]

    def text(self, depth: int) -> str:
        """The lines, each indented so many levels."""
        return "".join(f"{'    ' * depth}{line}\n" for line in self.lines)


@functools.lru_cache(maxsize=64)
def _digest(source: str, uses: Path) -> str:
    return hashlib.sha256((source + fingerprint(uses)).encode()).hexdigest()[:20]


def load(source: str, uses: Path, given: Mapping[str, Any] | None = None) -> types.ModuleType:
    """Make a module of generated source. It lives in memory, so nothing need be writable.

    It may call the compiled code in the folder that it `uses`, and the objects that it is `given`.
    The source must then change whenever one of those objects does.
    """
    source, digest = _PREAMBLE + source, _digest(source, uses)
    module = types.ModuleType(f"flemingviot_model_{digest}")
    if module.__name__ not in sys.modules:
        path = str(uses / f"<{module.__name__}>")
        linecache.cache[path] = len(source), None, source.splitlines(True), path  # For tracebacks.
        vars(module).update(given or {}, __file__=path)
        exec(compile(source, path, "exec"), vars(module))
    return sys.modules.setdefault(module.__name__, module)
