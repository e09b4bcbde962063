"""The target's own `install` command; or nothing, where a project has no dependencies.

A command of the user's may use either Python or Node, and may put packages anywhere.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from drift_bot.blame.inventory import Package, oldest_first
from drift_bot.core import parse
from drift_bot.core.config.model import Target
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.node.ecosystem import NODE
from drift_bot.ecosystems.protocol import (
    EcosystemFiles,
    Installer,
    InstallerFiles,
    Packages,
    Recipe,
)
from drift_bot.ecosystems.python import manifest, pip
from drift_bot.ecosystems.python.ecosystem import PYTHON, SEEDS, PythonPackages, add_settings
from drift_bot.ecosystems.python.venv import Venv, venv_of
from drift_bot.ecosystems.registry import names_dependencies
from drift_bot.ecosystems.walk import InputWalk, named_in, named_through_scripts
from drift_bot.git.revision import ancestors, parent

_INSTALLS = re.compile(r"\b(cd|install|sync|add|ci|sh|bash)\b")
# Go's and Bun's caches name a folder after both.
_VERSIONED_FOLDER = re.compile(r"(.+?)@(v?\d+\.\d+[^@]*)")


def recipe_in(folder: str) -> Recipe:
    return Recipe(CUSTOM, CUSTOM.installers[0], None, folder, folder)


def provide_pip(context: InstallContext) -> None:
    """Without one of its own, `pip install` would find the machine's pip and install there."""
    venv = venv_of(context)
    if not (venv.site_packages / "pip").exists():
        # `ensurepip` itself takes seconds, and Debian's Python comes without it.
        library = venv.python.resolve().parents[1] / "lib" / venv.site_packages.parent.name
        bundled = [str(wheel) for wheel in library.glob("ensurepip/_bundled/pip*.whl")]
        pip.uv_pip(context, "install", *(bundled or ["pip"]))


def packages_elsewhere(root: Path, skipped: set[Path]) -> dict[str, Package]:
    """Those that a command left anywhere below `root`. No mix can swap them."""
    versions: dict[str, set[str]] = {}
    for top, folders, files in os.walk(root):
        found = list(_packages_in(Path(top), folders))
        for name, version in found:
            versions.setdefault(name, set()).add(version)
        # What lies inside a package is its own business, but `--target .` mixes it with the source.
        if found and not files:
            folders.clear()
        folders[:] = [name for name in folders if Path(top, name) not in skipped]
    return {name: Package(oldest_first(seen), swappable=False) for name, seen in versions.items()}


def _packages_in(folder: Path, names: list[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        if name.endswith(".dist-info") and not _is_local_project(folder / name):
            package, _, version = name.removesuffix(".dist-info").partition("-")
            yield package.lower().replace("_", "-"), version
        elif match := _VERSIONED_FOLDER.match(name):
            yield match[1], match[2]
    if folder.name == "node_modules":
        for file in (*folder.glob("*/package.json"), *folder.glob("@*/*/package.json")):
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                if not file.parent.is_symlink():
                    version = parse.json(file.read_bytes())["version"]
                    yield file.parent.relative_to(folder).as_posix(), str(version)


def _is_local_project(record: Path) -> bool:
    """Its version may come from git, and differ on every commit."""
    with contextlib.suppress(OSError):
        return b'"dir_info"' in (record / "direct_url.json").read_bytes()
    return False


def _add_inputs(walk: InputWalk, target: Target) -> None:
    """A command of the user's own may read any file that it names, or that looks the part."""
    above = ancestors(target.folder)
    nearby = [path for path in walk.revision.files if parent(path) in above or walk.covers(path)]
    walk.files.update(filter(names_dependencies, nearby))
    command = [target.install or ""]
    named = named_through_scripts(walk.revision, command, target.folder, _INSTALLS.search)
    # A script's line may name a folder for any reason, and that would make its files dependencies.
    in_command = named_in(walk.revision, command, target.folder)
    for path in sorted(in_command | (named & walk.revision.files.keys())):
        if path.endswith((".txt", ".in")):
            manifest.follow_requirements(walk, path)
        else:
            walk.add_paths([path])
    add_settings(walk, target)


def _install(context: InstallContext) -> None:
    if context.target.install:
        provide_pip(context)
        context.run(context.target.install)


def _installed(context: InstallContext) -> Sequence[Packages]:
    venv = venv_of(context)
    # The command may have made a virtual environment of its own.
    for name in ("venv", ".venv") if context.target.install else ():
        if Venv(context.project / name).python.exists():
            venv = Venv(context.project / name)
    python = PythonPackages(context, venv)
    if not shutil.which("node"):
        return [python]
    [node] = NODE.installed(context)
    has_python_packages = venv.distributions().keys() - SEEDS
    if not has_python_packages and (context.root / "node_modules").exists():
        return [node, python]
    return [python, node]


# With nothing to install from, the tree is still given a Python.
CUSTOM = replace(
    PYTHON,
    files=EcosystemFiles(manifests=PYTHON.files.manifests),
    installers=(Installer(InstallerFiles(), _install),),
    add_inputs=_add_inputs,
    installed=_installed,
)
