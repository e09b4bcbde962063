"""The command that keeps Node packages back, in whichever projects of a workspace use them."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from drift_bot.blame.inventory import numbers
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import table
from drift_bot.ecosystems.holds import in_folder
from drift_bot.ecosystems.node import manifest
from drift_bot.ecosystems.node.packages import PackageCopy, accepts, reachable
from drift_bot.ecosystems.protocol import Hold

Override = tuple[str | None, str]
"""The package in whose dependencies a version is forced, None for all; and the forced package."""


@dataclass(frozen=True)
class Commands:
    """How one package manager is told."""

    install: str
    add: str
    """Saves exactly the version that it is given."""
    override: Callable[[Mapping[Override, str]], str]
    add_at_workspace_root: str = ""
    set_field: str = "npm pkg set"


def set_fields(fields: Mapping[str, str], command: str = "npm pkg set") -> str:
    return f"{command} {shlex.join(f'{key}={value}' for key, value in fields.items())}"


def set_overrides(overrides: Mapping[Override, str], command: str = "npm pkg set") -> str:
    """In the table of npm and Bun, where a package's overrides stand under its name."""
    fields = {}
    for (parent, name), spec in overrides.items():
        fields[f"overrides[{parent}][{name}]" if parent else f"overrides[{name}]"] = spec
    return set_fields(fields, command)


@dataclass
class _Changes:
    additions: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By folder, what to give the package manager's `add`."""
    fields: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    """By folder, what to set in package.json."""
    overrides: dict[Override, str] = field(default_factory=dict)


def command(context: InstallContext, packages: Sequence[Hold], commands: Commands) -> str:
    changes, root = _changes(context, packages), context.recipe.root
    steps = [
        in_folder(folder, set_fields(own, commands.set_field))
        for folder, own in changes.fields.items()
    ]
    for folder, words in changes.additions.items():
        is_workspace_root = folder == root and bool(manifest.members(context.revision, root))
        option = commands.add_at_workspace_root if is_workspace_root else ""
        steps.append(in_folder(folder, f"{commands.add}{option} {shlex.join(words)}"))
    # Last, since npm refuses an override that differs from the project's own requirement.
    if changes.overrides:
        steps.append(in_folder(root, commands.override(changes.overrides)))
    if changes.overrides or changes.fields:
        steps.append(in_folder(root, commands.install))
    return " && ".join(steps)


def _changes(context: InstallContext, packages: Sequence[Hold]) -> _Changes:
    copies = reachable(dict.fromkeys((context.project, context.root)))
    held = {package.name for package in packages}
    overridden = held & manifest.overridden(context.revision, context.recipe.root)
    changes = _Changes()
    for package in packages:
        name = package.name
        spec = f">={package.version} {package.bound}" if package.bound else package.version
        users, has_other_users = _users(copies, package)
        if not users:  # head has dropped it
            changes.additions[context.recipe.project].append(f"{name}@{package.version}")
            continue
        projects = [user for user in users if user.is_own]
        for project in projects:
            folder = project.folder.relative_to(context.checkout.resolve()).as_posix()
            wanted = _keeping_alias(project.specs[name], spec)
            # `add` would save a caret range in place of a bound, and an override may forbid it.
            if package.bound or overridden:
                changes.fields[folder] |= dict.fromkeys(_fields(project, name), wanted)
            else:
                changes.additions[folder].append(f"{name}@{wanted}")
        # A peer is whatever the project has, and a package that is held brings its own back.
        parents = {
            user.name
            for user in users
            if not user.is_own and name not in table(user.manifest, "peerDependencies")
        }
        if parents and has_other_users and name not in overridden:
            # Those on another release line must stay on it.
            changes.overrides |= {(parent, name): spec for parent in sorted(parents - held)}
        elif parents or name in overridden or not projects:
            changes.overrides[None, name] = spec
    return changes


def _users(copies: Iterable[PackageCopy], held: Hold) -> tuple[list[PackageCopy], bool]:
    """Those that use the release which replaced the held one, and whether any uses another."""
    found = [
        (copy, used.version)
        for copy in copies
        if held.name in copy.specs and (used := copy.resolve(held.name))
    ]
    versions = sorted({version for _, version in found}, key=numbers)
    if not versions:
        return [], False
    newer = (version for version in versions if numbers(version) > numbers(held.version))
    moved = next(newer, versions[0])
    users = [
        copy
        for copy, version in found
        if version == moved or (not copy.is_own and accepts(copy.specs[held.name], held.version))
    ]
    return users, len(users) < len(found)


def _fields(project: PackageCopy, name: str) -> list[str]:
    sections = (
        section for section in manifest.SECTIONS if name in table(project.manifest, section)
    )
    return [f"{section}[{name}]" for section in sections]


def _keeping_alias(old: str, spec: str) -> str:
    """`"zod3": "npm:zod@^3"` must go on naming zod."""
    if not old.startswith("npm:") or "@" not in old[5:]:
        return spec
    return f"{old.rpartition('@')[0]}@{spec}"
