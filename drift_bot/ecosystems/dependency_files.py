"""Which file names look as if some tool takes dependencies or a runtime from them."""

import posixpath
import re
from fnmatch import translate

from drift_bot.ecosystems.registry import ECOSYSTEMS
from drift_bot.git.revision import parent

_OTHER_TOOLS = (
    *("*.lock", "Cargo.toml", "Gemfile", "go.mod", "go.sum", "pom.xml", "*.gradle*", "*.csproj"),
    *("composer.json", "Dockerfile*", "*.Dockerfile", "Containerfile*", "*compose.y*ml"),
    *(".tool-versions", "*mise.toml"),
)
_KNOWN = [pattern for ecosystem in ECOSYSTEMS.values() for pattern in ecosystem.DEPENDENCY_FILES]
_NAME = re.compile("|".join(map(translate, (*_KNOWN, *_OTHER_TOOLS))))


def names_dependencies(path: str) -> bool:
    in_requirements = posixpath.basename(parent(path)) == "requirements"
    return bool(_NAME.match(posixpath.basename(path))) or in_requirements
