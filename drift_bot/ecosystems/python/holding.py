"""What the hold commands of Python's installers share: where a package is declared, and how."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.holds import in_folder
from drift_bot.ecosystems.protocol import Hold
from drift_bot.ecosystems.python import lock_sources
from drift_bot.ecosystems.python.sections import Declaration, Section, declared_in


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
    context: InstallContext, holds: Sequence[Hold], folders: Sequence[str] = ()
) -> list[Addition]:
    """A package is held where the project declares it, and in `folders` wherever they object."""
    edits = {edit for hold in holds for edit in _edits(context, hold, folders)}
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


def command(steps: Sequence[Addition], add: Callable[[Section], Sequence[str]]) -> str:
    """`add` gives the words that add requirements to one section."""
    return " && ".join(
        in_folder(step.folder, shlex.join([*add(step.section), *step.requirements]))
        for step in steps
    )


def resolving_command(steps: Sequence[Addition], words: Callable[[str, Section], list[str]]) -> str:
    """For an installer that resolves after each `add`, and so fails while a later section objects.

    `words` gives those of its "add" or "remove" for one section.
    """
    removals = [
        in_folder(step.folder, shlex.join([*words("remove", step.section), *step.declared]))
        for step in reversed(steps[1:])
        if step.declared
    ]
    return " && ".join([*dict.fromkeys(removals), command(steps, partial(words, "add"))])


def add_to_pyproject(context: InstallContext, packages: Sequence[Hold]) -> str:
    """Edits it and resolves nothing. Empty where the requirements are in another file."""
    if not declarations(context, context.recipe.project):
        return ""
    return command(additions(context, packages), uv_add("--frozen"))


def uv_add(*options: str) -> Callable[[Section], list[str]]:
    def words(section: Section) -> list[str]:
        flag = {"extra": "--optional", "group": "--group"}.get(section.kind)
        return ["uv", "add", *options, *([flag, section.name] if flag else [])]

    return words
