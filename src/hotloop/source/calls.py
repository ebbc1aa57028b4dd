"""Find the user's functions that a call may mean, by names alone. `origins.callees` also looks at the receiver."""

import ast
from collections.abc import Callable, Iterable

from hotloop.source import names, syntax
from hotloop.source.program import Place, Program, Scope, Statement


def callees(program: Program, statement: Statement, call: ast.Call) -> list[Scope]:
    """Return the user's functions that a call may mean. `plt.plot` is not the user's `plot`."""
    if isinstance(call.func, ast.Name):
        name = syntax.last_name(statement.imported_name(call.func) or call.func.id)
        return [scope for scope in program.scopes if scope.name == name and not scope.owner]
    scopes = program.callees(call)
    module = statement.imported_name(call.func).rpartition(".")[0]
    if module and syntax.last_name(module) not in program.classes:
        file = program.file_of(module)
        is_users_object = program.file_of(module.rpartition(".")[0]) is not None
        return [scope for scope in scopes if (is_users_object if scope.owner else scope.file == file)]
    return [scope for scope in scopes if scope.owner and not _lacks_arguments(call, scope)]


def _lacks_arguments(call: ast.Call, scope: Scope) -> bool:
    """`space.sample()` cannot mean a method `sample(self, batch_size)`, unless a decorator supplies the rest."""
    if scope.decorators:
        return False
    needed = [name for name in positional_parameters(scope, call) if default_of(scope, name) is None]
    return any(argument_for(scope, call, name) is None for name in needed)


def class_called(program: Program, statement: Statement, call: ast.Call) -> str | None:
    """Return the user's class that a call makes an instance of."""
    module, _, name = (statement.imported_name(call.func) or syntax.called_name(call)).rpartition(".")
    is_library = bool(module) and program.file_of(module) is None and name not in statement.imports
    return name if name in program.classes and not is_library else None


def methods(program: Program, class_name: str, *method_names: str) -> list[Scope]:
    """Return the methods with these names that one of the user's classes has or inherits from another of them."""
    classes = names.lineage(program, class_name)
    return [scope for scope in program.scopes if scope.owner in classes and scope.name in method_names]


def callers(program: Program, scope: Scope) -> list[tuple[Statement, ast.Call]]:
    """Return the calls that may mean this function. For a constructor, those are the calls of its classes."""
    if scope.name == "__init__" and scope.owner:
        heirs = [name for name in program.classes if methods(program, name, "__init__") == [scope]]
        found = program.calls_named(*{scope.owner, *heirs})
        return found + [
            (statement, call)
            for statement, call in program.calls_named("__init__")
            if scope.owner in names.lineage(program, statement.scope.owner or "")[1:]
        ]
    return [found for found in program.calls_named(scope.name) if scope in callees(program, *found)]


def references(program: Program, scope: Scope) -> list[Place]:
    """Return the places that name a function without calling it, as when it is handed to a thread or to `map`."""
    return [
        place
        for place in program.mentions(scope.name)
        if names.is_read(place) and getattr(place.statement.parent_of(place.node), "func", None) is not place.node
        if (isinstance(place.node, ast.Attribute) if scope.owner else _is_function_name(place, scope))
    ]


def _is_function_name(place: Place, scope: Scope) -> bool:
    statement, node = place
    if isinstance(node, ast.Name):
        return scope.name not in statement.scope.home_of(scope.name).locals and not statement.binder_of(node)
    return bool(statement.imported_name(node))


def reached_from(
    program: Program,
    statements: Iterable[Statement],
    callees_of: Callable[[Program, Statement, ast.Call], Iterable[Scope]] = callees,
) -> list[Statement]:
    """Return these statements, and those of the user's functions that they call, however deep."""
    found = list(dict.fromkeys(statements))
    seen = set(found)
    for statement in found:
        scopes = {scope: None for call in statement.calls for scope in callees_of(program, statement, call)}
        new = [inner for scope in scopes for inner in scope.statements if inner not in seen]
        seen.update(new)
        found += new
    return found


def argument_for(scope: Scope, call: ast.Call, parameter: str) -> ast.expr | None:
    """Return what a call passes for a parameter, or the `*args` or `**kwargs` that may hide it."""
    if given := syntax.keyword(call, parameter):
        return given.value
    positional = positional_parameters(scope, call)
    for name, node in zip(positional, call.args, strict=False):
        if name == parameter or (isinstance(node, ast.Starred) and parameter in positional):
            return node
    options = syntax.keyword(call, None)
    return options.value if options else None


def positional_parameters(scope: Scope, call: ast.Call) -> list[str]:
    """Return the parameters that a call's positional arguments go to, in order."""
    assert isinstance(scope.node, syntax.FUNCTIONS)
    parameters = [given.arg for given in (*scope.node.args.posonlyargs, *scope.node.args.args)]
    passes_self = bool(call.args) and syntax.path_of(call.args[0]) == "self" and syntax.is_call(call, "__init__")
    is_bound = scope.owner is not None and "staticmethod" not in scope.decorators and not passes_self
    return parameters[1:] if is_bound else parameters


def default_of(scope: Scope, parameter: str) -> ast.expr | None:
    """Return the default value of one of a function's parameters."""
    assert isinstance(scope.node, syntax.FUNCTIONS)
    arguments = scope.node.args
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = [
        *zip(reversed(positional), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return next((default for given, default in pairs if given.arg == parameter), None)


def may_run_again(program: Program, statement: Statement, seen: frozenset[Scope] = frozenset()) -> bool:
    """Return whether a statement can run more than once: it is in a loop, or its function is called more than once."""
    scope = statement.scope
    if statement.loops or scope in seen:
        return True
    if scope.parent is None:
        return False
    sites = callers(program, scope)
    if len(sites) > 1 or references(program, scope):
        return True
    return any(
        any(isinstance(outer, (*syntax.COMPREHENSIONS, ast.Lambda)) for outer in caller.parents_of(call))
        or may_run_again(program, caller, seen | {scope})
        for caller, call in sites
    )
