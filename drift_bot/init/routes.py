"""The POST routes of a Node or Bun web server, and a body that each accepts."""

import json
import re
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

from drift_bot.init.programs import dependencies
from drift_bot.init.source.code import Codebase
from drift_bot.init.source.syntax import Node, SourceFile, Symbol

_NEXT_FILE = re.compile(r"(?:src/)?(?:app(/.*)/route|pages(/api/.*?)(?:/index)?)\.[jt]sx?")
_BODY = re.compile(r"(.*\.)?(body|json|valid)")
_VALIDATES = re.compile(r"(safeP|p)arse|\w*[vV]alidat\w*")
_BY_NAME = json.loads(files("drift_bot.render.caller").joinpath("values.json").read_text())
_BY_TYPE: dict[str, object] = {"string": "hi", "number": 1, "int": 1, "boolean": False, "array": []}
_MOST_MOUNTS = 5


class Route(NamedTuple):
    path: str
    owner: Symbol
    handler: Node


def post_routes(code: Codebase, symbols: list[Symbol]) -> Iterator[Route]:
    """Those of Express, Hono, Fastify and their like, and the table of `Bun.serve`."""
    for symbol in symbols:
        for node in symbol.node.walk():
            if node.key.startswith("/"):
                yield Route(node.key, symbol, node)
            elif node.kind == "call" and node.last_name in ("post", "all") and node.arguments[1:]:
                path = code.constant(symbol, node.arguments[0])
                if path.startswith("/"):
                    full = _prefix(code, symbol.module, node.value.partition(".")[0]) + path
                    handlers = Node("list", children=node.arguments[1:])
                    yield Route(full.rstrip("/") or "/", symbol, handlers)


def _prefix(code: Codebase, module: SourceFile, router: str, depth: int = 0) -> str:
    """The path under which the router in this variable is mounted, and then its own."""
    own = ""
    for call in module.symbols[router].node.find("call") if router in module.symbols else ():
        own = (call.first_text if call.last_name == "basePath" else call.text_of("prefix")) or own
    for symbol, call in code.calls if depth < _MOST_MOUNTS else ():
        path = call.first_text or call.text_of("prefix")
        if call.last_name not in ("use", "route", "register") or not path.startswith("/"):
            continue
        for argument in call.arguments:
            origin, _ = symbol.module.imports.get(argument.value, ("", ""))
            is_imported = origin and code.module_at(symbol.module, origin) is module
            if is_imported or (symbol.module is module and argument.value == router):
                above = _prefix(code, symbol.module, call.value.partition(".")[0], depth + 1)
                return above + path.rstrip("/") + own.rstrip("/")
    return own.rstrip("/")


def next_routes(code: Codebase) -> Iterator[Route]:
    """https://nextjs.org/docs/app/api-reference/file-conventions/route"""
    for module in code.modules.values() if "next" in dependencies(code.manifest) else ():
        found = _NEXT_FILE.fullmatch(module.file)
        handler = found and module.symbols.get("POST" if found[1] else "default")
        if found and handler:
            # A folder in parentheses groups routes, and is no part of the path.
            yield Route(re.sub(r"/\([^)]*\)", "", found[1] or found[2]), handler, handler.node)


def body_for(code: Codebase, owner: Symbol, handler: Node) -> dict[str, object]:
    """From the fields that the handler reads of its request, and the schema that it checks."""
    parts = [(owner, handler), *((one, one.node) for one in code.named_in(owner, handler))]
    fields: dict[str, str] = {}
    for symbol, part in parts:
        for node in part.walk():
            is_unpacked = node.parameters and node.kind != "function"
            if is_unpacked and any(_BODY.fullmatch(name.value) for name in node.find("name")):
                fields.update(node.parameters)
            if node.kind == "name" and (read := re.search(r"\bbody\.(\w+)", node.value)):
                fields.setdefault(read[1], "")
            if node.kind == "call" and _VALIDATES.fullmatch(node.last_name):
                for schema in code.named_in(symbol, node):
                    fields.update(_required_by_zod(schema))
    body = {name: value_for(code, name, kind) for name, kind in fields.items()}
    if not body:
        body["messages"] = value_for(code, "messages", "")
    source = "\n".join(symbol.module.text for symbol, _ in parts)
    if "messages" in body and re.search("UIMessage|ToModelMessages", source):
        # The AI SDK's chat clients send `parts`.
        body["messages"] = [{"id": "1", "role": "user", "parts": [{"type": "text", "text": "hi"}]}]
    return body


def _required_by_zod(schema: Symbol) -> Iterator[tuple[str, str]]:
    for shape in schema.node.find("object")[:1]:
        for name, field in shape.options().items():
            steps = field.value.split(".")
            if steps[0] == "z" and {"optional", "nullish", "default"}.isdisjoint(steps):
                choices = field.find("text") if steps[1] in ("enum", "literal") else []
                yield name, f'"{choices[0].value}"' if choices else steps[1]


def value_for(code: Codebase, name: str, kind: str) -> object:
    """A value for a field or a parameter with this TypeScript type."""
    if literal := re.match(r"""["']([^"']*)""", kind):
        return literal[1]
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    if words.endswith("model") or words == "model_id":
        # A chat page sends the model that its picker shows at first.
        for symbol in code.symbols:
            if re.fullmatch(r"(?i)default_?(chat_?)?model(_?id)?", symbol.name):
                return code.constant(symbol, symbol.node)
    by_name = next((value for pattern, value in _BY_NAME if re.fullmatch(pattern, words)), "hi")
    if kind.endswith("[]") or kind == "array":
        return by_name if isinstance(by_name, list) else []
    return by_name if kind == "string" and isinstance(by_name, str) else _BY_TYPE.get(kind, by_name)
