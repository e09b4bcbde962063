"""package-lock.json, or a package.json with no lock."""

import contextlib
import shlex
import shutil
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from drift_bot.core.cache import key
from drift_bot.core.errors import DriftBotError
from drift_bot.ecosystems import environment
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import document
from drift_bot.ecosystems.node import editing, holding, staleness
from drift_bot.ecosystems.protocol import Hold, InstallerFiles
from drift_bot.git.revision import join

FILES = InstallerFiles(
    locks=("package-lock.json", "npm-shrinkwrap.json"),
    unlocked=("package.json",),
    serves_workspace=True,
    package_ecosystem="npm",
)

_OPTIONS = ("--ignore-scripts", "--include=dev")


def install(context: InstallContext) -> None:
    if not context.recipe.has_lock:
        context.run(["npm", "install", *_OPTIONS, f"--before={context.moment}"])
    elif not _update_snapshot(context):
        clean_install = ["npm", "ci", *_OPTIONS, "--prefer-offline"]
        staleness.install_or_repair(context, lambda: context.run(clean_install))
        if context.reviewed:
            _save_snapshot(context)


def relock(context: InstallContext) -> None:
    if context.recipe.has_lock:
        context.run(["npm", "install", "--package-lock-only", *_OPTIONS])


def hold(context: InstallContext, packages: Sequence[Hold]) -> str:
    # npm may keep what the lock has, in spite of a new override, until it is told to look again.
    # https://github.com/npm/cli/issues/4232
    update = shlex.join(["npm", "update", *(package.name for package in packages)])
    commands = holding.Commands(update, "npm install --save-exact", _override)
    return holding.command(context, packages, commands)


def _override(overrides: Mapping[holding.Override, str]) -> str:
    return holding.set_fields(holding.nested("overrides", overrides))


def force(context: InstallContext, pins: Mapping[str, str], direct: Collection[str]) -> None:
    editing.force_in_manifest(context, ("overrides",), pins, direct)


# A snapshot is node_modules as `npm ci` left it, before anything ran. Starting from one, npm
# fetches only the packages whose integrity hash differs.


def _snapshot_name(context: InstallContext) -> str:
    project = document(context.revision, join(context.recipe.root, "package.json")).get("name")
    settings = context.revision.read(join(context.recipe.root, ".npmrc")), environment.settings()
    return "node-modules-" + key(project, context.recipe.root, settings)


def _save_snapshot(context: InstallContext) -> None:
    name = _snapshot_name(context)
    with contextlib.suppress(OSError, DriftBotError), context.caches[0].writing(name) as path:
        context.run(["tar", "-cf", path, "node_modules"])


def _update_snapshot(context: InstallContext) -> bool:
    snapshot = next(
        filter(None, (cache.find(_snapshot_name(context)) for cache in context.caches)), None
    )
    if snapshot is None or (context.root / "node_modules").exists():
        return False
    # `npm install` would mend a lock that `npm ci` refuses, so have that judge the lock too.
    with ThreadPoolExecutor(1) as pool:
        judged = pool.submit(context.run, ["npm", "ci", "--dry-run", *_OPTIONS, "--prefer-offline"])
        try:
            context.run(["tar", "-xf", snapshot])
            context.run(["npm", "install", "--no-save", *_OPTIONS, "--prefer-offline"])
            judged.result()
        except DriftBotError:
            shutil.rmtree(context.root / "node_modules", ignore_errors=True)
            return False
    return True
