"""What we need to know of a requirements file. Installing it is uv's job."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from drift_bot.git.revision import Revision, join, parent

_COMMENT = re.compile(r"(^|\s)#.*")
_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[\s=]*(.*)")
_LOCAL = re.compile(
    r"(?:.*?file:(?://)?(?:/?\$\{PROJECT_ROOT\}/?)?|[\w.-]+\s*@\s*|\{root:uri\}/?)?"
)
INDEX_OPTIONS = (
    *("-i", "--index-url", "--extra-index-url", "--no-index"),
    *("-f", "--find-links", "--trusted-host", "--only-binary", "--no-binary"),
)


@dataclass
class RequirementsFile:
    files: list[str] = field(default_factory=list)
    """Itself, and all that it includes with -r and -c."""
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
        return {canonicalize_name(r.name): r for r in listed if is_pin(r)}

    @property
    def all_pinned(self) -> bool:
        return {canonicalize_name(r.name) for r in self.requirements} <= self.pins.keys()


def read_requirements(revision: Revision, path: str, cwd: str) -> RequirementsFile:
    found = RequirementsFile()
    pending = [(path, found.requirements)]
    for file, into in pending:
        if file in found.files:
            continue
        found.files.append(file)
        for line in lines(revision.text(file)):
            option, value = match.groups() if (match := _OPTION.fullmatch(line)) else ("", line)
            value = value.strip("\"'")
            if option in ("-r", "--requirement"):
                pending.append((join(parent(file), value), into))
            elif option in ("-c", "--constraint"):
                pending.append((join(parent(file), value), found.constraints))
            elif not option and (requirement := parse(line)) and not requirement.url:
                into.append(requirement)
            elif value:
                found.paths.append(join(cwd, local_path(value)))
                if option in ("", "-e", "--editable"):
                    found.references.append(line)
                else:
                    found.paths.append(join(parent(file), local_path(value)))
            if option in INDEX_OPTIONS:
                found.index_options.append(line)
    return found


def lines(text: str) -> list[str]:
    """The logical lines, without comments."""
    joined = re.sub(r"\\\r?\n", " ", text)
    return [bare for line in joined.splitlines() if (bare := _COMMENT.sub("", line).strip())]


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
