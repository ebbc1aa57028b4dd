"""Decide whether a version of a script does what a trusted version does."""

import ast
import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hotloop.rewrites.rewrite import Doubt
from hotloop.source.parsing import tree_of
from hotloop.text import plural
from hotloop.verify import outputs, reach, updates
from hotloop.verify.dormant import dormant_edits
from hotloop.verify.edits import Edits, comparisons_in
from hotloop.verify.outputs import OutputMismatch
from hotloop.verify.reference import LEAST_UPDATES, ObservedRun, follow, record_reference
from hotloop.verify.results import Check, Difference, EditedLine, Evidence
from hotloop.verify.runner import TrialRunner
from hotloop.verify.script import Script
from hotloop.verify.trial import Trial, TrialFailed


class _Outcome(NamedTuple):
    run: ObservedRun
    difference: Difference | None  # in the training
    mismatches: list[OutputMismatch]


class Checker:
    """Holds other versions against one trusted version, whose recorded runs serve for all of them."""

    def __init__(self, runner: TrialRunner, trusted: Script) -> None:
        self.trusted = trusted
        self.latest_edits: Edits | None = None  # of the latest check
        self._latest_reference: ObservedRun | None = None
        self._runner = runner
        self._references: dict[tuple[bool, tuple[str, ...]], ObservedRun] = {}
        self._repeats: dict[Trial, _Outcome] = {}  # by the trial of each reference

    def check(self, script: Script, is_argued: bool = False, must_run: Sequence[Doubt] = ()) -> Check:
        """Give the verdict on a script.

        `is_argued` says that a rewrite has shown its edits to be safe from the source, provided that the statements in
        `must_run` are exercised. Otherwise an edit that could show only in a longer run makes the verdict `unknown`.
        """
        try:
            first, could_reach_more = self._check_once(script, is_argued, must_run, is_thorough=False)
            return self._check_once(script, is_argued, must_run, is_thorough=True)[0] if could_reach_more else first
        except TrialFailed as failure:
            return Check("unknown", f"the original {failure}")

    def prepare(self) -> None:
        """Record the trusted version's run now. If it fails, `check` will say so."""
        with contextlib.suppress(TrialFailed):
            self._reference(False, ())

    def objection_to_running(self, script: Script) -> str:
        """For a version that is meant to learn differently, say what goes wrong in it and not in the original."""
        try:
            run = record_reference(self._runner, script, False, ())
        except TrialFailed as failure:
            return f"the script {failure}"
        self._runner.discard(run.trial)
        troubles = _troubles_of(run)
        if not run.seen.is_finite:
            return "its losses or weights stop being finite"
        if self._runner.has_optimizer and not run.seen.updates:
            return "it makes no updates"
        if troubles and len(troubles) > len(_troubles_of(self._reference(False, ()))):
            return f"the script {troubles[0]}"
        return ""

    def gets_past(self, script: Script, difference: Difference) -> bool:
        """Say whether a script agrees with the original beyond the difference that the latest check found."""
        assert self._latest_reference
        try:
            _, found, mismatches = self._follow(script, self._latest_reference)
        except TrialFailed:
            return False
        if found is None:
            varying = {mismatch.key for mismatch in self._repeat(self._latest_reference).mismatches}
            return not any(each.output == difference.quantity and each.key not in varying for each in mismatches)
        is_later = (found.step or 0, found.update or 0) > (difference.step or math.inf, difference.update or 0)
        return is_later and found.quantity != "error"

    def close(self) -> None:
        for reference in self._references.values():
            self._runner.discard(reference.trial)

    def _check_once(
        self, script: Script, is_argued: bool, must_run: Sequence[Doubt], is_thorough: bool
    ) -> tuple[Check, bool]:
        """Return the verdict, and whether a thorough run, which is longer and flips more, might reach more edits."""
        reference = self._reference_for(script, is_thorough)
        if not reference.seen.is_finite:
            return Check("unknown", "the original's losses are not finite, so there is nothing to compare"), False
        try:
            run, difference, mismatches = self._follow(script, reference)
        except TrialFailed as failure:
            return Check("unknown", f"the new version {failure}"), False
        edits = Edits(reference.script, reference.seen, script, run.seen)
        self.latest_edits, self._latest_reference = edits, reference
        if skipped := _skipped_commands(reference, run):
            return Check("unknown", f"the script uses the result of `{skipped}`, which only --allow-shell runs"), False

        is_uncertain = difference or mismatches or run.seen.other_operands
        _, own_difference, own_mismatches = self._repeat(reference) if is_uncertain else _Outcome(run, None, [])
        if own_difference:
            reason = f"the original does not repeat itself: in a second seeded run, {own_difference.sentence}"
            return Check("unknown", reason, is_repeatable=False), False
        if difference:
            return Check("different", difference.sentence, difference=difference), False

        varying = {mismatch.key for mismatch in own_mismatches}
        mismatches = [mismatch for mismatch in mismatches if mismatch.key not in varying]
        evidence = _evidence(run, reference)
        notes = list(_notes(reference, own_mismatches))
        if certain := next((found for found in mismatches if found.mismatch.is_certain), None):
            difference = Difference(certain.output, certain.sentence)
            return Check("different", certain.sentence, evidence, difference, notes=notes), False

        missed = reach.unreached(edits, is_argued) + _unexercised(edits, must_run)
        dormant = [] if is_argued else dormant_edits(edits)
        untested = [*dormant, *self._other_numbers(run, reference, edits), *missed]
        gaps = [*(found.sentence for found in mismatches), *self._gaps_in(run, reference, edits, evidence)]
        if gaps or untested:
            could_reach_more = bool(missed) and not (gaps or dormant or is_thorough)
            reason = str(untested[0]) if untested else gaps[0]
            return Check("unknown", reason, evidence, untested=untested, notes=notes), could_reach_more
        return Check("same", evidence=evidence, notes=notes), False

    def _reference(self, is_thorough: bool, spared: tuple[str, ...]) -> ObservedRun:
        if (is_thorough, spared) not in self._references:
            self._references[is_thorough, spared] = record_reference(self._runner, self.trusted, is_thorough, spared)
        return self._references[is_thorough, spared]

    def _reference_for(self, script: Script, is_thorough: bool) -> ObservedRun:
        """A comparison can be flipped only if both versions have it."""
        spared: tuple[str, ...] = ()
        while True:
            reference = self._reference(is_thorough, spared)
            texts = script.sources(_likely_files(script, reference)).values()
            known = {found for text in texts for found in comparisons_in(tree_of(text))}
            missing = set(reference.opened) - known
            if not missing:
                return reference
            spared = (*spared, *sorted(missing))

    def _follow(self, script: Script, reference: ObservedRun) -> _Outcome:
        run = follow(self._runner, script, reference)
        try:
            difference = updates.first_difference(run.seen, reference.seen) or _other_error(run, reference)
            if difference:
                step = difference.step if reference.seen.steps else difference.update
                opened = [text for text, at, _ in reference.seen.schedule.flips if step is not None and at <= step]
                return _Outcome(run, dataclasses.replace(difference, after_opening=tuple(dict.fromkeys(opened))), [])
            return _Outcome(run, None, outputs.compare_outputs(run, reference) if run.seen.ended else [])
        finally:
            self._runner.discard(run.trial)

    def _repeat(self, reference: ObservedRun) -> _Outcome:
        """Hold the original against itself. A version is blamed only for what the original does the same way twice."""
        if reference.trial not in self._repeats:
            self._repeats[reference.trial] = self._follow(reference.script, reference)
        return self._repeats[reference.trial]

    def _other_numbers(self, run: ObservedRun, reference: ObservedRun, edits: Edits) -> Iterator[EditedLine]:
        """Yield each comparison that both versions make, but with other numbers."""
        for text, (ours, theirs) in run.seen.other_operands.items():
            statement = edits.new.statement_with(text)
            if statement and text not in self._repeat(reference).run.seen.other_operands:
                yield edits.new.line_for(statement, f"compares {ours}, where the original compares {theirs}")

    def _gaps_in(self, run: ObservedRun, reference: ObservedRun, edits: Edits, evidence: Evidence) -> Iterator[str]:
        """Yield the reasons why two runs that agree are too little to go on."""
        seen, has_optimizer = reference.seen, self._runner.has_optimizer
        if run.seen.unmatched:
            yield f"the original trains {run.seen.unmatched[0]}, which has no counterpart of that name"
        if has_optimizer and {"weights", "arrays"}.isdisjoint(evidence.compared):
            yield "the weights that the script trains are out of hotloop's sight"
        if has_optimizer and seen.updates < LEAST_UPDATES:
            yield f"only {plural(seen.updates, 'update')} could be compared"
        if self._runner.has_steps and not seen.endings:
            yield f"no episode ended in the {plural(seen.steps, 'step')} that were compared"
        if not seen.ended:
            yield "the training loop could not be ended early, so the code after it never ran"
        for ours, theirs in zip(run.seen.cuts, seen.cuts, strict=False):
            if ours.length != theirs.length or (ours.length is None and ours.header != theirs.header):
                yield f"the loop `{ours.header}` may not end where the original's `{theirs.header}` does"
        for file in edits.unparsed_files():
            yield f"hotloop's own Python cannot parse {file}, so its edits are not known"


