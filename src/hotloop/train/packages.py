"""Say which optional packages are missing before an import fails."""

from collections.abc import Iterable
from importlib.util import find_spec

from hotloop.errors import UsageError

POLICY_PACKAGES = ("numpy", "safetensors")
TRAINING_PACKAGES = ("filelock", "gymnasium", "numba", "numpy", "safetensors", "threadpoolctl")


def require(packages: Iterable[str], purpose: str) -> None:
    missing = [package for package in packages if find_spec(package) is None]
    if missing:
        raise UsageError(
            f"{purpose} needs packages that are not installed. Run: pip install {' '.join(missing).replace('_', '-')}"
        )
