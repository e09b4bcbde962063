"""A project's modules, their top-level names, and which of those refer to which."""

import ast
import posixpath
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

SDK = re.compile(
    r"\b(mcp|fastmcp|anthropic|openai|agents|pydantic_ai|litellm|genai|boto3|strands|smolagents"
    r"|lang(chain|graph)\w*|deepagents|llama_index|crewai|autogen\w*|agno|google_adk)\b"
)
Function = ast.FunctionDef | ast.AsyncFunctionDef

_ROUTE_METHODS = ("get", "post", "put", "patch", "delete", "route", "api_route", "websocket")
_MOST_REEXPORTS = 8
_REMEMBERED_NODES = 4096


@dataclass(eq=False)
class Module:
    file: str
    text: str
    tree: ast.Module
    root: str = ""
    """The folder that its name starts from, if that is not the project's."""
    imports: dict[str, str] = field(default_factory=dict)
    """From each imported name to its full dotted name."""
    imported_modules: set[str] = field(default_factory=set)
    symbols: dict[str, "Symbol"] = field(default_factory=dict)

    @property
    def name(self) -> str:
        dotted = self.file.removeprefix(f"{self.root}/").removesuffix(".py").replace("/", ".")
        return dotted.removesuffix(".__init__")

    @property
    def is_importable(self) -> bool:
        steps = self.name.split(".")
        return all(map(str.isidentifier, steps)) and steps[-1] != "__main__"

    def uses(self, *packages: str) -> bool:
        return any(
            f"{name}.".startswith(f"{package}.")
            for name in self.imported_modules
            for package in packages
        )


@dataclass(eq=False)
class Symbol:
    """A top-level function, class or variable."""

    module: Module
    name: str
    node: ast.AST
    """Its definition; for a variable, its value."""
    additions: list[tuple[Module, ast.AST]] = field(default_factory=list)
    """Statements that build it up, such as `graph.add_node(...)`, and what it decorates."""

    @property
    def parts(self) -> list[tuple[Module, ast.AST]]:
        return [(self.module, self.node), *self.additions]


class Code:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self.modules = [Module(file, text, _parse(text)) for file, text in texts.items()]
        roots = _import_roots(self.modules)
        for module in self.modules:
            within = (root for root in roots if module.file.startswith(f"{root}/"))
            module.root = max(within, key=len, default="")
            _read_names(module)
        self._by_name = {(module.root, module.name): module for module in self.modules}
        self._anywhere = {module.name: module for module in reversed(self.modules)}
        self._references: dict[Symbol, list[Symbol]] = {}
        for module in self.modules:
            self._attach_additions(module)

    @property
    def symbols(self) -> list[Symbol]:
        return [symbol for module in self.modules for symbol in module.symbols.values()]

    def module(self, name: str, root: str = "") -> Module | None:
        return self._by_name.get((root, name)) or self._anywhere.get(name)

    def resolve(self, module: Module, expression: ast.AST) -> Symbol | None:
        """The symbol that a name such as `agent` or `agents.triage.run` starts from."""
        return self.find(module, dotted_name(expression))

    def find(self, module: Module, steps: list[str], depth: int = 0) -> Symbol | None:
        if not steps or depth > _MOST_REEXPORTS:
            return None
        if steps[0] in module.symbols:
            return module.symbols[steps[0]]
        if steps[0] in module.imports:
            steps = [*module.imports[steps[0]].split("."), *steps[1:]]
        elif "*" in module.imports:
            steps = [*module.imports["*"].split(".")[:-1], *steps]
        else:
            return None
        for length in range(len(steps) - 1, 0, -1):
            owner = self.module(".".join(steps[:length]), module.root)
            if owner and (symbol := self.find(owner, steps[length:], depth + 1)):
                return symbol
        return None

    def reach(self, start: Symbol) -> list[Symbol]:
        """`start`, and all that it refers to, the nearest first."""
        reached = {start: None}
        waiting = [start]
        for symbol in waiting:
            for other in self._referred_to(symbol):
                if other not in reached:
                    reached[other] = None
                    waiting.append(other)
        return waiting

    def loaded_by(self, start: Module) -> list[Module]:
        """`start`, and the project's modules that importing it may load."""
        loaded = [start]
        for module in loaded:
            for name in sorted(module.imported_modules):
                other = self.module(name, module.root)
                if other and other not in loaded:
                    loaded.append(other)
        return loaded

    def _referred_to(self, symbol: Symbol) -> list[Symbol]:
        if symbol not in self._references:
            found = (
                self.resolve(module, node)
                for module, part in symbol.parts
                for node in walk(part)
                if isinstance(node, ast.Name | ast.Attribute)
            )
            self._references[symbol] = [other for other in dict.fromkeys(found) if other]
        return self._references[symbol]

    def _attach_additions(self, module: Module) -> None:
        for statement in _top_level(module.tree.body):
            receivers: list[ast.AST] = []
            match statement:
                case ast.Expr(value=ast.Call(func=ast.Attribute() as method)):
                    receivers = [method]
                case ast.Assign(targets=[ast.Attribute() as attribute]):
                    receivers = [attribute]
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    receivers = [
                        decorator
                        for decorator in statement.decorator_list
                        if last_name(decorator) not in _ROUTE_METHODS
                    ]
                    # A start-up function may build the agent, and keep it in a global.
                    for name in _globals_set_by(statement) & module.symbols.keys():
                        module.symbols[name].additions.append((module, ast.Name(statement.name)))
            for receiver in receivers:
                if symbol := self.resolve(module, receiver):
                    symbol.additions.append((module, statement))


