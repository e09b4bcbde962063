"""Editing a Node project's ranges and overrides, and listing a package's releases."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import nodesemver
from msgspec.structs import replace

from drift_bot.blame.inventory import numbers, oldest_first, reachable_from
from drift_bot.core import parse
from drift_bot.ecosystems.documents import dig, document, table, texts
from drift_bot.ecosystems.node import installers, manifest
from drift_bot.ecosystems.node.manifest import PNPM_SETTINGS
from drift_bot.ecosystems.node.packages import accepts
from drift_bot.ecosystems.protocol import InstallContext, InstallPlan
from drift_bot.editors.edit import Edit, Others, edit_file, with_value
from drift_bot.git.revision import join

# Where a range is written: a file, and then the keys that lead to it.
_Place = tuple[str, ...]


def apply(context: InstallContext, edits: Sequence[Edit], others: Others) -> None:
    if context.recipe.has_lock and any(edit.bound for edit in edits):
        # Given a range, a resolver takes the newest release in it, but keeps one that is locked.
        # So the exact versions are locked first.
        _edit_and_relock(context, [replace(edit, bound=None) for edit in edits], others)
    elif context.recipe.has_lock and others != "stay":
        context.lock.unlink()
    _edit_and_relock(context, edits, others)


def _edit_and_relock(context: InstallContext, edits: Sequence[Edit], others: Others) -> None:
    """Change the project's own ranges, add overrides where those are not enough, and lock."""
    declared = _declared_ranges(context)
    values: dict[_Place, str] = {}
    if others == "latest":
        for place, old in declared.items():
            if nodesemver.valid_range(old, loose=False):
                values[place] = "*"
    forced = _overridden(context)

    to_update = []
    # An edit with no version needs nothing, since the installer drops what is no longer needed.
    for edit in (edit for edit in edits if edit.version):
        own = {place: old for place, old in declared.items() if place[-1] == edit.name}
        for place, old in own.items():
            only_if_it_objects = edit.follows or "peerDependencies" in place
            if not (only_if_it_objects and accepts(old, edit.version)):
                values[place] = _range(edit, old)
        if edit.name in forced or (not edit.follows and (edit.every_copy or not own)):
            # npm refuses an override that differs from the project's own range.
            wanted = _range(edit, next(iter(own.values()), ""))
            # An override that the project has already is for every user, and stays so.
            users = () if edit.name in forced else edit.users
            for user in users or [""]:
                values[_override(context, edit.name, user)] = wanted
            if not edit.bound:
                to_update.append(edit.name)

    for (file, *keys), value in values.items():
        change = partial(with_value, keys=keys, value=value, is_json=file.endswith(".json"))
        edit_file(context.checkout, file, change)
    context.recipe.installer.relock(context)
    if to_update and context.uses("npm") and context.recipe.has_lock:
        # npm may keep what the lock has, in spite of a new override, until it looks again.
        # https://github.com/npm/cli/issues/4232
        context.run(["npm", "update", "--package-lock-only", "--ignore-scripts", *to_update])


def _overridden(plan: InstallPlan) -> set[str]:
    """Name the packages whose version the project forces, in any package manager's way."""
    root = plan.in_root("package.json")
    names = set(table(root, "resolutions"))
    for holder in (root, root.get("pnpm"), plan.in_root(PNPM_SETTINGS)):
        names.update(table(holder, "overrides"))
    return names


def _range(edit: Edit, old: str) -> str:
    """Write the range that replaces `old`."""
    # `"zod3": "npm:zod@^3"` must go on naming zod.
    alias = "".join(re.findall(r"^npm:@?[^@]+@", old))
    # A project that pins exactly goes on doing so.
    if not edit.bound or nodesemver.valid(old.removeprefix(alias), loose=False):
        return f"{alias}{edit.version}"
    return f"{alias}>={edit.version} {edit.bound}"


def _declared_ranges(plan: InstallPlan) -> dict[_Place, str]:
    """Find the ranges of the target's project, the workspace's root, and the members they use."""
    revision, recipe = plan.revision, plan.recipe
    project = partial(manifest.project, revision)
    members = {project(folder).name: folder for folder in project(recipe.root).members}

    def used_by(folder: str) -> list[str]:
        return [members[name] for name in members if name in project(folder).needs]

    found: dict[_Place, str] = {}
    folders = reachable_from([recipe.project, recipe.root], used_by)
    for folder, section in product(folders, manifest.SECTIONS):
        file = join(folder, "package.json")
        for name, written in table(document(revision, file), section).items():
            if str(written).startswith("catalog:"):
                found |= _in_catalog(plan, written.removeprefix("catalog:"), name)
            elif name not in members:
                found[file, section, name] = str(written)
    return found


def _in_catalog(plan: InstallPlan, catalog: str, name: str) -> dict[_Place, str]:
    """Find a range in a workspace's catalog, which pnpm, Yarn and Bun each keep elsewhere."""
    tables = [["catalogs", catalog or "default"]]
    if catalog in ("", "default"):
        tables.append(["catalog"])
    found = {}
    files = (PNPM_SETTINGS, ".yarnrc.yml", "package.json")
    for file, keys in product(files, tables + [["workspaces", *keys] for keys in tables]):
        if written := dig(plan.in_root(file), *keys, name):
            found[join(plan.recipe.root, file), *keys, name] = str(written)
    return found


def _override(context: InstallContext, name: str, user: str) -> _Place:
    """Say where this package manager is told to force a version: for one `user`, or for all."""
    file = join(context.recipe.root, "package.json")
    route = [user, name] if user else [name]
    if context.uses("yarn"):
        if user and not installers.is_modern_yarn(context):
            route.insert(0, "**")
        return file, "resolutions", "/".join(route)
    if not context.uses("pnpm"):
        return file, "overrides", *route
    # pnpm 11 reads overrides from pnpm-workspace.yaml alone, which pnpm has read since 10.5. Under
    # pnpm 10, that file is used only where the project has taken to it.
    # https://pnpm.io/settings#overrides
    settings = join(context.recipe.root, PNPM_SETTINGS)
    version = numbers(installers.provide_pnpm(context).version)
    has_moved = settings in context.revision.files and not installers.has_old_pnpm_settings(context)
    if version >= [11] or (has_moved and version >= [10, 20]):
        return settings, "overrides", ">".join(route)
    return file, "pnpm", "overrides", ">".join(route)


def releases(context: InstallContext, name: str, spec: str) -> Iterator[str]:
    spec = spec.replace("==", "").replace(",", " ")
    listed = parse.json(context.run(["npm", "view", "--json", "--", name, "versions"]).stdout)
    for version in reversed(oldest_first(texts(listed))):
        if "-" not in version and nodesemver.satisfies(version, spec):
            yield version
