"""A Node package: its source files, what they import, and the commands that run them."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

from drift_bot.core import parse
from drift_bot.ecosystems.documents import document, strings, table
from drift_bot.ecosystems.locks import locks_of
from drift_bot.git.revision import ancestors, join, parent
from drift_bot.init.candidate import Definition, is_chore_file, is_entry_name
from drift_bot.init.project import Project

LISTENS = re.compile(r"\.listen\(|\bserve\(\s*[{\w]|export default \{|httpStream")

# For TypeScript that the project has no way to run. Node alone cannot resolve most of its imports.
_TSX = "npx -y tsx@4.23.16"
_IMPORT = re.compile(r"""(?:\bfrom|\bimport|\brequire)[\s(]*["']([^"'\n]+)["']""")
_IMPORTED_NAMES = re.compile(
    r"""\b(?:import|const|let|var)\b([\w\s,:*${}]{1,2000}?)(?:\bfrom|=\s*require\()\s*["']([^"'\n]+)"""
)
_EXTENSION = re.compile(r"\.[cm]?[jt]sx?$")
_RUNS_A_FILE = re.compile(
    r"(?:\w+=[\w.-]* )*(?:node|tsx|ts-node|bun)(?: --[\w=./-]+| (?:tsx|-r [\w/]+))*"
    r" ([\w./-]+)(?: [\w=-]+)*"
)
# A checkout has no .env, a watcher never ends, and the last two are ours to choose.
_NOT_FOR_US = re.compile(r" (--)?watch\b| --(hot|(env-file[\w-]*|transport|port)[= ]\S+)")
_BUILT_FILE = re.compile(r"(|.*/)(?:dist|build|lib|out)/(?:src/)?(.*)")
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
        self._origins = cache(self._read_origins)
        self._compiler_options = cache(self._read_compiler_options)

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
        if specifier.startswith("."):
            return self._file_at(join(parent(file), specifier))
        for alias, folder in self._aliases:
            path = join(folder, specifier.removeprefix(alias))
            if specifier.startswith(alias) and (found := self._file_at(path)):
                return found
        return None

    def origin_of(self, file: str, name: str) -> str | None:
        """The package's own file from which `file` imports a name."""
        return self._origins(file).get(name)

    def _read_origins(self, file: str) -> dict[str, str | None]:
        return {
            name: self.resolve(file, specifier)
            for names, specifier in _IMPORTED_NAMES.findall(self.texts[file])
            for name in re.findall(r"[\w$]+", names)
        }

    @cached_property
    def _aliases(self) -> list[tuple[str, str]]:
        """Each prefix of an import, and the folder that it stands for."""
        options = self._compiler_options(".")
        base = str(options.get("baseUrl", "."))
        declared = [
            (alias.removesuffix("*"), join(base, path.partition("*")[0]))
            for aliases in (table(options, "paths"), table(self.manifest, "imports"))
            for alias, paths in aliases.items()
            for _, path in strings(paths)
        ]
        return [*declared, ("@/", "src"), ("@/", "."), ("~/", "src"), ("~/", ".")]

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
        scripts = table(self.manifest, "scripts")
        start = _NOT_FOR_US.sub("", str(scripts.get("start") or scripts.get("dev", "")))
        start = start.replace(" ./", " ").replace("bun run ", "bun ")
        if runs := _RUNS_A_FILE.fullmatch(start):
            yield start, runs[1]
        for file in (*starts, *(file for _, file in strings(self.manifest.get("main")))):
            yield self.command_for(file), file

    def command_for(self, file: str) -> str:
        file = posixpath.normpath(file)
        if self.manager != "bun" and (built := self._emitted_from(file)):
            return f"node {shlex.quote(built)}"
        return f"{self.runner_for(file)} {shlex.quote(file)}"

    def runner_for(self, file: str) -> str:
        """The program that runs a file as it is."""
        if self.manager == "bun":
            return "bun"
        if not file.endswith(("ts", "tsx")):
            return "node"
        return next(filter(self.needs, ("tsx", "ts-node")), _TSX)

    def _emitted_from(self, file: str) -> str | None:
        """What `tsc` makes of a file, where the build script runs it."""
        folder = next(filter(self._compiler_options, ancestors(parent(file))), ".")
        options = self._compiler_options(folder)
        runs_tsc = "tsc" in str(table(self.manifest, "scripts").get("build"))
        is_emitted = runs_tsc and "outDir" in options and not options.get("noEmit")
        if not (is_emitted and file.endswith(("ts", "tsx"))):
            return None
        source = file.removeprefix(f"{join(folder, str(options.get('rootDir', 'src')))}/")
        return join(join(folder, str(options["outDir"])), re.sub(r"tsx?$", "js", source))

    def _read_compiler_options(self, folder: str) -> dict[str, Any]:
        try:
            config = parse.jsonc(self.project.text(join(folder, "tsconfig.json")))
        except parse.Malformed:
            return {}
        return table(config, "compilerOptions")

    def _file_at(self, path: str) -> str | None:
        stem = _EXTENSION.sub("", path)
        return self._by_stem.get(stem) or self._by_stem.get(join(stem, "index"))

    def _source_of(self, file: str) -> str | None:
        file = posixpath.normpath(file)
        built = _BUILT_FILE.fullmatch(file)
        if not built:
            return self._file_at(file)
        folder, inner = built.groups()
        # A bundler may give its output any name.
        places = (f"{folder}src/{inner}", folder + inner, file, *_USUAL_ENTRIES)
        return next(filter(None, map(self._file_at, places)), None)


def defined_in(files: Iterable[str], by_file: Mapping[str, Definition]) -> frozenset[Definition]:
    return frozenset(by_file[file] for file in files if file in by_file)


def dependencies(manifest: dict[str, Any]) -> list[str]:
    return [*table(manifest, "dependencies"), *table(manifest, "devDependencies")]
