"""How many of a public application's agents does `init` see?

Run: python benchmarks/init.py [LIST] [--source 'https://github.com/{}'] [--keep FOLDER]

Each line of LIST is a repository and a commit. Each is cloned into a scratch folder, and `init`
runs there once, with no flags. The counts are `init`'s own, so read the source of an application
to know whether they are true. This installs and runs other people's code, and so refuses to start
where runs cannot be contained.
"""

import argparse
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from drift_bot import sandbox

COUNT = re.compile(r"(?m)^Seen: (\d+) of (\d+) agent")


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def sees_every_agent(name: str, commit: str, source: str, folder: Path) -> bool:
    clone = folder / name.replace("/", "+")
    subprocess.run(["git", "clone", "-q", "--no-checkout", source.format(name), clone], check=True)
    subprocess.run(["git", "checkout", "-q", commit], cwd=clone, check=True)
    started, cpu_before = time.monotonic(), cpu_seconds()
    command = [sys.executable, "-P", "-m", "drift_bot", "init"]
    done = subprocess.run(command, cwd=clone, capture_output=True, text=True)
    (folder / f"{clone.name}.txt").write_text(done.stderr + done.stdout)
    count = COUNT.search(done.stdout + done.stderr)
    seen, found = map(int, count.groups()) if count else (0, 0)
    times = f"{time.monotonic() - started:.0f} s, {cpu_seconds() - cpu_before:.0f} CPU s"
    print(f"{name}: {seen} of {found} agents, exit code {done.returncode}, {times}", flush=True)
    return 0 < seen == found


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
        whole = [
            sees_every_agent(name, commit, options.source, folder) for name, commit in applications
        ]
    print(f"Every agent seen in {sum(whole)} of {len(applications)}")


if __name__ == "__main__":
    main()
