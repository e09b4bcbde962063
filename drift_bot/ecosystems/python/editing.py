"""Changing the bounds in a scratch checkout's manifests, and listing a package's releases."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from drift_bot.core.errors import InputError
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import array, dig, document, strings, table
from drift_bot.ecosystems.failures import Unbuildable, Unresolvable
from drift_bot.ecosystems.python import lock_sources, manifest, script_header, sections
from drift_bot.ecosystems.python.installers.pip import index_options, uv_pip
from drift_bot.ecosystems.python.requirements_file import (
    RequirementsFile,
    is_pin,
    merged_options,
    parse,
    read_all,
    read_requirements,
)

_Rebound = Callable[[str], str | None]
"""A package's new specifier: "" for any version, None to leave it alone."""


def rewrite(
    context: InstallContext, files: list[Path], pins: Mapping[str, str], *, unbound: bool
) -> None:
    import tomlkit  # here, since most runs edit nothing

    def rebound(name: str) -> str | None:
        if version := pins.get(canonicalize_name(name)):
            return f"=={version}"
        return "" if unbound else None

    if script := manifest.script_file(context.recipe):
        text = context.revision.text(script)
        header = script_header.find(text)
        assert header
        declared = tomlkit.parse(script_header.toml_in(header))
        # A header is a project's table in all but its name.
        as_project = {"project": declared, "tool": table(declared, "tool")}
        _rebind_toml(as_project, rebound)
        _add_missing(as_project, "pyproject.toml", pins)
        rewritten = script_header.with_toml(text, tomlkit.dumps(declared))
        (context.checkout / script).write_text(rewritten)
        return
    is_list = manifest.requirements_file(context.recipe)
    for path in files:
        name = path.relative_to(context.checkout).as_posix()
        is_manifest = path.name in ("pyproject.toml", "Pipfile")
        if (pins or unbound) and is_manifest and document(context.revision, name):
            declared = tomlkit.parse(context.revision.text(name))
            _rebind_toml(declared, rebound)
            if path.parent == context.project and not is_list:
                _add_missing(declared, path.name, pins)
            path.write_text(tomlkit.dumps(declared))
    if is_list:
        _write_source(context, pins, rebound)
    elif (pins or unbound) and context.lock.name == "setup.py":
        raise InputError(
            "the bounds in setup.py cannot be overridden. Move them to pyproject.toml."
        )


def _rebound_line(requirement: Requirement, rebound: _Rebound) -> str:
    copy = Requirement(str(requirement))
    if not copy.url and (specifier := rebound(copy.name)) is not None:
        copy.specifier = SpecifierSet(specifier)
    return str(copy)


def _rebind_toml(declared: Any, rebound: _Rebound) -> None:
    uv_keys = ("constraint-dependencies", "override-dependencies", "dev-dependencies")
    lists = [
        array(declared, "project", "dependencies"),
        *table(declared, "project", "optional-dependencies").values(),
        *table(declared, "dependency-groups").values(),
        *(array(declared, "tool", "uv", key) for key in uv_keys),
    ]
    for lines in map(array, lists):
        for index, line in enumerate(lines):
            if isinstance(line, str) and (requirement := parse(line)):
                lines[index] = _rebound_line(requirement, rebound)
    poetry = table(declared, "tool", "poetry")
    groups = [poetry, *table(poetry, "group").values()]
    for entries in (table(declared, "packages"), *(table(one, "dependencies") for one in groups)):
        for name, entry in entries.items():
            if name != "python" and (specifier := rebound(name)) is not None:
                if isinstance(entry, str):
                    entries[name] = specifier or "*"
                elif dig(entry, "version"):
                    entry["version"] = specifier or "*"


