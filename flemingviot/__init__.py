"""Quasi-stationary distributions and committors of Markov processes, with honest error bars."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cluster.errors import InputError as InputError
    from cluster.resources import Resources as Resources
    from flemingviot import examples as examples
    from flemingviot.committors.options import Bootstrap as Bootstrap
    from flemingviot.committors.options import Extras as Extras
    from flemingviot.committors.options import Langevin as Langevin
    from flemingviot.committors.options import Reading as Reading
    from flemingviot.committors.options import Reversible as Reversible
    from flemingviot.committors.result import CommittorResult as CommittorResult
    from flemingviot.committors.run import committor as committor
    from flemingviot.equilibrium import gibbs as gibbs
    from flemingviot.experiments.result import ExperimentResult as ExperimentResult
    from flemingviot.experiments.run import experiment as experiment
    from flemingviot.models.custom.description import Custom as Custom
    from flemingviot.models.diffusion.description import Diffusion as Diffusion
    from flemingviot.models.epidemic.description import Epidemic as Epidemic
    from flemingviot.models.reactions.description import Reactions as Reactions
    from flemingviot.models.simulator.description import Simulator as Simulator
    from flemingviot.models.sources import read_model as read_model
    from flemingviot.quasistationary import qsd as qsd
    from flemingviot.runs.law_results import GibbsResult as GibbsResult
    from flemingviot.runs.law_results import QsdResult as QsdResult
    from flemingviot.runs.options import Effort as Effort
    from flemingviot.runs.options import Sampling as Sampling
    from flemingviot.runs.result import Result as Result
    from flemingviot.runs.stored import load as load
    from flemingviot.runs.stored import resume as resume

# Each name loads on first use, so that importing the package and --help stay instant.
_NAMES = {
    "cluster.errors": ["InputError"],
    "cluster.resources": ["Resources"],
    "flemingviot.committors.options": ["Bootstrap", "Extras", "Langevin", "Reading", "Reversible"],
    "flemingviot.committors.result": ["CommittorResult"],
    "flemingviot.committors.run": ["committor"],
    "flemingviot.equilibrium": ["gibbs"],
    "flemingviot.experiments.result": ["ExperimentResult"],
    "flemingviot.experiments.run": ["experiment"],
    "flemingviot.models.custom.description": ["Custom"],
    "flemingviot.models.diffusion.description": ["Diffusion"],
    "flemingviot.models.epidemic.description": ["Epidemic"],
    "flemingviot.models.reactions.description": ["Reactions"],
    "flemingviot.models.simulator.description": ["Simulator"],
    "flemingviot.models.sources": ["read_model"],
    "flemingviot.quasistationary": ["qsd"],
    "flemingviot.runs.law_results": ["GibbsResult", "QsdResult"],
    "flemingviot.runs.options": ["Effort", "Sampling"],
    "flemingviot.runs.result": ["Result"],
    "flemingviot.runs.stored": ["load", "resume"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}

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
