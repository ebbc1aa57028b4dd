"""Profile the slowdowns that were rebuilt from public reports, and count those that are named at a marked line.

Usage: python benchmarks/profile_reported.py [--seconds N] [NAME ...]

`dispatch-overhead` does not count, since it would be said of the mended script too.
"""

import argparse
import sys

from profiling import CASES, marked_lines, recorded, scratch_folder

SCRIPTS = {path.stem: path for path in sorted((CASES / "reported").glob("*.py"))}
LEAST_SHARE = 0.8


def is_named(name: str, seconds: float) -> bool:
    with scratch_folder():
        findings = recorded(SCRIPTS[name], seconds=seconds).findings.major
    causes = marked_lines(SCRIPTS[name])
    found = [each for each in findings if causes & {*range(each.line, each.end_line + 1)}]
    rules = [each.rule.name for each in found if each.rule.name != "dispatch-overhead"]
    others = [f"{each.rule.name}:{each.line}" for each in findings if each not in found]
    print(f"| `{name}` | {', '.join(rules) or 'MISSED'} | {', '.join(others)} |", flush=True)
    return bool(rules)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("names", nargs="*", default=list(SCRIPTS), metavar="NAME")
    options = parser.parse_args()
    print("| Script | Named by | Other findings |\n|---|---|---|")
    named = sum(is_named(name, options.seconds) for name in options.names)
    print(f"{named} of {len(options.names)} are named.")
    sys.exit(named < LEAST_SHARE * len(options.names))
