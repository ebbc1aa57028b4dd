"""Give each temporary a name that says what it holds, and that nothing else in its scope has."""

import re
from collections.abc import Collection, Mapping

from hotloop.rewrites.tools.draft import unused_name
from hotloop.rewrites.vectoriser.ir import lines, trees
from hotloop.rewrites.vectoriser.ir.lines import Block
from hotloop.rewrites.vectoriser.ir.trees import Code

_SHORTEST_NOUN = 4  # letters; `s` and `obs` get no plural
_TAKES_NO_S = re.compile(r"(s|ed|x|y|h|ing|\d|ll|er|prime|next)$")


def plurals(name: str) -> list[str]:
    """Names for many of a thing, the best first: `states` for `state`, and `s_batch` for `s`."""
    fallbacks = [f"{name.rstrip('_')}_batch", f"all_{name}"]
    is_noun = len(name.rpartition("_")[2]) >= _SHORTEST_NOUN and not _TAKES_NO_S.search(name)
    return [f"{name}s", *fallbacks] if is_noun else fallbacks


def assign_names(
    root: Block,
    hints: Mapping[Code, list[str]],
    fixed: Mapping[Code, str],
    live_out: Collection[Code],
    taken: set[str],
    reusable: set[str],
) -> dict[Code, str]:
    """Choose a name for each temporary in the lines, much as a compiler allocates registers.

    A temporary gets its `fixed` name, or else the first of its `hints` that is free. The `reusable` names were the
    loop's own variables, and each of them may serve several temporaries whose lives do not overlap.
    """
    names_on = [line.names for line in lines.walk(root)]
    in_order = dict.fromkeys(trees.name(name) for names in names_on for name in names)
    chosen: dict[Code, str] = {}
    needed_until: dict[str, int] = {}
    for temporary in (code for code in in_order if code.is_temporary):
        first, *uses = [at for at, names in enumerate(names_on) if temporary.identifier in names]
        busy = {name for name, until in needed_until.items() if until > first or name not in reusable}
        busy |= {name for at in uses for name in names_on[at]}  # a comprehension's variable would hide it
        name = chosen[temporary] = fixed.get(temporary) or unused_name(hints[temporary], taken | busy)
        needed_until[name] = len(names_on) if temporary in live_out else max([first, *uses])
    return chosen
