"""MCP servers: the programs that serve one, and the server objects."""

import ast
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from drift_bot.init import launch
from drift_bot.init.candidate import Candidate, Definition, is_chore_file, is_entry_name
from drift_bot.init.python import web
from drift_bot.init.python.code import (
    Code,
    Function,
    Module,
    Symbol,
    calls,
    dotted_name,
    keyword,
    last_name,
    required_arguments,
    source_of,
)
from drift_bot.init.python.programs import Program, import_path, programs, runs_on_import
from drift_bot.init.python.tools import tools_of

_SERVER_CLASS = re.compile(r"FastMCP(OpenAPI|Proxy)?|MCPServer|Server|FastApiMCP")
_SERVES_HTTP = re.compile(r"""uvicorn|_app\(|_http_async|["'](sse|http|streamable-http)["']""")
# The SDK's default transport. `with manager.run():` belongs to HTTP.
_RUNS_ON_STDIO = re.compile(r"(?m)^(?! *(async )?with |.*enter_async_context).*\.run\(\)")
_MOUNTS_IT = re.compile(r"(?i),.*(mcp|http)")
_MOST_BASES = 5
_USUAL_PORT = 8000


def outer_servers(code: Code) -> dict[Symbol, Definition]:
    """Not those that another mounts: no host sees their tools under the names that they list."""
    servers = [symbol for symbol in code.symbols if _makes_server(code, symbol)]
    mounted = {
        code.resolve(module, argument)
        for module in code.modules
        for call in calls(module.tree)
        if last_name(call) in ("mount", "import_server", "as_proxy")
        for argument in (*call.args, *(one.value for one in call.keywords))
        if "app" not in last_name(argument)
    }
    found = {}
    for symbol in servers:
        # A factory and the object that it makes are one server.
        maker = code.resolve(symbol.module, symbol.node) if _is_made_by(code, symbol) else symbol
        if maker and symbol not in mounted:
            tools = tools_of(code, maker)
            found[symbol] = Definition("server", maker.name, maker.module.file, tools)
    inner = {code.resolve(one.module, one.node) for one in mounted if one and one in servers}
    return {symbol: server for symbol, server in found.items() if symbol not in inner}


def _makes_server(code: Code, symbol: Symbol) -> bool:
    if _is_made_by(code, symbol):
        return True
    return any(_is_server_class(code, symbol.module, call) for call in calls(symbol.node))


def _is_server_class(code: Code, module: Module, name: ast.expr, depth: int = 0) -> bool:
    """An SDK's own, or one of the project's that derives from it."""
    steps = dotted_name(name)
    if last_name(name).startswith("_"):
        return False  # one of the class's helpers
    if own := code.resolve(module, name):
        bases = own.node.bases if isinstance(own.node, ast.ClassDef) and depth < _MOST_BASES else []
        return any(_is_server_class(code, own.module, base, depth + 1) for base in bases)
    origin = module.imports.get(steps[0], "").split(".") if steps else []
    is_sdk = origin[:1] in (["mcp"], ["fastmcp"], ["fastapi_mcp"])
    return is_sdk and any(map(_SERVER_CLASS.fullmatch, [*origin, *steps]))


def _is_made_by(code: Code, symbol: Symbol) -> bool:
    """Whether it is a variable that holds what a server's factory returns."""
    if not isinstance(symbol.node, ast.Call) or "app" in last_name(symbol.node):
        return False
    factory = code.resolve(symbol.module, symbol.node)
    return bool(factory and isinstance(factory.node, Function) and _makes_server(code, factory))


def candidates(
    code: Code, manifest: dict[str, Any], servers: dict[Symbol, Definition]
) -> Iterator[Candidate]:
    def shown(reached: list[Symbol]) -> frozenset[Definition]:
        return frozenset(servers[symbol] for symbol in reached if symbol in servers)

    for program in programs(code, manifest, servers):
        for keys in _program_keys(code, program):
            yield Candidate("server", {**keys, "env": program.env}, shown(program.reached))
    for application, listener in web.applications(code):
        reached = code.reach(application)
        if shows := shown(reached):
            keys = launch.http_server_keys(listener, _path(code, reached), application.module.text)
            env = import_path(application.module, manifest)
            yield Candidate("server", {**keys, "env": env}, shows)
    for symbol, server in servers.items():
        for reference, root in _references(code, symbol):
            # The `import` source looks in `src` by itself.
            env = {"PYTHONPATH": root} if root not in ("", "src") else {}
            yield Candidate("server", {"import": reference, "env": env}, frozenset([server]))


def _program_keys(code: Code, program: Program) -> Iterator[dict[str, Any]]:
    text = program.text
    if not _SERVES_HTTP.search(text):
        yield {"mcp": program.command}
        return
    if "stdio" in text or _RUNS_ON_STDIO.search(text):
        yield {"mcp": launch.with_transport(program.command, text, "stdio")}
    if re.search(r"(?i)streamable|http_app|mount_http|'http'", text):
        command = launch.with_transport(program.command, text, launch.http_transport_name(text))
        listener = launch.listener(command, text, _USUAL_PORT)
        yield launch.http_server_keys(listener, _path(code, program.reached), text)


def _path(code: Code, reached: list[Symbol]) -> str:
    """Where the server answers: the place where it is mounted, and then its own path."""
    mounted_at, own = "", "/mcp"
    for module, part in (part for symbol in reached for part in symbol.parts):
        for call in calls(part):
            name = last_name(call)
            given = keyword(call, "streamable_http_path")
            if name in ("run", "run_async", "http_app", "run_http_async"):
                given = given or keyword(call, "path")
            if given:
                own = web.constant_text(code, module, given) or own
            if name not in ("mount", "Mount") or not call.args:
                continue
            # The low-level server's session manager answers wherever it is mounted.
            is_low_level = "SessionManager" in module.text
            if _MOUNTS_IT.search(source_of(call)) or (is_low_level and not mounted_at):
                mounted_at = web.constant_text(code, module, call.args[0])
                own = "/" if is_low_level else own
    return mounted_at.rstrip("/") + own


def _references(code: Code, server: Symbol) -> Iterator[tuple[str, str]]:
    """A module that imports the server may add tools to it, so it is tried first."""
    if isinstance(server.node, Function):
        returns = any(isinstance(node, ast.Return) and node.value for node in ast.walk(server.node))
        if required_arguments(server.node) or server.node.decorator_list or not returns:
            return
    elif not isinstance(server.node, ast.Call):
        return
    importers = [
        module
        for module in code.modules
        if is_entry_name(posixpath.basename(module.file)) and module is not server.module
        if code.find(module, [server.name]) is server
    ]
    for module in (*importers, server.module):
        if module.is_importable and not is_chore_file(module.file) and not runs_on_import(module):
            yield f"{module.name}:{server.name}", module.root
