"""Rust's crates. The target's `build` compiles."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from drift_bot.blame.inventory import Inventory, Need, Package, merged
from drift_bot.core import parse
from drift_bot.core.config.model import Target
from drift_bot.ecosystems import compiled, paths
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import array, dig, document, strings, table
from drift_bot.ecosystems.protocol import (
    Ecosystem,
    EcosystemFiles,
    Installer,
    InstallerFiles,
    Packages,
    Project,
)
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, ancestors, join, parent

_SECTIONS = ("dependencies", "build-dependencies", "dev-dependencies")
_CONFIG = ".cargo/config.toml"


def members(revision: Revision, root: str) -> tuple[str, ...]:
    workspace = table(document(revision, join(root, "Cargo.toml")), "workspace")
    patterns = [pattern for _, pattern in strings(workspace.get("members"))]
    patterns += [f"!{pattern}" for _, pattern in strings(workspace.get("exclude"))]
    return paths.workspace_members(revision, root, "Cargo.toml", patterns)


def name(revision: Revision, folder: str) -> str:
    return str(dig(document(revision, join(folder, "Cargo.toml")), "package", "name") or "")


def _follow(walk: InputWalk, file: str) -> None:
    declared = document(walk.revision, file)
    # A workspace's members are followed only where the project uses them.
    unused = set(members(walk.revision, parent(file)))
    shared = strings(dig(declared, "workspace", "dependencies"))
    own = strings([*_sections(declared), declared.get("patch")])
    walk.add_paths(join(parent(file), path) for key, path in own if key == "path")
    walk.add_paths({join(parent(file), path) for key, path in shared if key == "path"} - unused)
    # A virtual manifest builds all of them.
    if "package" not in declared and parent(file) == walk.recipe.project:
        walk.add_paths(unused)


def _sections(declared: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for holder in (declared, *table(declared, "target").values()):
        yield from (table(holder, section) for section in _SECTIONS)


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
        entries = map(table, array(parse.toml(text), "package"))
    except parse.Malformed:
        return []
    found = []
    for entry in entries:
        needs = tuple(need for _, need in strings(entry.get("dependencies")))
        source = str(entry.get("source", ""))
        found.append(Crate(str(entry.get("name")), str(entry.get("version")), source, needs))
    return found


def on_disk(context: InstallContext) -> list[Crate]:
    """Cargo writes a lock where the project has none."""
    file = context.root / "Cargo.lock"
    return crates(file.read_text(encoding="utf-8-sig", errors="replace")) if file.exists() else []


def own_names(context: InstallContext) -> dict[str, str]:
    """The folder of each crate that is the repository's own."""
    root = context.recipe.root
    folders = (root, context.recipe.project, *members(context.revision, root))
    return {name(context.revision, folder): folder for folder in folders}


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
    project = name(context.revision, context.recipe.project)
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
    needs = chain.from_iterable(crate.needs for crate in projects)
    direct = frozenset(need.partition(" ")[0] for need in needs)
    others = (Inventory({crate.name: package(crate)}) for crate in found if crate not in projects)
    return merged([Inventory({}, direct), *others])


def home(context: InstallContext) -> Path:
    """The CARGO_HOME of the tree's builds."""
    return context.folder / "cargo"


def _install(context: InstallContext) -> None:
    """Copy the crates into the tree, so that the build needs no registry and no credentials."""
    home(context).mkdir()
    if compiled.find("cargo", context.target):
        copied = context.run(
            ["cargo", "vendor", "--respect-source-config", home(context) / "crates"]
        )
        (home(context) / "config.toml").write_bytes(copied.stdout)


def _add_inputs(walk: InputWalk, target: Target) -> None:
    walk.add_lock()
    walk.add_settings(target.folder, (_CONFIG, "rust-toolchain", "rust-toolchain.toml"))
    for folder in ancestors(target.folder):
        sources = strings(document(walk.revision, join(folder, _CONFIG)).get("source"))
        vendored = (path for key, path in sources if key in ("directory", "local-registry"))
        walk.add_paths(join(folder, path) for path in vendored)


def _installed(context: InstallContext) -> list[Packages]:
    toolchain = _toolchain(context) if compiled.find("rustc", context.target) else None
    crates_used = used(context)
    listed = inventory(crates_used, own_names(context))
    # Cargo has brought the lock up to date with the manifest, if it was not.
    unmet = set()
    if context.recipe.has_lock:
        before = crates(context.revision.text(context.recipe.lock or ""))
        committed = {(crate.name, crate.version) for crate in before}
        new = (
            one for one in crates_used if one.source and (one.name, one.version) not in committed
        )
        unmet = {f"{crate.name} {crate.version}" for crate in new}
    listed = msgspec.structs.replace(
        listed,
        runtime=toolchain.name if toolchain else None,
        locked=context.recipe.has_lock and not unmet,
        unmet=tuple(sorted(unmet)),
    )
    return [compiled.CompiledPackages(toolchain, listed)]


def _toolchain(context: InstallContext) -> compiled.Toolchain:
    """Asked in the project, so that rustup takes the one in rust-toolchain.toml."""
    programs = Path(context.run(["rustc", "--print", "sysroot"], context.project).text, "bin")
    version = context.run([programs / "rustc", "--version"]).text.split()[1]
    env = {"CARGO_HOME": str(home(context))}
    return compiled.Toolchain(f"rust {version}", programs, env)


def _project(revision: Revision, folder: str) -> Project:
    """https://doc.rust-lang.org/cargo/reference/manifest.html"""
    file = join(folder, "Cargo.toml")
    if file not in revision.files:
        return Project()
    declared = document(revision, file)
    needs: set[str] = set()
    for section in _sections(declared):
        needs.update(str(dig(section, key, "package") or key) for key in section)
    has_needs = bool(declared.get("dependencies"))
    own_name = name(revision, folder)
    return Project(("Cargo.toml",), own_name, needs, has_needs, members(revision, folder))


_FILES = InstallerFiles(
    locks=("Cargo.lock",),
    unlocked=("Cargo.toml",),
    serves_workspace=True,
    package_ecosystem="cargo",
)
CARGO = Ecosystem(
    files=EcosystemFiles(
        manifests=("Cargo.toml",),
        dependency_files=("Cargo.toml", "Cargo.lock", "rust-toolchain", "rust-toolchain.toml"),
        source_suffixes=(".rs",),
        programs=("cargo",),
        secondary=True,
    ),
    installers=(Installer(_FILES, _install),),
    project=_project,
    follow=_follow,
    add_inputs=_add_inputs,
    runtime=lambda _revision, target, _recipe: compiled.find("cargo", target),
    prepare=lambda context: compiled.with_settings(context, "CARGO_", "RUSTUP_"),
    installed=_installed,
)
