"""The cores and memory that this process may use, in a container or a batch job too.

joblib, Dask and Ray read only the topmost control group, and so miss Slurm's and systemd's limits.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIPS = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")


def cores() -> int:
    """Those that the process may run on, or fewer if its quota of CPU time could not fill them."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [*_limits("cpu", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([allowed or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def memory() -> float:
    """In bytes: the least of the machine's, the control groups' and `ulimit -v`."""
    if "SC_PHYS_PAGES" not in getattr(os, "sysconf_names", ()):
        return math.inf
    import resource  # Only on Unix.

    limits = [*_limits("memory", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    addresses, _ = resource.getrlimit(resource.RLIMIT_AS)
    return min(size for size in [machine, addresses, *(size for (size,) in limits)] if size > 0)


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each group that sets them. No limit reads "max" or -1."""
    for group in _groups(controller):
        with suppress(OSError):
            words = [word for name in names for word in (group / name).read_text().split()]
            if words and all(map(str.isdigit, words)):
                yield list(map(int, words))


def _groups(controller: str) -> Iterator[Path]:
    """The folders of the process's control groups and of their ancestors, which bind it too.

    A container may see its own group at the top of the mount, where the other folders are absent.
    """
    with suppress(OSError):
        for line in os.fsdecode(_MEMBERSHIPS.read_bytes()).splitlines():
            _, controllers, name = line.split(":", 2)
            # Version 2 names no controller, and version 1 has a mount for each.
            if not controllers or controller in controllers.split(","):
                mount, group = _MOUNT / (controllers and controller), Path(name.lstrip("/"))
                yield from (mount / folder for folder in (group, *group.parents))
