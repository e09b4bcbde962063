"""A tree's virtual environment, uv, and the other programs that install Python projects."""

import shutil
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

from packaging.requirements import Requirement

from drift_bot.core.cache import key
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.environment import UV, with_path
from drift_bot.ecosystems.python.interpreter import search_path
from drift_bot.ecosystems.python.venv import Venv

_PRINT_PATH = "import shutil, sys; print(shutil.which(sys.argv[1]))"
_fetching = threading.Lock()


def venv_of(context: InstallContext) -> Venv:
    return Venv(context.folder / "venv")


def activated(env: Mapping[str, str], context: InstallContext, venv: Venv) -> dict[str, str]:
    active = {"VIRTUAL_ENV": str(venv.path), "UV_PROJECT_ENVIRONMENT": str(venv.path)}
    return with_path(env, [venv.python.parent, context.bin]) | active


def find(context: InstallContext, requirement: str) -> Path:
    """The user's own Poetry, PDM or Pipenv, and otherwise one from uv's cache."""
    found = shutil.which(Requirement(requirement).name, path=search_path())
    return Path(found) if found else fetch(context, requirement)


def fetch(context: InstallContext, requirement: str) -> Path:
    """Once in a run, however many trees and steps need it."""
    name = Requirement(requirement).name
    link = context.tools / f"{name}-{key(requirement)[:12]}"
    run = (UV, "tool", "run", "--python", sys.executable, "--from", requirement)
    with _fetching:
        if not link.is_symlink():
            try:
                done = context.run([*run, "python", "-c", _PRINT_PATH, name], cwd=context.tools)
            except Broken as error:
                raise Undetermined(f"could not fetch {name}", error.output) from error
            link.symlink_to(done.text)
    return link.readlink()
