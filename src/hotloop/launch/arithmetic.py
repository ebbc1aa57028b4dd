"""How fast this computer does arithmetic, which sets the hardware's limit."""

import importlib.util
import os
import subprocess

_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_MATRIX_TIMER = """
import numpy, timeit
a, b, product = numpy.ones((3, 256, 256), "float32")
print(2 * 256**3 / min(timeit.repeat(lambda: numpy.matmul(a, b, product), number=1, repeat=150)))
"""


def matrix_rate(python: str) -> float | None:
    """Measure the most FLOP/s that float32 matrix products can reach on one core.

    A matrix library that does not know the processor may reach only half of that. So it is timed, through that
    interpreter's NumPy, only where llvmlite is not installed to measure the core itself.
    """
    if importlib.util.find_spec("llvmlite"):
        from hotloop.kernels.peak import peak_rate

        return peak_rate()
    environment = os.environ | dict.fromkeys(_ONE_THREAD, "1")
    try:
        command = [python, "-c", _MATRIX_TIMER]
        timer = subprocess.run(command, env=environment, cwd=os.sep, capture_output=True, timeout=20, check=True)
        return float(timer.stdout.split()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return None
