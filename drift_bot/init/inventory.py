"""The servers, agents and tools that a project's source defines."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from drift_bot.core.sdks import MCP_SDK, MODEL_SDK, OTHER_SDK, PROVIDER_PATH
from drift_bot.init.source.code import EXTENSION, Codebase
from drift_bot.init.source.syntax import Node, SourceFile, Span, Symbol

_BUILDS_AGENT = re.compile(
    r"(?!Sequential|Parallel|Loop|Base|UserProxy|Remote|Toolkit)(\w*Agent)|Team|AgentDefinition"
    r"|Predict|ChainOfThought|ReAct|Claude(Agent|Code)Options|(create|initialize)\w*([aA]gent|[sS]upervisor)"
)
# LlamaIndex makes these by a method of an index, and Microsoft's framework by one of a client.
_BUILDS_ENGINE = ("as_chat_engine", "as_query_engine", "as_agent")
_SDK_FUNCTION = re.compile(
    r"(generate|stream)(Text|Object|UI)|a?completion|query|chat|generate|model_request\w*"
)
_CLIENT_METHOD = re.compile(
    r".*(completions|responses|messages|ChatCompletion|chats)"
    r"\.(a?create|parse|stream|tool_?[rR]unner|runTools)"
    r"|.*\.(generate_?[cC]ontent\w*|converse\w*|invoke_model\w*|chat\.complete\w*|start_?[cC]hat)"
    r"|(Converse|InvokeModel)\w*Command|(?i:.*ollama\w*)\.(chat|generate)"
)
_SENDS = re.compile(r"a?(create|chat|complete|completion|generate|stream|send)(_\w+)?")
_LANGCHAIN_MODEL = re.compile(r"(?i)model|llm|chain|runnable|bind|structured|qa\b|(?-i:Chat[A-Z])")
# The methods of LangChain's and LlamaIndex's models.
_ASKS_MODEL = re.compile(
    r"a?(invoke|batch|run|stream|(stream_|structured_)?(predict|complete|chat)(_\w+)?)"
)
_NO_MODEL = re.compile(
    r"(?i)^(?!.*(llm|model|chain|bind)).*(agent|graph|retriever|crew|tool|search|prompt|parser|lambda)"
    r"|compile|create_?\w*agent|Executor|^(self\.)?(app|ctx|workflow|\w*client)$"
)
_BUILDS_SERVER = re.compile(
    r"(Fast|FastApi)?(MCP|Mcp)(Server|OpenAPI|Proxy)?|Server|createMcpHandler"
)
_DECLARES_TOOL = re.compile(
    r"(function_|beta_(async_)?|register|add_?|create|beta(Zod)?)?[tT]ool(_plain)?"
    r"|(Function|Structured|DynamicStructured)Tool|from_function"
)
_RUNS = re.compile(
    r"main|a?invoke|a?stream\w*|a?run\w*|a?create|generate\w*|converse|kickoff\w*|query|listen|serve"
    r"|connect|start|a?print_response|initiate_chat|a?chat|iter|send_message\w*|on_messages\w*"
)
_SCHEMA_KEYS = {"input_schema", "inputSchema", "parameters"}
_CHARACTER = ("system_prompt", "instructions", "instruction", "name", "tools")
_SHORTEST_PROMPT = 25
_MOST_BASES = 5
_MOST_STEPS_TO_PROMPT = 3


class Mark(NamedTuple):
    """A call that builds an agent, or else sends a request. See marks.py."""

    module: SourceFile
    span: Span
    builds: bool
    is_in_method: bool


@dataclass(frozen=True)
class Component:
    """A server, an agent or a tool. Code that calls a model by itself is an agent too."""

    kind: Literal["server", "agent", "tool"]
    name: str
    file: str
    line: int = 0
    member: str = ""
    """Tells apart the agents that the running program builds at one place in its source."""
    owner: Symbol | None = field(default=None, compare=False, repr=False)
    """The function or variable in which it stands."""
    tools: frozenset[str] = field(default=frozenset(), compare=False)
    """Those of a server."""
    marks: tuple[Mark, ...] = field(default=(), compare=False, repr=False)
    method: str = field(default="", compare=False)
    """For one of a class's several agents: the method by which they all speak."""

    @property
    def place(self) -> "Component":
        return replace(self, member="")

    @property
    def is_object(self) -> bool:
        return any(mark.builds for mark in self.marks)


# Agents


