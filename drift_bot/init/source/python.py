"""Reading a Python file."""

import ast
import warnings

from drift_bot.init.source.syntax import Node, SourceFile, Symbol

_MOST_BAD_LINES = 20
_Assignment = ast.Assign | ast.AnnAssign
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def parse(file: str, text: str) -> SourceFile:
    module = SourceFile(file, text)
    lines = text.split("\n")  # `splitlines` would also split at a form feed
    tree = _tree(lines)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            _read_import(module, node)
    _read_statements(module, tree.body, lines)
    return module


def _tree(lines: list[str]) -> ast.Module:
    """The project's Python may be newer than ours, so a line that we cannot parse is left out."""
    lines = [*lines]
    with warnings.catch_warnings(action="ignore"):
        for _ in range(_MOST_BAD_LINES):
            try:
                return ast.parse("\n".join(lines))
            except SyntaxError as error:
                index = (error.lineno or 0) - 1
                if not 0 <= index < len(lines) or not lines[index]:
                    break
                lines[index] = ""
    return ast.Module([], [])


def _read_import(module: SourceFile, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
        if isinstance(node, ast.Import):
            top = alias.name.partition(".")[0]
            module.imports[alias.asname or top] = (alias.name if alias.asname else top, "")
            module.loads.append(alias.name)
            continue
        origin = "." * node.level + (node.module or "")
        module.loads += [origin, f"{origin}{'.' if node.module else ''}{alias.name}"]
        if alias.name == "*":
            module.passes_on.append(origin)
        else:
            module.imports.setdefault(alias.asname or alias.name, (origin, alias.name))


def _read_statements(module: SourceFile, body: list[ast.stmt], lines: list[str]) -> None:
    for statement in body:
        text = _source(statement, lines)
        if isinstance(statement, _Function):
            _define_function(module, statement.name, statement, text)
        elif isinstance(statement, ast.ClassDef):
            _define_class(module, statement, lines)
        elif isinstance(statement, _Assignment) and _assigned(statement).isidentifier():
            module.define(_assigned(statement), _convert(statement), text)
        elif isinstance(statement, ast.Try):
            handled = [handler.body for handler in statement.handlers]
            for block in (statement.body, *handled, statement.orelse):
                _read_statements(module, block, lines)
        elif isinstance(statement, ast.If) and "__name__" not in ast.unparse(statement.test):
            module.add_statement(_convert(statement.test), ast.unparse(statement.test))
            _read_statements(module, [*statement.body, *statement.orelse], lines)
        elif not isinstance(statement, ast.Import | ast.ImportFrom):
            module.add_statement(_convert(statement), text)


def _define_function(module: SourceFile, name: str, function: _Function, text: str) -> Symbol:
    """Its decorators are kept apart: a route does not use the application that it is added to."""
    node = _convert(function)
    count = len(function.decorator_list)
    decorators, node.children = node.children[:count], node.children[count:]
    symbol = module.define(name, node, text)
    symbol.decorators = decorators
    return symbol


def _define_class(module: SourceFile, definition: ast.ClassDef, lines: list[str]) -> None:
    methods = []
    bases = [Node("name", _dotted(base), key="base") for base in definition.bases]
    body = Node("other", children=bases)
    for statement in definition.body:
        if isinstance(statement, _Function):
            name = f"{definition.name}.{statement.name}"
            methods.append(_define_function(module, name, statement, _source(statement, lines)))
        else:
            body.children.append(_convert(statement))
    module.define_class(definition.name, body, methods, _source(definition, lines))


def _source(statement: ast.stmt, lines: list[str]) -> str:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    return "\n".join(lines[first - 1 : statement.end_lineno])


def _assigned(statement: _Assignment) -> str:
    return _dotted(statement.targets[0] if isinstance(statement, ast.Assign) else statement.target)


def _dotted(node: ast.AST) -> str:
    match node:
        case ast.Name():
            return node.id
        case ast.Attribute():
            return f"{_dotted(node.value)}.{node.attr}"
        case ast.Call():
            return _dotted(node.func)
        case ast.Subscript() | ast.Await():
            return _dotted(node.value)
    return ""


def _start_of(name: ast.expr) -> list[Node]:
    """What a dotted name starts with, if that is no name, as the call in `make().run`."""
    while isinstance(name, ast.Attribute):
        name = name.value
    return [] if isinstance(name, ast.Name) else [_convert(name)]


def _convert(node: ast.AST, key: str = "") -> Node:
    match node:
        case ast.Constant(value=str()):
            found = Node("text", str(node.value))
        case ast.Name() | ast.Attribute():
            found = Node("name", _dotted(node), _start_of(node))
        case ast.Call():
            children = [_convert(part) for part in (node.func, *node.args)]
            children += [_convert(one.value, one.arg or "") for one in node.keywords]
            found = Node("call", _dotted(node), children)
        case ast.Dict():
            keys = [_convert(one or ast.Load()).value for one in node.keys]
            found = Node("object", children=list(map(_convert, node.values, keys)))
        case ast.List() | ast.Tuple():
            found = Node("list", children=list(map(_convert, node.elts)))
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            decorators = [_convert(one, "decorator") for one in node.decorator_list]
            parts = map(_convert, (node.args, *node.body))
            found = Node("function", node.name, [*decorators, *parts])
            if ast.get_docstring(node):
                found.children[len(decorators) + 1].key = "docstring"
            required = node.args.args[: len(node.args.args) - len(node.args.defaults)]
            found.parameters = {one.arg: "" for one in required if one.arg not in ("self", "cls")}
        case ast.Assign() | ast.AnnAssign() if node.value:
            found = _convert(node.value)
            found.variable = _assigned(node)
        case ast.Expr() | ast.Await():
            found = _convert(node.value)
        case _:
            found = Node("other", children=list(map(_convert, ast.iter_child_nodes(node))))
    found.key = key
    if isinstance(node, ast.expr | ast.stmt) and not found.line:
        end = (node.end_lineno or 0) - 1, node.end_col_offset or 0
        found.line, found.span = node.lineno, ((node.lineno - 1, node.col_offset), end)
    return found
