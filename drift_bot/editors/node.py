"""Editing a Node project's ranges and overrides, and listing a package's releases."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import nodesemver

from drift_bot.core import parse
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import dig, document, strings, table
from drift_bot.ecosystems.node import manifest
from drift_bot.ecosystems.node.installers import pnpm_overrides_in_manifest
from drift_bot.ecosystems.node.packages import accepts
from drift_bot.editors.edit import Edit, EditedFiles, Others
from drift_bot.editors.json_yaml import with_value
from drift_bot.git.revision import join

# `"zod3": "npm:zod@^3"` must go on naming zod.
_ALIAS = re.compile(r"npm:@?[^@]+@|")


class _Place(NamedTuple):
    file: str
    keys: tuple[str, ...]


def apply(context: InstallContext, edits: Sequence[Edit], others: Others) -> None:
    files = EditedFiles(context.checkout)
    if context.recipe.has_lock and any(edit.bound for edit in edits):
        # Given a range, a resolver takes the newest release in it, but keeps one that is locked.
        _edit_and_relock(context, files, [replace(edit, bound=None) for edit in edits], others)
        files.restore()
    elif context.recipe.has_lock and others != "stay":
        context.lock.unlink()
    _edit_and_relock(context, files, edits, others)


def _edit_and_relock(
    context: InstallContext, files: EditedFiles, edits: Sequence[Edit], others: Others
) -> None:
    declared = list(_declared_ranges(context))
    values: dict[_Place, str] = {}
    if others == "latest":
        values = {place: "*" for place, old in declared if nodesemver.valid_range(old, loose=False)}
    overridden = []
    for edit in edits:
        if edit.version is None:
            continue
        own = [(place, old) for place, old in declared if place.keys[-1] == edit.name]
        for place, old in own:
            only_if_it_objects = edit.follows or "peerDependencies" in place.keys
            if not (only_if_it_objects and accepts(old, edit.version)):
                values[place] = _range(edit, old)
        is_overridden = edit.name in manifest.overridden(context.revision, context.recipe.root)
        if is_overridden or (not edit.follows and (edit.every_copy or not own)):
            # npm refuses an override that differs from the project's own range.
            wanted = _range(edit, own[0][1] if own else "")
            for user in edit.users if edit.users and not is_overridden else [None]:
                values[_override(context, edit.name, user)] = wanted
            if context.recipe.has_lock and not edit.bound:
                overridden.append(edit.name)

    for place, value in values.items():
        _set(files, place, value)
    context.recipe.installer.relock(context)
    if overridden and context.lock.name in ("package-lock.json", "npm-shrinkwrap.json"):
        # npm may keep what the lock has, in spite of a new override, until it looks again.
        # https://github.com/npm/cli/issues/4232
        context.run(["npm", "update", "--package-lock-only", "--ignore-scripts", *overridden])


def _set(files: EditedFiles, place: _Place, value: str) -> None:
    is_json = place.file.endswith(".json")
    files.edit(place.file, lambda text: with_value(text, place.keys, value, is_json=is_json))


def _range(edit: Edit, old: str) -> str:
    alias = _ALIAS.match(old)
    assert alias
    # A project that pins exactly goes on doing so.
    if not edit.bound or nodesemver.valid(old[alias.end() :], loose=False):
        return f"{alias[0]}{edit.version}"
    return f"{alias[0]}>={edit.version} {edit.bound}"


def _declared_ranges(context: InstallContext) -> Iterator[tuple[_Place, str]]:
    """Of the target's project, the workspace's root, and the members that those use."""
    revision, recipe = context.revision, context.recipe
    members = {manifest.name(revision, one): one for one in manifest.members(revision, recipe.root)}
    folders = list(dict.fromkeys([recipe.project, recipe.root]))
    for folder in folders:  # it grows as we go
        file = join(folder, "package.json")
        for section in manifest.SECTIONS:
            for name, written in table(document(revision, file), section).items():
                if name in members:
                    if members[name] not in folders:
                        folders.append(members[name])
                elif str(written).startswith("catalog:"):
                    yield from _in_catalog(context, written.removeprefix("catalog:"), name)
                else:
                    yield _Place(file, (section, name)), str(written)


def _in_catalog(context: InstallContext, catalog: str, name: str) -> Iterator[tuple[_Place, str]]:
    """pnpm, Yarn and Bun each keep a workspace's shared ranges in a file of their own."""
    tables: list[tuple[str, ...]] = [("catalogs", catalog or "default")]
    if catalog in ("", "default"):
        tables.append(("catalog",))
    for file in (manifest.PNPM_SETTINGS, ".yarnrc.yml", "package.json"):
        path = join(context.recipe.root, file)
        settings: Any = document(context.revision, path)
        if not file.endswith(".json"):
            settings = parse.yaml(context.revision.text(path))
        for keys in [*tables, *(("workspaces", *one) for one in tables)]:
            if written := dig(settings, *keys, name):
                yield _Place(path, (*keys, name)), str(written)


def _override(context: InstallContext, name: str, user: str | None) -> _Place:
    """Where this package manager is told to force a version: for one `user`, or for all."""
    root_manifest = join(context.recipe.root, "package.json")
    if context.lock.name == "pnpm-lock.yaml":
        key = f"{user}>{name}" if user else name
        if pnpm_overrides_in_manifest(context):
            return _Place(root_manifest, ("pnpm", "overrides", key))
        return _Place(join(context.recipe.root, manifest.PNPM_SETTINGS), ("overrides", key))
    if context.lock.name == "yarn.lock":
        is_yarn_1 = "__metadata:" not in context.revision.text(context.recipe.lock or "")
        anywhere = "**/" if is_yarn_1 else ""
        return _Place(root_manifest, ("resolutions", f"{anywhere}{user}/{name}" if user else name))
    return _Place(root_manifest, ("overrides", user, name) if user else ("overrides", name))


def releases(context: InstallContext, name: str, spec: str) -> Iterator[str]:
    """Without pre-releases."""
    spec = spec.replace("==", "").replace(",", " ")
    listed = parse.json(context.run(["npm", "view", "--json", "--", name, "versions"]).stdout)
    released = [version for _, version in strings(listed) if "-" not in version]
    versions = [version for version in released if nodesemver.satisfies(version, spec)]
    yield from nodesemver.rsort(versions, loose=False)
