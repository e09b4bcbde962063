"""Which projects share a lock file, in uv, npm, pnpm and yarn workspaces."""

import posixpath
import re
from fnmatch import fnmatchcase
from functools import lru_cache

from drift_bot.ecosystems.documents import array, document, strings
from drift_bot.git.revision import Revision, is_within, join, parent

# pnpm-workspace.yaml's `packages:` list, in block or flow style.
_PNPM_PACKAGES = re.compile(r"^packages:(.*(?:\n(?:[ \t#-].*|\s*$))*)", re.MULTILINE)
_YAML_COMMENT = re.compile(r"(^|\s)#.*")


@lru_cache(maxsize=256)
def members(revision: Revision, root: str, manifest: str) -> tuple[str, ...]:
    """The member folders of the workspace at `root`; none if it is not one."""
    patterns = _patterns(revision, root, manifest)
    if not patterns:
        return ()
    wanted = [join(root, pattern) for pattern in patterns if not pattern.startswith("!")]
    excluded = [join(root, pattern[1:]) for pattern in patterns if pattern.startswith("!")]
    folders = (parent(path) for path in revision.files if posixpath.basename(path) == manifest)
    return tuple(
        folder
        for folder in folders
        if is_within(folder, root) and _matches(folder, wanted) and not _matches(folder, excluded)
    )


def _patterns(revision: Revision, root: str, manifest: str) -> list[str]:
    declared = document(revision, join(root, manifest))
    if manifest == "pyproject.toml":
        listed = {
            prefix: array(declared, "tool", "uv", "workspace", key)
            for prefix, key in (("", "members"), ("!", "exclude"))
        }
        return [prefix + pattern for prefix, pattern in strings(listed)]
    pnpm = _PNPM_PACKAGES.search(revision.text(join(root, "pnpm-workspace.yaml")))
    words = re.findall(r"""[^\s'",\[\]]+""", _YAML_COMMENT.sub("", pnpm[1])) if pnpm else []
    own = [pattern for key, pattern in strings(declared.get("workspaces")) if key != "nohoist"]
    return own + [word for word in words if word != "-"]


def _matches(folder: str, patterns: list[str]) -> bool:
    return any(
        fnmatchcase(folder, pattern)
        and ("**" in pattern or folder.count("/") == pattern.count("/"))
        for pattern in patterns
    )
