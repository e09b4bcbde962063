"""The servers, agents and tools that a project's source defines."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from drift_bot.core.sdks import MCP_SDK, MODEL_SDK, PROVIDER_PATH
from drift_bot.init.source.code import EXTENSION, Codebase
from drift_bot.init.source.syntax import Node, Symbol

_BUILDS_AGENT = re.compile(
    r"(?!Sequential|Parallel|Loop|Base|UserProxy|Remote)(\w*Agent)|Team|Claude(Agent|Code)Options"
    r"|(create|initialize)\w*([aA]gent|[sS]upervisor)"
)
_SDK_FUNCTION = re.compile(
    r"(generate|stream)(Text|Object|UI)|a?completion|query|chat|model_request\w*"
)
_CLIENT_METHOD = re.compile(
    r".*(completions|responses|messages|ChatCompletion|chats)"
    r"\.(a?create|parse|stream|tool_?[rR]unner|runTools)"
    r"|.*\.(generate_?[cC]ontent\w*|converse\w*|invoke_model\w*|chat\.complete\w*|start_?[cC]hat)"
    r"|(Converse|InvokeModel)\w*Command"
)
_SENDS = re.compile(r"a?(create|chat|complete|generate|stream|send)(_\w+)?")
_LANGCHAIN_MODEL = re.compile(r"(?i)model|llm|chain|runnable|bind|structured|(?-i:Chat[A-Z])")
_BUILDS_SERVER = re.compile(
    r"(Fast|FastApi)?(MCP|Mcp)(Server|OpenAPI|Proxy)?|Server|createMcpHandler"
)
_DECLARES_TOOL = re.compile(
    r"(function_|beta_(async_)?|register|add_?|create|beta(Zod)?)?[tT]ool(_plain)?"
    r"|(Function|Structured|DynamicStructured)Tool|from_function"
)
_SCHEMA_KEYS = {"input_schema", "inputSchema", "parameters"}
# Other agents are told these, so to find one in a request does not show whose request it is.
_TOLD_TO_OTHERS = {"name", "role", "description", "handoff_description", "handoffDescription"}
_PHRASE = re.compile(r"\w[\w ,.'-]{10,}\w")
_SHORTEST_PROMPT = 25
_MOST_BASES = 5


@dataclass(frozen=True)
class Component:
    """A server, an agent or a tool. Code that calls a model by itself is an agent too."""

    kind: Literal["server", "agent", "tool"]
    name: str
    file: str
    line: int = 0
    tools: frozenset[str] = field(default=frozenset(), compare=False)
    phrases: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    """Text that its requests may hold: pieces of its prompt and of its tools' descriptions."""
    is_object: bool = field(default=False, compare=False)
    """A framework builds it, so its phrases are its prompt and not, say, its log's."""
    owner: Symbol | None = field(default=None, compare=False, repr=False)
    """The function or variable in which it stands."""


def phrases_in(text: str) -> set[str]:
    """A piece ends at a line's end, an escape or a template's field, where a request may differ."""
    pieces = _PHRASE.findall(re.sub(r"\\.|\{\w*\}", "\n", text))
    return {" ".join(piece.split()) for piece in pieces if " " in piece or not piece.isascii()}


# Agents


def find_agents(code: Codebase) -> list[Component]:
    built: dict[Symbol, list[Node]] = defaultdict(list)
    sent: dict[Symbol, list[Node]] = defaultdict(list)
    for symbol, call in code.calls:
        if _builds_agent(code, symbol, call):
            built[symbol].append(call)
        elif _calls_model(code, symbol, call):
            sent[symbol].append(call)
    owners = {*built, *sent}
    agents = []
    for symbol in (symbol for symbol in code.symbols if symbol in owners):
        is_object = symbol in built
        calls = built[symbol] if is_object else _distinct(sent[symbol])
        if len(calls) == 1 and (callers := _callers_with_own_prompts(code, symbol, owners)):
            agents += callers
        elif len(calls) == 1 and not is_object and symbol.kind == "function":
            # What a function sends is often put together in statements before the call.
            agents.append(_agent(code, symbol, calls[0], symbol.node, False, owners))
        else:
            agents += [_agent(code, symbol, call, call, is_object, owners) for call in calls]
    return list(dict.fromkeys(agents))


def _distinct(calls: list[Node]) -> list[Node]:
    """A function's several calls are one agent's turns, unless each has a prompt of its own."""
    by_prompt: dict[str, Node] = {}
    for call in calls:
        prompt = [text.value for text in call.find("text") if len(text.value) > _SHORTEST_PROMPT]
        by_prompt.setdefault("".join(prompt), call)
    if len(by_prompt) > 1:
        by_prompt.pop("", None)
    return list(by_prompt.values())