def find_agents(code: Codebase) -> list[Component]:
    found: dict[Symbol, list[Component]] = defaultdict(list)
    sent: dict[Symbol, list[Node]] = defaultdict(list)
    built: dict[tuple[Symbol, object], list[Node]] = defaultdict(list)
    for symbol, call in code.calls:
        if _builds_agent(code, symbol, call):
            built[symbol, _character(call)].append(call)
        elif _calls_model(code, symbol, call):
            sent[symbol].append(call)
    for (symbol, _), calls in built.items():
        found[symbol].append(_agent(symbol, calls, builds=True))
    for symbol, calls in sent.items():
        found[symbol] += [_agent(symbol, group) for group in _by_prompt(code, symbol, calls)]
    agents = []
    for symbol in filter(found.__contains__, code.symbols):
        own = found[symbol]
        agents += _agents_behind(code, symbol, own[0]) if len(own) == 1 else own
    return list(dict.fromkeys(agents))


def _character(call: Node) -> object:
    """A function may build one agent in two ways, as with and without its database."""
    options = call.options()
    given = [options[key] for key in _CHARACTER if key in options]
    if not given or given[0].kind not in ("name", "text") or call.first_text:
        return call
    return call.variable, *(part.value for part in Node("list", children=given).walk())


def _agent(owner: Symbol, calls: list[Node], *, builds: bool = False) -> Component:
    name = ""
    if builds:
        first = calls[0].first_text if calls[0].first_text.isidentifier() else ""
        name = calls[0].text_of("name", "role", "id") or first
    if owner.kind == "script":
        name = name or calls[0].variable or EXTENSION.sub("", posixpath.basename(owner.file))
    is_python = owner.file.endswith(".py")
    is_in_method = "." in owner.name and (not is_python or "self" in owner.text.partition(")")[0])
    # In Python the mark goes around the function, so that it sees the arguments.
    nodes = calls
    if is_python:
        nodes = [call.children[0] for call in calls]
    marks = tuple(Mark(owner.module, node.span, builds, is_in_method) for node in nodes)
    return Component("agent", name or owner.name, owner.file, calls[0].line, "", owner, marks=marks)


def _by_prompt(code: Codebase, owner: Symbol, calls: list[Node]) -> list[list[Node]]:
    """A function's several calls are one agent's turns, unless each has a prompt of its own."""
    groups = defaultdict(list)
    for call in calls:
        groups[_prompt_in(code, owner, call)].append(call)
    if len(groups) > 1:
        without_prompt = groups.pop(frozenset(), [])
        next(iter(groups.values())).extend(without_prompt)
    return list(groups.values())


def _prompt_in(code: Codebase, owner: Symbol, node: Node, steps: int = 0) -> frozenset[str]:
    """The long strings in a call, and in the variables that it names."""
    texts = {text.value for text in node.find("text") if len(text.value) > _SHORTEST_PROMPT}
    if steps == _MOST_STEPS_TO_PROMPT:
        return frozenset(texts)
    assigned = {one.variable: one for one in owner.node.walk() if one.line < node.line}
    for name in node.find("name"):
        local = assigned.get(name.value.partition(".")[0] or name.value)
        symbol = code.resolve(owner.module, name.value)
        if local and name.value:
            texts |= _prompt_in(code, owner, local, steps + 1)
        elif symbol and (symbol.kind == "variable" or "prompt" in symbol.name.lower()):
            texts |= _prompt_in(code, symbol, symbol.node, steps + 1)
    return frozenset(texts)


def _agents_behind(
    code: Codebase, helper: Symbol, agent: Component, depth: int = 0
) -> list[Component]:
    """One helper that is given several prompts is several agents. So is a class of agents."""
    has_own_prompt = re.search(r"(?i)system|instruction", helper.text)
    wanted = "system|instruction|messages" + ("" if has_own_prompt else "|prompt")
    takes_prompt = re.search(wanted, " ".join(helper.node.parameters), re.IGNORECASE)
    # A factory's callers get the agent. Those of a helper that runs it get only its answer.
    builds = agent.is_object and not any(map(runs_something, helper.node.find("call")))
    callers, prompts = [], set()
    if not takes_prompt or depth == 2:
        return _agents_of_class(code, helper, agent) or [agent]
    for caller, call in _calls_of(code, helper):
        # A method is known only by its name, which a retriever or a graph may share.
        gives_prompt = takes_prompt[0] != "messages" or "system" in caller.text.lower()
        if not gives_prompt or _NO_MODEL.search(call.value.rpartition(".")[0]):
            continue
        prompts.add(_prompt_in(code, caller, Node("list", "", call.arguments, line=call.line)))
        callers.append((caller, call))
    found = []
    for caller in dict.fromkeys(caller for caller, _ in callers):
        calls = [call for owner, call in callers if owner is caller]
        groups = [[call] for call in calls]
        if not builds:
            groups = _by_prompt(code, caller, calls)
        own = [_agent(caller, group, builds=builds) for group in groups]
        found += _agents_behind(code, caller, own[0], depth + 1) if len(own) == 1 else own
    if len(prompts - {frozenset()}) > 1 or len(found) > len(callers):
        return found
    return _agents_of_class(code, helper, agent) or [agent]


