"""From a tool list, a request body or a file of saved requests to a `Block`, and back."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import urlsplit

import msgspec

from drift_bot.block import Block, BlockError, BlockTooLarge, Breakpoint, Json, JsonObject, Request
from drift_bot.block.encoding import as_object, children, first, objects, value_at, without
from drift_bot.block.model import DialectName, Tool
from drift_bot.dialects.read_prompt import loaded_tools, split_marker
from drift_bot.dialects.read_request import is_request, read
from drift_bot.dialects.read_settings import kept_headers

MAX_TOOLS = 20_000
MAX_DEPTH = 128
MAX_REQUESTS = 1000

_Path = tuple[str | int, ...]
_GEMINI_GROUPS = ("functionDeclarations", "function_declarations")
_GEMINI_SCHEMAS = ("parameters", "parametersJsonSchema", "parameters_json_schema")
# Of all that an MCP server lists about a tool, a client sends only these to the model.
_MCP_FORWARDED = ("name", "description", "inputSchema")


def parse_block(document: Json) -> Block:
    """Read a tool list, a `tools/list` reply, one or more bodies, or what `saved_form` gives."""
    if (requests := _saved_requests(document)) is not None:
        return parse_requests(requests)
    _check_depth(document)
    if isinstance(document, list):
        return _parse_tools(document)
    body = as_object(document)
    # One of Gemini's groups of functions may be saved without the list around it.
    if body.keys() & _GEMINI_GROUPS:
        return _parse_tools([body])
    # A `tools/list` reply may be saved with or without its JSON-RPC envelope.
    for reply in (body, as_object(body.get("result"))):
        if _is_mcp_reply(reply):
            return _parse_mcp_reply(reply)
    request = Request(body)
    listed = _listed_tools(body)
    if is_request(body) and (listed is not None or read(request).turns_key):
        return _parse_request(request)
    if listed is None:
        raise BlockError('expected a JSON array of tools, or an object with a "tools" array')
    return _parse_tools(listed)


def parse_requests(requests: Sequence[Request]) -> Block:
    """Read one agent's requests, in order. The first gives the block its tools."""
    if len(requests) > MAX_REQUESTS:
        raise BlockTooLarge(f"more than the limit of {MAX_REQUESTS:,} requests")
    if not requests:
        raise BlockError("the list of requests is empty")
    opening, *later = map(_parse_request, requests)
    return replace(opening, later=tuple(later))


def saved_form(block: Block) -> Json:
    """Make a document that `parse_block` turns back into `block`."""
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


def has_tools(body: JsonObject) -> bool:
    return bool(_listed_tools(body))


def with_items(body: JsonObject, block: Block, items: list[Json]) -> JsonObject:
    """Put `items` into `body` in place of the block's own. Cache markers stay where they are."""
    listed = _listed_tools(body)
    if not listed:
        return body
    rewritten = list(listed)
    # Bedrock's markers are items of the list, and the other APIs' are fields of a tool.
    places = [index for index, sent in enumerate(listed) if sent.keys() != {"cachePoint"}]
    for index, was, now in zip(places, block.items, items, strict=False):
        # All that was sent and is not in the block's item is a marker.
        markers = {key: value for key, value in listed[index].items() if was.get(key) != value}
        rewritten[index] = now | markers
    for key in ("tools", "functions"):
        if body.get(key) is listed:
            return body | {key: rewritten}
    return body | {"toolConfig": body["toolConfig"] | {"tools": rewritten}}


def _saved_requests(document: Json) -> list[Request] | None:
    """Read the requests in a document, or give None for a tool list or one bare body."""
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
    # A saved request may hold credentials, which must not reach a report.
    return [replace(each, headers=kept_headers(each.headers.items())) for each in requests]


def _has_turns(item: Json) -> bool:
    return isinstance(item, dict) and "name" not in item and bool(read(Request(item)).turns_key)


def _is_saved_request(item: Json) -> bool:
    body = value_at(item, "body")
    return isinstance(body, dict) and ("path" in item or "url" in item or _has_turns(body))


def _with_address(saved: Json) -> Json:
    """Write a saved request's host and path as a capture would, however a person wrote them."""
    if not isinstance(saved, dict):
        return saved
    url = urlsplit(str(saved.get("url") or ""))
    host = saved.get("host") or url.hostname
    path = saved.get("path") or url.path or None
    if isinstance(host, str):
        # It may be written as "https://API.example:443".
        host = urlsplit(host if "//" in host else f"//{host}").hostname
    if isinstance(path, str):
        path = path.partition("?")[0]
    return saved | {"host": host, "path": path}


