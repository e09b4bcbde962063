"""A script that lists its dependencies in its own header (PEP 723), with uv's lock or without."""

import shutil
from pathlib import Path

from drift_bot.core.errors import DriftBotError
from drift_bot.core.process import Finished
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.environment import UV
from drift_bot.ecosystems.python import (
    manifest,
    missing_wheels,
    script_header,
    staleness,
    tools,
)
from drift_bot.ecosystems.python.installers import pip

FILES = manifest.SCRIPT_FILES


def install(context: InstallContext) -> None:
    script = _script(context)
    with missing_wheels.explained(context):
        if context.recipe.has_lock:
            _uv(context, script, "sync", "--active", "--frozen")
        else:
            pip.as_of_moment(context, lambda *cut: _uv(context, script, "sync", "--active", *cut))
    script_header.disable(script)


def unmet(context: InstallContext) -> list[str]:
    # A copy, since the tree's own no longer has its header.
    script = _script(context).with_name(f".unmet-{_script(context).name}")
    lock = script.with_name(f"{script.name}.lock")
    script.write_bytes(context.revision.read(_name(context)) or b"")
    shutil.copy(context.lock, lock)
    try:
        _uv(context, script, "lock", "--locked", "--offline")
    except DriftBotError:
        dry_run = ("sync", "--active", "--dry-run", "--inexact")
        return staleness.from_dry_run(context, lambda: _uv(context, script, *dry_run))
    finally:
        script.unlink()
        lock.unlink()
    return []


def relock(context: InstallContext) -> None:
    if context.recipe.has_lock:
        _uv(context, _script(context), "lock")


def _name(context: InstallContext) -> str:
    name = manifest.script_file(context.recipe)
    assert name
    return name


def _script(context: InstallContext) -> Path:
    return context.checkout / _name(context)


def _uv(context: InstallContext, script: Path, *arguments: str) -> Finished:
    python = tools.venv_of(context).python
    return context.run([UV, *arguments, "--script", script, "--python", python])
