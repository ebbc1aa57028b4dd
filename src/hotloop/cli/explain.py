"""`hotloop explain`: print a rule's manual page."""

from typing import Annotated

import typer


def explain(
    rule: Annotated[str | None, typer.Argument(metavar="[RULE]", help="Default: list the rules.")] = None,
) -> None:
    """Explain a rule: what it finds, why that matters, and how to mend it."""
    from rich.markdown import Markdown

    from hotloop.report import manual
    from hotloop.report.layout import standard_output
    from hotloop.rules import rule_named

    console = standard_output()
    if rule is None:
        manual.print_index(console)
    else:
        console.print(Markdown(manual.page(rule_named(rule)), code_theme="ansi_dark"))
