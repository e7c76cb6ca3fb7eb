"""A `Custom` as a store keeps it."""

from typing import Any, ClassVar

import numpy as np

from flemingviot.models.custom.model import CustomModel
from flemingviot.models.own_code import StoredCode


class StoredCustom(StoredCode):
    kind: ClassVar = "custom"

    initial: np.ndarray
    moves: int
    observables: list[str]
    can_be_killed: bool
    digest: str

    def build(self) -> CustomModel:
        """It asks for its code only when it needs it."""
        return CustomModel(self.stored_keys(), lambda: self.with_code(None).code)

    def reunited(self, found: Any, is_vouched_for: bool) -> CustomModel | None:
        model = found.build()
        keys = (
            ["initial", "moves", "observables", "can_be_killed"] if is_vouched_for else ["digest"]
        )
        is_same = all(np.array_equal(model.description[key], getattr(self, key)) for key in keys)
        return model if is_same else None
