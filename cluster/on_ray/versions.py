"""The releases of Ray that are tested. On another, a private instance might not stay private."""

import re
from importlib import metadata

from cluster.errors import InputError, require

# Before 2.54, Ray binds ports on every interface while it starts.
OLDEST, NEWEST = (2, 54), (2, 61)
_REMEDY = (
    'Run pip install ".[ray]" in the checkout of flemingviot, on every node, '
    "or leave --ray out to work on threads."
)


def check_ray() -> None:
    """Refuse, without importing it, a Ray that is absent or untested."""
    try:
        version = metadata.version("ray")
    except metadata.PackageNotFoundError:
        raise InputError(f"--ray needs Ray, which is not installed. {_REMEDY}") from None
    oldest, newest = (f"{major}.{minor}" for major, minor in (OLDEST, NEWEST))
    require(
        OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:2])) <= NEWEST,
        f"--ray needs Ray {oldest} to {newest}, and {version} is installed. {_REMEDY}",
    )
