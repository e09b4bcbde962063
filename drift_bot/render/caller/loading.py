"""Importing the project's modules without starting the program, and with its stubs in place."""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib
import re
import sys
from importlib.machinery import SourceFileLoader
from typing import Any

from .values import Anything, is_own_file

STUBS: set[str] = set()
"""Each is NAME or MODULE:NAME. A call or an import of that name gives an `Anything`."""
SCRIPTS: set[str] = set()
"""The modules that are run as programs."""
CAUGHT: list[BaseException | None] = [None]
"""The last exception that the project's own code has caught."""
TREES: dict[str, tuple[str, ast.Module]] = {}
"""The module's name and its syntax tree, for each file that has been loaded."""

LONGEST_SLEEP = 0.1
_STARTS_THE_PROGRAM = re.compile(r"main|input|(run|start)(_\w+)?|launch|serve\w*|\w*polling")
# Frameworks check what they are given for these, and can do without.
_OPTIONAL = re.compile(
    r"(\w+_)?(storage|db|memory|checkpointer|store|session(_manager)?|tool(set)?s|servers|callbacks)"
)


def dotted(node: ast.AST) -> str:
    """The name of what is called. In `a.b(x).c()` the outer call is named `a.b.c`."""
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    if isinstance(node, ast.Call):
        return dotted(node.func)
    if isinstance(node, (ast.Subscript, ast.Await)):
        return dotted(node.value)
    return getattr(node, "id", "")


def imported_module(node: ast.Import | ast.ImportFrom) -> str:
    return getattr(node, "module", None) or node.names[0].name


def _template(source: str, place: ast.AST) -> Any:
    """A statement of ours, which tracebacks show at the place of the one that it replaces."""
    statement = ast.parse(source).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement


class _Rewriter(ast.NodeTransformer):
    def __init__(self, module: str) -> None:
        self._module = module

    def _is_stubbed(self, name: str) -> bool:
        return name in STUBS or f"{self._module}:{name}" in STUBS

    def visit_Call(self, node: ast.Call) -> Any:
        is_stubbed = self._is_stubbed(dotted(node))
        self.generic_visit(node)
        if is_stubbed:
            stub = _template("_drift_bot.Anything()", node).value
            # An argument may ask the model, as in `json.loads(ask(question))`.
            stub.args = [one for one in node.args if isinstance(one, (ast.Call, ast.Await))]
            return stub
        # A pause that keeps to a provider's rate limit would look like a program that is stuck.
        if dotted(node) == "time.sleep":
            node.args = [_template(str(LONGEST_SLEEP), node).value]
        for keyword in node.keywords:
            if _OPTIONAL.fullmatch(keyword.arg or ""):
                call = _template("_drift_bot.unless_stubbed()", keyword.value).value
                call.args = [keyword.value]
                keyword.value = call
        return node

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> Any:
        if isinstance(node, ast.Import) and len(node.names) > 1:  # as in `import os, redis`
            return [self.visit(ast.copy_location(ast.Import([one]), node)) for one in node.names]
        module = imported_module(node)
        if not (self._is_stubbed(module) or self._is_stubbed(module.partition(".")[0])):
            return node
        names = [alias.asname or alias.name.partition(".")[0] for alias in node.names]
        return _template(" = ".join([*names, "_drift_bot.Anything()"]).replace("*", "_"), node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        return self.visit_Import(node)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> Any:
        self.generic_visit(node)
        node.body.insert(0, _template("_drift_bot.CAUGHT[0] = _drift_bot.sys.exc_info()[1]", node))
        return node


def unless_stubbed(value: Any) -> Any:
    if type(value) is list and any(isinstance(item, Anything) for item in value):
        return [item for item in value if not isinstance(item, Anything)]
    return None if isinstance(value, Anything) else value


def _skip_start(block: list[ast.stmt]) -> None:
    """Take out top-level statements such as `bot.run(TOKEN)` and `while True: input()`."""
    for index, statement in enumerate(block):
        if isinstance(statement, (ast.Expr, ast.While)):
            calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
            if any(_STARTS_THE_PROGRAM.fullmatch(dotted(one).split(".")[-1]) for one in calls):
                block[index] = _template("pass", statement)
        elif isinstance(statement, (ast.Try, ast.With, ast.If)):
            _skip_start(statement.body)


def import_module(name: str) -> Any:
    """Modules that import each other may load only in the order in which the program has them."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        if "circular import" not in str(error):
            raise
    for other, _ in reversed(list(TREES.values())):
        with contextlib.suppress(ImportError):
            importlib.import_module(other)
    return importlib.import_module(name)


def install() -> None:
    original = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        if not is_own_file(loader.path):
            return original(loader, name)
        tree = ast.parse(loader.get_data(loader.path), loader.path)
        if name not in SCRIPTS:
            _skip_start(tree.body)
        TREES[loader.path] = name, _Rewriter(name).visit(tree)
        return compile(tree, loader.path, "exec", dont_inherit=True)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    vars(builtins)["_drift_bot"] = sys.modules[__name__]
