"""Verdicts on agents with no framework, whose runs start in a fraction of a second."""

import pytest

from live.verify.editing import subject

UPDATE = "table[state, action] += 0.1 * (goal - table[state, action])"
SAME_UPDATE = (UPDATE, "table[state, action] = 0.9 * table[state, action] + 0.1 * goal")
CLOSING = 'np.save("table.npy", table)'


def tabular(name, folder, *pairs):
    return subject(name, folder, *pairs, has_optimizer=False, cycles=6)


@pytest.fixture(scope="module")
def corridor(tmp_path_factory):
    with tabular("corridor.py", tmp_path_factory.mktemp("corridor")) as found:
        yield found


@pytest.fixture(scope="module")
def diary(tmp_path_factory):
    with tabular("diary.py", tmp_path_factory.mktemp("diary")) as found:
        yield found


def test_an_unseeded_table_is_compared(corridor):
    check = corridor.check(SAME_UPDATE)
    assert check.verdict == "same", check.reason
    assert {"arrays", "actions"} <= set(check.evidence.compared)
    assert check.evidence.forced_endings > 10


@pytest.mark.parametrize(("moved", "verdict"), [("table *= 0.5", "same"), ("table *= 0.4", "unknown")])
def test_a_rewrite_may_move_a_branch_that_never_runs_only_word_for_word(tmp_path, moved, verdict):
    with tabular("corridor.py", tmp_path, ("episode == 9_999_999", "table is None")) as script:
        helper = ("env = Corridor()", f"def shrink(table):\n    if table is None:\n        {moved}\nenv = Corridor()")
        call = ("    if table is None:\n        table *= 0.5", "    shrink(table)")
        assert script.check(call, helper, is_argued=True).verdict == verdict


def test_a_rewrite_may_pass_a_condition_that_is_always_true_as_a_flag(tmp_path):
    with tabular("corridor.py", tmp_path, ("episode == 9_999_999", "table is not None")) as script:
        helper = ("env = Corridor()", "def shrink(table, due):\n    if due:\n        table *= 0.5\nenv = Corridor()")
        call = ("    if table is not None:\n        table *= 0.5", "    shrink(table, due=table is not None)")
        assert script.check(call, helper, is_argued=True).verdict == "same"


def test_a_rewrite_may_guard_a_result_that_its_helper_always_gives(corridor):
    helper = ("env = Corridor()", "def arrive(after):\n    return after\nenv = Corridor()")
    call = (
        "state = after",
        "new_state = arrive(after)\n        if new_state is not None:\n            state = new_state",
    )
    assert corridor.check(call, helper, is_argued=True).verdict == "same"
    assert corridor.check(call, helper).verdict == "unknown"


def test_a_whole_life_is_compared_though_the_script_prints_its_speed(diary):
    check = diary.check(("table *= 0.99", "table = table * 0.99"), (CLOSING, 'np.save("table.npy", table.copy())'))
    assert check.verdict == "same", check.reason
    assert check.evidence.files == ("memory.pkl", "steps.csv", "table.npy")
    assert {"steps >= WARM_UP", "episode % 5000 == 0"} <= set(check.evidence.opened)
    assert not check.notes


