"""Gemini's generateContent with its explicit caches, and its Interactions API."""

import re
from collections.abc import Iterator

from drift_bot.block import Block, Form, Json, JsonObject, children, compact, objects, pointer
from drift_bot.block.encoding import camel_case, camel_value_at, first, value_at
from drift_bot.block.schema.document import Document, reachable
from drift_bot.dialects import field_rules, schema_rules, turn_rules
from drift_bot.dialects.dialect import Answer, Dialect, Refusal, Refusals, Reply
from drift_bot.dialects.hosts import Destination

_SOURCE = {"web": {"uri": "https://example.com/", "title": "example.com"}}
_GROUNDING = {"groundingChunks": [_SOURCE], "groundingSupports": [], "webSearchQueries": []}


def _generate_content(form: Form, answer: Answer) -> Reply:
    if form.path.endswith("/cachedContents"):
        name = f"cachedContents/{answer.id('cache')}"
        model = form.body.get("model")
        return Reply.json({"name": name, "model": model, "expireTime": "2100-01-01T00:00:00Z"})

    calls: list[JsonObject] = []
    for call_id, call in answer.calls_by_id:
        calls.append({"functionCall": {"id": call_id, "name": call.name, "args": call.arguments}})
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
    candidate: JsonObject = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    tools = objects(form.body.get("tools"))
    if any(camel_value_at(tool, "googleSearch") is not None for tool in tools):
        candidate["groundingMetadata"] = _GROUNDING  # Programs that search go on to read it.
    document = {
        "candidates": [candidate],
        "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
        "modelVersion": form.model or "model",
        "responseId": answer.id("resp"),
    }
    if form.path.endswith(":streamGenerateContent"):
        return Reply.server_sent([document])
    return Reply.json(document)


def _interaction(form: Form, answer: Answer) -> Reply:
    steps: list[Json] = []
    if answer.reasons(form.model, value_at(form.body, "generation_config", "thinking_level")):
        steps.append({"type": "thought", "signature": answer.signature})
    if answer.text:
        steps.append({"type": "model_output", "content": [{"type": "text", "text": answer.text}]})
    for call_id, call in answer.calls_by_id:
        made = {"id": call_id, "name": call.name, "arguments": call.arguments}
        steps.append({"type": "function_call", **made})
    status = "requires_action" if answer.calls else "completed"
    outcome = {"id": answer.id("interaction"), "model": form.model, "status": status}
    if form.body.get("stream") is True:
        return Reply.server_sent(_interaction_events(outcome, steps), named_by="event_type")
    return Reply.json({**outcome, "steps": steps})


def _interaction_events(outcome: JsonObject, steps: list[Json]) -> Iterator[Json]:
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


def _refusals(block: Block, form: Form, to: Destination) -> Refusals:
    yield from field_rules.refused_settings(block, form, to.model, "gemini")
    yield from unsigned_calls(form, to)
    # Its ids are optional, and clients give them to a call or to its result alone.
    unpaired = turn_rules.unpaired_calls(form, results_first=False, by_id=False)
    yield from turn_rules.by_reports(unpaired)
    for turn in objects(form.turns):
        if turn.get("parts") in ([], [{"text": ""}]):
            yield Refusal("malformed-request", "an empty turn", turn["parts"], uncertain=True)
    if typed := camel_value_at(form.body, "generationConfig", "responseSchema"):
        yield from schema_rules.under("/output_schema", outside_schema_subset(typed, to))


def unsigned_calls(form: Form, to: Destination) -> Refusals:
    """From version 3 on, the first call of each current reply must come back with its signature.

    https://ai.google.dev/gemini-api/docs/thought-signatures
    """
    if not re.search(r"gemini-[3-9]", to.model):
        return
    for reply in turn_rules.current_replies(form):
        if call := first(part for part in reply if part.kind == "call"):
            in_chat = value_at(call.content, "extra_content", "google", "thought_signature")
            if not call.content.get("thoughtSignature") and not in_chat:
                problem = "a call of the current turn without its thought signature"
                yield turn_rules.about_call(call, "reasoning-missing", problem)


