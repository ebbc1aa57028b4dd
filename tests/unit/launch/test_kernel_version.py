"""The kernel's version is read whatever its builder has put after the numbers."""

import platform

import pytest

from hotloop.launch.kernel import seccomp


@pytest.mark.parametrize("release", ["5.4.0-150-generic", "5.7+unreleased-amd64", "4.19_custom"])
def test_an_old_kernel_gets_no_filter(monkeypatch, release):
    monkeypatch.setattr(platform, "release", lambda: release)
    assert seccomp.watch(["connect"]) is None
