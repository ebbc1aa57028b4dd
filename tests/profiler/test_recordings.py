"""Stored recordings keep opening, and damaged ones are refused in a sentence."""

import contextlib
import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hotloop.errors import UsageError
from hotloop.recording import files
from hotloop.report.json import to_json
from hotloop.report.summary import summarise
from running import QUICK_AGENT, ROOT, hotloop, profile, write

SAMPLE = ROOT / "tests" / "samples" / "recording-format-1.json.gz"


def test_the_stored_sample_opens_whole(tmp_path):
    recording = files.load(SAMPLE)
    stored = json.loads(gzip.decompress(SAMPLE.read_bytes()))
    assert json.loads(gzip.decompress(files.save(recording, tmp_path).read_bytes())) == stored
    report = json.loads(to_json(summarise(recording, tmp_path)))
    assert (report["ended"], report["findings"][0]["rule"]) == ("time-limit", "per-sample-forward")
    assert report["steps_per_second"] == report["updates_per_second"] > 0


def test_report_shows_the_same_again_when_the_script_is_gone(tmp_path):
    script = write(tmp_path, QUICK_AGENT, "train(10**9)")
    first = profile(tmp_path, "train.py")
    script.unlink()
    again = hotloop(tmp_path, "report", "--json", "again.json")
    assert again.stdout == first.stdout
    assert json.loads((tmp_path / "again.json").read_text()) == first.report
    assert [path.name for path in tmp_path.glob(".hotloop/*/*.json*")] == ["recording.json.gz"]


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    path = tmp_path / "newer.json.gz"
    path.write_bytes(gzip.compress(b'{"hotloop_recording": 2, "something": "else"}'))
    with pytest.raises(UsageError, match="Upgrade hotloop"):
        files.load(path)


@given(share=st.floats(0, 0.999))
@settings(max_examples=20, derandomize=True, deadline=None)
def test_a_cut_off_file_is_refused(tmp_path_factory, share):
    path = tmp_path_factory.mktemp("cut") / "recording.json.gz"
    path.write_bytes(SAMPLE.read_bytes()[: int(share * SAMPLE.stat().st_size)])
    with pytest.raises(UsageError, match="cut off"):
        files.load(path)


@given(random=st.randoms(), kept=st.floats(0, 1))
@settings(max_examples=40, derandomize=True, deadline=None)
def test_any_part_of_a_run_makes_a_report(tmp_path_factory, random, kept):
    """A kill may come at any moment, and a full disk may swallow any event."""
    stored = json.loads(gzip.decompress(SAMPLE.read_bytes()))
    events = stored["processes"][0]
    stored["processes"] = [[event for event in events[: int(kept * len(events))] if random.random() < 0.95]]
    path = tmp_path_factory.mktemp("part") / "recording.json.gz"
    path.write_bytes(gzip.compress(json.dumps(stored).encode(), 1))
    with contextlib.suppress(UsageError):
        report = json.loads(to_json(summarise(files.load(path), path.parent)))
        assert "rule failed" not in " ".join(report["notes"])
        assert sum(report["phases"].values()) == pytest.approx(1)
        assert 0 <= sum(finding["share"] for finding in report["findings"]) < 1
