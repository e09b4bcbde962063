"""What the installers that use uv's pip interface share."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from drift_bot.core.errors import Broken
from drift_bot.core.process import Finished
from drift_bot.ecosystems.context import InstallContext, each
from drift_bot.ecosystems.documents import dig, document
from drift_bot.ecosystems.environment import UV
from drift_bot.ecosystems.protocol import Hold
from drift_bot.ecosystems.python import tools
from drift_bot.git.revision import ancestors, join

# uv does not read pip's settings, and these projects are mostly installed with pip.
_PIP_SETTINGS = {"PIP_INDEX_URL": "UV_INDEX_URL", "PIP_EXTRA_INDEX_URL": "UV_EXTRA_INDEX_URL"}


def uv_pip(
    context: InstallContext, verb: str, *arguments: str | Path, cwd: Path | None = None
) -> Finished:
    given = {own: os.environ[name] for name, own in _PIP_SETTINGS.items() if name in os.environ}
    env = {name: value for name, value in given.items() if name not in os.environ}
    python = tools.venv_of(context).python
    return context.run([UV, "pip", verb, "--python", python, *arguments], cwd, **env)


def install_as_of_moment(context: InstallContext, *arguments: str | Path) -> None:
    if not _has_own_cutoff(context):
        try:
            uv_pip(context, "install", f"--exclude-newer={context.moment}", *arguments)
        except Broken as error:
            # On an index that publishes no upload times, a cut-off excludes everything.
            if "No solution" not in error.output and "upload date" not in error.output:
                raise
        else:
            return
    uv_pip(context, "install", *arguments)


def _has_own_cutoff(context: InstallContext) -> bool:
    folders = ancestors(context.recipe.root)
    files = [join(folder, name) for folder in folders for name in ("pyproject.toml", "uv.toml")]
    in_files = any("exclude-newer" in context.revision.text(file) for file in files)
    return in_files or "UV_EXCLUDE_NEWER" in os.environ


def selection(context: InstallContext) -> list[str]:
    return each("--extra", context.target.extras) + each("--group", context.target.groups)


def is_package(context: InstallContext) -> bool:
    declared = document(context.revision, join(context.recipe.project, "pyproject.toml"))
    if dig(declared, "tool", "uv", "package") is False:
        return False
    builds = "build-system" in declared or (context.project / "setup.py").exists()
    return builds or bool(dig(declared, "project", "scripts"))


def add_project(context: InstallContext) -> None:
    """Lists of requirements often leave out the project, whose scripts and src/ are needed."""
    installed = {found.folder for found in tools.venv_of(context).distributions().values()}
    if is_package(context) and context.project not in installed:
        # Nobody asked for it, so it may never have been meant to build.
        with contextlib.suppress(Broken):
            uv_pip(context, "install", "--no-deps", "--editable", context.project)


def pins(packages: Sequence[Hold], separator: str = " ") -> str:
    return separator.join(f"{package.name}=={package.version}" for package in packages)


def constraints(context: InstallContext, packages: Sequence[Hold]) -> str:
    return pins(packages, "\n")
