"""What MCP clients refuse in a server's tools, before any model gets them.

https://modelcontextprotocol.io/specification/2026-07-28/server/tools
"""

import re
from collections.abc import Iterator

from drift_bot.block.encoding import Json, compact, pointer
from drift_bot.block.finding import Finding, change_verb, display_json
from drift_bot.block.model import Tool
from drift_bot.block.request import value_at
from drift_bot.block.schema.document import Document
from drift_bot.dialects.hosts import Destination
from drift_bot.dialects.refusal import Refusal
from drift_bot.dialects.schema_rules import refusal_at, root_not_object, written

_USUAL_NAME = "[a-zA-Z0-9_.-]{1,128}"
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_REACHED_BY_PROPERTIES = re.compile(r"(/properties/[^/]*)+")


def tool_refusals(tool: Tool, document: Document, destination: Destination) -> Iterator[Refusal]:
    yield from root_not_object(tool, document)
    taken = set()
    for schema in document.schemas.values():
        if "x-mcp-header" not in written(schema):
            continue
        name = schema.raw["x-mcp-header"]
        is_name = isinstance(name, str) and _HEADER_NAME.fullmatch(name)
        is_primitive = schema.raw.get("type") in ("string", "integer", "boolean")
        is_reached = _REACHED_BY_PROPERTIES.fullmatch(schema.pointer)
        if not (is_name and is_primitive and is_reached) or name.lower() in taken:
            problem = "an x-mcp-header for which clients must drop the tool"
            yield refusal_at(schema, "illegal-header-parameter", problem, name)
        taken.add(str(name).lower())


def _has_readable_output(fields: dict[str, Json]) -> bool:
    schema = fields.get("outputSchema")
    return schema is None or value_at(schema, "type") == "object"


def _needs_tasks(fields: dict[str, Json]) -> bool:
    return bool(value_at(fields, "execution", "taskSupport") == "required")


def listing_changes(old: Tool | None, new: Tool) -> Iterator[Finding]:
    """In what a server lists beside a tool's definition. `old` is None for a new tool."""
    if new.dialect != "mcp" or (old and old.dialect != "mcp"):
        return
    had, has = old.mcp_fields if old else {}, new.mcp_fields
    if not old and not re.fullmatch(_USUAL_NAME, new.name):
        yield Finding(rule="unusual-name", message=f"name is outside {_USUAL_NAME}", tool=new.name)

    # Version 2026-07-28 of the protocol takes any root, but most clients still speak 2025-11-25.
    if _has_readable_output(had) and not _has_readable_output(has):
        yield Finding(
            rule="root-not-object",
            verdict="broken",
            message='the root of outputSchema is not of type "object"',
            tool=new.name,
            pointer=pointer("outputSchema"),
            new=display_json(has["outputSchema"]),
            refused_by=("MCP clients",),
        )
    if old and _needs_tasks(has) and not _needs_tasks(had):
        message = "only a client with tasks can now call it"
        yield Finding(rule="task-required", verdict="breaking", message=message, tool=new.name)

    for name in has | had if old else ():
        if compact(had.get(name), sort_keys=True) != compact(has.get(name), sort_keys=True):
            verb = change_verb(name in had, name in has)
            yield Finding(
                rule="mcp-field",
                message=f"{name} {verb}, which hosts do not forward to the model",
                tool=new.name,
                pointer=pointer(name),
                old=display_json(had[name]) if name in had else None,
                new=display_json(has[name]) if name in has else None,
            )