@pytest.mark.parametrize(
    ("edit", "quantity"),
    [
        pytest.param(("table *= 0.99", "table *= 0.9"), "arrays", id="in a late branch"),
        pytest.param(("[0.0] * 39 + [self.cell]", "[0.0] * 38 + [1.0, self.cell]"), "observation", id="item 38"),
        pytest.param(
            ("        log.write(", "        if steps % 2:\n            log.write("), "steps.csv", id="a thinned log"
        ),
        pytest.param(("best {table.max()", "best {table.min()"), "printed text", id="a late print"),
        pytest.param(("dump(memory", "dump(list(memory)"), "memory.pkl", id="another type in a pickle"),
        pytest.param((CLOSING, 'np.save("table.npy", table.astype("float32"))'), "table.npy", id="another dtype"),
        pytest.param((CLOSING, "pass"), "table.npy", id="a missing file"),
        pytest.param(('steps", steps', 'steps", episode'), "logged messages", id="a logged message"),
        pytest.param(
            ("        state = after", "        state = after + 0 * random.getrandbits(1)"),
            "action",
            id="a shifted stream",
        ),
        pytest.param(("        state = after", "        state = afterwards"), "error", id="a crash"),
        pytest.param((CLOSING, f"{CLOSING}\nprint(tabel)"), "error", id="a crash in the closing code"),
    ],
)
def test_a_difference_is_found_even_where_a_rewrite_vouches_for_it(diary, edit, quantity):
    check = diary.check(edit, is_argued=True)
    assert (check.verdict, check.difference and check.difference.quantity) == ("different", quantity), check.reason


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (("WARM_UP = 1_000_000", "WARM_UP = 2_000_000"), "WARM_UP = 2_000_000"),
        (("maxlen=50_000", "maxlen=WARM_UP"), "maxlen"),
        (("min(reward, 10)", "reward"), "has a limit"),
        (("range(10_000_000)", "range(10_000_000 // 2)"), "may not end where"),
        (("0.9 * table[after]", "0.9000001 * table[after]"), "another constant"),
        (
            ("        state = after", "        state = after\n        if steps > WARM_UP + 1:\n            rate = 0"),
            "has a limit",
        ),
        (("random.seed(0)", "random.seed(0)\nimport sys\nis_watched = sys.gettrace()"), "tell a check from a real run"),
    ],
)
def test_an_edit_that_has_not_mattered_yet_is_unknown(diary, edit, words):
    check = diary.check(edit)
    assert check.verdict == "unknown"
    assert words in check.reason


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (
            (UPDATE, f"if goal is None:\n            goal = 0\n        {UPDATE}"),
            "`goal = 0` in the new version never ran",
        ),
        (("(goal -", "((-goal if goal is None else goal) -"), "never ran with `goal is None` true"),
        ((UPDATE, f"if goal is not None:\n            {UPDATE}"), "never ran with `goal is not None` false"),
    ],
)
def test_an_edit_that_never_ran_is_unknown(corridor, edit, reason):
    check = corridor.check(edit, is_argued=True)
    assert check.verdict == "unknown"
    assert reason in check.reason


def test_a_script_that_cannot_repeat_itself_is_unknown(tmp_path):
    with tabular("corridor.py", tmp_path, ("0.1 * (goal", "random.SystemRandom().random() * (goal")) as found:
        check = found.check(("state = after", "state = int(after)"))
    assert (check.verdict, check.is_repeatable) == ("unknown", False)


def test_a_column_that_varies_by_itself_is_left_out_and_the_others_are_not(tmp_path):
    with tabular("diary.py", tmp_path, ("{steps},{action}", "{random.SystemRandom().random():.9f},{action}")) as found:
        check = found.check(("state = after", "state = int(after)"))
        assert check.verdict == "same", check.reason
        assert "steps.csv" in check.notes[0]
        assert found.check(("},{action}", "},{state}")).verdict == "different"


def test_a_script_that_forced_endings_break_is_checked_without_them(tmp_path):
    with tabular(
        "corridor.py", tmp_path, ("state = after", "state = after\n        assert not done or state == 5")
    ) as found:
        check = found.check(SAME_UPDATE)
    assert (check.verdict, check.evidence.forced_endings) == ("same", 0)


def test_a_branch_that_breaks_when_it_is_opened_early_stays_shut(tmp_path):
    with tabular("diary.py", tmp_path, ("table *= 0.99", "table *= memory[WARM_UP // 100][0]")) as found:
        check = found.check(("state = after", "state = int(after)"))
    assert check.verdict == "same", check.reason
    assert check.evidence.opened == ("episode % 5000 == 0",)


