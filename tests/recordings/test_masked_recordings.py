"""A masked recording holds no secret, and gives the findings that it gave before."""

import msgspec
import pytest
from msgspec.structs import replace

from hotloop.masking.records import masked_recording
from hotloop.recording.events import Environment
from recordings.stored import stored, summary_of

SCRIPT = "tests/cases/fast-path/options_dqn.py"


def text_of(recording):
    return msgspec.json.encode([log.events for log in (recording.launcher, *recording.processes)]).decode()


def places_of(recording):
    return [(finding.rule.name, finding.focus_line) for finding in summary_of(recording).findings.major]


@pytest.mark.parametrize(
    ("name", "written", "masked"),
    [
        ("api_key", "'FAKEOPT444'", "'**********'"),
        ("password", "'FAKE words'", "'**********'"),
        ("server", "'https://me:FAKEOPT444@db'", "'https://me:**********@db'"),
        ("config", "{'token': 'FAKEOPT444'}", "{'token': '**********'}"),
        ("api_key", "'FAKEOPT444", "'**********"),  # the recorder cuts a long one short
        ("map_name", "'8x8'", "'8x8'"),
    ],
)
def test_a_key_that_was_read_from_a_file_and_given_to_the_environment_is_masked(name, written, masked):
    recording = stored(SCRIPT)
    log = recording.processes[0]
    log.add(replace(log.last(Environment), options={name: written}))
    assert masked_recording(recording).processes[0].last(Environment).options == {name: masked}
    assert "FAKE" not in summary_of(recording).fast_path.command


def test_a_secret_in_the_scripts_path_is_masked_in_the_stacks_too(monkeypatch):
    """As when a database's password is the name of the project."""
    findings = places_of(stored(SCRIPT))
    monkeypatch.setenv("DB_PASSWORD", "options_dqn")
    assert places_of(stored(SCRIPT)) == findings != []
    assert "options_dqn" not in text_of(masked_recording(stored(SCRIPT)))
