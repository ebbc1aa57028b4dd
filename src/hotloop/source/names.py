"""Find the mentions that mean the same variable, or may mean the same attribute, across all of the user's files."""

import ast

from hotloop.source import flow, imports, syntax
from hotloop.source.program import Place, Program, Scope, Statement


def is_read(place: Place) -> bool:
    """Return whether a mention reads the name. The target of `total += 1` is both read and written."""
    statement, node = place
    is_updated = isinstance(statement.node, ast.AugAssign) and statement.node.target is node
    return is_updated or isinstance(getattr(node, "ctx", None), ast.Load)


def is_written(place: Place) -> bool:
    """Return whether a mention gives the name a value."""
    return isinstance(getattr(place.node, "ctx", None), ast.Store)


def is_changed_in_place(place: Place) -> bool:
    """Return whether a mention changes the object that it names, as `scores.append(1)` and `table[0] = 1` do."""
    parent = place.statement.parent_of(place.node)
    if isinstance(parent, ast.Subscript) and parent.value is place.node:
        return not isinstance(parent.ctx, ast.Load) or is_changed_in_place(Place(place.statement, parent))
    is_module = bool(place.statement.imported_name(place.node)) and isinstance(place.node, ast.Name)
    return isinstance(parent, ast.Attribute) and syntax.changes_in_place(parent.attr) and not is_module


def same_variable(program: Program, place: Place) -> list[Place]:
    """Return every mention that may mean the same variable or attribute as this one, which is among them."""
    statement, node = place
    if isinstance(node, ast.Name) and (binder := statement.binder_of(node)):
        names = [part for part in statement.parts if isinstance(part, ast.Name) and part.id == node.id]
        return [Place(statement, name) for name in names if statement.binder_of(name) is binder]
    if file_and_name := _global_behind(program, place):
        return _mentions_of_global(program, *file_and_name)
    if isinstance(node, ast.Name) and not statement.is_in_class:
        return mentions_of_local(program, statement.scope.home_of(node.id), node.id)
    name = node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")
    owner = _class_behind(place)
    return [
        other
        for other in program.mentions(name)
        if isinstance(other.node, ast.Attribute) or other.statement.is_in_class
        if not other.statement.imported_name(other.node)
        if not (owner and (other_owner := _class_behind(other)) and not are_related(program, owner, other_owner))
    ]


def mentions_of_local(program: Program, scope: Scope, name: str) -> list[Place]:
    """Return every mention of one of a function's own names, in it and in the functions that it defines."""
    return [
        Place(statement, node)
        for statement, node in program.mentions(name)
        if isinstance(node, ast.Name) and statement.scope.home_of(name) is scope and not statement.binder_of(node)
    ]


def can_reach(write: Place, read: Place) -> bool:
    """Return False where a later assignment in the same scope always replaces the value before it is read."""
    if not (isinstance(write.node, ast.Name) and isinstance(read.node, ast.Name)):
        return True
    name, scope = write.node.id, write.statement.scope
    is_plain = read.statement.scope is scope and scope.home_of(name) is scope and not write.statement.is_in_class
    is_deferred = any(isinstance(outer, ast.Lambda) for outer in read.statement.parents_of(read.node))
    is_walrus = isinstance(write.statement.parent_of(write.node), ast.NamedExpr)
    if not is_plain or is_deferred or is_walrus or read.statement.binder_of(read.node):
        return True
    return write.statement in flow.definitions(read.statement, name)


def reads_of(program: Program, write: Place) -> list[Place]:
    """Return the mentions that may read the value which this one leaves in a variable or an attribute."""
    return [read for read in same_variable(program, write) if is_read(read) and can_reach(write, read)]


def lineage(program: Program, name: str) -> list[str]:
    """Return one of the user's classes and all that it inherits from, nearest first. A library's class ends a line."""
    found = [name]
    for current in found:
        statement = program.classes.get(current)
        bases = statement.node.bases if statement and isinstance(statement.node, ast.ClassDef) else []
        names = [syntax.last_name(ast.unparse(base)) for base in bases]
        found += [base for base in names if base not in found and base != "object"]
    return found


def are_related(program: Program, first: str, second: str) -> bool:
    """Return whether one object can be an instance of both classes."""
    return any({first, second} <= set(lineage(program, name)) for name in program.classes)


def _class_behind(place: Place) -> str | None:
    """Return the class whose attribute this is, where the mention itself says so."""
    statement, node = place
    if isinstance(node, ast.Attribute):
        return statement.scope.home_of("self").owner if syntax.path_of(node.value) == "self" else None
    return getattr(statement.parent.node, "name", None) if statement.parent else None


def _global_behind(program: Program, place: Place) -> tuple[str, str] | None:
    """Return the file and the name of the global that a mention means, as `RATE` and `config.RATE` may."""
    statement, node = place
    module, _, name = statement.imported_name(node).rpartition(".")
    if file := program.file_of(module):
        return file, name
    if not isinstance(node, ast.Name) or statement.scope.home_of(node.id).parent or statement.binder_of(node):
        return None
    if statement.is_in_class and is_written(place):
        return None
    starred = imports.starred_modules(other.node for other in program.top_of(statement.file).statements)
    files = [statement.file, *filter(None, map(program.file_of, starred))]
    return next((file for file in files if _assigns_global(program, file, node.id)), statement.file), node.id


def _assigns_global(program: Program, file: str, name: str) -> bool:
    return any(name in statement.assigns for statement in program.top_of(file).statements)


def _mentions_of_global(program: Program, file: str, name: str) -> list[Place]:
    tops: list[Statement] = [scope.statements[0] for scope in program.scopes if not scope.parent and scope.statements]
    aliases = {alias for top in tops for alias, full_name in top.imports.items() if full_name.endswith(f".{name}")}
    places = [place for spelling in sorted({name, *aliases}) for place in program.mentions(spelling)]
    return [place for place in places if _global_behind(program, place) == (file, name)]
