"""Programs that users may lack and CI must have."""

import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest
from uv import find_uv_bin

from drift_bot.core.config.model import Target
from drift_bot.core.tree import Tree
from drift_bot.render.program import Program
from drift_bot.sandbox import obstacle


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need_program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


def need_sandbox():
    """Tests that use a provider's real name call this first."""
    if problem := _why_runs_share_our_network():
        missing(f"runs cannot be contained here: {problem}")


@cache
def _why_runs_share_our_network():
    if obstacle():
        return obstacle()
    with tempfile.TemporaryDirectory() as folder:
        tree = Tree(Path(folder), Path(folder), Path(folder), {"PATH": os.environ["PATH"]})
        with (
            Program(tree, Target(command="readlink /proc/self/ns/net")).open_run() as run,
            run.start() as child,
        ):
            theirs = child.wait().text
    is_apart = theirs.startswith("net:") and theirs != str(Path("/proc/self/ns/net").readlink())
    return None if is_apart else "a run has our network namespace"


def need_python(version):
    return _find_python(version) or missing(f"Python {version} is not installed")


@cache
def _find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in pyenv.glob(f"versions/{version}.*/bin/python"):
        return python
    found = subprocess.run(
        [find_uv_bin(), "python", "find", "--system", "--no-project", version],
        capture_output=True,
        text=True,
    )
    return Path(found.stdout.strip()) if found.returncode == 0 else None