def _add_missing(declared: Any, file: str, pins: Mapping[str, str]) -> None:
    """A transitive package is moved by making it a direct one."""
    is_dynamic = "dependencies" in array(declared, "project", "dynamic")
    if "project" in declared and not (is_dynamic or dig(declared, "tool", "poetry")):
        declared["project"].setdefault("dependencies", [])
    lines = dig(declared, "project", "dependencies")
    if file == "pyproject.toml" and isinstance(lines, list):
        present = filter(None, (parse(line) for _, line in strings(lines)))
        listed = {canonicalize_name(one.name) for one in present if not one.marker}
        lines.extend(f"{name}=={pins[name]}" for name in sorted(pins.keys() - listed))
        return
    if settings := table(declared, "tool", "uv"):  # as in a workspace's root that is no project
        limits = settings.setdefault("constraint-dependencies", [])
        limits.extend(f"{name}=={version}" for name, version in pins.items())
    keys = ("packages",) if file == "Pipfile" else ("tool", "poetry", "dependencies")
    entries = table(declared, *keys)
    for name in pins.keys() - map(canonicalize_name, entries):
        entries[name] = f"=={pins[name]}"


def _write_source(context: InstallContext, pins: Mapping[str, str], rebound: _Rebound) -> None:
    """Write the `.in` file to compile, and the lock as the versions to prefer. Both are flat."""
    revision, recipe = context.revision, context.recipe
    assert recipe.lock
    locked = read_requirements(revision, recipe.lock, recipe.root)
    command = lock_sources.command_of(revision, recipe)
    wanted = read_all(revision, command.lists, recipe.root) if command.lists else locked
    drops_pins = not command.lists and locked.all_pinned

    def bound(name: str) -> str | None:
        return (rebound(name) or "") if drops_pins else rebound(name)

    constraints = [_rebound_line(one, bound) for one in wanted.constraints]
    constraints += [_rebound_line(one, rebound) for one in _bounds_kept_by(context, locked)]
    limits = context.folder / "constraints.txt"
    limits.write_text("\n".join([*constraints, ""]))
    lines = [*merged_options(locked.index_options, wanted.index_options), *wanted.references]
    lines += [_rebound_line(requirement, bound) for requirement in wanted.requirements]
    lines += [f"{name}=={version}" for name, version in pins.items()]
    preferred = [str(one) for one in locked.requirements + locked.constraints if is_pin(one)]
    context.lock.write_text("\n".join([*preferred, ""]))
    context.lock.with_suffix(".in").write_text("\n".join([*lines, f"-c {limits.as_uri()}", ""]))


def _bounds_kept_by(context: InstallContext, locked: RequirementsFile) -> list[Requirement]:
    """What any of the project's manifests asks of a pinned package, and gets."""
    revision, recipe = context.revision, context.recipe
    names = lock_sources.selection(revision, recipe, context.target)
    files = lock_sources.all_sources(revision, recipe)
    pins = {name: next(iter(pin.specifier)).version for name, pin in locked.pins.items()}
    return [
        requirement
        for file in files
        for _, requirement, _ in sections.selected(revision, file, names)
        if (version := pins.get(canonicalize_name(requirement.name)))
        and not requirement.url
        and requirement.specifier.contains(version, prereleases=True)
    ]


def releases(context: InstallContext, name: str, spec: str) -> Iterator[str]:
    """Newest first. Asking uv's resolver honours the user's indexes, credentials and Python, and
    leaves out yanked releases and pre-releases."""
    try:
        bound = SpecifierSet(spec)
    except InvalidSpecifier as error:
        raise InputError(f"{spec!r} is not a version specifier for Python.") from error
    query = context.folder / "query.in"
    while True:
        query.write_text("\n".join([*index_options(context), f"{name}{bound}", ""]))
        options = ("--no-deps", "--no-header", "--no-annotate", "--prerelease=disallow")
        try:
            answer = parse(uv_pip(context, "compile", query, *options).text)
        except (Unresolvable, Unbuildable):
            return
        assert answer
        version = next(iter(answer.specifier)).version
        yield version
        bound = SpecifierSet(spec) & f"<{version.partition('+')[0]}"
