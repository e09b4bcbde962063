"""Changing the ranges in a scratch checkout's manifests, and listing a package's releases."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Protocol, cast

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import strings, table
from drift_bot.ecosystems.node.manifest import SECTIONS
from drift_bot.ecosystems.protocol import Installer


class NodeInstaller(Installer, Protocol):
    @property
    def OVERRIDES(self) -> tuple[str, ...]:
        """Where in package.json it takes the versions of transitive packages."""


def rewrite(
    context: InstallContext, files: list[Path], pins: Mapping[str, str], *, unbound: bool
) -> None:
    import nodesemver  # here, since most runs edit nothing

    if not (pins or unbound):
        return
    documents = {
        path: json.loads(path.read_bytes()) for path in files if path.name == "package.json"
    }
    own = {declared.get("name") for declared in documents.values()}
    direct = set()
    for ranges in (table(declared, s) for declared in documents.values() for s in SECTIONS):
        for name, spec in ranges.items():
            if name in pins:
                ranges[name] = pins[name]
                direct.add(name)
            elif unbound and name not in own and nodesemver.valid_range(spec, loose=False):
                ranges[name] = "*"
    for name, version in pins.items():
        overrides = documents[context.root / "package.json"]
        for key in cast(NodeInstaller, context.recipe.installer).OVERRIDES:
            overrides = overrides.setdefault(key, {})
        if name in overrides or name not in direct:
            overrides[name] = version
    for path, declared in documents.items():
        path.write_text(json.dumps(declared, indent=2) + "\n")


def releases(context: InstallContext, name: str, spec: str) -> Iterator[str]:
    """Newest first, without pre-releases."""
    import nodesemver

    spec = spec.replace("==", "").replace(",", " ")
    listed = json.loads(context.run(["npm", "view", "--json", "--", name, "versions"]).stdout)
    versions = [v for _, v in strings(listed) if "-" not in v and nodesemver.satisfies(v, spec)]
    yield from nodesemver.rsort(versions, loose=False)
