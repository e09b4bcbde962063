"""The target's own `install` command; or nothing, where a project has no dependencies.

It is its own ecosystem and installer. The command may use either Python or Node.
"""

import shutil
from collections.abc import Sequence
from typing import NoReturn

from drift_bot.core.config.model import Target
from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.dependency_files import names_dependencies
from drift_bot.ecosystems.node import ecosystem as node
from drift_bot.ecosystems.protocol import Installation, InstallerFiles
from drift_bot.ecosystems.python import ecosystem as python
from drift_bot.ecosystems.python import manifest, tools
from drift_bot.ecosystems.python.installation import PythonInstallation
from drift_bot.ecosystems.python.installers import pip
from drift_bot.ecosystems.python.venv import Venv
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import ancestors, join, parent

FILES = InstallerFiles()
INSTALLERS = UNSUPPORTED_LOCKS = DEPENDENCY_FILES = ()  # no file selects it
MANIFESTS = python.MANIFESTS

runtime = python.runtime
prepare = python.prepare
exact_version = python.exact_version
hold = pip.constraints


def add_inputs(walk: InputWalk, target: Target) -> None:
    """A command of the user's own may read any file that it names, or that looks the part."""
    above = ancestors(target.folder)
    nearby = [path for path in walk.revision.files if parent(path) in above or walk.is_read(path)]
    walk.files.update(filter(names_dependencies, nearby))
    for word in manifest.WORD.findall(target.install or ""):
        path = join(target.folder, word)
        if path.endswith(".txt"):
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
    found: list[Installation] = [PythonInstallation(context, _venv(context))]
    if shutil.which("node"):
        found += node.installations(context)
    return found


def _venv(context: InstallContext) -> Venv:
    """The command may have made a virtual environment of its own."""
    for name in (".venv", "venv"):
        own = Venv(context.project / name)
        if context.target.install and own.python.exists():
            return own
    return tools.venv_of(context)


def _refuse_upgrade(*_arguments: object, **_options: object) -> NoReturn:
    raise Undetermined("a target with its own `install` cannot be upgraded")


releases = rewrite = relock = _refuse_upgrade
