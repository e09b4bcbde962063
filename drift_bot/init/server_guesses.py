"""Ways to list an MCP server's tools, or a plain list of tools."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from drift_bot.init import routes
from drift_bot.init.guess import Guess, is_main, is_maintenance
from drift_bot.init.inventory import MCP_SDK, MODEL_SDK, Definition, listed_tools
from drift_bot.init.programs import (
    NEXT,
    Listener,
    Program,
    http_server_keys,
    import_name,
    listener,
    node_command,
    programs,
    runs_on_import,
    with_transport,
)
from drift_bot.init.source.code import Code
from drift_bot.init.source.syntax import Module, Symbol

_SERVES_HTTP = re.compile(
    r"""(?i)streamable|http_app|mount_http|["']http["']|httpStream|createMcpHandler"""
)
_LISTENS = re.compile(r"""uvicorn|_app\(|["']sse["']|\.listen\(|\bserve\(\s*[{\w]""")
# Python's default transport is stdio. `with manager.run():` belongs to HTTP.
_SERVES_STDIO = re.compile(r"(?im)stdio|^(?! *(async )?with |.*enter_async_context).*\.run\(\)")
_TOOL_LIST = re.compile(r"(?i)\w*(tools|tool_(list|definitions|schemas|specs))")
_PRINTS_SCHEMAS = re.compile(
    r"(?s)(?=.*(input_schema|inputSchema|toJSONSchema|zodToJsonSchema))"
    r".*((console\.log|stdout\.write)\(\s*JSON\.stringify|DRIFT_BOT_OUT)"
)
_MOST_GUESSES = 4  # for one server


def server_guesses(code: Code, servers: list[Definition]) -> list[Guess]:
    found: list[Guess] = []
    for keys, symbols in _ways_to_serve(code, servers):
        reaches = frozenset(server for server in servers if server.owner in symbols)
        earlier = [guess.keys for guess in found if guess.reaches == reaches]
        if reaches and keys not in earlier and len(earlier) < _MOST_GUESSES:
            found.append(Guess("server", keys, reaches))
    return found


def _ways_to_serve(
    code: Code, servers: list[Definition]
) -> Iterator[tuple[dict[str, Any], list[Symbol]]]:
    """Each target's keys, with the symbols that it may run."""
    owners = [server.owner for server in servers if server.owner]
    for program in programs(code) if owners else ():
        file = program.entry.file
        defines_server = any(owner.file == file for owner in owners)
        if not (program.is_declared or defines_server or is_main(posixpath.basename(file))):
            continue
        if not defines_server and (is_maintenance(file) or "scripts/" in file):
            continue
        reached = program.reached
        if program.is_declared and set(owners).isdisjoint(reached) and " " not in program.command:
            # It may pick its server in a way that no reading of names can follow.
            reached = [
                owner for owner in owners if owner.module in code.loaded_by(program.entry.module)
            ]
        for keys in _program_keys(code, program):
            yield {**keys, "env": program.env}, reached
    for route in routes.next_routes(code):
        path = route.path.replace("[transport]", "mcp")
        yield http_server_keys(NEXT, path, ""), code.reach([route.owner])
    for symbol in code.symbols if code.is_python else ():
        is_app = re.fullmatch(r"FastAPI|Starlette|\w*http_app", symbol.node.last_name)
        if is_app and symbol.kind == "variable":
            name, env = import_name(code, symbol.module)
            server, reached = (
                Listener(f"uvicorn {name}:{symbol.name} --port $PORT"),
                code.reach([symbol]),
            )
            keys = http_server_keys(server, _python_path(code, reached), symbol.module.text)
            yield {**keys, "env": env}, reached
    for owner in owners:
        for symbol, module in _importable(code, owner):
            yield _import_keys(code, module, symbol.name), [owner]


def _program_keys(code: Code, program: Program) -> Iterator[dict[str, Any]]:
    text = program.text
    serves_http = _SERVES_HTTP.search(text)
    if _SERVES_STDIO.search(text) or not (serves_http or _LISTENS.search(text)):
        yield {"mcp": with_transport(program.command, text, "stdio")}
    if not serves_http:
        return
    command = with_transport(program.command, text, "http")
    if code.is_python:
        yield http_server_keys(
            listener(command, text, 8000), _python_path(code, program.reached), text
        )
        return
    server = listener(command, text, 8080 if "httpStream" in text else None)
    for path in _node_paths(code, program):
        yield http_server_keys(server, path, text)


