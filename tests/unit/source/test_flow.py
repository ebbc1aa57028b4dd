"""Data flow, held to what Python really does."""

import ast
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from hotloop.source import flow, liveness
from hotloop.source.program import Program

NAMES = st.sampled_from("abc")
BLOCKS = st.recursive(
    st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=3),
    lambda inner: st.lists(
        st.one_of(st.tuples(NAMES, NAMES), st.tuples(st.sampled_from(["if coin():", "for _ in range(3):"]), inner)),
        min_size=1,
        max_size=3,
    ),
)


def lines_of(block, indent=""):
    for head, rest in block:
        if isinstance(rest, list):
            yield indent + head
            yield from lines_of(rest, indent + "    ")
        else:
            yield f"{indent}{head} = read({rest}, {rest!r})"


@given(block=BLOCKS, random=st.randoms())
@settings(max_examples=150, derandomize=True, deadline=None)
def test_every_write_that_is_really_read_is_among_the_definitions(block, random):
    source = "\n".join(["a = b = c = 1", *lines_of(block)])
    program = Program({"script": source})

    def read(written_at, name):
        line = sys._getframe(1).f_lineno
        assert written_at in [found.line for found in flow.definitions(program.at("script", line), name)], source
        return line

    exec(source, {"read": read, "coin": lambda: random.random() < 0.5})


def test_an_overwritten_value_is_not_a_definition():
    program = Program({"script": "a = 1\nfor _ in x:\n    a = 2\n    b = a\n    a = 3"})
    assert [found.line for found in flow.definitions(program.at("script", 4), "a")] == [3]


def test_what_a_loops_else_reads_is_needed_before_it():
    block = ast.parse("for item in items:\n    total = item\nelse:\n    total = fallback").body
    assert liveness.needed_before(block, set()) == {"items", "fallback"}