def _calls_of(code: Codebase, function: Symbol) -> Iterator[tuple[Symbol, Node]]:
    name = function.name.rpartition(".")[2]
    for caller in code.users[function]:
        for call in caller.node.find("call"):
            if caller is not function and call.last_name == name:
                yield caller, call


def _agents_of_class(code: Codebase, method: Symbol, agent: Component) -> list[Component]:
    """Where a method calls the model: its class's subclasses, or its objects with their prompts."""
    class_name, is_method, name = method.name.partition(".")
    if not is_method or agent.is_object:
        return []
    own_class = method.module.symbols[class_name]
    found = []
    for user in code.users[own_class]:
        bases = [base.value for base in user.node.children if base.key == "base"]
        if any(code.resolve(user.module, base) is own_class for base in bases):
            found.append(replace(agent, name=user.name, file=user.file, line=0, owner=user))
    made = list(_calls_of(code, own_class))
    if len({_prompt_in(code, owner, call) for owner, call in made} - {frozenset()}) > 1:
        for owner, call in made:
            one = _agent(owner, [call], builds=True)
            found.append(replace(one, marks=one.marks + agent.marks))
    if len(found) < 2:
        return []
    return [replace(one, method=name) for one in found]


def runs_something(call: Node) -> bool:
    """It is named like the calls that run an agent, or a whole program."""
    return bool(_RUNS.fullmatch(call.last_name))


def _builds_agent(code: Codebase, symbol: Symbol, call: Node) -> bool:
    package, name = _origin(code, symbol, call)
    is_from_sdk = MODEL_SDK.fullmatch(package) or OTHER_SDK.fullmatch(package)
    return bool(is_from_sdk and _BUILDS_AGENT.fullmatch(name)) or call.last_name in _BUILDS_ENGINE


def _origin(code: Codebase, symbol: Symbol, call: Node) -> tuple[str, str]:
    """The package and the name of what is called. For an own class, those of its outside base."""
    if call.children[0].children and call.children[0].kind == "name":
        return "", ""  # a method of what another call gave
    module, name = symbol.module, call.value
    for _ in range(_MOST_BASES):
        own = code.resolve(module, name)
        if not own or own.kind != "class" or own.name != name.rpartition(".")[2]:
            break
        bases = [base.value for base in own.node.find("name") if base.key == "base"]
        module, name = own.module, next(iter(bases), "")
    original = module.imports.get(name, ("", ""))[1].removeprefix("default")
    name_there = original or name.rpartition(".")[2]
    if name.endswith((".create", ".from_tools", ".from_openapi", ".from_fastapi", ".as_proxy")):
        name_there = name.split(".")[-2]
    return code.package_of(module, name), name_there.removeprefix("Experimental_")


def _calls_model(code: Codebase, symbol: Symbol, call: Node) -> bool:
    package, name = _origin(code, symbol, call)
    if MODEL_SDK.fullmatch(package) and _SDK_FUNCTION.fullmatch(name):
        # In Python, the options that `query` takes are counted in its place.
        return not (name == "query" and code.is_python and "options" in call.options())
    options = call.options().keys()
    # A method may be called, or handed to a thread that calls it.
    names = [node.value for node in call.children if node.kind == "name"]
    if any(map(_CLIENT_METHOD.fullmatch, names)):
        # Twilio's and Gmail's clients have `messages.create` too.
        return options.isdisjoint({"to", "userId", "thread_id"})
    called = code.resolve(symbol.module, call.value)
    if called and called.kind != "variable":
        return False
    # The AI SDK's functions may come by way of a wrapper, as for tracing.
    if re.fullmatch("(generate|stream)(Text|Object)", call.value) and "model" in options:
        return True
    if "messages" in options and options & {"model", "tools"} and _SENDS.fullmatch(call.last_name):
        return True
    has_library = re.search("langchain|llama_index", " ".join(code.imported_names))
    if has_library and _ASKS_MODEL.fullmatch(call.last_name):
        receiver = call.value.rpartition(".")[0]
        values = [node for node in symbol.node.walk() if receiver and node.variable == receiver]
        values += [called.node] if called else []
        makers = [code.resolve(symbol.module, value.value) for value in values]
        is_own_object = any(maker and maker.kind == "class" for maker in makers)
        if is_own_object or any(map(_NO_MODEL.search, [receiver, *(one.value for one in values)])):
            return False
        # A chain such as `prompt | model` may stand in a variable, or in the call itself.
        parts = Node("list", children=[call.children[0], *values]).find("name")
        is_model = any(_LANGCHAIN_MODEL.search(part.value) for part in parts)
        # In Python a mark will tell if it is something else, so a doubtful one is counted.
        return is_model or (code.is_python and "invoke" in call.last_name and not package)
    is_request = call.last_name in ("post", "fetch", "Request") and call.first_text[:1] != "/"
    if is_request and "model" in symbol.text and re.search("messages|contents|input", symbol.text):
        return bool(PROVIDER_PATH.search(symbol.module.text))
    return False