def _likely_files(script: Script, reference: ObservedRun) -> list[str]:
    """Guess which files a script will run, from those that the reference ran."""
    files = [file for file in reference.seen.coverage if file != reference.script.main_file]
    return [file.replace(str(reference.script.home), str(script.home), 1) for file in files]


def _skipped_commands(*runs: ObservedRun) -> str:
    return next((notice.text for run in runs for notice in run.trial.notices if notice.kind == "shell-output"), "")


def _other_error(run: ObservedRun, reference: ObservedRun) -> Difference | None:
    """Closing code that fails on a shortened run must fail in the same way in both versions."""
    ours, theirs = run.seen.crash, reference.seen.crash
    step = run.seen.position + 1 if run.seen.steps else None
    if ours and not (theirs and theirs.kind == ours.kind):
        return Difference("error", f"it {ours}", step)
    if theirs and not ours:
        return Difference("error", f"it goes on where the original {theirs}", step)
    extra = run.seen.forgiven[len(reference.seen.forgiven) :]
    if extra:
        return Difference("error", f"its closing code raises {extra[0].message} on line {extra[0].line}", step)
    return None


def _troubles_of(run: ObservedRun) -> list[str]:
    errors = [f"raises {error.message} on line {error.line}" for error in run.seen.forgiven]
    return [*filter(None, [run.setback, str(run.seen.crash or "")]), *errors]


