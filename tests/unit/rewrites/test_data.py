"""Replays, batches and frames."""

import numpy as np
import pytest

from unit.rewrites.harness import Script

REPLAY = """
    import random
    import numpy as np

    memory, rewards, rows = [[n, -n] for n in range(50)], list(range(50)), np.array([3, 1])
"""


@pytest.mark.parametrize(
    ("draw", "node"),
    [
        ("np.random.choice(range(len(memory)), 4)", None),
        ("np.random.default_rng(1).choice(np.arange(0, 50), 4, replace=False)", None),
        ("np.random.choice(rewards, size=4)", None),
        ("random.sample(list(memory), 4)", "list(memory)"),
        ("np.array(memory)[rows]", "np.array(memory)"),
    ],
)
def test_the_same_entries_are_drawn(draw, node):
    script = Script("replay-cost-grows", REPLAY, f"batch = {draw}  # here\n", node=node or draw)
    fixed = script.fixed()
    assert fixed.safety == "safe" and draw not in fixed.text
    np.testing.assert_array_equal(fixed.run()["batch"], script.before["batch"], strict=True)


@pytest.mark.parametrize(
    ("draw", "node"),
    [
        ("np.random.choice(50, 40, replace=False)", None),
        ("np.random.permutation(50)[:40]", "np.random.permutation(50)"),
    ],
)
def test_other_draws_are_unsafe_and_still_distinct(draw, node):
    fixed = Script("replay-cost-grows", REPLAY, f"batch = {draw}  # here\n", node=node or draw).fixed()
    batch = fixed.run()["batch"]
    assert fixed.safety == "unsafe" and batch.shape == (40,) and len(set(batch) & set(range(50))) == 40


@pytest.mark.parametrize(
    "draw", ["np.random.choice(50, 4, p=np.full(50, 0.02))", "np.random.permutation(50)", "max(rewards)"]
)
def test_walks_that_are_needed_are_declined(draw):
    assert Script("replay-cost-grows", REPLAY, f"batch = {draw}  # here\n", node=draw).refusal().startswith("batch =")


BUFFER = """
    import random
    from collections import deque

    class Replay:
        def __init__(self, size):
            self.items = {make}
            self.size = size

        def add(self, item):
            {add}

        def draw(self):
            return random.sample(self.items, min(3, len(self.items))), self.items[-1], list(self.items){mark}

    replay, drawn = Replay(30), []
    for n in range(100):
        replay.add(n)
        drawn.append(replay.draw())
"""
NEXT = "\n            "
SAMPLE = "random.sample(self.items, min(3, len(self.items)))"


@pytest.mark.parametrize(
    ("make", "add", "node"),
    [
        ("deque(maxlen=size)", ["self.items.append(item)"], SAMPLE),
        (
            "[]",
            ["self.items.append(item)", "if len(self.items) > self.size:", "    self.items.pop(0)  # here"],
            "self.items.pop(0)",
        ),
        (
            "[]",
            ["if len(self.items) == 30:", "    self.items.pop(0)  # here", "self.items.append(item)"],
            "self.items.pop(0)",
        ),
    ],
)
def test_a_ring_gives_the_same_entries_after_it_wraps(make, add, node):
    text = BUFFER.format(make=make, add=NEXT.join(add), mark="  # here" if node == SAMPLE else "")
    script = Script("replay-cost-grows", text, node=node)
    after = script.fixed().run()
    assert type(after["replay"].items).__name__ == "Ring" and after["drawn"] == script.before["drawn"]


def test_a_deque_that_is_used_as_one_is_declined():
    text = BUFFER.format(make="deque(maxlen=size)", add="self.items.appendleft(item)", mark="  # here")
    assert Script("replay-cost-grows", text, node=SAMPLE).refusal().startswith("self.items.appendleft")


def test_a_deque_with_no_limit_is_declined():
    text = BUFFER.format(make="deque(maxlen=None)", add="self.items.append(item)", mark="  # here")
    assert Script("replay-cost-grows", text, node=SAMPLE).refusal().endswith("not an empty deque with a `maxlen`")


