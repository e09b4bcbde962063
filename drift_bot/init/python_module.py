"""What one Python file shows of servers, agents and tool lists, without running it."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

SDK = re.compile(
    r"\b(mcp|fastmcp|anthropic|openai|agents|pydantic_ai|litellm|genai|boto3|strands|smolagents"
    r"|lang(chain|graph)\w*|deepagents|llama_index|crewai|autogen\w*|agno)\b"
)
_SERVER = re.compile(r"\w*(FastMCP|MCPServer)\w*|Server")
_TOOL_LIST = re.compile(r"(?i)(\w+_)?(tools|tool_(list|definitions|schemas|specs))")
_GRAPH_MAKERS = ("create_agent", "create_react_agent", "create_deep_agent")
_GRAPH_CALL = (
    "asyncio.run({}.ainvoke("
    "dict(messages=[('user', 'hi')]), dict(configurable=dict(thread_id='1'))))"
)
_AGENT_CALLS = {
    "pydantic_ai": "{}.run_sync('hi')",
    "agents": "from agents import Runner; Runner.run_sync({}, 'hi')",
    "strands": "{}('hi')",
}
_STARTS = re.compile(r"main|a?invoke|a?stream|run(_\w+)?|create|generate_content|converse")


@dataclass
class Module:
    file: str
    text: str
    imports: set[str] = field(default_factory=set)
    """Top-level packages."""
    imported_names: set[str] = field(default_factory=set)
    servers: list[str] = field(default_factory=list)
    """Names of MCP servers, and of functions that build one."""
    tool_lists: list[str] = field(default_factory=list)
    agent_calls: dict[str, str] = field(default_factory=dict)
    """Each agent's name, and the statement that makes it send a request."""
    is_program: bool = False
    root: str = ""
    """The folder that its name starts from, if that is not the project's."""

    @property
    def name(self) -> str:
        dotted = self.file.removeprefix(f"{self.root}/").removesuffix(".py").replace("/", ".")
        return dotted.removesuffix(".__init__")

    @property
    def is_about_mcp(self) -> bool:
        return bool(self.imports & {"mcp", "fastmcp"}) and bool(
            re.search(r"FastMCP|MCPServer|mcp\.server", self.text)
        )


def read_modules(texts: Mapping[str, str]) -> list[Module]:
    modules = [_read_module(file, text) for file, text in texts.items()]
    # Scripts that import their neighbours by bare name are run from their own folder.
    script_folders = {
        folder
        for module in modules
        if (folder := posixpath.dirname(module.file)) and f"{folder}/__init__.py" not in texts
        if any(f"{folder}/{name}.py" in texts for name in module.imports if not SDK.fullmatch(name))
    }
    for module in modules:
        roots = (root for root in ("src", *script_folders) if module.file.startswith(f"{root}/"))
        module.root = max(roots, key=len, default="")
    return modules


def _read_module(file: str, text: str) -> Module:
    module = Module(file, text)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        # It may be written for a newer Python than ours. It can still be run.
        module.imports = set(re.findall(r"(?m)^\s*(?:from|import) (\w+)", text))
        module.is_program = "__main__" in text
        return module
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            module.imports |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            module.imports.add((node.module or "").partition(".")[0])
    for statement in tree.body:
        _read_statement(module, statement)
    return module


def _read_statement(module: Module, statement: ast.stmt) -> None:
    match statement:
        case ast.ImportFrom(names=names):
            module.imported_names |= {alias.name for alias in names if not alias.asname}
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            _read_assignment(module, name, value)
        case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
            _read_assignment(module, name, value)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            _read_function(module, statement)
        case ast.If(test=test) if "__main__" in ast.unparse(test):
            module.is_program = True
        case ast.While() | ast.For() | ast.With() | ast.Expr():
            module.is_program |= any(map(_STARTS.fullmatch, _called(statement)))


def _read_assignment(module: Module, name: str, value: ast.expr) -> None:
    called = list(_called(value))
    outermost = called[0] if called and isinstance(value, ast.Call) else ""
    if module.is_about_mcp and (any(map(_SERVER.fullmatch, called)) or outermost in module.servers):
        module.servers.insert(0, name)
    elif _TOOL_LIST.fullmatch(name) and not name.startswith("_"):
        module.tool_lists.append(name)
    elif any(map(_STARTS.fullmatch, called)):
        module.is_program = True
    elif call := _agent_call(module, called):
        module.agent_calls[name] = call.format(name)


def _agent_call(module: Module, called: list[str]) -> str | None:
    compiles_graph = "compile" in called and "StateGraph" in module.text and "re" not in called
    if compiles_graph or any(name in _GRAPH_MAKERS for name in called):
        return _GRAPH_CALL
    if "AgentExecutor" in called:
        return "{}.invoke(dict(input='hi'))"
    if "bind_tools" in called:
        return "{}.invoke('hi')"
    if called[:1] == ["Agent"]:
        return next((call for sdk, call in _AGENT_CALLS.items() if sdk in module.imports), None)
    return None


def _read_function(module: Module, function: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    needs_arguments = len(function.args.args) > len(function.args.defaults)
    returns = any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))
    if needs_arguments or not returns or function.decorator_list:
        return
    called = list(_called(function))
    if module.is_about_mcp and any(map(_SERVER.fullmatch, called)):
        module.servers.append(function.name)
    elif _TOOL_LIST.fullmatch(function.name):
        module.tool_lists.append(function.name)
    elif call := _agent_call(module, called):
        agent = "{}()" if isinstance(function, ast.FunctionDef) else "asyncio.run({}())"
        module.agent_calls[function.name] = call.format(agent.format(function.name))


def _called(node: ast.AST) -> Iterator[str]:
    """The names in the callees of all calls, outermost first."""
    for call in ast.walk(node):
        if isinstance(call, ast.Call):
            for part in ast.walk(call.func):
                if isinstance(part, ast.Name | ast.Attribute):
                    yield part.id if isinstance(part, ast.Name) else part.attr
