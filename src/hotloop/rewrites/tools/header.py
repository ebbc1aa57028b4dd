"""Add to the top of a file: imports, named settings and small functions."""

import ast
import itertools
import sys
import textwrap
from collections.abc import Sequence

from hotloop.rewrites import lookup
from hotloop.rewrites.tools.draft import Draft, Order
from hotloop.rewrites.tools.source_text import end_of, top_line_of
from hotloop.source import imports, syntax
from hotloop.source.program import Statement

_USUAL_ALIASES = {"numpy": "np", "tensorflow": "tf"}
_IMPORTED_FROM = ("collections", "PIL")


def imported(draft: Draft, at: Statement, full_name: str) -> str:
    """Return how to write `numpy.array` here: by the file's own import, or by one that is now added."""
    module, _, name = full_name.rpartition(".")
    bound = _bindings(draft, at)
    for depth in range(full_name.count(".") + 1):
        known, *rest = full_name.rsplit(".", depth)
        if known in bound:
            return ".".join([bound[known], *rest])
    if (at.file, module) in draft.added:
        return f"{draft.added[at.file, module]}.{name}"
    alias = _USUAL_ALIASES.get(module, module)
    if module.isidentifier() and module not in _IMPORTED_FROM and alias not in draft.taken_names(at):
        draft.added[at.file, module] = alias
        _add_import(draft, at, module, f"import {module}" + (f" as {alias}" if alias != module else ""))
        return f"{alias}.{name}"
    if (at.file, full_name) not in draft.added:
        alias = draft.added[at.file, full_name] = draft.fresh(at, name, full_name.replace(".", "_"))
        _add_import(draft, at, module, f"from {module} import {name}" + (f" as {alias}" if alias != name else ""))
    return draft.added[at.file, full_name]


