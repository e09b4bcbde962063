"""A tree's launched packages. They are fetched outside the run, which has no network.

A script named like each launcher comes first on PATH. Called with the very words of a launch that
we have fetched, it runs that copy. So commands run as they are written, and a mix can swap the
copy. Called with any others, it writes them down and hands over to the real launcher. We then
fetch what it was asked for, and run again. That finds a launch wherever it hides: in a shell
script, behind a variable, or in the program's own code.
"""

import os
import shlex
import shutil
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from drift_bot.blame.inventory import WITHIN, Inventory, Need, Package, merged
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.secrets import redact
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import array
from drift_bot.ecosystems.environment import local_programs, program_environment, with_path
from drift_bot.ecosystems.launchers import downloads, syntax
from drift_bot.ecosystems.launchers.syntax import Launch, LaunchedPackage
from drift_bot.ecosystems.node import manifest as node_manifest
from drift_bot.ecosystems.node import packages as node_packages
from drift_bot.ecosystems.protocol import Packages
from drift_bot.ecosystems.python import script_header
from drift_bot.ecosystems.python.requirements_file import read_requirements
from drift_bot.ecosystems.python.venv import Venv
from drift_bot.git.revision import Revision, ancestors, join

_DOWNLOADS_AT_ONCE = 4
_WATCHED_PROGRAMS = {words[0] for words in syntax.SYNTAXES}
_INSTALL_VERBS = ("install", "i", "ci", "add", "sync")
# A note holds the folder, the index settings and the words of one call, each ended by a NUL. After
# a download that failed, a last word says so. Other calls, such as `uv run`, are only passed on.
_NOTE_AND_HAND_OVER = """\
settings=$(env | grep -iE '^(UV_(.*INDEX.*|FIND_LINKS|PRERELEASE)|npm_config_registry)=')
printf '%s\\0' "$PWD" "$settings" {name} "$@" 2>/dev/null >{asked}/$$
IFS=:
for folder in $PATH; do
  [ -x "$folder/{name}" ] && [ ! "$folder/{name}" -ef "$0" ] || continue
  case " {name} $1 $2 " in {downloads}) ;; *) exec "$folder/{name}" "$@" ;; esac
  "$folder/{name}" "$@" && exit
  status=$?
  printf failed 2>/dev/null >>{asked}/$$
  exit $status
done
echo "sh: {name}: not found" >&2
exit 127
"""


@dataclass(frozen=True)
class _Fetched:
    launch: Launch
    download: downloads.Download | None = None
    failure: str | None = None

    def by_name(self) -> dict[str, LaunchedPackage]:
        packages = self.launch.packages
        names: Sequence[str | None] = [one.name for one in packages]
        if self.download:
            names = self.download.names()
        return {name: one for name, one in zip(names, packages, strict=True) if name}


