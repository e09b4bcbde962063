"""From a tool list or a request body, in any dialect, to a Block."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from urllib.parse import urlsplit

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.block.model import Block, BlockError, BlockTooLarge, Breakpoint, Dialect, Tool
from drift_bot.block.request import Request, value_at
from drift_bot.dialects.parts import loaded_tools, split_marker
from drift_bot.dialects.reading import dialect_of, is_request, kept_headers, read, turns_key_of

MAX_TOOLS = 20_000
MAX_DEPTH = 128
MAX_REQUESTS = 1000

_GEMINI_GROUPS = ("functionDeclarations", "function_declarations")
_GEMINI_SCHEMAS = ("parameters", "parametersJsonSchema", "parameters_json_schema")
_MCP_FORWARDED = ("name", "description", "inputSchema")


def parse_block(document: Json, path: str | None = None) -> Block:
    """`document` is a tool list, a `tools/list` reply, a request body (sent to `path`), a list of
    request bodies, or what `saved_form` gives."""
    if (requests := _saved_requests(document)) is not None:
        return parse_requests(requests)
    _check_depth(document)
    if isinstance(document, list):
        return _parse_tools(document)
    if isinstance(document, dict):
        if any(group in document for group in _GEMINI_GROUPS):
            return _parse_tools([document])
        for reply in (document, document.get("result")):
            if isinstance(reply, dict) and _is_mcp_reply(reply):
                return _parse_mcp_reply(reply)
        request = Request(document, path)
        listed = _listed_tools(document)
        if is_request(document) and (listed is not None or read(request).turns_key):
            return _parse_request(request)
        if listed is not None:
            return _parse_tools(listed)
    raise BlockError('expected a JSON array of tools, or an object with a "tools" array')


def parse_requests(requests: Sequence[Request]) -> Block:
    """One agent's requests, in order. The first gives the block its tools, if it has any."""
    if len(requests) > MAX_REQUESTS:
        raise BlockTooLarge(f"more than the limit of {MAX_REQUESTS:,} requests")
    if not requests:
        raise BlockError("the list of requests is empty")
    first, *later = map(_parse_request, requests)
    return replace(first, later=tuple(later))


def saved_form(block: Block) -> Json:
    """A document that `parse_block` turns back into `block`."""
    if block.requests:
        return {"requests": msgspec.to_builtins(block.requests)}
    listed = list(block.items)
    for tool in block.tools:
        if tool.dialect == "mcp":
            forwarded = dict(zip(_MCP_FORWARDED, tool.value.values(), strict=True))
            listed[int(tool.path[0])] = forwarded | tool.mcp_fields
    for breakpoint in reversed(block.breakpoints):
        listed.insert(breakpoint.items, {"cachePoint": breakpoint.marker})
    if block.instructions is None:
        return listed
    return {"tools": listed, "instructions": block.instructions}


def has_tools(body: dict[str, Json]) -> bool:
    return bool(_listed_tools(body))


def with_items(body: dict[str, Json], block: Block, items: list[Json]) -> dict[str, Json]:
    """`body` with `items` in place of the block's own. Cache markers stay where they are."""

    def rewritten(listed: list[Json]) -> Iterator[Json]:
        replacements = zip(block.items, items, strict=True)
        for sent in listed:
            if sent.keys() == {"cachePoint"}:
                yield sent
                continue
            was, now = next(replacements)
            yield now | {key: value for key, value in sent.items() if was.get(key) != value}

    if body.get("tools") and isinstance(body["tools"], list):
        return body | {"tools": list(rewritten(body["tools"]))}
    if (listed := value_at(body, "toolConfig", "tools")) and isinstance(listed, list):
        return body | {"toolConfig": body["toolConfig"] | {"tools": list(rewritten(listed))}}
    return body | {"functions": list(rewritten(body["functions"]))} if items else body


def _saved_requests(document: Json) -> list[Request] | None:
    if isinstance(document, list) and document and all(map(_has_turns, document)):
        return [Request(body) for body in document]
    saved = value_at(document, "requests")
    if not isinstance(saved, list):
        saved = document if isinstance(document, list) else [document]
        if not saved or not all(map(_is_saved_request, saved)):
            return None
    try:
        requests = msgspec.convert(list(map(_with_address, saved)), list[Request])
    except (msgspec.ValidationError, ValueError) as error:
        raise BlockError(f'"requests" is not a list of saved requests: {error}') from error
    return [replace(each, headers=kept_headers(each.headers.items())) for each in requests]


def _is_saved_request(item: Json) -> bool:
    body = value_at(item, "body")
    has_address = isinstance(body, dict) and ("path" in item or "url" in item)
    return has_address or _has_turns(body)


