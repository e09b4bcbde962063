"""A tree's launched packages. They are fetched outside the run, which has no network.

A script named like each launcher comes first on PATH. Called with the very words of a launch that
we have fetched, it runs that copy. So commands run as they are written, and a mix can swap the
copy. Called with any others, it writes them down and hands over to the real launcher. We then
fetch what it was asked for, and run again. That finds a launch wherever it hides: in a shell
script, behind a variable, or in the program's own code.
"""

import dataclasses
import os
import shlex
import shutil
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from drift_bot.blame.inventory import WITHIN, Inventory, Need, Package, merged, reachable_from
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.secrets import redact
from drift_bot.core.tree import Tree
from drift_bot.ecosystems import environment, paths
from drift_bot.ecosystems.documents import document, table, texts
from drift_bot.ecosystems.launchers import commands, downloads
from drift_bot.ecosystems.launchers.commands import LAUNCHERS, Launch, LaunchedPackage
from drift_bot.ecosystems.node import manifest as node_manifest
from drift_bot.ecosystems.node.packages import PackageCopy, accepts
from drift_bot.ecosystems.protocol import InstallContext, Packages
from drift_bot.ecosystems.python import manifest, requirements
from drift_bot.ecosystems.python.venv import Venv
from drift_bot.git.revision import Revision, ancestors, join

_DOWNLOADS_AT_ONCE = 4
_INSTALL_VERBS = {"install", "i", "ci", "add", "sync"}
_DOWNLOADING = sorted((LAUNCHERS.keys() - {"uv run"}) | _INSTALL_VERBS)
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


