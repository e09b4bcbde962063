"""Projects that a change updates, that talk to a model, and that no target runs on."""

import posixpath
import re
from collections.abc import Collection, Iterator

from drift_bot.core.sdks import MCP_SDK, MODEL_SDK, OTHER_SDK, PROVIDER_PATH
from drift_bot.ecosystems.paths import is_for_development
from drift_bot.ecosystems.protocol import Ecosystem
from drift_bot.ecosystems.python import script_header
from drift_bot.ecosystems.registry import ecosystem_installed_from, may_change_versions
from drift_bot.git.revision import Revision, ancestors, parent
from drift_bot.measure import versions
from drift_bot.measure.change import is_unwatched
from drift_bot.measure.plans import Plans
from drift_bot.report.model import Failure, TargetReport

_IMPORTS = (
    re.compile(r"(?m)^\s*(?:from|import|use) ([\w.]+)"),  # Python and Rust
    re.compile(r"(?m)^\s*from (google) import (genai)"),
    re.compile(r"""\b(?:from|import|require)[ (]*["'](?:npm:)?(@?[\w./-]+)"""),
    re.compile(r'(?m)^\s*(?:\w+ )?"([\w./-]+)"\s*$'),  # Go
)
_SEVERAL_IMPORTS = re.compile(r"(?m)^[ \t]*import [\w. ]+,[\w., ]+")
_WITHOUT_SDK = re.compile(rf"{PROVIDER_PATH.pattern}|\Wtools/list\W|bedrock-runtime")
_TEST_FILE = re.compile(r"(^|/)(tests?|__tests__|fixtures)/|(^|/)test_|[._](test|spec)\.\w+$")
# Reading a file takes a process, and what talks to a model is nearly always near the top.
_MOST_FILES = 1500


def unwatched_projects(plans: Plans, read: Collection[str]) -> Iterator[TargetReport]:
    """`read` are the files that any target's install, build or run was seen to open."""
    base, head = plans.base_revision, plans.head_revision
    reported = set()
    for path in sorted(head.changed_from(base) & head.files.keys()):
        if is_for_development(posixpath.basename(path)) or is_unwatched(path, plans.unwatched):
            continue
        ecosystem = ecosystem_installed_from(path)
        if not ecosystem:
            if path not in read and _updates_itself(plans, path):
                yield _report(path, parent(path), "what it installs talks", head)
            continue
        folder = _project_of(head, path, ecosystem)
        if (folder, ecosystem) in reported or not may_change_versions(base, head, path):
            continue
        if _is_watched(plans, path, folder, ecosystem, read):
            continue
        # A new lock updates a project that was there before, as in a move to another installer.
        if path not in base.files and not _talks_to_a_model(base, folder, ecosystem):
            continue
        if talks := _talks_to_a_model(head, folder, ecosystem):
            reported.add((folder, ecosystem))
            yield _report(path, folder, talks, head)


def _updates_itself(plans: Plans, path: str) -> bool:
    """Whether it is a script or a Dockerfile, outside every target, whose own pins move."""
    base, head = plans.base_revision, plans.head_revision
    is_dockerfile = "dockerfile" in posixpath.basename(path).lower()
    if path not in base.files or _TEST_FILE.search(path):
        return False
    if not (is_dockerfile or path.endswith(".py")):
        return False
    if any(plan.inputs.covers(path) for plan in plans.every_plan):
        return False
    if is_dockerfile:
        moves = versions.moves(path, base.text(path), head.text(path))
        return any(_is_sdk(move.name.replace("-", "_")) for move in moves)
    old, new = script_header.read(base, path), script_header.read(head, path)
    return bool(old and new) and old != new and _uses_a_model(head.text(path))


def _project_of(revision: Revision, path: str, ecosystem: Ecosystem) -> str:
    """A list such as requirements/prod.txt belongs to the nearest folder that has any code."""
    is_for_docs_or_tests = is_for_development(posixpath.basename(parent(path)))
    if path.endswith((".txt", ".in")) and not is_for_docs_or_tests:
        for folder in ancestors(parent(path)):
            if any(
                file.endswith(ecosystem.files.source_suffixes) for file in revision.below(folder)
            ):
                return folder
    return parent(path)


def _is_watched(
    plans: Plans, path: str, folder: str, ecosystem: Ecosystem, read: Collection[str]
) -> bool:
    for plan in plans.every_plan:
        is_own = folder in (plan.recipe.project, plan.target.folder)
        if is_own and plan.recipe.ecosystem is ecosystem:
            return True  # if this is not the lock that it installs, its own entry says so
        # An install reads the manifests of all of a workspace's members, used or not.
        is_used = folder in plan.inputs.projects or folder in ancestors(plan.target.folder)
        is_member = posixpath.basename(path) in ecosystem.files.manifests and not is_used
        is_installed = path in plan.inputs.dependency_files and not is_member
        if is_installed and plan.recipe.lock:
            return True
    # A target's own `install` or `build` may install it.
    return path in read


def _talks_to_a_model(revision: Revision, folder: str, ecosystem: Ecosystem) -> str | None:
    """The start of a sentence that says so. None if no file of the project's own does."""
    below = revision.below(folder)
    nested = {parent(path) for path in below if ecosystem_installed_from(path) is ecosystem}
    nested -= {folder, *ecosystem.project(revision, folder).members}
    files = []
    for path in below:
        is_own = not _TEST_FILE.search(path.removeprefix(folder)) and nested.isdisjoint(
            ancestors(path)
        )
        if is_own and path.endswith(ecosystem.files.source_suffixes):
            files.append(path)
    files.sort(key=lambda path: path.count("/"))
    for path in files[:_MOST_FILES]:
        if _uses_a_model(revision.text(path)):
            return f"{path} talks"
    return f"any of its {len(files):,} source files may talk" if len(files) > _MOST_FILES else None


def _uses_a_model(source: str) -> bool:
    source = _SEVERAL_IMPORTS.sub(lambda line: re.sub(", *", "\nimport ", line[0]), source)
    for pattern in _IMPORTS:
        for statement in pattern.finditer(source):
            if _is_sdk(".".join(statement.groups())):
                return True
    return bool(_WITHOUT_SDK.search(source))


def _is_sdk(module: str) -> bool:
    return any(sdk.fullmatch(module) for sdk in (MODEL_SDK, MCP_SDK, OTHER_SDK))


def _report(path: str, folder: str, talks: str, head: Revision) -> TargetReport:
    message = (
        f"{path} is updated, and {talks} to a model or to MCP, but that project is unwatched: "
        "no target runs on it. Add a target for it. If it is left out on purpose, set "
        f'`unwatched = ["{path if folder == "." else folder}"]` on the base branch.'
    )
    return TargetReport(
        name=path,
        path=folder,
        verdict="error",
        cause="dependencies",
        unwatched=True,
        dependency_digest=head.files[path].oid,
        failures=(Failure(side="head", stage="install", message=message),),
    )
