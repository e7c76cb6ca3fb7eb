"""`--monitor`, and the variances of observables."""

import numpy as np
import pytest

import flemingviot as fv
from flemingviot.models.measures import Measures
from tests.support.exit_cases import species

pytestmark = pytest.mark.slow

STEPS = [{"equation": "0 -> X", "rate": 40}, {"equation": "X -> 0", "rate": 1}]
# Its law is Poisson's, and it dies out at a rate of about 1e-16.
QUEUE = fv.Reactions(
    initial={"X": 40}, reactions=STEPS, absorbing="X == 0", observables={"excess": "X - 40"}
)


def score(found, truth):
    return abs(found["mean"] - truth) / found["se"]


def test_an_exact_answer_has_variances():
    assert fv.qsd(QUEUE, monitor="X").variances["X"]["mean"] == pytest.approx(40, rel=1e-7)


@pytest.mark.parametrize("method", ["plain", "stratified"])
def test_the_verdict_is_about_the_observable_and_the_rate_is_a_bound(method):
    result = fv.qsd(QUEUE, method=method, monitor="excess", seed=1)
    assert result.verdict == "converged"
    assert score(result.observables["excess"], 0) < 4
    assert result.observables["excess"]["se"] < 0.01 * 40**0.5 * 1.1
    assert score(result.variances["excess"], 40) < 4
    assert result.variances["excess"]["se"] < 2
    assert fv.qsd(QUEUE).decay_rate < result.decay_rate_upper < 0.01
    assert "decay rate   at most" in str(result)


def test_the_bound_holds_for_a_way_out_that_the_bins_miss():
    known, effort = species((3, 18), (2, 55), progress="N0"), fv.Effort(rtol=0.01)
    result = fv.qsd(known.model, method="stratified", monitor="N0", seed=1, effort=effort)
    assert (
        result.decay_rate < known.rate - known.rates[1] / 2 < known.rate < result.decay_rate_upper
    )


def test_without_it_no_exit_means_no_verdict_and_a_mean_square_is_no_variance(monkeypatch):
    monkeypatch.setattr(Measures, "centred", lambda self, means: means + np.sign(means))
    result = fv.qsd(QUEUE, method="plain", seed=1, effort=fv.Effort(particles=256, time=200))
    assert result.verdict == "not converged"
    assert score(result.variances["X"], 40) > 4


def test_a_monitored_run_resumes(tmp_path):
    options = {"method": "plain", "monitor": "X", "seed": 1, "out": tmp_path / "run"}
    first = fv.qsd(QUEUE, **options)
    longer = fv.resume(tmp_path / "run", rtol=first.observables["X"]["se"] / 80)
    assert longer.monitor == "X"
    assert longer.plot().axes[-1].get_ylabel().startswith("X, averaged")
    assert longer.observables["X"]["se"] < first.observables["X"]["se"]


@pytest.mark.parametrize("method", ["exact", "plain"])
def test_a_name_that_is_no_observable_is_refused_before_any_work(method, monkeypatch):
    monkeypatch.setattr("flemingviot.methods.answer.Direct", None)
    with pytest.raises(fv.InputError, match=r"--monitor is 'exces'.*excess"):
        fv.qsd(QUEUE, method=method, monitor="exces")


def test_an_observable_with_no_mean_does_not_converge():
    model = fv.Reactions(**QUEUE.model_dump() | {"observables": {"pole": "1 / (X - 40)^2"}})
    result = fv.qsd(model, method="plain", monitor="pole", seed=1)
    assert result.verdict == "not converged"
    assert "infinite or undefined" in result.reasons[0]


def test_a_diffusion_is_monitored_in_the_continuum():
    axes = {"x": {"from": -5, "to": 5}}
    keys = {"potential": "x^2", "noise": 1, "absorbing": "x > 4.5", "observables": {"place": "x"}}
    result = fv.qsd(fv.Diffusion(axes=axes, **keys), method="plain", monitor="place", seed=1)
    assert result.verdict == "converged"
    assert score(result.variances["place"], 0.25) < 4
    assert result.variances["place"]["se"] < 0.01
    assert result.decay_rate_upper == pytest.approx(result.decay_rate + 3 * result.decay_rate_se)
