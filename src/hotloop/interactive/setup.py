"""Find the lines of the set-up that came before a block, which no stack has shown."""

from hotloop.recording.events import DefaultDevice, Frame, OptimizerBuilt, Source, Stacks
from hotloop.recording.model import Log
from hotloop.source.program import Program


def locate_setup(log: Log) -> None:
    """Each optimizer and default device is put down to the last line that calls its name."""
    program = Program({source.path: source.text for source in log.all(Source)})
    for event in (*log.all(OptimizerBuilt), *log.all(DefaultDevice)):
        name = event.name if isinstance(event, OptimizerBuilt) else "set_default_device"
        callers = [statement for statement in program.statements if name in statement.called_names]
        if event.node < 0 and callers:
            last = max(callers, key=lambda statement: statement.line)
            earlier = log.all(Stacks)
            event.node = sum(len(stacks.nodes) for stacks in earlier)
            frame = sum(len(stacks.frames) for stacks in earlier)
            log.add(Stacks([Frame(last.file, last.scope.name, last.line, True)], [(-1, frame)]))
