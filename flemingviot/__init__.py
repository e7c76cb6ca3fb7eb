"""Quasi-stationary distributions and committors of Markov processes, with honest error bars."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cluster.errors import InputError as InputError
    from cluster.resources import Resources as Resources
    from flemingviot import examples as examples
    from flemingviot.quasistationary.effort import Effort as Effort
    from flemingviot.quasistationary.result import QsdResult as QsdResult
    from flemingviot.quasistationary.run import qsd as qsd
    from flemingviot.result import Result as Result
    from flemingviot.result import load as load

# Each name loads on first use, so that importing the package and --help stay instant.
_HOMES = {
    "Effort": "flemingviot.quasistationary.effort",
    "InputError": "cluster.errors",
    "QsdResult": "flemingviot.quasistationary.result",
    "Resources": "cluster.resources",
    "Result": "flemingviot.result",
    "load": "flemingviot.result",
    "qsd": "flemingviot.quasistationary.run",
}

__all__ = [*_HOMES, "examples"]


def __getattr__(name: str) -> Any:
    if name == "examples":
        return importlib.import_module("flemingviot.examples")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("flemingviot")
    if name not in _HOMES:
        raise AttributeError(f"module 'flemingviot' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
