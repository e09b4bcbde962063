"""Real git repositories, made in a test's folder."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.support.cli import drift_bot

CORPUS = Path(__file__).parents[1] / "corpus"
CASES = sorted(path.parent.name for path in CORPUS.glob("*/expected.json"))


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
        """Check the last commit against its parent."""
        last = ["--base", "HEAD~1", "--head", "HEAD"]
        return self.run("check", *last, "--format", "json", *arguments, env=env)


def corpus_repo(case, path, sides=("base", "head")):
    """A repository whose last commit is the case's dependency update."""
    repo = Repo(path)
    for side in sides:
        shutil.copytree(CORPUS / case / side, path, dirs_exist_ok=True, copy_function=shutil.copy)
        repo.commit()
    return repo
