"""Running drift-bot as a user does."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "drift_bot"]


@dataclass
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)

    @property
    def target(self):
        [target] = self.json["targets"]
        return target


def drift_bot(*arguments, cwd=None, env=None):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=400,
    )
    assert "this is a bug" not in done.stderr, done.stderr
    return Ran(done.returncode, done.stdout, done.stderr)
