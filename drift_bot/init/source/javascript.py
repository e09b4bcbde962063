"""Reading a JavaScript or TypeScript file. TypeScript's grammar takes both."""

import re

import tree_sitter
import tree_sitter_typescript

from drift_bot.init.source.syntax import Node, SourceFile

_Syntax = tree_sitter.Node

_TYPESCRIPT = tree_sitter.Language(tree_sitter_typescript.language_typescript())
_WITH_JSX = tree_sitter.Language(tree_sitter_typescript.language_tsx())
_FUNCTIONS = re.compile(r"(generator_)?function\w*|arrow_function|method_definition")
_NAMES = ("identifier", "shorthand_property_identifier", "this", "member_expression")
# These only wrap the expression that is their first child.
_WRAPPERS = re.compile(
    r"(await|parenthesized|as|satisfies|non_null)_expression|expression_statement"
)
_NOT_CODE = re.compile(r"comment|import_statement|type_\w+|interface_declaration")


def parse(file: str, text: str) -> SourceFile:
    module = SourceFile(file, text)
    language = _TYPESCRIPT if file.endswith("ts") else _WITH_JSX
    root = tree_sitter.Parser(language).parse(text.encode()).root_node
    for statement in root.named_children:
        _read_statement(module, statement)
    for symbol in list(module.symbols.values()):
        _read_required(module, symbol.node)
    return module


def _text(node: _Syntax | None) -> str:
    return node.text.decode() if node and node.text else ""


def _field(node: _Syntax, name: str) -> str:
    return _text(node.child_by_field_name(name)).strip("\"'")


def _read_statement(module: SourceFile, statement: _Syntax) -> None:
    kind, text = statement.type, _text(statement)
    if kind in ("import_statement", "export_statement"):
        _read_import_or_export(module, statement)
    elif kind in ("lexical_declaration", "variable_declaration"):
        for declarator in statement.named_children:
            node = _convert(declarator)
            if _required_module(node) or not node.variable:
                module.add_statement(node, text)
            else:
                module.define(node.variable, node, text)
    elif _FUNCTIONS.fullmatch(kind):
        module.define(_field(statement, "name") or "default", _convert(statement), text)
    elif kind.endswith("class_declaration"):
        _define_class(module, statement)
    elif not _NOT_CODE.fullmatch(kind):
        node = _convert(statement)
        if exported := re.fullmatch(r"module\.exports|(?:module\.)?exports\.(\w+)", node.variable):
            module.define(exported[1] or "default", node, text)
        else:
            module.add_statement(node, text)


def _read_import_or_export(module: SourceFile, statement: _Syntax) -> None:
    origin = _field(statement, "source")
    if origin:
        module.loads.append(origin)
    if declaration := statement.child_by_field_name("declaration"):
        _read_statement(module, declaration)
        if any(child.type == "default" for child in statement.children):
            module.define("default", Node("name", _field(declaration, "name")), "")
    elif value := statement.child_by_field_name("value"):
        module.define("default", _convert(value), _text(statement))
    elif any(child.type == "*" for child in statement.children):
        module.passes_on.append(origin)
    else:
        _read_names(module, statement, origin)


def _read_names(module: SourceFile, clause: _Syntax, origin: str) -> None:
    for part in clause.named_children:
        if part.type.endswith("_specifier"):
            name, alias = _field(part, "name"), _field(part, "alias")
            if origin:
                module.imports[alias or name] = (origin, name)
            elif alias:
                module.define(alias, Node("name", name), "")
        elif part.type == "identifier":
            name = "default" if clause.type == "import_clause" else ""
            module.imports[_text(part)] = (origin, name)
        else:
            _read_names(module, part, origin)


def _required_module(node: Node) -> str:
    """The module in `require("x")` or `await import("x")`."""
    return node.first_text if node.kind == "call" and node.value in ("require", "import") else ""


def _read_required(module: SourceFile, root: Node) -> None:
    for node in root.walk():
        if origin := _required_module(node):
            module.loads.append(origin)
            module.imports.update({name: (origin, name) for name in node.parameters})
            if not node.parameters:
                # Where it is passed on as it is, its value stands for a name.
                node.kind, node.value = "name", node.variable or f"<{len(module.loads)}>"
                module.imports[node.value] = (origin, "default")


