"""Running drift-bot as a user does."""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "drift_bot"]
_MOST_SECONDS = 400
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.cli", "tests.support.warm"])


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
    """In a process of its own. Starting Python would be half of most runs, so it is forked."""
    sets_up_python = any(name.startswith("PYTHON") for name in env or ())
    whole_env = {name: str(value) for name, value in {**os.environ, **(env or {})}.items()}
    start = _started_afresh if sets_up_python else _forked
    ran = start([*map(str, arguments)], cwd or Path.cwd(), whole_env)
    assert "this is a bug" not in ran.stderr, ran.stderr
    return ran


def _started_afresh(arguments, cwd, env):
    done = subprocess.run(
        [*COMMAND, *arguments],
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=_MOST_SECONDS,
    )
    return Ran(done.returncode, done.stdout, done.stderr)


def _forked(arguments, cwd, env):
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = _FORKS.Process(target=_run, args=(arguments, cwd, env, *outputs))
        process.start()
        process.join(_MOST_SECONDS)
        if process.is_alive():
            process.kill()
            raise TimeoutError(f"drift-bot {arguments}")
        return Ran(process.exitcode, *(path.read_text(encoding="utf-8") for path in outputs))


def _run(*call):
    # Imported only in the fork, since it is slow to load.
    from tests.support import warm

    warm.run(*call)
