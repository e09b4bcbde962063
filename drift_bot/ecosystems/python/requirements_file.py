"""What we need to know of a requirements file. Installing it is uv's job."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from drift_bot.ecosystems.paths import resolve
from drift_bot.git.revision import Revision

_COMMENT = re.compile(r"(^|\s)#.*")
_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[\s=]*(.*)")
_LOCAL = re.compile(
    r"(?:.*?file:(?://)?(?:/?\$\{PROJECT_ROOT\}/?)?|[\w.-]+\s*@\s*|\{root:uri\}/?)?"
)
_REFERENCE = re.compile(r"--?[a-z]|\.{0,2}/|\.$|[a-z+]+://|\S+\.(whl|tar\.gz|zip)\b")
_INCLUDES = ("-r", "--requirement", "-c", "--constraint")
INDEX_OPTIONS = (
    *("-i", "--index-url", "--extra-index-url", "--no-index"),
    *("-f", "--find-links", "--trusted-host", "--only-binary", "--no-binary"),
)


@dataclass
class RequirementsFile:
    texts: list[str] = field(default_factory=list)
    """Itself, and all that it includes with -r and -c."""
    links: list[str] = field(default_factory=list)
    """The symbolic links by which they were reached."""
    has_unknown_include: bool = False
    requirements: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    """Everything that may name a local project, archive or folder of wheels."""
    references: list[str] = field(default_factory=list)
    """The lines that name a URL, a path or an editable project."""
    index_options: list[str] = field(default_factory=list)

    @property
    def pins(self) -> dict[str, Requirement]:
        listed = self.requirements + self.constraints
        return {canonicalize_name(one.name): one for one in listed if is_pin(one)}

    @property
    def all_pinned(self) -> bool:
        return {canonicalize_name(one.name) for one in self.requirements} <= self.pins.keys()


@lru_cache(maxsize=256)
def read_requirements(revision: Revision, path: str, cwd: str) -> RequirementsFile:
    """The result is shared, so do not change it."""
    return read_all(revision, [path], cwd)


def read_all(revision: Revision, paths: Iterable[str], cwd: str) -> RequirementsFile:
    """As if one file included them all."""
    found = RequirementsFile()
    pending = [(path, found.requirements) for path in paths]
    for written, into in pending:
        file, links = resolve(revision, written)
        found.links += links
        if file in found.texts:
            continue
        found.texts.append(file)
        # An include starts from the path as it was written, and not from a link's target.
        folder = posixpath.dirname(written) or "."
        for line in lines(revision.text(file)):
            option, value = match.groups() if (match := _OPTION.fullmatch(line)) else ("", line)
            value = value.strip("\"'")
            if option in _INCLUDES:
                is_constraint = option in ("-c", "--constraint")
                pending.append((f"{folder}/{value}", found.constraints if is_constraint else into))
                found.has_unknown_include |= "${" in value or value.startswith("file:")
            elif not option and (requirement := parse(line)) and not requirement.url:
                into.append(requirement)
            elif value:
                found.paths.append(f"{cwd}/{local_path(value)}")
                if option in ("", "-e", "--editable"):
                    found.references.append(line)
                else:
                    found.paths.append(f"{folder}/{local_path(value)}")
            if option in INDEX_OPTIONS:
                found.index_options.append(line)
    return found


def is_pin_list(revision: Revision, path: str) -> bool:
    """Whether a file, whatever its name, reads as requirements and pins at least one."""
    pinned = False
    for line in lines(revision.text(path)):
        if requirement := parse(line):
            pinned = pinned or is_pin(requirement)
        elif not _REFERENCE.match(line):
            return False
    return pinned


def merged_options(locked: list[str], wanted: list[str]) -> list[str]:
    """A compiler respells the manifest's options in the lock, and uv takes only one main index."""
    main = ("-i", "--index-url")
    if any(option.startswith(main) for option in wanted):
        locked = [option for option in locked if not option.startswith(main)]
    return list(dict.fromkeys(locked + wanted))


def lines(text: str) -> list[str]:
    """The logical lines, without comments."""
    # Comments go first, since a backslash at the end of one continues nothing.
    bare = "\n".join(_COMMENT.sub("", line) for line in text.splitlines())
    return list(filter(None, map(str.strip, bare.replace("\\\n", " ").splitlines())))


@lru_cache(maxsize=4096)  # both sides have mostly the same lines
def parse(line: str) -> Requirement | None:
    """The result is shared, so copy it before changing it."""
    text = re.split(r"\s--", line)[0].strip()
    try:
        return None if text.endswith((".whl", ".tar.gz", ".zip")) else Requirement(text)
    except InvalidRequirement:
        return None


def local_path(reference: str) -> str:
    """The path in `./lib[extra]`, `lib @ file:../lib#egg=lib` and the like."""
    path = re.split(r"[\[#;]|\s--", reference)[0]
    return unquote(_LOCAL.sub("", path, count=1).removeprefix("{root:uri}/")).strip() or "."


def is_pin(requirement: Requirement) -> bool:
    return any(
        clause.operator in ("==", "===") and not clause.version.endswith("*")
        for clause in requirement.specifier
    )