class Launchers:
    """The launches of one tree. It fits the `Packages` protocol."""

    def __init__(self, context: InstallContext, venv: Venv | None) -> None:
        """`venv` holds the project's own packages, which are installed already."""
        self._context = context
        self._venv = venv
        self._folder = context.folder / "launched"
        self._fetched: dict[Launch, _Fetched] = {}
        self._notes: list[bytes] = []
        self.not_fetched: tuple[str, ...] = ()
        """Commands with which a run tried to download, and that we could not do for it."""
        for name in ("bin", "asked"):
            (self._folder / name).mkdir(parents=True)

    @property
    def launches(self) -> tuple[Launch, ...]:
        return tuple(self._fetched)

    def fetch(self, launches: Iterable[Launch]) -> bool:
        """Fetch these launches. Return whether any was new, and is now ours to run."""
        # A launch is known by its words and its folder, however its settings were found.
        wanted = {(launch.words, launch.folder): launch for launch in launches}
        for launch in self._fetched:
            wanted.pop((launch.words, launch.folder), None)
        new = list(filter(self._must_fetch, wanted.values()))
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            fetched = pool.map(self._fetch, new, count(len(self._fetched)))
            self._fetched.update(zip(new, fetched, strict=True))
        self._write_scripts()
        return any(launch.kind != "foreign" for launch in new)

    def note(self, written: Mapping[Path, Path]) -> None:
        """Learn, from the files that a run wrote, what it asked of the real launchers."""
        asked = self._folder / "asked"
        self._notes.extend([written[path].read_bytes() for path in written if path.parent == asked])

    def fetch_asked(self) -> bool:
        """Fetch what the runs so far asked for. Return whether a further run would find more."""
        notes, self._notes = self._notes, []
        launches = []
        # The note of a call that was killed as it began has no words yet.
        for note in sorted({note for note in notes if note.count(b"\0") > 2}):
            cwd, settings, *words, has_failed = os.fsdecode(note).split("\0")
            env = dict(line.partition("=")[::2] for line in settings.splitlines())
            launch = _launch_asked(words, env, cwd)
            if launch and launch.kind != "foreign":
                launches.append(launch)
            elif has_failed and (launch or _INSTALL_VERBS.intersection(words[1:3])):
                command = redact(shlex.join(words))
                self.not_fetched = tuple(dict.fromkeys([*self.not_fetched, command]))
        return bool(launches) and self.fetch(launches)

    def activate(self, tree: Tree) -> Tree:
        env = environment.with_path(tree.env, [self._folder / "bin"])
        return dataclasses.replace(tree, env=env)

    def inventory(self) -> Inventory:
        missed = Inventory({}, complete=not self.not_fetched, not_fetched=self.not_fetched)
        return merged([missed, *(fetched.inventory() for fetched in self._fetched.values())])

    def graft(self, donor: Packages, names: Collection[str]) -> None:
        """Take these packages from the same programs' launches in another tree."""
        assert isinstance(donor, Launchers)
        unpaired = list(donor._fetched.values())
        for own in self._fetched.values():
            listed = set(own.inventory().packages)
            if given := next(filter(own.is_same_program, unpaired), None):
                unpaired.remove(given)
                listed.update(given.inventory().packages)
            if wanted := listed.intersection(names):
                if not (own.download and given and given.download):
                    raise Undetermined(f"{min(wanted)} cannot be taken from the other side")
                own.download.graft(given.download, {name.rpartition(WITHIN)[2] for name in wanted})
        if any(fetched.asked().keys() & names for fetched in unpaired):
            raise Undetermined("a launch that is gone cannot be brought back")
        self._write_scripts()

    def _must_fetch(self, launch: Launch) -> bool:
        """Tell whether the launcher itself would download anything."""
        checkout = self._context.checkout
        if launch.kind == "script":
            # The header of the target's own script has been obeyed already, and switched off.
            file = checkout / launch.folder / launch.lists[0]
            return file.is_file() and bool(manifest.HEADER.search(file.read_text(errors="replace")))
        # npx and bunx fetch nothing where the project has the package, or will once it is built.
        package = _local_first(launch)
        if not package or not package.name:
            return True
        if package.word != package.name:
            copy = PackageCopy("", checkout / launch.folder).resolve(package.name)
            return not (copy and package.spec and accepts(package.spec, copy.version))
        programs = environment.local_programs(checkout, launch.folder)
        is_installed = any((folder / package.name).exists() for folder in programs)
        return not is_installed and not is_declared(self._context.revision, launch)

    def _fetch(self, launch: Launch, number: int) -> "_Fetched":
        if launch.kind == "foreign":
            return _Fetched(launch)
        # The packages that its files name count as its own, as those on its command line do.
        revision = self._context.revision
        listed = []
        for file in paths.present(revision, launch.folder, launch.lists):
            if header := manifest.script_header(revision, file):
                listed += texts(header.get("dependencies"))
            else:
                listed += map(str, requirements.read(revision, file).requirements)
        further = [commands.read_package(launch.kind, line) for line in listed]
        launch = replace(launch, packages=(*launch.packages, *further))
        download = downloads.prepare(self._context, launch, self._folder / str(number), self._venv)
        try:
            download.install()
        except Broken as error:
            # It fails when it is run, as the launcher would. The target's other servers still work.
            return _Fetched(launch, failure=redact(f"{error.output}\n{error.message}"))
        return _Fetched(launch, download)

    def _write_scripts(self) -> None:
        """Write the script that stands in for each launcher."""
        ours = [fetched for fetched in self._fetched.values() if fetched.launch.kind != "foreign"]
        # One launch's words may be the start of another's, so the longest is tried first.
        ours.sort(key=lambda fetched: -len(fetched.launch.words))
        path = environment.with_path(os.environ, [self._context.bin])["PATH"]
        asked = shlex.quote(str(self._folder / "asked"))
        downloading = "|".join(f'*" {words} "*' for words in _DOWNLOADING)
        for name in {start.split()[0] for start in LAUNCHERS}:
            cases = [fetched.shell_case() for fetched in ours if fetched.launch.words[0] == name]
            # A program may choose among launchers by which of them it finds.
            if cases or shutil.which(name, path=path):
                rest = _NOTE_AND_HAND_OVER.format(name=name, asked=asked, downloads=downloading)
                (self._folder / "bin" / name).write_text("".join(["#!/bin/sh\n", *cases, rest]))
                (self._folder / "bin" / name).chmod(0o755)


def _launch_asked(words: list[str], env: dict[str, str], cwd: str) -> Launch | None:
    """Read a launch that a run made. It is "foreign" if we must not fetch it."""
    # A contained run sees the checkout at another path, so make its paths relative.
    tree, _, below = f"{cwd}/".partition("/checkout/")
    relative = list(words)
    for index, word in enumerate(words):
        if f"{word}/".startswith(f"{tree}/checkout/"):
            relative[index] = f"./{os.path.relpath(word, cwd)}"
    if not (launch := commands.launch_in(relative, env, join(below))):
        return None
    # A run must not get at the user's other files by having us install from them.
    files = [*launch.lists, *(package.word for package in launch.packages if package.is_path)]
    files += [value for key, value in launch.settings if key in ("UV_CONSTRAINT", "UV_OVERRIDE")]
    if any(join(below, file.removeprefix("file:")).startswith(("/", "..", "~")) for file in files):
        return replace(launch, kind="foreign")
    return replace(launch, words=tuple(words[: len(launch.words)]))


