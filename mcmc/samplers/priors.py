"""Priors on the rows of a transition matrix. Each gives a Dirichlet posterior.

sparse: Dirichlet(c_ij) where c_ij > 0;  support: Dirichlet(c_ij + 1) there;
flat: Dirichlet(c_ij + 1) everywhere.
"""

from scipy import sparse

from cluster.errors import require

PRIORS = "sparse", "support", "flat"
FLAT_STATE_LIMIT = 3000


def posterior_parameters(counts: sparse.csr_array, prior: str) -> sparse.csr_array:
    """The Dirichlet parameters of every row, diagonal included."""
    require(prior in PRIORS, f"--prior is {prior!r}. Choose one of {', '.join(PRIORS)}.")
    if prior == "flat":
        require(
            counts.shape[0] <= FLAT_STATE_LIMIT,
            f"--prior flat joins every pair of states, and {counts.shape[0]:,} states are more "
            f"than its limit of {FLAT_STATE_LIMIT:,}. Use the default prior, sparse.",
        )
        return sparse.csr_array(counts.toarray() + 1.0)
    parameters = sparse.csr_array(counts, dtype=float, copy=True)
    parameters.sum_duplicates()
    parameters.eliminate_zeros()
    if prior == "support":
        parameters.data += 1.0
    return parameters
