"""Models that are the user's own functions. A store holds no code, so they must be given again."""

import abc
import shlex
from pathlib import Path
from typing import Any, Self

from cluster.errors import InputError, require
from flemingviot import examples
from flemingviot.models.description import Description
from flemingviot.models.kinds import Unchanged
from flemingviot.models.model import Model
from flemingviot.models.sources import resolve


class StoredCode(Description):
    """A `CodeDescription` as a store keeps it. `origin` tells the user which file it came from."""

    origin: dict[str, str] | None

    @classmethod
    def restored(cls, keys: dict[str, Any], code: Any) -> Model:
        stored = cls(**keys)
        return stored.build() if code is None else stored.with_code(code)

    @abc.abstractmethod
    def reunited(self: Self, found: Any, is_vouched_for: bool) -> Any:
        """The model of this description, or None if it is not the one that was stored."""

    def with_code(self, given: Any) -> Any:
        """The model which the user has `given`, or a packaged one.

        The file that the store names is never run or opened: the store may be someone else's.
        """
        origin, is_vouched_for = self.origin or {}, isinstance(given, Unchanged)
        given = given.model if is_vouched_for else given
        file, name = str(origin.get("file")), str(origin.get("name"))
        is_packaged = given is None and Path(file).stem == name and name in examples.names()
        found = examples.named(name) if is_packaged else resolve(given)
        is_of_kind = isinstance(found, Description) and found.kind == self.kind
        if is_of_kind and (model := self.reunited(found, is_vouched_for)):
            return model
        require(
            given is None,
            "The model is not the one that this run was started with: its functions, its "
            "parameters or Python's version differ. If it still means the same, add --unchanged.",
        )
        require(
            origin,
            "This run's model was a Python object, and a store holds no code. Give the same "
            "model again, as in fv.resume(store, model=...), or as --model FILE.py:NAME.",
        )
        raise InputError(
            "This run's model is Python code, which is run only if you name it. The store says "
            f"that it came from {file}. If you trust that file, give --model "
            f"{shlex.quote(f'{file}:{name}')} (in Python, model=)."
        )