def _builds_agent(code: Codebase, symbol: Symbol, call: Node) -> bool:
    package, name = _origin(code, symbol, call)
    return bool(MODEL_SDK.fullmatch(package) and _BUILDS_AGENT.fullmatch(name))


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
    if name.endswith((".create", ".from_openapi", ".from_fastapi", ".as_proxy")):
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
    if "messages" in options and options & {"model", "tools"} and _SENDS.fullmatch(call.last_name):
        return True
    if re.fullmatch("a?(invoke|stream|batch)", call.last_name):
        receiver = call.value.rpartition(".")[0]
        values = [node for node in symbol.node.walk() if receiver and node.variable == receiver]
        values += [called.node] if called and called.node.last_name != "compile" else []
        words = [receiver, *(node.value for node in Node("list", children=values).find("name"))]
        is_agent = re.search("(?i)agent|graph|retriever", " ".join(words))
        uses_langchain = any("langchain" in name for name in code.imported_names)
        if uses_langchain and not is_agent and any(map(_LANGCHAIN_MODEL.search, words)):
            return True
    if call.last_name in ("post", "fetch", "Request", "urlopen") and "model" in symbol.text:
        return any(map(PROVIDER_PATH.search, _texts_behind(code, symbol, call, set())))
    return False


def _agent(
    code: Codebase, owner: Symbol, call: Node, scope: Node, is_object: bool, owners: set[Symbol]
) -> Component:
    phrases = frozenset(phrases_in("\n".join(_texts_behind(code, owner, scope, owners))))
    tools = frozenset(tool.name for tool in _tools_in(code, owner, scope))
    name = call.text_of("name", "role", "id") if is_object else ""
    if owner.kind == "script" or (owner.kind == "variable" and not is_object):
        name = name or EXTENSION.sub("", posixpath.basename(owner.file))
    name = name or owner.name
    return Component("agent", name, owner.file, call.line, tools, phrases, is_object, owner)


def _texts_behind(code: Codebase, owner: Symbol, start: Node, others: set[Symbol]) -> Iterator[str]:
    """The strings in `start` and in all that it names, but for `others`, which hold agents."""
    pending = [(owner, start)]
    seen: set[Node] = set()
    assigned = [node for node in owner.node.walk() if node.variable]
    for symbol, node in pending:
        if node in seen or (node.key in _TOLD_TO_OTHERS and node in start.options().values()):
            continue
        seen.add(node)
        is_inner_call = node is not start and node.kind == start.kind == "call"
        if is_inner_call and _builds_agent(code, symbol, node):
            continue
        # The agent's own docstring is sent only by another, to whom it is a tool.
        if node.kind == "text" and not (node.key == "docstring" and symbol is owner):
            yield node.value
        pending += [(symbol, child) for child in node.children]
        if node.kind != "name":
            continue
        if symbol is owner:
            names = (node.value, node.value.partition(".")[0] or node.value)
            pending += [(owner, one) for one in assigned if one.variable in names]
        for used in code.named_in(symbol, Node("name", node.value)):
            if used not in others and used.kind != "script":
                pending.append((used, used.node))
                # A method may hand out one of its class's fields, such as a default prompt.
                own_class = used.module.symbols.get(used.name.partition(".")[0], used)
                fields = own_class.node.children if own_class.kind == "class" else []
                pending += [(own_class, field) for field in fields if field.kind != "name"]


def _callers_with_own_prompts(
    code: Codebase, helper: Symbol, owners: set[Symbol]
) -> list[Component]:
    """Where one helper is given several prompts, each of those is an agent."""
    parameters = " ".join(helper.node.parameters)
    has_own_prompt = re.search(r"(?i)system|instruction", helper.text)
    wanted = "system|instruction" if has_own_prompt else "system|instruction|prompt"
    takes_prompt = re.search(wanted, parameters, re.IGNORECASE)
    if not takes_prompt and "messages" not in parameters:
        return []
    found = []
    for caller in code.users[helper]:
        for call in caller.node.find("call"):
            if caller is helper or call.last_name != helper.name.rpartition(".")[2]:
                continue
            arguments = Node("list", children=call.arguments)
            texts = list(_texts_behind(code, caller, arguments, owners))
            has_prompt = any(len(text) > _SHORTEST_PROMPT for text in texts)
            if has_prompt and (takes_prompt or "system" in texts):
                found.append(_agent(code, caller, call, arguments, False, owners))
    prompts = {agent.phrases for agent in found}
    return found if len(prompts) > 1 else []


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
            servers[symbol] = Component("server", name, symbol.file, call.line, tools, owner=symbol)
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
