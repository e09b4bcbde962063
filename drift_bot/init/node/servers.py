"""MCP servers: the programs and routes that serve one, and the server objects."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from drift_bot.init import launch
from drift_bot.init.candidate import Candidate, Definition, is_chore_file, is_entry_name, names_in
from drift_bot.init.node.package import LISTENS, Package, Program, defined_in
from drift_bot.init.node.routes import next_routes, post_routes
from drift_bot.init.node.statements import Statements

SDK = re.compile(
    r"""["'](@modelcontextprotocol/(sdk/server|server)|fastmcp|mcp-framework|mcp-handler"""
    r"|@vercel/mcp-adapter)"
)
SERVES_STDIO = re.compile(r"""StdioServerTransport|serveStdio|transportType:\s*["']stdio""")

_MAKES_SERVER = re.compile(r"(new|extends) (\w*Mcp|MCP|Fast|)(Server|MCP)\b|createMcpHandler")
_SERVES_HTTP = re.compile(r"StreamableHTTP\w*Transport|httpStream|createMcpHandler")
_EXPORT = re.compile(
    r"export const (\w+)(?::[^=]+)? = new (?:McpServer|Server|FastMCP)\b"
    r"|export (?:async )?function (\w*Server)\(\)"
)


def find_servers(package: Package, tools: list[Definition]) -> dict[str, Definition]:
    return {
        file: Definition("server", posixpath.basename(file), file, names_in(file, tools))
        for file, text in package.texts.items()
        if SDK.search(text) and _MAKES_SERVER.search(text)
    }


def candidates(statements: Statements, servers: dict[str, Definition]) -> Iterator[Candidate]:
    package = statements.package
    starts = [
        file
        for file, text in package.texts.items()
        if SERVES_STDIO.search(text)
        or (LISTENS.search(text) and (is_entry_name(file) or _SERVES_HTTP.search(text)))
    ]
    for program in package.programs(starts):
        if shows := defined_in(program.files, servers):
            for keys in _program_keys(statements, program):
                yield Candidate("server", keys, shows)
    for path, handler in next_routes(package):
        if shows := defined_in(package.loaded_by(handler.file), servers):
            keys = launch.http_server_keys(launch.NEXT, path.replace("[transport]", "mcp"), "")
            yield Candidate("server", keys, shows)
    for file, server in servers.items():
        if (export := _EXPORT.search(package.texts[file])) and not is_chore_file(file):
            keys = {"import": f"{file}:{export[1] or export[2]}"}
            yield Candidate("server", keys, frozenset([server]))


def _program_keys(statements: Statements, program: Program) -> Iterator[dict[str, Any]]:
    command, text = program.command, statements.package.text_of(program.files)
    serves_http = _SERVES_HTTP.search(text)
    if SERVES_STDIO.search(text) or not (serves_http or LISTENS.search(text)):
        yield {"mcp": launch.with_transport(command, text, "stdio")}
    if serves_http:
        command = launch.with_transport(command, text, launch.http_transport_name(text))
        listener = launch.listener(command, text, 8080 if "httpStream" in text else None)
        for path in _paths(statements, program):
            yield launch.http_server_keys(listener, path, text)


def _paths(statements: Statements, program: Program) -> list[str]:
    """Those of the routes that hand their requests to a transport, and the likeliest name."""
    routes = list(post_routes(statements, program.files))
    served = [
        route.path
        for route in routes
        if "handleRequest(" in statements.text_of(statements.reach(route.handler))
    ]
    named = [route.path for route in routes if "mcp" in route.path]
    named = named or re.findall(
        r"""["'](/[\w/-]*mcp/?)["']""", statements.package.text_of(program.files)
    )
    likeliest = min(named, key=len, default="/mcp")
    return sorted(dict.fromkeys([*served, likeliest]), key=lambda path: path not in named)
