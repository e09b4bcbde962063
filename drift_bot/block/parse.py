"""From a tool list or a request body, in any dialect, to a Block."""

from collections.abc import Iterator
from dataclasses import replace

from drift_bot.block.encoding import Json
from drift_bot.block.model import Block, BlockError, BlockTooLarge, Breakpoint, Dialect, Tool
from drift_bot.block.request import Request, is_request

MAX_TOOLS = 20_000
MAX_DEPTH = 128

_GEMINI_GROUPS = ("functionDeclarations", "function_declarations")
_GEMINI_SCHEMAS = ("parameters", "parametersJsonSchema", "parameters_json_schema")
_MCP_FORWARDED = ("name", "description", "inputSchema")


def parse_block(document: Json, path: str | None = None) -> Block:
    """`document` is a tool list, a request body (sent to `path`), or a `tools/list` reply."""
    _check_depth(document)
    listed, request = _unwrap(document, path)
    items: list[Json] = []
    tools: list[Tool] = []
    breakpoints: list[Breakpoint] = []
    # An MCP tool with no schema has nothing else that tells its dialect.
    from_mcp = any(isinstance(item, dict) and "inputSchema" in item for item in listed)
    for index, item in enumerate(listed):
        if not isinstance(item, dict):
            raise BlockError(f"item {index} of the tool list is not a JSON object")
        if item.keys() == {"cachePoint"}:
            breakpoints.append(Breakpoint(len(items), item["cachePoint"]))
            continue
        if item.get("cache_control"):
            breakpoints.append(Breakpoint(len(items) + 1, item["cache_control"]))
        bare = {key: value for key, value in item.items() if key != "cache_control"}
        if "inputSchema" in bare or (from_mcp and bare.keys() <= {*_MCP_FORWARDED}):
            tools.append(_mcp_tool(bare, len(items)))
            items.append(tools[-1].value)
        else:
            tools.extend(_tools_in(bare, (len(items),)))
            items.append(bare)
        if len(tools) > MAX_TOOLS:
            raise BlockTooLarge(f"more than the limit of {MAX_TOOLS:,} tools")
    return Block(items, tuple(tools), tuple(breakpoints), request)


def _check_depth(document: Json) -> None:
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
        if not level:
            return
    raise BlockTooLarge(f"nested deeper than the limit of {MAX_DEPTH} levels")


def _unwrap(document: Json, path: str | None) -> tuple[list[Json], Request | None]:
    if isinstance(document, list):
        return document, None
    if isinstance(document, dict):
        if any(group in document for group in _GEMINI_GROUPS):
            return [document], None
        for holder in (document, document.get("toolConfig"), document.get("result")):
            if isinstance(holder, dict) and isinstance(holder.get("tools"), list):
                if holder.get("nextCursor"):
                    raise BlockError("this is one page of a longer list; join all of its pages")
                return holder["tools"], Request(document, path) if is_request(document) else None
    raise BlockError('expected a JSON array of tools, or an object with a "tools" array')


def _mcp_tool(listed: dict[str, Json], index: int) -> Tool:
    value: dict[str, Json] = {
        "name": _name(listed, (index,)),
        "description": listed.get("description") or "",
        "input_schema": listed.get("inputSchema"),
    }
    others = {key: item for key, item in listed.items() if key not in _MCP_FORWARDED}
    # A Bedrock tool spec outside its envelope looks like this too.
    wrapped = isinstance(value["input_schema"], dict) and value["input_schema"].keys() == {"json"}
    schema_path = ("input_schema", "json") if wrapped else ("input_schema",)
    return Tool(value["name"], "mcp", (index,), value, value, schema_path, mcp_fields=others)


def _tools_in(item: dict[str, Json], path: tuple[str | int, ...]) -> Iterator[Tool]:
    # Gemini's SDK objects, when dumped, spell out every field that is not set.
    given = {key: value for key, value in item.items() if value is not None}
    if group := next((key for key in _GEMINI_GROUPS if key in given), None):
        for index, member in enumerate(_members(item, group, path)):
            yield _declared(member, "gemini", (*path, group, index), _GEMINI_SCHEMAS)
        for key, value in given.items():
            if key != group:
                settings = value if isinstance(value, dict) else {key: value}
                yield Tool(key, "gemini", (*path, key), settings, settings, None, builtin=True)
    elif item.get("type") == "namespace":
        yield from _namespace(item, path)
    else:
        yield _single(item, path)


def _namespace(item: dict[str, Json], path: tuple[str | int, ...]) -> Iterator[Tool]:
    name = _name(item, path)
    header = {key: value for key, value in item.items() if key != "tools"}
    yield Tool(name, "openai-responses", path, header, header, None, builtin=True)
    for index, member in enumerate(_members(item, "tools", path)):
        tool = _single(member, (*path, "tools", index))
        yield replace(tool, name=f"{name}.{tool.name}")


def _single(item: dict[str, Json], path: tuple[str | int, ...]) -> Tool:
    kind = item.get("type")
    if isinstance(spec := item.get("toolSpec"), dict):
        has_schema = isinstance(spec.get("inputSchema"), dict) and "json" in spec["inputSchema"]
        schema_path = ("toolSpec", "inputSchema", "json") if has_schema else None
        return Tool(_name(spec, path), "bedrock", path, item, spec, schema_path)
    for envelope in ("function", "custom"):
        if isinstance(inner := item.get(envelope), dict):
            inner_path = (envelope, "parameters") if "parameters" in inner else None
            return Tool(_name(inner, path), "openai-chat", path, item, inner, inner_path)
    if "input_schema" in item:
        return _declared(item, "anthropic", path, ("input_schema",))
    if kind in ("function", "custom"):
        return _declared(item, "openai-responses", path, ("parameters",))
    if kind is None and "name" in item:
        return _declared(item, "gemini", path, _GEMINI_SCHEMAS)
    return _builtin(item, path)


def _builtin(item: dict[str, Json], path: tuple[str | int, ...]) -> Tool:
    kind = item.get("type")
    if isinstance(kind, str) and kind != "object":
        label = item.get("server_label") or item.get("mcp_server_name")
        name = item.get("name") or (f"{kind}:{label}" if label else kind)
        dialect: Dialect = "anthropic" if "name" in item else "openai-responses"
        return Tool(str(name), dialect, path, item, item, None, builtin=True)
    given = sorted(key for key, value in item.items() if value is not None)
    if kind is None and given and all(isinstance(item[key], dict) for key in given):
        dialect = "bedrock" if "systemTool" in item else "gemini"
        return Tool("+".join(given), dialect, path, item, item, None, builtin=True)
    raise BlockError(f"item {path[0]} is not a tool in any known dialect: it has no name or type")


def _declared(
    item: dict[str, Json], dialect: Dialect, path: tuple[str | int, ...], keys: tuple[str, ...]
) -> Tool:
    schema_path = next(((key,) for key in keys if item.get(key) is not None), None)
    return Tool(_name(item, path), dialect, path, item, item, schema_path)


def _members(item: dict[str, Json], key: str, path: tuple[str | int, ...]) -> list[Json]:
    members = item.get(key)
    if not isinstance(members, list) or not all(isinstance(member, dict) for member in members):
        raise BlockError(f'"{key}" in item {path[0]} is not an array of objects')
    return members


def _name(declaration: dict[str, Json], path: tuple[str | int, ...]) -> str:
    if not isinstance(name := declaration.get("name"), str):
        raise BlockError(f"a tool in item {path[0]} has no name")
    return name
