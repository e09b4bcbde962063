"""Relocking a requirements file in place, so that its comments, order and options stay.

uv resolves the project before and after the edits, and only the difference is written.
"""

import contextlib
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.failures import Unresolvable
from drift_bot.ecosystems.python import lock_sources, packages, pip, sections
from drift_bot.ecosystems.python.requirements_file import (
    RequirementsFile,
    is_pin,
    lines,
    merged_options,
    parse,
    read_all,
    read_requirements,
)
from drift_bot.editors.edit import Edit, EditedFiles
from drift_bot.editors.specifiers import Rewriter
from drift_bot.git.revision import join

# A line, those that its backslashes join to it, and the indented comments below, such as `# via`.
_ENTRY = re.compile(r"(?m)^(?:[^#\n]*\\\r?\n)*.*\n?(?:[ \t]+#.*\n?)*")
_HASH = re.compile(r"--hash[= ](\S+)")
_ALL_HASHES = re.compile(r"((?:\s|\\\r?\n)+)--hash[= ]\S+(?:(?:\s|\\\r?\n)+--hash[= ]\S+)*")


@dataclass(frozen=True)
class _Pin:
    requirement: Requirement
    hashes: Sequence[str]

    @property
    def version(self) -> str:
        return next(iter(self.requirement.specifier)).version


def is_lock(context: InstallContext) -> bool:
    """False for a list with ranges in it, which is a manifest."""
    command = lock_sources.command_of(context.revision, context.recipe)
    if command.lists:
        return context.recipe.lock not in command.lists
    return _listed(context).all_pinned


def relock(
    context: InstallContext, files: EditedFiles, rewriter: Rewriter, *, keep_others: bool
) -> None:
    listed = _listed(context)
    after = _resolve(context, rewriter, keep_others)
    before = after
    # After a merge, the sources may be at odds with each other until they are edited.
    with contextlib.suppress(Unresolvable):
        before = _resolve(context, Rewriter({}, rewriter.python), keep_others=True)
    versions = {name: Edit(name, pin.version) for name, pin in after.items()}
    repinner = Rewriter(versions, rewriter.python)

    def updated(entry: re.Match[str]) -> str:
        text = entry[0]
        requirement = _requirement_in(text)
        if not (requirement and is_pin(requirement)):
            return text
        name = canonicalize_name(requirement.name)
        if name in before and name not in after:
            return ""
        if name not in after or after[name].version in requirement.specifier:
            return text
        if not packages.applies(requirement, rewriter.python):
            return text
        first, newline, rest = text.partition("\n")
        hashes = [f"--hash={digest}" for digest in after[name].hashes]
        text = repinner.line(first) + newline + rest
        return _ALL_HASHES.sub(lambda old: "".join(old[1] + one for one in hashes), text)

    for file in listed.texts:
        files.edit(file, lambda text: _ENTRY.sub(updated, text))

    # Some lists pin only what the project itself imports, and should stay that short.
    is_compiled = bool(lock_sources.command_of(context.revision, context.recipe).lists)
    is_complete = is_compiled or before.keys() <= listed.pins.keys()
    for name in sorted(after.keys() - listed.pins.keys()):
        edit = rewriter.edits.get(name)
        if is_complete or (edit and not edit.follows):
            _insert(files, listed.texts[0], after[name])


def appended(text: str, new_lines: Sequence[str]) -> str:
    ending = "\n" if text and not text.endswith("\n") else ""
    return text + ending + "".join(f"{line}\n" for line in new_lines)


def compile_pylock(context: InstallContext) -> None:
    """From the files that its header names, or else from pyproject.toml. The header stays."""
    revision, recipe = context.revision, context.recipe
    command = lock_sources.command_of(revision, recipe)
    inputs = command.inputs or [join(recipe.project, "pyproject.toml")]
    arguments = [str(context.checkout / file) for file in inputs]
    arguments += [f"{option}={context.checkout / file}" for option, file in command.limits]
    if command.program == "uv pip compile":
        arguments += command.options
    elif not command.lists:
        arguments += ["--universal", *pip.selection(context)]
    pip.uv_pip(context, "compile", *arguments, "--no-header", "--output-file", context.lock)
    old_lines = revision.text(recipe.lock or "").splitlines(keepends=True)
    header = itertools.takewhile(lambda line: line.startswith("#"), old_lines)
    context.lock.write_text("".join(header) + context.lock.read_text())


