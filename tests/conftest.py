import compileall
import gc
from pathlib import Path

import pytest

pytest.register_assert_rewrite("unit.rewrites.hostile")
gc.set_threshold(50_000)  # with every library loaded, collections at the usual 700 slow the tests


def pytest_sessionstart(session):
    """The tests start hotloop hundreds of times. Under PYTHONDONTWRITEBYTECODE each start would compile it afresh."""
    if not hasattr(session.config, "workerinput"):
        compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=2)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
