"""The target's own `install` command; or nothing, where a project has no dependencies.

A command of the user's may use either Python or Node, and may put packages anywhere.
"""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from drift_bot.blame.inventory import Package, oldest_first
from drift_bot.ecosystems.node.ecosystem import NodePackages
from drift_bot.ecosystems.node.packages import copies_in
from drift_bot.ecosystems.protocol import InstallContext, Installer, Packages, Recipe
from drift_bot.ecosystems.python import ecosystem as python
from drift_bot.ecosystems.python import pip
from drift_bot.ecosystems.python.venv import Venv, venv_of
from drift_bot.ecosystems.registry import names_dependencies
from drift_bot.ecosystems.walk import InputWalk, named_in, named_through_scripts
from drift_bot.git.revision import ancestors, parent

# The lines of a script that may lead to an install.
_INSTALLS = re.compile(r"\b(cd|install|sync|add|ci|sh|bash)\b")


def recipe_in(folder: str) -> Recipe:
    return Recipe(_CUSTOM, _COMMAND, None, folder, folder)


def _add_inputs(walk: InputWalk) -> None:
    """Add each file that the user's command names, or that is named like a dependency file."""
    revision, target = walk.revision, walk.plan.target
    above = ancestors(target.folder)
    nearby = [path for path in revision.files if parent(path) in above or walk.covers(path)]
    walk.files.update(filter(names_dependencies, nearby))
    command = [target.install or ""]
    # A script's line may name a folder for any reason, and that would make its files dependencies.
    in_scripts = named_through_scripts(revision, command, target.folder, _INSTALLS.search)
    named = named_in(revision, command, target.folder) | (revision.files.keys() & in_scripts)
    for path in sorted(named):
        if path.endswith((".txt", ".in")):
            python.follow_requirements(walk, path)
        else:
            walk.add_paths([path])
    python.add_settings(walk)


def _install(context: InstallContext) -> list[Packages]:
    """Run the user's command, if any, and look for both Python's packages and Node's."""
    venv = venv_of(context)
    if context.target.install:
        provide_pip(context)
        context.run(context.target.install)
        # The command may have made a virtual environment of its own.
        for name in ("venv", ".venv"):
            if Venv(context.project / name).python.exists():
                venv = Venv(context.project / name)
    parts: list[Packages] = [python.PythonPackages(context, venv)]
    if shutil.which("node"):
        parts.append(NodePackages.of(context))
    # The first part gives the runtime that is reported.
    if (context.root / "node_modules").exists() and venv.distributions().keys() <= python.SEEDS:
        parts.reverse()
    return parts


def provide_pip(context: InstallContext) -> None:
    """Put pip in the tree, or `pip install` would find the machine's and install there."""
    venv = venv_of(context)
    if not (venv.site_packages / "pip").exists():
        # `ensurepip` itself takes seconds, and Debian's Python comes without it.
        library = venv.python.resolve().parents[1] / "lib" / venv.site_packages.parent.name
        bundled = [str(wheel) for wheel in library.glob("ensurepip/_bundled/pip*.whl")]
        pip.uv_pip(context, "install", *(bundled or ["pip"]))


def packages_elsewhere(root: Path, skipped: set[Path]) -> dict[str, Package]:
    """Find the packages that a command left anywhere below `root`. No mix can swap them."""
    versions: dict[str, set[str]] = {}
    for top, folders, files in os.walk(root):
        found = list(_packages_in(Path(top), folders))
        for name, version in found:
            versions.setdefault(name, set()).add(version)
        # A folder of nothing but packages is not searched any deeper. One that also has files may
        # be the project's source, as after `pip install --target .`.
        if found and not files:
            folders.clear()
        folders[:] = [name for name in folders if Path(top, name) not in skipped]
    return {name: Package(oldest_first(seen), swappable=False) for name, seen in versions.items()}


def _packages_in(folder: Path, names: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the name and version of each package that lies directly in a folder."""
    for name in names:
        if name.endswith(".dist-info"):
            package, _, version = name.removesuffix(".dist-info").partition("-")
            # A local project's version may come from git, and differ on every commit.
            origin = folder / name / "direct_url.json"
            if not (origin.is_file() and b'"dir_info"' in origin.read_bytes()):
                yield package.lower().replace("_", "-"), version
        # Go's and Bun's caches name a folder after the package and its version.
        elif match := re.match(r"(.+?)@(v?\d+\.\d+[^@]*)", name):
            yield match[1], match[2]
    if folder.name == "node_modules":
        for copy in copies_in(folder):
            if not (folder / copy.name).is_symlink() and "version" in copy.manifest:
                yield copy.name, copy.version


_COMMAND = Installer("custom")
# With nothing to install from, the tree is still given a Python.
_CUSTOM = replace(python.PYTHON, name="custom", add_inputs=_add_inputs, install=_install)
