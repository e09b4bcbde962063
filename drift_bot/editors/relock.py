"""A side with other versions, whether its lock or a launcher's command gives them."""

import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from drift_bot.core.config.keys import field_name
from drift_bot.core.errors import InputError, Undetermined
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.launchers import downloads
from drift_bot.ecosystems.launchers.commands import files_with_launches, launches_of
from drift_bot.ecosystems.launchers.installation import is_declared
from drift_bot.ecosystems.launchers.syntax import Launch, LaunchedPackage
from drift_bot.ecosystems.registry import ECOSYSTEMS
from drift_bot.editors import cargo, go, node, python
from drift_bot.editors.edit import Edit, EditedFiles, Editor, Others
from drift_bot.git.repository import git
from drift_bot.git.revision import EXECUTABLE, PLAIN_FILE, TreeEntry, join
from drift_bot.measure.install import prepare
from drift_bot.measure.workbench import Plan, Workbench

EDITORS: dict[str, Editor] = {"python": python, "node": node, "go": go, "cargo": cargo}
# Where projects commit the packages themselves, so that relocking adds files.
_VENDORED = ("vendor", ".yarn/cache")


def relocked(bench: Workbench, plan: Plan, edits: Sequence[Edit], others: Others = "stay") -> Plan:
    """The plan of a scratch commit that has these edits, locked by the project's own installer."""
    if others != "stay":
        plan = replace(plan, as_of=None)
    launched = {package.name for _, package in _launched(plan)}
    own = [edit for edit in edits if edit.name not in launched]
    versions = _newest_launched(bench, plan, others)
    versions |= {edit.name: edit.version for edit in edits if edit.version}

    context = prepare(bench, plan)
    has_project = plan.recipe.lock or plan.target.install
    if has_project and (own or others != "stay"):
        EDITORS[ecosystem_name(plan)].apply(context, own, others)
    plan = _relaunched(context, plan, versions)
    commit = bench.repository.amended(plan.revision.commit, _changed_files(bench, context))
    bench.discard(context.folder)
    return replace(plan, revision=bench.repository.revision(commit))


def has_dependencies(plan: Plan) -> bool:
    return bool(plan.recipe.lock or plan.target.install or _launched(plan))


def ecosystem_name(plan: Plan, package: str | None = None) -> str:
    """Of the project, or of the launcher that fetches `package`, which may be "foreign"."""
    if package and (launch := _launch_of(plan, package)):
        return "python" if launch.kind == "overlay" else launch.kind
    for name, ecosystem in ECOSYSTEMS.items():
        if ecosystem is plan.recipe.ecosystem:
            return name
    raise Undetermined(
        "a target with its own `install` cannot be relocked: only you know where that command "
        "takes its versions from"
    )


def releases(bench: Workbench, plan: Plan, name: str, spec: str) -> Iterator[str]:
    """Those that `spec` accepts, newest first, from the registry that the project uses."""
    ecosystem = ecosystem_name(plan, name)
    if ecosystem not in EDITORS:
        raise InputError(f"the releases of {name} cannot be listed. Name one: {name}@1.2.3.")
    context = prepare(bench, plan)
    if launch := _launch_of(plan, name):
        context = downloads.prepare(context, launch, context.folder / "launch", None).context
    return EDITORS[ecosystem].releases(context, name, spec)


def _changed_files(bench: Workbench, context: InstallContext) -> dict[str, TreeEntry | None]:
    """Not every new file: an installer also leaves caches and build output behind."""
    vendored = [join(context.recipe.root, folder) for folder in _VENDORED]
    may_be_new = [folder for folder in vendored if context.revision.below(folder)]
    may_be_new.append(join(context.recipe.root, "pnpm-workspace.yaml"))  # for its overrides
    listed = git(context.checkout, "ls-files", "-z", "--modified")
    listed += git(context.checkout, "ls-files", "-z", "--others", "--", *may_be_new)
    names = os.fsdecode(listed).split("\0")[:-1]
    return {name: _stored(bench, name, context.checkout / name) for name in names}


def _stored(bench: Workbench, name: str, file: Path) -> TreeEntry | None:
    if not file.is_file():
        return None
    # With `--path`, git converts line endings as it would for the user's own commit.
    oid = bench.repository.git("hash-object", "-w", "--path", name, file).decode().strip()
    return TreeEntry(EXECUTABLE if file.stat().st_mode & stat.S_IXUSR else PLAIN_FILE, oid)


def _launched(plan: Plan) -> list[tuple[Launch, LaunchedPackage]]:
    found = []
    for launch in launches_of(plan.revision, plan.target):
        if not is_declared(plan.revision, launch):
            found += [(launch, package) for package in launch.packages]
    return found


def _launch_of(plan: Plan, name: str) -> Launch | None:
    return next((launch for launch, package in _launched(plan) if package.name == name), None)


def _newest_launched(bench: Workbench, plan: Plan, others: Others) -> dict[str, str]:
    """A launcher's exact version is its lock, and so is no bound."""
    newest = {}
    for launch, package in _launched(plan):
        moves = (others != "stay" and package.version) or (others == "latest" and package.spec)
        if not (package.name and moves) or launch.kind == "foreign":
            continue
        if version := next(releases(bench, plan, package.name, ""), None):
            newest[package.name] = version
    return newest


def _relaunched(context: InstallContext, plan: Plan, versions: Mapping[str, str]) -> Plan:
    """Write the versions into the target's commands, and into the files that launch them."""
    revision, target = plan.revision, plan.target
    moved = [package for _, package in _launched(plan) if package.name in versions]
    if not moved:
        return plan

    def rewritten(text: str) -> str:
        for package in moved:
            text = with_version(text, package, versions[package.name or ""])
        return text

    # `--config` may name any TOML file.
    tomls = [path for path in revision.files if path.endswith(".toml")]
    configs = [path for path in tomls if "targets" in revision.text(path)]
    for file in {*files_with_launches(revision, target), *configs}:
        EditedFiles(context.checkout).edit(file, rewritten)
    commands = {}
    for field in (field_name(target.source[0]), "serve", "build"):
        if command := getattr(target, field):
            commands[field] = rewritten(command)
    return replace(plan, target=msgspec.structs.replace(target, **commands))


def with_version(text: str, package: LaunchedPackage, version: str) -> str:
    before = r"(?<![\w@/.-])"
    if not package.version:
        # A bare name may also be the server's, or the program's. JSON has `args` in between.
        before = rf"""(?:{re.escape(package.after)}|args)[\s"',=:\[]+"""
    written = rf"({before}){re.escape(package.word)}(?![\w@/.=\[-])"
    return re.sub(written, lambda match: match[1] + package.prefix + version, text)
