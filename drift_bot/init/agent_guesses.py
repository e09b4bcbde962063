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
from typing import Any, NamedTuple

from drift_bot.ecosystems.documents import document, strings, table
from drift_bot.init import routes
from drift_bot.init.guess import Guess, is_main, is_maintenance
from drift_bot.init.inventory import Definition, phrases_in
from drift_bot.init.programs import (
    NEXT,
    RUNS,
    TSX,
    Listener,
    Program,
    dependencies,
    import_name,
    listener,
    programs,
    token_headers,
)
from drift_bot.init.source.code import EXTENSION, Code
from drift_bot.init.source.syntax import Module, Node, Symbol

CALL = "drift-bot-call"

# For one agent: so many ways in from the outside, and so many from close by.
_OUTER_GUESSES = 3
_INNER_GUESSES = 2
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
_RUNS_AGENT = re.compile(
    r"a?(invoke|stream|run|kickoff)(_\w+)?|generate|query|iter|\w+_(response|chat)"
)
_ASSEMBLES = re.compile(r"(?i)compile|crew|agent|graph|team|flow|swarm")
_NEVER_CALLED = re.compile(r"(?!__call__)__\w+__|constructor|do_[A-Z]+|register\w*|lifespan")


class LiveAgent(NamedTuple):
    """An agent object that was seen in the running program."""

    references: list[str]
    prompts: list[str]


@dataclass
class _Entry:
    """A way in, before it is known which agents it is needed for."""

    guess: Guess
    starts: list[Symbol]
    """What it runs first."""
    is_declared: bool = False
    distances: dict[Definition, int] = field(default_factory=dict)


