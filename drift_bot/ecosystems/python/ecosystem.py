"""Python, as an Ecosystem."""

from dataclasses import replace

from drift_bot.core.config.model import Target
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.environment import UV, installer_environment
from drift_bot.ecosystems.protocol import Installation, Manifests
from drift_bot.ecosystems.python import interpreter, lock_sources, manifest, tools
from drift_bot.ecosystems.python.installation import PythonInstallation, PythonInstaller
from drift_bot.ecosystems.python.installers import (
    pdm,
    pipenv,
    poetry,
    pylock,
    pyproject,
    requirements,
    uv,
)
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import join

# Of several manifests in a folder with no lock, the earliest installer's is taken.
INSTALLERS: tuple[PythonInstaller, ...] = (uv, poetry, pyproject, pdm, pipenv, pylock, requirements)
UNSUPPORTED_LOCKS = ("pixi.lock",)
DEPENDENCY_FILES = (
    *manifest.FILES,
    *("pylock*.toml", "*requirements*.txt", "*requirements*.in", "*constraints*.txt", "*.whl"),
    *("environment*.y*ml", "pixi.toml", "runtime.txt", ".python-version"),
    *("pip.conf", "pip.ini", ".condarc"),
)
SOURCE_SUFFIXES = (".py",)
PROGRAMS = (
    "python",
    "python3*",
    "uv",
    "uvx",
    "poetry",
    "pdm",
    "pipenv",
    "uvicorn",
    "gunicorn",
    "fastmcp",
)
MANIFESTS: Manifests = manifest
_SETTINGS = ("pyproject.toml", "uv.toml", "poetry.toml", "pdm.toml", ".python-version")

declarations = manifest.declarations
runtime = interpreter.find


def add_inputs(walk: InputWalk, target: Target) -> None:
    recipe = walk.recipe
    if script := manifest.script_file(recipe):
        walk.files.add(f"{script}.lock")
        walk.add_manifest(script)
    else:
        walk.add_lock()
    if lock := manifest.pylock_file(recipe):
        walk.add_manifest(lock)
    elif lock := manifest.requirements_file(recipe):
        manifest.follow_requirements(walk, lock)
    for file in lock_sources.command_of(walk.revision, recipe).lists:
        manifest.add_requirements(walk, file)
    walk.files.update(lock_sources.all_sources(walk.revision, recipe))
    add_settings(walk, target)


def add_settings(walk: InputWalk, target: Target) -> None:
    walk.add_settings(target.folder, _SETTINGS)
    walk.add_manifest(join(walk.recipe.root, "uv.toml"))
    if named := interpreter.declared(walk.revision, target, walk.recipe):
        walk.files.add(named.file)


def prepare(context: InstallContext) -> InstallContext:
    python = runtime(context.revision, context.target, context.recipe)
    venv = tools.venv_of(context)
    options = ("--no-project", "--no-config", "--python", python)
    context.run([UV, "venv", *options, venv.path], cwd=context.folder)
    return replace(context, env=tools.activated(installer_environment(), context, venv))


def installations(context: InstallContext) -> list[Installation]:
    return [PythonInstallation(context, tools.venv_of(context))]
