"""Gemini's generateContent with its explicit caches, and its Interactions API."""

import re
from collections.abc import Iterator

from drift_bot.block.encoding import Json, camel_case, compact
from drift_bot.block.form import Form
from drift_bot.block.model import Block, Tool
from drift_bot.block.request import value_at
from drift_bot.block.schema.document import Document, reachable
from drift_bot.dialects import schema_rules, strict_mode, turn_rules, wire
from drift_bot.dialects.dialect import Answer, Body, Dialect, Headers, Reply
from drift_bot.dialects.hosts import Destination
from drift_bot.dialects.parts import camel_value_at, objects
from drift_bot.dialects.refusal import Refusal, over_limit, refusal_of
from drift_bot.dialects.refused_settings import refused_settings

_GROUNDING = {
    "groundingChunks": [{"web": {"uri": "https://example.com/", "title": "example.com"}}],
    "groundingSupports": [],
    "webSearchQueries": [],
}


def _generate_content(form: Form, answer: Answer, headers: Headers) -> Reply:
    path = form.request.path or ""
    if path.endswith("/cachedContents"):
        name = f"cachedContents/{answer.id('cache')}"
        model = form.body.get("model")
        return wire.plain({"name": name, "model": model, "expireTime": "2100-01-01T00:00:00Z"})

    calls: list[Body] = [
        {"functionCall": {"id": call_id, "name": call.name, "args": call.arguments}}
        for call_id, call in answer.calls_by_id
    ]
    parts = calls
    if answer.text or not calls:
        parts = [{"text": answer.text}, *calls]
    thinking = camel_value_at(form.body, "generationConfig", "thinkingConfig")
    asked = camel_value_at(thinking, "thinkingBudget") != 0 if thinking else None
    if answer.reasons(form.model, asked):
        # Of several calls, only the first is signed.
        (calls or parts)[0]["thoughtSignature"] = answer.signature
        if camel_value_at(thinking, "includeThoughts"):
            parts = [{"text": answer.thought, "thought": True}, *parts]
    candidate: Body = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    tools = objects(form.body.get("tools"))
    if any(camel_value_at(tool, "googleSearch") is not None for tool in tools):
        candidate["groundingMetadata"] = _GROUNDING  # programs that search go on to read it
    document = {
        "candidates": [candidate],
        "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
        "modelVersion": form.model or "model",
        "responseId": answer.id("resp"),
    }
    if path.endswith(":streamGenerateContent"):
        return wire.server_sent([document])
    return wire.plain(document)


def _interaction(form: Form, answer: Answer, headers: Headers) -> Reply:
    steps: list[Json] = []
    level = value_at(form.body, "generation_config", "thinking_level")
    if answer.reasons(form.model, True if level else None):
        steps.append({"type": "thought", "signature": answer.signature})
    if answer.text:
        steps.append({"type": "model_output", "content": [{"type": "text", "text": answer.text}]})
    for call_id, call in answer.calls_by_id:
        made = {"id": call_id, "name": call.name, "arguments": call.arguments}
        steps.append({"type": "function_call", **made})
    status = "requires_action" if answer.calls else "completed"
    outcome = {"id": answer.id("interaction"), "model": form.model, "status": status}
    if form.body.get("stream") is True:
        return wire.server_sent(_interaction_events(outcome, steps), named_by="event_type")
    return wire.plain({**outcome, "steps": steps})


def _interaction_events(outcome: Body, steps: list[Json]) -> Iterator[Json]:
    yield {"event_type": "interaction.created", "interaction": outcome | {"status": "in_progress"}}
    for index, step in enumerate(steps):
        start = {"type": step["type"]}
        if step["type"] == "function_call":
            start = step | {"arguments": {}}
            delta = {"type": "arguments_delta", "arguments": compact(step["arguments"]).decode()}
        elif step["type"] == "thought":
            delta = {"type": "thought_signature", "signature": step["signature"]}
        else:
            [delta] = step["content"]
        yield {"event_type": "step.start", "index": index, "step": start}
        yield {"event_type": "step.delta", "index": index, "delta": delta}
        yield {"event_type": "step.stop", "index": index}
    yield {"event_type": "interaction.completed", "interaction": outcome}