def _reasoning_refusals(found: Refusals, head: Form) -> Refusals:
    """Before version 3 a signature is optional. From then on, `unsigned_calls` finds a lost one."""
    # An alias, such as `gemini-flash-latest`, may stand for either.
    is_alias = head.model and not re.search(r"gemini-\d", head.model)
    return [each for each in found if is_alias or each.rule == "reasoning-altered"]


def _tool_refusals(document: Document, to: Destination) -> Refusals:
    yield from schema_rules.illegal_name(document, "[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}")
    tool = document.tool
    roots = reachable([document.root], ("allOf", "anyOf"))
    if tool.schema and not any(schema.get("type") == ["object"] for schema in roots):
        yield from schema_rules.root_not_object(document)
    # `parametersJsonSchema` takes any schema. Many clients send an MCP tool's under `parameters`.
    if tool.schema and tool.schema_path in (("parameters",), ("input_schema",)):
        yield from outside_schema_subset(tool.schema, to)
    if tool.has_typed_schema and to.host.is_platform and to.is_captured:
        # https://github.com/google/adk-python/issues/3313
        for where, schema in document.schemas.items():
            if camel_value_at(schema.raw, "anyOf") is not None and len(schema.raw) > 1:
                problem = "a keyword beside anyOf"
                yield Refusal("unsupported-keyword", problem, schema.raw, where, uncertain=True)


def outside_schema_subset(raw: Json, to: Destination | None = None, where: str = "") -> Refusals:
    """Gemini parses `parameters` into a typed message, so the schema is walked as it was written.

    With no destination, what only Vertex AI takes is let through.
    """
    if not isinstance(raw, dict):
        yield _unsupported("a subschema that is not an object", raw, where)
        return
    subset = schema_rules.subset_of("gemini")
    given = {key: value for key, value in raw.items() if value is not None or key == "const"}
    for key, value in given.items():
        keyword = camel_case(key)
        is_list = isinstance(value, list)
        # The SDK has no oneOf, but the API's errors name places inside one, so it is parsed:
        # https://github.com/receptron/mulmocast-app/issues/934
        if keyword not in subset["keywords"] and keyword != "oneOf":
            yield _unsupported(key, {key: value}, where)
        elif keyword in subset["only_on_vertex"] and to and not to.host.is_platform:
            # Without its path, a request may be for Vertex AI after all.
            found = Refusal("unsupported-keyword", f"{key} outside Vertex AI", {key: value}, where)
            yield found._replace(uncertain=not to.is_captured)
        elif keyword in ("type", "items") and is_list:
            yield _unsupported(f"a list as {keyword}", {key: value}, where)
        elif keyword == "enum" and is_list and not all(isinstance(each, str) for each in value):
            yield _unsupported("an enum value that is not a string", {key: value}, where)
        elif keyword == "items":
            yield from outside_schema_subset(value, to, where + pointer(key))
        elif keyword in ("anyOf", "oneOf", "properties", "defs"):
            for step, child in children(value):
                yield from outside_schema_subset(child, to, where + pointer(key, step))
    yield from schema_rules.required_undeclared(given, where)
    if str(given.get("type")).lower() == "array" and "items" not in given:
        yield Refusal("array-without-items", "an array without items", raw, where, reported=True)


def _unsupported(what: str, value: Json, where: str) -> Refusal:
    problem = f"{what} is outside the schema subset of Gemini's parameters"
    return Refusal("unsupported-keyword", problem, value, where)


def _is_interaction(body: JsonObject) -> bool:
    return "input" in body and ("system_instruction" in body or "previous_interaction_id" in body)


GENERATE_CONTENT = Dialect(
    name="gemini",
    paths=r":(generateContent|streamGenerateContent)$|/cachedContents$",
    needs=("contents", "model"),
    recognises=lambda body: "contents" in body,
    reply=_generate_content,
    refusals=_refusals,
    tool_refusals=_tool_refusals,
    list_refusals=lambda tools: schema_rules.over_limit("tools", len(tools), 512),
    reasoning_refusals=_reasoning_refusals,
    refuses_foreign_fields=True,
)
INTERACTIONS = Dialect(
    name="gemini-interactions",
    paths=r"/interactions$",
    needs=("input",),
    recognises=_is_interaction,
    reply=_interaction,
)
