"""The kernel in vector lanes makes the same flows as the one for single particles."""

import numpy as np
import pytest

from cluster.streams import generator
from flemingviot.methods.stratified.bins import grid
from flemingviot.methods.stratified.kernels import KILLS, TIME
from flemingviot.methods.stratified.stratifier import Stratifier
from tests.support import continuous_cases, exit_cases

REPEATS = 200


def flows(model, rows, edges, steps, rate, seed):
    """Of one segment: the means and their errors."""
    along = np.eye(1, len(model.features.names))
    stratifier, stream = (
        Stratifier(model, grid(along, [edges]).flattened()[0], steps),
        generator(seed),
    )
    start, quotas = stratifier.placed(rows, np.ones(len(rows))), np.array([37, 50, 3])
    runs = (stratifier.run(start, quotas, rate, [1], stream)[1] for _ in range(REPEATS))
    found = np.array([np.append(one.moves.toarray(), one.by_bin[[TIME, KILLS]]) for one in runs])
    return found.mean(axis=0), found.std(axis=0) / np.sqrt(REPEATS)


def largest_score(one, other):
    return np.max(np.abs(one[0] - other[0]) / (np.hypot(one[1], other[1]) + 1e-12))


@pytest.mark.slow
def test_a_network_in_lanes(monkeypatch):
    model = exit_cases.species((2, 4), (3, 2)).model.build()
    given = model, np.array([[1, 2], [2, 1], [3, 3], [6, 1]], np.int32), [1.5, 4.5], 2.0
    in_lanes = flows(*given, 2.0, 1)
    monkeypatch.setattr(model, "lane_process", lambda: None)
    assert (
        largest_score(in_lanes, flows(*given, 2.0, 2))
        < 4
        < largest_score(in_lanes, flows(*given, 1.5, 3))
    )


@pytest.mark.slow
def test_time_steps_in_one_kernel(monkeypatch):
    model = continuous_cases.wright_fisher().model.in_steps().build()
    given = model, np.array([[0.05], [0.3], [0.5], [0.9]]), [0.2, 0.7], 1.7
    fused = flows(*given, 1.0, 1)
    monkeypatch.setattr("flemingviot.methods.stratified.stratifier.Fusible", type(None))
    assert (
        largest_score(fused, flows(*given, 1.0, 2))
        < 4
        < largest_score(fused, flows(*given, 0.5, 3))
    )
