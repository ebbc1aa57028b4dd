"""Find secrets in Python source: strings that are given a telling name, and what strings and comments hold."""

import ast
import re
from collections.abc import Iterator

from hotloop.masking.in_text import Secret, secrets_in_text
from hotloop.masking.names import is_secret
from hotloop.source.parsing import tree_of

_QUOTED = re.compile(r"""(\"\"\"|'''|"|')((?:\\.|[^\\])*?)\1""", re.DOTALL)
_COMMENT = re.compile(r"#.*")
_SIGNS_IN = re.compile(r"login|authenticate|auth$|credentials$", re.IGNORECASE)


def secrets_in_source(source: str) -> Iterator[Secret]:
    """Yield the secrets as the source spells them. Text that does not parse is searched as plain text."""
    tree = tree_of(source)
    if tree is None:
        yield from secrets_in_text(source)
        return

    nodes = list(ast.walk(tree))
    identifiers = {getattr(node, field, None) for node in nodes for field in ("id", "attr", "arg", "name")}
    found = [secret for comment in _COMMENT.findall(source) for secret in secrets_in_text(comment)]
    for node in nodes:
        found += secrets_in_text(_text_of(node))
        if isinstance(node, (ast.List, ast.Tuple)):  # a command, such as ["wandb", "login", "VALUE"]
            words = [_text_of(item) for item in node.elts]
            values = {secret.value for secret in secrets_in_text(" ".join(words))}
            found += [secret for item in node.elts if _text_of(item) in values for secret in _spelling(source, item)]
        for name, value in _named_values(node):
            literals = [literal for literal in _literals(value) if is_secret(name, _text_of(literal))]
            found += [secret for literal in literals for secret in _spelling(source, literal)]
    yield from (secret._replace(is_also_code=secret.value in identifiers) for secret in found)


def _named_values(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Yield each expression to which this node gives a name, with that name."""
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            yield from zip(map(_name_of, targets), values, strict=False)
        case ast.Assign(targets=targets, value=value):
            yield from ((_name_of(target), value) for target in targets)
        case ast.AnnAssign(target=target, value=ast.expr() as value) | ast.Compare(left=target, comparators=[value]):
            yield _name_of(target), value
        case ast.Dict(keys=keys, values=values):
            yield from ((_name_of(key), value) for key, value in zip(keys, values, strict=True) if key)
        case ast.arguments():
            positional = reversed([*node.posonlyargs, *node.args])
            defaults = [*zip(positional, reversed(node.defaults), strict=False)]
            keyword_only = zip(node.kwonlyargs, node.kw_defaults, strict=True)
            yield from ((parameter.arg, value) for parameter, value in (*defaults, *keyword_only) if value)
        case ast.Call():
            yield from _named_arguments(node)


def _named_arguments(call: ast.Call) -> Iterator[tuple[str, ast.expr]]:
    signs_in = _SIGNS_IN.search(_name_of(call.func))
    texts = [_text_of(argument) for argument in call.args]
    for keyword in call.keywords:
        if keyword.arg == "default":  # add_argument("--api-key", default=VALUE)
            yield from ((text, keyword.value) for text in texts)
        elif keyword.arg:
            yield f"login_{keyword.arg}" if signs_in else keyword.arg, keyword.value
    if signs_in and call.args:  # login(VALUE), or login(user, VALUE)
        yield "password", call.args[-1]
    elif len(texts) > 1 and re.fullmatch(r"[\w.-]+", texts[0]):  # os.getenv("API_KEY", VALUE)
        yield texts[0], call.args[1]


def _name_of(node: ast.expr) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript(slice=index):
            return _text_of(index)
    return _text_of(node)


def _literals(node: ast.expr) -> Iterator[ast.expr]:
    """Yield the strings that the expression's value is made of. What is only looked up, as a file is, is no secret."""
    match node:
        case ast.Constant():
            yield node
        case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.BoolOp(values=parts):
            for part in parts:
                yield from _literals(part)
        case ast.BinOp(left=first, right=second, op=ast.Add()) | ast.IfExp(body=first, orelse=second):
            yield from (*_literals(first), *_literals(second))
        case ast.Call(func=ast.Attribute(value=ast.Constant() as text)):  # "VALUE".strip()
            yield text
        case ast.Call(args=arguments, keywords=keywords):
            defaults = [keyword.value for keyword in keywords if keyword.arg == "default"]
            is_lookup = _name_of(node.func) in ("get", "getenv")
            for default in (*defaults, *(arguments[1:] if is_lookup else ())):
                yield from _literals(default)


def _text_of(node: ast.AST) -> str:
    if isinstance(node, ast.Constant) and isinstance(node.value, bytes):
        return node.value.decode(errors="replace")
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _spelling(source: str, literal: ast.expr) -> Iterator[Secret]:
    """Yield a literal's value, and its pieces as they are written, which escapes and line breaks may make different."""
    written = _QUOTED.findall(ast.get_source_segment(source, literal) or "")
    for quote, body in (*written, ('"', _text_of(literal))):
        yield from (Secret(quote, line.strip(), quote) for line in body.splitlines() if line.strip())
