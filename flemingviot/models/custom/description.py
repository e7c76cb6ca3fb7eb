"""`fv.Custom`: a jump process given by the user's own functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pydantic

from cluster.errors import require
from flemingviot.models.description import CodeDescription

if TYPE_CHECKING:
    from flemingviot.models.custom.model import CustomModel

Function = Callable[..., Any]
_MOST_MOVES = 10_000_000


class Custom(CodeDescription):
    """A killed jump process on arrays of integers, given by functions that Numba can compile.

    Each function takes the state, then the move if it has one, then any `parameters` by name.
    """

    kind: ClassVar = "custom"

    initial: Any
    """A live state: one integer, or a row of them."""
    moves: int = pydantic.Field(ge=1, le=_MOST_MOVES)
    rate: Function
    """(state, move): the rate of this move, of those numbered from 0; 0 where it cannot happen."""
    jump: Function
    """(state, move): changes the state in place."""
    killing: Function | None = None
    """(state): the killing rate."""
    absorbing: Function | None = None
    """(state): whether the process ends on entering this state."""
    observables: dict[str, Function] = pydantic.Field(default_factory=dict)
    features: Any = None
    """Functions of the state that `stratified` lays its bins along; by default the observables."""
    progress: Any = None
    """The same."""
    energy: Function | None = None
    """(state): −log π up to a constant, for a reversible model."""
    parameters: dict[str, Any] = pydantic.Field(default_factory=dict)
    """Numbers or arrays. Other values of the same types need no new compilation."""
    rate_bound: float | None = pydantic.Field(None, gt=0, allow_inf_nan=False)
    """No rate exceeds this. An attempt then takes one rate, where an event took them all."""
    near_absorbing: Function | None = None
    """(state): false only where no single move can absorb, which saves trying them all."""

    @pydantic.field_validator("initial")
    @classmethod
    def _as_row(cls, given: Any) -> np.ndarray:
        row = np.atleast_1d(given)
        if row.ndim > 1:
            raise ValueError("give a flat row, as by .ravel()")
        with np.errstate(invalid="ignore"):
            if row.size == 0 or row.dtype.kind not in "biuf" or (row.astype(np.int32) != row).any():
                raise ValueError("give whole numbers that fit in 32 bits")
        return row.astype(np.int32)

    def build(self) -> CustomModel:
        from flemingviot.models.custom.functions import Copier
        from flemingviot.models.custom.model import CustomModel
        from flemingviot.models.custom.process import Role
        from flemingviot.models.custom.program import UserCode

        require(
            self.near_absorbing is None or self.absorbing is not None,
            "near_absorbing is given without absorbing. Add that, or drop this.",
        )
        key, features = self.given_features()
        measured = self.observables.items()
        roles = [
            Role("rate", self.rate, takes_move=True),
            Role("jump", self.jump, takes_move=True),
            *(Role(key, getattr(self, key)) for key in ("killing", "absorbing", "near_absorbing")),
            *(Role(f"observables.{k}", f, may_be_undefined=True) for k, f in measured),
            *(Role(key, function) for function in features),
        ]
        slots = range(len(roles) - len(features or measured), len(roles))
        roles += [Role("energy", self.energy)] if self.energy is not None else []
        code = UserCode.of(roles, self.parameters, self.rate_bound or math.inf, slots)

        whole = Copier()
        facts = code.code_digest, code.arguments, code.bound, self.initial, self.moves
        whole.copy(facts, "")
        keys = self.model_dump(by_alias=True, include={"histograms", "initial", "moves"}) | {
            "kind": self.kind,
            "observables": list(self.observables),
            "can_be_killed": self.killing is not None or self.absorbing is not None,
            "digest": whole.digest,
            "origin": self._origin,
        }
        return CustomModel(keys, lambda: code)
