"""Time per repository in a scan of 20 and of 200. Run: python benchmarks/scan.py [JOBS]

Each repository is a real git repository with a one-package lock, installed from local wheels, so
the figures are drift-bot's own overhead and not a registry's. One in ten has a drifting forecast.
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path
from subprocess import run

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.scan.projects import with_future
from tests.support.cli import COMMAND, Ran
from tests.support.repos import Repo

SIZES = (20, 200)


def seconds_per_repository(count: int, jobs: str, folder: Path) -> float:
    steady, drifting = (with_future(folder / "wheels", kind) for kind in ("same", "cosmetic"))
    for number in range(count):
        # Commits of their own, so that no repository is answered from another's cached render.
        files = (steady if number % 10 else drifting) | {"name": str(number)}
        Repo(folder / f"r{number}").commit(files)
    (folder / "list.txt").write_text("".join(f"r{number}\n" for number in range(count)))
    arguments = ["--list", "list.txt", "--jobs", jobs, "--format", "json", "--html", "fleet.html"]
    env = {**os.environ, "DRIFT_BOT_CACHE": str(folder / "cache")}
    started = time.perf_counter()
    done = run([*COMMAND, "scan", *arguments], cwd=folder, env=env, capture_output=True, text=True)
    elapsed = time.perf_counter() - started
    rows = Ran(done.returncode, done.stdout, done.stderr).json["repositories"]
    expected = ["cosmetic"] * (count // 10) + ["clean"] * (count - count // 10)
    assert [row["verdict"] for row in rows] == expected, done.stderr
    return elapsed / count


def main() -> None:
    jobs = sys.argv[1] if len(sys.argv) > 1 else str(os.cpu_count())
    times = []
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            times.append(seconds_per_repository(count, jobs, Path(folder)))
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
        print(f"{count:>4} repositories, --jobs {jobs}: {times[-1]:.2f} s each", end="")
        print(f"; largest process {megabytes:.0f} MB")
    print(f"ratio of {SIZES[-1]} to {SIZES[0]}: {times[-1] / times[0]:.2f}")


if __name__ == "__main__":
    main()