def _globals_set_by(function: Function) -> set[str]:
    return {name for node in walk(function) if isinstance(node, ast.Global) for name in node.names}


def dotted_name(node: ast.AST) -> list[str]:
    """The names in `a.b(1).c`, or none for an expression that starts with no name."""
    steps = []
    while not isinstance(node, ast.Name):
        match node:
            case ast.Attribute(value=inner, attr=name):
                steps.append(name)
            case ast.Call(func=inner) | ast.Subscript(value=inner) | ast.Await(value=inner):
                pass
            case _:
                return []
        node = inner
    return [node.id, *reversed(steps)]


def last_name(node: ast.AST) -> str:
    return "".join(dotted_name(node)[-1:])


@lru_cache(maxsize=_REMEMBERED_NODES)
def walk(node: ast.AST) -> tuple[ast.AST, ...]:
    """As `ast.walk`, but without a function's own decorators: it is added to those."""
    if not isinstance(node, Function):
        return tuple(ast.walk(node))
    return (node, *(inner for part in (node.args, *node.body) for inner in ast.walk(part)))


def calls(node: ast.AST) -> list[ast.Call]:
    """The outermost first."""
    return [inner for inner in walk(node) if isinstance(inner, ast.Call)]


@lru_cache(maxsize=_REMEMBERED_NODES)
def source_of(node: ast.AST) -> str:
    """Without comments, and in one style of quotes."""
    return ast.unparse(node)


def keyword(call: ast.AST, *names: str) -> ast.expr | None:
    keywords = call.keywords if isinstance(call, ast.Call) else []
    return next((one.value for name in names for one in keywords if one.arg == name), None)


def literal_text(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def required_arguments(function: Function) -> list[ast.arg]:
    arguments = function.args.args
    return arguments[: len(arguments) - len(function.args.defaults)]


def _parse(text: str) -> ast.Module:
    """A file for a newer Python than ours is read without the statements that we cannot parse."""
    if tree := _try_parse(text):
        return tree
    statements = map(
        _try_parse, re.split(r"\n(?=[A-Za-z_])(?!else\b|elif |except\b|finally\b)", text)
    )
    return ast.Module([node for tree in statements if tree for node in tree.body], [])


def _try_parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _import_roots(modules: list[Module]) -> set[str]:
    """Folders from which the project's own code is imported by bare name."""
    files = {module.file for module in modules}
    names = {file.removesuffix(".py") for file in files} | set(map(posixpath.dirname, files))
    roots = {"src"} - {"src" for module in modules if re.search(r"(?m)^from src\b", module.text)}
    for module in modules:
        imported = set(re.findall(r"(?m)^\s*(?:from|import) (\w+)", module.text))
        own = [name for name in imported - sys.stdlib_module_names if not SDK.fullmatch(name)]
        folder = module.file
        while folder := posixpath.dirname(folder):
            is_package = f"{folder}/__init__.py" in files
            has_neighbour = any(f"{folder}/{name}" in names and name not in names for name in own)
            if (has_neighbour and not is_package) or not posixpath.basename(folder).isidentifier():
                roots.add(folder)
    return roots


def _top_level(statements: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """With those under `if` and `try`, but not those that only a program runs."""
    for statement in statements:
        if isinstance(statement, ast.Try):
            yield from _top_level(statement.body)
        elif isinstance(statement, ast.If) and not is_main_guard(statement):
            yield from _top_level(statement.body + statement.orelse)
        else:
            yield statement


def is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)


def _read_names(module: Module) -> None:
    for node in walk(module.tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            _read_import(module, node)
    program: list[ast.stmt] = []
    for statement in _top_level(module.tree.body):
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ):
                _define(module, name, value)
            case (
                ast.FunctionDef(name=name)
                | ast.AsyncFunctionDef(name=name)
                | ast.ClassDef(name=name)
            ):
                _define(module, name, statement)
            case ast.If() | ast.While() | ast.For() | ast.With() | ast.Expr(value=ast.Call()):
                program.append(statement)
    # What the file does when it is run. No import can give a variable this name.
    module.symbols["__main__"] = Symbol(module, "__main__", ast.Module(program, []))


def _define(module: Module, name: str, node: ast.AST) -> None:
    symbol = Symbol(module, name, node)
    if earlier := module.symbols.get(name):
        symbol.additions = earlier.parts  # as in `graph = graph.compile()`
    module.symbols[name] = symbol


def _read_import(module: Module, statement: ast.Import | ast.ImportFrom) -> None:
    if isinstance(statement, ast.Import):
        for alias in statement.names:
            top = alias.name.partition(".")[0]
            module.imports[alias.asname or top] = alias.name if alias.asname else top
            module.imported_modules.add(alias.name)
        return
    package = []
    if statement.level:
        package = module.file.removeprefix(f"{module.root}/").split("/")[: -statement.level]
    origin = ".".join(filter(None, [*package, statement.module]))
    module.imported_modules.add(origin)
    for alias in statement.names:
        full_name = f"{origin}.{alias.name}".lstrip(".")
        # A later import of the same name is a fallback, under `except ImportError`.
        module.imports.setdefault(alias.asname or alias.name, full_name)
        module.imported_modules.add(full_name)
