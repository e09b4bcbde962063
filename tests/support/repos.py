"""Real git repositories, made in a test's folder."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner

from drift_bot.cli.main import main
from tests.support.cli import Ran, drift_bot

CORPUS = Path(__file__).parents[1] / "corpus"
CASES = sorted(path.parent.name for path in CORPUS.glob("*/expected.json"))
LAST_COMMIT = ["check", "--base", "HEAD~1", "--head", "HEAD", "--format", "json"]


def expected(case):
    return json.loads((CORPUS / case / "expected.json").read_text())


class Repo:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.run(
            ["git", *identity, "-c", "commit.gpgsign=false", *map(str, arguments)],
            cwd=self.path,
            check=True,
            capture_output=True,
            text=True,
        ).stdout.strip()

    def write(self, files):
        """Each value is text, bytes, or None to delete the file."""
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink(missing_ok=True)
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "change")
        return self.git("rev-parse", "HEAD")

    def run(self, *arguments, env=None):
        return drift_bot(*arguments, cwd=self.path, env=env)

    def check(self, *arguments, env=None):
        """Check the last commit against its parent, in this process: starting up is half a run."""
        return run_here(*LAST_COMMIT, *arguments, cwd=self.path, env=env)


def run_here(*arguments, cwd=".", env=None):
    """Run the command line in this process, so that a test's patches apply to it."""
    argv = ["drift-bot", *map(str, arguments)]
    with (
        contextlib.chdir(cwd),
        mock.patch.dict(os.environ, env or {}),
        mock.patch("sys.argv", argv),
        mock.patch("signal.signal"),
        mock.patch("tempfile.tempdir", None),
        CliRunner().isolation() as (stdout, stderr, _),
    ):
        with pytest.raises(SystemExit) as ended:
            main()
        ran = Ran(ended.value.code, stdout.getvalue().decode(), stderr.getvalue().decode())
    assert "this is a bug" not in ran.stderr, ran.stderr
    return ran


def corpus_repo(case, path, sides=("base", "head")):
    """A repository whose last commit is the case's dependency update."""
    repo = Repo(path)
    for side in sides:
        shutil.copytree(CORPUS / case / side, path, dirs_exist_ok=True, copy_function=shutil.copy)
        repo.commit()
    return repo
