"""A tree's launched packages, fetched along with the rest of it.

A script named like the launcher comes first on PATH. Called with a launch's very words, it runs the
fetched copy. So commands run as they are written, need no registry, and blame can swap the copy.
"""

import shlex
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from drift_bot.blame.inventory import WITHIN, Inventory, Need, Package, merged
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.environment import local_programs, redact, with_path
from drift_bot.ecosystems.launchers import downloads
from drift_bot.ecosystems.launchers.commands import launches_of
from drift_bot.ecosystems.launchers.launch import Launch, LaunchedPackage
from drift_bot.ecosystems.node import manifest as node_manifest
from drift_bot.ecosystems.node import packages as node_packages
from drift_bot.ecosystems.protocol import Installation
from drift_bot.ecosystems.python.installation import PythonInstallation
from drift_bot.ecosystems.python.venv import Venv
from drift_bot.git.revision import Revision, ancestors

_DOWNLOADS_AT_ONCE = 4
_PASS_ON = """\
IFS=:
for folder in $PATH; do
  [ -x "$folder/{name}" ] && [ ! "$folder/{name}" -ef "$0" ] && exec "$folder/{name}" "$@"
done
echo "sh: {name}: not found" >&2
exit 127
"""


def installations(context: InstallContext, parts: Sequence[Installation]) -> list[Installation]:
    """`parts` are the project's own packages, which are installed already."""
    venv = next((part.venv for part in parts if isinstance(part, PythonInstallation)), None)
    found = launches_of(context.revision, context.target)
    launches = [launch for launch in found if not _is_projects_own(context, launch)]
    if not launches:
        return []
    folders = [context.folder / "launched" / str(index) for index in range(len(launches))]
    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
        fetched = pool.map(partial(_fetch, context, venv), launches, folders)
        installation = LauncherInstallation(context, list(fetched))
    installation.write_scripts()
    return [installation]


def is_launched(part: Installation) -> bool:
    return isinstance(part, LauncherInstallation)


def _is_projects_own(context: InstallContext, launch: Launch) -> bool:
    """npx and bunx fetch nothing where the project has the package, or will once it is built."""
    package = _local_first(launch)
    if not (package and package.name):
        return False
    if package.word != package.name:
        start = node_packages.PackageCopy("", context.checkout / launch.folder)
        copy = start.resolve(package.name) if package.spec else None
        return bool(copy and node_packages.accepts(package.spec, copy.version))
    programs = local_programs(context.checkout, launch.folder)
    installed = any((folder / package.name).exists() for folder in programs)
    return installed or is_declared(context.revision, launch)


def is_declared(revision: Revision, launch: Launch) -> bool:
    """Whether a manifest shows it to run a package of the project's own."""
    package = _local_first(launch)
    folders = ancestors(launch.folder) if package else []
    names = {name for at in folders for name in node_manifest.runnable_names(revision, at)}
    return package is not None and package.word in names


def _local_first(launch: Launch) -> LaunchedPackage | None:
    """The package that this launcher looks for in the project before it fetches it."""
    looks = launch.words[0] in ("npx", "npm", "bunx", "bun") and len(launch.packages) == 1
    return launch.packages[0] if looks else None


@dataclass(frozen=True)
class _Fetched:
    launch: Launch
    download: downloads.Download | None = None
    failure: str | None = None

    def by_name(self) -> dict[str, LaunchedPackage]:
        packages = self.launch.packages
        names = self.download.names() if self.download else [one.name for one in packages]
        return {name: one for name, one in zip(names, packages, strict=True) if name}

    def brought(self) -> dict[str, list[str]]:
        """For each package that is asked for, those that are there on its account."""
        installed = self.download.packages() if self.download else {}
        asked = self.by_name()
        found = {}
        for name in asked:
            reached = [name]
            for one in reached:
                needs = installed[one].needs if one in installed else ()
                reached += {need.name for need in needs}.difference(reached)
            found[name] = [one for one in reached if one in installed and one not in asked]
        # Such as what an extra needs, of a package that the project has itself.
        stray = installed.keys() - asked.keys() - {one for own in found.values() for one in own}
        owner = next((name for name in asked if name not in installed), next(iter(asked), ""))
        return found | ({owner: [*found[owner], *stray]} if stray else {})

    def listed_names(self) -> dict[str, str]:
        """A dependency is listed as `server>zod`: the project may have a zod of its own."""
        brought = reversed(self.brought().items())
        within = {one: f"{name}{WITHIN}{one}" for name, own in brought for one in own}
        return within | {name: name for name in self.by_name()}


