"""`hotloop explain`: print a rule's manual page."""

from typing import Annotated

import typer


def explain(
    rule: Annotated[str | None, typer.Argument(metavar="[RULE]", help="Default: list the rules.")] = None,
) -> None:
    """Explain a rule: what it finds, why that matters, and how to mend it."""
    from rich.markdown import Markdown
    from rich.table import Table
    from rich.text import Text

    from hotloop.report import manual
    from hotloop.report.layout import standard_output
    from hotloop.rules import all_rules, rule_named

    console = standard_output()
    if rule is not None:
        console.print(Markdown(manual.page(rule_named(rule)), code_theme="ansi_dark"))
        return
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    for kind, title in manual.SECTIONS.items():
        table.add_row(Text(title, "bold underline"))
        for found in all_rules().values():
            if found.kind == kind:
                table.add_row(Text(found.name, "cyan"), Text(found.summary))
    console.print(table)
