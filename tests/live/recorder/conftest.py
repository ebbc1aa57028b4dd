import pytest

from hotloop.launch import arithmetic
from live.recorder.harness import processes_in


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(arithmetic, "matrix_rate", lambda python: None)
    yield
    assert not processes_in(tmp_path)
