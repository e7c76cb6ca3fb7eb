"""Compiled kernels on disk. A cache that is unwritable, full, damaged or gone costs only time.

Numba's own cache raises in those cases. It also numbers a function's files through an index, so two
processors that compile at once in a shared home can each be handed the other's code. Here each
file is named by all that its code depends on. Every use of Numba's cache internals is in this file.
"""

import hashlib
import os
import pickle
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize

from cluster import fingerprints


def folders() -> list[Path]:
    """Where compiled code is looked for. The first that can take new code gets it."""
    if named := os.environ.get("FLEMINGVIOT_CACHE"):
        return [Path(named)]
    if named := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(named, "flemingviot")]
    installed = Path(__file__).with_name("__pycache__")
    # A container's user may have no home. Then platformdirs raises, or gives a relative path.
    with suppress(RuntimeError):
        if (own := platformdirs.user_cache_path("flemingviot")).is_absolute():
            return [own, installed]
    return [installed]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


class KernelCache(caching.NullCache):
    """One kernel's code, in a file for each signature."""

    def __init__(self, function: Any) -> None:
        self._name = function.__module__, function.__qualname__, function.__code__.co_firstlineno

    @classmethod
    def attach(cls, dispatcher: Any, function: Any) -> Any:
        dispatcher._cache = cls(function)
        return dispatcher

    def _file(self, signature: Any, codegen: Any) -> Path:
        tools = sys.implementation.cache_tag, numba.__version__, np.__version__
        processor = codegen.magic_tuple()  # Its system, model and instruction sets.
        return Path(
            _digest(fingerprints.IMPORTED, tools, processor), _digest(self._name, str(signature))
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        file = self._file(signature, context.codegen())
        for folder in folders():
            try:
                kept_for, code = pickle.loads((folder / file).read_bytes())
            except Exception:  # A damaged pickle can raise anything.
                continue
            if kept_for == signature:  # Types that differ may print alike.
                return compiler.CompileResult._rebuild(context, *code)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # It holds addresses of this process.
            return
        file = self._file(signature, compiled.codegen)
        content = serialize.dumps((signature, compiled._reduce()))
        for folder in folders():
            with suppress(OSError):
                if fingerprints.our_source() != fingerprints.IMPORTED:
                    return  # Upgraded under a running process, which may hold parts of both.
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                _write_whole(folder / file, content)
                return


def _write_whole(path: Path, content: bytes) -> None:
    """Readers find all of the content, or no file."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
