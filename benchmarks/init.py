"""How many of a public application's agents does `init` see?

Run: python benchmarks/init.py [LIST] [--source 'https://github.com/{}'] [--keep FOLDER]

Each line of LIST is a repository and a commit. Each is cloned into a scratch folder, and `init`
runs there once, with no flags. The counts are `init`'s own, so read the source of an application
to know whether they are true. This installs and runs other people's code, and so refuses to start
where runs cannot be contained.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from drift_bot import sandbox
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import DriftBotError
from drift_bot.core.progress import Advance, Progress
from drift_bot.init.run import InitOptions, initialise
from drift_bot.init.workflows import WorkflowChoices

COUNT = re.compile(r"(?m)^Seen: (\d+) of (\d+) agent")


class Stopwatch(Progress):
    """Adds up the seconds in which nothing is being installed or built."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.steps: list[str] = []
        self._installs = 0
        self._last = time.monotonic()
        self._lock = threading.Lock()

    def lap(self, installs_begun: int = 0) -> None:
        with self._lock:
            before, self._last = self._last, time.monotonic()
            if not self._installs:
                self.seconds += self._last - before
            self._installs += installs_begun

    @contextmanager
    def step(self, description: str, total: int | None = None) -> Iterator[Advance]:
        is_install = description.startswith(("Installing", "Getting"))
        started = time.monotonic()
        self.lap(is_install)
        try:
            yield lambda amount=1: None
        finally:
            self.lap(-is_install)
            self.steps.append(f"{description}: {time.monotonic() - started:.1f} s")


def measure(name: str, commit: str, source: str, folder: Path) -> tuple[bool, float]:
    """Whether every agent was seen, and the seconds after the install."""
    clone = folder / name.replace("/", "+")
    subprocess.run(["git", "clone", "-q", "--no-checkout", source.format(name), clone], check=True)
    subprocess.run(["git", "checkout", "-q", commit], cwd=clone, check=True)
    watch = Stopwatch()
    try:
        said = initialise(clone, InitOptions(Selection(), WorkflowChoices()), watch)
    except DriftBotError as error:
        said = error.message
    watch.lap()
    (folder / f"{clone.name}.txt").write_text("\n".join([*watch.steps, said]))
    count = COUNT.search(said)
    seen, found = map(int, count.groups()) if count else (0, 0)
    print(f"{name}: {seen} of {found} agents, {watch.seconds:.0f} s after the install", flush=True)
    return 0 < seen == found, watch.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list", nargs="?", type=Path, default=Path(__file__).with_name("init.txt"))
    parser.add_argument("--source", default="https://github.com/{}", help="where to clone from")
    parser.add_argument("--keep", type=Path, help="keep the clones and init's output here")
    options = parser.parse_args()
    if obstacle := sandbox.obstacle():
        sys.exit(f"Runs cannot be contained here: {obstacle}")
    lines = [line.partition("#")[0].split() for line in options.list.read_text().splitlines()]
    applications = [line for line in lines if line]
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        results = [measure(name, commit, options.source, folder) for name, commit in applications]
    print(f"Every agent seen in {sum(whole for whole, _ in results)} of {len(results)}")
    print(f"Median after the install: {statistics.median(took for _, took in results):.0f} s")


if __name__ == "__main__":
    main()
