"""What the hold commands of Python's installers share: where a package is declared, and how."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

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
        (folder, section, requirement)
        for folder in dict.fromkeys([project, *folders])
        for section, requirement in manifest.sections(context.revision, context.recipe, folder)
    ]
    edits = []
    for hold in holds:
        same = [one for one in declared if canonicalize_name(one[2].name) == hold.name]
        objecting = [one for one in same if not one[2].specifier.contains(hold.version, True)]
        own = [one for one in same if one[0] == project and not hold.follows][:1]
        for folder, section, requirement in objecting or own:
            edits.append((folder, section, rebound(hold, requirement)))
        if not (objecting or own or hold.follows):
            edits.append((project, Section("main"), rebound(hold)))
    return [
        Addition(folder, section, [line for _, _, line in group])
        for (folder, section), group in groupby(sorted(edits), key=lambda edit: edit[:2])
    ]


def command(steps: Sequence[Addition], add: Callable[[Section], Sequence[str]]) -> str:
    """`add` gives the words that add requirements to one section."""
    return " && ".join(
        in_folder(step.folder, shlex.join([*add(step.section), *step.requirements]))
        for step in steps
    )


def uv_add(*options: str) -> Callable[[Section], list[str]]:
    def words(section: Section) -> list[str]:
        flag = {"extra": "--optional", "group": "--group"}.get(section.kind)
        return ["uv", "add", *options, *([flag, section.name] if flag else [])]

    return words
