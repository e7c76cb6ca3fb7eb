"""The parts of a graph that can each keep an epidemic going: towns, and hubs with their neighbours.

Each eigenvalue of the rates of infection that rivals recovery is a way to persist. The eigenvectors
of those are turned to lie on different nodes, by a pivoted QR (Damle, Minden and Ying, 2019).
"""

import numpy as np
from scipy import linalg, sparse

_MOST_MODES, _LEAST_GROWTH, _ITERATIONS = 16, 0.9, 40
# Of a town's contacts, the share that is within it; and a hub's, over a neighbour's.
_COHESION, _HUB = 0.7, 5.0


def _modes(contacts: sparse.csr_array) -> np.ndarray:
    """By a fixed number of block iterations, which equal eigenvalues do not hold up."""
    size = contacts.shape[0]
    basis = np.random.default_rng(0).standard_normal((size, min(size, 2 * _MOST_MODES + 8)))
    for _ in range(_ITERATIONS // 4):
        for _ in range(4):
            basis = contacts @ basis + 0.3 * basis
        basis = np.linalg.qr(basis)[0]
    growths, turns = np.linalg.eigh(basis.T @ (contacts @ basis))
    return basis @ turns[:, growths > _LEAST_GROWTH][:, -_MOST_MODES:]


def communities(infections: sparse.csr_array) -> np.ndarray:
    """Each node's, numbered from 1; or 0. The rates are in units of recovery."""
    contacts = (infections + infections.T) / 2
    contacts.data = np.minimum(contacts.data, 10.0)  # Or the strongest edges would hide the rest.
    modes, found = _modes(contacts), np.zeros(contacts.shape[0], np.uint8)
    if modes.shape[1] < 2:
        return found
    centres = linalg.qr(modes.T, mode="r", pivoting=True)[1][: modes.shape[1]]
    modes = modes @ linalg.polar(modes[centres].T)[0]
    nearest, degrees = np.abs(modes).argmax(axis=1), contacts.sum(axis=1)
    for number, centre in enumerate(centres):
        inside = nearest == number
        if inside @ contacts @ inside.astype(float) < _COHESION * degrees[inside].sum():
            around = contacts[[centre]].toarray()[0] > 0
            is_hub = around.any() and degrees[centre] > _HUB * np.median(degrees[around])
            inside = (inside & around | (np.arange(len(found)) == centre)) & is_hub
        found[inside] = found.max() + 1
    return found
