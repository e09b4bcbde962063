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
from drift_bot.ecosystems.python import manifest
from drift_bot.ecosystems.python.manifest import Section


@dataclass(frozen=True)
class Addition:
    """One run of an installer's `add`."""

    folder: str
    section: Section
    requirements: list[str]
    declared: list[str]
    """The names among them that the section already has."""


class _Declaration(NamedTuple):
    folder: str
    section: Section
    requirement: Requirement


def specifier(hold: Hold) -> str:
    return hold.bound or f"=={hold.version}"


def rebound(hold: Hold, declared: Requirement | None = None) -> str:
    """The requirement that holds a package, with the extras and the marker that it had."""
    requirement = Requirement(str(declared or hold.name))
    requirement.specifier = SpecifierSet(specifier(hold))
    return str(requirement)


def additions(
    context: InstallContext, holds: Sequence[Hold], folders: Sequence[str]
) -> list[Addition]:
    """A package is held where the project declares it, and in `folders` wherever they object."""
    project = context.recipe.project
    declared = [
        _Declaration(folder, section, requirement)
        for folder in dict.fromkeys([project, *folders])
        for section, requirement in manifest.sections(context.revision, context.recipe, folder)
    ]
    edits = []
    for hold in holds:
        same = [one for one in declared if canonicalize_name(one.requirement.name) == hold.name]
        own = [one for one in same if one.folder == project and not hold.follows]
        # Poetry's bounds are not read, so a requirement with none may object too.
        chosen = [one for one in own if not one.requirement.specifier]
        chosen += [
            one
            for one in same
            if not one.requirement.specifier.contains(hold.version, prereleases=True)
        ]
        for one in chosen or own[:1]:
            edits.append((one.folder, one.section, rebound(hold, one.requirement), hold.name))
        if not (chosen or own or hold.follows):
            edits.append((project, Section("main"), rebound(hold), ""))
    steps: dict[tuple[str, Section], Addition] = {}
    for folder, section, line, name in sorted(set(edits), key=_main_first):
        step = steps.setdefault((folder, section), Addition(folder, section, [], []))
        step.requirements.append(line)
        step.declared.extend(filter(None, [name]))
    return list(steps.values())


def _main_first(edit: tuple[str, Section, str, str]) -> tuple[object, ...]:
    return edit[1].kind != "main", edit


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


def uv_add(*options: str) -> Callable[[Section], list[str]]:
    def words(section: Section) -> list[str]:
        flag = {"extra": "--optional", "group": "--group"}.get(section.kind)
        return ["uv", "add", *options, *([flag, section.name] if flag else [])]

    return words