BATCHES = """
    import numpy as np
    import torch

    net, frames = torch.nn.Linear(40, 1), np.random.randint(256, size=(9, 40), dtype=np.uint8)
    rewards = np.zeros(4)
"""


@pytest.mark.parametrize(
    "lines",
    [
        "states = np.zeros((4, 40))  # here\nstates[:] = frames[:4]",
        "states = frames[:4] / 255.0  # here",
        "states = frames[:4].astype(float)  # here",
        "store = np.empty((9, 40), np.float64)\nstore[:] = frames\nstates = store[[1, 2, 3, 4]]  # here",
    ],
)
def test_batches_are_float32_from_the_start(lines):
    script = Script("float64-batches", BATCHES, f"{lines}\nq = net(torch.from_numpy(states).float()) + rewards.sum()\n")
    after = script.fixed().run()
    assert (after["states"].dtype, after["rewards"].dtype) == (np.float32, np.float64)
    np.testing.assert_allclose(after["states"], script.before["states"], rtol=1e-6)


FRAME = """
    import numpy as np
    from skimage.color import rgb2gray
    from skimage.transform import resize

    frame = np.uint8(np.linspace(40, 200, 60 * 40).reshape(60, 40, 1).repeat(3, axis=2))
"""


@pytest.mark.parametrize("library", ["cv2", "PIL"])
@pytest.mark.parametrize(
    ("lines", "full_scale"),
    [
        ("small = np.uint8(resize(rgb2gray(frame), (20, 10), mode='edge') * 255)  # here", 255),
        ("small = (255 * rgb2gray(resize(frame[10:], (20, 10)))).astype(np.uint8)  # here", 255),
        ("grey = rgb2gray(frame)  # also\nSIZE = (20, 10)\nsmall = 1 - resize(grey, SIZE)  # here", 1),
        ("small = resize(frame, (20, 10), preserve_range=True)  # here", 255),
    ],
)
def test_frames_keep_their_shape_dtype_and_scale(lines, full_scale, library):
    script = Script("slow-preprocessing", FRAME, lines + "\n")
    fixed = script.fixed(["cv2", "PIL"].index(library))
    old, new = script.before["small"], fixed.run()["small"]
    assert fixed.safety == "unsafe" and library in fixed.text and "import resize" not in fixed.text
    assert (new.shape, new.dtype) == (old.shape, old.dtype)
    np.testing.assert_allclose(new.astype(float), old, atol=0.02 * full_scale)


def test_a_resize_that_adds_an_axis_is_declined():
    text = "small = resize(rgb2gray(frame), (20, 10, 1))  # here\n"
    assert "more than a resize" in Script("slow-preprocessing", FRAME, text).refusal()


@pytest.mark.parametrize("grey", ["np.dot(frame[..., :3], [0.3, 0.6, 0.1])", "frame.mean(axis=2) / 255"])
def test_numpy_frames_stay_out_of_float64(grey):
    script = Script("slow-preprocessing", FRAME, f"grey = {grey}  # here\n")
    new = script.fixed().run()["grey"]
    assert new.dtype == np.float32
    np.testing.assert_allclose(new, script.before["grey"], rtol=1e-5)


def test_a_resize_that_no_sample_fell_on_is_still_found():
    text = "import numpy as np\nfrom skimage.transform import resize\nsmall = resize(np.ones((8, 8)), (4, 4))  # here\n"
    script = Script("slow-preprocessing", text)
    assert [found.statement for found in script.finding.rule.find(script.profile)] == script.marked("# here")


def test_a_resize_of_labels_is_declined():
    text = "small = resize(frame[..., 0], (20, 10), order=0, preserve_range=True)  # here\n"
    assert "keeps labels apart" in Script("slow-preprocessing", FRAME, text).refusal()


def test_a_resize_that_the_closing_code_needs_stays_imported():
    text = "small = resize(frame, (20, 10))  # here\ndef film():\n    return resize(frame, (90, 60))\n"
    assert Script("slow-preprocessing", FRAME, text).fixed().run()["film"]().shape == (90, 60, 3)
