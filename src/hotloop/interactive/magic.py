"""`%%hotloop`, after `%load_ext hotloop`."""

import argparse
import ast
import linecache
import shlex
import sys
from typing import Any, NoReturn

from hotloop.errors import UsageError
from hotloop.interactive import kernel
from hotloop.interactive.block import Run
from hotloop.source import cells, magics


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"%%hotloop: {message}. It takes --step NAME, --ignore RULE and --name VARIABLE.")


def load_ipython_extension(shell: Any) -> None:
    shell.register_magic_function(hotloop, "cell")


def hotloop(line: str, cell: str) -> Any:
    """Run the cell, and report where its training spends its time. Interrupt the kernel to stop early.

    --step NAME      The environment's step, as CLASS.METHOD or FUNCTION.
    --ignore RULE    Silence a rule. Can be repeated.
    --name VARIABLE  Keep the run in this variable.
    """
    shell, parser = kernel.shell(), _Parser(add_help=False)
    parser.add_argument("--step")
    parser.add_argument("--ignore", action="append", default=[])
    parser.add_argument("--name")
    try:
        options = parser.parse_args(shlex.split(line, comments=True))
        run = Run(options.step, options.ignore, show=True)
    except (UsageError, ValueError) as error:  # IPython shows its own kind with no traceback
        raise sys.modules["IPython.core.error"].UsageError(str(error)) from None
    if options.name:
        shell.user_ns[options.name] = run

    file = f"<ipython-input-{kernel.current_cell()}-hotloop>"
    lines = [f"{text}\n" for text in ("# %%hotloop", *magics.to_python(cells.lines_of(cell)))]
    linecache.cache[file] = (len(cell), None, lines, file)
    module = ast.parse("".join(lines), file)
    value: ast.expr = ast.Constant(None, lineno=1, col_offset=0)  # what the cell shows
    if module.body and isinstance(last := module.body[-1], ast.Expr) and not cell.rstrip().endswith(";"):
        module.body, value = module.body[:-1], last.value
    statements, result = compile(module, file, "exec"), compile(ast.Expression(value), file, "eval")
    with run:
        exec(statements, shell.user_global_ns, shell.user_ns)
        return eval(result, shell.user_global_ns, shell.user_ns)
