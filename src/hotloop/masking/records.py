"""Mask every string in nested data, such as a recording's events or a JSON report."""

import dataclasses
from typing import Any, TypeVar

import msgspec

from hotloop.masking import Secrets
from hotloop.recording.events import End, Environment, Failure, Guarded, Launch, Outcome, Source, WorkerCrashed
from hotloop.recording.model import Log, Recording

Data = TypeVar("Data")


def masked_recording(recording: Recording) -> Recording:
    """Return a copy with no secret in it. Lines and columns keep their places, so it gives the same findings."""
    secrets = secrets_of(recording)

    def masked_log(log: Log) -> Log:
        return Log(mask_strings(event, secrets) for event in log.events)

    launcher = [
        msgspec.structs.replace(event, arguments=secrets.mask_arguments(event.arguments))
        if isinstance(event, Launch)
        else event
        for event in recording.launcher.events
    ]
    return Recording(
        masked_log(Log(launcher)),
        [masked_log(log) for log in recording.processes],
        [masked_log(log) for log in recording.second_run],
    )


def secrets_of(recording: Recording) -> Secrets:
    """Find the secrets in a run's sources, arguments, options of `gym.make`, shell commands and error messages."""
    logs = [recording.launcher, *recording.processes, *recording.second_run]
    events = [event for log in logs for event in log.events]
    messages = [event for event in events if isinstance(event, (End, Failure, Guarded, Outcome, WorkerCrashed))]
    sources = {event.text for event in events if isinstance(event, Source)}
    # An option's value may have come from a file, so that no source holds it. It is searched as an assignment.
    environments = [event for event in events if isinstance(event, Environment)]
    options = {f"{name} = {written}" for event in environments for name, written in event.options.items()}
    return Secrets(
        sources=sources | options,
        arguments=recording.launch.arguments,
        texts={field for event in messages for field in msgspec.structs.astuple(event) if isinstance(field, str)},
    )


def mask_strings(data: Data, secrets: Secrets) -> Data:
    """Return a copy of structs, data classes, dicts, lists and tuples with the secrets masked in each string."""

    def masked(value: Any) -> Any:
        if isinstance(value, str):
            return secrets.mask(value)
        if isinstance(value, msgspec.Struct):
            fields = {name: masked(getattr(value, name)) for name in value.__struct_fields__}
            return msgspec.structs.replace(value, **fields)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {field.name: masked(getattr(value, field.name)) for field in dataclasses.fields(value)}
            return dataclasses.replace(value, **fields)
        if isinstance(value, dict):
            return {masked(key): masked(item) for key, item in value.items()}
        if isinstance(value, tuple) and hasattr(value, "_make"):  # a named tuple, such as a stack's frame
            return value._make(map(masked, value))
        if type(value) in (list, tuple):
            return type(value)(map(masked, value))
        return value

    result: Data = masked(data)
    return result
