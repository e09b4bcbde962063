"""How a list of pins was compiled, as far as the comments of pip-tools or uv in it show."""

import itertools
import posixpath
import re
from dataclasses import dataclass, field
from functools import lru_cache

from drift_bot.ecosystems.python.manifest import FILES as MANIFESTS
from drift_bot.ecosystems.python.requirements_file import read_requirements
from drift_bot.git.revision import Revision, ancestors, join, parent

_COMMAND = re.compile(r"(pip-compile|uv pip compile|uv export)\b(.*)")
_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s='"]+)""")
_ANNOTATION = re.compile(r"(?:via |#   |, )-r (\S+\.in)\b")
_LIMITING_OPTIONS = {
    **dict.fromkeys(("-c", "--constraint", "--constraints"), "--constraint"),
    **dict.fromkeys(("--override", "--overrides"), "--override"),
}
_OPTION_WITH_OTHER_FILE = re.compile(r"-[ob]|--(output-file|build-constraints?|excludes?|config.*)")
# The options that shape the result. The header is the pull request's text, so nothing else in it
# is passed on to an installer, or to a reader's shell.
_KEPT_OPTION = re.compile(
    r"--(?:universal|allow-unsafe|(?:no-)?(?:strip-extras|annotate|emit-[a-z-]+)|all-extras"
    r"|no-(?:dev|default-groups|hashes|editable)"
    r"|(?:python-version|python-platform|extra|group|package|annotation-style)[ =]\w[\w.-]*)(?!\S)"
)


@dataclass(frozen=True)
class CompileCommand:
    program: str = ""
    """Such as "pip-compile". Empty where the header names none."""
    options: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    """Requirements files and manifests, from the repository's root."""
    limits: list[tuple[str, str]] = field(default_factory=list)
    """Each is `--constraint` or `--override`, and a file."""

    @property
    def lists(self) -> list[str]:
        """The inputs that are requirements files."""
        return [file for file in self.inputs if posixpath.basename(file) not in MANIFESTS]

    def values(self, option: str) -> list[str]:
        return re.findall(rf"{option}[ =](\S+)", " ".join(self.options))


@lru_cache(maxsize=256)
def read(revision: Revision, lock: str) -> CompileCommand:
    """With no command in its header, it comes from the `.in` files beside it or named in it."""
    text = revision.text(lock)
    header = itertools.takewhile(lambda line: line[:1] in ("#", ""), text.splitlines())
    found = _COMMAND.search("\n".join(header))
    program, arguments = found.groups() if found else ("", "")
    words = ["".join(parts) for parts in _WORD.findall(arguments)]
    inputs, limits = [], []
    for option, word in itertools.pairwise(["", *words]):
        file = _located(revision, lock, word)
        if file is None or file == lock or _OPTION_WITH_OTHER_FILE.fullmatch(option):
            continue
        if option in _LIMITING_OPTIONS:
            limits.append((_LIMITING_OPTIONS[option], file))
        elif file.endswith((".in", ".txt", *MANIFESTS)):
            inputs.append(file)
    options = " ".join(_KEPT_OPTION.findall(arguments)).split()
    return CompileCommand(program, options, inputs or _implied_inputs(revision, lock), limits)


def _implied_inputs(revision: Revision, lock: str) -> list[str]:
    beside = posixpath.splitext(lock)[0] + ".in"
    named = (_located(revision, lock, name) for name in _ANNOTATION.findall(revision.text(lock)))
    found: list[str] = []
    included: set[str] = set()
    for file in (beside, *named):
        if file and file in revision.files and file not in included:
            found.append(file)
            included.update(read_requirements(revision, file, ".").texts)
    return found


def _located(revision: Revision, lock: str, name: str) -> str | None:
    """The compiler ran in the lock's folder, or in one above it."""
    places = (join(folder, name.replace("\\", "/")) for folder in ancestors(parent(lock)))
    return next((place for place in places if place in revision.files), None)
