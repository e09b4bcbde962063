"""The crates in a Cargo.lock that one project builds with."""

import tomllib
from collections.abc import Collection
from dataclasses import dataclass

from drift_bot.blame.inventory import Inventory, Need, Package, merged
from drift_bot.ecosystems.cargo import manifest
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import array, strings, table


@dataclass(frozen=True)
class Crate:
    name: str
    version: str
    source: str
    """Empty for one in a local folder."""
    needs: tuple[str, ...]
    """Each a name, and then a version where the lock has several."""

    @property
    def commit(self) -> str:
        return self.source.partition("#")[2] if self.source.startswith("git+") else ""


def crates(text: str) -> list[Crate]:
    """A lock that is malformed is for Cargo to refuse."""
    try:
        entries = map(table, array(tomllib.loads(text), "package"))
    except (ValueError, RecursionError):
        return []
    return [
        Crate(
            name=str(entry.get("name")),
            version=str(entry.get("version")),
            source=str(entry.get("source", "")),
            needs=tuple(need for _, need in strings(entry.get("dependencies"))),
        )
        for entry in entries
    ]


def on_disk(context: InstallContext) -> list[Crate]:
    """Cargo writes a lock where the project has none."""
    file = context.root / "Cargo.lock"
    return crates(file.read_text(encoding="utf-8-sig", errors="replace")) if file.exists() else []


def own_names(context: InstallContext) -> dict[str, str]:
    """The folder of each crate that is the repository's own."""
    root = context.recipe.root
    folders = (root, context.recipe.project, *manifest.members(context.revision, root))
    return {manifest.name(context.revision, folder): folder for folder in folders}


def reachable(locked: list[Crate], starts: Collection[str]) -> list[Crate]:
    """The local crates of these names, and what they need. Each comes after one that needs it."""
    by_need: dict[str, list[Crate]] = {}
    for crate in locked:
        for key in (crate.name, f"{crate.name} {crate.version}"):
            by_need.setdefault(key, []).append(crate)
    found = [crate for crate in locked if crate.name in starts and not crate.source]
    seen = set(found)
    for crate in found:
        for need in crate.needs:
            new = [one for one in by_need.get(need.partition(" (")[0], ()) if one not in seen]
            found += new
            seen.update(new)
    return found


def used(context: InstallContext) -> list[Crate]:
    project = manifest.name(context.revision, context.recipe.project)
    # From a workspace's root, `cargo build -p` can build any member.
    is_member = project and context.recipe.project != context.recipe.root
    return reachable(on_disk(context), [project] if is_member else own_names(context))


def inventory(found: list[Crate], own: Collection[str]) -> Inventory:
    def package(crate: Crate) -> Package:
        needs = tuple(Need(need.partition(" ")[0], "") for need in crate.needs)
        return Package(
            (crate.version,),
            needs,
            origin=crate.commit[:12],
            swappable=False,
            reference=crate.commit,
        )

    projects = [crate for crate in found if crate.name in own and not crate.source]
    direct = frozenset(need.partition(" ")[0] for crate in projects for need in crate.needs)
    others = (Inventory({crate.name: package(crate)}) for crate in found if crate not in projects)
    return merged([Inventory({}, direct), *others])
