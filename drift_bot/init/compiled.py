"""MCP servers in Go and Rust, which are built and then run."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from drift_bot.ecosystems.documents import array, dig, document
from drift_bot.git.revision import parent
from drift_bot.init.guess import Candidates, Guess, is_main, is_maintenance
from drift_bot.init.inventory import Component
from drift_bot.init.programs import http_server_keys, listener, with_transport
from drift_bot.init.project import SourceProject

_GO_SDK = re.compile(r"mark3labs/mcp-go|modelcontextprotocol/go-sdk|metoro-io/mcp-golang")
_RUST_SDK = re.compile(r"\b(rmcp|rust-mcp-sdk)\b")
_SERVES_STDIO = re.compile(
    r"ServeStdio|NewStdioServer|Stdio\w*Transport|\bstdio\(\)|stdin\(\), *[\w:]*stdout\(\)"
)
_SERVES_HTTP = re.compile(r"NewStreamableHTTP(Server|Handler)|StreamableHttpService")
_ADDRESS = re.compile(r'"(?:localhost|[\d.]*):(\d{4,5})"')
_PATH = re.compile(r'"(/[\w/-]*mcp/?)"')


class _Program(NamedTuple):
    build: str
    command: str
    files: list[str]
    """Those that are its alone."""
    is_likely: bool
    """Its name or its place suggests that it starts the project's server."""


def survey_go(project: SourceProject) -> Candidates:
    if not _GO_SDK.search(project.text("go.mod")):
        return Candidates()
    module = "".join(re.findall(r"(?m)^module\s+(\S+)", project.text("go.mod"))).split("/")
    programs = []
    for file in project.files:
        if not re.search(r"(?m)^func main\(\)", project.text(file)) or is_maintenance(file):
            continue
        folder = parent(file)
        files = [other for other in project.files if parent(other) == folder]
        has_subcommand = any(re.search(r'Use:\s*"stdio"', project.text(one)) for one in files)
        package = "." if folder == "." else shlex.quote(f"./{folder}")
        program = _Program(
            build=f"go build -o .server {package}",
            command="./.server stdio" if has_subcommand else "./.server",
            files=files,
            is_likely=posixpath.basename(folder) in (".", *module) or is_main(folder),
        )
        programs.append(program)
    return _survey(project, programs)


def survey_rust(project: SourceProject) -> Candidates:
    if not _RUST_SDK.search(project.text("Cargo.toml")):
        return Candidates()
    manifest = document(project.revision, project.path("Cargo.toml"))
    crate = str(dig(manifest, "package", "name"))
    programs = [
        _Program(
            build=f"cargo build --target-dir target --bin {shlex.quote(name)}",
            command=shlex.quote(f"target/debug/{name}"),
            files=[file],
            is_likely=name == crate or is_main(name),
        )
        for name, file in _rust_programs(project, crate, array(manifest, "bin")).items()
        if name == crate or not is_maintenance(name)
    ]
    return _survey(project, programs)


def _rust_programs(project: SourceProject, crate: str, declared: list[object]) -> dict[str, str]:
    """Each one's file: https://doc.rust-lang.org/cargo/reference/cargo-targets.html#binaries"""
    names = {"src/main.rs": crate} if project.has("src/main.rs") else {}
    for file in project.files:
        if found := re.fullmatch(r"src/bin/([\w-]+)(/main)?\.rs", file):
            names[file] = found[1]
    for program in declared:
        if path := dig(program, "path"):
            names[str(path).removeprefix("./")] = str(dig(program, "name"))
    return {name: file for file, name in names.items()}


def _survey(project: SourceProject, programs: list[_Program]) -> Candidates:
    """A program serves by itself, or else may start a server that is in the project's library."""
    serving = [file for file in project.files if _serves(project.text(file))]
    in_programs = set().union(*(program.files for program in programs))
    in_library = [file for file in serving if file not in in_programs]
    found: list[Guess] = []
    servers = set(map(_server_in, in_library[:1]))
    for program in programs:
        own = [file for file in program.files if file in serving]
        if files := own or (in_library if program.is_likely or len(programs) == 1 else []):
            servers.add(_server_in(files[0]))
            text = "\n".join(map(project.text, [*program.files, *files]))
            found += _guesses(program, text, _server_in(files[0]))
    return Candidates(found, sorted(servers, key=lambda server: server.file))


def _server_in(file: str) -> Component:
    return Component("server", posixpath.basename(file), file)


def _serves(text: str) -> bool:
    return bool(_SERVES_STDIO.search(text) or _SERVES_HTTP.search(text))


def _guesses(program: _Program, text: str, server: Component) -> Iterator[Guess]:
    build, command, shows = program.build, program.command, frozenset([server])
    if _SERVES_STDIO.search(text):
        stdio = with_transport(command, text, "stdio")
        yield Guess("server", {"build": build, "mcp": stdio}, shows)
    if _SERVES_HTTP.search(text):
        address, path = _ADDRESS.search(text), _PATH.search(text)
        http = listener(command, text, int(address[1]) if address else None)
        keys = http_server_keys(http, path[1] if path else "/mcp", text)
        yield Guess("server", {"build": build, **keys}, shows)
