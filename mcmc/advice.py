"""What to simulate next: how far more data from each state would cut Σ_k Var(q_k).

To first order, a row with off-diagonal counts a_ij that sum to a_i adds

    v_i = Σ_k G_ki² · Σ_j (a_ij / a_i) (q_j − q_i)² / (a_i + 1),

where G counts the jump chain's visits. Of m more transitions from i, m_i = m a_i / c_i leave it,
and they cut v_i by the factor m_i / (a_i + 1 + m_i).
"""

import numpy as np
from scipy import sparse

from mcmc.solving.committor import CommittorSolver


def variance_cuts(
    solver: CommittorSolver, pattern: sparse.csr_array, stays: np.ndarray, extra: float
) -> np.ndarray:
    """For each state, the share of the summed variance that `extra` transitions from it remove."""
    q = solver.exact(pattern.data)[0]
    rows, columns = pattern.tocoo().coords
    exits = pattern.sum(axis=1)
    spread = np.bincount(rows, pattern.data / exits[rows] * (q[columns] - q[rows]) ** 2, len(q))
    with np.errstate(all="ignore"):
        added = np.nan_to_num(solver.influence(pattern.data) * spread / (exits + 1))
        leaving = extra * exits / (exits + stays)
        return np.nan_to_num(added / added.sum() * leaving / (exits + 1 + leaving))
