"""Prints and plots become rare. The last figure is still drawn, and nothing that goes to a file is dropped."""

from unittest import mock

import matplotlib.figure
import matplotlib.pyplot as plt
import pytest

from unit.rewrites.harness import Script

ENV = """
    class Env:
        def step(self):
            return 1
    env, scores = Env(), []
"""
PYPLOT = "import sys\nimport matplotlib.pyplot as plt\n"


@pytest.fixture
def saved(monkeypatch):
    """For each figure that is saved, the points on it. Encoding a picture would take most of these tests' time."""
    figures = []

    def note(figure, _name):
        figures.append({float(y) for axes in figure.axes for line in axes.lines for y in line.get_ydata()})

    monkeypatch.setattr(matplotlib.figure.Figure, "savefig", note)
    yield figures
    plt.close("all")


def test_a_print_follows_the_loops_counter():
    body = """
        steps = 0
        while steps < 250:
            steps += 1
            env.step()
            print(steps)  # here
            print('''a
        b''')
    """
    script = Script("output-in-hot-loop", ENV, body)
    fixed = script.fixed()
    assert fixed.safety == "safe" and fixed.run(at_terminal=True).printed == "100\na\nb\n200\na\nb\n"
    assert fixed.run().printed == script.before.printed
    assert fixed.run("PRINT_EVERY = 100", "PRINT_EVERY = 1", at_terminal=True).printed == script.before.printed


@pytest.mark.parametrize(
    "body",
    [
        "for time in [7, 8, 9]:\n    env.step()\n    print(time)  # here\n",
        "def act(number):\n    print(number)  # here\nfor n in range(3):\n    act(env.step())\n",
    ],
)
def test_a_print_with_no_counter_follows_the_clock(body):
    script = Script("output-in-hot-loop", ENV, body)
    fixed = script.fixed()
    assert fixed.run("PRINT_SECONDS = 1", "PRINT_SECONDS = 1e9", at_terminal=True).printed.count("\n") <= 1
    assert fixed.run("PRINT_SECONDS = 1", "PRINT_SECONDS = 1e9").printed == script.before.printed
    assert fixed.run("PRINT_SECONDS = 1", "PRINT_SECONDS = 0", at_terminal=True).printed == script.before.printed
    assert "already" in Script("output-in-hot-loop", fixed.text).refusal()


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("print(env.step())", "more than report"),
        ("print(scores.append(1))", "more than report"),
        ("print(n, file=log)", "would be lost"),
        ("log.write('row')", "would be lost"),
        ("pickle.dump(scores, io.BytesIO())", "would be lost"),
    ],
)
def test_output_that_matters_is_declined(line, reason):
    body = f"import io, pickle\nlog = io.StringIO()\nfor n in range(3):\n    env.step()\n    {line}  # here\n"
    assert reason in Script("output-in-hot-loop", ENV, body).refusal()


@pytest.mark.parametrize("lines", ["print(n, flush=True)  # here", "print(n)  # here\n    sys.stdout.flush()"])
@pytest.mark.parametrize(("choice", "safety", "flushes"), [(0, "safe", 3), (1, "unsafe", 0)])
def test_a_pipe_gets_every_line_and_a_safe_fix_keeps_its_flushes(lines, choice, safety, flushes):
    body = f"import sys\nfor n in range(3):\n    env.step()\n    {lines}\n"
    fixed = Script("output-in-hot-loop", ENV, body).fixed(choice)
    with mock.patch("sys.stdout") as pipe:
        pipe.isatty.return_value = False
        exec(fixed.text, {})
    assert fixed.safety == safety and pipe.flush.call_count == flushes
    assert "".join(call.args[0] for call in pipe.write.call_args_list) == "0\n1\n2\n"


@pytest.mark.parametrize(
    ("options", "lines"),
    [
        ("", "log.write(f'{n}\\n')  # here\n    log.flush()"),
        ("", "print(n, file=log, flush=True)  # here"),
        (", buffering=1", "print(n, file=log)  # here"),
        (", 1", "log.write(f'{n}\\n')  # here"),
    ],
)
def test_a_log_waits_in_its_buffer_and_is_whole_at_exit(options, lines, tmp_path):
    body = f"log = open('log.csv', 'w'{options})\nfor n in range(3):\n    env.step()\n    {lines}\n"
    script = Script("output-in-hot-loop", ENV, body)
    script.before["log"].close()
    fixed = script.fixed()
    with mock.patch("atexit.register") as register:
        fixed.run()
    assert fixed.safety == "unsafe" and (tmp_path / "log.csv").read_text() == ""
    register.call_args.args[0]()
    assert (tmp_path / "log.csv").read_text() == "0\n1\n2\n"


