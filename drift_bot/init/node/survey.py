"""All that a Node or Bun project shows, in the order in which to try it."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from drift_bot.ecosystems.documents import document, strings, table
from drift_bot.git.revision import join
from drift_bot.init import launch
from drift_bot.init.candidate import (
    CHAT_ROUTE,
    ID_FIELD,
    PROMPT_FIELD,
    Candidate,
    Definition,
    Survey,
    is_chore,
    is_chore_file,
    is_entry_name,
    is_side_script,
    post,
    prompted,
    quoted,
)
from drift_bot.init.node.build import build_command
from drift_bot.init.node.package import Package, Program
from drift_bot.init.node.routes import post_routes
from drift_bot.init.project import Project

_MCP_SDK = re.compile(
    r"""["'](@modelcontextprotocol/(sdk/server|server)|fastmcp|mcp-framework|mcp-handler"""
    r"|@vercel/mcp-adapter)"
)
_MAKES_SERVER = re.compile(r"(new|extends) (\w*Mcp|MCP|Fast|)(Server|MCP)\b|createMcpHandler")
_SERVES_STDIO = re.compile(r"""StdioServerTransport|serveStdio|transportType:\s*["']stdio""")
_SERVES_HTTP = re.compile(r"StreamableHTTP\w*Transport|httpStream|createMcpHandler")
_LISTENS = re.compile(r"\.listen\(|\bserve\(\s*[{\w]|export default \{|httpStream")
_AGENT_SDK = re.compile(
    r"""(from|require\()\s*["'](ai|openai|langchain|@(anthropic-ai|openai|langchain|mastra)/.*"""
    r"""|@google/genai|@aws-sdk/client-bedrock-runtime)["']"""
)
_SENDS_TOOLS = re.compile(r"\b(tools|toolConfig|handoffs)\s*[:,}]|bindTools\(|new StateGraph\(")
_TOOL_NAME = re.compile(
    r"""\.(?:tool|registerTool)\(\s*["']([\w.-]+)["']"""
    r"""|(?:addTool|\btool)\(\{\s*name:\s*["']([\w.-]+)["']"""
    r"""|(\w+): tool\(\{(?!\s*name)"""
)
_BODY_FIELDS = re.compile(
    r"""\{([\w\s,=\[\]"']+)\}\s*(?::[^=]{0,200})?=\s*"""
    r"(?:[\w.]*\()?(?:await )?[\w.]*(?:\.body|\.json\b)"
    r"|body\??\.(\w+)"
)
_NEXT_ROUTE = re.compile(r"(?:src/)?(?:app(/.*)/route|pages(/api/.*?)(?:/index)?)\.[jt]sx?")
_EXPORT = r"export const (\w+)(?::[^=]+)? = "
_SERVER_EXPORT = re.compile(
    rf"{_EXPORT}new (?:McpServer|Server|FastMCP)\b|export (?:async )?function (\w*Server)\(\)"
)
_TOOL_SET_EXPORT = re.compile(r"export const (\w*[tT]ools|TOOLS)(?::[^=]+)? = [{\[]")
_PRINTS_JSON = re.compile(r"(console\.log|stdout\.write)\(\s*JSON\.stringify|DRIFT_BOT_OUT")
_SCHEMA = re.compile(r"input_schema|inputSchema|toJSONSchema|zodToJsonSchema")
_USUAL_PORT = 3000
_NEXT = launch.on_free_port("next dev --hostname 127.0.0.1 --port $PORT")

# The AI SDK's chat clients send `parts`; older ones, and most hand-written routes, `content`.
_USER_TURN = {"id": "1", "role": "user", "content": "hi", "parts": [{"type": "text", "text": "hi"}]}
_GRAPH_ARGUMENTS = "{messages: [{role: 'user', content: 'hi'}]}, {configurable: {thread_id: '1'}}"


def survey(project: Project) -> Survey:
    package = Package(project)
    servers = {
        file: Definition("server", posixpath.basename(file), file)
        for file, text in package.texts.items()
        if _MCP_SDK.search(text) and _MAKES_SERVER.search(text)
    }
    agents = {
        file: Definition("agent", posixpath.basename(file), file)
        for file, text in package.texts.items()
        if _AGENT_SDK.search(text) and _SENDS_TOOLS.search(text)
    }
    tools = [
        Definition("tool", "".join(names), file)
        for file, text in package.texts.items()
        for names in _TOOL_NAME.findall(text)
    ]
    found = [*_server_candidates(package, servers), *_agent_candidates(package, agents)]
    found += _tool_candidates(package, agents, tools)
    # Next.js compiles a route when it is asked for, which takes less than its whole build.
    build, skipped = ("", []) if package.needs("next") else build_command(package)
    if build:
        found = [replace(one, keys={**one.keys, "build": build}) for one in found]
    return Survey(
        found, list(dict.fromkeys([*servers.values(), *agents.values(), *tools])), skipped
    )


def _shown(files: list[str], definitions: dict[str, Definition]) -> frozenset[Definition]:
    return frozenset(definitions[file] for file in files if file in definitions)


def _server_candidates(package: Package, servers: dict[str, Definition]) -> Iterator[Candidate]:
    starts = [
        file
        for file, text in package.texts.items()
        if _SERVES_STDIO.search(text)
        or (_LISTENS.search(text) and (is_entry_name(file) or _SERVES_HTTP.search(text)))
    ]
    for program in package.programs(starts):
        if shows := _shown(program.files, servers):
            for keys in _server_keys(package, program):
                yield Candidate("server", keys, shows)
    for path, files in _next_routes(package):
        if shows := _shown(files, servers):
            keys = launch.http_server_keys(_NEXT, path.replace("[transport]", "mcp"), "")
            yield Candidate("server", keys, shows)
    for file, server in servers.items():
        if (export := _SERVER_EXPORT.search(package.texts[file])) and not is_chore_file(file):
            keys = {"import": f"{file}:{export[1] or export[2]}"}
            yield Candidate("server", keys, frozenset([server]))


