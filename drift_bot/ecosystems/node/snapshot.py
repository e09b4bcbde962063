"""node_modules as `npm ci` left it, before anything ran, with the lock that it came from.

For the same lock, it needs no npm at all. For another, npm fetches only what differs.
"""

import contextlib
import platform
import re
import shutil
import sys
import tarfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from drift_bot.core import parse
from drift_bot.core.cache import key
from drift_bot.core.errors import DriftBotError
from drift_bot.ecosystems import environment
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import document, table
from drift_bot.ecosystems.node import manifest
from drift_bot.git.revision import join


def save(context: InstallContext) -> None:
    """Base's is kept for later runs. Any other is kept for this run, once blame repeats it."""
    name = _name(context) if context.reviewed else _name_in_run(context)
    cache = (context.reviewed and context.cache) or context.run_cache
    assert cache
    if not context.reviewed and not cache.find(f"{name}-seen"):
        cache.write(f"{name}-seen", b"")
        return
    if not context.reviewed and cache.find(name):
        return
    files = (*_sources(context), "node_modules")
    with (
        contextlib.suppress(OSError, DriftBotError),
        cache.writing(name) as path,
    ):
        context.run(["tar", "-cf", path, *files])


def restore(context: InstallContext, options: Sequence[str]) -> bool:
    """False if it must be left to `npm ci`."""
    found = _find(context)
    modules = context.root / "node_modules"
    if found is None or modules.exists():
        return False
    written = {name: (context.root / name).read_bytes() for name in _sources(context)}
    try:
        context.run(["tar", "-xf", found, "node_modules"])
        if _is_whole(context) and _was_made_from(found, written):
            return True
        context.run(["npm", "install", *options, "--package-lock", "--save", "--prefer-offline"])
        # Unlike `npm ci`, this mends a stale lock, and then the lock shows it.
        if _releases(context.lock.read_bytes()) <= _releases(written[context.lock.name]):
            return True
    except (DriftBotError, OSError, ValueError, tarfile.TarError):
        pass
    finally:
        for name, content in written.items():
            (context.root / name).write_bytes(content)
    shutil.rmtree(modules, ignore_errors=True)
    return False


def _find(context: InstallContext) -> Path | None:
    """Base never starts from what another side installed."""
    names = [_name(context)] if context.reviewed else [_name_in_run(context), _name(context)]
    caches = [cache for cache in (context.cache, context.run_cache) if cache]
    stored = (cache.find(name) for name, cache in product(names, caches))
    return next(filter(None, stored), None)


def _name(context: InstallContext) -> str:
    root, revision = context.recipe.root, context.revision
    project = document(revision, join(root, "package.json")).get("name")
    settings = revision.read(join(root, ".npmrc")), environment.settings()
    return "node-modules-" + key(project, root, settings, sys.platform, platform.machine())


def _name_in_run(context: InstallContext) -> str:
    return "node-modules-" + key(_name(context), context.revision.read(context.recipe.lock or ""))


def _sources(context: InstallContext) -> tuple[str, str]:
    return context.lock.name, "package.json"


def _is_whole(context: InstallContext) -> bool:
    """A workspace's members and local packages have manifests and node_modules of their own."""
    has_members = manifest.members(context.revision, context.recipe.root)
    return not has_members and not re.search(rb'"file:|"link"', context.lock.read_bytes())


def _was_made_from(snapshot: Path, files: dict[str, bytes]) -> bool:
    with tarfile.open(snapshot) as archive:
        # They come first, so the rest need not be read.
        for name, member in zip(files, archive, strict=False):
            stored = archive.extractfile(member) if member.isfile() else None
            if member.name != name or not stored or stored.read() != files[name]:
                return False
    return True


def _releases(lock: bytes) -> set[tuple[str, str]]:
    places = table(parse.json(lock), "packages").items()
    return {(place, str(table(entry).get("version"))) for place, entry in places if place}
