"""Every ecosystem, and what can be told of a file by asking them all."""

import posixpath
import re
from fnmatch import fnmatchcase, translate

from drift_bot.blame.inventory import Inventory
from drift_bot.blame.units import Accepts
from drift_bot.ecosystems.cargo import CARGO
from drift_bot.ecosystems.documents import facts
from drift_bot.ecosystems.go import GO
from drift_bot.ecosystems.node import packages as node_packages
from drift_bot.ecosystems.node.ecosystem import NODE
from drift_bot.ecosystems.protocol import Ecosystem
from drift_bot.ecosystems.python import requirements
from drift_bot.ecosystems.python.ecosystem import PYTHON
from drift_bot.git.revision import SUBMODULE, Revision, parent

ECOSYSTEMS = {ecosystem.name: ecosystem for ecosystem in (PYTHON, NODE, GO, CARGO)}

_PATTERNS = list(facts("manifests.toml")["dependency_files"])
for _ecosystem in ECOSYSTEMS.values():
    _PATTERNS += [*_ecosystem.manifests, *_ecosystem.file_names("locks")]
_DEPENDENCY_FILE = re.compile("|".join(map(translate, _PATTERNS)))


def names_dependencies(path: str) -> bool:
    """Tell, by its name alone, whether some tool takes packages or a runtime from a file."""
    return bool(_DEPENDENCY_FILE.match(posixpath.basename(path))) or _is_in_requirements(path)


def may_change_versions(base: Revision, head: Revision, path: str) -> bool:
    """Tell whether the change to a file may move a version. A manifest is read on both sides."""
    if any(side.files[path].mode == SUBMODULE for side in (base, head) if path in side.files):
        return True
    for ecosystem in ECOSYSTEMS.values():
        before, after = ecosystem.declarations(base, path), ecosystem.declarations(head, path)
        if before is not None or after is not None:
            return before != after
    return names_dependencies(path)


def ecosystem_installed_from(path: str) -> Ecosystem | None:
    """Find the ecosystem whose lock or manifest this is, by its name."""
    if _is_in_requirements(path):
        return PYTHON
    for ecosystem in ECOSYSTEMS.values():
        patterns = ecosystem.file_names("locks", "variants", "unlocked")
        patterns += ecosystem.manifests + ecosystem.unsupported_locks
        if any(fnmatchcase(posixpath.basename(path), pattern) for pattern in patterns):
            return ecosystem
    return None


def range_rule(inventory: Inventory) -> Accepts:
    """Pick the function that tests a version against this inventory's ranges."""
    return node_packages.accepts if inventory.nests else requirements.accepts


def _is_in_requirements(path: str) -> bool:
    # The suffix counts too, since an application may have a package called `requirements`.
    is_list = posixpath.splitext(path)[1] in ("", ".txt", ".in", ".pip")
    return is_list and posixpath.basename(parent(path)) == "requirements"
