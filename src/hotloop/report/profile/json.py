"""The report as JSON. Its keys are documented in docs/reports.md, and are only ever added to."""

import dataclasses
from typing import Any

from hotloop.analysis.functions import FunctionCost
from hotloop.analysis.profile import Profile
from hotloop.encoding import encoded
from hotloop.report.profile.notes import notes
from hotloop.report.profile.summary import Summary
from hotloop.report.profile.verdict import verdict
from hotloop.report.profile.vitals import learning_json
from hotloop.rules.rule import Finding
from hotloop.source.program import Program

FORMAT = 1
_MOST_ROWS = 50


def to_json(summary: Summary) -> bytes:
    """Return the whole report as a JSON document."""
    profile, span = summary.profile, summary.profile.span
    gpu, memory, program = profile.gpu, profile.memory, profile.program

    def per_unit(traffic: Any) -> dict[str, float]:
        return {name: count / profile.units for name, count in dataclasses.asdict(traffic).items()}

    document = {
        "format": FORMAT,
        "script": profile.launch.script,
        "recording": str(summary.folder),
        "ended": profile.outcome.ended,
        "verdict": verdict(summary),
        "basis": profile.timeline.basis,
        "steps_per_second": profile.steps_per_second,
        "updates_per_second": profile.updates_per_second,
        "steps": int(span.steps),
        "updates": int(span.updates),
        "evaluation_steps": profile.evaluation.steps if profile.evaluation else 0,
        "seconds": span.seconds,
        "startup_seconds": profile.timeline.startup.seconds,
        "warmup_seconds": profile.timeline.warmup.seconds,
        "phases": profile.shares,
        "account": {
            "simulator": summary.account.simulator,
            "arithmetic": summary.account.arithmetic,
            "named": summary.account.named,
            "unexplained": summary.account.unexplained,
        },
        "findings": [_finding(program, finding) for finding in summary.findings.major],
        "minor_findings": [_finding(program, finding) for finding in summary.findings.minor],
        "lines": [
            _place(program, cost.file, cost.line) | {"share": cost.seconds / (span.seconds or 1.0), "phase": cost.phase}
            for cost in profile.lines[:_MOST_ROWS]
        ],
        "functions": [_function(profile, function) for function in profile.functions[:_MOST_ROWS]],
        "operators": [dataclasses.asdict(row) for row in profile.operators.rows[:_MOST_ROWS]],
        "estimates": {
            "mended_speed": summary.mended_speed,
            "hardware_limit": summary.limit and summary.limit.units_per_second,
            "train_command": summary.fast_path and summary.fast_path.command,
        },
        "memory": {
            "bytes": memory.peak_bytes,
            "bytes_per_1000_steps": memory.bytes_per_step and 1000 * memory.bytes_per_step,
            "replay_bytes_at_capacity": sum(replay.bytes_at_capacity for replay in memory.replays) or None,
        },
        "gpu": {
            "name": gpu.name,
            "busy_share": gpu.busy_share,
            "utilisation": gpu.utilisation,
            **per_unit(gpu.total),
            "lines": [_place(program, *place) | per_unit(traffic) for place, traffic in gpu.lines.items()],
        },
        "trend": _trend(profile),
        "learning": learning_json(profile),
        "changed_files": profile.outcome.changed_files,
        "notes": notes(summary),
    }
    return encoded(document)


def _place(program: Program, file: str, line: int) -> dict[str, Any]:
    spot = program.spot(file, line)
    return {"file": file, "cell": spot.cell, "line": spot.line}


def _function(profile: Profile, function: FunctionCost) -> dict[str, Any]:
    origin = function.origin
    return {
        "package": function.package,
        "name": function.name,
        "share": profile.share_of(function.slices),
        "phase": function.phase,
        "origin": _place(profile.program, origin.file, origin.line) if origin else None,
    }


def _trend(profile: Profile) -> dict[str, Any]:
    change = profile.trend.speed
    return {
        "first_speed": change.first if change else None,
        "last_speed": change.last if change else None,
        "slowed_from": change.slowed_from if change else None,
        "lines": [
            _place(profile.program, cost.file, cost.line) | {"first_seconds": cost.first, "last_seconds": cost.last}
            for cost in profile.trend.rising
        ],
    }


def _finding(program: Program, finding: Finding) -> dict[str, Any]:
    return {
        "rule": finding.rule.name,
        "kind": finding.rule.kind,
        **_place(program, finding.file, finding.line),
        "end_line": program.spot(finding.file, finding.end_line).line,
        "focus_line": program.spot(finding.file, finding.focus_line).line,
        "share": finding.share,
        "gain": finding.gain,
        "bytes": finding.bytes,
        "gpu_only": finding.gpu_only,
        "evidence": finding.evidence,
        "mend": finding.mend,
        "also": [_place(program, file, line) for file, line in finding.also],
    }