# Servers


def find_servers(code: Codebase) -> list[Component]:
    """Not those that another mounts: no host sees their tools under the names that they list."""
    mounted: list[Symbol] = []
    for symbol, call in code.calls:
        if call.last_name in ("mount", "import_server", "as_proxy"):
            for argument in call.arguments:
                if "app" not in argument.last_name:
                    mounted += code.named_in(symbol, argument)
    # A factory, and the variable that holds what it made, are one server.
    for server in [*mounted]:
        mounted += [one for one in code.named_in(server, server.node) if one.kind == "function"]
    servers = {}
    for symbol, call in code.calls:
        package, name = _origin(code, symbol, call)
        if MCP_SDK.fullmatch(package) and _BUILDS_SERVER.fullmatch(name) and symbol not in mounted:
            tools: frozenset[str] = frozenset()
            for owner, part in code.parts(symbol):
                tools |= {tool.name for tool in _tools_in(code, owner, part)}
            name = posixpath.basename(symbol.file) if symbol.kind == "script" else symbol.name
            servers[symbol] = Component("server", name, symbol.file, call.line, "", symbol, tools)
    return list(servers.values())


# Tools


def find_tools(code: Codebase) -> list[Component]:
    found: list[Component] = []
    for symbol in code.symbols:
        found += _tools_in(code, symbol, symbol.node)
    return list(dict.fromkeys(found))


def _tools_in(code: Codebase, owner: Symbol, root: Node) -> Iterator[Component]:
    """Under the names by which they would be sent."""
    if root is owner.node and (name := _decorated_name(owner.name, owner.decorators)):
        yield Component("tool", name, owner.file)
    added = code.resolve(owner.module, root.value) if root.kind == "name" else None
    if added and (name := _decorated_name(added.name, added.decorators)):
        yield Component("tool", name, added.file)
    for node in root.walk():
        name = ""
        if node.kind == "function":
            decorators = [child for child in node.children if child.key == "decorator"]
            name = _decorated_name(node.value, decorators)
        elif node.kind == "object" and node.options().keys() & _SCHEMA_KEYS:
            name = node.text_of("name")
        elif node.kind == "call" and _DECLARES_TOOL.fullmatch(node.last_name):
            name = _declared_name(code, owner, node)
        if name:
            yield Component("tool", name, owner.file)
        if node.kind == "object" and node.key == "tools" and not code.is_python:
            yield from (Component("tool", key, owner.file) for key in node.options())
        if node.kind == "call" and code.is_python:
            takes_tools = re.fullmatch("bind_tools|create_.*agent", node.last_name)
            for argument in node.arguments:
                if argument.key == "tools" or (takes_tools and not argument.key):
                    yield from listed_tools(code, owner, argument)


def _decorated_name(function: str, decorators: list[Node]) -> str:
    for decorator in decorators:
        if _DECLARES_TOOL.fullmatch(decorator.last_name):
            given = decorator.text_of("name", "name_override") or decorator.first_text
            return given or function.rpartition(".")[2]
    return ""


def _declared_name(code: Codebase, owner: Symbol, call: Node) -> str:
    """As in `server.tool("find", ...)`, `find: tool({...})` or `Tool.from_function(find)`."""
    is_renamed = call.variable and f"{call.variable}.name =" in owner.module.text
    if call.key == "decorator" or not call.arguments or is_renamed:
        return ""
    if name := call.text_of("name", "name_override") or call.first_text:
        return name
    if not code.is_python:
        return call.key
    function = code.resolve(owner.module, call.arguments[0].value)
    if function and function.kind == "function":
        return _decorated_name(function.name, function.decorators) or function.name
    return ""


def listed_tools(code: Codebase, owner: Symbol, tools: Node, depth: int = 0) -> Iterator[Component]:
    """The members of a list of tools, or of the list that a name means."""
    for item in tools.children if tools.kind == "list" else [tools]:
        symbol = code.resolve(owner.module, item.value) if item.kind == "name" else None
        if not symbol:
            yield from _tools_in(code, owner, item)
        elif symbol.kind == "function":
            name = _decorated_name(symbol.name, symbol.decorators) or symbol.name
            yield Component("tool", name, symbol.file)
        elif symbol.kind == "variable" and depth < 2:
            yield from listed_tools(code, symbol, symbol.node, depth + 1)
