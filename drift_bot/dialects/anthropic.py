"""Anthropic's Messages API, which Bedrock, Vertex and several other hosts serve too."""

import re
from collections.abc import Iterator
from itertools import pairwise

from drift_bot.block import Block, Form, Json, JsonObject, Tool, compact, objects, value_at
from drift_bot.block.schema.document import Document
from drift_bot.dialects import field_rules, schema_rules, turn_rules
from drift_bot.dialects.dialect import Answer, Dialect, Refusal, Refusals, Reply
from drift_bot.dialects.hosts import MODELS, Destination

_MOST_MARKERS = 4


def _recognises(body: JsonObject) -> bool:
    if "anthropic_version" in body or ("system" in body and "messages" in body):
        return True
    tools = objects(body.get("tools"))
    if any("function" in tool for tool in tools):
        return False  # Claude is being asked through a copy of Chat Completions.
    has_own_tools = any("input_schema" in tool for tool in tools)
    return has_own_tools or str(body.get("model")).startswith("claude")


def thinking_of(model: str | None, thinking: Json, answer: Answer) -> str | None:
    """Give the text of the answer's thinking block, or None if it has no such block."""
    if not answer.reasons(model, value_at(thinking, "type")):
        return None
    display = value_at(thinking, "display")
    if not display and re.search(MODELS["omits_thinking"], model or ""):
        display = "omitted"
    return "" if display == "omitted" else answer.thought


def _reply(form: Form, answer: Answer) -> Reply:
    message = {
        "id": answer.id("msg"),
        "type": "message",
        "role": "assistant",
        "model": form.model or "model",
        "content": list(_content(form, answer)),
        "stop_reason": "tool_use" if answer.calls else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }
    if form.path.endswith("/invoke-with-response-stream"):
        return Reply.aws_chunks(_events(message))
    if form.body.get("stream") is True or form.path.endswith(":streamRawPredict"):
        return Reply.server_sent(_events(message), named_by="type")
    return Reply.json(message)


def _content(form: Form, answer: Answer) -> Iterator[JsonObject]:
    thinking = thinking_of(form.model, form.body.get("thinking"), answer)
    if thinking is not None:
        yield {"type": "thinking", "thinking": thinking, "signature": answer.signature}
    if answer.text:
        yield {"type": "text", "text": answer.text}

    # Claude finds a deferred tool before it calls it, and the program must send that search back.
    tools = objects(form.body.get("tools"))
    searches = [tool for tool in tools if str(tool.get("type")).startswith("tool_search_tool")]
    deferred = [tool.get("name") for tool in tools if tool.get("defer_loading")]
    found = [call.name for call in answer.calls if call.name in deferred]
    if searches and found:
        search_id = answer.id("srvtoolu")
        search = {"name": searches[0].get("name"), "input": {"query": found[0]}}
        yield {"type": "server_tool_use", "id": search_id, **search}
        references = [{"type": "tool_reference", "tool_name": name} for name in found]
        result = {"type": "tool_search_tool_search_result", "tool_references": references}
        yield {"type": "tool_search_tool_result", "tool_use_id": search_id, "content": result}

    for call_id, call in answer.calls_by_id:
        yield {"type": "tool_use", "id": call_id, "name": call.name, "input": call.arguments}


def _events(message: JsonObject) -> Iterator[Json]:
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        # A block starts with some of its fields empty, and deltas then fill them.
        start = dict(block)
        deltas = []
        for field in filter(block.get, ("thinking", "signature", "text")):
            start[field] = ""
            deltas.append({"type": f"{field}_delta", field: block[field]})
        if "input" in block:
            start["input"] = {}
            arguments = compact(block["input"]).decode()
            deltas.append({"type": "input_json_delta", "partial_json": arguments})
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 1}}
    yield {"type": "message_stop"}


def _refusals(block: Block, form: Form, to: Destination) -> Refusals:
    yield from claude_refusals(block, form, to)
    yield from field_rules.refused_settings(block, form, to.model, "anthropic")
    yield from marker_refusals(form, to)
    # Gateways take a marker on a whole message, and the Messages API does not.
    for place, turn in _placed("messages", form.turns):
        if _marker_on(turn):
            yield _misplaced("a cache marker on a message, and not on one of its blocks", place)
    yield from turn_rules.unpaired_calls(form)
    yield from turn_rules.illegal_call_ids(form, "[a-zA-Z0-9_-]+")
    yield from turn_rules.empty_texts(form)
    if document := schema_rules.output_schema(form):
        refusals = list(schema_rules.anthropic_strict(document, "the output schema"))
        refusals += schema_rules.dangling(document)
        tools = [Document(tool) for tool in block.tools if schema_rules.is_strict(tool)]
        # If the tools are over a limit by themselves, their own finding says so.
        if not any(schema_rules.anthropic_totals(tools, "")):
            noun = "strict tools and the output schema"
            refusals += schema_rules.anthropic_totals([*tools, document], noun)
        yield from schema_rules.under("/output_schema", refusals)


def claude_refusals(block: Block, form: Form, to: Destination) -> Refusals:
    """Find what Claude refuses, in this API or in Bedrock's."""
    yield from field_rules.refused_settings(block, form, to.model, "claude")
    settings = field_rules.flat_settings(form)
    budget = settings.get("thinking.budgetTokens")
    most = settings.get("maxTokens")
    # Interleaved thinking has one budget for several replies.
    is_interleaved = "interleaved" in f"{form.request.headers} {settings.get('anthropicBeta')}"
    if isinstance(budget, int) and isinstance(most, int) and budget >= most and not is_interleaved:
        yield Refusal("unsupported-setting", "a thinking budget not below max_tokens", budget)
    for part in form.parts:
        on_bedrock = value_at(part.content, "reasoningContent", "reasoningText")
        is_thought = on_bedrock or part.content.get("type") == "thinking"
        if is_thought and not value_at(on_bedrock or part.content, "signature"):
            yield Refusal("reasoning-altered", "thinking without its signature", part.place)