def _listed_tools(body: JsonObject) -> list[Json] | None:
    """Find the body's list of tools. If it has several, one that is not empty comes first."""
    candidates = (body.get("tools"), value_at(body, "toolConfig", "tools"), body.get("functions"))
    return max((each for each in candidates if isinstance(each, list)), key=bool, default=None)


def _is_mcp_reply(reply: JsonObject) -> bool:
    # The Responses API has `instructions` too, so then only the tools themselves can tell.
    listed = reply.get("tools")
    if not isinstance(listed, list) or is_request(without(reply, "instructions")):
        return False
    has_schemas = any(value_at(item, "inputSchema") is not None for item in listed)
    return "instructions" not in reply or has_schemas or not listed


def _parse_mcp_reply(reply: JsonObject) -> Block:
    if reply.get("nextCursor"):
        raise BlockError("this is one page of a longer list; join all of its pages")
    if not isinstance(reply.get("instructions"), str | None):
        raise BlockError('"instructions" is not a string')
    return replace(_parse_tools(reply["tools"]), instructions=reply.get("instructions"))


def _parse_request(request: Request) -> Block:
    form = read(request)
    listed = _listed_tools(form.body) or []
    _check_depth([listed, form.output_schema])
    dialect: DialectName | None = None
    if form.api == "ai-gateway":
        dialect = "ai-gateway"
    # The older list of Chat Completions has no envelopes, and so looks like Gemini's.
    elif listed is form.body.get("functions"):
        dialect = "openai-chat"
    loaded = _parse_tools(loaded_tools(form.turns)).tools
    return replace(_parse_tools(listed, dialect), form=form, loaded_tools=loaded)


def _check_depth(value: Json, depth: int = 0) -> None:
    """A report holds values of a schema, and must itself stay within the limit on nesting."""
    if depth > MAX_DEPTH:
        raise BlockTooLarge(f"nested deeper than the limit of {MAX_DEPTH} levels")
    for _, member in children(value):
        _check_depth(member, depth + 1)


def _parse_tools(listed: list[Json], dialect: DialectName | None = None) -> Block:
    """Read a list of tools. `dialect` is given where the tools alone do not tell it."""
    items: list[Json] = []
    tools: list[Tool] = []
    breakpoints: list[Breakpoint] = []
    # An MCP tool with no schema has nothing but its neighbours to tell its dialect.
    from_mcp = any("inputSchema" in item for item in objects(listed))
    for index, item in enumerate(listed):
        if not isinstance(item, dict):
            raise BlockError(f"item {index} of the tool list is not a JSON object")
        # Bedrock's marker is an item of its own. Markers are no part of a block's bytes, so moving
        # one does not change the fingerprint.
        if item.keys() == {"cachePoint"}:
            breakpoints.append(Breakpoint(len(items), item["cachePoint"]))
            continue
        bare = without(item, "cache_control")
        marker = item.get("cache_control")
        if dialect == "ai-gateway":
            bare, marker = split_marker(item)
        path = (len(items),)
        if dialect:
            tool = _flat_tool(bare, dialect, path, "inputSchema", "parameters")
            tools.append(replace(tool, builtin=bare.get("type", "function") != "function"))
        elif "inputSchema" in bare or (from_mcp and not without(bare, *_MCP_FORWARDED)):
            tools.append(_mcp_tool(bare, path))
            bare = tools[-1].value
        else:
            tools += _tools_in(bare, path)
        items.append(bare)
        if marker:
            breakpoints.append(Breakpoint(len(items), marker))
        if len(tools) > MAX_TOOLS:
            raise BlockTooLarge(f"more than the limit of {MAX_TOOLS:,} tools")
    return Block(items, tuple(tools), tuple(breakpoints))


def _mcp_tool(listed: JsonObject, path: _Path) -> Tool:
    """Spell an MCP tool as a client forwards it to Claude. Fingerprints are made from that."""
    name = _name(listed, path)
    schema = listed.get("inputSchema")
    value = {"name": name, "description": listed.get("description") or "", "input_schema": schema}
    # A Bedrock tool spec outside its envelope looks like an MCP tool too.
    is_wrapped = as_object(schema).keys() == {"json"}
    schema_path = ("input_schema", "json") if is_wrapped else ("input_schema",)
    others = without(listed, *_MCP_FORWARDED)
    return Tool(name, "mcp", path, value, value, schema_path, mcp_fields=others)


