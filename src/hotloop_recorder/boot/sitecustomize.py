"""Start the recorder in every Python process of a run.

hotloop puts this folder on PYTHONPATH and then runs plain `python script.py`, so the script gets its `__main__`,
`argv` and tracebacks from the interpreter itself.
"""

import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    _run_the_environments_own()
    if "HOTLOOP_RECORDER" not in os.environ:
        return
    # By path, so that nothing else from hotloop's own environment becomes importable.
    package = os.path.join(os.path.dirname(here), "__init__.py")
    spec = importlib.util.spec_from_file_location("hotloop_recorder", package)
    assert spec
    sys.modules["hotloop_recorder"] = importlib.util.module_from_spec(spec)
    importlib.import_module("hotloop_recorder.lifetime").start()


def _run_the_environments_own() -> None:
    ours = sys.modules.pop("sitecustomize")
    try:
        if importlib.util.find_spec("sitecustomize"):
            importlib.import_module("sitecustomize")
    finally:
        sys.modules.setdefault("sitecustomize", ours)


_start()
