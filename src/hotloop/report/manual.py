"""The rules' manual pages. `python -m hotloop.report.manual` prints docs/rules.md."""

from rich.console import Console
from rich.padding import Padding

from hotloop.report import layout
from hotloop.rewrites import registry
from hotloop.rules import all_rules
from hotloop.rules.rule import Rule

SECTIONS = {"time": "Speed", "memory": "Memory", "fault": "Silent faults"}
_NARROWEST_TABLE = 70  # for a summary beside its name

_PREFACE = """\
# Rules

<!-- Made from the rules' own docstrings by `make docs`. -->

A speed rule fires on evidence from the run, and only when its cost matters. A silent fault is always reported.
`hotloop explain RULE` prints one page of this manual. A rule with no "Fix" section gives advice only.

To silence a rule, put `# hotloop: ignore[RULE]` on a line of the finding, or pass `--ignore RULE`. A bare
`# hotloop: ignore` silences every rule on that line.
"""


def page(rule: Rule) -> str:
    """Return the rule's manual page, with what `hotloop fix` does about it and when that is safe."""
    parts = [f"### {rule.name}", rule.manual]
    if fix := registry.manual_for(rule):
        parts += ["#### Fix", fix.action, "#### Fix safety", fix.safety]
    return "\n\n".join(parts) + "\n"


def print_index(console: Console) -> None:
    table = layout.table("", "", header=False)
    for kind, title in SECTIONS.items():
        rows = [(layout.plain(title, "bold underline"), "")]
        rows += [(layout.plain(rule.name, "cyan"), rule.summary) for rule in all_rules().values() if rule.kind == kind]
        for name, summary in rows:
            if console.width >= _NARROWEST_TABLE:
                table.add_row(name, layout.plain(summary))
            else:
                console.print(name)
                layout.show(console, Padding(layout.plain(summary), (0, 0, 0, 2)), console.width)
    if table.rows:
        layout.show(console, table, console.width)


def manual() -> str:
    parts = [_PREFACE]
    for kind, title in SECTIONS.items():
        parts += [f"## {title}\n", *(page(rule) for rule in all_rules().values() if rule.kind == kind)]
    return "\n".join(parts)


if __name__ == "__main__":
    print(manual(), end="")
