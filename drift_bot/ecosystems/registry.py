"""Every ecosystem, and what can be told of a file by asking them all."""

import posixpath
import re
from fnmatch import fnmatchcase, translate
from itertools import chain

from drift_bot.blame.inventory import Inventory
from drift_bot.blame.units import Accepts
from drift_bot.ecosystems.cargo import CARGO
from drift_bot.ecosystems.go import GO
from drift_bot.ecosystems.node import packages as node_packages
from drift_bot.ecosystems.node.ecosystem import NODE
from drift_bot.ecosystems.protocol import Ecosystem, file_names
from drift_bot.ecosystems.python import packages as python_packages
from drift_bot.ecosystems.python.ecosystem import PYTHON
from drift_bot.git.revision import SUBMODULE, Revision, parent

ECOSYSTEMS: dict[str, Ecosystem] = {"python": PYTHON, "node": NODE, "go": GO, "cargo": CARGO}

_OF_OTHER_TOOLS = (
    *("*.lock", "Gemfile", "pom.xml", "*.gradle*", "*.csproj", "composer.json"),
    *("Dockerfile*", "*.Dockerfile", "Containerfile*", "*compose.y*ml"),
    *(".tool-versions", "*mise.toml"),
)
_KNOWN = chain.from_iterable(one.files.dependency_files for one in ECOSYSTEMS.values())
_DEPENDENCY_FILE = re.compile("|".join(map(translate, (*_KNOWN, *_OF_OTHER_TOOLS))))


def names_dependencies(path: str) -> bool:
    """Whether some tool takes packages or a runtime from a file, by its name alone."""
    return bool(_DEPENDENCY_FILE.match(posixpath.basename(path))) or _is_in_requirements(path)


def may_change_versions(base: Revision, head: Revision, path: str) -> bool:
    """For a file that differs. A manifest is cleared only by reading both copies of it."""
    if any(side.files[path].mode == SUBMODULE for side in (base, head) if path in side.files):
        return True
    for ecosystem in ECOSYSTEMS.values():
        before, after = (ecosystem.declarations(side, path) for side in (base, head))
        if before is not None or after is not None:
            return before != after
    return names_dependencies(path)


def ecosystem_installed_from(path: str) -> Ecosystem | None:
    """The one whose lock or manifest this is, by its name."""
    if _is_in_requirements(path):
        return PYTHON
    name = posixpath.basename(path)
    for ecosystem in ECOSYSTEMS.values():
        patterns = [*ecosystem.files.manifests, *ecosystem.files.unsupported_locks]
        patterns += file_names(ecosystem.installers, "locks", "variants", "unlocked")
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            return ecosystem
    return None


def range_rule(inventory: Inventory) -> Accepts:
    """What tells whether a range in this inventory accepts a version. Go's and Rust's have none."""
    return node_packages.accepts if inventory.nests else python_packages.accepts


def _is_in_requirements(path: str) -> bool:
    """A folder of that name may be an application's own package, too."""
    is_list = posixpath.splitext(path)[1] in ("", ".txt", ".in", ".pip")
    return is_list and posixpath.basename(parent(path)) == "requirements"
