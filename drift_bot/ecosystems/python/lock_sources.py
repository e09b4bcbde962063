"""The files that a lock was made from, and the others that have a say in its versions."""

import itertools
import posixpath
import re
from dataclasses import dataclass, field
from functools import lru_cache

from packaging.requirements import Requirement

from drift_bot.core import shell
from drift_bot.core.config.model import Target
from drift_bot.ecosystems.documents import array
from drift_bot.ecosystems.protocol import Recipe
from drift_bot.ecosystems.python import manifest, sections
from drift_bot.ecosystems.python.requirements_file import parse, read_all, read_requirements
from drift_bot.git.revision import Revision, ancestors, join, parent

_COMMAND = re.compile(r"(pip-compile|uv pip compile|uv export)\b(.*)")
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
    """How a list of pins was compiled, as far as the comments of pip-tools or uv in it show."""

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
        return [file for file in self.inputs if posixpath.basename(file) not in manifest.FILES]

    def values(self, option: str) -> list[str]:
        return re.findall(rf"{option}[ =](\S+)", " ".join(self.options))


@lru_cache(maxsize=256)
def compile_command(revision: Revision, lock: str) -> CompileCommand:
    """With no command in its header, it comes from the `.in` files beside it or named in it."""
    text = revision.text(lock)
    header = itertools.takewhile(lambda line: line[:1] in ("#", ""), text.splitlines())
    found = _COMMAND.search("\n".join(header))
    program, arguments = found.groups() if found else ("", "")
    words: list[str] = []
    for command in shell.commands(program + arguments.replace("\\", "/")):
        words += command.pieces
    inputs, limits = [], []
    for option, word in itertools.pairwise(["", *words]):
        file = _located(revision, lock, word)
        if file is None or file == lock or _OPTION_WITH_OTHER_FILE.fullmatch(option):
            continue
        if option in _LIMITING_OPTIONS:
            limits.append((_LIMITING_OPTIONS[option], file))
        elif file.endswith((".in", ".txt", *manifest.FILES)):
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


def command_of(revision: Revision, recipe: Recipe) -> CompileCommand:
    """Empty for a lock that is no list of pins."""
    lock = manifest.requirements_file(recipe) or manifest.pylock_file(recipe)
    return compile_command(revision, lock) if lock else CompileCommand()


def manifest_in(recipe: Recipe, folder: str) -> str:
    return join(folder, "Pipfile" if manifest.uses_pipfile(recipe) else "pyproject.toml")


def sources(revision: Revision, recipe: Recipe) -> list[str]:
    """The files that the installer itself is asked about, to tell whether the lock is stale."""
    if script := manifest.script_file(recipe):
        return [script]
    command = command_of(revision, recipe)
    limits = [file for _, file in command.limits]
    files = read_all(revision, command.lists + limits, recipe.root).texts
    if command.lists:
        return files
    folders = (recipe.project, recipe.root, *manifest.members(revision, recipe.root))
    return files + [manifest_in(recipe, folder) for folder in folders]


def further_sources(revision: Revision, recipe: Recipe) -> list[str]:
    """The project's other manifests, and whatever a list that is included was compiled from."""
    own = sources(revision, recipe)
    found = []
    if not manifest.script_file(recipe):
        found += [join(recipe.project, name) for name in manifest.FILES if name != "setup.py"]
    if lock := manifest.requirements_file(recipe):
        lists = read_all(revision, [lock], recipe.root).texts + own
        for file in lists:  # it grows as we go
            inputs = compile_command(revision, file).inputs
            new = [one for one in read_all(revision, inputs, recipe.root).texts if one not in lists]
            lists += new
            found += new
    return [file for file in dict.fromkeys(found) if file in revision.files and file not in own]


def all_sources(revision: Revision, recipe: Recipe) -> list[str]:
    return sources(revision, recipe) + further_sources(revision, recipe)


def selection(revision: Revision, recipe: Recipe, target: Target) -> list[str]:
    """The extras and groups that the target asks for, or that its lock was compiled with."""
    command = command_of(revision, recipe)
    names = [*target.extras, *target.groups, *command.values("--extra"), *command.values("--group")]
    if "--all-extras" in command.options:
        for file in ("pyproject.toml", "setup.cfg"):
            declared = sections.declared_in(revision, join(recipe.project, file))
            names += [one.section.name for one in declared if one.section.kind == "extra"]
    return list(dict.fromkeys(names))


def direct_requirements(revision: Revision, recipe: Recipe, target: Target) -> list[Requirement]:
    """Those that the target installs. Poetry's own table gives names only."""
    if lists := command_of(revision, recipe).lists:
        return read_all(revision, lists, recipe.root).requirements
    if script := manifest.script_table(revision, recipe):
        return [found for line in array(script, "dependencies") if (found := parse(str(line)))]
    file, names = manifest_in(recipe, recipe.project), selection(revision, recipe, target)
    return [one.requirement for one in sections.selected(revision, file, names)]
