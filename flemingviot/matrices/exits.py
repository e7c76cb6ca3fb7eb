"""Each exit's share of the decay rate: Σ_i φ_i c_i^(e) / Σ_i φ_i c_i, where c = Σ_e c^(e)."""

import math
from typing import Any

import numpy as np

from flemingviot.matrices.chain import KilledChain

_WORDS = {
    "absorbing": "into the named states",
    "unnamed": "into absorbing states that were not named",
    "killing": "by killing or rows that fall short",
    "faint": "by losses below 1e-12 of a row, as a computation leaves them",
}


def exit_shares(chain: KilledChain, law: np.ndarray, errors: np.ndarray) -> dict[str, Any]:
    """By name, as mean and se. The `law` and its `errors` run along the live states."""
    exits, total = chain.exits or {}, law @ chain.killing
    is_only = sum(rates.any() for rates in exits.values()) == 1
    shares = {}
    for name, rates in exits.items():
        mean, error = (float(rates.any()), 0.0) if is_only else (math.nan, math.nan)
        if total > 0 and not is_only:
            mean = min(law @ rates / total, 1.0)
            # The states' errors are correlated, and however they are, their sum is a bound.
            error = min(errors @ abs(rates - mean * chain.killing) / total, 0.5)
        shares[name] = {"mean": mean, "se": error}
    return shares


def exit_lines(shares: dict[str, Any], title: str = "exits") -> list[str]:
    """For a summary, if there is more than one exit."""
    lines = [
        f"{title * (place == 0):<12} {_percent(**share)} {_WORDS.get(name, name)}"
        for place, (name, share) in enumerate(shares.items())
    ]
    return lines if len(lines) > 1 else []


def _percent(mean: float | None, se: float | None) -> str:
    if mean is None:
        return "an unknown share"
    return f"{100 * mean:.6g}%" if not se else f"{100 * mean:.4g}% ± {100 * se:.2g}%"
