"""The tools that a Python project defines, by the names under which they would be sent."""

import ast
import re
from collections.abc import Iterator

from drift_bot.init.candidate import Candidate, Definition, is_chore_file
from drift_bot.init.python.code import (
    Code,
    Function,
    Module,
    Symbol,
    calls,
    keyword,
    last_name,
    literal_text,
    required_arguments,
    walk,
)
from drift_bot.init.python.programs import runs_on_import

_DECORATOR = re.compile(r"(function_|beta_(async_)?)?tool(_plain)?")
_TOOL_LIST = re.compile(r"(?i)([a-z]\w*_)?(tools|tool_(list|definitions|schemas|specs))")
_SCHEMA_KEYS = {"input_schema", "inputSchema", "parameters"}


def defined_tools(code: Code) -> list[Definition]:
    found = [
        Definition("tool", name, module.file)
        for module in code.modules
        for name in _defined_in(module.tree)
    ]
    for module in code.modules:
        found += _passed_as_tools(code, module, module.tree)
    return list(dict.fromkeys(found))


def tools_of(code: Code, owner: Symbol) -> frozenset[str]:
    return frozenset(
        name
        for module, part in owner.parts
        for name in (
            *_defined_in(part),
            *(tool.name for tool in _passed_as_tools(code, module, part)),
        )
    )


def _defined_in(tree: ast.AST) -> Iterator[str]:
    for node in walk(tree):
        name = None
        if isinstance(node, Function):
            name = _decorated_name(node)
        elif isinstance(node, ast.Call) and last_name(node) == "Tool":
            name = literal_text(keyword(node, "name"))
        elif isinstance(node, ast.Dict):
            entries = dict(zip(map(literal_text, node.keys), node.values, strict=True))
            name = literal_text(entries.get("name")) if entries.keys() & _SCHEMA_KEYS else None
        if name:
            yield name


def _decorated_name(function: Function) -> str | None:
    for decorator in function.decorator_list:
        if _DECORATOR.fullmatch(last_name(decorator)):
            first = (
                decorator.args[0] if isinstance(decorator, ast.Call) and decorator.args else None
            )
            return (
                literal_text(keyword(decorator, "name", "name_override") or first) or function.name
            )
    return None


def _passed_as_tools(code: Code, module: Module, tree: ast.AST) -> Iterator[Definition]:
    for call in calls(tree):
        given = keyword(call, "tools")
        if not given and last_name(call) == "bind_tools" and call.args:
            given = call.args[0]
        elif not given and re.fullmatch("create_(react_)?agent", last_name(call)) and call.args[1:]:
            given = call.args[1]
        if given:
            yield from _members(code, module, given)


def _members(code: Code, module: Module, tools: ast.AST, depth: int = 0) -> Iterator[Definition]:
    for item in tools.elts if isinstance(tools, ast.List | ast.Tuple) else [tools]:
        symbol = code.resolve(module, item) if isinstance(item, ast.Name | ast.Attribute) else None
        if symbol and isinstance(symbol.node, Function):
            name = _decorated_name(symbol.node) or symbol.name
            yield Definition("tool", name, symbol.module.file)
        elif symbol and depth < 2:
            yield from _members(code, symbol.module, symbol.node, depth + 1)
        else:
            yield from (Definition("tool", name, module.file) for name in _defined_in(item))


def list_candidates(code: Code) -> Iterator[Candidate]:
    """Lists with names like TOOLS, and functions that return one."""
    for symbol in code.symbols:
        module, node = symbol.module, symbol.node
        if not _TOOL_LIST.fullmatch(symbol.name) or not module.is_importable:
            continue
        if isinstance(node, Function) and (required_arguments(node) or node.decorator_list):
            continue
        if is_chore_file(module.file) or runs_on_import(module):
            continue
        # The `import` source looks in `src` by itself.
        env = {"PYTHONPATH": module.root} if module.root not in ("", "src") else {}
        names = frozenset(tool.name for tool in _members(code, module, node))
        shows = frozenset([Definition("tool", symbol.name, module.file, names)])
        yield Candidate("tools", {"import": f"{module.name}:{symbol.name}", "env": env}, shows)
