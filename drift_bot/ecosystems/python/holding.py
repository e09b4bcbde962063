"""What the hold commands of Python's installers share: where a package is declared, and how."""

import itertools
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from drift_bot.ecosystems import holds
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import document, strings, table
from drift_bot.ecosystems.protocol import Hold
from drift_bot.ecosystems.python import lock_sources
from drift_bot.ecosystems.python.requirements_file import parse
from drift_bot.ecosystems.python.sections import Declaration, Section, declared_in
from drift_bot.git.revision import Revision, join

_NAME_AND_BOUNDS = re.compile(r"([\w.-]+\s*(?:\[[^\]]*\])?)\s*([<>=!~][^;]*?)?\s*(?:;|\s--|$)")


@dataclass(frozen=True)
class Addition:
    """One run of an installer's `add`."""

    folder: str
    section: Section
    requirements: list[str]
    declared: list[str]
    """The names among them that the section already has."""


class _Edit(NamedTuple):
    folder: str
    section: Section
    requirement: str
    replaces: str = ""
    """The package's name, where the section already has it."""


def specifier(hold: Hold) -> str:
    return hold.bound or f"=={hold.version}"


def rebound(hold: Hold, declared: Requirement | None = None) -> str:
    """The requirement that holds a package, with the extras and the marker that it had."""
    requirement = Requirement(str(declared or hold.name))
    requirement.specifier = SpecifierSet(specifier(hold))
    return str(requirement)


def declarations(context: InstallContext, folder: str) -> list[Declaration]:
    return declared_in(context.revision, lock_sources.manifest_in(context.recipe, folder))


def additions(
    context: InstallContext, packages: Sequence[Hold], folders: Sequence[str] = ()
) -> list[Addition]:
    """A package is held where the project declares it, and in `folders` wherever they object."""
    edits = {edit for hold in packages for edit in _edits(context, hold, folders)}
    steps: dict[tuple[str, Section], Addition] = {}
    for edit in sorted(edits, key=lambda edit: (edit.section.kind != "main", edit)):
        place = edit.folder, edit.section
        step = steps.setdefault(place, Addition(*place, [], []))
        step.requirements.append(edit.requirement)
        if edit.replaces:
            step.declared.append(edit.replaces)
    return list(steps.values())


def _edits(context: InstallContext, hold: Hold, folders: Sequence[str]) -> list[_Edit]:
    project = context.recipe.project
    own, objecting = [], []
    for folder in dict.fromkeys([project, *folders]):
        for section, requirement, _ in declarations(context, folder):
            if canonicalize_name(requirement.name) != hold.name:
                continue
            edit = _Edit(folder, section, rebound(hold, requirement), hold.name)
            is_own = folder == project and not hold.follows
            if is_own:
                own.append(edit)
            # Poetry's bounds are not read, so a requirement with none may object too.
            if objects(requirement, hold) or (is_own and not requirement.specifier):
                objecting.append(edit)
    if objecting or own or hold.follows:
        return objecting or own[:1]
    return [_Edit(project, Section("main"), rebound(hold))]


def objects(requirement: Requirement, hold: Hold) -> bool:
    is_same = canonicalize_name(requirement.name) == hold.name
    return is_same and not requirement.specifier.contains(hold.version, prereleases=True)


def edit_in_place(
    revision: Revision, file: str, written: Sequence[str], packages: Sequence[Hold]
) -> list[str]:
    """The one command, or none, that rewrites those of a file's requirements that object."""
    changes = []
    for package, line in itertools.product(packages, written):
        requirement, parts = parse(line), _NAME_AND_BOUNDS.match(line)
        if not (requirement and parts and objects(requirement, package)):
            continue
        name, old = parts[1].strip(), line[: parts.end(2)]
        new = name + specifier(package)
        # The usual pin gets the form that is easiest to read.
        is_pin = re.fullmatch(rf"{re.escape(name)}==\S+", old)
        if is_pin and re.search(rf"(?m)^{re.escape(old)}(?!\S)", raw_text(revision, file)):
            changes.append(holds.line_substitution(f"{name}==", new))
        else:
            changes.append(holds.substitution(old, new))
    return [holds.edit(file, list(dict.fromkeys(changes)))] if changes else []


def raw_text(revision: Revision, file: str) -> str:
    """As Perl sees it, with any byte order mark still at the start of the first line."""
    return (revision.read(file) or b"").decode("latin-1")


def edit_uv_limits(context: InstallContext, packages: Sequence[Hold]) -> list[str]:
    """A constraint that objects would make `uv add` fail, and an override would overrule it."""
    file = join(context.recipe.root, "pyproject.toml")
    settings = table(document(context.revision, file), "tool", "uv")
    listed = [settings.get("constraint-dependencies"), settings.get("override-dependencies")]
    return edit_in_place(context.revision, file, [line for _, line in strings(listed)], packages)


def command(steps: Sequence[Addition], add: Callable[[Section], Sequence[str]]) -> str:
    """`add` gives the words that add requirements to one section."""
    return " && ".join(
        holds.in_folder(step.folder, shlex.join([*add(step.section), *step.requirements]))
        for step in steps
    )


def resolving_command(steps: Sequence[Addition], words: Callable[[str, Section], list[str]]) -> str:
    """For an installer that resolves after each `add`, and so fails while a later section objects.

    `words` gives those of its "add" or "remove" for one section.
    """
    removals = [
        holds.in_folder(step.folder, shlex.join([*words("remove", step.section), *step.declared]))
        for step in reversed(steps[1:])
        if step.declared
    ]
    return " && ".join([*dict.fromkeys(removals), command(steps, partial(words, "add"))])


def add_to_pyproject(context: InstallContext, packages: Sequence[Hold]) -> str:
    """Edits it and resolves nothing. Empty where the requirements are in another file."""
    if not declarations(context, context.recipe.project):
        return ""
    adding = command(additions(context, packages), uv_add("--frozen"))
    return " && ".join([*edit_uv_limits(context, packages), adding])


def uv_add(*options: str) -> Callable[[Section], list[str]]:
    def words(section: Section) -> list[str]:
        flag = {"extra": "--optional", "group": "--group"}.get(section.kind)
        return ["uv", "add", *options, *([flag, section.name] if flag else [])]

    return words