def thinking_refusals(found: Refusals, head: Form) -> Refusals:
    """Claude refuses altered thinking. Where it is only missing, it often just stops thinking.

    https://platform.claude.com/docs/en/build-with-claude/thinking
    """
    return [each._replace(uncertain=each.rule != "reasoning-altered") for each in found]


def marker_refusals(form: Form, to: Destination) -> Refusals:
    """Too many cache markers, or some in the wrong place.

    https://platform.claude.com/docs/en/build-with-claude/prompt-caching
    """
    blocks = _prompt_blocks(form)
    marked = {place: block for place, block in blocks if _marker_on(block)}
    for place, block in marked.items():
        yield from _marked_block_refusals(block, place)

    if _marker_on(form.body):
        yield from _marked_block_refusals(form.body, "the top level")
        if to.host.name == "Bedrock" and "mantle" not in (form.request.host or ""):
            yield _misplaced("a top-level cache marker on bedrock-runtime", "the top level")
        # It stands for a marker on the last block, and adds nothing to one that is there.
        place, last = blocks[-1] if blocks else ("", {})
        if place not in marked:
            marked["the top level"] = form.body
        elif _lasts_an_hour(last) != _lasts_an_hour(form.body):
            problem = "the top-level cache marker and the last block's have different lifetimes"
            yield _misplaced(problem, place)
    for earlier, later in pairwise(marked):
        if _lasts_an_hour(marked[later]) and not _lasts_an_hour(marked[earlier]):
            yield _misplaced("a one-hour cache marker after a five-minute one", later)
    if len(marked) > _MOST_MARKERS:
        yield Refusal("too-many-markers", f"more than {_MOST_MARKERS} cache markers", list(marked))


def _marked_block_refusals(block: JsonObject, place: str) -> Refusals:
    if block.get("defer_loading"):
        yield _misplaced("a cache marker on a deferred tool", place)
    elif block.get("type") in ("thinking", "redacted_thinking"):
        yield _misplaced("a cache marker on a thinking block", place)
    elif block.get("text") == "":
        yield _misplaced("a cache marker on an empty text block", place)
    marker = block.get("cache_control")
    has_lifetime = value_at(marker, "ttl") in (None, "5m", "1h")
    if marker and not (has_lifetime and value_at(marker, "type") == "ephemeral"):
        yield Refusal("malformed-request", "a cache marker of an unknown type or lifetime", place)


def _misplaced(problem: str, place: str) -> Refusal:
    return Refusal("misplaced-marker", problem, place)


def _prompt_blocks(form: Form) -> list[tuple[str, JsonObject]]:
    """List all that can carry a marker, each after its place, in the order of the prompt."""
    tools = form.body.get("tools") or value_at(form.body, "toolConfig", "tools")
    blocks = _placed("tools", tools) + _placed("system", form.body.get("system"))
    for turn_place, turn in _placed("messages", form.turns):
        if isinstance(turn.get("content"), str):
            blocks.append((turn_place, {"text": turn["content"]}))
        for place, block in _placed(f"{turn_place}.content", turn.get("content")):
            blocks += [*_placed(f"{place}.content", block.get("content")), (place, block)]
    return blocks


def _placed(place: str, values: Json) -> list[tuple[str, JsonObject]]:
    members = enumerate(values if isinstance(values, list) else ())
    return [(f"{place}[{index}]", each) for index, each in members if isinstance(each, dict)]


def _marker_on(block: JsonObject) -> Json:
    return block.get("cache_control") or block.get("cachePoint")


def _lasts_an_hour(block: JsonObject) -> bool:
    return bool(value_at(_marker_on(block), "ttl") == "1h")


def _tool_refusals(document: Document, to: Destination) -> Refusals:
    yield from schema_rules.illegal_name(document, "[a-zA-Z0-9_-]{1,128}")
    yield from schema_rules.root_not_object(document)
    yield from schema_rules.at_root(document, schema_rules.UNIONS)
    yield from schema_rules.not_2020_12(document)
    # Only the outermost parameters' names are checked.
    pattern = "[a-zA-Z0-9_.-]{1,64}"
    for name, schema in document.root.get("properties", {}).items():
        if not re.fullmatch(pattern, name):
            problem = f"a parameter's name does not match {pattern}"
            yield Refusal("illegal-parameter-name", problem, name, schema.pointer, reported=True)
    if schema_rules.is_strict(document.tool):
        yield from schema_rules.anthropic_strict(document, "a strict tool")


def _list_refusals(tools: list[Tool]) -> Refusals:
    strict = list(filter(schema_rules.is_strict, tools))
    yield from schema_rules.over_limit("strict tools", len(strict), 20)
    yield from schema_rules.anthropic_totals(map(Document, strict), "strict tools")


MESSAGES = Dialect(
    name="anthropic",
    paths=r"/messages$|/publishers/anthropic/.*:(stream)?[rR]awPredict$"
    r"|/model/.*(claude|arn:aws).*/invoke(-with-response-stream)?$",
    needs=("model", "anthropic_version", "max_tokens"),
    recognises=_recognises,
    reply=_reply,
    refusals=_refusals,
    tool_refusals=_tool_refusals,
    list_refusals=_list_refusals,
    reasoning_refusals=thinking_refusals,
    refuses_foreign_fields=True,
)
