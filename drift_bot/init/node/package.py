"""A Node package: its source files, what they import, and the commands that run them."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from drift_bot.core import jsonc
from drift_bot.ecosystems.documents import document, strings, table
from drift_bot.ecosystems.locks import locks_of
from drift_bot.git.revision import join, parent
from drift_bot.init.candidate import is_chore_file, is_entry_name
from drift_bot.init.project import Project

_IMPORT = re.compile(r"""(?:\bfrom|\bimport|\brequire)\s*\(?\s*["']((?:\.|[@~]/)[^"']*)["']""")
_EXTENSION = re.compile(r"\.[cm]?[jt]sx?$")
_RUNS_A_FILE = re.compile(
    r"(?:node|tsx|ts-node|bun(?: run)?)(?: --[\w=./-]+| (?:tsx|-r [\w/]+))* ([\w./-]+)(?: [\w=-]+)*"
)
_BUILT_FOLDERS = re.compile(r"(dist|build|lib|out)/(src/)?")
_USUAL_ENTRIES = ("src/index", "src/main", "src/cli", "src/server", "index")


class Program(NamedTuple):
    command: str
    files: list[str]
    """The source files that it may load, its own first."""


class Package:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.texts = {file: project.text(file) for file in project.files}
        self.manifest = document(project.revision, project.path("package.json"))
        self._by_stem = {_EXTENSION.sub("", file): file for file in reversed(project.files)}

    @cached_property
    def manager(self) -> str:
        locks = locks_of("node", self.project.revision.files, self.project.folder)
        named = [*map(posixpath.basename, locks), str(self.manifest.get("packageManager"))]
        managers = (
            tool for name in named for tool in ("pnpm", "yarn", "bun") if name.startswith(tool)
        )
        return next(managers, "npm")

    def needs(self, name: str) -> bool:
        return name in dependencies(self.manifest)

    def text_of(self, files: list[str]) -> str:
        return "\n".join(self.texts[file] for file in files)

    def loaded_by(self, start: str) -> list[str]:
        loaded = [start]
        for file in loaded:
            for specifier in _IMPORT.findall(self.texts[file]):
                if (other := self.resolve(file, specifier)) and other not in loaded:
                    loaded.append(other)
        return loaded

    def resolve(self, file: str, specifier: str) -> str | None:
        """The package's own file that an import in `file` names."""
        if specifier.startswith(("@/", "~/")):
            return self._file_at(join("src", specifier[2:])) or self._file_at(specifier[2:])
        return self._file_at(join(parent(file), specifier)) if specifier[0] == "." else None

    def programs(self, starts: list[str]) -> Iterator[Program]:
        """The package's own entry points, then `starts`: files whose text shows that they start."""
        commands: dict[str, str] = {}
        for command, file in self._entry_points(starts):
            if (source := self._source_of(file)) and not is_chore_file(source):
                commands.setdefault(command, source)
        return (Program(command, self.loaded_by(file)) for command, file in commands.items())

    def _entry_points(self, starts: list[str]) -> Iterator[tuple[str, str]]:
        bins = list(strings(self.manifest.get("bin")))
        for name, file in bins:
            if len(bins) == 1 or is_entry_name(name):
                yield self.command_for(file), file
        start = str(table(self.manifest, "scripts").get("start", "")).replace(" ./", " ")
        # A checkout has no .env, a watcher never ends, and the last two are ours to choose.
        start = re.sub(r" --(watch|hot|(env-file|transport|port)[= ]\S+)", "", start)
        if runs := _RUNS_A_FILE.fullmatch(start):
            yield start.replace("bun run ", "bun "), runs[1]
        for file in (*starts, *(file for _, file in strings(self.manifest.get("main")))):
            yield self.command_for(file), file

    def command_for(self, file: str) -> str:
        runner, file = self.runnable(file)
        return f"{runner} {shlex.quote(file)}"

    def runnable(self, file: str) -> tuple[str, str]:
        """The runtime for a file, and the file to give it: itself, or what is built from it."""
        file = posixpath.normpath(file)
        if self.manager == "bun":
            return "bun", file
        if not file.endswith(("ts", "tsx")):
            return "node", file
        options = self._compiler_options
        is_emitted = "outDir" in options and not options.get("noEmit")
        if is_emitted and "tsc" in str(table(self.manifest, "scripts").get("build")):
            source = file.removeprefix(f"{posixpath.normpath(str(options.get('rootDir', 'src')))}/")
            return "node", join(str(options["outDir"]), re.sub(r"tsx?$", "js", source))
        return next(filter(self.needs, ("tsx", "ts-node")), "node"), file

    @cached_property
    def _compiler_options(self) -> dict[str, Any]:
        try:
            return table(jsonc.loads(self.project.text("tsconfig.json")), "compilerOptions")
        except (ValueError, RecursionError):
            return {}

    def _file_at(self, path: str) -> str | None:
        stem = _EXTENSION.sub("", path)
        return self._by_stem.get(stem) or self._by_stem.get(join(stem, "index"))

    def _source_of(self, file: str) -> str | None:
        file = posixpath.normpath(file)
        built = _BUILT_FOLDERS.match(file)
        if not built:
            return self._file_at(file)
        inner = file[built.end() :]
        # A bundler may give its output any name.
        places = (f"src/{inner}", inner, file, *_USUAL_ENTRIES)
        return next(filter(None, map(self._file_at, places)), None)


def dependencies(manifest: dict[str, Any]) -> list[str]:
    return [*table(manifest, "dependencies"), *table(manifest, "devDependencies")]
