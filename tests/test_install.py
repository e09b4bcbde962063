"""drift-bot as users get it: from a wheel, and from a git URL."""

import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from drift_bot import __version__
from tests.ecosystems.trees import AS_RELEASED
from tests.support.cli import ROOT
from tests.support.kit import BREAKING, KitRepo
from tests.support.repos import Repo

UV = find_uv_bin()


def run(*command, cwd, code=0):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def contents(packages):
    """All that drift-bot installed, but for the record of where it came from."""
    patterns = ("drift_bot/**/*", "drift_bot-*/METADATA", "drift_bot-*/entry_points.txt")
    files = (path for pattern in patterns for path in packages.glob(pattern) if path.is_file())
    return {path.relative_to(packages).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def clone(tmp_path):
    """The working tree's files, so that uncommitted work is tested too."""
    tools = (".*", "__pycache__", "tests", "dist")
    shutil.copytree(ROOT, tmp_path / "a clöne", ignore=shutil.ignore_patterns(*tools))
    repo = Repo(tmp_path / "a clöne")
    repo.commit()
    return repo.path


@pytest.mark.registry
def test_an_installed_copy_runs_the_main_job(clone, tmp_path, monkeypatch):
    for name, value in AS_RELEASED.items():  # for the build backend, which is not pinned
        monkeypatch.setenv(name, value)
    run(UV, "build", "--python", sys.executable, "--out-dir", tmp_path / "dist", cwd=clone)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    run(UV, "venv", "--python", sys.executable, "tool", cwd=tmp_path)
    install = (UV, "pip", "install", "--python", "tool")
    from_git = f"drift-bot @ git+{clone.as_uri()}"
    run(*install, "--no-deps", "--target", "from-git", from_git, cwd=tmp_path)
    for name in AS_RELEASED:  # the rest is pinned
        monkeypatch.delenv(name)
    run(*install, "--constraint", ROOT / "requirements/runtime.txt", wheel, cwd=tmp_path)
    shutil.rmtree(clone)

    # The two are the same, so that running one runs both.
    [packages] = tmp_path.glob("tool/lib/*/site-packages")
    installed = contents(packages)
    assert installed == contents(tmp_path / "from-git")
    assert {"drift_bot/py.typed", "drift_bot/templates/workflows/check.yml"} <= installed.keys()

    program, repo = tmp_path / "tool/bin/drift-bot", KitRepo(tmp_path)
    repo.bump(BREAKING)
    comment = run(
        program, "check", "--base", "HEAD~1", "--format", "markdown", cwd=repo.path, code=1
    )
    assert "prefix:hold" in comment and "kit" in comment
    assert run(program, "--version", cwd=tmp_path) == f"drift-bot {__version__}\n"
