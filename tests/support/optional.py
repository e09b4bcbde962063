"""Programs that users may lack and CI must have."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
from uv import find_uv_bin


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need_program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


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
