"""package-lock.json, or a package.json with no lock."""

import contextlib
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from drift_bot.core.errors import DriftBotError
from drift_bot.trees import environment
from drift_bot.trees.cache import key
from drift_bot.trees.documents import document
from drift_bot.trees.installers.protocol import Hold
from drift_bot.trees.installers.site import Site
from drift_bot.trees.revision import join

_OPTIONS = ("--ignore-scripts", "--include=dev")


def install(site: Site) -> None:
    if not site.recipe.has_lock:
        site.run(["npm", "install", *_OPTIONS, f"--before={site.moment}"])
    elif not _update_snapshot(site):
        site.run(["npm", "ci", *_OPTIONS, "--prefer-offline"])
        if site.reviewed:
            _save_snapshot(site)


def relock(site: Site) -> None:
    if site.recipe.has_lock:
        site.run(["npm", "install", "--package-lock-only", *_OPTIONS])


def hold(packages: Sequence[Hold]) -> str:
    return hold_with(packages, "npm install --save-exact", "overrides", "npm install")


def hold_with(packages: Sequence[Hold], add: str, overrides: str, install: str) -> str:
    direct = [f"{p.name}@{p.version}" for p in packages if p.direct]
    others = [f"'{overrides}[{p.name}]={p.version}'" for p in packages if not p.direct]
    first = [f"npm pkg set {' '.join(others)}"] if others else []
    return " && ".join([*first, f"{add} {' '.join(direct)}" if direct else install])


# A snapshot is node_modules as `npm ci` left it, before anything ran. Starting from one, npm
# fetches only the packages whose integrity hash differs.


def _snapshot_name(site: Site) -> str:
    project = document(site.revision, join(site.recipe.root, "package.json")).get("name")
    settings = site.revision.read(join(site.recipe.root, ".npmrc")), environment.settings()
    return "node-modules-" + key(project, site.recipe.root, settings)


def _save_snapshot(site: Site) -> None:
    name = _snapshot_name(site)
    with contextlib.suppress(OSError, DriftBotError), site.caches[0].writing(name) as path:
        site.run(["tar", "-cf", path, "node_modules"])


def _update_snapshot(site: Site) -> bool:
    snapshot = next(filter(None, (cache.find(_snapshot_name(site)) for cache in site.caches)), None)
    if snapshot is None or (site.root / "node_modules").exists():
        return False
    # `npm install` would mend a lock that `npm ci` refuses, so have that judge the lock too.
    with ThreadPoolExecutor(1) as pool:
        judged = pool.submit(site.run, ["npm", "ci", "--dry-run", *_OPTIONS, "--prefer-offline"])
        try:
            site.run(["tar", "-xf", snapshot])
            site.run(["npm", "install", "--no-save", *_OPTIONS, "--prefer-offline"])
            judged.result()
        except DriftBotError:
            shutil.rmtree(site.root / "node_modules", ignore_errors=True)
            return False
    return True
