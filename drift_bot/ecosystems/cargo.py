"""Rust's crates. They are only fetched, and the target's `build` compiles."""

from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from drift_bot.blame.inventory import Inventory, Need, Package, merged, reachable_from
from drift_bot.core import parse
from drift_bot.ecosystems import compiled, paths
from drift_bot.ecosystems.documents import array, dig, document, table, texts
from drift_bot.ecosystems.protocol import Ecosystem, InstallContext, Installer, Packages, Project
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, ancestors, join, parent

_SECTIONS = ("dependencies", "build-dependencies", "dev-dependencies")
_CONFIG = ".cargo/config.toml"


class Crate(msgspec.Struct, frozen=True):
    """One entry of a Cargo.lock."""

    name: str
    version: str
    source: str = ""
    """Empty for a crate in a local folder."""
    dependencies: tuple[str, ...] = ()
    """Each is a name, and then a version where the lock has several."""

    @property
    def needs(self) -> list[str]:
        """The names of its dependencies."""
        return [entry.partition(" ")[0] for entry in self.dependencies]

    @property
    def commit(self) -> str:
        return self.source.partition("#")[2] if self.source.startswith("git+") else ""


def _crates(lock: str | bytes) -> list[Crate]:
    try:
        return msgspec.convert(array(parse.toml(lock), "package"), list[Crate])
    except (parse.Malformed, msgspec.ValidationError):
        return []  # it is for Cargo to refuse


def own_crates(context: InstallContext) -> dict[str, str]:
    """Map the name of each crate that is the repository's own to its folder."""
    revision, recipe = context.revision, context.recipe
    folders = (recipe.root, recipe.project, *_project(revision, recipe.root).members)
    return {_project(revision, folder).name: folder for folder in folders}


def used(context: InstallContext) -> list[Crate]:
    """List the target's crate and all that it needs, by the lock as Cargo last wrote it."""
    lock = context.root / "Cargo.lock"
    locked = _crates(lock.read_bytes()) if lock.exists() else []
    # A crate's `dependencies` name another by its name alone, or by its name and version.
    by_entry: dict[str, list[Crate]] = {}
    for crate in locked:
        for entry in (crate.name, f"{crate.name} {crate.version}"):
            by_entry.setdefault(entry, []).append(crate)

    def needs_of(crate: Crate) -> list[Crate]:
        found: list[Crate] = []
        for entry in crate.dependencies:
            found += by_entry.get(entry.partition(" (")[0], ())  # a source may follow in brackets
        return found

    # From a workspace's root, `cargo build -p` can build any member.
    names = [_project(context.revision, context.recipe.project).name]
    if context.project == context.root or not names[0]:
        names = list(own_crates(context))
    starts = [crate for crate in locked if crate.name in names and not crate.source]
    return reachable_from(starts, needs_of)


def _install(context: InstallContext) -> list[Packages]:
    if not (compiled.toolchain(context) and compiled.toolchain(context, "rustc")):
        return [compiled.CompiledPackages(_inventory(context, None))]
    # The crates are copied into the tree, so that the build needs no registry and no credentials.
    home = context.folder / "cargo"
    home.mkdir()
    copied = context.run(["cargo", "vendor", "--respect-source-config", home / "crates"])
    (home / "config.toml").write_bytes(copied.stdout)
    # rustc is asked in the project, so that rustup takes the one in rust-toolchain.toml.
    programs = Path(context.run(["rustc", "--print", "sysroot"], context.project).text, "bin")
    version = context.run([programs / "rustc", "--version"]).text.split()[1]
    listed = _inventory(context, f"rust {version}")
    return [compiled.CompiledPackages(listed, [programs], {"CARGO_HOME": str(home)})]


def _inventory(context: InstallContext, runtime: str | None) -> Inventory:
    """List the crates that the target uses, and those that the committed lock lacks."""
    own = own_crates(context)
    has_lock = context.recipe.has_lock
    committed = {(crate.name, crate.version) for crate in _crates(context.lock_text)}
    direct = set()
    unmet = set()
    parts = []
    for crate in used(context):
        if crate.name in own and not crate.source:
            direct.update(crate.needs)
            continue
        needs = tuple(Need(name, "") for name in crate.needs)
        commit = crate.commit
        package = Package((crate.version,), needs, commit[:12], swappable=False, reference=commit)
        parts.append(Inventory({crate.name: package}))
        # Cargo has brought the lock up to date with the manifest, if it was not.
        if has_lock and crate.source and (crate.name, crate.version) not in committed:
            unmet.add(f"{crate.name} {crate.version}")
    is_locked = has_lock and not unmet
    whole = Inventory({}, frozenset(direct), runtime, locked=is_locked, unmet=tuple(sorted(unmet)))
    return merged([whole, *parts])  # this joins the several versions of one crate


@lru_cache(maxsize=256)
def _project(revision: Revision, folder: str) -> Project:
    """Read a Cargo.toml. https://doc.rust-lang.org/cargo/reference/manifest.html"""
    file = join(folder, "Cargo.toml")
    declared = document(revision, file)
    needs: set[str] = set()
    for section in _sections(declared):
        # A dependency can be renamed, and `package` then gives its real name.
        needs.update(str(dig(section, key, "package") or key) for key in section)
    members = paths.workspace_members(revision, file, table(declared, "workspace"))
    name = str(dig(declared, "package", "name") or "")
    return Project(file in revision.files, name, needs, bool(declared.get("dependencies")), members)


def _sections(declared: dict[str, Any]) -> list[dict[str, Any]]:
    """List a manifest's tables of dependencies, with those for particular platforms."""
    holders = (declared, *table(declared, "target").values())
    return [table(holder, section) for holder, section in product(holders, _SECTIONS)]


def _follow(walk: InputWalk, file: str) -> None:
    """Add the crates that a manifest takes from folders of the repository."""
    declared = document(walk.revision, file)
    folder = parent(file)
    own = texts([*_sections(declared), declared.get("patch")], "path")
    walk.add_paths(join(folder, path) for path in own)
    # A workspace's members are followed only where the project uses them.
    members = _project(walk.revision, folder).members
    shared = texts(dig(declared, "workspace", "dependencies"), "path")
    walk.add_paths({join(folder, path) for path in shared}.difference(members))
    # A manifest with no package of its own builds all of them.
    if "package" not in declared and folder == walk.plan.recipe.project:
        walk.add_paths(members)


def _add_inputs(walk: InputWalk) -> None:
    walk.add_lock()
    walk.add_settings(_CONFIG, "rust-toolchain", "rust-toolchain.toml")
    # Cargo's settings can replace a registry with a folder of vendored crates.
    for folder in ancestors(walk.plan.target.folder):
        sources = document(walk.revision, folder, _CONFIG).get("source")
        walk.add_paths(join(folder, path) for path in texts(sources, "directory", "local-registry"))


_CARGO = Installer(
    "cargo",
    locks=("Cargo.lock",),
    unlocked=("Cargo.toml",),
    serves_workspace=True,
    package_ecosystem="cargo",
)
CARGO = Ecosystem(
    name="cargo",
    installers=(_CARGO,),
    manifests=("Cargo.toml",),
    source_suffixes=(".rs",),
    programs="cargo",
    secondary=True,
    project=_project,
    follow=_follow,
    add_inputs=_add_inputs,
    runtime=compiled.toolchain,
    prepare=compiled.prepare,
    install=_install,
)
