"""The demo's time beside the first release's, whose code is taken from git's history.

python benchmarks/demo.py OUT

OUT is a new folder, which gets both runs.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
import released_code

FIRST_RELEASE = "a0889c8"


def seconds(folder: Path, name: str, variables: dict[str, str]) -> float:
    start, command = time.perf_counter(), [sys.executable, "-m", "cofe.cli", "demo", "--out", name]
    subprocess.run(command, cwd=folder, env=os.environ | variables, check=True, stdout=sys.stderr)
    return time.perf_counter() - start


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    (out := Path(sys.argv[1]).absolute()).mkdir()
    if not released_code.install(FIRST_RELEASE, out / "site"):
        sys.exit(f"This needs git, and a clone whose history has commit {FIRST_RELEASE}")
    first, today = seconds(out, "first", {"PYTHONPATH": str(out / "site")}), seconds(out, "today", {})
    print(f"{today:.0f} s, and {first:.0f} s in the first release: a ratio of {today / first:.2f}")