def test_the_closing_code_goes_on_after_a_line_that_needs_a_whole_run(tmp_path):
    with tabular("diary.py", tmp_path, ("logging.warning(", "first = memory[40_000]\nlogging.warning(")) as found:
        assert "raises IndexError in both versions" in found.check(("state = after", "state = int(after)")).notes[0]
        assert found.check((CLOSING, 'np.save("table.npy", table.T)')).verdict == "different"


def test_a_way_out_of_the_loop_is_opened_when_an_edit_lies_behind_it(tmp_path):
    solved = (
        "    if episode % 5000",
        "    if table.sum() > 1000:\n        table += 1\n        break\n    if episode % 5000",
    )
    with tabular("diary.py", tmp_path, solved) as found:
        assert found.check(("table += 1", "table = table + 1")).verdict == "same"
        assert found.check(("table += 1", "table = table + table")).verdict == "different"


def test_no_episode_ending_is_too_little(tmp_path):
    endless = ("reward, done\n", "reward, None\n"), ("after, reward, done = env", "after, reward, _ = env")
    with tabular(
        "corridor.py", tmp_path, *endless, ("        done = self.cell == 5", "        self.cell %= 5\n        done = 0")
    ) as found:
        check = found.check(SAME_UPDATE, is_argued=True)
    assert check.verdict == "unknown"
    assert "no episode ended" in check.reason


def test_the_result_of_a_skipped_shell_command_is_never_same(tmp_path):
    command = ("GAMMA = 0.9", "import subprocess\nGAMMA = 0.9 + len(subprocess.check_output('echo', shell=True))")
    with tabular("corridor.py", tmp_path, command) as found:
        check = found.check(SAME_UPDATE)
    assert check.verdict == "unknown"
    assert "--allow-shell" in check.reason


def test_the_greedy_branch_is_reached_while_epsilon_is_still_near_one(tmp_path):
    with tabular("corridor.py", tmp_path, ("coin.random() < 0.5", "coin.random() < 0.999999")) as found:
        assert found.check(("table[state].argmax()", "np.argmax(table[state])")).verdict == "same"
        assert found.check(("table[state].argmax()", "table[state].argmin()")).verdict == "different"


def test_code_behind_a_new_timer_is_reached(diary):
    timer = (
        "        state = after",
        "        state = after\n        if time.time() - began > 60:\n            table += 1",
    )
    assert diary.check(timer, is_argued=True).verdict == "different"


def test_a_table_of_plain_lists_is_compared(tmp_path):
    lists = [
        ("np.random.rand(6, 2)", "np.random.rand(6, 2).tolist()"),
        ("table[state].argmax()", "np.argmax(table[state])"),
        ("table[after].max()", "max(table[after])"),
        (UPDATE, "table[state][action] += 0.1 * (goal - table[state][action])"),
    ]
    with tabular("corridor.py", tmp_path, *lists) as found:
        assert found.check(("GAMMA = 0.9", "GAMMA = 0.899")).difference.quantity == "arrays"


def test_a_switch_that_is_passed_beside_the_action_may_change(tmp_path):
    switch = ("step(self, action)", "step(self, action, draw)"), ("env.step(action)", "env.step(action, draw=True)")
    with tabular("corridor.py", tmp_path, *switch) as found:
        assert found.check(("draw=True", "draw=False"), is_argued=True).verdict == "same"


def test_a_script_that_ends_in_os_exit_is_checked(tmp_path):
    with tabular("corridor.py", tmp_path, ("table *= 0.5", "table *= 0.5\n__import__('os')._exit(0)")) as found:
        assert found.check(SAME_UPDATE).verdict == "same"


@pytest.mark.parametrize(
    ("edit", "objection"),
    [
        (("rate * (min", "2 * rate * (min"), ""),
        (("0.9 * table", "float('nan') * table"), "its losses or weights stop being finite"),
        (
            ("table *= 0.99", "table *= decay"),
            "the script crashed at `table *= decay`: NameError: name 'decay' is not defined",
        ),
    ],
)
def test_a_version_that_learns_differently_must_still_run_to_its_end(diary, edit, objection):
    assert diary.checker.objection_to_running(diary.version(edit)) == objection
