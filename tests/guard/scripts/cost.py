"""Times the calls that the guard slows, first without it and then with it. Run it in an empty folder."""

import copy  # noqa: F401
import os
import timeit

from hotloop_recorder import guard

STATEMENTS = ["id(os)", "copy.deepcopy(state)", "os.stat('log')", "open('log').close()", "open('log', 'a').close()"]
state = {key: [1.0, [2, 3]] for key in range(50)}


def microseconds(statement):
    return min(timeit.repeat(statement, globals=globals(), number=100, repeat=100)) * 1e4


open("log", "w").close()
plain = list(map(microseconds, STATEMENTS))
guard.install(".hotloop/cost", allow_shell=False, is_user_file=bool, notify=lambda kind, text: None)
os.utime("log")  # redirects it
for statement, before in zip(STATEMENTS, plain, strict=True):
    print(f"{statement:26}{before:8.2f}{microseconds(statement):8.2f} µs")
