"""How hard a particle run works."""

import math
from dataclasses import dataclass

from cluster.errors import require

DEFAULT_SECONDS = 60.0
MOST_PARTICLES = 2_000_000_000
MOST_REPLICAS = MOST_SHARDS = 4096
MOST_BINS = 2048


def whole_number(name: str, value: float | None, most: int) -> int | None:
    require(
        value is None or (1 <= value <= most and value == int(value)),
        f"--{name} is {value}. Give a positive whole number, at most {most:,}.",
    )
    return None if value is None else int(value)


def checked_bins(bins: float | None) -> int | None:
    return whole_number("bins", bins, MOST_BINS)


@dataclass(frozen=True)
class Effort:
    """When to stop, and any sizes that the run should not choose for itself."""

    rtol: float = 0.01
    """Stop when the checks pass and the rate's standard error is below this share of it."""
    seconds: float | None = None
    """Stop after this long in any case: 60 by default, or no limit if `time` is given."""
    particles: float | None = None
    """Particles in each replica, such as 1e6: pairs for `swap` and `ins`, per bin if stratified."""
    time: float | None = None
    """Model time of each replica, burn-in included. It turns off `rtol`."""
    burn_in: float | None = None
    """Model time to discard: by default, about the first quarter."""
    replicas: int | None = None
    """Independent systems: 8 by default, 4 for pairs, and fewer from ten million particles on."""
    check: bool = True
    """Whether to run a quarter of the particles beside, to look for bias."""
    shards: int = 1
    """Parts into which each replica is split, so that it can use several cores or machines."""

    def __post_init__(self) -> None:
        for name in "rtol", "seconds", "time":
            value = getattr(self, name)
            require(
                value is None or 1e-200 < value < 1e200,
                f"--{name} is {value}. Give a positive number, between 1e-200 and 1e200.",
            )
        require(
            self.burn_in is None or 0 <= self.burn_in < (self.time or math.inf),
            f"--burn-in is {self.burn_in}. Give a finite time from 0 up, and less than --time.",
        )
        require(
            self.particles is None or self.particles >= 2,
            "--particles is below 2: a killed particle would have nobody to copy. Give 2 or more.",
        )
        for name, most in (
            ("particles", MOST_PARTICLES),
            ("replicas", MOST_REPLICAS),
            ("shards", MOST_SHARDS),
        ):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), most))
        require(
            self.particles is None or self.particles >= 2 * self.shards,
            f"--shards is {self.shards}, and each needs two particles. Give fewer shards.",
        )

    @property
    def time_limit(self) -> float | None:
        return self.seconds or (None if self.time else DEFAULT_SECONDS)

    def replica_count(self, members: int) -> int:
        """Pairs need large systems, each of which has to settle, so they get fewer replicas."""
        particles = members * (self.particles or 0)
        usual = 8 if members == 1 and particles < 10**7 else 4
        return self.replicas or (usual if particles < 3 * 10**7 else 2)
