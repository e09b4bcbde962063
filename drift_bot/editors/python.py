"""Editing a Python project's manifests, and listing a package's releases."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import tomlkit
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from drift_bot.blame.inventory import INTERPRETER
from drift_bot.core.errors import InputError, Undetermined
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import array, dig, document, table
from drift_bot.ecosystems.failures import Unbuildable, Unresolvable
from drift_bot.ecosystems.python import interpreter, lock_sources, manifest, pip, script_header
from drift_bot.ecosystems.python.requirements_file import parse, read_requirements
from drift_bot.ecosystems.python.venv import venv_of
from drift_bot.editors import pin_lists
from drift_bot.editors.edit import Edit, EditedFiles, Others
from drift_bot.editors.specifiers import Rewriter

_UV_LISTS = ("constraint-dependencies", "override-dependencies", "dev-dependencies")
_NOT_PACKAGES_IN_PIPFILE = ("source", "requires", "scripts", "pipenv")


def apply(context: InstallContext, edits: Sequence[Edit], others: Others) -> None:
    recipe, files = context.recipe, EditedFiles(context.checkout)
    by_name = {edit.name: edit for edit in edits}
    if python := by_name.pop(INTERPRETER, None):
        _name_interpreter(context, python.version or "")
        if not by_name:
            return
    if context.lock.name == "setup.py" and (by_name or others == "latest"):
        raise InputError("the bounds in setup.py cannot be edited. Move them to pyproject.toml.")
    if context.lock.name != "uv.lock":  # only uv gives each Python a release of its own unasked
        by_name = {name: replace(edit, this_python_only=False) for name, edit in by_name.items()}
    rewriter = Rewriter(by_name, venv_of(context).version, others == "latest")

    if manifest.requirements_file(recipe):
        _edit_manifests(context, files, rewriter)
        if pin_lists.is_lock(context):
            pin_lists.relock(context, files, rewriter, keep_others=others == "stay")
        return
    if recipe.has_lock and any(edit.bound or edit.follows for edit in edits):
        # Given a range, a resolver takes the newest release in it, but keeps one that is locked.
        exact = {name: Edit(name, edit.version) for name, edit in by_name.items()}
        _edit_manifests(context, files, Rewriter(exact, rewriter.python))
        _relock(context)
        files.restore()
    _edit_manifests(context, files, rewriter)
    if others != "stay" and recipe.has_lock:
        context.lock.unlink()
    _relock(context)


def _relock(context: InstallContext) -> None:
    if manifest.pylock_file(context.recipe):
        pin_lists.compile_pylock(context)
    elif context.recipe.has_lock:
        context.recipe.installer.relock(context)


def _edit_manifests(context: InstallContext, files: EditedFiles, rewriter: Rewriter) -> None:
    """Rewrite each requirement wherever it stands, and add those that no manifest has."""
    revision, recipe = context.revision, context.recipe
    names = [name for name in lock_sources.all_sources(revision, recipe) if name in revision.files]
    if (listed := manifest.requirements_file(recipe)) and not pin_lists.is_lock(context):
        names += read_requirements(revision, listed, recipe.root).texts
    for name in dict.fromkeys(names):
        if _is_toml(context, name):
            _edit_toml(context, files, name, lambda declared: _rewrite_toml(declared, rewriter))
        else:
            files.edit(name, lambda text: _rewrite_lines(text, rewriter))

    # Only uv and a compiler are bound by a requirement that the target does not install.
    bound = rewriter.used
    if not (listed or context.lock.name == "uv.lock"):
        direct = lock_sources.direct_requirements(revision, recipe, context.target)
        bound = bound & {canonicalize_name(requirement.name) for requirement in direct}
    missing = [
        edit
        for edit in rewriter.edits.values()
        if edit.version and not edit.follows and (edit.name not in bound or edit.this_python_only)
    ]
    if missing:
        _add_requirements(context, files, missing, rewriter)


def _rewrite_lines(text: str, rewriter: Rewriter) -> str:
    # setup.cfg may have a requirement on the line of its key.
    line = r"(?m)^((?:install_requires *=)?)(.*)"
    return re.sub(line, lambda match: match[1] + rewriter.line(match[2]), text)


def _rewrite_toml(declared: Any, rewriter: Rewriter) -> None:
    for lines in _requirement_arrays(declared):
        for index, line in enumerate(lines):
            if isinstance(line, str) and (new := rewriter.line(line)) != line:
                lines[index] = _quoted_like(line, new)
    for entries in _version_tables(declared):
        for name, entry in entries.items():
            holder, key = (entry, "version") if isinstance(entry, dict) else (entries, name)
            written = holder.get(key)
            if name == INTERPRETER or not isinstance(written, str):
                continue
            # Of Poetry's own forms, only the lower bound can object to an older version.
            old = re.sub(r"^(?=\d)", "==", written).removeprefix("*")
            old = re.sub(r"^(\^|~(?!=))", ">=", old)
            if (new := rewriter.specifier(canonicalize_name(name), old)) != old:
                holder[key] = _quoted_like(written, new or "*")


def _add_requirements(
    context: InstallContext, files: EditedFiles, edits: Sequence[Edit], rewriter: Rewriter
) -> None:
    """A package that only other packages need is moved by naming it in the project."""
    revision, recipe = context.revision, context.recipe
    lines = [rewriter.new_requirement(edit) for edit in edits]
    command = lock_sources.command_of(revision, recipe)
    listed = manifest.requirements_file(recipe)
    if command.lists or (listed and not pin_lists.is_lock(context)):
        file = command.lists[0] if command.lists else listed or ""
        files.edit(file, lambda text: pin_lists.appended(text, lines))
        return
    if listed and not command.program:
        return  # a list of pins that is kept by hand: the pin is all that there is

    def add(declared: Any) -> None:
        entries = table(declared, "packages") or table(declared, "tool", "poetry", "dependencies")
        if context.lock.name == "uv.lock":
            # A constraint limits the version, and adds no dependency.
            tool = declared.setdefault("tool", tomlkit.table(is_super_table=True))
            settings = tool.setdefault("uv", tomlkit.table())
            settings.setdefault("constraint-dependencies", []).extend(lines)
        elif isinstance(dig(declared, "project", "dependencies"), list):
            declared["project"]["dependencies"].extend(lines)
        elif entries:
            entries.update({edit.name: rewriter.specifier(edit.name, "") for edit in edits})
        elif not listed:
            raise Undetermined(f"{file} has no list of dependencies to add {lines[0]} to")

    folder = recipe.root if context.lock.name == "uv.lock" else recipe.project
    file = manifest.script_file(recipe) or lock_sources.manifest_in(recipe, folder)
    _edit_toml(context, files, file, add)


def _is_toml(context: InstallContext, name: str) -> bool:
    is_manifest = posixpath.basename(name) in ("pyproject.toml", "Pipfile")
    return is_manifest or name == manifest.script_file(context.recipe)


def _edit_toml(context: InstallContext, files: EditedFiles, name: str, change: Any) -> None:
    """`change` edits a parsed pyproject.toml or Pipfile in place."""

    def in_manifest(text: str) -> str:
        declared = tomlkit.parse(text)
        change(declared)
        return tomlkit.dumps(declared)

    def in_script(text: str) -> str:
        header = script_header.find(text)
        assert header
        declared = tomlkit.parse(script_header.toml_in(header))
        # A header is a project's table in all but its name.
        change({"project": declared, "tool": table(declared, "tool")})
        return script_header.with_toml(text, tomlkit.dumps(declared))

    if name == manifest.script_file(context.recipe):
        files.edit(name, in_script)
    elif document(context.revision, name):  # one that is malformed is for its installer to refuse
        files.edit(name, in_manifest)


def _requirement_arrays(declared: Any) -> list[list[Any]]:
    found = [
        dig(declared, "project", "dependencies"),
        *table(declared, "project", "optional-dependencies").values(),
        *table(declared, "dependency-groups").values(),
        *table(declared, "tool", "pdm", "dev-dependencies").values(),
        *(dig(declared, "tool", "uv", key) for key in _UV_LISTS),
    ]
    return [array(lines) for lines in found]


def _version_tables(declared: Any) -> list[dict[str, Any]]:
    """Poetry and Pipenv write `name = "^1.2"` or `name = {version = "^1.2"}`."""
    if "packages" in declared:
        return [table(declared, key) for key in declared if key not in _NOT_PACKAGES_IN_PIPFILE]
    poetry = table(declared, "tool", "poetry")
    groups = [table(group, "dependencies") for group in table(poetry, "group").values()]
    return [table(poetry, "dependencies"), table(poetry, "dev-dependencies"), *groups]


def _quoted_like(old: Any, new: str) -> Any:
    return tomlkit.string(new, literal=old.as_string().startswith("'") and "'" not in new)


def _name_interpreter(context: InstallContext, version: str) -> None:
    """In the file that chooses the project's Python, such as .python-version or a Dockerfile."""
    named = interpreter.declared(context.revision, context.target, context.recipe)
    if named is None:
        raise Undetermined("no file names the project's Python. Name it in .python-version.")
    series = version.rpartition(".")[0]
    wanted = version if series == venv_of(context).series else series
    written = rf"(?<![\d.]){re.escape(named.version)}(?![\d.])"
    EditedFiles(context.checkout).edit(named.file, lambda text: re.sub(written, wanted, text))


def releases(context: InstallContext, name: str, spec: str) -> Iterator[str]:
    """Asking uv's resolver honours the user's indexes, credentials and Python, and leaves out
    yanked releases and pre-releases."""
    try:
        bound = SpecifierSet(spec)
    except InvalidSpecifier as error:
        raise InputError(f"{spec!r} is not a version specifier for Python.") from error
    query = context.folder / "query.in"
    options = ("--no-deps", "--no-header", "--no-annotate", "--prerelease=disallow")
    while True:
        query.write_text("\n".join([*pip.index_options(context), f"{name}{bound}", ""]))
        try:
            answer = parse(pip.uv_pip(context, "compile", query, *options).text)
        except (Unresolvable, Unbuildable):
            return
        assert answer
        version = next(iter(answer.specifier)).version
        yield version
        bound = SpecifierSet(spec) & f"<{version.partition('+')[0]}"
