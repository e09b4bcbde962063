"""Changing the ranges in a scratch checkout's manifests, and listing a package's releases."""

import itertools
import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Protocol, cast

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import json_file, strings, table
from drift_bot.ecosystems.node.manifest import SECTIONS
from drift_bot.ecosystems.protocol import Installer


class NodeInstaller(Installer, Protocol):
    def force(
        self, context: InstallContext, pins: Mapping[str, str], direct: Collection[str]
    ) -> None:
        """Override these packages' versions. The manifests already ask for those in `direct`."""


def rewrite(
    context: InstallContext, files: list[Path], pins: Mapping[str, str], *, unbound: bool
) -> None:
    if not (pins or unbound):
        return
    documents = {path: json_file(path) for path in files if path.name == "package.json"}
    own = {declared.get("name") for declared in documents.values()}
    direct = set()
    for declared, section in itertools.product(documents.values(), SECTIONS):
        ranges = table(declared, section)
        for name, spec in ranges.items():
            if name in pins:
                ranges[name] = pins[name]
                direct.add(name)
            elif unbound and name not in own and _is_range(spec):
                ranges[name] = "*"
    for path, declared in documents.items():
        _write(path, declared)
    cast(NodeInstaller, context.recipe.installer).force(context, pins, direct)


def _is_range(spec: str) -> bool:
    import nodesemver  # here, since most runs edit nothing

    return spec.startswith("catalog:") or bool(nodesemver.valid_range(spec, loose=False))


def force_in_manifest(
    context: InstallContext, keys: tuple[str, ...], pins: Mapping[str, str], direct: Collection[str]
) -> None:
    """For an installer that takes overrides from the root's package.json, under these keys."""
    path = context.root / "package.json"
    declared = json_file(path)
    if forced := needed_overrides(table(declared, *keys), pins, direct):
        overrides = declared
        for key in keys:
            overrides = overrides.setdefault(key, {})
        overrides.update(forced)
        _write(path, declared)


def needed_overrides(
    present: Collection[str], pins: Mapping[str, str], direct: Collection[str]
) -> dict[str, str]:
    return {name: pins[name] for name in pins if name in present or name not in direct}


def _write(path: Path, declared: object) -> None:
    path.write_text(json.dumps(declared, indent=2) + "\n")


def releases(context: InstallContext, name: str, spec: str) -> Iterator[str]:
    """Newest first, without pre-releases."""
    import nodesemver

    spec = spec.replace("==", "").replace(",", " ")
    listed = json.loads(context.run(["npm", "view", "--json", "--", name, "versions"]).stdout)
    released = [version for _, version in strings(listed) if "-" not in version]
    versions = [version for version in released if nodesemver.satisfies(version, spec)]
    yield from nodesemver.rsort(versions, loose=False)
