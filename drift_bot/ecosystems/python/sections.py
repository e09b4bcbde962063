"""The lists of requirements in a pyproject.toml, a setup.cfg or a Pipfile."""

import configparser
import posixpath
from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from drift_bot.ecosystems.documents import array, dig, document, strings, table
from drift_bot.ecosystems.python.requirements_file import lines, parse
from drift_bot.git.revision import Revision, join, parent


class ManifestSection(NamedTuple):
    kind: Literal["main", "extra", "group"]
    name: str = ""


class Declaration(NamedTuple):
    section: ManifestSection
    requirement: Requirement
    written: str


_Lists = Iterator[tuple[ManifestSection, object]]


def declared_in(revision: Revision, file: str) -> list[Declaration]:
    """Every requirement in a manifest. A file of any other name is read as a plain list."""
    match posixpath.basename(file):
        case "pyproject.toml":
            lists = _in_pyproject(document(revision, file))
        case "Pipfile":
            lists = _in_pipfile(document(revision, file))
        case "setup.cfg":
            lists = _in_setup_cfg(revision, file)
        case _:
            lists = iter([(ManifestSection("main"), lines(revision.text(file)))])
    found = []
    for section, listed in lists:
        for key, text in strings(listed):
            # A string under a key is no requirement, as in {include-group = "test"}.
            if not key and (requirement := parse(text)):
                found.append(Declaration(section, requirement, text))
    return found


def selected(revision: Revision, file: str, names: Collection[str]) -> list[Declaration]:
    """The main requirements, and those of the extras and groups with these names."""
    chosen = {canonicalize_name(name) for name in ("", *names)}
    found = declared_in(revision, file)
    return [one for one in found if canonicalize_name(one.section.name) in chosen]


def _in_pyproject(declared: dict[str, Any]) -> _Lists:
    poetry = table(declared, "tool", "poetry")
    yield ManifestSection("main"), array(declared, "project", "dependencies")
    yield ManifestSection("main"), _poetry_lines(poetry)
    for name, listed in table(declared, "project", "optional-dependencies").items():
        yield ManifestSection("extra", name), listed
    yield ManifestSection("group", "dev"), array(declared, "tool", "uv", "dev-dependencies")
    for keys in (("dependency-groups",), ("tool", "pdm", "dev-dependencies")):
        for name, listed in table(declared, *keys).items():
            yield ManifestSection("group", name), listed
    for name, group in table(poetry, "group").items():
        yield ManifestSection("group", name), _poetry_lines(group)


def _poetry_lines(group: Any) -> list[str]:
    """Poetry's own bounds are not standard, so only names and extras."""
    entries = table(group, "dependencies").items()
    return [name + _extras(entry) for name, entry in entries if name != "python"]


def _in_pipfile(declared: dict[str, Any]) -> _Lists:
    for name in declared:
        if name not in ("source", "requires", "scripts", "pipenv"):
            section = (
                ManifestSection("main") if name == "packages" else ManifestSection("group", name)
            )
            yield section, [_pipfile_line(*item) for item in table(declared, name).items()]


def _pipfile_line(name: str, entry: Any) -> str:
    version = entry if isinstance(entry, str) else str(dig(entry, "version") or "*")
    line = name + _extras(entry) + version.removeprefix("*")
    marker = dig(entry, "markers")
    return f"{line}; {marker}" if marker else line


def _extras(entry: Any) -> str:
    names = [name for _, name in strings(dig(entry, "extras"))]
    return f"[{','.join(names)}]" if names else ""


def _in_setup_cfg(revision: Revision, file: str) -> _Lists:
    """https://setuptools.pypa.io/en/latest/userguide/declarative_config.html"""

    def listed(value: str) -> list[str]:
        if not value.strip().startswith("file:"):
            return lines(value if "\n" in value else value.replace(";", "\n"))
        names = value.partition(":")[2].split(",")
        texts = (revision.text(join(parent(file), name.strip())) for name in names)
        return lines("\n".join(texts))

    settings = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        settings.read_file(revision.text(file).splitlines())
    except configparser.Error:
        return
    yield ManifestSection("main"), listed(settings.get("options", "install_requires", fallback=""))
    if settings.has_section("options.extras_require"):
        for name, value in settings.items("options.extras_require"):
            yield ManifestSection("extra", name), listed(value)