def test_dropping_lines_from_a_pipe_is_unsafe():
    fixed = Script("output-in-hot-loop", ENV, "for n in range(3):\n    env.step()\n    print(n)  # here\n").fixed(1)
    assert fixed.safety == "unsafe" and fixed.run().printed == "0\n"


def test_thinning_out_metrics_is_unsafe():
    body = "import logging\nfor n in range(3):\n    env.step()\n    logging.debug(n)  # here\n"
    assert Script("output-in-hot-loop", ENV, body).fixed().safety == "unsafe"


def test_a_progress_bar_stops_redrawing():
    body = "from tqdm import trange\nfor n in (bar := trange(3)):\n    bar.set_description(f'{n}')  # here\n"
    assert "set_description(f'{n}', refresh=False)" in Script("output-in-hot-loop", body, runs=False).fixed().text


PLOTS = {
    "in the loop": """
        for n in range(4):
            scores.append(n + env.step())
            # the learning curve
            figure, axes = plt.subplots()
            doubled = [2 * score for score in scores]
            axes.plot(doubled)
            figure.savefig("curve.png")  # here
            plt.close(figure)
    """,
    "in a function": """
        def draw(values):
            plt.clf()
            plt.plot(values)
            plt.savefig("curve.png")  # here
        def main():
            for n in range(4):
                scores.append(n + env.step())
                draw(scores)
        main()
    """,
    "left by exit": """
        def main():
            while True:
                scores.append(len(scores) + env.step())
                plt.plot(scores)
                plt.savefig("curve.png")  # here
                if len(scores) == 4: sys.exit()
        main()
    """,
    "a point at a time": """
        for n in range(4):
            plt.plot(n, n + env.step(), "o")
            plt.savefig("curve.png")  # here
    """,
}


@pytest.mark.parametrize("body", PLOTS.values(), ids=PLOTS)
def test_the_last_figure_is_the_same(body, saved):
    script = Script("output-in-hot-loop", PYPLOT, ENV, body)
    fixed, originals = script.fixed(), list(saved)
    saved.clear()
    plt.close("all")
    fixed.run("PLOT_SECONDS = ", "PLOT_SECONDS = 1e9 * ")
    assert fixed.safety == "safe" and len(originals) == 4 and saved == originals[-1:]
    saved.clear()
    plt.close("all")
    fixed.run("PLOT_SECONDS = ", "PLOT_SECONDS = 0 * ")
    assert saved[:4] == originals
    assert [line for line in script.text.splitlines() if "#" in line and line.strip() not in fixed.text] == []


@pytest.mark.usefixtures("saved")
@pytest.mark.parametrize(
    ("name", "line", "reason"),
    [("f'{number}.png'", "plt.clf()", "file of its own"), ("'a.png'", "scores.append(0)", "more than draw")],
)
def test_plots_that_do_more_are_declined(name, line, reason):
    body = f"""
        def draw(number):
            {line}
            plt.savefig({name})  # here
        for n in range(2):
            draw(env.step() + n)
    """
    assert reason in Script("output-in-hot-loop", PYPLOT, ENV, body).refusal()


@pytest.mark.usefixtures("saved")
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg")
def test_a_plots_pause_goes_with_its_plot():
    body = "for n in range(2):\n    env.step()\n    plt.clf()\n    plt.pause(0.002)  # here\n"
    script = Script("sleep-in-training", PYPLOT, ENV, body, node="plt.pause(0.002)")
    assert ">= PLOT_SECONDS" in script.fixed().text and "plt.pause(0.001)" in script.fixed(1).text


@pytest.mark.parametrize(
    ("before", "after"),
    [("if n == 2: break", ""), ("if n % 2: continue", ""), ("", "scores.append(9 + n)")],
    ids=["left before the plot", "plotted every other pass", "data added after the plot"],
)
def test_a_last_figure_that_would_differ_is_unsafe(before, after, saved):
    body = f"""
        for n in range(4):
            scores.append(n + env.step())
            {before}
            plt.clf()
            plt.plot(scores)
            plt.savefig("curve.png")  # here
            {after}
    """
    fixed = Script("output-in-hot-loop", PYPLOT, ENV, body).fixed()
    last = saved[-1]
    fixed.run()
    assert fixed.safety == "unsafe" and saved[-1] != last
