"""The statistical inefficiency g of the windows that start in a state: g of them are worth one.

Let Y_1, ..., Y_n be where they end, in the order of time, and a = Σ_j p_j² the chance that two
independent ones agree. Summed over j, the indicators of Y = j have the autocorrelation

    ρ(k) = (share of t with Y_t = Y_{t+k} − a) / (1 − a),        g = 1 + 2 Σ_k (1 − k/n) ρ(k)

with the sum cut where ρ first falls to 0. Windows from different states overlap too, which no
single row shows and which makes their errors add up in a committor. So g is at least the lag.
"""

import numpy as np

from cluster.compiling import inline, kernel, tight_kernel


@tight_kernel
def file_by_origin(
    origins: np.ndarray, ends: np.ndarray, targets: np.ndarray, filled: np.ndarray
) -> None:
    """Append each window's end to its origin's part of `targets`."""
    for t in range(len(origins)):
        targets[filled[origins[t]]] = ends[t]
        filled[origins[t]] += 1


@inline
def _of_sequence(ends: np.ndarray, agreement: float) -> float:
    n = len(ends)
    total, k, last_k, last = 0.0, 1, 0, 0.0
    while k < n:
        later, same = ends[k:], 0
        for t in range(n - k):
            same += ends[t] == later[t]
        term = (same / (n - k) - agreement) / (1.0 - agreement) * (1.0 - k / n)
        if term <= 0.0:
            break
        # Far out, ρ is smooth: take the steps that were skipped from a straight line.
        total += term + (k - last_k - 1) * (term + last) / 2
        last_k, last = k, term
        k += 1 + k // 8
    return 1.0 + 2.0 * total


@kernel
def of_rows(targets: np.ndarray, bounds: np.ndarray, agreement: np.ndarray, lag: int) -> np.ndarray:
    """g for each state, whose windows end at targets[bounds[i]:bounds[i + 1]]."""
    result = np.full(len(agreement), float(lag))
    for state in range(len(result)):
        ends = targets[bounds[state] : bounds[state + 1]]
        if agreement[state] < 1.0:  # If they all agree, nothing can be measured.
            result[state] = max(result[state], _of_sequence(ends, agreement[state]))
    return result