def _unexercised(edits: Edits, must_run: Sequence[Doubt]) -> list[EditedLine]:
    return [
        dataclasses.replace(
            edits.old.line_for(doubt.statement, f"never ran, and it {doubt.why}"),
            code=ast.unparse(doubt.statement.node).partition("\n")[0],
        )
        for doubt in must_run
        if not reach.has_run_anywhere(edits, doubt.statement)
    ]


def _evidence(run: ObservedRun, reference: ObservedRun) -> Evidence:
    seen, compared = reference.seen, updates.quantities_compared(run.seen)
    files = tuple(outputs.files_written(reference)) if seen.ended else ()
    if seen.steps:
        compared += ["actions", "observations"]
    if seen.ended:
        compared += [outputs.PRINTED, *(["files"] if files else [])]
    error = updates.largest_loss_error(run.seen)
    return Evidence(seen.steps, seen.updates, seen.forced_endings, reference.opened, tuple(compared), error, files)


def _notes(reference: ObservedRun, own_mismatches: list[OutputMismatch]) -> Iterator[str]:
    if varying := list(dict.fromkeys(mismatch.output for mismatch in own_mismatches)):
        yield f"Parts of these differ between two runs of the original, and were left out: {', '.join(varying)}."
    for error in [*reference.seen.forgiven, *filter(None, [reference.seen.crash])][:1]:
        yield f"Line {error.line} of the closing code raises {error.kind} in both versions, when training is cut short."
