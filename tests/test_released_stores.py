"""Stores as each format first wrote them. They must open, whole, and resume in every version."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
import xarray

import flemingviot as fv

RATE = 3 - np.sqrt(6)


@pytest.fixture(params=["format-1"])
def stores(request, tmp_path):
    with tarfile.open(Path(__file__).parent / "stores" / f"{request.param}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("name", ["exact.zarr", "particles.zarr", "committor.zarr"])
def test_every_array_and_the_summary_are_read(stores, name):
    result, raw = fv.load(stores / name), xarray.open_zarr(stores / name, consolidated=False)
    assert result.summary == raw.attrs["summary"]
    assert set(result.variables) == set(raw.variables)
    for array in raw.variables:
        np.testing.assert_equal(getattr(result, array).tolist(), raw[array].values.tolist())
    assert str(result).startswith(result.verdict)


def test_runs_can_be_lengthened(stores):
    assert fv.resume(stores / "exact.zarr").decay_rate == pytest.approx(RATE, rel=1e-12)
    particles = fv.resume(stores / "particles.zarr", time=60)
    assert particles.model_time >= 60 * (1 - 1e-9)
    assert abs(particles.decay_rate - RATE) < 4 * particles.decay_rate_se < 0.05
    committor = fv.resume(stores / "committor.zarr", draws=2000)
    error = committor.committor_sd[1] / np.sqrt(committor.committor_ess[1])
    assert committor.draws == 2000
    assert abs(committor.committor_mean[1] - 0.75) < 4 * error