def is_declared(revision: Revision, launch: Launch) -> bool:
    """Tell whether a package.json shows the launch to run something of the project's own."""
    names: set[str] = set()
    for folder in ancestors(launch.folder):
        project = node_manifest.project(revision, folder)
        programs = table(document(revision, folder, "package.json"), "bin")
        names.update(project.needs, programs, [project.name])
    if "typescript" in names:  # its program is not named like it
        names.add("tsc")
    package = _local_first(launch)
    return package is not None and package.word in names


def _local_first(launch: Launch) -> LaunchedPackage | None:
    """Return the package that this launcher looks for in the project before it fetches it."""
    looks = launch.words[0] in ("npx", "npm", "bunx", "bun") and len(launch.packages) == 1
    return launch.packages[0] if looks else None


class _Fetched(Struct, frozen=True):
    """A launch, and what came of fetching it."""

    launch: Launch
    download: downloads.Download | None = None
    """None for a foreign launch, and for one that failed to install."""
    failure: str = ""

    def asked(self) -> dict[str, LaunchedPackage]:
        """Return the packages that the launch names, by their installed names."""
        if self.download:
            return dict(zip(self.download.names(), self.launch.packages, strict=True))
        return {package.name: package for package in self.launch.packages if package.name}

    def is_same_program(self, other: "_Fetched") -> bool:
        return self.launch.kind == other.launch.kind and any(self.asked().keys() & other.asked())

    def shell_case(self) -> str:
        """Write the lines of a launcher's script that recognise this launch, and run it."""
        words = self.launch.words[1:]
        tests = [f'[ "${{{place}}}" = {shlex.quote(word)} ]' for place, word in enumerate(words, 1)]
        if self.launch.kind == "script" and not any("--directory" in word for word in words):
            # Each folder may have a server.py of its own.
            place = shlex.quote(f"/{self.launch.folder}".removesuffix("/."))
            tests.append(f'[ "${{PWD#*/checkout}}" = {place} ]')
        action = f"printf '%s\\n' {shlex.quote(self.failure)} >&2; exit 1"
        if self.download:
            action = self.download.script()
        return f"if {' && '.join(tests)}; then\n  shift {len(words)}\n  {action}\nfi\n"

    def inventory(self) -> Inventory:
        asked = self.asked()
        packages = {}
        if not self.download:
            # All that is known is what the command says.
            for name, named in asked.items():
                version = named.version or named.spec or "latest"
                packages[name] = Package((version,), swappable=False)
            locked = all(named.version for named in asked.values())
            is_known = locked and 0 < len(asked) == len(self.launch.packages)
            complete = is_known or bool(self.failure)
            return Inventory(packages, frozenset(asked), locked=locked, complete=complete)

        installed = self.download.packages()
        brought = _brought(asked, installed)
        # A dependency is listed as `server>zod`, since the project may have a zod of its own.
        listed: dict[str, str] = {}
        for owner, names in brought.items():
            for name in names:
                listed.setdefault(name, f"{owner}{WITHIN}{name}")
        for name, package in installed.items():
            if name in asked:
                # Nothing locks what it brings, so its own release decides all of that.
                needs = tuple(Need(listed[other], "", exact=True) for other in brought[name])
                source = "" if asked[name].name else asked[name].word
                packages[name] = replace(package, needs=needs, reference=source, modules=())
            else:
                # The ranges are left out, since they may be in another ecosystem's syntax.
                known = [need for need in package.needs if need.name in listed]
                needs = tuple(Need(listed[need.name], "", need.exact) for need in known)
                packages[listed[name]] = replace(package, needs=needs)
        # An overlay leaves out what the project has already, and then the project's lock decides.
        own = asked.keys() & installed
        floats = any(asked[name].name and not asked[name].version for name in own)
        from_folder = any(named.is_folder for named in self.launch.packages)
        return Inventory(packages, frozenset(own), locked=not (floats or from_folder))


def _brought(asked: Collection[str], installed: dict[str, Package]) -> dict[str, list[str]]:
    """For each package that is asked for, list those that are there on its account."""
    others = installed.keys() - asked
    needed_by = Inventory(installed).needed_by
    found = {name: sorted(others.intersection(reachable_from([name], needed_by))) for name in asked}
    # The rest is, for example, what an extra needs, of a package that the project has itself.
    rest = sorted(others.difference(*found.values()))
    owner = min(asked, key=lambda name: name in installed, default="launch")
    return found | {owner: found.get(owner, []) + rest}
