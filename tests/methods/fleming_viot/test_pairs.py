"""`swap` and `ins` on a model with endlessly many states."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flemingviot as fv
from flemingviot.methods.fleming_viot.pairs import members, slots, system, tilting
from flemingviot.methods.fleming_viot.population import Population
from flemingviot.methods.fleming_viot.roles import InfinitelySwappingPairs
from flemingviot.methods.particles.system import Order
from flemingviot.models.custom.model import CustomModel
from flemingviot.runs.prepared import Prepared
from tests.support.own_model import populations, truth

pytestmark = pytest.mark.slow

CASE = {"birth": 0.3, "floor": 0, "hunting": 0.05}


@pytest.fixture(autouse=True)
def short_trials(monkeypatch):
    monkeypatch.setattr(tilting, "_TRIAL_WORK", 100_000)


@pytest.fixture
def no_energy(monkeypatch):
    monkeypatch.setattr(CustomModel, "energies", lambda model, rows: None)


def scores(method, case=CASE, **effort):
    """The errors of the rate and of the mean total, in standard errors, which must be small."""
    effort = fv.Effort(particles=128, time=16, replicas=4, check=False, **effort)
    result = fv.qsd(
        populations(**case), method=method, seed=1, effort=effort, resources=fv.Resources(threads=1)
    )
    (decay, means), found = truth(**case), result.summary
    total = found["observables"]["total"]
    assert found["decay_rate_se"] < 0.03 * decay
    assert total["se"] < 0.03 * means.sum()
    return abs(found["decay_rate"] - decay) / found["decay_rate_se"], abs(
        total["mean"] - means.sum()
    ) / total["se"]


@pytest.mark.parametrize(("method", "shards"), [("ins", 1), ("swap", 1), ("ins", 4)])
def test_the_answer_is_right(method, shards):
    assert max(scores(method, shards=shards)) < 4


def test_the_answer_is_right_with_no_energy_and_no_parallel_moves(no_energy):
    assert max(scores("ins", CASE | {"birth": 0.0})) < 4


def test_weights_that_favour_the_wrong_member_fail(monkeypatch):
    right = slots.forward_shares
    monkeypatch.setattr(slots, "forward_shares", lambda laws, tilt: right(laws, -tilt))
    assert max(scores("ins")) > 8


def pairs_at(model, states, tilt=0.5):
    pairs = np.tile(slots.packed(states, -model.energies(states)), 2)
    population = Population.alone(pairs)
    return slots.SlottedPairs(
        model, InfinitelySwappingPairs(), slots.Tilting(tilt, False), population
    )


@given(st.integers(1, 30), st.sampled_from([0.0, 0.4]), st.floats(0.05, 1))
def test_a_members_rates_follow_the_equations(count, birth, tilt):
    model = populations(1, birth=birth, floor=0).build()
    rates = pairs_at(model, np.array([[count]], np.int32), tilt).slots.rates[0]
    up, down = 3 + birth * count, count * (count > 1)
    hazard = 0.25 * count + (count == 1)
    entering = up ** (1 - tilt) * (count + 1) ** tilt
    entering += (count > 1) * count ** (1 - tilt) * (3 + birth * (count - 1)) ** tilt
    backward = hazard + up + down - entering
    assert rates[:, members.KILLING] == pytest.approx([hazard, backward])
    assert rates[:, members.CEILING] == pytest.approx(
        [up + down + hazard, entering + abs(backward)]
    )


def test_log_pi_stays_exact_when_parallel_moves_are_first_met_on_the_way():
    model = populations(birth=0.3).build()
    pairs = pairs_at(model, np.zeros((16, 2), np.int32))
    assert not pairs.slots.parallel[0]
    list(pairs.run(5.0, np.inf, np.random.default_rng(0)))
    assert pairs.slots.parallel[0]
    assert pairs.log_laws == pytest.approx(-model.energies(pairs.states))


def paired(model):
    return system.PairedSystem(Prepared(model.build(), {}, (10.0, 2.0)), InfinitelySwappingPairs())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"push": 1.0, "odd_at": 4, "odd_rate": 4.0},
            r"cycle through the edge from \[\d+, \d+\] to",
        ),
        ({"odd_at": 5}, r"jumps from \[.*4.*\] to \[.*5.*\], but never back"),
        ({"tilt": 0.1}, r"energy rises by .* from \[\d+, \d+\] to"),
    ],
)
def test_a_model_that_is_not_reversible_is_refused(changes, message):
    with pytest.raises(fv.InputError, match=message):
        fv.qsd(populations(**changes), method="ins", seed=1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"odd_at": 200}, "never back"), ({"push": 30.0, "odd_at": 200, "odd_rate": 200.0}, "cycle")],
)
def test_a_flaw_far_from_the_starts_is_refused_when_it_is_met(changes, message, no_energy):
    pairs = paired(populations(arrival=200.0, hunting=0.0, **changes))
    vars(pairs)["tilting"] = slots.Tilting(0.5, False)
    particles = np.tile(slots.packed(np.full((64, 2), 150), np.zeros(64)), 2)
    with pytest.raises(fv.InputError, match=message):
        pairs.advance(particles, Order((64, 0), 0, 64, 4.0), np.random.default_rng(0))


def test_roles_that_do_not_meet_are_noticed_and_the_chosen_tilt_makes_them_meet():
    def is_populous(pairs):
        stream, particles = np.random.default_rng(0), None
        for _ in range(2):
            particles, tallies = pairs.advance(particles, Order((16, 0), 0, 16, 3.0), stream)
        return pairs.is_populous(tallies[16, 0].occupation, 16)

    chosen, too_steep = paired(populations(10)), paired(populations(10))
    vars(too_steep)["tilting"] = slots.Tilting(0.95, False)
    assert is_populous(chosen)
    assert not is_populous(too_steep)