def _bindings(draft: Draft, at: Statement) -> dict[str, str]:
    """Map the full name of each import that has run by then to what it is called here."""
    module = lookup.module_of(draft.program, at)
    always_before = filter(at.always_follows, at.scope.statements)
    bound = imports.bound_by([*_above(draft, at), *(other.node for other in always_before)])
    stored = {part.id for part in ast.walk(module) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    stored |= {part.arg for part in ast.walk(module) if isinstance(part, ast.arg)}
    return {full_name: name for name, full_name in bound.items() if name not in stored}


def _above(draft: Draft, at: Statement) -> list[ast.stmt]:
    return [node for node in lookup.module_of(draft.program, at).body if end_of(node)[0] < at.line]


def _opening(draft: Draft, at: Statement) -> list[ast.stmt]:
    """Return the statements at the top of the file, before it defines or loops over anything."""
    ends = (*syntax.FUNCTIONS, *syntax.LOOPS, ast.ClassDef)
    return list(itertools.takewhile(lambda node: not isinstance(node, ends), _above(draft, at)))


def _module_name(node: ast.Import | ast.ImportFrom) -> str:
    return node.names[0].name if isinstance(node, ast.Import) else node.module or ""


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


def _add_import(draft: Draft, at: Statement, module: str, text: str) -> None:
    """Add an import in alphabetical order among its kind, as far as the file has any order."""
    existing = [
        node for node in _opening(draft, at) if isinstance(node, imports.IMPORTS) and _module_name(node) != "__future__"
    ]
    kin = [node for node in existing if _is_standard(_module_name(node)) == _is_standard(module)]
    key = (text.startswith("from"), module.lower())
    later = [node for node in kin if (isinstance(node, ast.ImportFrom), _module_name(node).lower()) > key]
    if later:
        draft.insert(at, later[0].lineno, [text], "", Order.IMPORT)
    elif kin:
        draft.insert(at, end_of(kin[-1])[0] + 1, [text], "", Order.IMPORT)
    elif existing and _is_standard(module):
        draft.insert(at, existing[0].lineno, [text, ""], "", Order.IMPORT)
    else:
        draft.insert(at, _after_imports(draft, at), [text], "", Order.IMPORT)


def _after_imports(draft: Draft, at: Statement) -> int:
    opening = _opening(draft, at)
    fixed = list(filter(syntax.is_bare_literal, opening[:1]))
    fixed += [node for node in opening if isinstance(node, imports.IMPORTS)]
    if fixed:
        return end_of(fixed[-1])[0] + 1
    return top_line_of(lookup.module_of(draft.program, at).body[0])


def add_setup(draft: Draft, at: Statement, *lines: str) -> None:
    """Add lines that run just after the imports."""
    draft.insert(at, _after_imports(draft, at), ["", *lines], "", Order.CONSTANT)


def setting(draft: Draft, at: Statement, name: str, value: object, comment: str) -> str:
    """Declare a setting among the file's own, unless it is there already. Returns its name."""
    if (at.file, name) in draft.added:
        return draft.added[at.file, name]
    opening = _opening(draft, at)
    if any(ast.unparse(node) == f"{name} = {value}" for node in opening):
        return name
    chosen = draft.added[at.file, name] = draft.fresh(at, name)
    line = f"{chosen} = {value}  # {comment}"
    settings = [
        node
        for node in opening
        if isinstance(node, ast.Assign)
        and ast.unparse(node.targets[0]).isupper()
        and isinstance(node.value, ast.Constant)
    ]
    if settings:
        draft.insert(at, end_of(settings[-1])[0] + 1, [line], "", Order.CONSTANT)
    else:
        add_setup(draft, at, line)
    return chosen


def watch_switch(draft: Draft, at: Statement) -> str:
    """Declare the `WATCH` setting, and return its name."""
    return setting(draft, at, "WATCH", False, "set to True to watch the training, which slows it down")


def define(draft: Draft, at: Statement, source: str) -> str:
    """Define a function or a class above the code that needs it, unless it is there already, and return its name.

    `source` may be indented as a whole. If the file uses the name for something else, the definition gets another.
    """
    lines = textwrap.dedent(source).strip("\n").split("\n")
    definition = ast.parse("\n".join(lines)).body[-1]
    assert isinstance(definition, ast.FunctionDef | ast.ClassDef)
    name = definition.name
    if (at.file, name) in draft.added:
        return draft.added[at.file, name]
    if ast.dump(definition) in map(ast.dump, _above(draft, at)):
        return name
    chosen = draft.added[at.file, name] = draft.fresh(at, name)
    keyword, _, rest = lines[definition.lineno - 1].partition(" ")
    lines[definition.lineno - 1] = f"{keyword} {chosen}{rest.removeprefix(name)}"
    add_above(draft, at, lines)
    return chosen


def add_above(draft: Draft, at: Statement, lines: Sequence[str]) -> None:
    """Put lines at the top level, above the function, class or loop that holds the statement."""
    top = next(node for node in lookup.module_of(draft.program, at).body if end_of(node)[0] >= at.line)
    line = draft.first_line(at, top)
    blank = [not draft.program.text(at.file, line - back).strip() for back in (1, 2)]
    gap = 2 - len(list(itertools.takewhile(bool, blank)))
    draft.insert(at, line, [*[""] * gap, *lines, "", ""], "", Order.DEFINITION)


def drop_imports(draft: Draft, at: Statement, gone: Sequence[ast.AST]) -> None:
    """Remove the `from` imports that only these nodes used."""
    module = lookup.module_of(draft.program, at)
    names = [node for node in ast.walk(module) if isinstance(node, ast.Name)]
    unused = {node.id for node in names if node in gone} - {node.id for node in names if node not in gone}
    for statement in draft.program.statements:
        node = statement.node
        if statement.file == at.file and isinstance(node, ast.ImportFrom):
            kept = [alias for alias in node.names if (alias.asname or alias.name) not in unused]
            if not kept:
                draft.remove(statement)
            elif kept != node.names:
                draft.replace(statement, node, ast.unparse(ast.ImportFrom(node.module, kept, node.level)))
