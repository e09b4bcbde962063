"""Agents: the routes and programs that use one, and the agent objects."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from drift_bot.init import launch
from drift_bot.init.candidate import (
    CHAT_ROUTE,
    Candidate,
    Definition,
    is_chore,
    is_chore_file,
    is_side_script,
    post,
    prompted,
    quoted,
)
from drift_bot.init.python import drivers, web
from drift_bot.init.python.code import (
    SDK,
    Code,
    Module,
    Symbol,
    calls,
    keyword,
    last_name,
    literal_text,
    source_of,
)
from drift_bot.init.python.programs import import_path, programs, runs_on_import
from drift_bot.init.python.tools import tools_of

_TOOL_KEYWORDS = (
    "tools",
    "toolsets",
    "toolConfig",
    "functions",
    "handoffs",
    "sub_agents",
    "mcp_servers",
)
_HAS_TOOLS = re.compile(
    rf"\b({'|'.join(_TOOL_KEYWORDS)}|bind_tools|tool|tool_plain"
    r"|create_((react_|deep_)?agent|supervisor|swarm))\b"
)
_READS_INPUT = re.compile(r"\binput\(|sys\.stdin|Prompt\.ask\(|run_demo_loop")
_TAKES_ARGUMENT = re.compile(r"sys\.argv\[1|add_argument\('\w|\.(argument|Argument)\(")
_FIRST_AGENT = re.compile(r"(?i)root|triage|supervis|orchestr|coordinat|router|main")


def find_agents(code: Code) -> dict[Symbol, Definition]:
    """The symbols that build an agent, or that send tools to a model themselves."""
    if not any(map(_uses_model_sdk, code.modules)):
        return {}
    found = {}
    for symbol in code.symbols:
        sites = [call for call in calls(symbol.node) if _is_agent_call(symbol.module, call)]
        if sites or drivers.is_graph(code, symbol):
            named = literal_text(keyword(sites[0], "name")) if len(sites) == 1 else None
            name = named or symbol.name.replace("__main__", symbol.module.name)
            found[symbol] = Definition("agent", name, symbol.module.file, tools_of(code, symbol))
    return found


def _uses_model_sdk(module: Module) -> bool:
    return module.uses("google.adk", "google.genai") or any(
        SDK.fullmatch(package) and "mcp" not in package
        for package in (name.partition(".")[0] for name in module.imported_modules)
    )


def _is_agent_call(module: Module, call: ast.Call) -> bool:
    if drivers.framework_of(module, call):
        return True
    is_listing = re.search(r"MCP|Server|Result|Toolset|Capabilities", last_name(call))
    return bool(keyword(call, "tools", "toolConfig", "functions")) and not is_listing


def candidates(
    code: Code, manifest: dict[str, Any], agents: dict[Symbol, Definition], graphs: list[Symbol]
) -> Iterator[Candidate]:
    """`graphs` are those that langgraph.json names."""

    def shown(reached: list[Symbol]) -> frozenset[Definition]:
        parts = (part for symbol in reached for _, part in symbol.parts)
        if not any(_HAS_TOOLS.search(source_of(part)) for part in parts):
            return frozenset()
        return frozenset(agents[symbol] for symbol in reached if symbol in agents)

    def driven(symbol: Symbol, script: str) -> Candidate:
        keys = {
            "capture": f"python -c {quoted(script)}",
            "env": import_path(symbol.module, manifest),
        }
        return Candidate("agent", keys, shown(code.reach(symbol)))

    roots = [symbol for symbol in code.symbols if drivers.is_adk_root(code, symbol)]
    found = [driven(graph, drivers.graph_script(code, graph)) for graph in graphs]
    found += [driven(root, drivers.adk_script(code, root)) for root in roots]
    for keys, reached in _routes(code, manifest, agents):
        found.append(Candidate("agent", keys, shown(reached)))
    for program in programs(code, manifest, agents):
        if is_side_script(program.reached[0].module.file):
            continue
        if not re.search(r"uvicorn|app\.run\(|FastMCP|MCPServer\(|mcp\.run", program.text):
            command = prompted(
                program.command,
                reads_input=bool(_READS_INPUT.search(program.text)),
                takes_argument=bool(_TAKES_ARGUMENT.search(program.text)),
            )
            keys = {"capture": command, "env": program.env}
            found.append(Candidate("agent", keys, shown(program.reached)))
    found += [driven(symbol, script) for symbol, script in _objects(code, [*graphs, *roots])]
    return (candidate for candidate in found if candidate.shows)


def _routes(
    code: Code, manifest: dict[str, Any], agents: dict[Symbol, Definition]
) -> Iterator[tuple[dict[str, Any], list[Symbol]]]:
    for application, listener in web.applications(code):
        routes = [route for route in web.post_routes(code, application) if not is_chore(route.path)]
        routes.sort(key=lambda route: (not CHAT_ROUTE.search(route.path), len(route.path)))
        for route in routes:
            own = reached = code.reach(route.handler)
            if not agents.keys() & reached:
                reached = _through_state(code, application, own)
            if not agents.keys() & reached and CHAT_ROUTE.search(route.path):
                # It may get the agent in a way that no name shows.
                reached = code.reach(application)
            if agents.keys() & reached:
                query, body = web.request_for(code, route)
                texts = {symbol.module.text for symbol in (application, *own)}
                headers = web.required_headers(own) | launch.token_headers("".join(texts))
                keys = {
                    "serve": listener.command,
                    "capture": post(listener.url(route.path) + query, body, headers),
                    "env": import_path(application.module, manifest),
                }
                yield keys, reached


def _through_state(code: Code, application: Symbol, handler: list[Symbol]) -> list[Symbol]:
    """What a lifespan uses, if the handler reads something that it puts in `app.state`."""
    source = "\n".join(source_of(symbol.node) for symbol in handler)
    read = re.findall(r"\.state\.(\w+)", source)
    return [
        used
        for symbol in code.reach(application)
        for module, part in symbol.parts
        if any(f".state.{name} = " in source_of(part) for name in read)
        for used in code.reach(Symbol(module, "", part))
    ]


def _objects(code: Code, declared: list[Symbol]) -> Iterator[tuple[Symbol, str]]:
    """Agents that can be called, without those that are a part of another."""
    scripts = {
        symbol: script
        for symbol in code.symbols
        if symbol.module.is_importable and not is_chore_file(symbol.module.file)
        if (script := drivers.script_for(code, symbol)) and not runs_on_import(symbol.module)
    }
    covered = {part for symbol in declared for part in code.reach(symbol)}
    # Agents that hand back to each other all reach the same. The last one defined is put together
    # from the others, unless a name says which comes first.
    ranked = list(reversed(scripts))
    ranked.sort(key=lambda one: (-len(code.reach(one)), not _FIRST_AGENT.search(one.name)))
    for symbol in ranked:
        if symbol not in covered:
            covered.update(code.reach(symbol))
            yield symbol, scripts[symbol]
