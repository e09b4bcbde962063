"""What MCP clients refuse in a server's tools, before any model gets them.

https://modelcontextprotocol.io/specification/2026-07-28/server/tools
"""

import re
from collections.abc import Iterator

from drift_bot.block import ABSENT, Finding, Json, Tool, change_verb, differ, pointer, value_at
from drift_bot.block.schema.document import Document
from drift_bot.dialects.dialect import Refusal, Refusals
from drift_bot.dialects.schema_rules import root_not_object

_USUAL_NAME = "[a-zA-Z0-9_.-]{1,128}"


def tool_refusals(document: Document) -> Refusals:
    yield from root_not_object(document)
    # `x-mcp-header` asks a client to repeat a parameter as an HTTP header of that name.
    taken = set()
    for where, schema in document.schemas.items():
        if not isinstance(schema.raw, dict) or "x-mcp-header" not in schema.raw:
            continue
        name = schema.raw["x-mcp-header"]
        is_name = isinstance(name, str) and re.fullmatch(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+", name)
        is_primitive = schema.raw.get("type") in ("string", "integer", "boolean")
        is_parameter = re.fullmatch(r"(/properties/[^/]*)+", where)
        if not (is_name and is_primitive and is_parameter) or name.lower() in taken:
            problem = "an x-mcp-header for which clients must drop the tool"
            yield Refusal("illegal-header-parameter", problem, name, where)
        taken.add(str(name).lower())


def listing_changes(old: Tool | None, new: Tool) -> Iterator[Finding]:
    """Compare what a server lists beside a tool's definition. `old` is None for a new tool."""
    if new.dialect != "mcp" or (old and old.dialect != "mcp"):
        return
    had = old.mcp_fields if old else {}
    has = new.mcp_fields
    if not old and not re.fullmatch(_USUAL_NAME, new.name):
        yield Finding.of("unusual-name", f"name is outside {_USUAL_NAME}", tool=new.name)
    # Version 2026-07-28 of the protocol takes any root, but most clients still speak 2025-11-25.
    if _is_readable(had.get("outputSchema")) and not _is_readable(has.get("outputSchema")):
        message = 'the root of outputSchema is not of type "object"'
        about = {"tool": new.name, "pointer": "/outputSchema", "refused_by": ("MCP clients",)}
        yield Finding.of("root-not-object", message, new=has["outputSchema"], **about)
    if not old:
        return
    was, now = (value_at(fields, "execution", "taskSupport") for fields in (had, has))
    if now == "required" and was != "required":
        yield Finding.of("task-required", "only a client with tasks can now call it", tool=new.name)
    for name in has | had:
        if differ(had.get(name), has.get(name)):
            verb = change_verb(name in had, name in has)
            message = f"{name} {verb}, which hosts do not forward to the model"
            was, now = had.get(name, ABSENT), has.get(name, ABSENT)
            yield Finding.of("mcp-field", message, was, now, tool=new.name, pointer=pointer(name))


def _is_readable(schema: Json) -> bool:
    return schema is None or value_at(schema, "type") == "object"
