"""A side with other versions, whether its lock or a launcher's command gives them."""

import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from drift_bot.core.config.keys import field_name
from drift_bot.core.errors import InputError, Undetermined
from drift_bot.ecosystems.launchers import commands, downloads, installation
from drift_bot.ecosystems.launchers.commands import Launch, LaunchedPackage
from drift_bot.ecosystems.protocol import InstallContext
from drift_bot.editors import compiled, node, python
from drift_bot.editors.edit import Edit, Others, edit_file
from drift_bot.git.repository import git
from drift_bot.git.revision import EXECUTABLE, PLAIN_FILE, TreeEntry, join
from drift_bot.measure.install import prepare
from drift_bot.measure.workbench import Plan, Workbench

# For each ecosystem, a function that edits the manifests in a checkout and locks again, and one
# that gives the releases which a specifier accepts: newest first, and with no pre-releases.
EDITORS = {
    "python": (python.apply, python.releases),
    "node": (node.apply, node.releases),
    "go": (compiled.apply_to_go, compiled.go_releases),
    "cargo": (compiled.apply_to_cargo, compiled.cargo_releases),
}


def relocked(bench: Workbench, plan: Plan, edits: Sequence[Edit], others: Others = "stay") -> Plan:
    """Make these edits in a scratch commit, with the project's own installer, and plan that."""
    if others != "stay":
        plan = replace(plan, as_of=None)
    versions = {}
    for package, launch in _launched(plan).items():
        # A launcher's exact version is its lock, and so is no bound.
        moves = (others != "stay" and package.version) or (others == "latest" and package.spec)
        if package.name and moves and launch.kind != "foreign":
            versions[package.name] = next(releases(bench, plan, package.name, ""), None)
    versions |= {edit.name: edit.version for edit in edits if edit.version}

    context = prepare(bench, plan)
    own = [edit for edit in edits if not _launch_of(plan, edit.name)]
    if (plan.recipe.lock or plan.target.install) and (own or others != "stay"):
        apply, _ = EDITORS[ecosystem_name(plan)]
        apply(context, own, others)
    plan = _relaunched(context, plan, versions)
    plan = bench.amended(plan, _changed_files(bench, context))
    bench.discard(context.folder)
    return plan


def has_dependencies(plan: Plan) -> bool:
    return bool(plan.recipe.lock or plan.target.install or _launched(plan))


def ecosystem_name(plan: Plan, package: str = "") -> str:
    """Name the project's ecosystem, or that of the launcher of `package`. It may be "foreign"."""
    if launch := _launch_of(plan, package):
        return "python" if launch.kind == "overlay" else launch.kind
    if not plan.recipe.lock:
        reason = "only you know where that command takes its versions from"
        raise Undetermined(f"a target with its own `install` cannot be relocked: {reason}")
    return plan.recipe.ecosystem.name


def releases(bench: Workbench, plan: Plan, name: str, spec: str) -> Iterator[str]:
    """List the releases that `spec` accepts, newest first, from the project's registry."""
    if (ecosystem := ecosystem_name(plan, name)) not in EDITORS:
        raise InputError(f"the releases of {name} cannot be listed. Name one: {name}@1.2.3.")
    context = prepare(bench, plan)
    if launch := _launch_of(plan, name):
        context = downloads.prepare(context, launch, context.folder / "launch", None).context
    _, list_releases = EDITORS[ecosystem]
    return list_releases(context, name, spec)


def _changed_files(bench: Workbench, context: InstallContext) -> dict[str, TreeEntry | None]:
    """Store the files that relocking changed in git. One that it deleted gets None."""
    # Not every new file counts, since an installer also leaves caches and build output behind. New
    # ones are taken where a project commits the packages themselves, and for pnpm's overrides.
    vendored = [join(context.recipe.root, folder) for folder in ("vendor", ".yarn/cache")]
    may_be_new = [folder for folder in vendored if context.revision.below(folder)]
    may_be_new.append(join(context.recipe.root, "pnpm-workspace.yaml"))
    listed = git(context.checkout, "ls-files", "-z", "--modified")
    listed += git(context.checkout, "ls-files", "-z", "--others", "--", *may_be_new)
    entries: dict[str, TreeEntry | None] = dict.fromkeys(os.fsdecode(listed).split("\0")[:-1])
    for name in entries:
        if (file := context.checkout / name).is_file():
            # With `--path`, git converts line endings as it would for the user's own commit.
            oid = bench.repository.git("hash-object", "-w", "--path", name, file).decode().strip()
            mode = EXECUTABLE if file.stat().st_mode & stat.S_IXUSR else PLAIN_FILE
            entries[name] = TreeEntry(mode, oid)
    return entries


def _launched(plan: Plan) -> dict[LaunchedPackage, Launch]:
    """Find the packages whose version a launcher's command gives, and not the project's lock."""
    found: dict[LaunchedPackage, Launch] = {}
    for launch in commands.launches_of(plan.revision, plan.target):
        if not installation.is_declared(plan.revision, launch):
            found |= dict.fromkeys(launch.packages, launch)
    return found


def _launch_of(plan: Plan, name: str) -> Launch | None:
    for package, launch in _launched(plan).items():
        if package.name == name:
            return launch
    return None


def _relaunched(context: InstallContext, plan: Plan, versions: Mapping[str, str | None]) -> Plan:
    """Write the versions into the target's commands, and into the files that launch them."""
    moved = {}
    for package in _launched(plan):
        if version := versions.get(package.name or ""):
            moved[package] = version
    if not moved:
        return plan

    def rewritten(text: str) -> str:
        for package, version in moved.items():
            text = with_version(text, package, version)
        return text

    revision, target = plan.revision, plan.target
    # `--config` may name any TOML file.
    tomls = [path for path in revision.files if path.endswith(".toml")]
    configs = [path for path in tomls if "targets" in revision.text(path)]
    for file in {*commands.by_file(revision, target), *configs}:
        edit_file(context.checkout, file, rewritten)
    fields = (field_name(target.source[0]), "serve", "build")
    lines = {field: rewritten(line) for field in fields if (line := getattr(target, field))}
    return replace(plan, target=replace(target, **lines))


def with_version(text: str, package: LaunchedPackage, version: str) -> str:
    """Pin a launched package to this version, wherever the text names it."""
    before = r"(?<![\w@/.-])"
    if not package.version:
        # A bare name may also be the server's, or the program's. JSON has `args` in between.
        before = rf"""(?:{re.escape(package.after)}|args)[\s"',=:\[]+"""
    written = rf"({before}){re.escape(package.word)}(?![\w@/.=\[-])"
    return re.sub(written, lambda match: match[1] + package.prefix + version, text)