def _fetch(context: InstallContext, venv: Venv | None, launch: Launch, folder: Path) -> _Fetched:
    if launch.kind == "foreign":
        return _Fetched(launch)
    download = downloads.prepare(context, launch, folder, venv)
    try:
        download.install()
    except Broken as error:
        # It fails when it is run, as the launcher would. Other servers of the target still work.
        return _Fetched(launch, failure=redact(f"{error.output}\n{error.message}"))
    return _Fetched(launch, download)


@dataclass(frozen=True)
class LauncherInstallation:
    context: InstallContext
    fetched: list[_Fetched]
    nests = False

    @property
    def _scripts(self) -> Path:
        return self.context.folder / "launched" / "bin"

    def accepts(self, spec: str, version: str) -> bool:
        return True

    def activate(self, tree: Tree) -> Tree:
        return replace(tree, env=with_path(tree.env, [self._scripts]))

    def write_scripts(self) -> None:
        self._scripts.mkdir(parents=True, exist_ok=True)
        ours = [one for one in self.fetched if one.launch.kind != "foreign"]
        # One launch's words may be the start of another's.
        ours.sort(key=lambda one: -len(one.launch.words))
        for name in {one.launch.words[0] for one in ours}:
            cases = [_case(one) for one in ours if one.launch.words[0] == name]
            script = self._scripts / name
            script.write_text("".join(["#!/bin/sh\n", *cases, _PASS_ON.format(name=name)]))
            script.chmod(0o755)

    def inventory(self) -> Inventory:
        return merged([_inventory(one) for one in self.fetched])

    def graft(self, donor: Installation, names: Collection[str]) -> None:
        assert isinstance(donor, LauncherInstallation)
        unpaired = list(donor.fetched)
        for own in self.fetched:
            given = next((one for one in unpaired if _is_same_program(own, one)), None)
            if given:
                unpaired.remove(given)
            listed = {*_inventory(own).packages, *(_inventory(given).packages if given else ())}
            if not (wanted := listed.intersection(names)):
                continue
            if not (own.download and given and given.download):
                raise Undetermined(f"{min(wanted)} cannot be taken from the other side")
            own.download.graft(given.download, {name.rpartition(WITHIN)[2] for name in wanted})
        if any(name in names for one in unpaired for name in one.by_name()):
            raise Undetermined("a launch that is gone cannot be brought back")
        self.write_scripts()

    def load_bytecode(self) -> None:
        """Each copy is compiled as it runs."""

    keep_bytecode = load_bytecode

    def providers_of(self, modules: Collection[str]) -> set[str]:
        found = {name for one in self.fetched for name in one.by_name()}
        for one in self.fetched:
            if one.download:
                listed = one.listed_names()
                found.update(listed.get(name, name) for name in one.download.providers_of(modules))
        return found


def _is_same_program(one: _Fetched, other: _Fetched) -> bool:
    same_kind = one.launch.kind == other.launch.kind
    return same_kind and not one.by_name().keys().isdisjoint(other.by_name())


def _case(fetched: _Fetched) -> str:
    arguments = fetched.launch.words[1:]
    tests = [f'[ "${{{place}}}" = {shlex.quote(word)} ]' for place, word in enumerate(arguments, 1)]
    if fetched.download:
        action = fetched.download.script()
    else:
        action = f"printf '%s\\n' {shlex.quote(fetched.failure or '')} >&2; exit 1"
    return f"if {' && '.join(tests)}; then\n  shift {len(arguments)}\n  {action}\nfi\n"


def _inventory(fetched: _Fetched) -> Inventory:
    asked = fetched.by_name()
    if not fetched.download:
        locked = all(one.version or not one.name for one in fetched.launch.packages)
        named = {
            name: Package((one.version or one.spec or "latest",), swappable=False)
            for name, one in asked.items()
        }
        complete = bool(fetched.failure) or (
            locked and 0 < len(named) == len(fetched.launch.packages)
        )
        return Inventory(named, frozenset(named), locked=locked, complete=complete)

    installed = fetched.download.packages()
    listed, brought = fetched.listed_names(), fetched.brought()
    packages = {}
    for name, package in installed.items():
        if name in asked:
            # Nothing locks what it brings, so its own release decides all of that.
            needs = [Need(listed[one], "", exact=True) for one in brought[name]]
        else:
            # Without their ranges, which the project's own ecosystem may not be able to read.
            others = (
                need for need in package.needs if need.name in installed.keys() - asked.keys()
            )
            needs = [Need(listed[need.name], "", need.exact) for need in others]
        by_url = name in asked and not asked[name].name
        packages[listed[name]] = msgspec.structs.replace(
            package, needs=tuple(needs), reference=asked[name].word if by_url else ""
        )
    # An overlay leaves out what the project has already, and then the project's lock decides.
    own = {name: one for name, one in asked.items() if name in installed}
    locked = all(one.version or not one.name for one in own.values())
    return Inventory(packages, frozenset(own), locked=locked)
