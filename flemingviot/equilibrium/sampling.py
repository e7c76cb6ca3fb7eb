"""How hard a `gibbs` run works, and the ladder that it uses."""

import math
from dataclasses import dataclass

from cluster.errors import require
from flemingviot.quasistationary.effort import DEFAULT_SECONDS, MOST_REPLICAS, Effort, whole_number
from mcmc.tempering.spacing import MOST_RUNGS

_MOST_DRAWS = 10**15


@dataclass(frozen=True)
class Sampling:
    """When to stop, and any sizes that the run should not choose for itself."""

    rtol: float = 0.0025
    """Stop when the checks pass and each well's error is below this share of the whole law."""
    seconds: float | None = None
    """Stop after this long in any case: 60 by default, or no limit if `draws` is given."""
    draws: float | None = None
    """Draws in all, after the warm-up: one for each sweep of each chain. It turns off `rtol`."""
    chains: int = 8
    """Independent ladders, from dispersed starts."""
    rungs: int | None = None
    """Temperatures in a ladder: by default, as many as make 60% of swaps succeed."""
    hottest: float | None = None
    """The least β of the ladder, whose coldest is 1: by default, enough to melt every barrier."""

    def __post_init__(self) -> None:
        Effort(self.rtol, self.seconds)
        for name, most in ("draws", _MOST_DRAWS), ("chains", MOST_REPLICAS), ("rungs", MOST_RUNGS):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), most))
        require(
            (self.chains or 0) >= 2,
            f"--chains is {self.chains}: only another can tell if one is stuck. Give 2 or more.",
        )
        require(self.rungs != 1, "--rungs is 1. Give 2 or more, or use --method metropolis.")
        require(
            self.hottest is None or 1e-100 < self.hottest < 1,
            f"--hottest is {self.hottest}. Give an inverse temperature above 0 and below 1.",
        )

    @property
    def time_limit(self) -> float | None:
        return self.seconds or (None if self.draws else DEFAULT_SECONDS)

    @property
    def sweeps(self) -> int | None:
        """Of each chain, if that is fixed."""
        return None if self.draws is None else math.ceil(self.draws / self.chains)
