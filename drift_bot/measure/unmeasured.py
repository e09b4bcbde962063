"""The report's entries for what a check does not run.

That is a target which the change leaves alone or removes, a remote server, and an updated project
that talks to a model but has no target.
"""

import posixpath
import re
from collections.abc import Iterator

from msgspec import structs

from drift_bot.block.finding import Finding, display_json
from drift_bot.core.config.model import Target
from drift_bot.core.sdks import MCP_SDK, MODEL_SDK, OTHER_SDK, PROVIDER_PATH
from drift_bot.ecosystems import registry
from drift_bot.ecosystems.paths import is_for_development
from drift_bot.ecosystems.protocol import Ecosystem
from drift_bot.ecosystems.python.manifest import script_header
from drift_bot.git.revision import Revision, ancestors, parent
from drift_bot.measure import versions
from drift_bot.measure.change import dependency_digest, same_dependencies
from drift_bot.measure.plans import Plans, entry_name
from drift_bot.report.model import Coverage, Failure, TargetReport

_IMPORTS = (
    r"(?m)^\s*(?:from|import|use) ([\w.]+)",  # Python and Rust
    r"(?m)^\s*from (google) import (genai)",
    r"""\b(?:from|import|require)[ (]*["'](?:npm:)?(@?[\w./-]+)""",  # JavaScript
    re.compile(r'(?m)^\s*(?:\w+ )?"([\w./-]+)"\s*$'),  # Go
)
_SEVERAL_IMPORTS = r"(?m)^[ \t]*import [\w. ]+,[\w., ]+"
_WITHOUT_SDK = rf"{PROVIDER_PATH.pattern}|\Wtools/list\W|bedrock-runtime"
_TEST_FILE = r"(^|/)(tests?|__tests__|fixtures)/|(^|/)test_|[._](test|spec)\.\w+$"
# Reading a file takes a process, and what talks to a model is nearly always near the top.
_MOST_FILES = 1500


def skipped_report(name: str, target: Target, coverage: Coverage | None = None) -> TargetReport:
    return TargetReport(
        name=name, path=target.folder, verdict="clean", skipped=True, coverage=coverage
    )


def remote_report(name: str, target: Target, label: str) -> TargetReport:
    why = (
        f"{label or target.remote_url} is a remote server, the same on both sides, so this change "
        "cannot alter it. `drift-bot pin --check` and `drift-bot scan` watch it."
    )
    coverage = Coverage(sees="tools", samples=0, not_compared=(why,))
    report = skipped_report(entry_name(name, label), target, coverage)
    return structs.replace(report, parent=name if label else None)


def removed_report(name: str, plans: Plans) -> TargetReport:
    base, head = plans.pair(name)
    change = plans.changes[name]
    # A new target may be compared with nothing, so renaming one could hide a new version.
    added = [plan for other, plan in plans.head.items() if other not in plans.base]
    may_hide_update = added and not any(same_dependencies(base, plan) for plan in added)
    message = "head has no such target, so its block is no longer watched"
    finding = Finding(
        rule="target-removed", verdict="interface", message=message, old=display_json(name)
    )
    return TargetReport(
        name=name,
        path=base.target.folder,
        verdict="interface",
        cause="both" if change.touches_dependencies or may_hide_update else "source",
        findings=(finding,),
        dependency_digest=dependency_digest(head, change),
    )


def uninstalled_files(name: str, plans: Plans) -> tuple[str, ...]:
    """List the changed dependency files near a target that nothing installs from."""
    _, head = plans.pair(name)
    above = ancestors(head.target.folder)
    files = sorted(filter(registry.names_dependencies, plans.changes[name].uninstalled))
    return tuple(path for path in files if head.inputs.covers(path) or parent(path) in above)


# Projects that no target watches


