"""Editing a Python project's manifests, and listing a package's releases."""

import contextlib
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import tomlkit
from msgspec.structs import replace
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from drift_bot.blame.inventory import INTERPRETER
from drift_bot.core.errors import InputError, Undetermined
from drift_bot.ecosystems.documents import array, dig, document, table
from drift_bot.ecosystems.failures import Unbuildable
from drift_bot.ecosystems.protocol import InstallContext
from drift_bot.ecosystems.python import interpreter, manifest, pip, requirements
from drift_bot.ecosystems.python.requirements import canonicalize_name
from drift_bot.ecosystems.python.venv import venv_of
from drift_bot.editors.edit import Edit, Others, edit_file
from drift_bot.editors.requirements import Rewriter, appended, is_lock, relock
from drift_bot.git.repository import git
from drift_bot.git.revision import join


def apply(context: InstallContext, edits: Sequence[Edit], others: Others) -> None:
    by_name = {edit.name: edit for edit in edits}
    python = by_name.pop(INTERPRETER, None)
    if not context.uses("uv"):  # only uv gives each Python a release of its own unasked
        by_name = {name: replace(edit, this_python_only=False) for name, edit in by_name.items()}
    if by_name or not python:
        _move(context, Rewriter(by_name, venv_of(context).version, others == "latest"), others)
    if python:
        _name_interpreter(context, python.version or "")


def _move(context: InstallContext, rewriter: Rewriter, others: Others) -> None:
    """Edit the manifests, and lock again."""
    recipe = context.recipe
    edits = rewriter.edits.values()
    if context.lock.name == "setup.py" and (edits or others == "latest"):
        raise InputError("the bounds in setup.py cannot be edited. Move them to pyproject.toml.")
    if context.uses("requirements") or not recipe.has_lock:
        _edit_manifests(context, rewriter)
        if context.uses("requirements") and is_lock(context):
            relock(context, rewriter, keep_others=others == "stay")
        return
    if any(edit.bound or edit.follows for edit in edits):
        # Given a range, a resolver takes the newest release in it, but keeps one that is locked.
        # So the exact versions are locked first, and then the manifests are put back.
        exact = {edit.name: Edit(edit.name, edit.version) for edit in edits}
        _edit_manifests(context, Rewriter(exact, rewriter.python))
        recipe.installer.relock(context)
        locked = context.lock.read_bytes()
        git(context.checkout, "checkout", "--quiet", "--", ".")
        context.lock.write_bytes(locked)
    _edit_manifests(context, rewriter)
    if others != "stay":
        context.lock.unlink()
    recipe.installer.relock(context)


def _edit_manifests(context: InstallContext, rewriter: Rewriter) -> None:
    """Rewrite each requirement wherever it stands, and add those that no manifest has."""
    files = manifest.sources(context) + manifest.further_sources(context)
    if context.uses("requirements") and not is_lock(context):
        files += requirements.in_lock(context).files
    for file in context.revision.files.keys() & files:
        name = posixpath.basename(file)
        if name in ("pyproject.toml", "Pipfile") or context.uses("script"):
            _edit_toml(context, file, partial(_rewrite_toml, rewriter, name))
        else:
            edit_file(context.checkout, file, partial(_rewrite_lines, rewriter))

    # Only uv and a compiler are bound by a requirement that the target does not install.
    named = rewriter.used
    if not context.uses("uv", "requirements"):
        named = named & {need.name for need in manifest.direct_requirements(context)}
    leading = [edit for edit in rewriter.edits.values() if edit.version and not edit.follows]
    if missing := [edit for edit in leading if edit.name not in named or edit.this_python_only]:
        _add_requirements(context, missing, rewriter)


def _rewrite_lines(rewriter: Rewriter, text: str) -> str:
    # setup.cfg may have a requirement on the line of its key.
    line = r"(?m)^((?:install_requires *=)?)(.*)"
    return re.sub(line, lambda match: match[1] + rewriter.line(match[2]), text)


def _rewrite_toml(rewriter: Rewriter, file_name: str, declared: Any) -> None:
    """Rewrite every list of requirements in a parsed manifest, in place."""
    lists = [listed for _, _, listed in manifest.lists_in(declared, file_name)]
    for key in ("constraint-dependencies", "override-dependencies"):
        lists.append(array(declared, "tool", "uv", key))
    for listed in lists:
        for index, line in enumerate(array(listed)):
            if isinstance(line, str) and rewriter.line(line) != line:
                listed[index] = _quoted_like(line, rewriter.line(line))
        # Poetry and Pipenv write `name = "^1.2"` or `name = {version = "^1.2"}`.
        for name, entry in table(listed).items():
            holder, key = (entry, "version") if isinstance(entry, dict) else (listed, name)
            written = holder.get(key)
            if name == INTERPRETER or not isinstance(written, str):
                continue
            # Of Poetry's own forms, only the lower bound can object to an older version.
            old = re.sub(r"^(?=\d)", "==", written).removeprefix("*")
            old = re.sub(r"^(\^|~(?!=))", ">=", old)
            if (new := rewriter.specifier(canonicalize_name(name), old)) != old:
                holder[key] = _quoted_like(written, new or "*")


