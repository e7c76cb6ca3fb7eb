"""How the runs on two grids share the rounds."""

import pytest

import flemingviot as fv
from cluster.progress import Status
from flemingviot.continuum.two_grids import _Jobs
from flemingviot.runs.job import TunedJob


class Steady(TunedJob):
    """Its error stays as it is."""

    absorb = result = None

    def __init__(self, error, **effort):
        super().__init__(fv.Effort(**effort))
        self.error = error

    def orders(self):
        return {(0,): "go"}

    def _judge(self):
        return self.error <= self.budget.rtol

    def status(self):
        return Status((self.budget.rtol / self.error) ** 2, "")


@pytest.mark.parametrize(
    ("coarse", "fine", "running"), [(0.02, 0.04, [1]), (0.04, 0.02, [0, 1]), (0.02, 0.005, [0])]
)
def test_the_coarse_grid_waits_only_for_a_fine_one_that_is_behind(coarse, fine, running):
    jobs = [Steady(error, rtol=0.01) for error in (coarse, fine)]
    for job in jobs:
        job.decide()
    assert [unit[0] for unit, order in _Jobs(jobs).plan().items() if order] == running


@pytest.mark.parametrize(("effort", "progress"), [({"rtol": 0.001}, 0.0025), ({"time": 5}, 0)])
def test_progress_is_towards_the_target_of_the_resumed_run(effort, progress):
    first, resumed = Steady(0.02, rtol=0.01), Steady(0.02, **effort)
    first.decide()
    resumed.restore(first.snapshot())
    assert resumed.progress == pytest.approx(progress)
