"""Kill a run at a chosen moment, and see what its store gives."""

import subprocess
import sys
import time

import numpy as np
import xarray

import flemingviot as fv


def start(*words):
    command = [sys.executable, "-m", "flemingviot", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def wait_for(condition, process):
    while not condition() and process.poll() is None:
        time.sleep(0.002)


def kill_after(process, seconds):
    """Whether the run was still going."""
    time.sleep(seconds)
    process.kill()
    return process.wait() == -9


def assert_same(result, other):
    assert result.summary == other.summary
    assert result.variables.keys() == other.variables.keys()
    for name, variable in result.variables.items():
        np.testing.assert_array_equal(variable.values, getattr(other, name), err_msg=name)


def assert_recovers(store, unbroken):
    """The store opens, with us and with xarray, and resumes to the unbroken run's result."""
    assert fv.load(store).seed == unbroken.seed
    assert "summary" in xarray.open_zarr(store, consolidated=False).load().attrs
    assert_same(fv.resume(store), unbroken)
    assert_same(fv.load(store), unbroken)
