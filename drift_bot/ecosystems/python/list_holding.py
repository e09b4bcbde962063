"""The hold command for a list of pins: edit the lines that object, and compile it if it was."""

import posixpath
import shlex
from collections.abc import Sequence

from drift_bot.ecosystems import holds
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.protocol import Hold
from drift_bot.ecosystems.python import holding, lock_sources, sections
from drift_bot.ecosystems.python.installers import pip
from drift_bot.ecosystems.python.requirements_file import read_all
from drift_bot.git.revision import join


def hold(context: InstallContext, packages: Sequence[Hold]) -> str:
    revision, recipe = context.revision, context.recipe
    assert recipe.lock
    listed = read_all(revision, [recipe.lock], recipe.root)
    sources = lock_sources.all_sources(revision, recipe)
    if any("\0" in holding.raw_text(revision, file) for file in listed.texts + sources):
        return ""  # UTF-16, as PowerShell's `pip freeze >` writes, where Perl would find nothing
    command = lock_sources.command_of(revision, recipe)
    if (command.lists or command.program) and (recompiling := hold_in_sources(context, packages)):
        return recompiling
    if any("--hash" in revision.text(file) for file in listed.texts):
        return ""  # we do not know what would write the old release's hashes
    if listed.all_pinned:
        # No resolver runs over it, so every package needs its own exact line.
        packages = [one._replace(bound=None, follows=False) for one in packages]
    edits = _hold_in(context, listed.texts, packages) + _edit_all(context, sources, packages)
    return " && ".join(edits)


def hold_in_sources(context: InstallContext, packages: Sequence[Hold]) -> str:
    """Edit what the lock is made from, and make it again. Empty if we do not know what that is."""
    revision, recipe = context.revision, context.recipe
    command = lock_sources.command_of(revision, recipe)
    if command.lists:
        edits = _hold_in(context, lock_sources.sources(revision, recipe), packages)
    elif addition := holding.add_to_pyproject(context, packages):
        edits = [addition, *_edit_all(context, [file for _, file in command.limits], packages)]
    else:
        return ""
    edits += _edit_all(context, lock_sources.further_sources(revision, recipe), packages)
    if recipe.lock not in command.lists:
        edits.append(_compile(context))
    return " && ".join(edits)


def _hold_in(context: InstallContext, files: Sequence[str], packages: Sequence[Hold]) -> list[str]:
    """Rewrite the bounds that object. A package that none objects to is added to the first file."""
    edits = _edit_all(context, files, packages)
    added = [
        holding.rebound(one)
        for one in packages
        if not (one.follows or _edit_all(context, files, [one]))
    ]
    if added:
        if not context.revision.text(files[0]).endswith("\n"):
            added.insert(0, "")
        printing = shlex.join(["printf", r"%s\n", *added])
        edits.append(f"{printing} >> {shlex.quote(files[0])}")
    return edits


def _edit_all(context: InstallContext, files: Sequence[str], packages: Sequence[Hold]) -> list[str]:
    revision = context.revision
    names = lock_sources.selection(revision, context.recipe, context.target)
    edits = []
    for file in files:
        written = [declared.written for declared in sections.selected(revision, file, names)]
        edits += holding.edit_in_place(revision, file, written, packages)
    return edits


def _compile(context: InstallContext) -> str:
    recipe = context.recipe
    assert recipe.lock
    command = lock_sources.command_of(context.revision, recipe)

    def named(file: str) -> str:
        return holds.argument(posixpath.relpath(f"/{file}", f"/{recipe.root}"))

    words = [*(command.program or "uv pip compile").split(), *command.options]
    if not (command.program or command.lists):
        words += pip.selection(context)
    if command.program != "uv export":  # which takes all that from the project
        if "--hash" in context.revision.text(recipe.lock):
            words.append("--generate-hashes")
        words += [f"{option}={named(file)}" for option, file in command.limits]
        words += map(named, command.inputs or [join(recipe.project, "pyproject.toml")])
    return holds.in_folder(recipe.root, shlex.join([*words, "--output-file", named(recipe.lock)]))