class Launchers:
    def __init__(self, context: InstallContext, venv: Venv | None) -> None:
        """`venv` holds the project's own packages, which are installed already."""
        self._context, self._venv = context, venv
        self._folder = context.folder / "launched"
        self._fetched: dict[Launch, _Fetched] = {}
        self._asked: set[bytes] = set()
        self._lock = threading.Lock()
        self.not_fetched: tuple[str, ...] = ()
        for name in ("bin", "asked"):
            (self._folder / name).mkdir(parents=True)

    @property
    def launches(self) -> tuple[Launch, ...]:
        return tuple(self._fetched)

    def fetch(self, launches: Iterable[Launch]) -> bool:
        """Whether any of them was new, and is now ours to run."""
        known = {(one.words, one.folder) for one in self._fetched}
        wanted = {(one.words, one.folder): one for one in launches}
        new = [wanted[key] for key in wanted if key not in known and self._must_fetch(wanted[key])]
        first = len(self._fetched)
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            fetched = pool.map(self._fetch, new, range(first, first + len(new)))
            self._fetched.update(zip(new, fetched, strict=True))
        self._write_scripts()
        return any(launch.kind != "foreign" for launch in new)

    def note(self, written: Mapping[Path, Path]) -> None:
        """Learn, from the files that a run wrote, what it asked of the real launchers."""
        asked = self._folder / "asked"
        calls = [copy.read_bytes() for path, copy in written.items() if path.parent == asked]
        with self._lock:
            # One that was killed as it began has no words yet.
            self._asked.update(call for call in calls if call.count(b"\0") > 2)

    def fetch_asked(self) -> bool:
        """Whether the runs so far have asked for anything that a further run would now find."""
        with self._lock:
            calls, self._asked = sorted(self._asked), set()
        launches = []
        for call in calls:
            cwd, settings, *words, has_failed = os.fsdecode(call).split("\0")
            env = dict(line.partition("=")[::2] for line in settings.splitlines())
            launch = self._launch_asked(words, env, cwd)
            if launch and launch.kind != "foreign":
                launches.append(launch)
            elif has_failed and (launch or not set(_INSTALL_VERBS).isdisjoint(words[1:3])):
                self.not_fetched = tuple(
                    dict.fromkeys([*self.not_fetched, redact(shlex.join(words))])
                )
        return bool(launches) and self.fetch(launches)

    def activate(self, tree: Tree) -> Tree:
        return replace(tree, env=with_path(tree.env, [self._folder / "bin"]))

    def inventory(self) -> Inventory:
        listed = [_inventory(one) for one in self._fetched.values()]
        return merged(
            [*listed, Inventory({}, complete=not self.not_fetched, not_fetched=self.not_fetched)]
        )

    def graft(self, donor: Packages, names: Collection[str]) -> None:
        assert isinstance(donor, Launchers)
        unpaired = list(donor._fetched.values())
        for own in self._fetched.values():
            given = next((one for one in unpaired if _is_same_program(own, one)), None)
            if given:
                unpaired.remove(given)
            listed = {*_inventory(own).packages, *(_inventory(given).packages if given else ())}
            if not (wanted := listed.intersection(names)):
                continue
            if not (own.download and given and given.download):
                raise Undetermined(f"{min(wanted)} cannot be taken from the other side")
            own.download.graft(given.download, {name.rpartition(WITHIN)[2] for name in wanted})
        if any(one.by_name().keys() & names for one in unpaired):
            raise Undetermined("a launch that is gone cannot be brought back")
        self._write_scripts()

    def _launch_asked(self, words: list[str], env: dict[str, str], cwd: str) -> Launch | None:
        # A contained run sees the checkout at another path, so make its paths relative.
        name = f"/{self._context.checkout.name}/"
        tree, _, below = f"{cwd}/".partition(name)
        folder, inside = join(below), f"{tree}{name}"
        relative = [
            f"./{os.path.relpath(word, cwd)}" if f"{word}/".startswith(inside) else word
            for word in words
        ]
        launch = syntax.parse_in(relative, env, folder)
        if launch is None:
            return None
        # A run must not get at the user's other files by having us install from them.
        files = [*launch.lists, *(one.word for one in launch.packages if one.is_path)]
        files += [
            value for key, value in launch.settings if key in ("UV_CONSTRAINT", "UV_OVERRIDE")
        ]
        if any(
            join(folder, file.removeprefix("file:")).startswith(("/", "..", "~")) for file in files
        ):
            return replace(launch, kind="foreign")
        return replace(launch, words=tuple(words[: len(launch.words)]))

    def _must_fetch(self, launch: Launch) -> bool:
        """npx and bunx fetch nothing where the project has the package, or will once built."""
        checkout = self._context.checkout
        if launch.kind == "script":
            # The header of the target's own script has been obeyed already, and switched off.
            script = checkout / launch.folder / launch.lists[0]
            return script.is_file() and bool(script_header.find(script.read_text(errors="replace")))
        package = _local_first(launch)
        if not (package and package.name):
            return True
        if package.word != package.name:
            start = node_packages.PackageCopy("", checkout / launch.folder)
            copy = start.resolve(package.name) if package.spec else None
            return not (copy and node_packages.accepts(package.spec, copy.version))
        programs = local_programs(checkout, launch.folder)
        is_installed = any((folder / package.name).exists() for folder in programs)
        return not is_installed and not is_declared(self._context.revision, launch)

    def _fetch(self, launch: Launch, number: int) -> _Fetched:
        if launch.kind == "foreign":
            return _Fetched(launch)
        listed = _listed_in(self._context.revision, launch)
        launch = replace(launch, packages=(*launch.packages, *listed))
        download = downloads.prepare(self._context, launch, self._folder / str(number), self._venv)
        try:
            download.install()
        except Broken as error:
            # It fails when it is run, as the launcher would. The target's other servers still work.
            return _Fetched(launch, failure=redact(f"{error.output}\n{error.message}"))
        return _Fetched(launch, download)

    def _write_scripts(self) -> None:
        ours = [one for one in self._fetched.values() if one.launch.kind != "foreign"]
        # One launch's words may be the start of another's.
        ours.sort(key=lambda one: -len(one.launch.words))
        path = with_path(program_environment(self._context.folder), [self._context.bin])["PATH"]
        # A program may choose among launchers by which of them it finds.
        present = {name for name in _WATCHED_PROGRAMS if shutil.which(name, path=path)}
        asked = shlex.quote(str(self._folder / "asked"))
        starts = [" ".join(words) for words in syntax.SYNTAXES if words != ("uv", "run")]
        downloading = "|".join(f'*" {words} "*' for words in (*starts, *_INSTALL_VERBS))
        for name in present.union(one.launch.words[0] for one in ours):
            cases = [_case(one) for one in ours if one.launch.words[0] == name]
            otherwise = _NOTE_AND_HAND_OVER.format(name=name, asked=asked, downloads=downloading)
            script = self._folder / "bin" / name
            script.write_text("".join(["#!/bin/sh\n", *cases, otherwise]))
            script.chmod(0o755)


