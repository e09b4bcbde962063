"""Ways to list an MCP server's tools, or a plain list of tools."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from drift_bot.core.sdks import MCP_SDK, MODEL_SDK
from drift_bot.init import programs, routes
from drift_bot.init.guess import Guess, is_main, is_maintenance
from drift_bot.init.inventory import Component, listed_tools
from drift_bot.init.programs import EntryPoint, http_server_keys, import_name, with_transport
from drift_bot.init.source.code import Codebase
from drift_bot.init.source.syntax import Node, SourceFile, Symbol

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


def server_guesses(code: Codebase, servers: list[Component]) -> list[Guess]:
    found: list[Guess] = []
    for keys, symbols in _ways_to_serve(code, servers):
        reaches = frozenset(server for server in servers if server.owner in symbols)
        earlier = [guess.keys for guess in found if guess.reaches == reaches]
        if reaches and keys not in earlier and len(earlier) < _MOST_GUESSES:
            found.append(Guess("server", keys, reaches))
    return found


def _ways_to_serve(
    code: Codebase, servers: list[Component]
) -> Iterator[tuple[dict[str, Any], list[Symbol]]]:
    """Each target's keys, with the symbols that it may run."""
    owners = [server.owner for server in servers if server.owner]
    for program in programs.likely_programs(code, servers) if owners else ():
        reached = program.reached
        if program.is_declared and set(owners).isdisjoint(reached) and " " not in program.command:
            # It may pick its server in a way that no reading of names can follow.
            loaded = code.loaded_by(program.entry.module)
            reached = [owner for owner in owners if owner.module in loaded]
        for keys in _program_keys(code, program):
            yield {**keys, "env": program.env}, reached
    for route in routes.next_routes(code):
        path = route.path.replace("[transport]", "mcp")
        yield http_server_keys(programs.NEXT, path, ""), code.reach([route.owner])
    for owner in owners:
        for keys in _imports_of(code, owner):
            yield keys, [owner]


def _program_keys(code: Codebase, program: EntryPoint) -> Iterator[dict[str, Any]]:
    text = program.text
    serves_http = _SERVES_HTTP.search(text)
    if _SERVES_STDIO.search(text) or not (serves_http or _LISTENS.search(text)):
        yield {"mcp": with_transport(program.command, text, "stdio")}
    if not serves_http:
        return
    if code.is_python:
        usual_port, paths = 8000, [_python_path(text)]
    else:
        usual_port, paths = 8080 if "httpStream" in text else 0, _node_paths(code, program)
    server = programs.listener(with_transport(program.command, text, "http"), text, usual_port)
    for path in paths:
        yield http_server_keys(server, path, text)


def _python_path(text: str) -> str:
    """The place where the server is mounted, and then its own path. If wrong, `import` follows."""
    mounted_at = "".join(re.findall(r"""[mM]ount\(\s*["'](/[\w/-]*)""", text)[:1])
    own = re.findall(r"""\b(?:streamable_http_)?path=["'](/[\w/-]*)""", text)
    # The low-level server's session manager answers wherever it is mounted.
    usual = "/" if "SessionManager" in text else "/mcp"
    return mounted_at.rstrip("/") + next(iter(own), usual)


def _node_paths(code: Codebase, program: EntryPoint) -> list[str]:
    """Those of the routes that hand their requests to a transport, and the likeliest name."""
    found = list(routes.post_routes(code, program.reached))
    served = []
    for route in found:
        used = [one.node for one in code.named_in(route.owner, route.handler)]
        calls = Node("list", children=[route.handler, *used]).find("call")
        if any(call.last_name == "handleRequest" for call in calls):
            served.append(route.path)
    named = [route.path for route in found if "mcp" in route.path]
    named = named or re.findall(r"""["'](/[\w/-]*mcp/?)["']""", program.text)
    likeliest = min(named, key=len, default="/mcp")
    return sorted(dict.fromkeys([*served, likeliest]), key=lambda path: path not in named)


def _imports_of(code: Codebase, server: Symbol) -> Iterator[dict[str, Any]]:
    """A module that imports the server may add tools to it, so it is tried first."""
    symbols = [user for user in code.users[server] if user.node.value == server.name]
    symbols = [one for one in [*symbols, server] if one.kind == "variable" or _can_be_called(one)]
    for symbol in symbols:
        for module in code.modules.values() if code.is_python else ():
            imports_it = module is not symbol.module and code.resolve(module, symbol.name) is symbol
            is_main_file = is_main(posixpath.basename(module.file))
            if imports_it and is_main_file and _can_be_imported(code, module, symbol):
                yield _import_keys(code, module, symbol.name)
        if _can_be_imported(code, symbol.module, symbol):
            yield _import_keys(code, symbol.module, symbol.name)


def _can_be_called(symbol: Symbol) -> bool:
    is_plain = symbol.kind == "function" and "." not in symbol.name and not symbol.decorators
    return is_plain and not symbol.node.parameters and bool(re.search("return |=>", symbol.text))


def _can_be_imported(code: Codebase, module: SourceFile, symbol: Symbol) -> bool:
    if not code.is_python:
        return bool(re.search(rf"export (const|(async )?function) {symbol.name}\b", module.text))
    is_guarded = "__name__" in module.script.text
    is_named_well = all(step.isidentifier() for step in import_name(code, module)[0].split("."))
    return is_named_well and (is_guarded or not programs.runs_on_import(code, module))


def _import_keys(code: Codebase, module: SourceFile, name: str) -> dict[str, Any]:
    if not code.is_python:
        return {"import": f"{module.file}:{name}"}
    place, env = import_name(code, module)
    # The `import` source looks in `src` by itself.
    return {"import": f"{place}:{name}", "env": {} if env == {"PYTHONPATH": "src"} else env}


def tool_list_guesses(code: Codebase) -> Iterator[Guess]:
    """Lists with names like TOOLS, and Node scripts that print schemas."""
    for symbol in code.symbols:
        module = symbol.module
        # In a server, a list of tools holds what the server registers, not what it sends.
        if is_maintenance(module.file) or any(map(MCP_SDK.fullmatch, module.loads)):
            continue
        keys = None
        if symbol.kind == "script" and not code.is_python and _PRINTS_SCHEMAS.match(module.text):
            keys = {"command": programs.node_command(code, module.file)}
        elif _TOOL_LIST.fullmatch(symbol.name) and _can_be_imported(code, module, symbol):
            is_list = symbol.kind == "variable" or _can_be_called(symbol)
            if is_list and (code.is_python or any(map(MODEL_SDK.fullmatch, module.loads))):
                keys = _import_keys(code, module, symbol.name)
        if keys:
            yield Guess("tools", keys, frozenset(listed_tools(code, symbol, symbol.node)))