def _python_path(code: Code, reached: list[Symbol]) -> str:
    """Where the server answers: the place where it is mounted, and then its own path."""
    mounted_at, own = "", "/mcp"
    for owner, part in (part for symbol in reached for part in code.parts(symbol)):
        for call in part.find("call"):
            given = call.options().get("streamable_http_path")
            if re.fullmatch(r"run\w*|http_app", call.last_name):
                given = given or call.options().get("path")
            own = code.constant(owner, given) or own
            if call.last_name.lower() != "mount" or not call.arguments:
                continue
            # The low-level server's session manager answers wherever it is mounted.
            is_low_level = "SessionManager" in owner.module.text
            names = " ".join(name.value for name in call.find("name")[1:])
            if re.search(r"(?i)mcp|http", names) or (is_low_level and not mounted_at):
                mounted_at = code.constant(owner, call.arguments[0])
                own = "/" if is_low_level else own
    return mounted_at.rstrip("/") + own


def _node_paths(code: Code, program: Program) -> list[str]:
    """Those of the routes that hand their requests to a transport, and the likeliest name."""
    found = list(routes.post_routes(code, program.reached))
    served = []
    for route in found:
        parts = [route.handler, *(one.node for one in code.named_in(route.owner, route.handler))]
        if any(call.last_name == "handleRequest" for part in parts for call in part.find("call")):
            served.append(route.path)
    named = [route.path for route in found if "mcp" in route.path]
    named = named or re.findall(r"""["'](/[\w/-]*mcp/?)["']""", program.text)
    likeliest = min(named, key=len, default="/mcp")
    return sorted(dict.fromkeys([*served, likeliest]), key=lambda path: path not in named)


def _importable(code: Code, server: Symbol) -> Iterator[tuple[Symbol, Module]]:
    """A module that imports the server may add tools to it, so it is tried first."""
    if server.kind == "variable":
        symbols = [server]
    else:
        symbols = [
            user
            for user in code.users[server]
            if user.kind == "variable" and user.node.last_name == server.name
        ]
        if server.kind == "function" and _can_be_called(server) and "." not in server.name:
            symbols.append(server)
    for symbol in symbols:
        modules = [
            module for module in code.modules.values() if is_main(posixpath.basename(module.file))
        ]
        modules = [
            one for one in modules if code.is_python and code.resolve(one, symbol.name) is symbol
        ]
        for module in dict.fromkeys(
            [*(one for one in modules if one is not symbol.module), symbol.module]
        ):
            if _can_be_imported(code, module, symbol):
                yield symbol, module


def _can_be_called(function: Symbol) -> bool:
    return not (function.node.parameters or function.decorators) and bool(
        re.search(r"return |=>", function.text)
    )


def _can_be_imported(code: Code, module: Module, symbol: Symbol) -> bool:
    if not code.is_python:
        return bool(re.search(rf"export (const|(async )?function) {symbol.name}\b", module.text))
    is_guarded = "__name__" in module.script.text
    is_named_well = all(step.isidentifier() for step in import_name(code, module)[0].split("."))
    return is_named_well and (is_guarded or not runs_on_import(code, module))


def _import_keys(code: Code, module: Module, name: str) -> dict[str, Any]:
    if not code.is_python:
        return {"import": f"{module.file}:{name}"}
    place, env = import_name(code, module)
    # The `import` source looks in `src` by itself.
    return {"import": f"{place}:{name}", "env": {} if env == {"PYTHONPATH": "src"} else env}


def tool_list_guesses(code: Code) -> Iterator[Guess]:
    """Lists with names like TOOLS, and Node scripts that print schemas."""
    for symbol in code.symbols:
        module = symbol.module
        # In a server, a list of tools holds what the server registers, not what it sends.
        if is_maintenance(module.file) or any(map(MCP_SDK.fullmatch, module.loads)):
            continue
        keys = None
        if symbol.kind == "script" and not code.is_python and _PRINTS_SCHEMAS.match(module.text):
            keys = {"command": node_command(code, module.file)}
        elif _TOOL_LIST.fullmatch(symbol.name) and _can_be_imported(code, module, symbol):
            is_list = symbol.kind == "variable" or (
                symbol.kind == "function" and _can_be_called(symbol)
            )
            if is_list and (code.is_python or any(map(MODEL_SDK.fullmatch, module.loads))):
                keys = _import_keys(code, module, symbol.name)
        if keys:
            yield Guess("tools", keys, frozenset(listed_tools(code, symbol, symbol.node)))
