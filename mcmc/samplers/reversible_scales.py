"""The reversible posterior with X integrated out, as a density of one log-scale u per state.

    log p(u) = −Σ_{i<j} [ c_ij log(1 + exp(u_j − u_i)) + c_ji log(1 + exp(u_i − u_j)) ]

It is concave and depends on differences alone. Its Hessian is minus a graph Laplacian, and its
mode gives the reversible maximum-likelihood estimate.
"""

import math

import numpy as np

from cluster.compiling import inline, tight_kernel
from cluster.errors import InputError
from mcmc.samplers.elementary import exp, log
from mcmc.samplers.reversible_factor import Factoriser
from mcmc.samplers.reversible_graph import Edges

# Below this spread of u, exp(u − max u) is a normal number at every state.
SAFE_SPREAD = 600.0
NEWTON_STEPS = 500


@inline
def soft_maximum(left: float, right: float) -> float:
    """log(exp(`left`) + exp(`right`)), in a form that vectorises."""
    ratio = exp(-min(abs(left - right), SAFE_SPREAD))
    total = 1 + ratio
    # The last term restores what rounding `total` lost.
    return max(left, right) + (log(total) + (ratio - (total - 1)) / total)


@inline
def edge_energy(forward: float, backward: float, gap: float) -> float:
    """One edge's term of −log p, where `gap` is u_i − u_j."""
    slope = max(backward * gap, -forward * gap)
    return slope + (forward + backward) * soft_maximum(0.0, -abs(gap))


@tight_kernel
def energy(edges: Edges, scales: np.ndarray, terms: np.ndarray) -> float:
    """−log p(u). `terms` is room for a number per edge."""
    for e in range(len(terms)):
        terms[e] = scales[edges.first[e]] - scales[edges.second[e]]
    for e in range(len(terms)):
        terms[e] = edge_energy(edges.forward[e], edges.backward[e], terms[e])
    total = 0.0
    for e in range(len(terms)):
        total += terms[e]
    return total


@tight_kernel
def gradient(edges: Edges, scales: np.ndarray, powers: np.ndarray, out: np.ndarray) -> None:
    """∇ log p(u), summed from net flows so that large counts cancel within their own edge."""
    lowest = highest = scales[0]
    for value in scales:
        lowest, highest = min(lowest, value), max(highest, value)
    # One exponential per state serves all its edges, unless some would underflow.
    shared = highest - lowest < SAFE_SPREAD
    for i in range(len(scales)):
        powers[i], out[i] = math.exp(scales[i] - highest), 0.0
    for i in range(len(scales)):
        here, total = powers[i], 0.0
        for e in range(edges.starts[i], edges.starts[i + 1]):
            j = edges.second[e]
            there = powers[j]
            if not shared:
                top = max(scales[i], scales[j])
                here, there = math.exp(scales[i] - top), math.exp(scales[j] - top)
            flow = (edges.forward[e] * there - edges.backward[e] * here) / (here + there)
            total += flow
            out[j] -= flow
        out[i] += total


def curvatures(edges: Edges, scales: np.ndarray) -> np.ndarray:
    """The weight of each edge in the Laplacian that is the Hessian of −log p."""
    ratio = np.exp(-np.minimum(np.abs(scales[edges.first] - scales[edges.second]), SAFE_SPREAD))
    return (edges.forward + edges.backward) * ratio / (1 + ratio) ** 2


def find_mode(edges: Edges, factoriser: Factoriser) -> np.ndarray:
    """The u of highest density, by damped Newton steps."""
    scales, scratch, slope = np.zeros((3, factoriser.size))
    previous = math.inf
    for _ in range(NEWTON_STEPS):
        gradient(edges, scales, scratch, slope)
        step = factoriser.laplacian(curvatures(edges, scales)).solve(slope)
        reach = float(np.abs(step[edges.first] - step[edges.second]).max())
        # Moving a gap by d changes its curvature by a factor of at most exp(d), so this much of
        # the step always climbs, and no line search is needed.
        scales += step * (math.log1p(reach) / reach if reach else 1.0)
        only_rounding_is_left = 1e-6 > reach >= previous
        if reach < 1e-11 or only_rounding_is_left:
            return scales
        previous = reach
    raise InputError(
        "The counts span too many orders of magnitude for a reversible estimate in double "
        "precision. Use --sampler dirichlet."
    )
