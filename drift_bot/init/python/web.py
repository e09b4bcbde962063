"""Web applications: how to start one, its POST routes, and a request that each accepts."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlencode

from drift_bot.init.candidate import PROMPT_FIELD, text_for
from drift_bot.init.launch import Listener, on_free_port
from drift_bot.init.python import values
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

_FRAMEWORKS = ("FastAPI", "Starlette", "Flask", "streamable_http_app", "http_app")
_INCLUDES = ("include_router", "register_blueprint")
_PREFIXES = ("prefix", "url_prefix")
# Parameters that the framework supplies, and that are no part of the body or the query.
_SUPPLIED = re.compile(r"\b(Depends|Security|Header|Cookie|Request|Response|BackgroundTasks)\b")
_BODY = r"body|data|payload|json\w*(?:\([\w=, ]*\))?\)?"
_BODY_VARIABLE = re.compile(r"(\w+)(?:: [^=\n]+)? = (?:await )?\w+\.(?:get_)?json\b")


@dataclass(frozen=True)
class Route:
    path: str
    handler: Symbol


def applications(code: Code) -> Iterator[tuple[Symbol, Listener]]:
    """Application objects, or else their factories."""
    makers = [symbol for symbol in code.symbols if _framework(symbol)]
    for symbol in code.symbols:
        maker = symbol if symbol in makers else None
        if not maker and isinstance(symbol.node, ast.Call):
            maker = code.resolve(symbol.module, symbol.node)
            maker = maker if maker in makers and isinstance(maker.node, Function) else None
        if not maker or not symbol.module.is_importable:
            continue
        reference = f"{symbol.module.name}:{symbol.name}"
        if _framework(maker) == "Flask":
            yield symbol, on_free_port(f"flask --app {reference} run --port $PORT")
        elif not isinstance(symbol.node, Function):
            yield symbol, on_free_port(f"uvicorn {reference} --port $PORT")
        elif not required_arguments(symbol.node) and not _is_called(code, symbol):
            yield symbol, on_free_port(f"uvicorn {reference} --factory --port $PORT")


def _framework(symbol: Symbol) -> str | None:
    if isinstance(symbol.node, ast.Call):
        names = [last_name(symbol.node)]
    elif isinstance(symbol.node, Function) and re.search("app", symbol.name):
        names = list(map(last_name, calls(symbol.node)))
    else:
        return None
    return next((name for name in names if name in _FRAMEWORKS), None)


def _is_called(code: Code, factory: Symbol) -> bool:
    return any(
        isinstance(symbol.node, ast.Call) and code.resolve(symbol.module, symbol.node) is factory
        for symbol in code.symbols
    )


def post_routes(code: Code, application: Symbol) -> Iterator[Route]:
    modules = code.loaded_by(application.module)
    for module in modules:
        for function in walk(module.tree):
            if not isinstance(function, Function):
                continue
            for decorator in function.decorator_list:
                if isinstance(decorator, ast.Call) and _accepts_post(decorator):
                    prefix = _prefix(code, modules, code.resolve(module, decorator))
                    own = decorator.args[0] if decorator.args else keyword(decorator, "path")
                    path = prefix + constant_text(code, module, own)
                    yield Route(path or "/", Symbol(module, function.name, function))


def _accepts_post(decorator: ast.Call) -> bool:
    methods = keyword(decorator, "methods")
    return last_name(decorator) == "post" or bool(methods and "POST" in ast.unparse(methods))


def _prefix(code: Code, modules: list[Module], router: Symbol | None, depth: int = 0) -> str:
    if router is None or depth > len(modules) + 2:
        return ""
    own = constant_text(code, router.module, keyword(router.node, *_PREFIXES))
    for module in modules:
        for call in calls(module.tree):
            is_include = last_name(call) in _INCLUDES and call.args
            if is_include and code.resolve(module, call.args[0]) is router:
                above = _prefix(code, modules, code.resolve(module, call), depth + 1)
                # Flask's prefix replaces the blueprint's own, and FastAPI's goes before it.
                if replacement := keyword(call, "url_prefix"):
                    return above + constant_text(code, module, replacement)
                return above + constant_text(code, module, keyword(call, "prefix")) + own
    return own


def constant_text(code: Code, module: Module, node: ast.AST | None) -> str:
    """A literal, or a constant or a settings class's default that holds one."""
    if isinstance(node, ast.JoinedStr):
        return "".join(constant_text(code, module, part) for part in node.values)
    if isinstance(node, ast.FormattedValue):
        return constant_text(code, module, node.value)
    if node is None or isinstance(node, ast.Constant):
        return literal_text(node) or ""
    symbol = code.resolve(module, node)
    assignment = re.compile(rf"\b{last_name(node)}\b[^=\n]*= *[\"']([^\"'\n]*)[\"']")
    texts = (other.module.text for other in (code.reach(symbol) if symbol else ()))
    return next((found[1] for text in texts if (found := assignment.search(text))), "")


def request_for(code: Code, route: Route) -> tuple[str, object]:
    """The query string and the JSON body."""
    module, function = route.handler.module, route.handler.node
    assert isinstance(function, Function)
    query: dict[str, object] = {}
    bodies: dict[str, object] = {}
    for argument, default in _parameters(function):
        name, annotation = argument.arg, argument.annotation
        declared = " ".join(ast.unparse(node) for node in (annotation, default) if node)
        alias = annotation and code.resolve(module, annotation)
        if alias and not isinstance(alias.node, ast.ClassDef):
            declared += ast.unparse(alias.node)  # as in `User = Annotated[str, Depends(...)]`
        if _SUPPLIED.search(declared) or re.search(rf"[{{<:]{name}\b", route.path):
            continue
        value = values.value_for(code, module, name, annotation)
        if isinstance(value, dict) or "Body(" in declared:
            bodies[name] = value
        elif values.is_required(annotation, default) or PROMPT_FIELD.fullmatch(name):
            query[name] = value
    source = ast.unparse(function)
    body = (
        next(iter(bodies.values())) if len(bodies) == 1 and "embed=True" not in source else bodies
    )
    if not body:
        body = {
            key: [values.USER_TURN] if key == "messages" else text_for(key)
            for key in _keys_read(source)
            if PROMPT_FIELD.fullmatch(key) or f"['{key}']" in source
        }
    return f"?{urlencode(query)}" if query else "", body


def required_headers(reached: list[Symbol]) -> dict[str, str]:
    """Those that FastAPI demands for a handler, or for its dependencies."""
    headers = {}
    for function in (symbol.node for symbol in reached if isinstance(symbol.node, Function)):
        for argument, default in _parameters(function):
            declared = [node for node in (argument.annotation, default) if node]
            for call in (call for node in declared for call in calls(node)):
                if last_name(call) == "Header" and values.is_required(None, default):
                    name = literal_text(keyword(call, "alias")) or argument.arg.replace("_", "-")
                    headers[name.lower()] = "dummy"
    return headers


def _keys_read(source: str) -> list[str]:
    holders = "|".join([_BODY, *_BODY_VARIABLE.findall(source)])
    return re.findall(rf"(?:{holders})(?:\[|\.get\()'(\w+)'", source)


def _parameters(function: Function) -> list[tuple[ast.arg, ast.expr | None]]:
    declared = function.args
    defaults = [*[None] * len(required_arguments(function)), *declared.defaults]
    return [
        *zip(declared.args, defaults, strict=False),
        *zip(declared.kwonlyargs, declared.kw_defaults, strict=True),
    ]
