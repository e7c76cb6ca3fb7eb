"""Objects in the user's Python files, named as `file.py:name`."""

import contextlib
import inspect
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from cluster.errors import InputError, require
from flemingviot.models.description import CodeDescription, Description
from flemingviot.wording import suggestion


@contextlib.contextmanager
def _running(path: Path, shown: str) -> Iterator[None]:
    """As for a script, the file may import its neighbours. What it prints is not the result."""
    sys.path.insert(0, str(path.parent))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        cause = f"{type(error).__name__}: {error}. Mend the file."
        if isinstance(error, InputError):
            cause = str(error)
        elif isinstance(error, SystemExit):
            cause = 'it exits. Put what a script does under `if __name__ == "__main__":`.'
        elif isinstance(error, SyntaxError) and error.filename == str(path):
            lines, cause = [error.lineno], f"{error.msg}. Mend the file."
        raise InputError(f"{shown}{f', line {lines[-1]}' if lines else ''}: {cause}") from None
    finally:
        with contextlib.suppress(ValueError):
            sys.path.remove(str(path.parent))


def _is_model(value: Any) -> bool:
    is_frame = hasattr(value, "to_numpy") and not isinstance(value, type)
    return isinstance(value, Description | np.ndarray | list) or sparse.issparse(value) or is_frame


def from_file(text: str) -> Any:
    """The model or matrix that `file.py:name` stands for, or that this function returns."""
    shown, _, name = (text, "", "") if text.lower().endswith(".py") else text.rpartition(":")
    path, name = Path(shown).expanduser().resolve(), name.strip()
    require(path.is_file(), f"{shown}: there is no such file. Check the path.")
    with _running(path, shown):
        names = runpy.run_path(str(path), run_name="flemingviot_own_file")
    models = [key for key, value in names.items() if isinstance(value, Description)]
    name = name or (models[0] if len(models) == 1 else "")
    if name not in names:
        own = models or [
            key
            for key, value in names.items()
            if _is_model(value) or getattr(value, "__module__", "") == names["__name__"]
        ]
        remedy = suggestion(name, own) if own else "Define a model there."
        cause = f"defines nothing called {name}" if name else f"needs a name, as in {shown}:name"
        raise InputError(f"{shown} {cause}. {remedy}")
    found = names[name]
    if callable(found):
        try:
            inspect.signature(found).bind()
        except (TypeError, ValueError):
            raise InputError(
                f"{shown}: {name} takes arguments. Name a model, or a function of no arguments "
                "that returns one."
            ) from None
        with _running(path, shown):
            found = found()
    require(
        _is_model(found),
        f"{shown}: {name} is of type {type(found).__name__}. Name a model, such as an "
        "fv.Custom, or a matrix.",
    )
    if not isinstance(found, CodeDescription):
        return found
    if found.kind == "simulator" and str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # Its worker processes import its neighbours afresh.
    return found.located({"file": str(path), "name": name})
