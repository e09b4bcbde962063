"""Rust, as an Ecosystem."""

from pathlib import Path

import msgspec

from drift_bot.core.config.model import Target
from drift_bot.ecosystems import compiled
from drift_bot.ecosystems.cargo import installer, lock, manifest
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import document, strings
from drift_bot.ecosystems.protocol import Installation, Installer, Manifests, Recipe
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, ancestors, join

INSTALLERS: tuple[Installer, ...] = (installer,)
UNSUPPORTED_LOCKS = ()
DEPENDENCY_FILES = ("Cargo.toml", "Cargo.lock", "rust-toolchain", "rust-toolchain.toml")
SOURCE_SUFFIXES = (".rs",)
PROGRAMS = ("cargo",)
MANIFESTS: Manifests = manifest
_CONFIG = ".cargo/config.toml"


def declarations(revision: Revision, file: str) -> None:
    """Nearly all of a Cargo.toml can bear on what is compiled."""


def add_inputs(walk: InputWalk, target: Target) -> None:
    walk.add_lock()
    walk.add_settings(target.folder, (_CONFIG, "rust-toolchain", "rust-toolchain.toml"))
    for folder in ancestors(target.folder):
        sources = strings(document(walk.revision, join(folder, _CONFIG)).get("source"))
        vendored = (path for key, path in sources if key in ("directory", "local-registry"))
        walk.add_paths(join(folder, path) for path in vendored)


def runtime(revision: Revision, target: Target, recipe: Recipe) -> Path | None:
    return compiled.find("cargo", target)


def prepare(context: InstallContext) -> InstallContext:
    return compiled.with_settings(context, "CARGO_", "RUSTUP_")


def installations(context: InstallContext) -> list[Installation]:
    toolchain = _toolchain(context) if compiled.find("rustc", context.target) else None
    used = lock.used(context)
    listed = lock.inventory(used, lock.own_names(context))
    # Cargo has brought the lock up to date with the manifest, if it was not.
    unmet = set()
    if context.recipe.has_lock:
        before = lock.crates(context.revision.text(context.recipe.lock or ""))
        committed = {(crate.name, crate.version) for crate in before}
        new = (one for one in used if one.source and (one.name, one.version) not in committed)
        unmet = {f"{crate.name} {crate.version}" for crate in new}
    listed = msgspec.structs.replace(
        listed,
        runtime=toolchain.name if toolchain else None,
        locked=context.recipe.has_lock and not unmet,
        unmet=tuple(sorted(unmet)),
    )
    return [compiled.CompiledInstallation(context, toolchain, listed)]


def _toolchain(context: InstallContext) -> compiled.Toolchain:
    """Asked in the project, so that rustup takes the one in rust-toolchain.toml."""
    programs = Path(context.run(["rustc", "--print", "sysroot"], context.project).text, "bin")
    version = context.run([programs / "rustc", "--version"]).text.split()[1]
    env = {"CARGO_HOME": str(installer.home(context))}
    return compiled.Toolchain(f"rust {version}", programs, env)
