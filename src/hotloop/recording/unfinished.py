"""Say how a run stands when its launcher has written no outcome, because it is still going or was killed."""

from hotloop.recording.events import End, Outcome
from hotloop.recording.model import Recording

_LONGEST_SILENCE_SECONDS = 10.0
_LONGEST_SILENCE_SHARE = 0.01  # of the run so far, since the recorder writes less often as a run gets longer


def outcome_so_far(recording: Recording, written_at: float, now: float) -> Outcome:
    """Judge by the script's last `End` event, and by when the run's files were last written.

    A process number would not do, since the run may be on another machine of a cluster.
    """
    launch = recording.launch
    ends = [end for log in recording.processes if log.is_root for end in log.all(End)]
    if ends and ends[-1].reason == "finished":
        return Outcome("crashed" if ends[-1].error else "finished")
    longest_silence = max(_LONGEST_SILENCE_SECONDS, _LONGEST_SILENCE_SHARE * (written_at - launch.started))
    if launch.full and not ends and now - written_at < longest_silence:
        return Outcome("running")
    return Outcome("interrupted", reason="killed")
