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
from typing import Any

from drift_bot import sandbox
from drift_bot.core import parse
from drift_bot.core.sdks import MODEL_SDK
from drift_bot.ecosystems.documents import document, strings, table
from drift_bot.init import programs, routes
from drift_bot.init.guess import Guess, is_maintenance
from drift_bot.init.inventory import Component, phrases_in
from drift_bot.init.programs import NEXT, Listener, dependencies, import_name
from drift_bot.init.source.code import EXTENSION, Codebase
from drift_bot.init.source.syntax import Node, SourceFile, Symbol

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
        self._apps = [owner for owner, call in code.calls if call.last_name in _WEB_APPS]
        self.variables = {
            self._reference(one): one for one in self._leading if self._may_hold_agent(one)
        }
        """Only the running program can tell for sure which of these do."""
        self._objects = [one for one in self.variables.values() if self._looks_like_agent(one)]
        self._members: list[Guess] = []

    def listing_keys(self) -> dict[str, Any]:
        """Of the command that lists the agent objects in `variables`."""
        symbols = list(self.variables.values())
        roots = (self._env(symbol.module).get("PYTHONPATH") for symbol in symbols)
        path = ":".join(dict.fromkeys(filter(None, roots)))
        command = f"{self._caller(symbols[0])} --list {shlex.join(self.variables)}"
        return {"capture": command, "env": {"PYTHONPATH": path} if path else {}}

    def knowing(self, listing: str) -> "AgentGuesses":
        """Without the variables that hold no agent, and with the members of any registry."""
        lines = [
            parse.json(line) for line in re.findall(r'(?m)^\{"(?:loaded|reference)".*', listing)
        ]
        loaded = {line.get("loaded") for line in lines}
        live = {line["reference"]: line for line in lines if "reference" in line}
        known = AgentGuesses(self.code, [*self.agents])
        known._objects = [one for name, one in self.variables.items() if name in live]
        known._objects += [one for one in self._objects if self._reference(one) not in loaded]
        met = {live[name]["identity"] for name in self.variables if name in live}
        for reference, line in live.items():
            if line["identity"] not in met:
                met.add(line["identity"])
                known._add_member(reference, "\n".join(line["prompts"]))
        return known

    def _add_member(self, reference: str, prompt: str) -> None:
        holder = next(name for name in self.variables if reference.startswith(f"{name}."))
        registry, phrases = self.variables[holder], frozenset(phrases_in(prompt))
        name = reference.partition(":")[2]
        member = Component("agent", name, registry.file, phrases=phrases, is_object=True)
        # One place in the source may build every member. They are counted instead of it.
        near = [one for one in self.agents if self._distances.get(one, {}).get(registry, 9) <= 2]
        for agent in near:
            is_same = not agent.phrases or any(phrase in prompt for phrase in agent.phrases)
            if agent.is_object and (is_same or agent.owner is registry):
                self.agents.remove(agent)
        self.agents.append(member)
        keys = self._call_keys(registry, reference)
        only = frozenset([member])
        label = reference.removeprefix(f"{holder}.").partition(".")[0]
        self._members.append(Guess("agent", keys, only, label, member, only, is_object=True))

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
            objects = [entry for entry in ways if entry.guess.is_object]
            close = nearest[:_INNER_GUESSES] + [entry for entry in nearest if entry in objects][:1]
            for entry in close:
                entry.guess = replace(entry.guess, is_close_to=entry.guess.is_close_to | {agent})
            chosen += ways[:_OUTER_GUESSES] + objects[:1] + close
        entries = [entry for entry in entries if entry in chosen]
        found = [replace(entry.guess, reaches=frozenset(entry.distances)) for entry in entries]
        return [*found, *self._members]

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
            if not _WAITS.search(program.text):
                argument = " hi" if _TAKES_ARGUMENT.search(program.text) else ""
                keys = {"capture": program.command + argument, "env": program.env}
                yield _run(keys, program.entry)
            elif not code.is_python:
                server = programs.listener(program.command, program.text)
                for route in routes.post_routes(code, program.reached):
                    starts = code.named_in(route.owner, route.handler)
                    if not is_maintenance(route.path):
                        yield self._post(route, server, program.text, starts)
        for module in code.modules.values():
            if "streamlit" in module.loads and not self._is_risky(module.file):
                yield _run({"capture": f"{CALL} {shlex.quote(module.file)}"}, module.script)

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
            is_builder = (
                "StateGraph" in symbol.node.value
                and f"{symbol.name}.compile(" in symbol.module.text
            )
            if (symbol in self._objects and not is_builder) or self._is_worth_calling(symbol):
                yield _Entry(self._call(symbol), [symbol])
        for symbol in self.code.symbols:
            if self.code.package_of(symbol.module, symbol.node.value) in _CHAT_CLIENTS:
                # A handler is often written in the very statement that adds it.
                owners = [owner for owner, _ in self.code.parts(symbol)]
                yield _Entry(replace(self._call(symbol), is_object=False), owners)

    def _is_risky(self, name: str) -> bool:
        """Maintenance is run only in the sandbox, and only for an agent of its own."""
        has_agent = any(name in (agent.file, agent.name) for agent in self.agents)
        return is_maintenance(name) and not (self._contained and has_agent)

    def _may_hold_agent(self, symbol: Symbol) -> bool:
        package = self.code.package_of(symbol.module, symbol.node.value)
        is_other_library = package and not MODEL_SDK.fullmatch(package)
        is_variable = symbol.kind == "variable" and symbol.node.last_name not in _WEB_APPS
        return is_variable and not is_other_library and not _is_result(symbol)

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
                called = self.code.named_in(function, Node("name", call.value))
                is_object = any(one in self._objects and "." not in call.value for one in called)
                if function in senders or is_object or _RUNS_AGENT.fullmatch(call.last_name):
                    return True
                called = [one for one in called if one.kind == "function" and one in self._leading]
                functions += [one for one in called if one not in functions]
        return False

    def _call(self, symbol: Symbol) -> Guess:
        name = symbol.name.rpartition(".")[2]
        if name in ("default", "POST", "app", "graph", "agent", "main"):
            place = re.sub(r"/(route|index|agent|graph)\.\w+$|\.\w+$", "", symbol.file)
            name = posixpath.basename(place)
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
        for app in self._apps if _is_handler(symbol) or not self.code.is_python else ():
            can_be_had = app.kind == "variable" or (
                app.kind == "function" and not app.node.parameters
            )
            if can_be_had and symbol.module in self.code.loaded_by(app.module):
                return app
        return None

    def _values_for(self, symbol: Symbol) -> dict[str, object]:
        """TypeScript's types are gone when the program runs, so these are made up here."""
        if self.code.is_python or symbol.kind != "function":
            return {}
        if any(re.fullmatch("_?req(uest)?", name) for name in symbol.node.parameters):
            return routes.body_for(self.code, symbol, symbol.node)
        values = {}
        for name, kind in symbol.node.parameters.items():
            is_plain = re.fullmatch(r"""string|number|boolean|["'].*|.*\[\]""", kind)
            if is_plain or (
                not kind and re.search(rf"(prompt|content|input): {name}\b(?!\??\.)", symbol.text)
            ):
                values[name] = routes.value_for(self.code, name, kind)
        return values

    def _caller(self, symbol: Symbol) -> str:
        code = self.code
        has_compiler = {"tsx", "typescript", "bun-types", "@types/bun"} & {
            *dependencies(code.manifest)
        }
        needs_compiler = symbol.file.endswith(("ts", "tsx")) and not has_compiler
        return (
            f"npx -y -p {programs.TSX} {CALL}"
            if needs_compiler and not code.project.has("bun.lock")
            else CALL
        )

    def _reference(self, symbol: Symbol) -> str:
        place = import_name(self.code, symbol.module)[0] if self.code.is_python else symbol.file
        return f"{place}:{symbol.name}"

    def _env(self, module: SourceFile) -> dict[str, str]:
        return import_name(self.code, module)[1] if self.code.is_python else {}


