"""The causes of slow or wrong training. Each file in `causes/` is one rule: its evidence and its words."""

import difflib
import functools
import importlib
import pkgutil

from hotloop.errors import UsageError
from hotloop.rules.rule import Rule


@functools.cache
def all_rules() -> dict[str, Rule]:
    package = importlib.import_module(f"{__name__}.causes")
    modules = (
        importlib.import_module(f"{package.__name__}.{file.name}") for file in pkgutil.iter_modules(package.__path__)
    )
    return {module.find.name: module.find for module in modules}


def rule_named(name: str) -> Rule:
    rules = all_rules()
    if name not in rules:
        close = difflib.get_close_matches(name, rules, n=1, cutoff=0.4)
        raise UsageError(
            f"There is no rule {name}. {f'Did you mean {close[0]}? ' if close else ''}`hotloop explain` lists them."
        )
    return rules[name]