def _with_address(saved: Json) -> Json:
    """Its host and path as a capture gives them, also from a `url`."""
    if not isinstance(saved, dict):
        return saved
    url = urlsplit(str(saved.get("url") or ""))
    host, path = saved.get("host") or url.hostname, saved.get("path") or url.path or None
    if isinstance(host, str):
        host = urlsplit(host if "//" in host else f"//{host}").hostname
    if isinstance(path, str):
        path = path.partition("?")[0]
    return saved | {"host": host, "path": path}


def _has_turns(item: Json) -> bool:
    if not isinstance(item, dict) or "name" in item:
        return False
    return turns_key_of(dialect_of(Request(item)).respell(item)) is not None


def _listed_tools(body: dict[str, Json]) -> list[Json] | None:
    candidates = (body.get("tools"), value_at(body, "toolConfig", "tools"), body.get("functions"))
    lists = [listed for listed in candidates if isinstance(listed, list)]
    return max(lists, key=bool, default=None)


def _is_mcp_reply(reply: dict[str, Json]) -> bool:
    # The Responses API has `instructions` too.
    others = {key: value for key, value in reply.items() if key != "instructions"}
    if not isinstance(listed := reply.get("tools"), list) or is_request(others):
        return False
    has_schemas = any(value_at(item, "inputSchema") is not None for item in listed)
    return "instructions" not in reply or has_schemas or not listed


def _parse_mcp_reply(reply: dict[str, Json]) -> Block:
    if reply.get("nextCursor"):
        raise BlockError("this is one page of a longer list; join all of its pages")
    instructions = reply.get("instructions")
    if not isinstance(instructions, str | None):
        raise BlockError('"instructions" is not a string')
    return replace(_parse_tools(reply["tools"]), instructions=instructions)


def _parse_request(request: Request) -> Block:
    form = read(request)
    listed = _listed_tools(form.body) or []
    _check_depth([listed, form.output_schema])
    dialect: Dialect | None = None
    if form.api == "ai-gateway":
        dialect = "ai-gateway"
    elif listed is form.body.get("functions"):
        dialect = "openai-chat"
    loaded = _parse_tools(loaded_tools(form.turns)).tools
    return replace(_parse_tools(listed, dialect), form=form, loaded_tools=loaded)


def _parse_tools(listed: list[Json], dialect: Dialect | None = None) -> Block:
    """`dialect` is given where the tools alone do not tell it."""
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
        bare = {key: value for key, value in item.items() if key != "cache_control"}
        marker = item.get("cache_control")
        if dialect == "ai-gateway":
            bare, marker = split_marker(item)
        if marker:
            breakpoints.append(Breakpoint(len(items) + 1, marker))
        if dialect:
            tool = _declared(bare, dialect, (len(items),), ("inputSchema", "parameters"))
            tools.append(replace(tool, builtin=bare.get("type", "function") != "function"))
            items.append(bare)
        elif "inputSchema" in bare or (from_mcp and bare.keys() <= {*_MCP_FORWARDED}):
            tools.append(_mcp_tool(bare, len(items)))
            items.append(tools[-1].value)
        else:
            tools.extend(_tools_in(bare, (len(items),)))
            items.append(bare)
        if len(tools) > MAX_TOOLS:
            raise BlockTooLarge(f"more than the limit of {MAX_TOOLS:,} tools")
    return Block(items, tuple(tools), tuple(breakpoints))


def _check_depth(document: Json) -> None:
    """A report holds values of a schema, and must itself stay within the limit on nesting."""
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        objects = (node.values() for node in level if isinstance(node, dict))
        arrays = (node for node in level if isinstance(node, list))
        level = list(chain(*objects, *arrays))
        if not level:
            return
    raise BlockTooLarge(f"nested deeper than the limit of {MAX_DEPTH} levels")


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
    if kind == "tool_search" and item.get("execution") == "client":
        return Tool(
            kind,
            "openai-responses",
            path,
            item,
            item,
            ("parameters",) if item.get("parameters") else None,
        )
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
    return Tool(
        _name(item, path),
        dialect,
        path,
        item,
        item,
        schema_path,
        has_typed_schema=dialect == "gemini" and schema_path == ("parameters",),
        is_strict_by_default=dialect == "openai-responses",
    )


def changed_dialect(old: Tool, new: Tool) -> bool:
    """An MCP tool is read as Anthropic's, so going between those two changes nothing."""
    return old.dialect != new.dialect and {old.dialect, new.dialect} != {"mcp", "anthropic"}


def _members(item: dict[str, Json], key: str, path: tuple[str | int, ...]) -> list[Json]:
    members = item.get(key)
    if not isinstance(members, list) or not all(isinstance(member, dict) for member in members):
        raise BlockError(f'"{key}" in item {path[0]} is not an array of objects')
    return members


def _name(declaration: dict[str, Json], path: tuple[str | int, ...]) -> str:
    if not isinstance(name := declaration.get("name"), str):
        raise BlockError(f"a tool in item {path[0]} has no name")
    return name