def _is_handler(function: Symbol) -> bool:
    return any(one.last_name in ("post", "route", "get") for one in function.decorators)


def _is_result(symbol: Symbol) -> bool:
    """As in `answer = agent.run("hi")`, which sends a request as its module loads."""
    is_call = symbol.kind == "variable" and symbol.node.kind == "call"
    return is_call and bool(programs.RUNS.fullmatch(symbol.node.last_name))


def _run(keys: dict[str, Any], entry: Symbol) -> _Entry:
    """A whole program."""
    name = EXTENSION.sub("", posixpath.basename(entry.file)).strip("_")
    results = filter(_is_result, entry.module.symbols.values())
    return _Entry(Guess("agent", keys, frozenset(), name), [entry, *results])


def _rank(entry: _Entry) -> tuple[object, ...]:
    """First what is declared, then what leads to the most agents, then what is furthest out."""
    guess = entry.guess
    is_slow = guess.keys.get("serve") == NEXT.command
    return (
        not entry.is_declared,
        -len(entry.distances),
        not any(agent.tools for agent in entry.distances),  # a tool may call a further agent
        -min(entry.distances.values()),
        guess.is_object,
        is_slow,
        not (_FIRST_AGENT if guess.is_object else _CONVERSES).search(guess.name),
    )
