"""The target's own `install` command; or nothing, where a project has no dependencies.

It is its own ecosystem and installer. The command may use either Python or Node.
"""

import re
import shutil
from collections.abc import Sequence

from msgspec.structs import replace

from drift_bot.blame.inventory import INTERPRETER, Inventory
from drift_bot.core.config.model import Target
from drift_bot.ecosystems import mentions
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.dependency_files import names_dependencies
from drift_bot.ecosystems.node import ecosystem as node
from drift_bot.ecosystems.node import packages as node_packages
from drift_bot.ecosystems.node.installation import NodeInstallation
from drift_bot.ecosystems.protocol import Installation, InstallerFiles
from drift_bot.ecosystems.python import ecosystem as python
from drift_bot.ecosystems.python import manifest, tools
from drift_bot.ecosystems.python.installation import PythonInstallation
from drift_bot.ecosystems.python.installers import pip
from drift_bot.ecosystems.python.venv import Venv
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import ancestors, parent

FILES = InstallerFiles()
# No file and no program selects it.
INSTALLERS = UNSUPPORTED_LOCKS = DEPENDENCY_FILES = SOURCE_SUFFIXES = PROGRAMS = ()
MANIFESTS = python.MANIFESTS

runtime = python.runtime
prepare = python.prepare
declarations = python.declarations

_SEEDS = {"pip", "setuptools"}  # what `ensurepip` brings
_INSTALLS = re.compile(r"\b(cd|install|sync|add|ci|sh|bash)\b")


def add_inputs(walk: InputWalk, target: Target) -> None:
    """A command of the user's own may read any file that it names, or that looks the part."""
    above = ancestors(target.folder)
    nearby = [path for path in walk.revision.files if parent(path) in above or walk.is_read(path)]
    walk.files.update(filter(names_dependencies, nearby))
    command = [target.install or ""]
    named = mentions.named_through_scripts(walk.revision, command, target.folder, _INSTALLS.search)
    # A script's line may name a folder for any reason, and that would make its files dependencies.
    in_command = mentions.named_in(walk.revision, command, target.folder)
    for path in sorted(in_command | (named & walk.revision.files.keys())):
        if path.endswith((".txt", ".in")):
            manifest.follow_requirements(walk, path)
        else:
            walk.add_paths([path])
    python.add_settings(walk, target)


def install(context: InstallContext) -> None:
    if context.target.install:
        # Without one of its own, `pip install` would find the machine's pip and install there.
        # `ensurepip` itself takes seconds, and Debian's Python comes without it.
        venv = tools.venv_of(context)
        library = venv.python.resolve().parents[1] / "lib" / venv.site_packages.parent.name
        bundled = [str(wheel) for wheel in library.glob("ensurepip/_bundled/*.whl")]
        pip.uv_pip(context, "install", *(bundled or ["pip"]))
        context.run(context.target.install)


def installations(context: InstallContext) -> Sequence[Installation]:
    venv = _venv(context)
    found: list[Installation] = [PythonInstallation(context, venv)]
    if not shutil.which("node"):
        return found
    nodes = list(node.installations(context))
    has_python_packages = venv.distributions().keys() - _SEEDS
    if not has_python_packages and (context.root / "node_modules").exists():
        return nodes + found
    return found + nodes


def with_unplanned(
    context: InstallContext, parts: Sequence[Installation], listed: Inventory
) -> Inventory:
    """Account for the user's own commands, which may install what no installer of ours did."""
    has_node = any(isinstance(part, NodeInstallation) for part in parts)
    if context.target.build and not has_node:
        folders = [context.checkout / folder for folder in ancestors(context.target.folder)]
        found, _ = node_packages.read_packages(folders)
        fixed = {name: replace(package, swappable=False) for name, package in found.items()}
        listed = replace(listed, packages=fixed | listed.packages)
    if context.recipe.lock is None and listed.packages.keys() <= {INTERPRETER, *_SEEDS}:
        return replace(listed, complete=False)
    return listed


def _venv(context: InstallContext) -> Venv:
    """The command may have made a virtual environment of its own."""
    for name in (".venv", "venv"):
        own = Venv(context.project / name)
        if context.target.install and own.python.exists():
            return own
    return tools.venv_of(context)
