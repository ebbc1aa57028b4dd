"""Write batched code, and move values between its representations."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from hotloop.recording.events import Shape
from hotloop.rewrites.rewrite import Declined
from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.vectoriser import lines, text
from hotloop.rewrites.vectoriser.lines import Line
from hotloop.rewrites.vectoriser.script import Script
from hotloop.rewrites.vectoriser.text import ROW
from hotloop.rewrites.vectoriser.values import (
    OUTSIDE,
    Batch,
    Distribution,
    Each,
    Form,
    Group,
    Item,
    Library,
    Rows,
    Same,
    core_of,
)
from hotloop.source.program import Statement

RESULT = "result"  # what a helper's value is called until the loop names it
_TORCH_CASTS = {"float32": "float", "float64": "double", "int64": "long", "bool": "bool", "float16": "half"}
_PLACEHOLDER = re.compile(r"_step_\d+_")
_MODULES = {"numpy": "_np_", "torch": "_torch_", "tensorflow": "_tf_", "torch.nn.functional": "_F_"}


class Builder:
    def __init__(self, script: Script, loop: Statement, draft: Draft) -> None:
        self.script, self.loop, self.draft = script, loop, draft
        self.place = (loop.file, loop.line)  # the line to name when declining
        self.root: list[Line] = []
        self.block = self.root
        self.rows = self.all_rows = Rows("", "")
        self.columns: dict[str, str] = {}  # sequences with an item for each row, and what to call one item
        self.lists: set[str] = set()  # those of them that are known to be lists
        self.lent: set[object] = set()  # memory that unstacked rows still read, so it must stay as it is
        self.subjects: dict[str, str] = {}  # what the user calls a part of a row, such as `batch[i][0]`
        self.differentiable: set[str] = set()  # names whose results depend on whether gradients are on
        self.on_trust = False  # the code runs on rows that the loop kept from it, so it must not be able to fail
        self.no_grad = False
        self.needs_a_row = False  # the code would fail on an empty batch
        self._known: dict[str, str] = {}  # the temporaries in reach, by their code
        self._results: dict[str, Batch] = {}  # of calls, by their names
        self._pinned: dict[str, str] = {}
        self._hints: dict[str, list[str]] = {}

    def decline(self, why: str) -> Declined:
        return Declined(*self.place, why)

    def module(self, library: str) -> str:
        """A stand-in for the module's name. `spelled` resolves it, so that only what is used gets imported."""
        return _MODULES[library]

    def spelled(self, code: str) -> str:
        modules = {alias: name for name, alias in _MODULES.items()}
        return re.sub(
            rf"\b({'|'.join(modules)})\.(\w+)",
            lambda found: header.imported(self.draft, self.loop, f"{modules[found[1]]}.{found[2]}"),
            code,
        )

    # Lines

    def emit(self, code: str) -> None:
        self.block.append(Line(code))

    def assign(self, name: str, code: str, passing: bool = False) -> None:
        self.block.append(Line(f"{name} = {code}", name, passing))
        if self._is_differentiable(code):
            self.differentiable.add(name)

    def _is_differentiable(self, code: str) -> bool:
        return any(text.mentions(code, name) for name in self.differentiable)

    def forget(self, name: str) -> None:
        """This array is about to change, so neither it nor what was computed from it can be reused."""
        self._known = {code: step for code, step in self._known.items() if not text.mentions(f"{step} {code}", name)}

    def placeholder(self, *hints: str) -> str:
        """A name that is set once. If it survives tidying, `finish` gives it the first of the hints that is free."""
        name = f"_step_{len(self._hints)}_"
        self._hints[name] = list(hints)
        return name

    def pin(self, placeholder: str, name: str) -> None:
        """Code after ours reads this value, by this name."""
        self._pinned[placeholder] = name

    def adopt(self, placeholder: str, hints: list[str]) -> None:
        """A value that came out of a helper gets the name that the loop gives it."""
        if self._hints.get(placeholder, [""])[0] == RESULT:
            self._hints[placeholder] = hints

    def is_stacked(self, each: Each) -> bool:
        return any(code.endswith(f"({self.listed(each)})") for code in self._known)

    def is_placeholder(self, code: str) -> bool:
        return code in self._hints

    def temporary(self, code: str, *hints: str, reuse: bool = True, has_graph: bool = False) -> str:
        """Name a step. The same code gets the same name, unless `no_grad` could make the two differ."""
        if text.is_path(code):
            return code
        key = f"{code} # no_grad" if self.no_grad and (has_graph or self._is_differentiable(code)) else code
        if reuse and key in self._known:
            return self._known[key]
        name = self.placeholder(*hints)
        self.assign(name, code, passing=True)
        if has_graph:
            self.differentiable.add(name)
        if reuse:
            self._known[key] = name
        return name

    def remember(self, call: str, result: Batch) -> None:
        key = f"{call} # on {self.rows.indices}"
        self._known[key], self._results[result.code] = result.code, result

    def recall(self, call: str) -> Batch | None:
        """What the same call gave on the same rows, if that still stands. It is for reading only."""
        found = self._results.get(self._known.get(f"{call} # on {self.rows.indices}", ""))
        return replace(found, memory=object(), shadows=found.memory) if found and found.rows is self.rows else None

    @contextmanager
    def indented(self, header: str, always_runs: bool = False) -> Iterator[list[Line]]:
        outer, known = self.block, dict(self._known)
        self.block = []
        outer.append(Line(header, body=self.block))
        try:
            yield self.block
        finally:
            self.block = outer
            if not always_runs:
                self._known = {code: name for code, name in known.items() if code in self._known}

    @contextmanager
    def forgetting(self) -> Iterator[None]:
        """Write into a block that was already left: nothing is reused from outside it, nor kept for later."""
        known, self._known = self._known, {}
        try:
            yield
        finally:
            self._known = known

    @contextmanager
    def undone_if_declined(self) -> Iterator[None]:
        saved = (len(self.block), dict(self._known), dict(self.columns), self.needs_a_row)
        try:
            yield
        except Declined:
            length, self._known, self.columns, self.needs_a_row = saved
            del self.block[length:]
            raise

    @contextmanager
    def trusting(self, on_trust: bool = True) -> Iterator[None]:
        before, self.on_trust = self.on_trust, on_trust
        try:
            yield
        finally:
            self.on_trust = before

    def may_fail(self) -> None:
        if self.on_trust:
            raise self.decline("this runs for some rows only, inside a condition that cannot be split")

    def finish(self, kept: set[str], spare: set[str]) -> dict[str, str]:
        """Tidy the lines, and name the placeholders that are left. The loop's own `spare` names may be used again."""
        kept = kept | set(self._pinned)
        lines.tidy(self.root, kept)
        every = list(lines.walk(self.root))
        taken = self.script.names_in(self.loop.scope) - spare
        taken |= set(self._pinned.values())
        taken |= {name for (file, _), name in self.draft.added.items() if file == self.loop.file}
        names: dict[str, str] = {}
        needed_until: dict[str, int] = {}
        for placeholder in dict.fromkeys(name for line in every for name in _PLACEHOLDER.findall(line.code)):
            uses = [at for at, line in enumerate(every) if placeholder in line.code]
            busy = {name for name, until in needed_until.items() if until > uses[0] or name not in spare}
            busy |= {word for at in uses[1:] for word in spare if text.mentions(every[at].code, word)}
            name = names[placeholder] = self._pinned.get(placeholder) or text.unused_name(
                self._hints[placeholder], taken | busy
            )
            needed_until[name] = len(every) if placeholder in kept else uses[-1]
        lines.rename(self.root, names)
        self.draft.added |= {(self.loop.file, f"name {name}"): name for name in names.values() if name not in spare}
        return names

    def rendered(self) -> list[str]:
        rendered = [self.spelled(line) for line in lines.render(self.root)]
        return rendered[1:] if rendered[:1] == [""] else rendered

    def subject(self, code: str) -> str:
        """What the user calls the thing that this code is made from."""
        if field := re.search(rf"\[{ROW}\](?:\.(\w+)(?![\w(])|\[[\"'](\w+))", code):
            return field[1] or field[2]
        if known := [name for part, name in self.subjects.items() if text.mentions(code, part)]:
            return known[-1]
        if array := re.match(r"([^\W_]\w*)\[(?![\"'])", code):
            return self.columns.get(array[1], array[1])
        for word in re.findall(r"[\w.]+", code):
            for name in (word, word.partition(".")[0]):
                if name in self.columns or name in self._hints:
                    return self.columns.get(name) or re.sub(r"_(batch|array|tensor)$", "", self._hints[name][0])
        return "input"

    # From one representation to another

    def form(self, item: Item) -> Form:
        if isinstance(item, Group):
            forms = [self.form(member) for member in item.items]
            if forms and all(form.shape == forms[0].shape for form in forms):
                return Form("python", (len(forms), *forms[0].shape))
        elif not isinstance(item, Distribution) and item.form:
            return item.form
        raise self.decline("the run did not show this to be a number or an array of one shape")

    def listed(self, each: Each) -> str:
        """A sequence with its value for each of the rows at hand."""
        used = [column for column in self.columns if text.mentions(each.code, f"{column}[{ROW}]")]
        items = [self.columns[column] for column in used]
        code = text.renamed(each.code, {f"{column}[{ROW}]": self.columns[column] for column in used})
        clash = len(set(items)) < len(items) or any(text.mentions(each.code, item) for item in items)
        if self.rows is self.all_rows and used and ROW not in code and not clash:
            source = used[0] if len(used) == 1 else text.call("zip", *used)
            return source if code in items else f"[{code} for {', '.join(items)} in {source}]"
        index = self.index_name(each.code)
        return f"[{each.code.replace(ROW, index)} for {index} in {self.rows.indices}]"

    def index_name(self, code: str, *wanted: str) -> str:
        return text.unused_name(wanted or ("i", "j", "row"), set(re.findall(r"\w+", code)))

    def each(self, item: Item) -> Each | Same:
        """The rows' own objects, for code that has no batched form."""
        if isinstance(item, Each | Same):
            return item
        if isinstance(item, Group):
            members = [self.each(member) for member in item.items]
            inner = ", ".join(member.code for member in members)
            code = f"[{inner}]" if item.is_list else f"({inner}{',' * (len(members) == 1)})"
            return Each(code) if ROW in code else Same(code)
        if isinstance(item, Distribution) or item.rows is not self.all_rows:
            raise self.decline("this needs one row at a time, in the middle of batched code")
        self.lent.add(item.memory)
        rows, self.rows = self.rows, self.all_rows
        name = self.temporary(self.unstacked(item), f"{self.subject(item.code)}_rows", reuse=False)
        self.rows = rows
        return Each(f"{name}[{ROW}]", item.form)

    def unstacked(self, item: Item) -> str:
        """Something to iterate over, which gives what each pass of the loop had."""
        if not isinstance(item, Batch):
            return self.listed(Each(self.each(item).code))
        code = self.arranged(item, item.form.shape)
        if item.form.library != "python":
            return code
        return text.method(text.method(code, "numpy") if item.library == "tensorflow" else code, "tolist")

    def batch(self, item: Item, library: Library | None = None, dtype: str = "", device: str = "") -> Batch:
        """All the rows at hand as one array: in this library and of this type, if they are given."""
        if isinstance(item, Group) and len(item.items) == 1:
            inner = self.batch(item.items[0], library, dtype, device)
            return replace(inner, form=replace(inner.form, shape=(1, *inner.form.shape)), mean="")
        if isinstance(item, Group):
            item = replace(self.each(item), form=self.form(item))
        if isinstance(item, Same | Each):
            item = self._stack(item, library, dtype, device)
        if not isinstance(item, Batch):
            raise self.decline("a distribution is used as an array")
        return self._converted(item, library or item.library, dtype, device)

    def _stack(self, item: Same | Each, library: Library | None, dtype: str, device: str) -> Batch:
        form = self.form(item)
        if form.shape or form.library == "torch":
            self.may_fail()  # an ended row may hold None
        values = self.listed(item) if isinstance(item, Each) else f"[{item.code}] * {text.atom(self.rows.count)}"
        held = form.shape
        if form.library == "python" or (form.library == "numpy" and not form.shape):
            library = library or "numpy"
            form = replace(form, dtype=dtype or form.dtype, device=device * (library == "torch"))
            maker = {"numpy": "array", "torch": "tensor", "tensorflow": "constant"}[library]
            options = [dtype and f"dtype={self.dtype(library, dtype)}", form.device and f"device={device}"]
            if isinstance(item, Same) and not form.shape and library != "tensorflow":
                is_zero = item.code in ("0", "0.0", "0.") and dtype
                maker, values = (
                    ("zeros", self.rows.count) if is_zero else ("full", f"({self.rows.count},), {item.code}")
                )
            code = text.call(f"{self.module(library)}.{maker}", values, *options)
        else:
            library, joins = form.library, form.shape[:1] == (1,) and form.library != "tensorflow"
            maker = {"numpy": ("array", "concatenate"), "torch": ("stack", "cat")}.get(library, ("stack",))[joins]
            code, held = text.call(f"{self.module(library)}.{maker}", values), form.shape[joins:]
            if library == "torch" and self.script.chooses_devices and not form.device:
                first = item.code.replace(ROW, "0")
                form = replace(form, device=self.script.device(self.loop.scope) or f"{text.atom(first)}.device")
        self.needs_a_row |= self.rows is self.all_rows
        subject = self.subject(item.code)
        kind = "array" if library == "numpy" else "tensor"
        name = self.temporary(code, f"{subject}_batch", f"{subject}_{kind}", f"{subject}_rows", has_graph=form.graph)
        return Batch(name, form, held, library, self.rows, shadows=OUTSIDE)

    def _converted(self, batch: Batch, library: Library, dtype: str, device: str) -> Batch:
        code = plain = self.arranged(batch, batch.held)
        form = batch.form
        if batch.library != library:
            if batch.library == "torch":
                code = text.method(code, "detach") if form.graph else code
                code = text.method(text.method(code, "cpu") if form.device else code, "numpy")
            elif batch.library == "tensorflow":
                code = text.method(code, "numpy")
            if library != "numpy":
                code = text.call(f"{self.module(library)}.{'as_tensor' if library == 'torch' else 'constant'}", code)
            form = replace(form, graph=False, device="")
        if dtype and dtype != form.dtype:
            code, form = self.cast(code, library, dtype), replace(form, dtype=dtype)
        if device and library == "torch" and not form.device:
            code, form = text.method(code, "to", device), replace(form, device=device)
        return (
            batch if code == plain else replace(batch, code=code, form=form, library=library, rows=self.rows, mean="")
        )

    def cast(self, code: str, library: Library, dtype: str) -> str:
        if library == "torch" and dtype in _TORCH_CASTS:
            return text.method(code, _TORCH_CASTS[dtype])
        if library == "tensorflow":
            return text.call(f"{self.module(library)}.cast", code, self.dtype(library, dtype))
        return text.method(code, "to" if library == "torch" else "astype", self.dtype(library, dtype))

    def dtype(self, library: Library, dtype: str) -> str:
        return "bool" if (library, dtype) == ("numpy", "bool") else f"{self.module(library)}.{dtype}"

    def arranged(self, batch: Batch, shape: Shape) -> str:
        """Code for the rows at hand, each in this shape. Only axes of size 1 come and go."""
        code, held = self._selected(batch, self.rows), batch.held
        if core_of(held) != core_of(shape):
            raise self.decline(f"a row of shape {list(batch.form.shape)} is used as {list(shape)}")
        if held == shape:
            return code
        parts, have, want = [":"], list(held), list(shape)
        while have or want:
            if have and want and have[0] == want[0]:
                parts.append(":")
                del have[0], want[0]
            else:
                parts.append("0" if have[:1] == [1] else "None")
                del (have if parts[-1] == "0" else want)[0]
        while parts[-1] == ":":
            parts.pop()
        if batch.library == "torch" and set(parts[:-1]) == {":"}:
            return text.method(code, "squeeze" if parts[-1] == "0" else "unsqueeze", str(len(parts) - 1))
        return f"{text.atom(code)}[{', '.join(parts)}]"

    def _selected(self, batch: Batch, rows: Rows) -> str:
        if rows is batch.rows:
            return batch.code
        if rows.parent is None:
            raise self.decline("a value is used outside the branch that computed it")
        code = self._selected(batch, rows.parent).removesuffix(f"[:{rows.parent.count}]")  # no row lies beyond that
        if batch.library == "tensorflow":
            return text.call(f"{self.module('tensorflow')}.gather", code, rows.name)
        return f"{text.atom(code)}[{rows.name}]"

    def result(self, code: str, like: Batch, shape: Shape | None = None, held: Shape | None = None) -> Batch:
        """A new array, computed from `like` for the rows at hand."""
        form = replace(like.form, shape=like.form.shape if shape is None else shape)
        form = replace(form, graph=form.graph and not self.no_grad)
        return Batch(code, form, like.held if held is None else held, like.library, self.rows)

    def view(self, code: str, of: Batch, shape: Shape | None = None, held: Shape | None = None) -> Batch:
        """The same, where a row would share its memory with a row of `of`."""
        shadows = of.shadows or (None if of.rows is self.rows else of.memory)
        return replace(self.result(code, of, shape, held), memory=of.memory, shadows=shadows)

    def named(self, batch: Batch, *hints: str) -> Batch:
        """The batch under a name, so that using it twice computes it once."""
        subject = self.subject(batch.code)
        return replace(
            batch,
            code=self.temporary(
                batch.code,
                *hints,
                *(
                    ["values", "outputs"]
                    if self._is_differentiable(batch.code)
                    else [f"{subject}_batch", f"{subject}_input"]
                ),
            ),
        )