def unwatched_projects(plans: Plans) -> Iterator[TargetReport]:
    """Make an `error` entry for each updated project that talks to a model, and has no target."""
    base, head = plans.base_revision, plans.head_revision
    reported = set()
    for path in sorted((plans.changed & head.files.keys()) - plans.read_by_commands):
        if is_for_development(posixpath.basename(path)) or plans.is_unwatched(path):
            continue
        ecosystem = registry.ecosystem_installed_from(path)
        if not ecosystem:
            if _updates_itself(plans, path):
                yield _unwatched_report(path, parent(path), "what it installs talks", head)
            continue
        folder = _project_of(head, path, ecosystem)
        if (folder, ecosystem) in reported or not registry.may_change_versions(base, head, path):
            continue
        if _is_watched(plans, path, folder, ecosystem):
            continue
        # A new lock updates a project that was there before, as in a move to another installer.
        if path not in base.files and not _what_talks_to_a_model(base, folder, ecosystem):
            continue
        if talks := _what_talks_to_a_model(head, folder, ecosystem):
            reported.add((folder, ecosystem))
            yield _unwatched_report(path, folder, talks, head)


def _updates_itself(plans: Plans, path: str) -> bool:
    """Whether it is a script or a Dockerfile, outside every target, whose own pins move."""
    base, head = plans.base_revision, plans.head_revision
    is_input = any(plan.inputs.covers(path) for plan in plans.every_plan)
    if is_input or path not in base.files or re.search(_TEST_FILE, path):
        return False
    if "dockerfile" in posixpath.basename(path).lower():
        moves = versions.moves(path, base.text(path), head.text(path))
        return any(_is_sdk(move.name.replace("-", "_")) for move in moves)
    if not path.endswith(".py"):
        return False
    old, new = script_header(base, path), script_header(head, path)
    return bool(old and new) and old != new and _uses_a_model(head.text(path))


def _project_of(revision: Revision, path: str, ecosystem: Ecosystem) -> str:
    """Find a dependency file's project. For requirements/prod.txt, it is the nearest with code."""
    suffixes = ecosystem.source_suffixes
    if path.endswith((".txt", ".in")) and not is_for_development(posixpath.basename(parent(path))):
        for folder in ancestors(parent(path)):
            if any(file.endswith(suffixes) for file in revision.below(folder)):
                return folder
    return parent(path)


def _is_watched(plans: Plans, path: str, folder: str, ecosystem: Ecosystem) -> bool:
    """Whether some target runs on the project in `folder`, or installs from `path`."""
    for plan in plans.every_plan:
        is_own = folder in (plan.recipe.project, plan.target.folder)
        if is_own and plan.recipe.ecosystem is ecosystem:
            return True  # if this is not the lock that it installs, its own entry says so
        # An install reads the manifests of all of a workspace's members, used or not.
        is_used = folder in plan.inputs.projects or folder in ancestors(plan.target.folder)
        is_unused_member = posixpath.basename(path) in ecosystem.manifests and not is_used
        if plan.recipe.lock and path in plan.inputs.dependency_files and not is_unused_member:
            return True
    return False


def _what_talks_to_a_model(revision: Revision, folder: str, ecosystem: Ecosystem) -> str | None:
    """Begin a sentence that says which of a project's own files does. None if none does."""
    below = revision.below(folder)
    manifests = [path for path in below if registry.ecosystem_installed_from(path) is ecosystem]
    own = {folder, *ecosystem.project(revision, folder).members}
    nested_projects = set(map(parent, manifests)) - own
    files = []
    for path in sorted(below, key=lambda path: path.count("/")):
        is_source = path.endswith(ecosystem.source_suffixes)
        is_test = re.search(_TEST_FILE, path.removeprefix(folder))
        if is_source and not is_test and nested_projects.isdisjoint(ancestors(path)):
            files.append(path)
    for path in files[:_MOST_FILES]:
        if _uses_a_model(revision.text(path)):
            return f"{path} talks"
    return f"any of its {len(files):,} source files may talk" if len(files) > _MOST_FILES else None


def _uses_a_model(source: str) -> bool:
    """Whether a file imports an SDK for a model or for MCP, or calls such an API by hand."""
    # `import os, openai` becomes two statements.
    source = re.sub(_SEVERAL_IMPORTS, lambda line: re.sub(", *", "\nimport ", line[0]), source)
    for pattern in _IMPORTS:
        for statement in re.finditer(pattern, source):
            if _is_sdk(".".join(statement.groups())):
                return True
    return bool(re.search(_WITHOUT_SDK, source))


def _is_sdk(module: str) -> bool:
    return any(sdk.fullmatch(module) for sdk in (MODEL_SDK, MCP_SDK, OTHER_SDK))


def _unwatched_report(path: str, folder: str, talks: str, head: Revision) -> TargetReport:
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
