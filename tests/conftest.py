import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
os.environ.setdefault("FLEMINGVIOT_CACHE", str(Path(__file__).parents[1] / ".pytest_cache/kernels"))


@pytest.fixture(scope="session", autouse=True)
def heed_ctrl_c():
    """A shell has its background jobs ignore SIGINT, and tests that send it would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


class Clock:
    """What runs in this process take for the time. Each round lasts `tick` seconds."""

    now, tick = 0.0, 0.01

    def monotonic(self):
        return self.now


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Time is counted in rounds, so a slow machine changes no result, and time limits still end."""
    from cluster import rounds, threads
    from flemingviot.runs import execution

    clock, finish = Clock(), threads.Threads.finish

    def finish_and_tick(workers, seconds):
        statistics = finish(workers, seconds)
        clock.now += clock.tick * (statistics is not None)
        return statistics

    monkeypatch.setattr(threads.Threads, "finish", finish_and_tick)
    monkeypatch.setattr(rounds, "time", clock)
    monkeypatch.setattr(execution, "monotonic", clock.monotonic)
    return clock


@pytest.fixture
def one_survey(monkeypatch):
    """For a test that runs one model twice, by rules that differ only once the bins are learned."""
    from flemingviot.methods.stratified import method

    lay_out, found = method.lay_out, []

    def remembered(*given):
        found[:] = found or [lay_out(*given)]
        return found[0]

    monkeypatch.setattr(method, "lay_out", remembered)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real inputs that may lie beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real inputs in ../shared/data are not part of this project")
    return folder


@pytest.fixture
def command(tmp_path):
    """Run the command line in a scratch folder, as a user would."""

    def run(*arguments):
        words = [sys.executable, "-m", "flemingviot", *map(str, arguments)]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return run
