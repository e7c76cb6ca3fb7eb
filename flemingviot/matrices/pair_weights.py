"""φ and ψ from the time that members of pairs spend in each state, whatever their roles.

That time is m ∝ φ + ψ, and φ = πψ / Z for a constant Z. So

    φ(x) ∝ m(x) π(x) / (π(x) + Z),        ψ(x) ∝ m(x) Z / (π(x) + Z),

with Z fixed by the two having equal mass (Bennett's acceptance ratio). This is the ν-weighted
average with the partner averaged out. ν itself is dominated by partners in states that are seldom
seen, and so has heavy tails just where the exit is rare.
"""

import math

import numpy as np

from cluster.compiling import inline, kernel


@inline
def _logistic(x: float) -> float:
    return 1.0 / (1.0 + math.exp(-x))


@kernel
def split_roles(
    occupation: np.ndarray, log_law: np.ndarray, forward: np.ndarray, backward: np.ndarray
) -> None:
    """Share out each state's occupation between `forward` and `backward`."""
    low, high, total = math.inf, -math.inf, 0.0
    for x in range(len(occupation)):
        if occupation[x] > 0:
            low, high = min(low, log_law[x]), max(high, log_law[x])
            total += occupation[x]
    log_z = (low + high) / 2
    for _ in range(200):
        excess = slope = 0.0
        for x in range(len(occupation)):
            share = _logistic(log_law[x] - log_z) if occupation[x] > 0 else 0.0
            excess += occupation[x] * (share - 0.5)
            slope += occupation[x] * share * (1 - share)
        if abs(excess) <= 1e-12 * total:
            break
        low, high = (log_z, high) if excess > 0 else (low, log_z)
        newton = log_z + excess / slope
        log_z = newton if low < newton < high else (low + high) / 2
    for x in range(len(occupation)):
        forward[x] = occupation[x] * _logistic(log_law[x] - log_z)
        backward[x] = occupation[x] * _logistic(log_z - log_law[x])


def roles_meet(laws: np.ndarray, pairs: int) -> bool:
    """Whether backward members are found where forward ones are, which is what fixes Z.

    Too few of them collapse onto a rim and stay there. The rate is then wrong by orders of
    magnitude, and by much the same at any smaller size, so no comparison of sizes would show it.
    """
    forward, backward = laws[:, laws.sum(axis=0) > 0]
    overlap = float(np.sum(forward * backward / (forward + backward)))
    return overlap >= 0.05 or overlap * pairs >= 4
