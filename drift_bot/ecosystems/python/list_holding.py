"""The hold command for a requirements file: edit the lines that object, and compile if it was."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from packaging.utils import canonicalize_name

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import dig, document
from drift_bot.ecosystems.holds import in_folder, replace_text
from drift_bot.ecosystems.protocol import Hold
from drift_bot.ecosystems.python import holding, manifest
from drift_bot.ecosystems.python.requirements_file import lines, parse, read_requirements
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
    for package in packages:
        found = [edit for name in files for edit in _replacements(revision, name, package)]
        edits += found
        if not found and not (resolved and package.follows):
            added.append(holding.rebound(package))
    if added:
        ends_line = revision.text(file).endswith("\n")
        words = ["printf", r"%s\n", *([] if ends_line else [""]), *added]
        edits.append(f"{shlex.join(words)} >> {shlex.quote(f'./{file}')}")
    return list(dict.fromkeys(edits))


def _replacements(revision: Revision, file: str, package: Hold) -> list[str]:
    edits = []
    for line in lines(revision.text(file)):
        requirement, written = parse(line), _NAME_AND_BOUNDS.match(line)
        if not (requirement and written) or canonicalize_name(requirement.name) != package.name:
            continue
        if not requirement.specifier.contains(package.version, prereleases=True):
            new = written[1].strip() + holding.specifier(package)
            edits.append(replace_text(file, line[: written.end(2)], new))
    return edits


def _header(revision: Revision, lock: str) -> str:
    rows = revision.text(lock).splitlines()[:10]
    return "\n".join(row for row in rows if row.startswith("#"))


def _is_compiled(revision: Revision, lock: str) -> bool:
    return bool(re.search(r"pip[ -]compile", _header(revision, lock)))


def _compile(context: InstallContext, source: str) -> str:
    revision, lock, root = context.revision, context.recipe.lock, context.recipe.root
    assert lock
    header = _header(revision, lock)
    words = ["pip-compile"] if "pip-compile" in header else ["uv", "pip", "compile"]
    words += " ".join(_KEPT_OPTION.findall(header)).split()
    if "--hash" in revision.text(lock):
        words.append("--generate-hashes")
    names = [posixpath.relpath(f"/{file}", f"/{root}") for file in (source, lock)]
    safe = [f"./{name}" if name.startswith("-") else name for name in names]
    return in_folder(root, shlex.join([*words, safe[0], "--output-file", safe[1]]))
