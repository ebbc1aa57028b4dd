"""A kernel's cells are filed as one text, and the events that name a line follow them there."""

from types import SimpleNamespace

from hotloop.interactive import kernel
from hotloop.recording.events import CaptureFellBack, Source
from hotloop.recording.model import Log
from hotloop.source import cells


def test_the_line_that_stopped_a_capture_is_named_by_its_cell(monkeypatch):
    typed = ["", "import torch", "def update(loss):\n    print(loss.item())"]
    history = SimpleNamespace(input_hist_raw=typed, input_hist_parsed=typed)
    monkeypatch.setattr(kernel, "shell", lambda: SimpleNamespace(history_manager=history))
    file = "/tmp/ipykernel_1/42.py"
    event = CaptureFellBack(node=-1, function="update", reason="it prints", way_out="", file=file, line=2)
    log = kernel.with_cells_joined(Log([Source(file, typed[2]), event]))
    moved = log.last(CaptureFellBack)
    assert moved.file == cells.KERNEL_FILE
    assert str(cells.spot(moved.file, log.last(Source).text.split("\n"), moved.line)) == "In[2]:2"