def _listed(context: InstallContext) -> RequirementsFile:
    return read_requirements(context.revision, context.recipe.lock or "", context.recipe.root)


def _resolve(context: InstallContext, rewriter: Rewriter, keep_others: bool) -> dict[str, _Pin]:
    revision, recipe = context.revision, context.recipe
    listed, command = _listed(context), lock_sources.command_of(revision, recipe)
    sources = read_all(revision, command.lists, recipe.root) if command.lists else listed
    # With no `.in` file, the pins say what is wanted, but not in which version.
    wanted = rewriter if command.lists else replace(rewriter, unbind_others=True)
    unwanted = {edit.name for edit in rewriter.edits.values() if edit.version is None}

    rows = [*merged_options(listed.index_options, sources.index_options), *sources.references]
    for requirement in sources.requirements:
        if command.lists or canonicalize_name(requirement.name) not in unwanted:
            rows.append(wanted.line(str(requirement)))
    limits = [wanted.line(str(requirement)) for requirement in sources.constraints]
    limits += [rewriter.line(str(requirement)) for requirement in _project_bounds(context)]
    for edit in rewriter.edits.values():
        if edit.version and edit.follows:
            limits.append(f"{edit.name}=={edit.version}")
        elif edit.version:
            rows.append(f"{edit.name}=={edit.version}")
    # uv prefers the versions that it finds in its output file.
    preferred = [str(pin) for pin in listed.pins.values()] if keep_others else []

    written = {"wanted.in": rows, "limits.txt": limits, "resolved.txt": preferred}
    source, constraints, output = (context.folder / name for name in written)
    for name, content in written.items():
        (context.folder / name).write_text(appended("", content))
    options = [option for option in command.options if option == "--universal"]
    if any("--hash" in revision.text(file) for file in listed.texts):
        options.append("--generate-hashes")
    pip.uv_pip(context, "compile", source, "-c", constraints, "-o", output, *options)

    pins = {}
    for line in lines(output.read_text()):
        if (found := parse(line)) and is_pin(found):
            name = str(canonicalize_name(found.name))
            if name not in pins or packages.applies(found, rewriter.python):
                pins[name] = _Pin(found, _HASH.findall(line))
    return pins


def _project_bounds(context: InstallContext) -> list[Requirement]:
    """What any of the project's manifests asks of a pinned package, and gets."""
    revision, recipe = context.revision, context.recipe
    pins: Mapping[str, Requirement] = _listed(context).pins
    chosen = lock_sources.selection(revision, recipe, context.target)
    bounds = []
    for file in lock_sources.all_sources(revision, recipe):
        for _, requirement, _ in sections.selected(revision, file, chosen):
            pin = pins.get(canonicalize_name(requirement.name))
            if pin and not requirement.url:
                version = next(iter(pin.specifier)).version
                if requirement.specifier.contains(version, prereleases=True):
                    bounds.append(requirement)
    return bounds


def _insert(files: EditedFiles, file: str, pin: _Pin) -> None:
    """Before the first package that sorts after it."""
    new = " \\\n    ".join([str(pin.requirement), *(f"--hash={one}" for one in pin.hashes)])

    def inserted(text: str) -> str:
        for entry in _ENTRY.finditer(text):
            other = _requirement_in(entry[0])
            if other and canonicalize_name(other.name) > canonicalize_name(pin.requirement.name):
                return f"{text[: entry.start()]}{new}\n{text[entry.start() :]}"
        return appended(text, [new])

    files.edit(file, inserted)


def _requirement_in(entry: str) -> Requirement | None:
    logical_lines = lines(entry)
    return parse(logical_lines[0]) if logical_lines else None