def _server_keys(package: Package, program: Program) -> Iterator[dict[str, Any]]:
    command, text = program.command, package.text_of(program.files)
    serves_http = _SERVES_HTTP.search(text)
    if _SERVES_STDIO.search(text) or not (serves_http or _LISTENS.search(text)):
        yield {"mcp": launch.with_transport(command, text, "stdio")}
    if serves_http:
        command = launch.with_transport(command, text, launch.http_transport_name(text))
        paths = [route.path for route in post_routes(package, program.files)]
        named = [path for path in paths if "mcp" in path]
        named = named or re.findall(r"""["'](/[\w/-]*mcp/?)["']""", text)
        path = min(named, key=len, default="/" if paths == ["/"] else "/mcp")
        usual_port = 8080 if "httpStream" in text else _USUAL_PORT
        yield launch.http_server_keys(launch.listener(command, text, usual_port), path, text)


def _next_routes(package: Package) -> Iterator[tuple[str, list[str]]]:
    """https://nextjs.org/docs/app/api-reference/file-conventions/route"""
    for file, text in package.texts.items() if package.needs("next") else ():
        if (route := _NEXT_ROUTE.fullmatch(file)) and (route[2] or "POST" in text):
            # A folder in brackets groups routes, and is no part of the path.
            yield re.sub(r"/\([^)]*\)", "", route[1] or route[2]), package.loaded_by(file)


def _agent_candidates(package: Package, agents: dict[str, Definition]) -> Iterator[Candidate]:
    graphs = table(
        document(package.project.revision, package.project.path("langgraph.json")), "graphs"
    )
    for _, reference in strings(graphs):
        place, _, name = reference.rpartition(":")
        if (file := join(".", place)) in package.texts and name.isidentifier():
            runner, runnable = package.runnable(file)
            script = f"import('./{runnable}').then(m => m.{name}.invoke({_GRAPH_ARGUMENTS}))"
            keys = {"capture": f"{runner} -e {quoted(script)}"}
            if shows := _shown(package.loaded_by(file), agents):
                yield Candidate("agent", keys, shows)
    for path, files in _next_routes(package):
        if (shows := _shown(files, agents)) and not is_chore(path):
            yield Candidate("agent", _route_keys(_NEXT, path, package.texts[files[0]]), shows)
    starts = [
        file
        for file, text in package.texts.items()
        if file in agents or (_LISTENS.search(text) and is_entry_name(file))
        if not is_side_script(file)
        if not _is_library(text) and not _NEXT_ROUTE.fullmatch(file)
    ]
    for program in package.programs(starts):
        if shows := _shown(program.files, agents):
            for keys in _agent_keys(package, program, agents):
                yield Candidate("agent", keys, shows)


def _is_library(text: str) -> bool:
    if re.search(r"(?m)^export (?!default \{)", text):
        return True
    starts = "require.main" in text or _LISTENS.search(text)
    return bool(re.search(r"(?m)^(module\.)?exports\b", text)) and not starts


def _agent_keys(
    package: Package, program: Program, agents: dict[str, Definition]
) -> Iterator[dict[str, Any]]:
    command, text = program.command, package.text_of(program.files)
    if _LISTENS.search(text):
        routes = list(post_routes(package, program.files))
        routes.sort(key=lambda route: not _shown(package.loaded_by(route.file), agents))
        for path, _ in routes:
            if CHAT_ROUTE.search(path) and not is_chore(path):
                yield _route_keys(launch.listener(command, text, _USUAL_PORT), path, text)
    elif not _SERVES_STDIO.search(text):
        reads_input = bool(re.search(r"readline|process\.stdin", text))
        takes_argument = bool(re.search(r"\.argv(\[2|\.slice\(2)", text))
        yield {"capture": prompted(command, reads_input=reads_input, takes_argument=takes_argument)}


def _route_keys(listener: launch.Listener, path: str, text: str) -> dict[str, Any]:
    fields = re.findall(r"\w+", " ".join(" ".join(groups) for groups in _BODY_FIELDS.findall(text)))
    body: dict[str, object] = {name: "1" for name in fields if ID_FIELD.search(name)}
    for name in list(filter(PROMPT_FIELD.fullmatch, fields)) or ["messages"]:
        body[name] = [_USER_TURN] if name == "messages" else "hi"
    capture = post(listener.url(path), body, launch.token_headers(text))
    return {"serve": listener.command, "capture": capture}


def _tool_candidates(
    package: Package, agents: dict[str, Definition], tools: list[Definition]
) -> Iterator[Candidate]:
    """Exported tool sets, for an agent that cannot be started; and scripts that print schemas."""
    for file, text in package.texts.items():
        if is_chore_file(file) or _MCP_SDK.search(text):
            continue
        names = frozenset(tool.name for tool in tools if tool.file == file)
        shows = frozenset([Definition("tool", file, file, names)])
        if (export := _TOOL_SET_EXPORT.search(text)) and _AGENT_SDK.search(text):
            yield Candidate("tools", {"import": f"{file}:{export[1]}"}, shows)
        elif _PRINTS_JSON.search(text) and _SCHEMA.search(text) and file not in agents:
            yield Candidate("tools", {"command": package.command_for(file)}, shows)
