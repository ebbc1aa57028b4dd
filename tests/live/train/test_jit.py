"""The cache of compiled code, on a copy of the package with two tiny compiled files added."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hotloop.train
from hotloop.kernels import cache

CALLEE = "from hotloop.kernels.jit import subroutine\n@subroutine\ndef inner(): return {}\n"
CALLER = """from hotloop.kernels.jit import kernel
from hotloop.train.callee import inner
@kernel
def outer(): return inner()
print(outer(), "cached" if outer.stats.cache_hits else "compiled")
"""


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "site" / "hotloop"
    shutil.copytree(Path(hotloop.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "train/callee.py").write_text(CALLEE.format(1))
    (copy / "train/caller.py").write_text(CALLER)
    (copy / "train/__pycache__").touch()  # a file in its place: not even root can cache beside the sources
    return copy


def call(package, cache_home, preexec_fn=None, **variables):
    environment = {**os.environ, **variables, "PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(cache_home)}
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "-c", "import hotloop.train.caller"]
    return subprocess.check_output(command, env=environment, text=True, preexec_fn=preexec_fn)


def test_a_read_only_install_is_cached_until_a_callee_changes(package, tmp_path):
    assert call(package, tmp_path / "cache") == "1 compiled\n"
    assert call(package, tmp_path / "cache") == "1 cached\n"
    (package / "train/callee.py").write_text(CALLEE.format(2))
    assert call(package, tmp_path / "cache") == "2 compiled\n"


def test_a_damaged_kernel_is_compiled_again(package, tmp_path):
    call(package, tmp_path / "cache")
    (stored,) = (tmp_path / "cache").rglob("*.kernel")
    stored.write_bytes(stored.read_bytes().replace(b"numba", b"numbo"))
    assert call(package, tmp_path / "cache") == "1 compiled\n"


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_cache_folder_is_no_error_and_keeps_no_part_of_a_kernel(package, tmp_path):
    import resource

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    assert call(package, tmp_path / "cache", fill_the_disk, PYTHONDONTWRITEBYTECODE="1") == "1 compiled\n"
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_two_kinds_of_cpu_that_share_a_cache_never_share_a_file(monkeypatch):
    folders = set()
    for name, features in [("znver3", "+avx2"), ("skylake", "+avx2"), ("skylake", "+avx2,+avx512f")]:
        monkeypatch.setattr(cache.binding, "get_host_cpu_name", lambda name=name: name)
        monkeypatch.setattr(cache.codegen, "get_host_cpu_features", lambda features=features: features)
        folders.add(cache._build_digest.__wrapped__("hotloop.train"))
    assert len(folders) == 3


def test_portable_code_takes_its_tile_from_the_target_and_not_from_the_host():
    program = (
        "from numba.core import codegen; codegen.get_host_cpu_features = lambda: '+avx512f'; "
        "from hotloop.kernels.tile import TILE_WIDTH; print(TILE_WIDTH)"
    )
    widths = [
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | variables, text=True).strip()
        for variables in ({}, {"NUMBA_CPU_NAME": "generic"})
    ]
    assert widths == ["32", "16"]


TRAINING = """
import hashlib, hotloop
for preset in ("cartpole-dqn", "cartpole-ppo"):
    weights = hotloop.learn(preset, steps=3000, threads=1, eval_freq=0, final_eval_episodes=0).policy.state_dict()
    print(hashlib.sha256(b"".join(array.tobytes() for array in weights.values())).hexdigest())
"""


def test_a_seed_gives_the_same_weights_from_fresh_code_as_from_the_cache(tmp_path):
    """The last run cannot write to its cache, so like a run with an empty one it uses the code that it compiles."""

    def train(**variables):
        return subprocess.check_output([sys.executable, "-c", TRAINING], env=os.environ | variables, text=True).split()

    (tmp_path / "not a folder").touch()
    filling, warm, unwritable = train(), train(), train(NUMBA_CACHE_DIR=str(tmp_path / "not a folder"))
    assert filling == warm == unwritable and len(set(warm)) == 2
