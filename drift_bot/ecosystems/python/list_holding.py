"""The hold command for a requirements file: edit the lines that object, and compile if it was."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from packaging.utils import canonicalize_name

from drift_bot.ecosystems import holds
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import dig, document
from drift_bot.ecosystems.protocol import Hold
from drift_bot.ecosystems.python import holding, manifest
from drift_bot.ecosystems.python.requirements_file import header, lines, parse, read_requirements
from drift_bot.git.revision import Revision, join

_NAME_AND_BOUNDS = re.compile(r"([\w.-]+\s*(?:\[[^\]]*\])?)\s*([<>=!~][^;]*?)?\s*(?:;|\s--|$)")
# The options in a compiled file's header that shape it. The header is the pull request's text, so
# nothing else in it is passed on to a reader's shell.
_KEPT_OPTION = re.compile(
    r"--(?:universal|allow-unsafe|(?:no-)?(?:strip-extras|annotate|emit-[a-z-]+)|all-extras"
    r"|(?:python-version|python-platform|extra|annotation-style)[ =]\w[\w.-]*)(?!\S)"
)


def hold(context: InstallContext, packages: Sequence[Hold]) -> str:
    revision, recipe = context.revision, context.recipe
    assert recipe.lock
    if "\0" in _raw(revision, recipe.lock):
        return ""  # UTF-16, as PowerShell's `pip freeze >` writes, where Perl would find nothing
    project = join(recipe.project, "pyproject.toml")
    source = manifest.source_of(revision, recipe)
    if source:
        edits = _edit_lines(context, source, packages, resolved=True)
    elif _is_compiled(revision, recipe.lock) and dig(document(revision, project), "project"):
        steps = holding.additions(context, packages, [])
        source, edits = project, [holding.command(steps, holding.uv_add("--frozen"))]
    else:
        if "--hash" in revision.text(recipe.lock):
            return ""  # we do not know what would write the old release's hashes
        resolved = not read_requirements(revision, recipe.lock, recipe.root).all_pinned
        if not resolved:
            packages = [one._replace(bound=None) for one in packages]
        return " && ".join(_edit_lines(context, recipe.lock, packages, resolved=resolved))
    if source != recipe.lock:
        edits.append(_compile(context, source))
    return " && ".join(edits)


def _edit_lines(
    context: InstallContext, file: str, packages: Sequence[Hold], *, resolved: bool
) -> list[str]:
    """Rewrite the bounds that object, in `file` or what it includes; failing that, add a line.

    In a file that is not `resolved`, as a list of pins is not, even a follower needs its line.
    """
    revision = context.revision
    files = read_requirements(revision, file, context.recipe.root).texts
    edits, added = [], []
    changes = {
        (name, one): _substitutions(revision, name, one) for name in files for one in packages
    }
    for name in files:
        if found := [change for one in packages for change in changes[name, one]]:
            edits.append(holds.edit(name, found))
    for one in packages:
        if not any(changes[name, one] for name in files) and not (resolved and one.follows):
            added.append(holding.rebound(one))
    if added:
        ends_line = revision.text(file).endswith("\n")
        words = ["printf", r"%s\n", *([] if ends_line else [""]), *added]
        edits.append(f"{shlex.join(words)} >> {shlex.quote(file)}")
    return edits


def _substitutions(revision: Revision, file: str, package: Hold) -> list[str]:
    text, found = revision.text(file), []
    for line in lines(text):
        requirement, written = parse(line), _NAME_AND_BOUNDS.match(line)
        if not (requirement and written) or canonicalize_name(requirement.name) != package.name:
            continue
        if requirement.specifier.contains(package.version, prereleases=True):
            continue
        name, old = written[1].strip(), line[: written.end(2)]
        new = name + holding.specifier(package)
        # The usual pin gets the form that is easiest to read.
        is_pin = re.fullmatch(rf"{re.escape(name)}==\S+", old)
        if is_pin and re.search(rf"(?:\A|\n){re.escape(old)}(?!\S)", _raw(revision, file)):
            found.append(holds.line_substitution(f"{name}==", new))
        else:
            found.append(holds.substitution(old, new))
    return list(dict.fromkeys(found))


def _raw(revision: Revision, file: str) -> str:
    """As Perl sees it, with any byte order mark still at the start of the first line."""
    return (revision.read(file) or b"").decode("latin-1")


def _is_compiled(revision: Revision, lock: str) -> bool:
    return bool(re.search(r"pip[ -]compile", header(revision, lock)))


def _compile(context: InstallContext, source: str) -> str:
    revision, lock, root = context.revision, context.recipe.lock, context.recipe.root
    assert lock
    comments = header(revision, lock)
    words = ["pip-compile"] if "pip-compile" in comments else ["uv", "pip", "compile"]
    words += " ".join(_KEPT_OPTION.findall(comments)).split()
    if "--hash" in revision.text(lock):
        words.append("--generate-hashes")
    names = [posixpath.relpath(f"/{file}", f"/{root}") for file in (source, lock)]
    safe = [holds.argument(name) for name in names]
    return holds.in_folder(root, shlex.join([*words, safe[0], "--output-file", safe[1]]))
