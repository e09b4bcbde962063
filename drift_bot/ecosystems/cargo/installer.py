"""Cargo.lock, or a Cargo.toml with no lock."""

from pathlib import Path

from drift_bot.ecosystems import compiled
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.protocol import InstallerFiles

FILES = InstallerFiles(
    locks=("Cargo.lock",),
    unlocked=("Cargo.toml",),
    serves_workspace=True,
    secondary=True,
    package_ecosystem="cargo",
)


def home(context: InstallContext) -> Path:
    """The CARGO_HOME of the tree's builds."""
    return context.folder / "cargo"


def install(context: InstallContext) -> None:
    """Copy the crates into the tree, so that the build needs no registry and no credentials."""
    home(context).mkdir()
    if compiled.find("cargo", context.target):
        copied = context.run(
            ["cargo", "vendor", "--respect-source-config", home(context) / "crates"]
        )
        (home(context) / "config.toml").write_bytes(copied.stdout)
