"""Anthropic's Messages API, which Bedrock, Vertex and several other hosts serve too."""

import re
from collections.abc import Iterator

from drift_bot.block.encoding import Json, compact
from drift_bot.block.form import Form
from drift_bot.block.model import Block, Tool
from drift_bot.block.request import value_at
from drift_bot.block.schema.document import Document
from drift_bot.dialects import schema_rules, strict_mode, turn_rules, wire
from drift_bot.dialects.claude_markers import marked_messages, marker_refusals
from drift_bot.dialects.dialect import Answer, Body, Dialect, Headers, Reply
from drift_bot.dialects.hosts import Destination
from drift_bot.dialects.parts import objects
from drift_bot.dialects.refusal import Refusal, over_limit, refusal_of
from drift_bot.dialects.refused_settings import flat_settings, refused_settings

CLAUDE_4_7_ON = re.compile(r"claude-([a-z]+-(4[-.][7-9]|[5-9])\b|mythos)")


def _recognises(body: Body) -> bool:
    if "anthropic_version" in body or ("system" in body and "messages" in body):
        return True
    tools = objects(body.get("tools"))
    if any("input_schema" in tool or "function" in tool for tool in tools):
        return not any("function" in tool for tool in tools)
    return str(body.get("model")).startswith("claude")


def thinking_of(model: str | None, thinking: Json, answer: Answer) -> str | None:
    """The text of the answer's thinking block, or None if it has no such block."""
    kind = value_at(thinking, "type")
    if not answer.reasons(model, None if kind is None else kind in ("enabled", "adaptive")):
        return None
    # From 4.7 on, Claude sends the signature alone unless it is asked for the text.
    usual = "omitted" if CLAUDE_4_7_ON.search(model or "") else "summarized"
    is_omitted = (value_at(thinking, "display") or usual) == "omitted"
    return "" if is_omitted else answer.thought


def _reply(form: Form, answer: Answer, headers: Headers) -> Reply:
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
    path = form.request.path or ""
    if path.endswith("/invoke-with-response-stream"):
        return wire.aws_chunks(_events(message))
    if form.body.get("stream") is True or path.endswith(":streamRawPredict"):
        return wire.server_sent(_events(message), named_by="type")
    return wire.plain(message)


def _content(form: Form, answer: Answer) -> Iterator[Body]:
    thinking = thinking_of(form.model, form.body.get("thinking"), answer)
    if thinking is not None:
        yield {"type": "thinking", "thinking": thinking, "signature": answer.signature}
    if answer.text:
        yield {"type": "text", "text": answer.text}
    yield from _tool_search(form, answer)
    for call_id, call in answer.calls_by_id:
        yield {"type": "tool_use", "id": call_id, "name": call.name, "input": call.arguments}


def _tool_search(form: Form, answer: Answer) -> Iterator[Body]:
    """Claude finds a deferred tool before it calls it, and the program must send that back."""
    tools = objects(form.body.get("tools"))
    searches = [tool for tool in tools if str(tool.get("type")).startswith("tool_search_tool")]
    deferred = [tool.get("name") for tool in tools if tool.get("defer_loading")]
    found = [call.name for call in answer.calls if call.name in deferred]
    if not searches or not found:
        return
    search_id = answer.id("srvtoolu")
    search = {"name": searches[0].get("name"), "input": {"query": found[0]}}
    yield {"type": "server_tool_use", "id": search_id, **search}
    references = [{"type": "tool_reference", "tool_name": name} for name in found]
    result = {"type": "tool_search_tool_search_result", "tool_references": references}
    yield {"type": "tool_search_tool_result", "tool_use_id": search_id, "content": result}


def _events(message: Body) -> Iterator[Json]:
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        emptied, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | emptied}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 1}}
    yield {"type": "message_stop"}


def _in_pieces(block: Body) -> tuple[Body, list[Json]]:
    """The fields with which a block starts empty, and the deltas that fill them."""
    if block["type"] == "thinking":
        deltas = [{"type": "signature_delta", "signature": block["signature"]}]
        if block["thinking"]:
            deltas.insert(0, {"type": "thinking_delta", "thinking": block["thinking"]})
        return {"thinking": "", "signature": ""}, deltas
    if "input" in block:
        arguments = compact(block["input"]).decode()
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
    return {}, []