def unsigned_calls(form: Form, destination: Destination) -> Iterator[Refusal]:
    """https://ai.google.dev/gemini-api/docs/thought-signatures"""
    if not re.search(r"gemini-[3-9]", destination.model):
        return
    for reply in turn_rules.current_replies(form):
        first = next((part for part in reply if part.kind == "call"), None)
        if first is None or first.content.get("thoughtSignature"):
            continue
        if not value_at(first.content, "extra_content", "google", "thought_signature"):
            problem = "a call of the current turn without its thought signature"
            found = refusal_of("reasoning-missing", problem, first.place)
            yield found._replace(instance=str(first.content.get("name")))


def _refusals(block: Block, form: Form, destination: Destination) -> Iterator[Refusal]:
    yield from refused_settings(block, form, destination.model, "gemini")
    yield from unsigned_calls(form, destination)
    # Its ids are optional, and clients give them to a call or to its result alone.
    yield from turn_rules.by_reports(
        turn_rules.unpaired_calls(form, results_first=False, by_id=False)
    )
    for turn in objects(form.turns):
        if turn.get("parts") in ([], [{"text": ""}]):
            yield refusal_of("malformed-request", "an empty turn", turn["parts"], uncertain=True)
    if typed := camel_value_at(form.body, "generationConfig", "responseSchema"):
        found = schema_rules.outside_gemini_schema(typed, _is_on_vertex(destination))
        yield from strict_mode.in_output_schema(found)


def _reasoning_refusals(base: Form, head: Form) -> Iterator[Refusal]:
    """Before version 3 a signature is optional. From then on, `unsigned_calls` finds a lost one."""
    # An alias, such as `gemini-flash-latest`, may stand for either.
    has_version = re.search(r"gemini-\d", head.model or "")
    is_alias = bool(head.model) and not has_version
    for each in turn_rules.reasoning_refusals(base, head):
        if is_alias or each.rule == "reasoning-altered":
            yield each


def _tool_refusals(tool: Tool, document: Document, destination: Destination) -> Iterator[Refusal]:
    yield from schema_rules.illegal_name(tool, "[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}")
    roots = reachable([document.root], ("allOf", "anyOf"))
    if tool.schema and not any(schema.get("type") == ["object"] for schema in roots):
        yield from schema_rules.root_not_object(tool, document)
    # `parametersJsonSchema` takes any schema. Many clients send an MCP tool's under `parameters`.
    if tool.schema and tool.schema_path in (("parameters",), ("input_schema",)):
        yield from schema_rules.outside_gemini_schema(tool.schema, _is_on_vertex(destination))
    if tool.has_typed_schema and destination.host.is_platform and destination.is_captured:
        # https://github.com/google/adk-python/issues/3313
        for schema in document.schemas.values():
            keywords = set(map(camel_case, schema_rules.written(schema)))
            if "anyOf" in keywords and len(keywords) > 1:
                problem = "a keyword beside anyOf"
                found = schema_rules.refusal_at(schema, "unsupported-keyword", problem, schema.raw)
                yield found._replace(uncertain=True)


def _is_on_vertex(destination: Destination) -> bool | None:
    """None where nothing tells."""
    if destination.host.is_platform:
        return True
    return False if destination.is_captured else None


GENERATE_CONTENT = Dialect(
    name="gemini",
    paths=r":(generateContent|streamGenerateContent)$|/cachedContents$",
    needs=("contents", "model"),
    recognises=lambda body: "contents" in body,
    reply=_generate_content,
    side_calls={
        r"/models/[^/]+:countTokens$": {"totalTokens": 1},
        r"/v1\w*/(publishers/google/)?models/gemini[^/:]*$": {
            "name": "models/gemini",
            "inputTokenLimit": 1_048_576,
            "outputTokenLimit": 65_536,
        },
    },
    refusals=_refusals,
    tool_refusals=_tool_refusals,
    list_refusals=lambda tools: over_limit("tools", len(tools), 512),
    reasoning_refusals=_reasoning_refusals,
    refuses_foreign_fields=True,
)
INTERACTIONS = Dialect(
    name="gemini-interactions",
    paths=r"/interactions$",
    needs=("input",),
    recognises=lambda body: (
        "input" in body
        and not body.keys().isdisjoint(("system_instruction", "previous_interaction_id"))
    ),
    reply=_interaction,
)
