"""The command that keeps Node packages back, in whichever projects of a workspace use them."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from drift_bot.blame.inventory import numbers
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import table
from drift_bot.ecosystems.holds import in_folder
from drift_bot.ecosystems.node.manifest import SECTIONS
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


def command(context: InstallContext, packages: Sequence[Hold], commands: Commands) -> str:
    copies = reachable(dict.fromkeys((context.project, context.root)))
    held = {package.name for package in packages}
    additions: dict[str, list[str]] = defaultdict(list)
    fields: dict[str, dict[str, str]] = defaultdict(dict)
    overrides: dict[Override, str] = {}
    for package in packages:
        spec = f">={package.version} {package.bound}" if package.bound else package.version
        users, others = _users(copies, package)
        if not users:  # head has dropped it
            additions[context.recipe.project].append(f"{package.name}@{package.version}")
            continue
        for user in (user for user in users if user.is_own):
            folder = user.folder.relative_to(context.checkout.resolve()).as_posix()
            wanted = _keeping_alias(user.specs[package.name], spec)
            if package.bound:  # `add` would save a caret range in its place
                fields[folder] |= dict.fromkeys(_fields(user, package.name), wanted)
            else:
                additions[folder].append(f"{package.name}@{wanted}")
        # A peer is whatever the project has, and a package that is held brings its own back.
        parents = {
            user.name
            for user in users
            if not user.is_own and package.name not in table(user.manifest, "peerDependencies")
        }
        if parents or not any(user.is_own for user in users):
            # Those on another release line must stay on it.
            scopes = sorted(parents - held) if others and parents else [None]
            overrides |= {(scope, package.name): spec for scope in scopes}

    root = context.recipe.root
    steps = [
        in_folder(folder, set_fields(own, commands.set_field)) for folder, own in fields.items()
    ]
    for folder, words in additions.items():
        is_workspace_root = folder == root and _has_members(context)
        option = commands.add_at_workspace_root if is_workspace_root else ""
        steps.append(in_folder(folder, f"{commands.add}{option} {shlex.join(words)}"))
    # Last, since npm refuses an override that differs from the project's own requirement.
    if overrides:
        steps.append(in_folder(root, commands.override(overrides)))
    if overrides or fields:
        steps.append(in_folder(root, commands.install))
    return " && ".join(steps)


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
    sections = (section for section in SECTIONS if name in table(project.manifest, section))
    return [f"{section}[{name}]" for section in sections]


def _keeping_alias(old: str, spec: str) -> str:
    """`"zod3": "npm:zod@^3"` must go on naming zod."""
    if not old.startswith("npm:") or "@" not in old[5:]:
        return spec
    return f"{old.rpartition('@')[0]}@{spec}"


def _has_members(context: InstallContext) -> bool:
    return bool(context.recipe.ecosystem.MANIFESTS.members(context.revision, context.recipe.root))
