"""What we need to know of requirements and of files of them. Installing them is uv's job.

`packaging` is imported only where it is used. It is a third of this package's import time, and the
check of a Node project never needs it.
"""

from __future__ import annotations

import itertools
import posixpath
import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from msgspec import Struct

from drift_bot.core import shell
from drift_bot.ecosystems import paths
from drift_bot.ecosystems.protocol import InstallPlan
from drift_bot.git.revision import Revision, parent

if TYPE_CHECKING:
    from packaging.requirements import Requirement

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile")

_OPTION_AND_VALUE = re.compile(r"(?:(--[a-z-]+|-[a-z])[\s=]*)?(.*)")
_INDEX_OPTION = re.compile(
    r"-[if]|--((extra-)?index-url|no-index|find-links|trusted-host|only-binary|no-binary)"
)
# What may stand before a path: `file:`, a name and `@`, or PDM's or Hatch's word for the root.
_BEFORE_A_PATH = r"(?:.*?file:(?://)?(?:/?\$\{PROJECT_ROOT\}/?)?|[\w.-]+\s*@\s*|\{root:uri\}/?)?"
_OPTION_OR_LOCATION = r"--?[a-z]|\.{0,2}/|\.$|[a-z+]+://|\S+\.(whl|tar\.gz|zip)\b"


# Single requirements


def canonicalize_name(name: str) -> str:
    """Give a package's name the one spelling by which installers compare it."""
    return re.sub(r"[-_.]+", "-", name).lower()


@lru_cache(maxsize=4096)  # both sides have mostly the same lines
def parse(line: str) -> Requirement | None:
    """Parse a requirement, and normalise its name. The result is shared, so do not change it."""
    from packaging.requirements import InvalidRequirement, Requirement

    text = re.split(r"\s--", line)[0].strip()  # options such as --hash may follow it
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        return None
    if text.endswith((".whl", ".tar.gz", ".zip")):
        return None  # a file's name would pass for a package's
    requirement.name = canonicalize_name(requirement.name)
    return requirement


def pinned_version(requirement: Requirement) -> str | None:
    """Return the version that a requirement allows, if it allows only one."""
    for clause in requirement.specifier:
        if clause.operator in ("==", "===") and not clause.version.endswith("*"):
            return clause.version
    return None


def accepts(spec: object, version: str, *, if_invalid: bool = True) -> bool:
    """Test a version against a specifier. By default, another ecosystem's range accepts any."""
    from packaging.specifiers import SpecifierSet

    try:
        return SpecifierSet(str(spec)).contains(version, prereleases=True)
    except ValueError:
        return if_invalid


def applies(requirement: Requirement, python: str, extra: str = "") -> bool:
    """Tell whether a requirement's marker holds on this machine, under that version of Python."""
    values = {"python_version": series(python), "python_full_version": python, "extra": extra}
    try:
        return not requirement.marker or requirement.marker.evaluate(values)
    except (ValueError, LookupError):  # it has a name or a comparison that is not defined
        return True


def series(version: str) -> str:
    """Shorten 3.12.4 to 3.12."""
    return ".".join(version.split(".")[:2])


def local_path(reference: str) -> str:
    """Take the path out of `./lib[extra]`, `lib @ file:../lib#egg=lib` and the like."""
    path = re.sub(_BEFORE_A_PATH, "", re.split(r"[\[#;]|\s--", reference)[0], count=1)
    return unquote(path.removeprefix("{root:uri}/")).strip() or "."


# Requirements files


class RequirementsFile(Struct):
    files: list[str] = []
    """Itself, and all that it includes with -r and -c."""
    links: list[str] = []
    """The symbolic links by which they were reached."""
    has_unknown_include: bool = False
    requirements: list[Requirement] = []
    constraints: list[Requirement] = []
    pins: dict[str, str] = {}
    """The version of each package that either of those pins."""
    paths: list[str] = []
    """Everything that may name a local project, archive or folder of wheels."""
    references: list[str] = []
    """The lines that name a URL, a path or an editable project."""
    index_options: list[str] = []

    @property
    def all_pinned(self) -> bool:
        return all(requirement.name in self.pins for requirement in self.requirements)


@lru_cache(maxsize=256)
def read(revision: Revision, *names: str, cwd: str = ".") -> RequirementsFile:
    """Read these files as if one included them all. The result is shared, so do not change it."""
    found = RequirementsFile()
    # Each file goes with the list that its lines are added to. Includes are appended on the way.
    pending = [(name, found.requirements) for name in names]
    for written, into in pending:
        file, links = paths.resolve(revision, written)
        found.links += links
        if file in found.files:
            continue
        found.files.append(file)
        # An include starts from the path as it was written, and not from a link's target.
        folder = parent(written)
        for line in lines(revision.text(file)):
            option, value = _OPTION_AND_VALUE.findall(line)[0]
            value = value.strip("\"'")
            requirement = parse(line)
            if option in ("-r", "--requirement", "-c", "--constraint"):
                pending.append((f"{folder}/{value}", found.constraints if "-c" in option else into))
                found.has_unknown_include |= "${" in value or value.startswith("file:")
            elif requirement and not requirement.url:
                into.append(requirement)
            elif option in ("", "-e", "--editable"):
                found.references.append(line)
                found.paths.append(f"{cwd}/{local_path(value)}")
            elif value:  # such as --find-links, which may start from either folder
                found.paths += [f"{start}/{local_path(value)}" for start in (cwd, folder)]
            if _INDEX_OPTION.fullmatch(option):
                found.index_options.append(line)
    for requirement in found.requirements + found.constraints:
        if version := pinned_version(requirement):
            found.pins[requirement.name] = version
    return found