def claude_refusals(block: Block, form: Form, destination: Destination) -> Iterator[Refusal]:
    """What Claude refuses, in this API or in Bedrock's."""
    yield from refused_settings(block, form, destination.model, "claude")
    settings = flat_settings(form)
    budget, most = settings.get("thinking.budgetTokens"), settings.get("maxTokens")
    # Interleaved thinking has one budget for several replies.
    is_interleaved = "interleaved" in f"{form.request.headers} {settings.get('anthropicBeta')}"
    if isinstance(budget, int) and isinstance(most, int) and budget >= most and not is_interleaved:
        yield refusal_of("unsupported-setting", "a thinking budget not below max_tokens", budget)
    for part in form.parts:
        thought = value_at(part.content, "reasoningContent", "reasoningText") or part.content
        is_thought = thought is not part.content or part.content.get("type") == "thinking"
        if is_thought and not value_at(thought, "signature"):
            yield refusal_of("reasoning-altered", "thinking without its signature", part.place)


def thinking_refusals(base: Form, head: Form) -> Iterator[Refusal]:
    """Claude refuses altered thinking. Where it is only missing, it often just stops thinking.

    https://platform.claude.com/docs/en/build-with-claude/thinking
    """
    for each in turn_rules.reasoning_refusals(base, head):
        yield each._replace(uncertain=each.rule != "reasoning-altered")


def _refusals(block: Block, form: Form, destination: Destination) -> Iterator[Refusal]:
    yield from claude_refusals(block, form, destination)
    yield from refused_settings(block, form, destination.model, "anthropic")
    yield from marker_refusals(form, destination)
    yield from marked_messages(form)
    yield from turn_rules.unpaired_calls(form)
    yield from turn_rules.illegal_call_ids(form, "[a-zA-Z0-9_-]+")
    yield from turn_rules.empty_texts(form)
    if schema := strict_mode.output_schema_tool(form):
        document = Document(schema)
        found = [
            *strict_mode.anthropic_strict(document, schema.name),
            *schema_rules.dangling(document),
        ]
        tools = [Document(tool) for tool in block.tools if schema_rules.is_strict(tool)]
        if not any(strict_mode.anthropic_totals(tools, "")):  # else the tools' own finding says it
            noun = f"strict tools and {schema.name}"
            found += strict_mode.anthropic_totals([*tools, document], noun)
        yield from strict_mode.in_output_schema(found)


def _tool_refusals(tool: Tool, document: Document, destination: Destination) -> Iterator[Refusal]:
    yield from schema_rules.illegal_name(tool, "[a-zA-Z0-9_-]{1,128}")
    yield from schema_rules.root_not_object(tool, document)
    yield from schema_rules.root_unions(document, reported=True)
    yield from schema_rules.not_2020_12(document)
    pattern = "[a-zA-Z0-9_.-]{1,64}"
    for name, schema in document.root.get("properties", {}).items():  # only the outermost
        if not re.fullmatch(pattern, name):
            problem = f"a parameter's name does not match {pattern}"
            yield schema_rules.refusal_at(
                schema, "illegal-parameter-name", problem, name, reported=True
            )
    if schema_rules.is_strict(tool):
        yield from strict_mode.anthropic_strict(document, "a strict tool")


def _list_refusals(tools: list[Tool]) -> Iterator[Refusal]:
    strict = [tool for tool in tools if schema_rules.is_strict(tool)]
    yield from over_limit("strict tools", len(strict), 20)
    yield from strict_mode.anthropic_totals(map(Document, strict), "strict tools")


MESSAGES = Dialect(
    name="anthropic",
    paths=r"/messages$|/publishers/anthropic/.*:(stream)?[rR]awPredict$"
    r"|/model/.*(claude|arn:aws).*/invoke(-with-response-stream)?$",
    needs=("model", "anthropic_version", "max_tokens"),
    recognises=_recognises,
    reply=_reply,
    side_calls={r"/messages/count_tokens$|/count-tokens:rawPredict$": {"input_tokens": 1}},
    refusals=_refusals,
    tool_refusals=_tool_refusals,
    list_refusals=_list_refusals,
    reasoning_refusals=thinking_refusals,
    refuses_foreign_fields=True,
)
