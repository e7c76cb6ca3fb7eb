"""The generated process of a diffusion is the listed chain, and the bounds that it uses hold."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flemingviot as fv
from cluster.compiling import tight_kernel
from cluster.streams import generator, kernel_stream
from flemingviot.formulas.derivatives import derivative
from flemingviot.formulas.intervals import Interval, enclose
from flemingviot.formulas.tree import COMPARISONS, FUNCTIONS, apply, number, variable
from flemingviot.models.diffusion import bounds
from flemingviot.models.diffusion.model import DiffusionModel
from flemingviot.models.jumps import FEATURES, HAZARD, RATE_BOUND
from flemingviot.models.process import KILLED, MOVED
from tests.support.diffusion_cases import axis

pytestmark = pytest.mark.slow

SHARED = {
    "axes": {
        "x": axis(-1, 1, "n + 4", ["absorbing", "reflecting"]),
        "y": axis(0, 1, "n + 1", "periodic"),
        "z": axis(-1, "top", "n", ["reflecting", "absorbing"]),
        "w": axis(-1, 1, 5),
    },
    "killing": "c * (x - w)**2 - hole * (x + z < -1.99)",
    "absorbing": "(x - 0.8)**2 + (y - 0.1)**2 + z**2 / 4 < 0.2",
    "noise": "a",
    "fixed_grid": True,
    "observables": {"x": "x"},
    "parameters": {"n": 8, "a": 2, "c": 0.5, "top": 1, "hole": 0},
}
FORCES = {
    "potential": {"potential": "(x + z + w)**2 / 2 + x**3 + x * cos(2*pi*y) / 4 + max(w, 0.7)"},
    "drift": {
        "drift": {
            "x": "2 * (z + w) - x * y",
            "y": 3,
            "z": "where(x > 0, 1, -2) * z",
            "w": "sin(y)",
        },
        "progress": ["x * y", "z"],
    },
}


def described_by(force, **parameters):
    return fv.Diffusion(
        **SHARED | FORCES[force] | {"parameters": SHARED["parameters"] | parameters}
    )


@tight_kernel
def _attempts(process, rows, seen, held, stream):
    """One path, which ignores its deaths. Logs rate bound, hazard and outcome, and bounds."""
    walker = process.enter(rows[0])
    for k in range(len(seen)):
        for jump in range(held.shape[1]):
            held[k, jump, 0] = process.bounds[jump].floor
            held[k, jump, 1] = process.bounds[jump].ceiling
        seen[k, 0], seen[k, 1] = process.rate_bound(walker), process.hazard(walker)
        walker, outcome, stream = process.step(walker, stream)
        seen[k, 2] = outcome
        process.leave(walker, rows[k + 1])


@tight_kernel
def _channels(process, rows, rates, targets):
    for k in range(len(rows)):
        for jump in range(rates.shape[1]):
            rates[k, jump] = process.channel(rows[k], jump, targets[k, jump])


def channels(model, rows):
    rates, targets = np.empty((len(rows), 8)), np.empty((len(rows), 8, 4), np.int32)
    model.call(_channels, rows, rates, targets)
    return rates, targets


def ranks(model, chain, rows):
    return np.searchsorted(chain.live, np.ravel_multi_index(rows.T, model.chain.shape))


@pytest.mark.parametrize("force", FORCES)
def test_every_rate_is_that_of_the_listing(force):
    model = described_by(force).build()
    chain, rows = model.enumerated(10**4)
    rates, targets = channels(model, rows)
    origins, jumps = np.nonzero(rates)
    assert len(origins) == chain.rates.nnz
    listed = chain.rates[origins, ranks(model, chain, targets[origins, jumps])]
    np.testing.assert_allclose(rates[origins, jumps], listed, rtol=1e-12)
    steps = (targets - rows[:, None])[origins, jumps, jumps // 2]
    assert ((steps - (2 * (jumps % 2) - 1)) % np.take(model.chain.shape, jumps // 2) == 0).all()
    found = model.rates(rows, measured=True)
    np.testing.assert_allclose(found[:, HAZARD], chain.killing, rtol=1e-9, atol=1e-14)
    np.testing.assert_allclose(found[:, FEATURES], model.measure(rows), atol=1e-12)


@pytest.mark.parametrize("force", FORCES)
@pytest.mark.parametrize("table", ["rates", "intervals", "tracked"])
def test_steps_follow_the_rates(force, table, monkeypatch):
    monkeypatch.setattr(bounds, "MOST_BLOCKS", 1 << 16 if table == "rates" else 16)
    monkeypatch.setattr(bounds, "_WIDE_GAP", 0 if table == "tracked" else math.inf)
    model, length = described_by(force).build(), 200_000
    assert model.process().tracks == (table == "tracked")
    chain, listed = model.enumerated(10**4)
    rows = np.tile(listed[0], (length + 1, 1))
    seen, held = np.empty((length, 3)), np.empty((length, 8, 2))
    model.call(_attempts, rows, seen, held, kernel_stream(generator(1)))
    at = ranks(model, chain, rows[:-1])
    assert len(np.unique(at)) > 0.8 * chain.size

    # What the walker holds after any path is what it holds on entering.
    assert np.array_equal(seen[:, :2], model.rates(listed)[at][:, [RATE_BOUND, HAZARD]])
    rates, targets = (found[at] for found in channels(model, listed))
    assert (held[..., 0] <= rates * (1 + 1e-12)).all()
    assert (held[..., 1] >= rates * (1 - 1e-12)).all()

    taken = (targets == rows[1:, None]).all(axis=2) & (seen[:, 2:] == MOVED)
    counts = np.append(taken.sum(axis=0), [taken.sum(), (seen[:, 2] == KILLED).sum()])

    def worst_score(jumps):
        chances = np.column_stack([jumps, jumps.sum(axis=1), seen[:, 1]]) / seen[:, :1]
        return np.abs((counts - chances.sum(0)) / np.sqrt((chances * (1 - chances)).sum(0))).max()

    assert worst_score(rates) < 4
    if table != "rates":
        assert min(worst_score(held[..., 0]), worst_score(held[..., 1])) > 4


def test_particles_on_the_process_agree_with_exact(monkeypatch):
    truth = fv.qsd(described_by("potential"), method="exact")
    monkeypatch.setattr(DiffusionModel, "most_tabulated_states", 0)
    monkeypatch.setattr(bounds, "MOST_BLOCKS", 16)
    effort = fv.Effort(particles=1000, time=8, burn_in=2, replicas=4, check=False)
    found = fv.qsd(described_by("potential"), method="plain", seed=1, effort=effort)
    assert abs(found.decay_rate - truth.decay_rate) < 4 * found.decay_rate_se
    weaker_killing = fv.qsd(described_by("potential", c=0.25), method="exact")
    assert found.decay_rate - weaker_killing.decay_rate > 4 * found.decay_rate_se


def test_other_numbers_need_no_other_code_and_no_memory_for_each_cell():
    huge = described_by("potential", n=10**8, a=0.01, c=3, top=7).build()
    process = huge.process()
    assert type(process) is type(described_by("potential").build().process())
    assert process.table.nbytes < 10**7
    assert np.isfinite(huge.rates(huge.starts(100, 0, generator(0)))).all()


def test_a_fault_that_no_sample_shows_is_named_when_a_particle_meets_it():
    model = described_by("potential", n=1000, c=0, hole=2).build()
    with pytest.raises(fv.InputError, match=r"killing is -2 at x = -0\.999004, .*, w = 0\.8"):
        model.rates(np.array([[0, 500, 0, 4]]))


ARITIES = FUNCTIONS | dict.fromkeys([*COMPARISONS, "+", "*", "/", "%", "**", "and", "or"], 2)
ARITIES |= {"negative": 1, "not": 1}
LEAVES = [variable("x"), variable("y"), *map(number, (2, 3, -1, -2, 0.5, 0))]


@pytest.mark.parametrize("operation", ARITIES)
@settings(max_examples=12)
@given(st.integers(0, 10**6))
def test_intervals_and_derivatives_hold(operation, seed):
    stream = generator(seed)

    def grown(name, depth):
        parts = [
            grown(stream.choice(list(ARITIES)), depth - 1)
            if depth and stream.random() < 0.4
            else LEAVES[stream.choice([0, 0, 0, 0, 1, 1, *range(len(LEAVES))])]
            for _ in range(ARITIES[name])
        ]
        return apply(str(name), *parts)

    formula = grown(operation, 2)
    lows, widths = stream.normal(0, 2, (2, 200)), 10 ** stream.uniform(-2, 0.7, (2, 200))
    box = {name: Interval(lows[k], lows[k] + widths[k]) for k, name in enumerate("xy")}
    value, slope = enclose(formula, box, "x")
    x = lows[0] + widths[0] * np.linspace(0, 1, 17)[:, None]
    y = lows[1] + widths[1] * stream.random()
    values = formula.evaluate({"x": x, "y": y})

    def within(interval, found, slack):
        known = np.isfinite(interval.high - interval.low)
        return (~known | (interval.low - slack <= found) & (found <= interval.high + slack)).all()

    with np.errstate(all="ignore"):
        slack = 1e-9 * (1 + np.abs(np.nan_to_num(values)).max(axis=0))
        assert within(value, values, slack)
        assert within(slope, np.diff(values, axis=0) / (widths[0] / 16), slack)
        slopes = derivative(formula, "x").evaluate({"x": x, "y": y})
        assert within(slope, slopes, 1e-9 * (1 + np.abs(slopes)))
