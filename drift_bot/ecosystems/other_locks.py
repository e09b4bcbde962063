"""The files that a target could be deployed from, besides the one that we chose."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import translate

from drift_bot.core.config.model import Target
from drift_bot.ecosystems import custom
from drift_bot.ecosystems.paths import is_for_development
from drift_bot.ecosystems.protocol import Ecosystem, Recipe
from drift_bot.ecosystems.python import ecosystem as python
from drift_bot.ecosystems.python.requirements_file import is_pin_list
from drift_bot.git.revision import Revision, ancestors, is_within, parent


def other_locks(
    revision: Revision, target: Target, recipe: Recipe, among: Iterable[str]
) -> frozenset[str]:
    """Those of `among` that could be its lock. Leave out of it the files that the install reads."""
    if target.lock or target.install or target.remote_url:
        return frozenset()  # the user has said what to install
    # With nothing to install from, the tree is still given a Python.
    ecosystem: Ecosystem = python if recipe.ecosystem is custom else recipe.ecosystem
    kinds = [installer.FILES for installer in ecosystem.INSTALLERS]
    named = _shape(
        [name for kind in kinds for name in kind.locks + kind.variants if "/" not in name]
    )
    maybe = _shape([name for kind in kinds for name in kind.on_request])
    possible = [
        path
        for path in revision.files.keys() & among
        if named.match(name := posixpath.basename(path)) or maybe.match(name)
    ]
    if not possible:
        return frozenset()
    return frozenset(
        path
        for path in _within_reach(revision, ecosystem, recipe, possible)
        if named.match(posixpath.basename(path)) or is_pin_list(revision, path)
    )


def _shape(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)")


def _within_reach(
    revision: Revision, ecosystem: Ecosystem, recipe: Recipe, files: list[str]
) -> list[str]:
    """Those beside the project, or in a folder of it that is no project itself, such as deploy/."""
    # A project with no lock of its own may be installed from one further up.
    homes = [recipe.project, recipe.root] if recipe.has_lock else ancestors(recipe.project)
    endings = (*ecosystem.SOURCE_SUFFIXES, *ecosystem.MANIFESTS.FILES)
    code = {parent(path) for path in revision.files if path.endswith(endings)}
    with_code = {place for folder in code for place in ancestors(folder)}
    found = []
    for path in files:
        home = next((folder for folder in homes if is_within(path, folder)), None)
        if home is None or is_for_development(path.removeprefix(f"{home}/")):
            continue
        if parent(path) == home or parent(path) not in with_code:
            found.append(path)
    return found