def _tools_in(item: JsonObject, path: _Path) -> Iterator[Tool]:
    """One item can hold several: Gemini groups its functions, and OpenAI has namespaces."""
    # Gemini's SDK objects, when dumped, spell out every field that is not set.
    given = {key: value for key, value in item.items() if value is not None}
    if group := first(key for key in _GEMINI_GROUPS if key in given):
        for member, place in _members(item, group, path):
            yield _flat_tool(member, "gemini", place, *_GEMINI_SCHEMAS)
        for key, value in without(given, group).items():
            settings = value if isinstance(value, dict) else {key: value}
            yield _builtin(key, "gemini", (*path, key), settings)
    elif item.get("type") == "namespace":
        yield _builtin(_name(item, path), "openai-responses", path, without(item, "tools"))
        for member, place in _members(item, "tools", path):
            tool = _single_tool(member, place)
            yield replace(tool, name=f"{item['name']}.{tool.name}")
    else:
        yield _single_tool(item, path)


def _single_tool(item: JsonObject, path: _Path) -> Tool:
    kind = item.get("type")
    # The order matters: the envelopes come first, and a bare name is the weakest sign.
    if isinstance(spec := item.get("toolSpec"), dict):
        has_schema = "json" in as_object(spec.get("inputSchema"))
        schema_path = ("toolSpec", "inputSchema", "json") if has_schema else None
        return Tool(_name(spec, path), "bedrock", path, item, spec, schema_path)
    for envelope in ("function", "custom"):
        if isinstance(inner := item.get(envelope), dict):
            inner_path = (envelope, "parameters") if "parameters" in inner else None
            return Tool(_name(inner, path), "openai-chat", path, item, inner, inner_path)
    if "input_schema" in item:
        return _flat_tool(item, "anthropic", path, "input_schema")
    if kind in ("function", "custom"):
        return _flat_tool(item, "openai-responses", path, "parameters")
    if kind is None and "name" in item:
        return _flat_tool(item, "gemini", path, *_GEMINI_SCHEMAS)
    if kind == "tool_search" and item.get("execution") == "client":
        # The program runs this search itself, so it is called like one of the program's tools.
        own_path = ("parameters",) if item.get("parameters") else None
        return Tool(kind, "openai-responses", path, item, item, own_path)

    # What is left is a provider's own tool, known by its type or else by its keys.
    if isinstance(kind, str) and kind != "object":
        if label := item.get("server_label") or item.get("mcp_server_name"):
            kind = f"{kind}:{label}"
        dialect: DialectName = "anthropic" if "name" in item else "openai-responses"
        return _builtin(str(item.get("name") or kind), dialect, path, item)
    keys = sorted(key for key, value in item.items() if value is not None)
    if kind is None and keys and all(isinstance(item[key], dict) for key in keys):
        dialect = "bedrock" if "systemTool" in item else "gemini"
        return _builtin("+".join(keys), dialect, path, item)
    raise BlockError(f"item {path[0]} is not a tool in any known dialect: it has no name or type")


def _builtin(name: str, dialect: DialectName, path: _Path, value: JsonObject) -> Tool:
    return Tool(name, dialect, path, value, value, None, builtin=True)


def _flat_tool(item: JsonObject, dialect: DialectName, path: _Path, *schema_keys: str) -> Tool:
    """Read a tool with no envelope. Its schema is under the first of `schema_keys` that it has."""
    schema_path = first((key,) for key in schema_keys if item.get(key) is not None)
    typed = dialect == "gemini" and schema_path == ("parameters",)
    return Tool(_name(item, path), dialect, path, item, item, schema_path, has_typed_schema=typed)


def _members(item: JsonObject, key: str, path: _Path) -> list[tuple[JsonObject, _Path]]:
    members = objects(item.get(key))
    if members != item.get(key):
        raise BlockError(f'"{key}" in item {path[0]} is not an array of objects')
    return [(member, (*path, key, index)) for index, member in enumerate(members)]


def _name(declaration: JsonObject, path: _Path) -> str:
    if not isinstance(name := declaration.get("name"), str):
        raise BlockError(f"a tool in item {path[0]} has no name")
    return name
