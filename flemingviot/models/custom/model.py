"""The states of the user's own model: a row is the array that the functions see."""

import types
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from cluster.compiling import for_kernel, specialised
from cluster.errors import InputError, require
from flemingviot.models.custom import process as own
from flemingviot.models.custom.process import HAZARD
from flemingviot.models.custom.program import QUANTITIES, UserCode
from flemingviot.models.explored import ExploredModel
from flemingviot.models.jumps import RATE_BOUND, measure_rates
from flemingviot.models.model import Features, Marginal, state_text
from flemingviot.wording import counted

_LONGEST_WANDER_WORDS = 10_000_000
_TRIED_MOVES, _WIDE = 8, 32


class CustomModel(ExploredModel):
    needs_code = True
    most_cheap_states, most_tabulated_states = 70_000, 4096

    def __init__(self, description: dict[str, Any], find_code: Callable[[], UserCode]) -> None:
        self.description = description
        self.channels, home = description["moves"], description["initial"]
        reach = 64 + 4 * self.channels + 2 * int(np.abs(home.astype(int)).max())
        super().__init__(home, min(reach, 64 + _LONGEST_WANDER_WORDS // (32 + len(home))))
        self.components, self._find_code = np.arange(self.width), find_code
        self.sweep = min(self.width, self.channels) * (self.width > _WIDE)
        self.exits = ("absorbed",) * description["can_be_killed"]
        self.marginal_layout = (Marginal("mean", {"component": self.components}, holds="means"),)
        self.read = f"{counted(self.width, 'component')} and {counted(self.channels, 'move')}"

    def __getstate__(self) -> dict[str, Any]:
        # Workers are sent the functions, as they may not have the file.
        loaded = {"_find_code": None, "code": self.code, "_is_tried": self._is_tried}
        return {name: value for name, value in vars(self).items() if name != "_module"} | loaded

    @cached_property
    def code(self) -> UserCode:
        return self._find_code()

    def load_code(self) -> None:
        self.code  # noqa: B018

    @cached_property
    def _module(self) -> types.ModuleType:
        return self.code.module()

    @cached_property
    def _is_tried(self) -> bool:
        trial = object.__new__(type(self))
        vars(trial).update(vars(self), code=self.code, _is_tried=True, wells=None)
        trial._try_first_states()
        return True

    @cached_property
    def features(self) -> Features:  # type: ignore[override]
        roles = [self.code.roles[slot] for slot in self.code.features]
        if roles and not roles[0].may_be_undefined:
            names = (getattr(role.function, "__name__", "<") for role in roles)
            named = (f"feature {k}" if "<" in one else one for k, one in enumerate(names, 1))
            return Features(tuple(named), are_given=True)
        return Features(tuple(self.description["observables"]) or ("the state's sum",))

    def _try_first_states(self) -> None:
        """Refuse what can be seen to be wrong around the initial state."""
        if self.code.roles[own.ABSORBING].function is not None:
            require(
                not self.evaluate(np.array([own.ABSORBING]), self.home[None]).any(),
                "initial is absorbing. Start from a state at which the process is alive.",
            )
        moves = np.unique(np.linspace(0, self.channels - 1, _TRIED_MOVES).astype(int))
        self.code.check_purity(self.home, moves)
        stream = np.random.default_rng(0)
        rows = self.dispersed(32, stream)
        require(
            (rows != self.home).any() or self.rates(rows[:1])[0, HAZARD] > 0,
            "no move leads away from initial. Give some move a positive rate there, and let jump "
            "change `state` in place, as in state[move] += 1.",
        )
        self.measure(rows)

    def process(self) -> Any:
        self._is_tried  # noqa: B018  The first use refuses a faulty model.
        code, present = self.code, [one.function is not None for one in self.code.roles]
        scanned = self.channels if code.bound == np.inf else 0
        return self._module.Own(
            code.arguments,
            self.channels,
            min(code.bound, float(np.finfo(float).max)),
            present[own.ABSORBING] and not present[own.NEAR],
            self.home.copy(),
            self.home.copy(),
            np.zeros(scanned),
            np.zeros(3),
            np.full(2, -1),
        )

    def call(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        process = self.process()
        kind: type = type(process)
        try:
            return specialised(kernel, kind)(process, *arguments)
        except own.Unforeseen:
            raise InputError(
                f"near_absorbing was false one move before the state {state_text(process.state)}, "
                "which is absorbing. Make it true wherever one move can absorb."
            ) from None
        except Exception as error:
            slot, move = process.latest.tolist()
            if slot < 0:  # Nothing of the user's has run.
                raise
            states = [process.state, process.trial]
            raise InputError(self.code.complaint(slot, move, states, error)) from None

    def evaluate(self, slots: np.ndarray, rows: np.ndarray) -> np.ndarray:
        found = np.empty((len(slots), len(rows)))
        if found.size:
            self.call(self._module.evaluate, slots, for_kernel(rows, np.int32), found)
        return found

    def observables(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        names = self.description["observables"]
        values = self.evaluate(QUANTITIES + np.arange(len(names)), rows)
        return dict(zip(names, values, strict=True))

    def marginals(self, rows: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        return [np.einsum("r,rc->c", weights, rows)]

    def energies(self, rows: np.ndarray) -> np.ndarray | None:
        last = len(self.code.roles) - 1
        is_given = self.code.roles[last].name == "energy"
        return self.evaluate(np.array([last]), rows)[0] if is_given else None

    @property
    def step_cost(self) -> float:
        return 2.0 + (self.channels / 2 if self.code.bound == np.inf else self.width / 200)

    def segment_overhead(self, rows: np.ndarray) -> float:
        return 2.0 if self.code.bound == np.inf else 3.0 + self.width / 50

    def explain(self, row: np.ndarray) -> str:
        found = np.empty((1, 2))
        self.call(measure_rates, row[None].copy(), found)
        if found[0, RATE_BOUND] > 0:
            return f"the rates at the state {state_text(row)} add up to infinity. Scale them down."
        return (
            f"nothing can happen at the state {state_text(row)}: every rate is 0. If the process "
            "ends there, say so in absorbing."
        )
