"""Agents: the graphs of langgraph.json, and the routes and programs that use one."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from drift_bot.git.revision import join
from drift_bot.init import launch
from drift_bot.init.candidate import (
    CHAT_ROUTE,
    Candidate,
    Definition,
    is_chore,
    is_entry_name,
    is_side_script,
    post,
    prompted,
    quoted,
)
from drift_bot.init.node import servers
from drift_bot.init.node.body import body_for
from drift_bot.init.node.package import LISTENS, Package, defined_in
from drift_bot.init.node.routes import Route, next_routes, post_routes
from drift_bot.init.node.statements import Span, Statements

SDK = re.compile(
    r"""(from|require\()\s*["'](ai|openai|langchain|@(anthropic-ai|openai|langchain|mastra)/.*"""
    r"""|@google/genai|@aws-sdk/client-bedrock-runtime)["']"""
)

_SENDS_TOOLS = re.compile(
    r"\b(tools|toolConfig|handoffs|mcpServers)\s*[:,}]|bindTools\(|new StateGraph\("
)
_CALLS_MAIN = re.compile(r"(?m)^(await |void )?(main|run|start)\(|require\.main|import\.meta\.main")
_GRAPH_INPUT = "{messages: [{role: 'user', content: 'hi'}]}"
_GRAPH_CONFIG = "{configurable: {thread_id: '1'}}"


def find_agents(package: Package) -> dict[str, Definition]:
    return {
        file: Definition("agent", posixpath.basename(file), file)
        for file, text in package.texts.items()
        if SDK.search(text) and _SENDS_TOOLS.search(text)
    }


def candidates(statements: Statements, agents: dict[str, Definition]) -> Iterator[Candidate]:
    package = statements.package
    yield from _graphs(package, agents)
    own_routes = list(next_routes(package))
    for route in own_routes:
        files = package.loaded_by(route.handler.file)
        yield from _routes(statements, agents, [route], launch.NEXT, files)
    not_programs = {route.handler.file for route in own_routes}
    starts = [
        file
        for file, text in package.texts.items()
        if file in agents or (LISTENS.search(text) and is_entry_name(file))
        if not (is_side_script(file) or _is_library(text) or file in not_programs)
    ]
    for command, files in package.programs(starts):
        text, shows = package.text_of(files), defined_in(files, agents)
        if shows and LISTENS.search(text):
            routes = post_routes(statements, files)
            yield from _routes(statements, agents, routes, launch.listener(command, text), files)
        elif shows and not servers.SERVES_STDIO.search(text):
            capture = prompted(
                command,
                reads_input=bool(re.search(r"readline|process\.stdin", text)),
                takes_argument=bool(re.search(r"\.argv(\[2|\.slice\(2)", text)),
            )
            yield Candidate("agent", {"capture": capture}, shows)


def _is_library(text: str) -> bool:
    exports = re.search(r"(?m)^(export (?!default \{)|(module\.)?exports\b)", text)
    return bool(exports) and not (_CALLS_MAIN.search(text) or LISTENS.search(text))


def _graphs(package: Package, agents: dict[str, Definition]) -> Iterator[Candidate]:
    """LangGraph's own server runs the source, and takes a graph or a function that makes one."""
    for place, name in package.project.graphs():
        file, name = join(".", place), name or "default"
        if file not in package.texts or not name.isidentifier():
            continue
        graph = f"m.{name}"
        if re.search(rf"function {name}\b|\b{name} = (async )?\(", package.texts[file]):
            graph = f"(await {graph}({_GRAPH_CONFIG}))"
        call = f"{graph}.invoke({_GRAPH_INPUT}, {_GRAPH_CONFIG})"
        script = quoted(f"import('./{file}').then(async m => {call})")
        if shows := defined_in(package.loaded_by(file), agents):
            yield Candidate("agent", {"capture": f"{package.runner_for(file)} -e {script}"}, shows)


def _routes(
    statements: Statements,
    agents: dict[str, Definition],
    routes: Iterable[Route],
    listener: launch.Listener,
    files: list[str],
) -> Iterator[Candidate]:
    """`files` are the program's. Routes that send tools from different places are each watched."""
    text = statements.package.text_of(files)
    by_places: dict[frozenset[Span], Definition] = {}
    found = []
    for path, handler in sorted(routes, key=lambda route: not CHAT_ROUTE.search(route.path)):
        reached = statements.reach(handler)
        places = frozenset(
            span
            for span in reached
            if span.file in agents and _SENDS_TOOLS.search(statements.text_of([span]))
        )
        if is_chore(path) or not (places or CHAT_ROUTE.search(path)):
            continue
        # Without any, the agent may be passed to the route in a way that no name shows.
        shows = defined_in([span.file for span in places] or files, agents)
        if places:
            own = Definition("agent", f"POST {path}", handler.file)
            shows |= {by_places.setdefault(places, own)}
        body = body_for(statements.text_of(reached))
        capture = post(listener.url(path), body, launch.token_headers(text))
        if shows:
            candidate = Candidate("agent", {"serve": listener.command, "capture": capture}, shows)
            found.append((not places, candidate))
    return (candidate for _, candidate in sorted(found, key=lambda pair: pair[0]))
