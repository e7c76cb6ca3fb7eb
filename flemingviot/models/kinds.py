"""The kinds of model, by the name that a model file or a store gives as `kind`."""

import pkgutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cluster.errors import require
from flemingviot.models.model import Model
from flemingviot.wording import suggestion

KINDS = {
    "diffusion": "flemingviot.models.diffusion.description:Diffusion",
    "diffusion on a grid": "flemingviot.models.diffusion.description:DiffusionOnGrid",
    "diffusion in steps": "flemingviot.models.diffusion.description:DiffusionInSteps",
    "reactions": "flemingviot.models.reactions.description:Reactions",
    "sis": "flemingviot.models.epidemic.description:Epidemic",
    "custom": "flemingviot.models.custom.stored:StoredCustom",
    "simulator": "flemingviot.models.simulator.stored:StoredSimulator",
    "matrix": "flemingviot.models.matrix.model:MatrixModel",
}
"""Each is imported only when it is needed."""

_STORED_ONLY = "custom", "diffusion in steps", "diffusion on a grid", "matrix", "simulator"


class Unchanged(NamedTuple):
    """The user's word that this --model is a run's own. Another Python has other bytecode."""

    model: Any


def _class_of(keys: Mapping[str, Any], kinds: Collection[str]) -> Any:
    require(
        "kind" in keys, f"kind is missing. Put it above every [table]: one of {', '.join(kinds)}."
    )
    name = str(keys["kind"]).strip().lower()
    require(name in kinds, f"kind: {name!r} is not a kind of model. {suggestion(name, kinds)}")
    return pkgutil.resolve_name(KINDS[name])


def described(keys: Mapping[str, Any], folder: Path = Path()) -> Any:
    """The `Description` with these keys, whose paths are relative to `folder`."""
    kind = _class_of(keys, [name for name in KINDS if name not in _STORED_ONLY])
    keys = {key: value for key, value in keys.items() if key != "kind"}
    for key in kind.path_keys:
        if isinstance(keys.get(key), str):
            keys[key] = folder / Path(keys[key]).expanduser()
    return kind(**keys)


def restored(keys: Mapping[str, Any], code: Any = None) -> Model:
    """The model of a stored `Model.description`. `code` is what the user gave as --model."""
    return _class_of(keys, KINDS).restored({k: v for k, v in keys.items() if k != "kind"}, code)


def refuse_code(code: Any) -> None:
    require(code is None, "This store holds its whole model. Leave out --model.")
