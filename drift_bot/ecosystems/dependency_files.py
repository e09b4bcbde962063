"""Whether a file, or a change to it, can bear on what some tool installs."""

import posixpath
import re
from fnmatch import translate

from drift_bot.ecosystems.registry import ECOSYSTEMS
from drift_bot.git.revision import SUBMODULE, Revision, parent

_OTHER_TOOLS = (
    *("*.lock", "Cargo.toml", "Gemfile", "go.mod", "go.sum", "pom.xml", "*.gradle*", "*.csproj"),
    *("composer.json", "Dockerfile*", "*.Dockerfile", "Containerfile*", "*compose.y*ml"),
    *(".tool-versions", "*mise.toml"),
)
_KNOWN = [pattern for ecosystem in ECOSYSTEMS.values() for pattern in ecosystem.DEPENDENCY_FILES]
_NAME = re.compile("|".join(map(translate, (*_KNOWN, *_OTHER_TOOLS))))


def names_dependencies(path: str) -> bool:
    """By its name alone."""
    name = posixpath.basename(path)
    # A folder of this name may be an application's own package, too.
    in_requirements = posixpath.basename(parent(path)) == "requirements"
    is_list = posixpath.splitext(name)[1] in ("", ".txt", ".in", ".pip")
    return bool(_NAME.match(name)) or (in_requirements and is_list)


def may_change_versions(base: Revision, head: Revision, path: str) -> bool:
    """For a file that differs. A manifest is cleared only by reading both copies of it."""
    entries = [side.files[path] for side in (base, head) if path in side.files]
    if any(entry.mode == SUBMODULE for entry in entries):
        return True
    for ecosystem in ECOSYSTEMS.values():
        before, after = (ecosystem.declarations(side, path) for side in (base, head))
        if before is not None or after is not None:
            return before != after
    return names_dependencies(path)
