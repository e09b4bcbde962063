"""The commands that start a project, and how to tell a server its transport and its port."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from drift_bot.ecosystems.documents import strings, table
from drift_bot.ecosystems.locks import locks_of
from drift_bot.git.revision import ancestors, join, parent
from drift_bot.init.guess import is_main, is_maintenance
from drift_bot.init.inventory import Component, runs_something
from drift_bot.init.settings import variables_read
from drift_bot.init.source.code import Codebase
from drift_bot.init.source.syntax import Node, SourceFile, Symbol

# For TypeScript that the project has no way to run. Node alone cannot resolve most of its imports.
TSX = "tsx@4.23.16"
_RUNS_A_FILE = re.compile(
    r"(?:\w+=[\w.-]* )*(?:node|tsx|ts-node|bun)(?: --[\w=./-]+| (?:tsx|-r [\w/]+))*"
    r" ([\w./-]+)(?: [\w=-]+)*"
)
# A checkout has no .env, a watcher never ends, and the last two are ours to choose.
_UNWANTED_FLAGS = re.compile(r" (--)?watch\b| --(hot|(env-file[\w-]*|transport|port)[= ]\S+)")
_BUILT_FILE = re.compile(r"(|.*/)(?:dist|build|lib|out)/(?:src/)?(.*)")
_USUAL_ENTRIES = ("src/index", "src/main", "src/cli", "src/server", "index")
_PORT_LITERAL = re.compile(
    r"(?i)(?:(?<![a-z])port\w*[\"']?\s*(?::\s*\w+\s*)?[=:]|\.listen\()\s*(\d{4,5})\b"
)
_OTHER_SERVICE = re.compile(
    r"DB|DATABASE|PG|POSTGRES|SQL|MONGO|REDIS|SMTP|MAIL|IMAP|SSH|PROXY|CALLBACK|METRICS"
)


@dataclass(frozen=True)
class EntryPoint:
    command: str
    entry: Symbol
    reached: list[Symbol]
    is_declared: bool
    """The manifest names it as the project's own command."""
    env: dict[str, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        """The source that it may run."""
        if not self.entry.file.endswith(".py"):
            return "\n".join(dict.fromkeys(symbol.module.text for symbol in self.reached))
        return "\n".join(symbol.text for symbol in self.reached)


def likely_programs(code: Codebase, wanted: list[Component]) -> list[EntryPoint]:
    """The project's own commands, and the files that define one of `wanted` or have a main name."""
    by_entry: dict[Symbol, EntryPoint] = {}
    for program in _python_programs(code) if code.is_python else _node_programs(code):
        file = program.entry.file
        is_aside = is_maintenance(file) or "scripts/" in file
        is_named = is_main(posixpath.basename(file)) and not is_aside
        if program.is_declared or is_named or any(one.file == file for one in wanted):
            by_entry.setdefault(program.entry, program)
    return list(by_entry.values())


def runs_on_import(code: Codebase, module: SourceFile) -> bool:
    variables = {name for name, one in module.symbols.items() if one.kind == "variable"}
    variables.update(node.variable for node in module.script.node.walk() if node.variable)
    for symbol in module.symbols.values():
        if symbol.kind in ("script", "variable"):
            for call in _calls_made_at_once(symbol.node):
                called = code.resolve(module, call.value)
                # A variable that is called is most often an agent, as in Strands.
                is_own = symbol.kind == "script" and called and called.kind == "function"
                if runs_something(call) or is_own or call.value in variables:
                    return True
    return False


def _calls_made_at_once(node: Node) -> Iterator[Node]:
    if node.kind == "call":
        yield node
        if node.children[0].kind == "function":  # as in `(async () => { ... })()`
            yield from node.children[0].find("call")
    for child in node.children if node.kind != "function" else ():
        yield from _calls_made_at_once(child)


def _all_that_runs(code: Codebase, module: SourceFile) -> list[Symbol]:
    variables = [symbol for symbol in module.symbols.values() if symbol.kind == "variable"]
    return code.reach([module.script, *variables])


# Python


def _python_programs(code: Codebase) -> Iterator[EntryPoint]:
    manifest = code.manifest
    scripts = table(manifest, "project", "scripts") | table(manifest, "tool", "poetry", "scripts")
    started = set()
    for script, reference in scripts.items():
        name, _, attribute = str(reference).replace(" ", "").partition(":")
        module = code.module_at(SourceFile("script", ""), name)
        entry = module and code.resolve(module, attribute)
        is_the_project = script == table(manifest, "project").get("name")
        if entry and (is_the_project or not is_maintenance(script)):
            started.add(entry)
            is_declared = is_the_project or len(scripts) == 1 or is_main(script)
            program = EntryPoint(shlex.quote(script), entry, code.reach([entry]), is_declared)
            yield from _by_subcommand(code, program)
    for module in code.modules.values():
        has_guard = "__name__" in module.script.text or module.file.endswith("__main__.py")
        if not has_guard and not runs_on_import(code, module):
            continue
        reached = code.reach([module.script]) if has_guard else _all_that_runs(code, module)
        if started.isdisjoint(code.uses(module.script)):
            command, env = _module_command(code, module)
            yield from _by_subcommand(code, EntryPoint(command, module.script, reached, False, env))


def _by_subcommand(code: Codebase, program: EntryPoint) -> Iterator[EntryPoint]:
    """Each command of a Click group or a Typer app is a program of its own."""
    commands = {}
    for symbol in program.reached:
        for decorator in symbol.decorators:
            group = code.resolve(symbol.module, decorator.value)
            if decorator.last_name == "command" and group and not symbol.name.count("."):
                commands[decorator.first_text or symbol.name.replace("_", "-")] = symbol
    if len(commands) < 2 or not re.search(r"Typer\(|\.group\b", program.text):
        yield program
        return
    for name, symbol in commands.items():
        if not is_maintenance(name):
            command = f"{program.command} {shlex.quote(name)}"
            yield replace(program, command=command, entry=symbol, reached=code.reach([symbol]))


def import_name(code: Codebase, module: SourceFile) -> tuple[str, dict[str, str]]:
    """A Python module's name, and the `env` with which it is found under that name."""
    roots = [root for root in ancestors(parent(module.file)) if not code.is_package(root)]
    # The project's own imports show where it counts from, with or without `__init__.py`.
    used = [root for root in roots if _first_step(module.file, root) in code.imported_names]
    for name in (name.partition(".")[0] for name in module.loads if name[0] != "."):
        used[:0] = [root for root in roots if code.module_by_path(join(root, name))]
    root = used[-1] if used else roots[0]
    name = module.file.removeprefix(f"{root}/").removesuffix(".py").removesuffix("/__init__")
    is_installed = root == "src" and "build-system" in code.manifest
    return name.replace("/", "."), {} if root == "." or is_installed else {"PYTHONPATH": root}


def _first_step(file: str, root: str) -> str:
    return file.removeprefix(f"{root}/").partition("/")[0].removesuffix(".py")


def _module_command(code: Codebase, module: SourceFile) -> tuple[str, dict[str, str]]:
    name, env = import_name(code, module)
    if "." not in name:
        return f"python {shlex.quote(module.file)}", {}
    return f"python -m {shlex.quote(name.removesuffix('.__main__'))}", env


# Node and Bun


def package_manager(code: Codebase) -> str:
    locks = locks_of("node", code.project.revision.files, code.project.folder)
    for name in (*map(posixpath.basename, locks), str(code.manifest.get("packageManager"))):
        if found := re.match("pnpm|yarn|bun", name):
            return found[0]
    return "npm"


def dependencies(manifest: dict[str, Any]) -> list[str]:
    return [*table(manifest, "dependencies"), *table(manifest, "devDependencies")]


def _node_programs(code: Codebase) -> Iterator[EntryPoint]:
    declared = []
    bins = list(strings(code.manifest.get("bin")))
    for name, file in bins:
        if len(bins) == 1 or is_main(name):
            declared.append((node_command(code, file), file))
    scripts = table(code.manifest, "scripts")
    start = _UNWANTED_FLAGS.sub("", str(scripts.get("start") or scripts.get("dev", "")))
    start = start.replace(" ./", " ").replace("bun run ", "bun ")
    if runs := _RUNS_A_FILE.fullmatch(start):
        declared.append((start, runs[1]))
    for command, file in declared:
        if module := _source_of(code, file):
            yield EntryPoint(command, module.script, _all_that_loads(code, module), True)
    for module in code.modules.values():
        if runs_on_import(code, module) or re.search(r"(?m)^export default \{.*fetch", module.text):
            reached = _all_that_loads(code, module)
            yield EntryPoint(node_command(code, module.file), module.script, reached, False)


def _all_that_loads(code: Codebase, module: SourceFile) -> list[Symbol]:
    """In JavaScript, a module is often imported only for what it does as it loads."""
    scripts = [other.script for other in code.loaded_by(module)]
    return code.reach([*_all_that_runs(code, module), *scripts[1:]])


def node_command(code: Codebase, file: str) -> str:
    file = posixpath.normpath(file)
    built = package_manager(code) != "bun" and _emitted_from(code, file)
    return source_command(code, built or file)


def source_command(code: Codebase, file: str) -> str:
    """Runs a file as it is, with no build."""
    if package_manager(code) == "bun":
        return f"bun {shlex.quote(file)}"
    if not file.endswith(("ts", "tsx")):
        return f"node {shlex.quote(file)}"
    runners = [name for name in ("tsx", "ts-node") if name in dependencies(code.manifest)]
    return f"{runners[0] if runners else f'npx -y {TSX}'} {shlex.quote(file)}"


def _emitted_from(code: Codebase, file: str) -> str | None:
    """What `tsc` makes of a file, where the build script runs it."""
    folder = next(filter(code.compiler_options, ancestors(parent(file))), ".")
    options = code.compiler_options(folder)
    runs_tsc = "tsc" in str(table(code.manifest, "scripts").get("build"))
    is_emitted = runs_tsc and "outDir" in options and not options.get("noEmit")
    if not (is_emitted and file.endswith(("ts", "tsx"))):
        return None
    source = file.removeprefix(f"{join(folder, str(options.get('rootDir', 'src')))}/")
    return join(folder, str(options["outDir"]), re.sub(r"tsx?$", "js", source))


def _source_of(code: Codebase, file: str) -> SourceFile | None:
    places = [file]
    if built := _BUILT_FILE.fullmatch(posixpath.normpath(file)):
        folder, inner = built.groups()
        root = str(code.compiler_options(folder or ".").get("rootDir", "src"))
        # A bundler may give its output any name.
        places = [join(folder, root, inner), folder + inner, file, *_USUAL_ENTRIES]
    return next(filter(None, map(code.module_by_path, places)), None)


# Servers


class Listener(NamedTuple):
    command: str
    origin: str = "http://127.0.0.1:$PORT"

    def url(self, path: str) -> str:
        """A path's parameters, such as {thread} or :id, are filled in."""
        path = re.sub(r"\{[^}]*\}|:\w+|<[^>]*>|\[[^]]*\]", "1", path)
        return self.origin + (path if re.fullmatch(r"[\w./~-]*", path) else "/")


# Outside CI, Next.js asks the registry for upgrades as it starts.
NEXT = Listener("CI=1 next dev --hostname 127.0.0.1 --port $PORT")


def listener(command: str, text: str, usual_port: int | None = None) -> Listener:
    """`text` is the program's source. A wrong port is corrected when the server names its own."""
    # Node binds "localhost" to whichever of ::1 and 127.0.0.1 comes first.
    host = "localhost" if re.search(r"""["']localhost["']""", text) else "127.0.0.1"
    origin = f"http://{host}:$PORT"
    if re.search(r"""["']--port\b""", text):
        return Listener(f"{command} --port $PORT", origin)
    names = [name for name in variables_read(text) if re.fullmatch(r"(\w+_)?PORT", name)]
    if "PORT" in names:
        return Listener(command, origin)
    names.sort(key=lambda name: not re.search("MCP|SERVER|HTTP|APP|API|LISTEN", name))
    if own := [name for name in names if not _OTHER_SERVICE.search(name)]:
        return Listener(f"{own[0]}=$PORT {command}", origin)
    literal = _PORT_LITERAL.search(text)
    port = literal[1] if literal else usual_port
    return Listener(command, f"http://{host}:{port or '$PORT'}")


def with_transport(command: str, text: str, transport: str) -> str:
    """The command that picks `transport`, where the program offers a choice."""
    if transport == "http":
        # The spelling that it lists beside "stdio", or else the first that it has.
        spelling = r"""["'](streamable[-_]?[hH]ttp|httpStream|http)["']"""
        listed = re.search(rf"""stdio["'][\w\s,|"']{{0,30}}?{spelling}""", text)
        found = listed or re.search(spelling, text)
        transport = found[1] if found else transport
    if re.search(r"""["']--transport\b""", text):
        return f"{command} --transport {transport}"
    if re.search(rf"""["']--{transport}["']""", text):
        return f"{command} --{transport}"
    if names := [name for name in variables_read(text) if "TRANSPORT" in name]:
        return f"{names[0]}={transport} {command}"
    return command


def token_headers(text: str) -> dict[str, str]:
    """A server that wants a token is given "dummy" as its setting, and so as its header too."""
    headers = {}
    if re.search(r"(?i)bearer|authorization", text):
        headers["Authorization"] = "Bearer dummy"
    if re.search(r"(?i)x[-_]api[-_]key", text):
        headers["X-API-Key"] = "dummy"
    return headers


def http_server_keys(server: Listener, path: str, text: str) -> dict[str, Any]:
    return {"serve": server.command, "mcp": server.url(path), "headers": token_headers(text)}
