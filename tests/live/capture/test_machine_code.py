"""The generated code on other processors, its matrix kernel at awkward sizes, and its cache."""

import platform

import pytest
import torch

from hotloop.capture import replay
from hotloop.capture.cpu import replayer
from hotloop.kernels import machine_code
from hotloop.kernels.machine_code import Processor, compile_object, this_processor
from live.capture.test_random_agents import random_agent
from unit.capture.harness import always, assert_replayed, assert_same, run_twins

FOREIGN = {
    "Apple silicon": Processor("arm64-apple-darwin", "apple-m1", "+neon"),
    "ARM Linux": Processor("aarch64-unknown-linux-gnu", "generic", "+neon"),
}
OLDER = {"SSE2": ("x86-64", "+sse2"), "AVX2": ("haswell", "+avx,+avx2,+fma")}


@pytest.mark.parametrize("name", FOREIGN)
def test_an_update_compiles_to_vector_code_for_arm(name, monkeypatch):
    def back_end_for(tape):
        programs.append(replayer.CpuPlan(tape, FOREIGN[name]).program.text())
        return replayer.CpuReplayer(tape)

    programs = []
    monkeypatch.setattr(replay, "back_end_for", back_end_for)
    run_twins(random_agent, seed=0)
    code = compile_object(programs[0], FOREIGN[name])
    words = torch.frombuffer(bytearray(code[: len(code) // 4 * 4]), dtype=torch.int32)
    assert ((words & -0x1F0400) == 0x4E20CC00).any()  # NEON's `fmla` on four floats, with any registers


@pytest.fixture(params=["this", *OLDER])
def processor(request, monkeypatch):
    """Narrower vectors run here too, which tests the tile sizes of ARM and of older laptops."""
    if request.param == "this":
        return
    name, features = OLDER[request.param]
    if platform.machine() != "x86_64" or not set(features.split(",")) <= set(this_processor().features.split(",")):
        pytest.skip("this processor cannot run that code")
    monkeypatch.setattr(replayer, "this_processor", lambda: Processor(this_processor().triple, name, features))


def test_products_of_awkward_sizes_and_layouts(processor):
    def products(left, right, bias):
        sizes = [(2, 2, 2), (7, 17, 65), (13, 33, 5)]
        blocks = [(left[:rows, :terms], right[:terms, :columns], bias[:columns]) for rows, terms, columns in sizes]
        return [a @ b for a, b, _ in blocks], [
            torch.addmm(c, a.T.contiguous().T, b.T.contiguous().T) for a, b, c in blocks
        ]

    captured = always(products)
    for _ in range(4):
        matrices = torch.randn(13, 33), torch.randn(33, 65), torch.randn(65)
        assert_same(captured(*matrices), products(*matrices), tolerance=1e-3)
    assert_replayed([captured.report()])


@pytest.mark.parametrize("terms", [33, 132, 135])
def test_an_activation_that_joins_its_product_leaves_what_is_still_read(processor, terms):
    def layers(left, right):
        square, kept = left[:, :13].clone(), left @ right
        return (
            kept.relu(),
            kept,
            (left @ right).relu(),
            (left @ right).relu_(),
            torch.nn.functional.leaky_relu(left.T.contiguous().T @ right),
            (left @ right)[:, :7].relu(),
            (left @ right).T.contiguous().relu(),
            (left @ right) > 0,
            torch.clamp(square @ square, min=0, out=square),
        )

    captured = always(layers)
    for _ in range(4):
        left, right = torch.randint(-3, 4, (13, terms)).float(), torch.randint(-3, 4, (terms, 65)).float()
        left[2, 5] = torch.nan
        assert_same(captured(left, right), layers(left, right))
    assert_replayed([captured.report()])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_floats_above_127_become_the_same_bytes_as_in_pytorch(processor, dtype):
    to_bytes, levels = always(lambda x: x.to(torch.uint8)), torch.arange(256, dtype=dtype)
    for _ in range(3):
        to_bytes(levels / 4)  # the first replay's check sees only values that a signed byte holds too
    assert to_bytes(levels).tolist() == list(range(256))
    assert_replayed([to_bytes.report()])


def test_a_build_is_cached_and_a_damaged_file_is_built_again(tmp_path, monkeypatch):
    def build():
        triple = always(lambda x: x * 3)
        assert [triple(torch.ones(1)).item() for _ in range(4)] == [3] * 4
        assert_replayed([triple.report()])
        return len(compiled)

    compiled = []
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(machine_code, "compile_object", lambda *args: compiled.append(1) or compile_object(*args))
    assert (build(), build()) == (1, 1)
    (stored,) = tmp_path.rglob("*.o")
    stored.write_bytes(stored.read_bytes()[:-100])
    assert (build(), build()) == (2, 2)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(stored))  # a cache that cannot be written
    assert build() == 3
