"""Cargo.lock, or a Cargo.toml with no lock."""

from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from drift_bot.blame.inventory import numbers
from drift_bot.ecosystems import compiled
from drift_bot.ecosystems.cargo import lock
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


def relock(context: InstallContext) -> None:
    context.run(["cargo", "update", "--workspace"])


def commands(context: InstallContext, versions: dict[str, str]) -> list[tuple[str, list[str]]]:
    """What sets these crates' versions, and in which folder; nothing if one is a local folder."""
    used, own = lock.used(context), lock.own_names(context)
    additions: dict[str, list[str]] = {}
    updates = []
    for name in _users_first(used):
        copies = [crate for crate in used if crate.name == name]
        if name not in versions or not copies:
            continue
        version = versions[name]
        # Of several, the one on the same line of releases.
        crate = max(copies, key=lambda one: _shared_parts(one.version, version))
        if not crate.source:
            return []
        wanted = {name, f"{name} {crate.version}"}
        users = [own[one.name] for one in used if one.name in own and wanted & set(one.needs)]
        if users and not crate.commit:
            # The manifest's lower bound may have been raised too.
            for folder in users:
                additions.setdefault(folder, []).append(f"{name}@={version}")
        else:
            which = f"{name}@{crate.version}" if len(copies) > 1 else name
            updates.append(["cargo", "update", "--package", which, "--precise", version])
    steps = [(folder, ["cargo", "add", *words]) for folder, words in additions.items()]
    return steps + [(context.recipe.root, words) for words in updates]


def _users_first(crates: list[lock.Crate]) -> list[str]:
    """Cargo will not lower a crate until those that need its new release have been lowered."""
    order: TopologicalSorter[str] = TopologicalSorter()
    for crate in crates:
        order.add(crate.name, *({need.partition(" ")[0] for need in crate.needs} - {crate.name}))
    try:
        return list(order.static_order())[::-1]
    except CycleError:  # through two versions of one crate, or a test's dependency
        return list(dict.fromkeys(crate.name for crate in crates))


def _shared_parts(one: str, other: str) -> list[bool]:
    return [mine == theirs for mine, theirs in zip(numbers(one), numbers(other), strict=False)]