class AgentGuesses:
    def __init__(self, code: Code, agents: list[Definition], *, contained: bool) -> None:
        self._code = code
        self._contained = contained
        self.agents = agents
        self._distances = {one: code.distances_to(one.owner) for one in agents if one.owner}
        leading = {symbol for found in self._distances.values() for symbol in found}
        self._leading = [symbol for symbol in code.symbols if symbol in leading]
        self.variables = {
            self._reference(symbol): symbol
            for symbol in self._leading
            if symbol.kind == "variable" and not _is_result(symbol)
            if symbol.node.last_name not in _WEB_APPS
        }
        """Those that may hold an agent object. Only the running program can tell for sure."""
        self._objects = [one for one in self.variables.values() if self._looks_like_agent(one)]
        self._members: list[Guess] = []

    def look_command(self) -> tuple[str, dict[str, str]]:
        """The command that lists the agent objects in `variables`, and the `env` that it needs."""
        symbols = list(self.variables.values())
        roots = (self._env(symbol.module).get("PYTHONPATH") for symbol in symbols)
        path = ":".join(dict.fromkeys(filter(None, roots)))
        command = f"{self._caller(symbols[0])} --list {shlex.join(self.variables)}"
        return command, {"PYTHONPATH": path} if path else {}

    def knowing(self, loaded: list[str], live: list[LiveAgent]) -> "AgentGuesses":
        """Without the variables that hold no agent, and with the members of any registry."""
        known = AgentGuesses(self._code, [*self.agents], contained=self._contained)
        held = {reference for agent in live for reference in agent.references}
        for agent in live:
            if self.variables.keys().isdisjoint(agent.references):
                known._add_member(agent)
        known._objects = [
            symbol
            for reference, symbol in self.variables.items()
            if reference in held or (reference not in loaded and symbol in self._objects)
        ]
        return known

    def _add_member(self, live: LiveAgent) -> None:
        reference = live.references[0]
        holder = next(name for name in self.variables if reference.startswith(f"{name}."))
        registry, prompt = self.variables[holder], " ".join(" ".join(live.prompts).split())
        phrases = frozenset(phrase for text in live.prompts for phrase in phrases_in(text))
        name = reference.partition(":")[2]
        member = Definition("agent", name, registry.file, phrases=phrases, is_object=True)
        # One place in the source may build every member. They are counted instead of it.
        near = [one for one in self.agents if self._distances.get(one, {}).get(registry, 9) <= 2]
        for agent in near:
            is_same = not agent.phrases or any(phrase in prompt for phrase in agent.phrases)
            if agent.is_object and (is_same or agent.owner is registry):
                self.agents.remove(agent)
        self.agents.append(member)
        keys = self._call_keys(registry, reference)
        label = reference.removeprefix(f"{holder}.").partition(".")[0]
        self._members.append(Guess("agent", keys, frozenset([member, *near]), label, member, True))

    def guesses(self) -> list[Guess]:
        entries = [*self._declared(), *self._programs(), *self._symbols()]
        for entry in entries:
            for agent in self.agents:
                distances = self._distances.get(agent, {})
                if steps := [distances[start] for start in entry.starts if start in distances]:
                    entry.distances[agent] = min(steps)
        entries = sorted((entry for entry in entries if entry.distances), key=_rank)
        chosen = [entry for entry in entries if entry.is_declared]
        for agent in self.agents:
            ways = [entry for entry in entries if agent in entry.distances]
            nearest = sorted(ways, key=lambda entry: entry.distances[agent])
            chosen += ways[:_OUTER_GUESSES] + nearest[:_INNER_GUESSES]
            chosen += [entry for entry in nearest if entry.guess.is_object][:1]
            chosen += [entry for entry in ways if entry.guess.is_object][:1]
        found = [
            replace(entry.guess, reaches=frozenset(entry.distances))
            for entry in entries
            if any(entry is one for one in chosen)
        ]
        return [*found, *self._members]

    def _declared(self) -> Iterator[_Entry]:
        """What the frameworks' own servers would run."""
        code = self._code
        # https://docs.langchain.com/langsmith/cli#configuration-file
        graphs = table(
            document(code.project.revision, code.project.path("langgraph.json")), "graphs"
        )
        for _, reference in strings(graphs):
            place, _, name = reference.partition(":")
            module = code.module_by_path(place) or code.module_at(Module("graphs", ""), place)
            if graph := module and code.resolve(module, name or "default"):
                yield _Entry(self._call(graph), [graph], is_declared=True)
        # https://google.github.io/adk-docs/get-started/
        for symbol in self._leading:
            if symbol.name == "root_agent":
                app = symbol.module.symbols.get("app")
                root = app if app and app.node.last_name == "App" else symbol
                yield _Entry(self._call(root), [root], is_declared=True)

    def _programs(self) -> Iterator[_Entry]:
        code = self._code
        for route in routes.next_routes(code):
            if not is_maintenance(route.path):
                yield self._post(route, NEXT, route.owner.module.text, [route.owner])
        for program in programs(code):
            file = program.entry.file
            defines_agent = any(agent.file == file for agent in self.agents)
            is_likely = program.is_declared or (
                is_main(posixpath.basename(file)) and "scripts/" not in file
            )
            if not (is_likely or defines_agent) or self._is_risky(file, defines_agent):
                continue
            name = EXTENSION.sub("", posixpath.basename(file)).strip("_")
            if "streamlit" in program.entry.module.loads:
                continue
            if not _WAITS.search(program.text):
                argument = " hi" if _TAKES_ARGUMENT.search(program.text) else ""
                keys = {"capture": program.command + argument, "env": program.env}
                yield _Entry(Guess("agent", keys, frozenset(), name), self._run_by(program))
            elif not code.is_python:
                server = listener(program.command, program.text)
                for route in routes.post_routes(code, program.reached):
                    if not is_maintenance(route.path):
                        yield self._post(
                            route, server, program.text, code.named_in(route.owner, route.handler)
                        )
        for module in code.modules.values():
            if "streamlit" in module.loads and module.script.node.children:
                keys = {"capture": f"{CALL} {shlex.quote(module.file)}"}
                name = EXTENSION.sub("", posixpath.basename(module.file))
                yield _Entry(Guess("agent", keys, frozenset(), name), _script_and_results(module))

    def _run_by(self, program: Program) -> list[Symbol]:
        if program.entry.kind != "script":
            return [program.entry]
        return _script_and_results(program.entry.module)

    def _post(
        self, route: routes.Route, server: Listener, text: str, starts: list[Symbol]
    ) -> _Entry:
        body = routes.body_for(self._code, route.owner, route.handler)
        headers = {"content-type": "application/json", **token_headers(text)}
        words = ["curl -sSN --fail-with-body", server.url(route.path)]
        words += [f"-H {shlex.quote(f'{name}: {value}')}" for name, value in headers.items()]
        keys = {
            "serve": server.command,
            "capture": " ".join([*words, "-d", shlex.quote(json.dumps(body))]),
        }
        entry = _Entry(Guess("agent", keys, frozenset(), posixpath.basename(route.path)), starts)
        # An agent may stand in the handler itself.
        lines = {call.line for call in route.handler.find("call")}
        for agent in self.agents:
            if agent.owner is route.owner and agent.line in lines:
                entry.distances[agent] = 0
        return entry

    def _symbols(self) -> Iterator[_Entry]:
        for symbol in self._leading:
            defines_agent = any(agent.owner is symbol for agent in self.agents)
            if any(self._is_risky(name, defines_agent) for name in (symbol.file, symbol.name)):
                continue
            is_builder = symbol.node.last_name == "StateGraph" and ".compile(" in symbol.module.text
            if (symbol in self._objects and not is_builder) or self._is_worth_calling(symbol):
                yield _Entry(self._call(symbol), [symbol])
            elif self._code.package_of(symbol.module, symbol.node.value) in _CHAT_CLIENTS:
                yield _Entry(replace(self._call(symbol), is_object=False), [symbol])

    def _is_risky(self, name: str, defines_agent: bool) -> bool:
        """Maintenance is run only in the sandbox, and only for an agent of its own."""
        return is_maintenance(name) and not (self._contained and defines_agent)

    def _looks_like_agent(self, variable: Symbol) -> bool:
        is_built_here = any(agent.owner is variable for agent in self.agents)
        return is_built_here or bool(_ASSEMBLES.search(variable.node.last_name))

    def _is_worth_calling(self, symbol: Symbol) -> bool:
        """A function that runs an agent, or that makes one and returns it."""
        name = symbol.name.rpartition(".")[2]
        if symbol.kind != "function" or _NEVER_CALLED.fullmatch(name):
            return False
        if _WAITS.search(symbol.text) or re.search(r"\binput\(", symbol.text):
            return False
        if any(agent.owner is symbol for agent in self.agents):
            return True
        # Without the sandbox, a function that merely leads to an agent may do anything on its way.
        if not (self._contained or _is_handler(symbol) or _CONVERSES.search(name)):
            return False
        return self._runs_an_agent(symbol) or bool(re.search(r"(?i)crew|graph|team", name))

    def _runs_an_agent(self, start: Symbol) -> bool:
        """It, or a function that it calls, does more with an agent than to look it up."""
        senders = {agent.owner for agent in self.agents if not agent.is_object}
        functions = [start]
        for function in functions:
            for call in function.node.find("call"):
                called = self._code.named_in(function, Node("name", call.value))
                is_object = any(one in self._objects and "." not in call.value for one in called)
                if function in senders or is_object or _RUNS_AGENT.fullmatch(call.last_name):
                    return True
                called = [one for one in called if one.kind == "function" and one in self._leading]
                functions += [one for one in called if one not in functions]
        return False

    def _call(self, symbol: Symbol) -> Guess:
        name = symbol.name.rpartition(".")[2]
        if name in ("default", "POST", "app", "graph", "agent", "main"):
            name = posixpath.basename(
                re.sub(r"/(route|index|agent|graph)\.\w+$|\.\w+$", "", symbol.file)
            )
        keys = self._call_keys(symbol, self._reference(symbol))
        return Guess("agent", keys, frozenset(), name, is_object=symbol.kind == "variable")

    def _call_keys(self, symbol: Symbol, reference: str) -> dict[str, Any]:
        words = [self._caller(symbol)]
        if app := self._application_of(symbol):
            words += ["--app", shlex.quote(self._reference(app))]
        words.append(shlex.quote(reference))
        if values := self._values_for(symbol):
            words.append(shlex.quote(json.dumps(values)))
        return {"capture": " ".join(words), "env": self._env((app or symbol).module)}

    def _application_of(self, symbol: Symbol) -> Symbol | None:
        """The web application whose start-up a handler relies on, or the Mastra of an agent."""
        code = self._code
        apps = []
        for owner, call in code.calls() if _is_handler(symbol) or not code.is_python else ():
            is_factory = owner.kind == "function" and not owner.node.parameters
            if call.last_name in _WEB_APPS and (owner.kind == "variable" or is_factory):
                apps += [owner] if symbol.module in code.loaded_by(owner.module) else []
        return next(iter(apps), None)

    def _values_for(self, symbol: Symbol) -> dict[str, object]:
        """TypeScript's types are gone when the program runs, so these are made up here."""
        if self._code.is_python or symbol.kind != "function":
            return {}
        if any(re.fullmatch("_?req(uest)?", name) for name in symbol.node.parameters):
            return routes.body_for(self._code, symbol, symbol.node)
        values = {}
        for name, kind in symbol.node.parameters.items():
            is_plain = re.fullmatch(r"""string|number|boolean|["'].*|.*\[\]""", kind)
            if is_plain or (
                not kind and re.search(rf"(prompt|content|input): {name}\b(?!\??\.)", symbol.text)
            ):
                values[name] = routes.value_for(self._code, name, kind)
        return values

    def _caller(self, symbol: Symbol) -> str:
        code = self._code
        has_compiler = {"tsx", "typescript", "bun-types", "@types/bun"} & {
            *dependencies(code.manifest)
        }
        needs_compiler = symbol.file.endswith(("ts", "tsx")) and not has_compiler
        return (
            f"npx -y -p {TSX} {CALL}"
            if needs_compiler and not code.project.has("bun.lock")
            else CALL
        )

    def _reference(self, symbol: Symbol) -> str:
        place = import_name(self._code, symbol.module)[0] if self._code.is_python else symbol.file
        return f"{place}:{symbol.name}"

    def _env(self, module: Module) -> dict[str, str]:
        return import_name(self._code, module)[1] if self._code.is_python else {}


def _is_handler(function: Symbol) -> bool:
    return any(one.last_name in ("post", "route", "get") for one in function.decorators)


def _is_result(variable: Symbol) -> bool:
    """As in `answer = agent.run("hi")`, which sends a request as its module loads."""
    node: Node = variable.node
    return (
        node.kind == "call" and bool(RUNS.fullmatch(node.last_name)) and "Agent" not in node.value
    )


def _script_and_results(module: Module) -> list[Symbol]:
    return [module.script, *filter(_is_result, module.symbols.values())]


def _rank(entry: _Entry) -> tuple[object, ...]:
    guess = entry.guess
    is_slow = guess.keys.get("serve") == NEXT.command
    return (
        not entry.is_declared,
        -len(entry.distances),
        guess.is_object,
        -max(entry.distances.values()),
        is_slow,
        not (_FIRST_AGENT if guess.is_object else _CONVERSES).search(guess.name),
    )
