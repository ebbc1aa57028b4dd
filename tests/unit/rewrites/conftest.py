import sys

import pytest


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.fixture(autouse=True)
def torch_settings_restored():
    """The scripts run in this process, and some change torch's threads or its default device."""
    threads = sys.modules["torch"].get_num_threads() if "torch" in sys.modules else 1
    yield
    if torch := sys.modules.get("torch"):
        torch.set_default_device(None)
        torch.set_num_threads(threads)