def is_declared(revision: Revision, launch: Launch) -> bool:
    """Whether a manifest shows it to run a package of the project's own."""
    package = _local_first(launch)
    if package is None:
        return False
    folders = ancestors(launch.folder)
    return any(package.word in node_manifest.runnable_names(revision, one) for one in folders)


def _local_first(launch: Launch) -> LaunchedPackage | None:
    """The package that this launcher looks for in the project before it fetches it."""
    looks = launch.words[0] in ("npx", "npm", "bunx", "bun") and len(launch.packages) == 1
    return launch.packages[0] if looks else None


def _listed_in(revision: Revision, launch: Launch) -> list[LaunchedPackage]:
    requirements: list[object] = []
    for name in launch.lists:
        file = join(launch.folder, name)
        if header := script_header.read(revision, file):
            requirements += array(header, "dependencies")
        elif file in revision.files:
            requirements += read_requirements(revision, file, launch.folder).requirements
    return [syntax.python_package(str(requirement), "") for requirement in requirements]


def _is_same_program(one: _Fetched, other: _Fetched) -> bool:
    same_kind = one.launch.kind == other.launch.kind
    return same_kind and not one.by_name().keys().isdisjoint(other.by_name())


def _case(fetched: _Fetched) -> str:
    arguments = fetched.launch.words[1:]
    tests = [f'[ "${{{place}}}" = {shlex.quote(word)} ]' for place, word in enumerate(arguments, 1)]
    if fetched.launch.kind == "script" and not any("--directory" in word for word in arguments):
        # Each folder may have a server.py of its own.
        place = shlex.quote(f"/{fetched.launch.folder}".removesuffix("/."))
        tests.append(f'[ "${{PWD#*/checkout}}" = {place} ]')
    if fetched.download:
        action = fetched.download.script()
    else:
        action = f"printf '%s\\n' {shlex.quote(fetched.failure or '')} >&2; exit 1"
    return f"if {' && '.join(tests)}; then\n  shift {len(arguments)}\n  {action}\nfi\n"


def _inventory(fetched: _Fetched) -> Inventory:
    asked, launch = fetched.by_name(), fetched.launch
    if not fetched.download:
        locked = all(one.version or not one.name for one in launch.packages)
        named = {
            name: Package((one.version or one.spec or "latest",), swappable=False)
            for name, one in asked.items()
        }
        is_known = locked and 0 < len(named) == len(launch.packages)
        complete = is_known or bool(fetched.failure)
        return Inventory(named, frozenset(named), locked=locked, complete=complete)

    installed = fetched.download.packages()
    brought = _brought(asked, installed)
    # A dependency is listed as `server>zod`, since the project may have a zod of its own.
    listed: dict[str, str] = {}
    for name in reversed(brought):
        listed |= {one: f"{name}{WITHIN}{one}" for one in brought[name]}
    packages = {}
    for name, package in installed.items():
        if name in asked:
            # Nothing locks what it brings, so its own release decides all of that.
            needs = [Need(listed[one], "", exact=True) for one in brought[name]]
            reference = "" if asked[name].name else asked[name].word
            packages[name] = msgspec.structs.replace(
                package, needs=tuple(needs), reference=reference, modules=()
            )
        elif name in listed:
            # Without their ranges, which the project's own ecosystem may not be able to read.
            needs = [
                Need(listed[one.name], "", one.exact) for one in package.needs if one.name in listed
            ]
            packages[listed[name]] = msgspec.structs.replace(package, needs=tuple(needs))
    # An overlay leaves out what the project has already, and then the project's lock decides.
    own = {name: one for name, one in asked.items() if name in installed}
    locked = all(one.version or not one.name for one in own.values())
    from_folder = any(one.is_folder for one in launch.packages)
    return Inventory(packages, frozenset(own), locked=locked and not from_folder)


def _brought(asked: Collection[str], installed: Mapping[str, Package]) -> dict[str, list[str]]:
    """For each package that is asked for, those that are there on its account."""
    found = {}
    for name in asked:
        reached = [name]
        for one in reached:  # it grows as we go
            needs = installed[one].needs if one in installed else ()
            reached += {need.name for need in needs}.difference(reached)
        found[name] = [one for one in reached if one in installed and one not in asked]
    # Such as what an extra needs, of a package that the project has itself.
    others = set(installed).difference(asked, *found.values())
    owner = next((name for name in asked if name not in installed), next(iter(asked), "launch"))
    found[owner] = [*found.get(owner, ()), *sorted(others)]
    return found
