"""Run what the README and the guide show, in order, in a narrow terminal that has neither colour nor Unicode.

Each long command is shortened, and a small NumPy agent stands in for the slow example.
"""

import re
import shlex
import subprocess
import sys

import pytest

from doc_pages import GUIDE, README, blocks
from live.report.screens import ASCII_LOCALE, COLOUR, in_terminal
from recordings.samples import SLEEPY_AGENT
from running import HOTLOOP, ROOT, write

SHORTENED = {
    "profile": "--seconds 0.3",
    "fix": "--seconds 0.3 --unsafe",
    "compare": "--seconds 0.3 --rounds 1",
    "train": "--steps 1500 --set n_eval_episodes=1 --set final_eval_episodes=1",
    "eval": "--episodes 2",
    "play": "--episodes 1 --set env_kwargs={max_episode_steps=5}",
}


def shown():
    """Once each. `pip install` is in tests/installs."""
    commands = []
    for language, content in blocks(GUIDE) + blocks(README):
        if language == "python":
            commands.append((sys.executable, "-c", content))
        elif language == "sh":
            commands += [tuple(shlex.split(line, comments=True)) for line in content.splitlines()]
    return [words for words in dict.fromkeys(commands) if words[0] != "pip"]


def shortened(words):
    return [*HOTLOOP, words[1], *SHORTENED.get(words[1], "").split(), *words[2:]] if words[0] == "hotloop" else words


@pytest.mark.timeout(1200)  # a dozen commands, and perhaps the trainer's first compilation
def test_the_commands_run(tmp_path):
    write(tmp_path / "examples", SLEEPY_AGENT, "train(10**9)", name="lunar_dqn.py")
    for words in shown():
        status, output = in_terminal(tmp_path, shortened(words), 50, 30, NO_COLOR="1", **ASCII_LOCALE)
        assert status == 0, output
        assert output.isascii() and not COLOUR.search(output), output
        assert not re.search(r"(?<![a-z\[])\?|\\u[0-9a-f]{4}|Traceback", output), output
    assert (tmp_path / "fast.py").read_text() != (tmp_path / "train.py").read_text()
    assert all((tmp_path / name).stat().st_size for name in ("report.html", "lander.mp4"))


def test_the_version_is_the_changelogs_newest():
    newest = re.search(r"^## (.+)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"), re.M)[1]
    assert subprocess.check_output([*HOTLOOP, "--version"], text=True) == f"hotloop {newest}\n"


def test_the_targets_and_the_example_exist():
    text = "".join((ROOT / page).read_text(encoding="utf-8") for page in (README, GUIDE, "docs/contributing.md"))
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    assert set(re.findall(r"`make ([\w-]+)", text)) == set(targets)
    assert all((ROOT / example).exists() for example in re.findall(r"examples/\w+\.py", text))
