"""Digests of source files, by which compiled code is known to be current."""

import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path

_PACKAGES = [Path(__file__).parents[1] / name for name in ("cluster", "mcmc", "flemingviot")]
_SOURCE = "[!.]*.py"  # Editors keep hidden files beside it.


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in sorted(files, key=str):
        digest.update(file.name.encode() + b"\0" + file.read_bytes() + b"\0")
    return digest.hexdigest()[:16]


def our_source() -> str:
    """Of every module as it now is on disk: any of them may hold a constant that is compiled in."""
    return _digest(file for package in _PACKAGES for file in package.rglob(_SOURCE))


IMPORTED = our_source()
"""What it was when this process began to load kernels."""


@functools.cache
def fingerprint(folder: Path) -> str:
    """Changes with any of our source, and with the modules in a folder that lies outside it."""
    is_ours = any(map(folder.is_relative_to, _PACKAGES))
    return IMPORTED if is_ours else IMPORTED + _digest(folder.glob(_SOURCE))
