import re
import subprocess
import sys

import pytest

from hotloop import text
from running import QUICK_AGENT, ROOT, hotloop, profile, write

SAMPLE = ROOT / "tests" / "samples" / "recording-format-1.json.gz"


def test_the_users_text_stays_text(tmp_path):
    hostile = "[bold red]x[/] \x1b]0;title\x07 :smile:"
    body = QUICK_AGENT + f"        sum(range(9999))  # {hostile}\n"
    write(tmp_path, body, f"print({hostile!r})\ntrain(10**9)", name="[b]é train.py")
    run = profile(tmp_path, "[b]é train.py", environment={"COLUMNS": "120"})
    assert "[b]é train.py runs at" in run.stdout
    assert run.stdout.count(r"[bold red]x[/] \x1b") == 2, "once as output, and once as source"
    assert "\x1b" not in run.stdout + run.stderr


@pytest.mark.parametrize("columns", [40, 80, 120])
def test_the_report_fits_the_width(tmp_path, columns):
    lines = hotloop(tmp_path, "report", SAMPLE, environment={"COLUMNS": str(columns)}).stdout.splitlines()
    copyable = ("hotloop train", "Recorded in")
    assert max(len(line) for line in lines if not line.startswith(copyable)) <= columns
    assert len(lines) <= 50 or columns < 120


def test_an_ascii_terminal(tmp_path):
    done = hotloop(tmp_path, "report", SAMPLE, environment={"PYTHONIOENCODING": "ascii"})
    assert done.stdout.isascii()
    assert "####" in done.stdout
    assert "?" not in done.stdout


@pytest.mark.parametrize(("key", "column"), [("total", 0), ("per-call", 1), ("calls", 2)])
def test_operators_sort(tmp_path, key, column):
    output = hotloop(tmp_path, "report", "--sort", key, "--top", 12, SAMPLE).stdout
    rows = re.findall(r"^aten::\S+ +([\d.,]+ \S+) +([\d.,]+ \S+) +([\d,]+)", output, re.M)
    scale = {"s": 1, "ms": 1e-3, "µs": 1e-6, "": 1}
    cells = [row[column].replace(",", "").partition(" ") for row in rows]
    values = [float(number) * scale[unit] for number, _, unit in cells]
    assert len(values) == 12
    assert values == sorted(values, reverse=True)


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (text.figure(0.0421), "0.042"),
        (text.figure(9.84), "9.8"),
        (text.figure(3), "3"),
        (text.figure(12_345), "12,300"),
        (text.rough(2740), "2,700"),
        (text.duration(0.0009999), "1 ms"),
        (text.size(11.3e9), "11.3 GB"),
        (text.percent(0.001), "<1%"),
        (text.plural(2, "launch"), "2 launches"),
        (text.plural(1.0, "graph"), "1 graph"),
    ],
)
def test_figures(shown, expected):
    assert shown == expected


def test_the_command_line_loads_nothing_heavy():
    check = "import sys, hotloop.cli; print({'numpy', 'torch', 'numba', 'hotloop.rules'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "set()\n"