def in_lock(plan: InstallPlan) -> RequirementsFile:
    """Read the target's lock, which must be a requirements file."""
    return read(plan.revision, plan.lock_name, cwd=plan.recipe.root)


def lines(text: str) -> list[str]:
    """Split a file into its logical lines, without comments."""
    # Comments go first, since a backslash at the end of one continues nothing.
    bare = "\n".join(re.sub(r"(^|\s)#.*", "", line) for line in text.splitlines())
    return [line.strip() for line in bare.replace("\\\n", " ").splitlines() if line.strip()]


def is_pin_list(text: str) -> bool:
    """Tell whether a file, whatever its name, reads as requirements and pins at least one."""
    has_pin = False
    for line in lines(text):
        if requirement := parse(line):
            has_pin |= bool(pinned_version(requirement))
        elif not re.match(_OPTION_OR_LOCATION, line):
            return False
    return has_pin


# How a list of pins was compiled, as far as the comments of pip-tools or uv in it show

_COMMAND = re.compile(r"(pip-compile|uv pip compile|uv export)\b(.*)")
_VIA = re.compile(r"(?:via |#   |, )-r (\S+\.in)\b")
_OPTION_WITH_OTHER_FILE = r"-[ob]|--(output-file|build-constraints?|excludes?|config.*)"
# The options that shape the result. The header is the pull request's text, so nothing else in it
# is passed on to an installer, or to a reader's shell.
_KEPT_OPTION = (
    r"--(?:universal|allow-unsafe|(?:no-)?(?:strip-extras|annotate|emit-[a-z-]+)|all-extras"
    r"|no-(?:dev|default-groups|hashes|editable)"
    r"|(?:python-version|python-platform|extra|group|package|annotation-style)[ =]\w[\w.-]*)(?!\S)"
)


class CompileCommand(Struct):
    program: str = ""
    """Such as "pip-compile". It is empty where the header names none."""
    options: list[str] = []
    inputs: list[str] = []
    """Requirements files and manifests, from the repository's root."""
    limits: dict[str, str] = {}
    """For each file that only limits versions, its option: `--constraint` or `--override`."""

    @property
    def lists(self) -> list[str]:
        """The inputs that are requirements files."""
        return [file for file in self.inputs if posixpath.basename(file) not in MANIFESTS]

    def limit_options(self, checkout: Path) -> list[str]:
        return [f"{option}={checkout / file}" for file, option in self.limits.items()]


def compiled_by(plan: InstallPlan) -> CompileCommand:
    """Find how the target's lock was compiled. That is empty if it is no list of pins."""
    if plan.uses("requirements", "pylock"):
        return compile_command(plan.revision, plan.lock_name)
    return CompileCommand()


@lru_cache(maxsize=256)
def compile_command(revision: Revision, lock: str) -> CompileCommand:
    """Read the command in a lock's header, and find the files that it names."""

    def located(name: str) -> str:
        """Find a file, or give "". The compiler ran in the lock's folder, or in one above it."""
        return paths.nearest(revision, parent(lock), name.replace("\\", "/"))

    text = revision.text(lock)
    found = CompileCommand()
    header = itertools.takewhile(lambda line: line[:1] in ("#", ""), text.splitlines())
    words = []
    if match := _COMMAND.search("\n".join(header)):
        found.program = match[1]
        found.options = " ".join(re.findall(_KEPT_OPTION, match[2])).split()
        for command in shell.commands(match[0].replace("\\", "/")):
            words += command.pieces
    for option, word in itertools.pairwise(words):
        file = located(word)
        if file in ("", lock) or re.fullmatch(_OPTION_WITH_OTHER_FILE, option):
            continue
        if option in ("-c", "--constraint", "--constraints"):
            found.limits[file] = "--constraint"
        elif option in ("--override", "--overrides"):
            found.limits[file] = "--override"
        elif file.endswith((".in", ".txt", *MANIFESTS)):
            found.inputs.append(file)
    if not found.inputs:
        # It then comes from the `.in` file beside it, and from those that its `# via` lines name.
        beside = posixpath.splitext(lock)[0] + ".in"
        for file in dict.fromkeys([beside, *map(located, _VIA.findall(text))]):
            if file in revision.files and file not in read(revision, *found.inputs).files:
                found.inputs.append(file)
    return found
