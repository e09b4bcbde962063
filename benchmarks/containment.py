"""What a sandbox adds to one run: a program that does nothing, contained and then plain."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from drift_bot import sandbox
from drift_bot.core import process
from drift_bot.core.config.model import Target
from drift_bot.core.tree import Tree
from drift_bot.render.program import Program

ROUNDS = 40
COMMAND = "python -c pass"


def contained(tree):
    with Program(tree, Target(command=COMMAND)).open_run() as run, run.start() as child:
        assert child.wait().code == 0


def plain(tree):
    assert process.run(COMMAND, cwd=tree.project, env=tree.env, timeout=60).code == 0


def milliseconds(action, tree):
    started = time.perf_counter()
    action(tree)
    return 1000 * (time.perf_counter() - started)


def main():
    if sandbox.obstacle():
        sys.exit(f"Runs cannot be contained here: {sandbox.obstacle()}")
    with tempfile.TemporaryDirectory() as folder:
        python, checkout = Path(sys.executable), Path(folder, "checkout")
        for number in range(100):
            (checkout / f"package{number}").mkdir(parents=True)
        env = {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
        tree = Tree(Path(folder), checkout, checkout, env, python)
        added = [milliseconds(contained, tree) - milliseconds(plain, tree) for _ in range(ROUNDS)]
    print(
        f"Containment adds {statistics.median(added):.0f} ms a run; {added[0]:.0f} ms to the first."
    )


if __name__ == "__main__":
    main()
