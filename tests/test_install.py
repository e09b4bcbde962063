"""drift-bot as users get it: from a wheel, and from a git URL."""

import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from drift_bot import __version__
from tests.support.cli import ROOT
from tests.support.kit import BREAKING, KitRepo
from tests.support.repos import Repo

UV = find_uv_bin()


def run(*command, cwd, code=0):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def clone(tmp_path):
    """The working tree's files, so that uncommitted work is tested too."""
    tools = (".*", "__pycache__", "tests", "dist")
    shutil.copytree(ROOT, tmp_path / "a clöne", ignore=shutil.ignore_patterns(*tools))
    repo = Repo(tmp_path / "a clöne")
    repo.commit()
    return repo.path


@pytest.mark.registry
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(origin, clone, tmp_path):
    package = f"drift-bot @ git+{clone.as_uri()}"
    if origin == "wheel":
        run(UV, "build", "--python", sys.executable, "--out-dir", tmp_path / "dist", cwd=clone)
        [package] = (tmp_path / "dist").glob("*.whl")
    run(UV, "venv", "--python", sys.executable, "tool", cwd=tmp_path)
    pins = ("--constraint", ROOT / "requirements/runtime.txt")
    run(UV, "pip", "install", "--python", "tool", *pins, package, cwd=tmp_path)
    shutil.rmtree(clone)

    program, repo = tmp_path / "tool/bin/drift-bot", KitRepo(tmp_path)
    repo.bump(BREAKING)
    comment = run(
        program, "check", "--base", "HEAD~1", "--format", "markdown", cwd=repo.path, code=1
    )
    assert "prefix:hold" in comment and "kit" in comment
    assert run(program, "--version", cwd=tmp_path) == f"drift-bot {__version__}\n"
    [installed] = tmp_path.glob("tool/lib/*/site-packages/drift_bot")
    assert (installed / "py.typed").exists()
    assert (installed / "templates/workflows/check.yml").exists()
