"""Small valid values for what a route or a graph must be given, read from its annotations."""

import ast
import re
from collections.abc import Iterator

from drift_bot.init.candidate import PROMPT_FIELD, text_for
from drift_bot.init.python.code import Code, Module, Symbol, keyword, last_name, literal_text

USER_TURN = {"role": "user", "content": "hi"}

_BY_TYPE: dict[str, object] = {
    "int": 1,
    "float": 1.0,
    "bool": False,
    "dict": {},
    "Dict": {},
    "UUID": "00000000-0000-4000-8000-000000000000",
    "EmailStr": "dummy@example.com",
    "datetime": "2000-01-01T00:00:00Z",
    "date": "2000-01-01",
}
_LISTS = ("list", "List", "Sequence")
_WRAPPERS = ("Annotated", "Optional", "Union", "Required")
_DECLARERS = ("field", "query", "body", "header")
_MOST_DEPTH = 4


def fields(code: Code, model: Symbol, depth: int = 0) -> dict[str, object]:
    """A class's required fields, and any that holds the user's words."""
    if not isinstance(model.node, ast.ClassDef) or depth > _MOST_DEPTH:
        return {}
    found: dict[str, object] = {}
    for base in model.node.bases:
        if parent := code.resolve(model.module, base):
            found |= fields(code, parent, depth + 1)
        elif last_name(base) in ("MessagesState", "AgentState"):
            found["messages"] = [USER_TURN]
    for name, annotation, default in _declarations(model.node):
        if is_required(annotation, default) or PROMPT_FIELD.fullmatch(name):
            key = literal_text(default and keyword(default, "alias")) or name
            value = value_for(code, model.module, name, annotation, depth + 1)
            found[key] = _long_enough(value, annotation, default)
    return found


def _long_enough(value: object, *declaration: ast.expr | None) -> object:
    source = " ".join(ast.unparse(node) for node in declaration if node)
    least = re.search(r"min_length=(\d{1,4})\b", source)
    return value.ljust(int(least[1]), ".") if least and isinstance(value, str) else value


def is_required(annotation: ast.expr | None, default: ast.expr | None) -> bool:
    if default is None:
        return annotation is None or last_name(annotation) not in ("NotRequired", "ClassVar")
    if not isinstance(default, ast.Call) or last_name(default).lower() not in _DECLARERS:
        return False
    given = [*default.args[:1], keyword(default, "default", "default_factory")]
    return all(value is None or ast.unparse(value) == "..." for value in given)


def value_for(
    code: Code, module: Module, name: str, annotation: ast.expr | None, depth: int = 0
) -> object:
    annotation = unwrapped(annotation)
    kind = last_name(annotation) if annotation else "str"
    arguments = _arguments(annotation)
    if kind == "Literal":
        choices = [node.value for node in arguments if isinstance(node, ast.Constant)]
        return "user" if "user" in choices else next(iter(choices), "hi")
    if kind in _LISTS:
        if not PROMPT_FIELD.fullmatch(name):
            return []
        item = next(iter(arguments), None)
        is_known = item and (last_name(item) == "str" or code.resolve(module, item))
        return [value_for(code, module, name, item, depth) if is_known else USER_TURN]
    symbol = annotation and code.resolve(module, annotation)
    if symbol and isinstance(symbol.node, ast.ClassDef):
        return _enum_member(symbol.node) or fields(code, symbol, depth)
    return _BY_TYPE.get(kind, text_for(name))


def unwrapped(annotation: ast.expr | None) -> ast.expr | None:
    """The first real type in `Annotated[X, ...]`, `Optional[X]` or `X | None`."""
    if isinstance(annotation, ast.BinOp):
        return unwrapped(annotation.left)
    if annotation and last_name(annotation) in _WRAPPERS and _arguments(annotation):
        return unwrapped(_arguments(annotation)[0])
    return annotation


def _arguments(annotation: ast.expr | None) -> list[ast.expr]:
    if not isinstance(annotation, ast.Subscript):
        return []
    return annotation.slice.elts if isinstance(annotation.slice, ast.Tuple) else [annotation.slice]


def _declarations(model: ast.ClassDef) -> Iterator[tuple[str, ast.expr, ast.expr | None]]:
    for statement in model.body:
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
            yield statement.target.id, statement.annotation, statement.value


def _enum_member(model: ast.ClassDef) -> str | None:
    if not any(last_name(base).endswith("Enum") for base in model.bases):
        return None
    members = [literal_text(one.value) for one in model.body if isinstance(one, ast.Assign)]
    return "user" if "user" in members else next(iter(members), None)
