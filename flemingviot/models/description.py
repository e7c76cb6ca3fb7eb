"""What every kind of model has: a checked description, which is also the content of its file."""

import abc
from typing import Annotated, Any, ClassVar, Self, get_args

import numpy as np
import pydantic

from cluster.errors import InputError, require
from flemingviot.formulas.parsing import Scope, check_name
from flemingviot.formulas.tree import Formula
from flemingviot.models.kinds import refuse_code
from flemingviot.models.model import Model
from flemingviot.wording import suggestion

MOST_FEATURES = 256


def number_or_text(value: Any) -> float | str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise ValueError("give a number, or a formula in quotes")
    return float(value)


Expression = Annotated[float | str, pydantic.BeforeValidator(number_or_text)]
"""A number, or the text of a formula."""


class KeyTable(pydantic.BaseModel):
    """A table of a model file, which refuses any key that it does not know."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, arbitrary_types_allowed=True, defer_build=True
    )


class Histogram(KeyTable):
    """Equal bins for an observable."""

    start: float = pydantic.Field(alias="from", allow_inf_nan=False)
    stop: float = pydantic.Field(alias="to", allow_inf_nan=False)
    bins: int = pydantic.Field(100, ge=1, le=100_000)


class Description(KeyTable):
    """A model as the user gives it. Its keywords are the keys of its file."""

    kind: ClassVar[str]
    path_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that name other files."""

    histograms: dict[str, Histogram] = {}

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except pydantic.ValidationError as error:
            raise InputError(_explain(type(self), error)) from None
        for name in getattr(self, "observables", ()):  # They come to name arrays.
            check_name(name, f"observables.{name}")
        for table in "parameters", "observables":
            # In TOML, a key that is added at the end of a file falls into the last table.
            for name in set(getattr(self, table, ())) & set(self.optional_keys()) - set(keys):
                raise InputError(
                    f"{table}.{name}: {name} is a key of the model itself, and would have no "
                    "effect here. Move it above every [table], or give this one another name."
                )

    @classmethod
    def restored(cls, keys: dict[str, Any], code: Any) -> Model:
        """The model of the keys that a store holds."""
        refuse_code(code)
        description = cls(**keys)
        for key in cls.path_keys:
            require(
                isinstance(getattr(description, key), dict | None),
                f"The store names a file as its model's {key}, where it should hold what was "
                "read. Run it afresh.",
            )
        return description.build()

    def stored_keys(self) -> dict[str, Any]:
        """For `Model.description`."""
        return {"kind": self.kind} | self.model_dump(by_alias=True)

    @property
    def is_continuous(self) -> bool:
        """Whether the answer is the limit of ever finer chains, and not that of `build`."""
        return False

    def optional_keys(self) -> list[str]:
        return [name for name, field in type(self).model_fields.items() if not field.is_required()]

    def with_features(self, key: str, features: Any) -> Self:
        """The same model, with these as its `features` or `progress`, in place of either."""
        fields, kept = type(self).model_fields, self.model_fields_set - {"features", "progress"}
        keys = {fields[name].alias or name: getattr(self, name) for name in kept}
        return type(self)(**keys | {key: features})

    def given_features(self) -> tuple[str, list[Any]]:
        """The key by which the user names features, and those."""
        features, progress = (getattr(self, key) for key in ("features", "progress"))
        require(
            features is None or progress is None,
            "features and progress are both given, and mean the same. Drop one.",
        )
        key, given = ("progress", progress) if features is None else ("features", features)
        listed = [] if given is None else [*given] if isinstance(given, list | tuple) else [given]
        require(
            given is None or 1 <= len(listed) <= MOST_FEATURES,
            f"{key} has {len(listed):,} entries. Give from 1 to {MOST_FEATURES}, or leave it out.",
        )
        return key, listed

    @abc.abstractmethod
    def build(self) -> Model:
        """Check all that can be checked without compiling, and read any other files."""


class CodeDescription(Description):
    """A model whose parts are the user's own functions."""

    _origin: dict[str, str] | None = None

    def located(self, origin: dict[str, str]) -> Self:
        """This model, as found in a file."""
        model = self.model_copy()
        model._origin = origin
        return model


class FormulaDescription(Description):
    """A model whose parts are formulas."""

    parameters: dict[str, Expression] = {}
    observables: dict[str, Expression] = {}
    features: Expression | list[Expression] | None = None
    """What `stratified` lays its bins along, in place of the model's own."""
    progress: Expression | list[Expression] | None = None
    """The same."""

    def observable_formulas(self, scope: Scope) -> dict[str, Formula]:
        return {k: scope.formula(text, f"observables.{k}") for k, text in self.observables.items()}

    def feature_formulas(self, scope: Scope) -> dict[str, Formula]:
        """The user's, by their text."""
        key, texts = self.given_features()
        for text in texts:
            require(
                "," not in str(text).partition("(")[0],
                f"{key} has several formulas in one, {text!r:.60}. Give each its own --features, "
                "or in a model file, its own entry of a list.",
            )
        return {str(text): scope.formula(text, key) for text in texts}


def _keys_at(annotation: Any, place: tuple[int | str, ...]) -> list[str]:
    """The keys that the table at this `place` within an `annotation` may have."""
    if not (isinstance(annotation, type) and issubclass(annotation, KeyTable)):
        return [key for part in get_args(annotation) for key in _keys_at(part, place)]
    fields = {field.alias or name: field for name, field in annotation.model_fields.items()}
    inner = next((k for k, key in enumerate(place) if key in fields), None)
    if inner is None:
        return list(fields)
    return _keys_at(fields[str(place[inner])].annotation, place[inner + 2 :])


def _explain(kind: type[Description], error: pydantic.ValidationError) -> str:
    # A misspelt key is also a missing one, and is the one to name.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    # Each side of a union adds its type to the place.
    path = tuple(key for key in fault["loc"] if "[" not in str(key))
    place = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in path)[1:]
    if fault["type"] == "extra_forbidden":
        key = str(path[-1])
        if len(path) > 1 and key in _keys_at(kind, ()):
            return f"{place}: {key} belongs to the model itself. Move it above every [table]."
        return f"{place} is not a known key. {suggestion(key, _keys_at(kind, path[:-1]))}"
    if fault["type"] == "missing":
        return f"{place} is missing. Add it."
    cause = fault["msg"].removeprefix("Value error, ").replace("Input should be", "give")
    return f"{place} is {fault['input']!r:.60}: {cause}." if place else cause
