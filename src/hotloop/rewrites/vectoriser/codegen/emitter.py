"""Gather the lines of the new code, and compute each intermediate value only once."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from hotloop.rewrites.rewrite import Declined
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.vectoriser.codegen import naming, printing, simplify
from hotloop.rewrites.vectoriser.frontend.loop import RowLoop
from hotloop.rewrites.vectoriser.ir import lines, trees
from hotloop.rewrites.vectoriser.ir.lines import Block, CodeLine
from hotloop.rewrites.vectoriser.ir.trees import Code
from hotloop.rewrites.vectoriser.ir.values import Batched, RowSet

# An expression, and what else its value depends on: whether gradients were off, or which rows it was computed for.
_Computation = tuple[Code, bool | RowSet]


class Emitter:
    """The lines written so far, the block that the next one goes into, and the temporaries that are in reach there."""

    def __init__(self, loop: RowLoop, draft: Draft) -> None:
        self.loop, self.draft = loop, draft
        self.place = (loop.statement.file, loop.statement.line)  # the line to name when declining
        self.root: Block = []
        self.block = self.root
        self.is_conditional = False  # the current block is under an `if`
        self.no_grad = False  # the current block is under `torch.no_grad()`
        self.differentiable: set[Code] = set()  # references whose results depend on whether gradients are on
        self.hints: dict[Code, list[str]] = {}  # the names that each temporary would like, the best first
        self.fixed_names: dict[Code, str] = {}  # temporaries that later code reads, and the names that it uses
        self.with_effects: set[Code] = set()  # temporaries whose lines must stay even if nothing reads them
        self._computed: dict[_Computation, Code] = {}
        self._call_results: dict[Code, Batched] = {}

    def decline(self, why: str) -> Declined:
        return Declined(*self.place, why)

    # Lines

    def emit(self, line: CodeLine) -> None:
        self.block.append(line)

    def new_temporary(self, *hints: str) -> Code:
        temporary = trees.temporary(len(self.hints))
        self.hints[temporary] = list(hints)
        return temporary

    def assign(self, temporary: Code, value: Code, is_foldable: bool = False) -> None:
        self.emit(replace(lines.assignment(temporary, value), is_foldable=is_foldable))
        if self.is_differentiable(value):
            self.differentiable.add(temporary)

    def allow_folding(self, temporary: Code) -> None:
        """Let a temporary of the current block be folded into its use, although it was named after a variable."""
        for line in self.block:
            if line.defines(temporary):
                line.is_foldable = True

    def is_differentiable(self, code: Code) -> bool:
        return any(map(code.mentions, self.differentiable))

    # Common subexpressions

    def computed(self, code: Code, *hints: str, reuse: bool = True, has_graph: bool = False) -> Code:
        """A reference to the value of this code. The same code is computed once, unless `no_grad` could change it."""
        if code.is_reference:
            return code
        computation = (code, self.no_grad and (has_graph or self.is_differentiable(code)))
        if reuse and computation in self._computed:
            return self._computed[computation]
        temporary = self.new_temporary(*hints)
        self.assign(temporary, code, is_foldable=True)
        if has_graph:
            self.differentiable.add(temporary)
        if reuse:
            self._computed[computation] = temporary
        return temporary

    def has_computed_from(self, argument: Code) -> bool:
        """Tell whether a call on just this argument is in reach, such as `torch.stack(argument)`."""
        calls = (code.node for code, _ in self._computed if isinstance(code.node, ast.Call))
        return any([Code(given) for given in call.args] == [argument] and not call.keywords for call in calls)

    def remember_call(self, call: Code, result: Batched) -> None:
        self._computed[call, result.rows] = result.code
        self._call_results[result.code] = result

    def recall(self, call: Code, rows: RowSet) -> Batched | None:
        """What the same call gave on the same rows, if that still stands. It may be read, and not written into."""
        if (call, rows) not in self._computed:
            return None
        result = self._call_results[self._computed[call, rows]]
        return replace(result, memory=object(), copy_of=result.memory)

    def invalidate(self, array: Code) -> None:
        """This array is about to change, so neither it nor what was computed from it can be reused."""
        self._computed = {
            computation: temporary
            for computation, temporary in self._computed.items()
            if temporary != array and not computation[0].mentions(array)
        }

    # Blocks

    @contextmanager
    def nested(self, header: CodeLine) -> Iterator[None]:
        """Emit a compound statement's header, and write into its body."""
        assert header.body is not None
        self.emit(header)
        with self.inside(header.body, always_runs=isinstance(header.node, ast.With)):
            yield

    @contextmanager
    def inside(self, block: Block, always_runs: bool = False) -> Iterator[None]:
        """Write into an inner block. Unless it always runs, what it computes is out of reach afterwards."""
        outer, was_conditional, in_reach = self.block, self.is_conditional, set(self._computed)
        self.block, self.is_conditional = block, was_conditional or not always_runs
        try:
            yield
        finally:
            self.block, self.is_conditional = outer, was_conditional
            if not always_runs:
                self._computed = {key: value for key, value in self._computed.items() if key in in_reach}

    @contextmanager
    def reopened(self, block: Block) -> Iterator[None]:
        """Write into a block that was already left. Nothing is reused from outside it, and nothing is kept."""
        outer, computed = self.block, self._computed
        self.block, self._computed = block, {}
        try:
            yield
        finally:
            self.block, self._computed = outer, computed

    @contextmanager
    def without_gradients(self, manager: Code) -> Iterator[None]:
        before, self.no_grad = self.no_grad, True
        try:
            with self.nested(lines.with_block(manager)):
                yield
        finally:
            self.no_grad = before

    @contextmanager
    def undone_if_declined(self) -> Iterator[None]:
        length, computed = len(self.block), dict(self._computed)
        try:
            yield
        except Declined:
            self._computed = computed
            del self.block[length:]
            raise

    # The finished code

    def finish(self, live_out: set[Code], reusable: set[str]) -> dict[Code, str]:
        """Simplify the lines and name their temporaries. Later code reads those in `live_out`."""
        statement = self.loop.statement
        live_out = live_out | set(self.fixed_names) | self.with_effects
        simplify.simplify(self.root, live_out)
        taken = self.loop.file.names_in(statement.scope) - reusable
        taken |= set(self.fixed_names.values())
        taken |= self.draft.added_names(statement)
        names = naming.assign_names(self.root, self.hints, self.fixed_names, live_out, taken, reusable)
        lines.substitute(self.root, {temporary: trees.name(name) for temporary, name in names.items()})
        for name in set(names.values()) - reusable:
            self.draft.reserve(statement, name)
        return names

    def printed(self) -> list[str]:
        return printing.lines_of(self.root, self.draft, self.loop.statement)
