"""Ways to make each agent send its requests, from the application's own entry points inwards.

The outermost code that leads to an agent shows the most: the prompt, the model and the tools that
it adds. Where that cannot run here, the next function in is tried, and last the agent by itself.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from drift_bot import sandbox
from drift_bot.core.sdks import MODEL_SDK
from drift_bot.ecosystems.documents import document, strings, table
from drift_bot.init import programs, routes
from drift_bot.init.guess import CALL, CallCommand, Guess, is_maintenance
from drift_bot.init.inventory import Component, runs_something
from drift_bot.init.programs import NEXT, Listener, dependencies, import_name
from drift_bot.init.source.code import EXTENSION, Codebase
from drift_bot.init.source.syntax import Node, SourceFile, Symbol

# For one agent: so many ways in from the outside, and so many from close by.
_OUTER_GUESSES = 4
_INNER_GUESSES = 3
# Such a program waits for a client or for a chat platform, so its handlers are called instead.
_WAITS = re.compile(
    r"uvicorn|serve_forever|\.(listen|launch|login|run_polling|start_polling|infinity_polling)\("
    r"|\bserve\(\s*[{\w]|(app|bot|client|mcp)\.(run|start)\(|SocketModeHandler|Stdio\w*Transport"
)
_TAKES_ARGUMENT = re.compile(
    r"""sys\.argv\[1|add_argument\(\s*["']\w|\.[aA]rgument\(|\.argv(\[2|\.slice\(2)"""
)
_CONVERSES = re.compile(r"(?i)chat|ask|message|mention|agent|query|run|invoke|respon|answer|^post$")
_FIRST_AGENT = re.compile(r"(?i)root|triage|supervis|orchestr|coordinat|router|main")
_WEB_APPS = ("FastAPI", "Starlette", "Flask", "Mastra")
_CHAT_CLIENTS = ("discord.js", "@slack/bolt", "node-telegram-bot-api")
_NEEDED_BY_AGENTS = re.compile(
    r"node:.*|zod|ai|openai|langchain|@(ai-sdk|openai|anthropic-ai|google)/.*|@mastra/core"
    r"|@langchain/(core|langgraph|openai|anthropic|google.*)"
)
_MAKES_AGENT = re.compile(r"(?i)crew|graph|team|workflow|^(create|make|build|init).*agent")
_NEVER_CALLED = re.compile(r"(?!__call__)__\w+__|constructor|do_[A-Z]+|register\w*|lifespan")


@dataclass(eq=False)
class _Entry:
    """A way in, before it is known which agents it is needed for."""

    guess: Guess
    starts: list[Symbol]
    """What it runs first."""
    is_declared: bool = False
    distances: dict[Component, int] = field(default_factory=dict)


class AgentGuesses:
    def __init__(self, code: Codebase, agents: list[Component]) -> None:
        self.code = code
        self.agents = agents
        self._contained = not sandbox.obstacle()
        self._distances = {one: code.distances_to(one.owner) for one in agents if one.owner}
        leading: set[Symbol] = set().union(*self._distances.values())
        self._leading = dict.fromkeys(symbol for symbol in code.symbols if symbol in leading)
        self._imports = cache(self._find_imports)
        self._apps = [owner for owner, call in code.calls if call.last_name in _WEB_APPS]

    def guesses(self) -> list[Guess]:
        entries = [*self._declared(), *self._programs(), *self._symbols(), *self._members()]
        for entry in entries:
            for agent, distances in self._distances.items():
                if steps := [distances[start] for start in entry.starts if start in distances]:
                    entry.distances.setdefault(agent, min(steps))
        entries = sorted((entry for entry in entries if entry.distances), key=_rank)
        chosen = [entry for entry in entries if entry.is_declared]
        for agent in self.agents:
            ways = [entry for entry in entries if agent in entry.distances]
            nearest = sorted(ways, key=lambda entry: entry.distances[agent])
            objects = [entry for entry in ways if entry.guess.is_object]
            chosen += ways[:_OUTER_GUESSES] + objects[:1] + nearest[:_INNER_GUESSES]
        entries = [entry for entry in entries if entry in chosen]
        return [replace(entry.guess, reaches=frozenset(entry.distances)) for entry in entries]

    def _declared(self) -> Iterator[_Entry]:
        """What the frameworks' own servers would run."""
        code = self.code
        # https://docs.langchain.com/langsmith/cli#configuration-file
        config = document(code.project.revision, code.project.path("langgraph.json"))
        for _, reference in strings(table(config, "graphs")):
            place, _, name = reference.partition(":")
            module = code.module_by_path(place) or code.module_at(SourceFile("graphs", ""), place)
            if graph := module and code.resolve(module, name or "default"):
                yield _Entry(self._call(graph), [graph], is_declared=True)
        # https://google.github.io/adk-docs/get-started/
        for symbol in self._leading:
            if symbol.name == "root_agent":
                app = symbol.module.symbols.get("app")
                root = app if app and app.node.last_name == "App" else symbol
                yield _Entry(self._call(root), [root], is_declared=True)

    def _programs(self) -> Iterator[_Entry]:
        code = self.code
        for route in routes.next_routes(code):
            if not is_maintenance(route.path):
                yield self._post(route, NEXT, route.owner.module.text, [route.owner])
        for program in programs.likely_programs(code, self.agents):
            module = program.entry.module
            if self._is_risky(module.file) or "streamlit" in module.loads:
                continue
            if not code.is_python and module.file not in program.command:
                # A built file would have no marks.
                program = replace(program, command=programs.source_command(code, module.file))
            if not _WAITS.search(program.text):
                yield self._run(program)
            elif not code.is_python:
                server = programs.listener(program.command, program.text)
                for route in routes.post_routes(code, program.reached):
                    starts = code.named_in(route.owner, route.handler)
                    if not is_maintenance(route.path):
                        yield self._post(route, server, program.text, starts)
        for module in code.modules.values():
            if "streamlit" in module.loads and not self._is_risky(module.file):
                call = CallCommand((module.file,), imports=self._imports(module))
                name = posixpath.basename(module.file).removesuffix(".py")
                guess = Guess("agent", {}, frozenset(), name, is_program=True).making(call)
                variables = [one for one in module.symbols.values() if one.kind == "variable"]
                yield _Entry(guess, [module.script, *variables])

    def _run(self, program: programs.EntryPoint) -> _Entry:
        entry = program.entry
        takes_argument = _TAKES_ARGUMENT.search(program.text)
        keys = {"capture": program.command + (" hi" if takes_argument else ""), "env": program.env}
        name = EXTENSION.sub("", posixpath.basename(entry.file)).strip("_")
        guess = Guess("agent", keys, frozenset(), name, is_program=True)
        if self.code.is_python:
            through_caller = self._call(entry, {"argv": ["hi"]} if takes_argument else {})
            guess = replace(through_caller, name=name, is_program=True)
            guess.keys["capture"] = keys["capture"]
        return _Entry(guess, [entry, *filter(_is_result, entry.module.symbols.values())])

    def _post(
        self, route: routes.Route, server: Listener, text: str, starts: list[Symbol]
    ) -> _Entry:
        body = routes.body_for(self.code, route.owner, route.handler)
        headers = {"content-type": "application/json", **programs.token_headers(text)}
        words = ["curl -sSN --fail-with-body", server.url(route.path)]
        words += [f"-H {shlex.quote(f'{name}: {value}')}" for name, value in headers.items()]
        words += ["-d", shlex.quote(json.dumps(body))]
        keys = {"serve": server.command, "capture": " ".join(words)}
        entry = _Entry(Guess("agent", keys, frozenset(), posixpath.basename(route.path)), starts)
        # An agent may stand in the handler itself.
        lines = {call.line for call in route.handler.find("call")}
        for agent in self.agents:
            if agent.owner is route.owner and agent.line in lines:
                entry.distances[agent] = 0
        return entry

    def _symbols(self) -> Iterator[_Entry]:
        for symbol in self._leading:
            if self._is_risky(symbol.file) or self._is_risky(symbol.name):
                continue
            if self._may_hold_agent(symbol) or self._is_worth_calling(symbol):
                yield _Entry(self._call(symbol), [symbol])
        for symbol in self.code.symbols:
            if self.code.package_of(symbol.module, symbol.node.value) in _CHAT_CLIENTS:
                # A handler is often written in the very statement that adds it.
                owners = [owner for owner, _ in self.code.parts(symbol)]
                yield _Entry(replace(self._call(symbol), is_object=False), owners)

    def _members(self) -> Iterator[_Entry]:
        """The agents that belong to one of the project's own classes."""
        for agent in self.agents:
            owner = agent.owner
            if not owner or self._is_risky(owner.file):
                continue
            names = []
            if agent.method and owner.kind in ("class", "variable"):
                # A subclass's own methods give the inherited one its prompt.
                for method in self.code.uses(owner):
                    if method.name.startswith(f"{owner.name}.") and agent.method in method.text:
                        names.append(method.name)
                names.append(f"{owner.name}.{agent.method}")
            elif agent.is_object and ("." in owner.name or owner.kind == "class"):
                names.append(owner.name.partition(".")[0])
            for name in names:
                symbol = Symbol(owner.module, name, "function", Node("other"))
                yield _Entry(self._call(symbol), [], distances={agent: -1})

    def _is_risky(self, name: str) -> bool:
        """Maintenance is run only in the sandbox, and only for an agent of its own."""
        has_agent = any(name in (agent.file, agent.name) for agent in self.agents)
        return is_maintenance(name) and not (self._contained and has_agent)

    def _may_hold_agent(self, symbol: Symbol) -> bool:
        """It may be an agent, a graph, a crew or a registry of them. A preview will tell."""
        node = symbol.node
        package = self.code.package_of(symbol.module, node.value)
        is_web_app = any(app is symbol or app.name == node.value for app in self._apps)
        if symbol.kind != "variable" or is_web_app or _is_result(symbol):
            return False
        is_builder = "StateGraph" in node.value and f"{symbol.name}.compile(" in symbol.module.text
        return not is_builder and (not package or bool(MODEL_SDK.fullmatch(package)))

    def _is_worth_calling(self, symbol: Symbol) -> bool:
        name = symbol.name.rpartition(".")[2]
        if symbol.kind != "function" or _NEVER_CALLED.fullmatch(name):
            return False
        if any(agent.owner is symbol for agent in self.agents):
            return self._contained or not _WAITS.search(symbol.text)
        # Without the sandbox, a function that merely leads to an agent may do anything on its way.
        is_safe = self._contained or _is_handler(symbol) or _CONVERSES.search(name)
        does_work = symbol in self._running or _MAKES_AGENT.search(name)
        return bool(is_safe and does_work) and not _WAITS.search(symbol.text)

    @cached_property
    def _running(self) -> set[Symbol]:
        """The functions that do more with an agent than to look it up, and their callers."""
        senders = [agent.owner for agent in self.agents if not agent.is_object]
        functions = [symbol for symbol in self._leading if symbol.kind == "function"]
        found = []
        for function in functions:
            calls = function.node.find("call")
            calls_agent = any(call.value.endswith("agent") for call in calls)  # as in Strands
            if function in senders or calls_agent or any(map(runs_something, calls)):
                found.append(function)
        for function in found:
            found += set(self.code.users[function]).intersection(functions).difference(found)
        return set(found)

    def _call(self, symbol: Symbol, values: dict[str, Any] | None = None) -> Guess:
        name = symbol.name.rpartition(".")[2]
        if name in ("default", "POST", "app", "graph", "agent", "main"):
            place = re.sub(r"/(route|index|agent|graph)\.\w+$|\.\w+$", "", symbol.file)
            name = posixpath.basename(place)
        app = self._application_of(symbol)
        values = values or self._values_for(symbol)
        names = [self._reference(symbol)]
        if values:
            names.append(json.dumps(values))
        start, code = (app or symbol).module, self.code
        app_name = self._reference(app) if app else ""
        call = CallCommand(tuple(names), self._caller(symbol), app_name, (), self._imports(start))
        keys = {"env": import_name(code, start)[1] if code.is_python else {}}
        guess = Guess("agent", keys, frozenset(), name, is_object=symbol.kind == "variable")
        return guess.making(call)

    def _find_imports(self, start: SourceFile) -> tuple[str, ...]:
        """See `CallCommand.imports`."""
        code = self.code
        modules = code.loaded_by(start)
        own = [import_name(code, module)[0] for module in modules if code.is_python]
        own = [name.partition(".")[0] for name in own]
        packages = []
        for module in modules:
            for name in module.loads:
                if not code.module_at(module, name) and name.partition(".")[0] not in {"", *own}:
                    packages.append(name)
        if code.is_python:
            return tuple(dict.fromkeys(packages))
        suspects = [re.sub(r"^((@[^/]+/)?[^/]+).*", r"\1", name) for name in packages]
        suspects = [name for name in suspects if not _NEEDED_BY_AGENTS.fullmatch(name)]
        leading = {symbol.module for symbol in self._leading}
        return (*dict.fromkeys(suspects), *(one.file for one in modules if one not in leading))

    def _application_of(self, symbol: Symbol) -> Symbol | None:
        """The web application whose start-up a handler relies on, or the Mastra of an agent."""
        for app in self._apps if _is_handler(symbol) or not self.code.is_python else ():
            can_be_had = app.kind in ("variable", "function") and not app.node.parameters
            if can_be_had and symbol.module in self.code.loaded_by(app.module):
                return app
        return None

    def _values_for(self, symbol: Symbol) -> dict[str, object]:
        """TypeScript's types are gone when the program runs, so these are made up here."""
        if self.code.is_python or symbol.kind != "function":
            return {}
        if any(re.fullmatch("_?req(uest)?", name) for name in symbol.node.parameters):
            return routes.body_for(self.code, symbol, symbol.node)
        values: dict[str, object] = {}
        for name, kind in symbol.node.parameters.items():
            is_plain = re.fullmatch(r"""string|number|boolean|["'].*|.*\[\]""", kind)
            is_sent = re.search(rf"(prompt|content|input): {name}\b(?!\??\.)", symbol.text)
            if re.fullmatch(r"UIMessage(\[\])?", kind):
                message = {"id": "1", "role": "user", "parts": [{"type": "text", "text": "hi"}]}
                values[name] = [message] if kind.endswith("]") else message
            elif is_plain or (is_sent and not kind):
                values[name] = routes.value_for(self.code, name, kind)
        return values

    def _caller(self, symbol: Symbol) -> str:
        compilers = {"tsx", "typescript", "bun-types", "@types/bun"}
        has_compiler = compilers.intersection(dependencies(self.code.manifest))
        if symbol.file.endswith(("ts", "tsx")) and not has_compiler:
            return CALL if self.code.project.has("bun.lock") else f"npx -y -p {programs.TSX} {CALL}"
        return CALL

    def _reference(self, symbol: Symbol) -> str:
        place = import_name(self.code, symbol.module)[0] if self.code.is_python else symbol.file
        return f"{place}:{symbol.name}"


def _is_handler(function: Symbol) -> bool:
    return any(one.last_name in ("post", "route", "get") for one in function.decorators)


def _is_result(symbol: Symbol) -> bool:
    """As in `answer = agent.run("hi")`, which sends a request as its module loads."""
    called = symbol.module.symbols.get(symbol.node.value)
    is_run = runs_something(symbol.node) or (called and called.kind == "variable")
    return symbol.kind == "variable" and symbol.node.kind == "call" and bool(is_run)


def _rank(entry: _Entry) -> tuple[object, ...]:
    """First what is declared, then what leads to the most agents, then what is furthest out."""
    guess = entry.guess
    is_slow = guess.keys.get("serve") == NEXT.command
    return (
        not entry.is_declared,
        -len(entry.distances),
        -min(entry.distances.values()),
        guess.is_object,
        is_slow,
        not (_FIRST_AGENT if guess.is_object else _CONVERSES).search(guess.name),
    )