def _define_class(module: SourceFile, definition: _Syntax) -> None:
    name, methods, body = _field(definition, "name") or "default", [], Node("other")
    for part in definition.named_children:
        if part.type == "class_heritage":
            for base in _convert(part).find("name"):
                body.children.append(Node("name", base.value, key="base"))
        for member in part.named_children if part.type == "class_body" else ():
            node = _convert(member.child_by_field_name("value") or member)
            if node.kind == "function":
                method = f"{name}.{_field(member, 'name')}"
                methods.append(module.define(method, node, _text(member)))
            else:
                body.children.append(node)
    module.define_class(name, body, methods, _text(definition))


def _dotted(node: _Syntax | None) -> str:
    if node is None:
        return ""
    if node.type == "member_expression":
        return f"{_dotted(node.child_by_field_name('object'))}.{_field(node, 'property')}"
    if node.type in _NAMES or node.type == "import":
        return _text(node)
    if node.type.endswith("_expression") and not _FUNCTIONS.fullmatch(node.type):
        return _dotted(node.named_child(0))
    return ""


def _children(node: _Syntax | None) -> list[Node]:
    parts = node.named_children if node else []
    return [_convert(part) for part in parts if not _NOT_CODE.fullmatch(part.type)]


def _convert(node: _Syntax) -> Node:
    kind = node.type
    value = node.child_by_field_name("right" if kind == "assignment_expression" else "value")
    if _WRAPPERS.fullmatch(kind) and (inner := _children(node)):
        return inner[0]
    if kind in ("variable_declarator", "assignment_expression", "pair") and value:
        return _assignment(node, _convert(value))
    is_string = kind in ("string", "template_string") and len(node.named_children) <= 1
    if is_string and "${" not in _text(node):
        found = Node("text", _text(node)[1:-1])
    elif kind == "string_fragment":
        found = Node("text", _text(node))
    elif kind in _NAMES:
        found = Node("name", _dotted(node))
        found.key = found.value if kind.startswith("shorthand") else ""
        while node.type == "member_expression":
            node = node.named_children[0]
        if node.type not in _NAMES:
            found.children.append(_convert(node))
    elif kind in ("call_expression", "new_expression"):
        arguments = _children(node.child_by_field_name("arguments"))
        found = Node("call", _dotted(node), [_convert(node.named_children[0]), *arguments])
    elif _FUNCTIONS.fullmatch(kind):
        found = Node("function", _field(node, "name"), _children(node))
        found.parameters = _parameters(node.child_by_field_name("parameters"))
    elif kind == "object":
        found = Node("object", children=_children(node))
    else:
        found = Node("list" if kind == "array" else "other", children=_children(node))
    found.line = node.start_point.row + 1
    start, end = node.start_point, node.end_point
    found.span = (start.row, start.column), (end.row, end.column)
    return found


def _assignment(node: _Syntax, value: Node) -> Node:
    left = node.named_children[0]
    if node.type == "pair":
        value.key = _text(left).strip("\"'")
    elif left.type == "object_pattern":
        value.parameters = _unpacked(left, node.child_by_field_name("type"))
    else:
        value.variable = _dotted(left)
    return value


def _parameters(parameters: _Syntax | None) -> dict[str, str]:
    found = {}
    for parameter in parameters.named_children if parameters else ():
        pattern = parameter.child_by_field_name("pattern")
        if not pattern or parameter.type != "required_parameter" or _field(parameter, "value"):
            continue
        if pattern.type == "object_pattern":
            found.update(_unpacked(pattern, parameter.child_by_field_name("type")))
        else:
            found[_text(pattern)] = _field(parameter, "type").lstrip(": ")
    return found


def _unpacked(pattern: _Syntax, annotation: _Syntax | None) -> dict[str, str]:
    """The fields in `{ a, b: c, d = 1 }: { a: string }` that must be given."""
    members = annotation.named_children[0].named_children if annotation else []
    types = {_field(member, "name"): _field(member, "type").lstrip(": ") for member in members}
    optional = [_field(member, "name") for member in members if "?:" in _text(member).split()[0]]
    names = [_field(part, "key") or _text(part) for part in pattern.named_children]
    required = [name for name in names if name.isidentifier() and name not in optional]
    return {name: types.get(name, "") for name in required}
