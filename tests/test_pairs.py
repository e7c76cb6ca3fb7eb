"""`swap` and `ins` on a model with endlessly many states."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flemingviot as fv
from flemingviot.models.custom.space import CustomSpace
from flemingviot.models.measures import Measures
from flemingviot.models.pairs import couples, heat, members, system
from flemingviot.models.unlisted import Scale
from flemingviot.particles.abroad import alone
from flemingviot.particles.methods import InfiniteSwap
from flemingviot.particles.rounds import Flock, Order
from tests.own_model import populations, truth

CASE = {"birth": 0.3, "floor": 0, "hunting": 0.05}


@pytest.fixture(autouse=True)
def short_trials(monkeypatch):
    monkeypatch.setattr(heat, "_TRIAL_WORK", 100_000)


@pytest.fixture
def no_energy(monkeypatch):
    monkeypatch.setattr(CustomSpace, "energies", lambda space, rows: None)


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


@pytest.mark.slow
@pytest.mark.parametrize(("method", "shards"), [("ins", 1), ("swap", 1), ("ins", 4)])
def test_the_answer_is_right(method, shards):
    assert max(scores(method, shards=shards)) < 4


@pytest.mark.slow
def test_the_answer_is_right_with_no_energy_and_no_twin_moves(no_energy):
    assert max(scores("ins", CASE | {"birth": 0.0})) < 4


def test_weights_that_favour_the_wrong_member_fail(monkeypatch):
    right = system.forward_shares
    monkeypatch.setattr(system, "forward_shares", lambda laws, heat: right(laws, -heat))
    assert max(scores("ins")) > 8


def couples_at(space, states, warmth=0.5):
    pairs = np.tile(couples.packed(states, -space.energies(states)), 2)
    flock = Flock(pairs, np.zeros(0), alone())
    return couples.Couples(space, InfiniteSwap(), couples.Tempering(warmth, False), flock)


@given(st.integers(1, 30), st.sampled_from([0.0, 0.4]), st.floats(0.05, 1))
def test_a_members_rates_follow_the_equations(count, birth, warmth):
    space = populations(1, birth=birth, floor=0).space()
    rates = couples_at(space, np.array([[count]], np.int32), warmth).slots.rates[0]
    up, down = 3 + birth * count, count * (count > 1)
    hazard = 0.25 * count + (count == 1)
    entering = up ** (1 - warmth) * (count + 1) ** warmth
    entering += (count > 1) * count ** (1 - warmth) * (3 + birth * (count - 1)) ** warmth
    backward = hazard + up + down - entering
    assert rates[:, members.KILLING] == pytest.approx([hazard, backward])
    assert rates[:, members.CEILING] == pytest.approx(
        [up + down + hazard, entering + abs(backward)]
    )


def test_log_pi_stays_exact_when_twin_moves_are_first_met_on_the_way():
    space = populations(birth=0.3).space()
    pairs = couples_at(space, np.zeros((16, 2), np.int32))
    assert not pairs.slots.twins[0]
    list(pairs.run(5.0, np.inf, np.random.default_rng(0)))
    assert pairs.slots.twins[0]
    assert pairs.log_laws == pytest.approx(-space.energies(pairs.states))


def paired(model):
    return system.paired_system(Measures(model.space(), {}), Scale(10.0, 2.0), InfiniteSwap())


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
    vars(pairs)["tempering"] = couples.Tempering(0.5, False)
    particles = np.tile(couples.packed(np.full((64, 2), 150), np.zeros(64)), 2)
    with pytest.raises(fv.InputError, match=message):
        pairs.advance(particles, Order((64, 0), 0, 64, 4.0), np.random.default_rng(0))


def test_roles_that_do_not_meet_are_noticed_and_the_chosen_heat_makes_them_meet():
    def is_populous(pairs):
        stream, particles = np.random.default_rng(0), None
        for _ in range(2):
            particles, tallies = pairs.advance(particles, Order((16, 0), 0, 16, 3.0), stream)
        return pairs.model.is_populous(tallies.by_system[16, 0].occupation, 16)

    chosen, too_hot = paired(populations(10)), paired(populations(10))
    vars(too_hot)["tempering"] = couples.Tempering(0.95, False)
    assert is_populous(chosen)
    assert not is_populous(too_hot)
