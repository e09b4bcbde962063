"""Packages that reached a tree by some other way than its install.

A launcher that a script or the program itself starts keeps its packages under HOME, and a build
may put some anywhere. Finding them afterwards needs no guess at what asked for them.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from drift_bot.core.tree import Tree

# Go's and Bun's caches name a folder after both.
_VERSIONED_FOLDER = re.compile(r"(.+?)@(v?\d+\.\d+[^@]*)")


def stray_packages(tree: Tree) -> dict[str, str]:
    """Their versions by name."""
    above = (tree.project, *tree.project.parents)
    skipped = {tree.checkout / ".git", *(folder / "node_modules" for folder in above)}
    if tree.python:
        skipped.add(tree.python.parents[1])
    versions: dict[str, set[str]] = {}
    for top, folders, _ in os.walk(tree.root):
        found = list(_packages_in(Path(top), folders))
        for name, version in found:
            versions.setdefault(name, set()).add(version)
        # What lies inside a package is its own business.
        if found and Path(top) not in above:
            folders.clear()
        folders[:] = [name for name in folders if Path(top, name) not in skipped]
    return {name: ", ".join(sorted(seen)) for name, seen in versions.items()}


def _packages_in(folder: Path, names: list[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        if name.endswith(".dist-info") and not _is_local_project(folder / name):
            package, _, version = name.removesuffix(".dist-info").partition("-")
            yield package.lower().replace("_", "-"), version
        elif match := _VERSIONED_FOLDER.match(name):
            yield match[1], match[2]
    if folder.name == "node_modules":
        for manifest in (*folder.glob("*/package.json"), *folder.glob("@*/*/package.json")):
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                version = json.loads(manifest.read_bytes())["version"]
                yield manifest.parent.relative_to(folder).as_posix(), str(version)


def _is_local_project(record: Path) -> bool:
    """Its version may come from git, and differ on every commit."""
    with contextlib.suppress(OSError):
        return b'"dir_info"' in (record / "direct_url.json").read_bytes()
    return False
