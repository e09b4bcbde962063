"""A lock that is behind its manifest. The installer says so, and its repair shows where."""

import re
from collections import Counter
from collections.abc import Callable
from typing import cast

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import document, table
from drift_bot.ecosystems.failures import StaleLock
from drift_bot.ecosystems.node import manifest
from drift_bot.ecosystems.protocol import Locker
from drift_bot.git.revision import join


def install_or_repair(context: InstallContext, install: Callable[[], object]) -> None:
    """A lock that was stale before the change must not stop the check, so measure it repaired."""
    try:
        install()
    except StaleLock:
        cast(Locker, context.recipe.installer).relock(context)
        install()


def unmet(context: InstallContext) -> tuple[str, ...]:
    """What the manifests ask for that the installer had to write into the lock."""
    lock, revision = context.recipe.lock, context.revision
    if not (lock and context.recipe.has_lock):
        return ()
    before, after = revision.read(lock) or b"", context.lock.read_bytes()
    if before == after:
        return ()
    added = b"\n".join(Counter(after.splitlines()) - Counter(before.splitlines()))
    # In every format, a quote, an `@` or a colon follows a package's name.
    names = set(re.findall(r"""(@?[\w./-]+)["'@:]""", added.decode(errors="replace")))
    root = context.recipe.root
    requirements = {
        f"{name}@{spec}"
        for folder in (root, *manifest.members(revision, root))
        for section in manifest.SECTIONS
        for name, spec in table(document(revision, join(folder, "package.json")), section).items()
        if name in names
    }
    return tuple(sorted(requirements)) or ("other ranges or overrides",)