def _quoted_like(old: Any, new: str) -> Any:
    return tomlkit.string(new, literal=old.as_string().startswith("'") and "'" not in new)


def _add_requirements(context: InstallContext, edits: list[Edit], rewriter: Rewriter) -> None:
    """Name packages in the project, which is how to move one that only other packages need."""
    lines = [rewriter.new_requirement(edit) for edit in edits]
    command = requirements.compiled_by(context)
    is_list = context.uses("requirements")
    file = manifest.main_file(context)

    def add(declared: Any) -> None:
        entries = table(declared, "packages") or table(declared, "tool", "poetry", "dependencies")
        if context.uses("uv"):
            # A constraint limits the version, and adds no dependency.
            tool = declared.setdefault("tool", tomlkit.table(is_super_table=True))
            settings = tool.setdefault("uv", tomlkit.table())
            settings.setdefault("constraint-dependencies", []).extend(lines)
        elif isinstance(dig(declared, "project", "dependencies"), list):
            declared["project"]["dependencies"].extend(lines)
        elif entries:
            entries.update({edit.name: rewriter.specifier(edit.name, "") for edit in edits})
        elif not is_list:
            raise Undetermined(f"{file} has no list of dependencies to add {lines[0]} to")

    if command.lists:
        edit_file(context.checkout, command.lists[0], partial(appended, lines=lines))
    elif is_list and not is_lock(context):
        edit_file(context.checkout, context.lock_name, partial(appended, lines=lines))
    elif context.uses("uv"):  # it reads constraints from a workspace's root alone
        _edit_toml(context, join(context.recipe.root, "pyproject.toml"), add)
    elif command.program or not is_list:  # in a list that is kept by hand, the pin is all there is
        _edit_toml(context, file, add)


def _edit_toml(context: InstallContext, file: str, change: Callable[[Any], None]) -> None:
    """Edit a pyproject.toml, a Pipfile or a script's header. `change` gets it parsed."""

    def in_manifest(text: str) -> str:
        declared = tomlkit.parse(text)
        change(declared)
        return tomlkit.dumps(declared)

    def in_header(header: re.Match[str]) -> str:
        declared = tomlkit.parse(manifest.uncommented(header[1]))
        # A header is a project's table in all but its name.
        change({"project": declared, "tool": table(declared, "tool")})
        lines = [f"# {line}".rstrip() for line in tomlkit.dumps(declared).splitlines()]
        return header[0].replace(header[1], appended("", lines))

    if context.uses("script"):
        edit_file(context.checkout, file, partial(manifest.HEADER.sub, in_header, count=1))
    elif document(context.revision, file):  # one that is malformed is for its installer to refuse
        edit_file(context.checkout, file, in_manifest)


def _name_interpreter(context: InstallContext, version: str) -> None:
    """Write a version into the file that chooses the project's Python, such as a Dockerfile."""
    if not (named := interpreter.declared(context)):
        raise Undetermined("no file names the project's Python. Name it in .python-version.")
    series = requirements.series(version)
    wanted = version if series == venv_of(context).series else series
    written = rf"(?<![\d.]){re.escape(named.version)}(?![\d.])"
    edit_file(context.checkout, named.file, partial(re.sub, written, wanted))


def releases(context: InstallContext, name: str, spec: str) -> Iterator[str]:
    """List releases by asking uv's resolver for one at a time, each below the last.

    That honours the user's indexes, credentials and Python, and leaves out yanked releases.
    """
    try:
        bound = SpecifierSet(spec)
    except InvalidSpecifier as error:
        raise InputError(f"{spec!r} is not a version specifier for Python.") from error
    options = ("--no-header", "--no-annotate", "--prerelease=disallow")
    with contextlib.suppress(Unbuildable):  # there is no further release
        while True:
            pin = pip.compile_alone(context, f"{name}{bound}", *options).text
            version = pin.partition("==")[2].split()[0]
            yield version
            bound = SpecifierSet(spec) & f"<{version.partition('+')[0]}"
