"""What a method is, and the register of them all."""

import abc
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, ClassVar, Protocol

from cluster.errors import require
from cluster.program import Program
from cluster.resources import Resources
from flemingviot.models.model import Model
from flemingviot.runs.execution import Run
from flemingviot.runs.job import TunedJob
from flemingviot.runs.options import Budget, Effort
from flemingviot.runs.prepared import Prepared
from flemingviot.runs.result import Result

METHODS = {
    "qsd": {
        "auto": "flemingviot.methods.auto:Auto",
        "exact": "flemingviot.methods.exact:Exact",
        "plain": "flemingviot.methods.fleming_viot.method:Plain",
        "swap": "flemingviot.methods.fleming_viot.method:Swap",
        "ins": "flemingviot.methods.fleming_viot.method:InfiniteSwap",
        "stratified": "flemingviot.methods.stratified.method:Stratified",
    },
    "gibbs": {
        "metropolis": "flemingviot.methods.tempering.method:Metropolis",
        "tempering": "flemingviot.methods.tempering.method:Tempering",
        "infinite": "flemingviot.methods.tempering.method:InfiniteTempering",
    },
}
"""By the kind of run and the method's name. Each is imported only when it is needed."""


class Route(Protocol):
    """From the user's model to an answer: directly, or as the limit of a diffusion's grids."""

    def solve(self, method: "Method", cheap_only: bool) -> Result | None:
        """Exactly; or, if so told, only where that is cheap."""

    def prepare(self, method: "SamplingMethod") -> Prepared: ...

    def run(self, method: "SamplingMethod", prepared: Prepared) -> Run: ...


@dataclass(frozen=True)
class Method(abc.ABC):
    """With all the options of one run. Those of its own are further fields, with defaults."""

    name: ClassVar[str]
    kind: ClassVar[str] = "qsd"
    budget_type: ClassVar[type[Budget]] = Effort

    seed: int
    budget: Any
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """What the result's options note of the user's input."""
    threads: int = field(default=1, kw_only=True)
    """For a survey, whose findings do not depend on them."""

    @abc.abstractmethod
    def start(self, route: Route, resources: Resources) -> Result | Run:
        """The answer, or the run that will find it."""

    @classmethod
    def own_options(cls) -> list[str]:
        return [one.name for one in fields(cls)[len(fields(Method)) :]]

    @property
    def options(self) -> dict[str, Any]:
        """As a result and its store have them."""
        own = {name: getattr(self, name) for name in self.own_options()}
        common = {"method": self.name, "seed": self.seed, self.budget.key: asdict(self.budget)}
        return {**self.inputs, **own, **common}


class SamplingMethod(Method):
    """One that runs in rounds."""

    records: ClassVar[Sequence[type]]
    """The classes that its layout and its checkpoints hold."""
    needs_jumps: ClassVar[bool] = True
    """Whether a `Propagator` would not do."""

    @abc.abstractmethod
    def prepare(self, model: Model) -> Prepared:
        """Refuse a model that lacks what it needs, and survey one that does not."""

    @abc.abstractmethod
    def rounds(self, prepared: Prepared) -> tuple[TunedJob, Program]:
        """What plans and judges the rounds, and what the workers run. Neither does any work yet."""

    def start(self, route: Route, resources: Resources) -> Run:
        method = replace(self, threads=resources.thread_count)
        return route.run(method, route.prepare(method))


def method_class(kind: str, name: str) -> Any:
    names = METHODS[kind]
    require(name in names, f"--method is {name!r}. Choose one of {', '.join(names)}.")
    return pkgutil.resolve_name(names[name])


def stored_method(options: dict[str, Any]) -> Any:
    """The method that has these `Method.options`."""
    name = options.get("method")
    kind = next((kind for kind, names in METHODS.items() if name in names), None)
    require(kind, f"This flemingviot does not know the store's method, {name!r}. Upgrade it.")
    cls = method_class(str(kind), str(name))
    own = {key: options[key] for key in cls.own_options() if key in options}
    return cls(options["seed"], cls.budget_type(**options[cls.budget_type.key]), options, **own)
