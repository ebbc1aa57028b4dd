"""The rules' manual pages. `python -m hotloop.report.manual` prints docs/rules.md."""

from hotloop.rules import all_rules
from hotloop.rules.rule import Rule

SECTIONS = {"time": "Speed", "memory": "Memory", "fault": "Silent faults"}

_PREFACE = """\
# Rules

<!-- Made from the rules' own docstrings by `make docs`. -->

A speed rule fires on evidence from the run, and only when its cost matters. A silent fault is always reported.
`hotloop explain RULE` prints one page of this manual.

To silence a rule, put `# hotloop: ignore[RULE]` on a line of the finding, or pass `--ignore RULE`. A bare
`# hotloop: ignore` silences every rule on that line.
"""


def page(rule: Rule) -> str:
    return f"### {rule.name}\n\n{rule.manual}\n"


def manual() -> str:
    parts = [_PREFACE]
    for kind, title in SECTIONS.items():
        parts += [f"## {title}\n", *(page(rule) for rule in all_rules().values() if rule.kind == kind)]
    return "\n".join(parts)


if __name__ == "__main__":
    print(manual(), end="")
