"""Whether `hotloop attach` names the right line of a running job, and leaves its training bit for bit as it was.

Usage: python benchmarks/attach_jobs.py

It needs the right to read another process, which on most systems means root.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

from profiling import CASES, scratch_folder

# For each job, a piece of the line that costs it most.
JOBS = {
    "speed/tidy-lander/train.py": "gc.collect()",
    "speed/coin-ledger/train.py": "np.array(self.ledger)",  # Stable-Baselines3
    "pole-with-baseline/train.py": "savefig",
    "pole-expected-sarsa/train.py": "env.step(",
    "late/costly_workers.py": "# cause",
}
# Imported on the job's first line. It seeds everything, and notes a digest of the weights after each update.
FINGERPRINTS = """
import hashlib, itertools, random
import gymnasium.utils.seeding as seeding, numpy, torch
from torch.optim.optimizer import register_optimizer_step_post_hook

random.seed(0), numpy.random.seed(0), torch.manual_seed(0)
make_generator, seeds, file = seeding.np_random, itertools.count(), open("fingerprints", "a", buffering=1)
seeding.np_random = lambda seed=None: make_generator(next(seeds) if seed is None else seed)

@register_optimizer_step_post_hook
def note(optimizer, *_):
    weights = b"".join(weight.detach().numpy().tobytes() for weight in optimizer.param_groups[0]["params"])
    print(hashlib.md5(weights).hexdigest(), file=file)
"""


def fingerprints(folder: Path) -> list[str]:
    path = folder / "fingerprints"
    return path.read_text().split("\n")[:-1] if path.exists() else []


def start(source: str, folder: Path, updates: int) -> subprocess.Popen:
    """Return the job once it has made this many updates."""
    (folder / "site-packages").mkdir(parents=True)
    (folder / "site-packages" / "fingerprints.py").write_text(FINGERPRINTS)
    (folder / "train.py").write_text(f"import sys; sys.path.append('site-packages'); import fingerprints; {source}")
    job = subprocess.Popen([sys.executable, "train.py"], cwd=folder, stdout=subprocess.DEVNULL)
    while len(fingerprints(folder)) < updates:
        assert job.poll() is None
        time.sleep(0.1)
    return job


def is_right(name: str, cause: str) -> bool:
    source = (CASES / name).read_text()
    with scratch_folder() as folder:
        job = start(source, folder / "watched", updates=1)
        attach = [sys.executable, "-m", "hotloop", "attach", "--seconds", "8", "--json", "report.json", str(job.pid)]
        subprocess.run(attach, stdout=sys.stderr, check=True)
        job.kill()
        watched = fingerprints(folder / "watched")
        start(source, folder / "unwatched", len(watched)).kill()
        is_same = fingerprints(folder / "unwatched")[: len(watched)] == watched
        top = json.loads(Path("report.json").read_text())["findings"][0]
    line = source.split("\n")[top["focus_line"] - 1].strip()
    print(f"| `{name}` | `{line}` | {top['share']:.0%} | {len(watched)} | {is_same} |", flush=True)
    return is_same and cause in line


if __name__ == "__main__":
    print("| Job | Main cause | Its share | Updates compared | The same |\n|---|---|---|---|---|")
    results = [is_right(name, cause) for name, cause in JOBS.items()]
    sys.exit(not all(results))
